//! The guards beside the policy: each fails closed, and harms nothing itself.

use crate::world::{World, python};

const CLAUDE: &[&str] = &["--profile", "claude"];

#[test]
fn settings_too_large_to_check_are_asked_about_and_never_emptied() {
    let world = World::new();
    let settings = format!(r#"{{"history": "{}"}}"#, "x".repeat(34_000_000));
    world.put("~/.claude.json", &settings);

    let refused = world.supervised("echo >>~/.claude.json", CLAUDE);
    assert!(refused.stderr.contains("too large to check"), "{refused:?}");
    assert_eq!(world.read("~/.claude.json").len(), settings.len());

    world.supervised("echo >>~/.claude.json", &[CLAUDE, &["--on-ask", "allow"]].concat());
    assert_eq!(world.read("~/.claude.json").len(), settings.len() + 1);
}

/// A folder is allowed to become `.git/hooks` while it is empty, and a hook lands in it just then.
#[test]
fn a_verdict_that_a_race_outdates_is_judged_again() {
    let world = World::new();
    world.unsupervised("rm -r .git/hooks; mkdir a");
    let race = python(
        r#"
import contextlib, errno, os, threading

def add_and_remove_hook():
    while not done:
        with contextlib.suppress(OSError):
            open("a/pre-commit", "w").close()
            os.unlink("a/pre-commit")

done, failures = False, set()
threading.Thread(target=add_and_remove_hook).start()
for _ in range(1500):
    for names in (("a", ".git/hooks"), (".git/hooks", "a")):
        try:
            os.rename(*names)
        except OSError as error:
            failures.add(errno.errorcode[error.errno])
done = True
print(failures - {"EPERM", "ENOENT"})
"#,
    );
    let result = world.supervised(&race, &["--quiet"]);
    assert_eq!(result.stdout, "set()\n", "{}", result.stderr);
}
