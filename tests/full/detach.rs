//! `--detach` and `reins attach`, in a terminal.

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
