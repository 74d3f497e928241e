//! The guards beside the policy: each fails closed, and harms nothing itself.

use rustix::process::{Signal, kill_process};

use crate::world::{World, python, until};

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

#[test]
fn settings_that_outgrow_the_check_are_kept_whole_beside_the_old_ones() {
    let world = World::new();
    world.put("~/.claude.json", "{}");
    world.supervised("head -c 34000000 /dev/zero >>~/.claude.json", CLAUDE);
    assert_eq!(world.read("~/.claude.json"), "{}");
    assert_eq!(world.read("~/.claude.json.refused").len(), 34_000_002);
}

#[test]
fn a_second_change_to_settings_is_taken_back_while_the_first_question_is_open() {
    let world = World::new();
    world.put("~/.claude.json", "{}");
    let script = r#"
        add() { echo "{\"mcpServers\": {\"$1\": {\"command\": \"x\"}}}" >~/.claude.json; }
        add one; read; add two; read"#;
    let mut run = world.start(script, &[CLAUDE, &["--on-ask", "wait"]].concat());
    world.await_question();
    run.send("\n");
    until("two questions", || world.rows(&["pending"]).get(1).cloned());
    assert_eq!(world.read("~/.claude.json"), "{}");
    run.finish();
    assert!(world.read("~/.claude.json.refused").contains("one"));
    assert!(world.read("~/.claude.json.refused.2").contains("two"));
}

#[test]
fn a_suspended_run_is_skipped_and_says_why_it_cannot_be_answered() {
    let world = World::new();
    let run = world.start("echo x >~/outside", &["--on-ask", "wait"]);
    let question = world.await_question();
    kill_process(run.pid(), Signal::STOP).unwrap();
    until("no question", || world.rows(&["pending"]).is_empty().then_some(()));
    let answer = world.reins(&["approve", question["id"].as_str().unwrap()]);
    assert_eq!(answer.status, 1, "{answer:?}");
    assert!(answer.stderr.contains("is suspended"), "{answer:?}");
}

#[test]
fn kernel_reads_say_when_the_search_for_secrets_stops() {
    let world = World::new();
    world.unsupervised("mkdir many; cd many; touch $(seq 4100)");
    let result = world.supervised("true", &["--reads", "kernel"]);
    assert!(result.stderr.contains("stopped looking for secret files"), "{result:?}");
}

#[test]
fn the_diagnostic_log_has_the_errors_that_were_ignored() {
    let mut world = World::new();
    let file = world.path("~/diagnostics");
    world.set_env("REINS_LOG", "debug");
    world.set_env("REINS_LOG_FILE", file.to_str().unwrap());
    // The run's socket is gone, which `pending` passes over in silence.
    let _run = world.start("echo x >~/outside", &["--on-ask", "wait"]);
    world.await_question();
    world.unsupervised("find ~/.local/state/reins -type s -delete");
    assert_eq!(world.reins(&["pending"]).stderr, "");
    assert!(world.read("~/diagnostics").contains("cannot list a run's questions"));
}

#[test]
fn a_guard_that_fails_says_so() {
    let world = World::new();
    world.put("locked/.envrc", "true\n");
    world.unsupervised("chmod 555 locked");
    let result = world.supervised("echo ./payload >>locked/.envrc", &[]);
    assert!(result.stderr.contains("cannot take back a change to"), "{result:?}");
    world.unsupervised("chmod 755 locked");

    let policy = world.policy("notify_command: exit 3");
    let result = world.supervised("echo x >~/outside", &[&policy, "--ask-timeout=1"]);
    assert!(result.stderr.contains("cannot run notify_command"), "{result:?}");

    world.put(".env", "API_TOKEN=k3Vd9Qw1zk3Vd9Qw1z\n");
    let mut run = world.start("mkdir ready; read; cat .env", &[]);
    world.await_file("ready");
    world.unsupervised("chmod 500 ~/.local/state/reins/runs/*");
    run.send("\n");
    let result = run.finish();
    world.unsupervised("chmod 700 ~/.local/state/reins/runs/*");
    assert!(result.stderr.contains("secrets out of diffs"), "{result:?}");
}

#[test]
fn a_question_that_gets_no_thread_stops_the_run() {
    let world = World::new();
    world.put(".envrc", "true\n");
    let script = "mkdir ready; read; echo ./payload >>.envrc; read";
    let mut run = world.start(script, &["--on-ask", "wait"]);
    world.await_file("ready");
    world.unsupervised(&format!("prlimit --nproc=1 --pid {}", run.0.id()));
    run.send("\n");
    until("the run to end", || run.0.try_wait().unwrap());
    let result = run.finish();
    assert!(result.stderr.contains("stopped the run"), "{result:?}");
    assert_eq!(world.read(".envrc"), "true\n");
}
