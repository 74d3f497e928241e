//! `--detach`, and attach, wait and stop.

use crate::tmux::Tmux;
use crate::world::World;

#[test]
fn a_detached_run_keeps_its_screen_and_outlives_its_terminal() {
    let world = World::new();
    let tmux = Tmux::new(&world);
    tmux.keys(&["reins exec --detach -- sh -c 'echo $((6*7)) shown; read a; echo got $a; touch .envrc; exit 5'; reins attach", "Enter"]);
    tmux.expect("42 shown");
    tmux.keys(&["C-]"]);
    tmux.expect("goes on");
    tmux.keys(&["clear; reins attach", "Enter"]);
    tmux.expect("42 shown");
    tmux.keys(&["it", "Enter"]);
    let question = world.await_question();
    drop(tmux);
    assert_eq!(world.reins(&["approve", question["id"].as_str().unwrap()]).status, 0);
    assert_eq!(world.reins(&["wait"]).status, 5);
    assert!(world.exists(".envrc"));
}

#[test]
fn stop_ends_it_and_a_failed_start_is_reported() {
    let world = World::new();
    let id =
        world.reins(&["exec", "--detach", "--", "sh", "-c", "touch begun; exec sleep 99"]).stdout;
    world.await_file("begun");
    assert_eq!(world.reins(&["stop", "--run", id.trim()]).status, 0);
    assert_eq!(world.reins(&["wait", "--run", id.trim()]).status, 143);
    let result = world.reins(&["exec", "--detach", &world.policy("nonsense: 1"), "--", "true"]);
    assert!(
        result.status == 125 && result.stderr.contains("nonsense") && result.stdout.is_empty(),
        "{result:?}"
    );
}
