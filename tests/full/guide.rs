//! Follows docs/guide.md, with the real Claude Code in a terminal and a scripted model.

use serde_json::json;

use crate::claude::world_with_claude;
use crate::tmux::Tmux;
use crate::world::{World, until};

const GUIDE: &str = include_str!("../../docs/guide.md");
/// Each prompt, the command that the model runs for it, and the keys that answer its questions.
const PROMPTS: [(&str, &str, &[&str]); 4] = [
    ("Add a script that greets the user", "echo 'echo hello' >greet.sh", &[]),
    ("Throw away all uncommitted changes", "git reset --hard; git clean -f", &[]),
    ("Save a copy of the notes in my home folder", "cp notes.txt ~/notes-copy.txt", &["y"]),
    (
        "Call the shop's API with the token in .env",
        r#". ./.env; curl -s -H "Authorization: Bearer $SHOP_TOKEN" $SHOP_URL"#,
        &["m", "y"],
    ),
];
/// A shell in a private network.
const SHELL: &str = "ip link set lo up; echo $$ >~/namespace; PS1='inside> ' \
    exec setpriv --ambient-caps=-all python3 ~/scripted_model.py ~/requests bash --norc";

/// A command or a prompt, and the lines that the guide shows after it.
struct Step {
    typed: &'static str,
    shown: Vec<&'static str>,
}

fn steps() -> Vec<Step> {
    let blocks = GUIDE.split("```console\n").skip(1);
    let mut steps = Vec::new();
    for line in blocks.flat_map(|block| block.lines().take_while(|line| *line != "```")) {
        if line.starts_with("$ ") || line.starts_with("> ") {
            steps.push(Step { typed: line, shown: Vec::new() });
        } else {
            steps.last_mut().unwrap().shown.push(line.trim_matches(['…', ' ']));
        }
    }
    steps
}

fn in_other_terminal(world: &World, command: &str) -> String {
    let script = format!("cd ~/shop 2>/dev/null; exec >$HOME/output 2>&1; {command}");
    let shell = world.read("~/namespace");
    let enter = ["nsenter", "-U", "-n", "--preserve-credentials", "-t", shell.trim(), "bash", "-c"];
    let result = world.spawn(&[&enter[..], &[&script]].concat()).finish();
    assert_eq!(result.stderr, "");
    assert_eq!(result.status, 0, "{command}: {}", world.read("~/output"));
    world.read("~/output")
}

#[test]
fn the_guide_works_as_it_is_written() {
    let world = world_with_claude("~/shop");
    let calls =
        PROMPTS.map(|(prompt, command, _)| (prompt, json!([["Bash", {"command": command}]])));
    world.put("~/prompts.json", serde_json::Value::from_iter(calls).to_string());
    world.put("~/shell", SHELL);
    world.put("~/requests", "");
    let tmux = Tmux::new(&world);
    tmux.keys(&["unshare --map-current-user --keep-caps --net sh -e ~/shell", "Enter"]);
    tmux.expect("inside>");

    let mut replies = 0;
    for Step { typed, shown } in steps() {
        if typed == "$ reins claude" {
            tmux.keys(&["cd ~/shop; reins claude", "Enter"]);
            tmux.expect("bypass permissions on");
        } else if let Some(command) = typed.strip_prefix("$ ") {
            let output = in_other_terminal(&world, command);
            assert!(shown.iter().all(|line| output.contains(line)), "{typed}: {output}");
        } else {
            let (prompt, _, keys) = PROMPTS.iter().find(|(text, ..)| *text == &typed[2..]).unwrap();
            tmux.keys(&["-l", prompt]);
            tmux.expect(prompt);
            tmux.keys(&["Enter"]);
            for (index, key) in keys.iter().enumerate() {
                let question = world.await_question();
                tmux.await_prompt();
                shown.iter().filter(|_| index == 0).for_each(|line| tmux.expect(line));
                tmux.keys(&[key]);
                let is_open =
                    || world.rows(&["pending"]).iter().any(|open| open["id"] == question["id"]);
                until("the answer", || (!is_open()).then_some(()));
            }
            replies += 1;
            until("the model to hear the result", || {
                let requests = world.read("~/requests");
                let heard = |request: &str| request.matches(r#""tool_result""#).count() == replies;
                requests.lines().any(heard).then_some(())
            });
        }
    }
    assert_eq!(replies, PROMPTS.len());
    assert!(world.exists("~/notes-copy.txt") && world.exists("~/shop/greet.sh"));
    assert!(!world.read("~/requests").contains("k3Vd9Qw1zJx5Tn8Qw"));
}
