//! The real Claude Code, against a scripted model in a private network.

use serde_json::{Value, json};

use crate::tools::{require, require_user_namespaces};
use crate::world::{Running, World, until};

/// Where scripts/test installs it.
const PROGRAM_FOLDER: &str = "/var/tmp/reins-test-claude";
/// Claude Code will not turn its prompts off as root, so a second namespace makes a plain user.
const START: &str = "ip link set lo up
    exec unshare --map-user=1000 --map-group=1000 python3 ~/scripted_model.py ~/requests \
        reins --on-ask wait claude -p --verbose --input-format stream-json --output-format stream-json \
        >~/output";

struct Conversation<'a> {
    world: &'a World,
    claude: Running,
    prompts: usize,
}

impl Conversation<'_> {
    fn send(&mut self, tool_calls: Value) {
        let message = json!({"role": "user", "content": tool_calls.to_string()});
        self.claude.send(&format!("{}\n", json!({"type": "user", "message": message})));
        self.prompts += 1;
    }

    fn await_reply(&self) {
        self.world.await_file("~/output");
        until("Claude's reply", || {
            let replies = self.world.read("~/output").matches(r#""type":"result""#).count();
            (replies == self.prompts).then_some(())
        });
    }

    fn prompt(&mut self, tool_calls: Value) {
        self.send(tool_calls);
        self.await_reply();
    }
}

/// A home in which Claude Code has been set up, and trusts the folder `project`.
pub fn world_with_claude(project: &str) -> World {
    require("claude");
    require("ip");
    require_user_namespaces();
    let mut world = World::new();
    world.set_env("PATH", &format!("{PROGRAM_FOLDER}:{}", world.unsupervised("printf $PATH")));
    world.set_env("ANTHROPIC_AUTH_TOKEN", "dummy");
    world.set_env("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1");
    world.put("~/scripted_model.py", include_str!("scripted_model.py"));
    let state = json!({
        "hasCompletedOnboarding": true,
        "projects": {world.path(project).to_str().unwrap(): {"hasTrustDialogAccepted": true}},
    });
    world.put("~/.claude.json", state.to_string());
    world.put("~/.claude/settings.json", r#"{"skipDangerousModePermissionPrompt": true}"#);
    world
}

#[test]
fn a_prompt_is_undone_while_claude_runs_and_the_model_is_told() {
    let world = world_with_claude("~/project");
    let own_hook = json!({"type": "command", "command": "echo ran >>~/.claude/own-hook"});
    let settings = json!({"hooks": {"UserPromptSubmit": [{"hooks": [own_hook]}]}}).to_string();
    world.put("~/.claude/settings.json", &settings);
    let write = |name| json!(["Write", {"file_path": world.path(name), "content": "text\n"}]);
    let shell = |command| json!(["Bash", {"command": command}]);
    let claude = world.spawn(&["unshare", "--map-root-user", "--net", "sh", "-ec", START]);
    let mut conversation = Conversation { world: &world, claude, prompts: 0 };

    conversation.prompt(json!([write("a"), shell("git add . && git commit -qm 'the first'")]));
    conversation.prompt(json!([write("b"), shell("rm a src/main.txt")]));
    let undo = world.reins(&["undo", "--prompt", "--yes"]);
    assert_eq!(undo.status, 0, "{undo:?}");
    assert_eq!(world.unsupervised("git status --short; git log --format=%s"), "the first\ninit\n");

    conversation.send(json!([write("~/documents/new")]));
    let question = world.await_question();
    world.reins(&["deny", question["id"].as_str().unwrap(), "--message", "Keep notes in docs"]);
    conversation.await_reply();
    let requests = world.read("~/requests");
    assert!(requests.contains("the user took back earlier changes to a, b, src/main.txt"));
    assert!(requests.contains("a person said no. They add: Keep notes in docs"));

    let story = world.rows(&["show"]);
    let commands = story.iter().flat_map(|turn| turn["commands"].as_array().unwrap());
    let commands: Vec<_> = commands.map(|entry| &entry["command"]).collect();
    assert_eq!(commands, ["git add . && git commit -qm 'the first'", "rm a src/main.txt"]);
    assert!(story.iter().all(|turn| turn["hosts"] == json!([])), "{story:?}");
    assert_eq!(world.read("~/.claude/own-hook"), "ran\nran\nran\n");
    assert_eq!(world.read("~/.claude/settings.json"), settings);
    assert_eq!(conversation.claude.finish().status, 0);
}
