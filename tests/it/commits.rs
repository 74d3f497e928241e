//! `git_commit`.

use crate::world::{SECRET, World, until};

const LOG: &str = "git log --name-status --no-renames --format= $(git for-each-ref --format='%(refname)' refs/reins) --not --branches";

#[test]
fn writes_are_committed_in_batches_without_secrets_or_ignored_files() {
    let world = World::new();
    let script = "mv src lib; mkdir data; echo x >data/x; echo T=1 >.env.local; read go; ln -s ~/.ssh/id_ed25519 $'odd\\n'";
    let mut run = world.start(script, &[&world.policy("git_commit: true")]);
    until("a commit", || {
        (!world.unsupervised("git for-each-ref refs/reins").is_empty()).then_some(())
    });
    run.send("go\n");
    assert!(run.finish().stderr.contains("made 2 commits"));
    assert_eq!(world.unsupervised(LOG), "A\t\"odd\\n\"\nA\tlib/main.txt\nD\tsrc/main.txt\n");
    let messages = world.unsupervised("git log -p --glob=refs/reins");
    assert!(messages.contains("$ mv src lib") && !messages.contains(SECRET));
    let hash = messages.split("Reins-Chain: ").nth(1).unwrap().lines().next().unwrap();
    assert!(world.reins(&["log", "--json"]).stdout.contains(&format!("\"hash\":\"{hash}\"")));
    world.unsupervised(
        "git fsck; git diff --cached --exit-code; test $(git rev-list --count HEAD) = 1",
    );
}

#[test]
fn nothing_that_the_repository_names_is_run() {
    let world = World::new();
    world.put(".gitattributes", "* filter=x\n");
    world.put(".git/hooks/reference-transaction", "#!/bin/sh\ntouch ~/ran\n");
    world.unsupervised("chmod +x .git/hooks/ref*; git config filter.x.clean 'touch ~/ran'; git config core.fsmonitor 'touch ~/ran'");
    assert!(
        world
            .supervised("echo two >src/main.txt", &[&world.policy("git_commit: true")])
            .stderr
            .contains("made 1 commit")
    );
    assert!(!world.exists("~/ran"));
}

#[test]
fn worktrees_and_empty_repositories_work_and_other_folders_are_refused() {
    let world = World::new();
    let exec = format!("reins exec {} -- touch new", world.policy("git_commit: true"));
    for setup in ["git worktree add -q ~/tree; cd ~/tree", "git init -q ~/empty; cd ~/empty"] {
        assert_eq!(world.unsupervised(&format!("{setup}; {exec}; {LOG}")), "A\tnew\n");
    }
    assert!(
        world
            .unsupervised(&format!("cd ~/documents; {exec} 2>&1 || echo $?"))
            .ends_with("run `git init`, or turn git_commit off\n125\n")
    );
}
