//! `reins shell`.

use serde_json::json;

use crate::world::{Finished, Running, SECRET, World};

fn start_waiting(world: &World, flags: &[&str]) -> Running {
    let run = world.start("sleep 600 & echo $! >pid; echo >ready; wait $!; echo woken", flags);
    world.await_file("ready");
    run
}

fn in_shell(world: &World, script: &str) -> Finished {
    world.reins(&["shell", "--", "bash", "-c", script])
}

#[test]
fn a_shell_is_judged_recorded_and_undone_with_its_run() {
    let world = World::new();
    let run = start_waiting(&world, &[]);
    let script = "echo two >src/main.txt; cat ~/.ssh/id_ed25519; rm ~/documents/thesis.txt; exit 3";
    let result = in_shell(&world, script);
    assert_eq!(result.status, 3, "{result:?}");
    assert!(!result.stdout.contains(SECRET) && result.stderr.contains("refused"), "{result:?}");
    assert!(world.exists("~/documents/thesis.txt"));
    assert_eq!(world.records(json!({"action": "delete", "verdict": "ask"})).len(), 1);

    in_shell(&world, "kill $(cat pid)");
    assert_eq!(run.finish().stdout, "woken\n");
    assert_eq!(world.reins(&["undo", "--yes"]).status, 0);
    assert_eq!(world.read("src/main.txt"), "one\n");
    assert!(world.reins(&["shell"]).stderr.contains("has ended"));
}

#[test]
fn a_shell_has_pipes_and_the_runs_environment() {
    let mut world = World::new();
    world.set_env("GITHUB_TOKEN", SECRET);
    let _run = start_waiting(&world, &[]);
    let mut shell = world.spawn(&["reins", "shell"]);
    shell.send("echo $GITHUB_TOKEN; cat /proc/$PPID/environ; seq 100000; echo $REINS_RUN >&2\n");
    let result = shell.finish();
    assert!(!result.stdout.contains(SECRET) && result.stdout.ends_with("\n99999\n100000\n"));
    assert!(result.stderr.contains(world.rows(&["runs"])[0]["id"].as_str().unwrap()));

    assert_eq!(world.unsupervised("reins shell -- yes | head -1"), "y\n");
    assert_eq!(world.reins(&["shell", "--", "no-such-program"]).status, 127);
    assert_eq!(in_shell(&world, "kill -TERM $$").status, 143);
}

#[test]
fn a_run_cannot_open_a_shell_in_another() {
    let world = World::new();
    let _run = start_waiting(&world, &["--name", "first"]);
    let result = world.supervised("REINS_RUN= reins shell --run first -- touch made", &[]);
    assert_ne!(result.status, 0, "{result:?}");
    assert!(!world.exists("made"));
}
