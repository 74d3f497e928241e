//! `reins AGENT`, with a script in the agent's place that prints its arguments.

use crate::world::{SECRET, World};

/// Installs `script` as the agent `name`.
pub fn with_agent(name: &str, script: &str) -> World {
    let mut world = World::new();
    world.put(&format!("~/bin/{name}"), format!("#!/bin/bash\n{script}\n"));
    let path = world.unsupervised("chmod +x ~/bin/*; printf %s ~/bin:$PATH");
    world.set_env("PATH", &path);
    world
}

fn last_line(text: &str) -> &str {
    text.lines().last().unwrap_or_default()
}

#[test]
fn a_wrong_option_before_the_agent_is_the_one_that_is_named() {
    let result = World::new().reins(&["--name", "mine", "--max-time", "soon", "claude"]);
    assert!(result.stderr.contains("invalid value 'soon'"), "{result:?}");
}

#[test]
fn a_mode_that_the_user_chose_stays_on() {
    let world = with_agent("claude", r#"echo "$@""#);
    assert_eq!(world.reins(&["claude", "hi"]).stdout, "--dangerously-skip-permissions hi\n");
    let planning = world.reins(&["claude", "--permission-mode", "plan"]);
    assert_eq!(planning.stdout, "--permission-mode plan\n");
    assert!(!planning.stderr.contains("dangerously"), "{planning:?}");
}

#[test]
fn a_run_ends_with_the_command_that_resumes_it_under_reins() {
    let hook =
        r#"printf '{"prompt": "hi", "session_id": "%s"}' "$ID" | reins hook UserPromptSubmit"#;
    let world = with_agent("claude", &format!("ID=${{@: -1}}; {hook}"));
    for (typed, expected) in [
        ("claude a-1", "reins claude --resume a-1"),
        ("claude --no-id", "reins claude --continue"),
        (
            "--allow write:~/a claude --permission-mode plan b",
            "reins --allow 'write:~/a' claude --permission-mode plan --resume b",
        ),
        (
            "exec -- claude --dangerously-skip-permissions c",
            "reins exec -- claude --dangerously-skip-permissions --resume c",
        ),
    ] {
        let result = world.reins(&Vec::from_iter(typed.split(' ')));
        assert_eq!(last_line(&result.stderr), format!("reins: resume with: {expected}"));
    }
    assert!(!world.reins(&["claude", "mcp", "list"]).stderr.contains("resume"));
    assert!(!world.supervised("true", &[]).stderr.contains("resume"));
}

#[test]
fn a_folder_that_the_agents_own_flag_adds_is_free() {
    let world = with_agent("gemini", "echo new >~/documents/new");
    assert_eq!(world.reins(&["gemini"]).status, 1);
    let result = world.reins(&["gemini", "--include-directories", "../documents,../missing"]);
    assert_eq!(result.status, 0, "{result:?}");
    assert!(result.stderr.contains("cannot add ../missing"), "{result:?}");
}

#[test]
fn a_proxy_in_the_agents_settings_is_pointed_out() {
    let world = with_agent("claude", "true");
    world.put("~/.claude/settings.json", r#"{"env": {"HTTPS_PROXY": "http://proxy.test:3128"}}"#);
    assert!(world.reins(&["claude"]).stderr.contains("settings set HTTPS_PROXY"));
}

#[test]
fn a_folder_in_the_users_own_settings_is_free_and_one_in_the_projects_is_not() {
    let world = with_agent("claude", "echo new >~/documents/new");
    let settings = r#"{"permissions": {"additionalDirectories": ["~/documents", "../missing"]}}"#;
    world.put(".claude/settings.json", settings);
    assert_eq!(world.reins(&["claude"]).status, 1);
    world.put("~/.claude/settings.json", settings);
    let result = world.reins(&["claude"]);
    assert!(result.status == 0 && !result.stderr.contains("missing"), "{result:?}");
}

#[test]
fn an_agent_cannot_add_a_folder_to_its_own_settings_unasked() {
    let settings = r#"{"context": {"includeDirectories": ["~/documents"]}}"#;
    let world = with_agent("gemini", &format!("echo '{settings}' >~/.gemini/settings.json"));
    world.put("~/.gemini/settings.json", "{}");
    world.reins(&["gemini"]);
    assert_eq!(world.read("~/.gemini/settings.json"), "{}");
}

#[test]
fn only_the_agent_reads_the_credentials_of_the_provider_that_the_user_chose() {
    let script = "while read -r line; do echo $line; done <~/.aws/credentials; echo; cat ~/.aws/credentials; true";
    let mut world = with_agent("claude", script);
    assert!(!world.reins(&["claude"]).stdout.contains(SECRET));
    world.set_env("CLAUDE_CODE_USE_BEDROCK", "1");
    assert_eq!(world.reins(&["claude"]).stdout.matches(SECRET).count(), 1);
    assert!(!world.reins(&["--deny", "read:~/.aws", "claude"]).stdout.contains(SECRET));
}

#[test]
fn an_agent_with_no_hooks_hears_of_an_undo_from_its_next_command() {
    let world = with_agent("gemini", r#"bash -c "$2" 2>&1; true"#);
    world.reins(&["gemini", "echo two >src/main.txt"]);
    assert_eq!(world.reins(&["undo", "--yes"]).status, 0);
    let told = "reins: the user took back earlier changes to src/main.txt";
    assert!(world.reins(&["gemini", "true"]).stdout.starts_with(told));
    assert_eq!(world.reins(&["gemini", "true"]).stdout, "");
}

#[test]
fn qwens_hook_tells_of_an_undo_and_marks_only_prompts() {
    let script = r#"hook=$(grep -o '"command":"[^"]*' "$QWEN_CODE_SYSTEM_DEFAULTS_PATH" | cut -c12-)
        echo '{"prompt": "@a expanded", "submitted_prompt": "typed"}' | sh -c "$hook"
        echo two >src/main.txt; echo '{"prompt": ""}' | sh -c "$hook"; echo new >new"#;
    let world = with_agent("qwen", script);
    assert_eq!(world.reins(&["qwen"]).stdout, "");
    let story = world.rows(&["show"]);
    assert_eq!(Vec::from_iter(story.iter().map(|turn| &turn["label"])), ["typed"]);
    assert_eq!(world.reins(&["undo", "--yes"]).status, 0);
    let reply = world.reins(&["qwen"]).stdout;
    assert!(reply.contains("UserPromptSubmit") && reply.contains("the user took back"), "{reply}");
}
