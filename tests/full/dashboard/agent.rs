//! The real Claude Code, typed into on a terminal, with a scripted model.

use serde_json::{Value, json};

use super::{confirm, open};
use crate::claude::world_with_claude;
use crate::tmux::Tmux;

/// Claude Code will not turn its prompts off as root, so a second namespace makes a plain user.
const START: &str = "ip link set lo up
    exec unshare --map-user=1000 --map-group=1000 python3 ~/scripted_model.py ~/requests reins claude";

fn send(tmux: &Tmux<'_>, tool_calls: Value) {
    let prompt = tool_calls.to_string();
    tmux.keys(&["-l", &prompt]);
    tmux.expect(&prompt);
    tmux.keys(&["Enter"]);
}

#[test]
fn each_prompt_has_its_diff_and_can_be_undone() {
    let world = world_with_claude("~/project");
    world.put("~/start", START);
    let tmux = Tmux::new(&world);
    tmux.keys(&["unshare --map-root-user --net sh -e ~/start", "Enter"]);
    tmux.expect("bypass permissions on");
    let (_server, mut browser) = open(&world);
    let shell = |command| json!([["Bash", {"command": command}]]);

    send(&tmux, shell("echo one >a; git add a; git commit -qm First"));
    tmux.expect("Done.");
    browser.expect_in(".turn section", "main: ");
    send(&tmux, shell("echo two >b"));
    browser.expect_in(".turn:first-child h3", "2. ");
    browser.press(".turn:first-child", "+1");
    browser.expect_in(".patch", "two");
    browser.expect_count(".file", 1);
    browser.evaluate("history.back()");
    browser.press(".turn:first-child", "Undo");
    confirm(&mut browser, "Undo");
    assert!(world.exists("a") && !world.exists("b"));
    browser.expect_in(".turn:first-child h3", "undone");
}
