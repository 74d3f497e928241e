//! Prompts and answers at a real terminal, for an agent that has no hooks.

use serde_json::json;

use crate::tmux::Tmux;
use crate::world::World;

const AGENT: &str = r#"
    while read -rp "agent $((++turn))> " line; do
        if [ "$line" = login ]; then read -rsp 'password: '; touch session; else eval "$line"; fi
    done"#;

fn start_agent(world: &World) -> Tmux<'_> {
    world.put("~/agent", AGENT);
    let tmux = Tmux::new(world);
    tmux.keys(&["reins exec -- bash ~/agent", "Enter"]);
    tmux.expect("agent 1>");
    tmux
}

fn send(tmux: &Tmux<'_>, line: &str) {
    tmux.keys(&["-l", line]);
    tmux.expect(line);
    tmux.keys(&["Enter"]);
}

#[test]
fn enter_makes_a_checkpoint_that_is_labelled_unless_the_line_was_hidden() {
    let world = World::new();
    let tmux = start_agent(&world);
    send(&tmux, "echo 1 >a");
    tmux.expect("agent 2>");
    send(&tmux, "login");
    tmux.expect("password:");
    tmux.keys(&["hunter2", "Enter"]);
    tmux.expect("agent 3>");
    send(&tmux, "echo 2 >b; rm a");
    tmux.expect("agent 4>");

    let labels = world.records(json!({"action": "prompt"}));
    let labels: Vec<_> = labels.iter().map(|record| &record["target"]).collect();
    assert_eq!(labels, ["echo 1 >a", "login", "", "echo 2 >b; rm a"]);
    assert_eq!(world.reins(&["undo", "--prompt", "--yes"]).status, 0);
    assert_eq!(world.unsupervised("ls"), "a\nsession\nsrc\n");
}

#[test]
fn escape_denies_and_t_denies_with_a_message() {
    let world = World::new();
    let tmux = start_agent(&world);
    send(&tmux, "touch ~/one");
    tmux.await_prompt();
    tmux.keys(&["Escape"]);
    tmux.expect("a person said no. Trying again");
    tmux.expect("agent 2>");

    send(&tmux, "touch ~/two");
    tmux.await_prompt();
    tmux.keys(&["t"]);
    tmux.expect("Tell the agent:");
    tmux.keys(&["say why, in any keys: y a kk", "BSpace", "Enter"]);
    tmux.expect("They add: say why, in any keys: y a k\n");
    assert!(!world.exists("~/one") && !world.exists("~/two"));
}
