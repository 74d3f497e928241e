//! The reference MCP servers under the real Claude Code and Codex, against a scripted model.

use serde_json::{Value, json};

use crate::tools::{require, require_user_namespaces};
use crate::world::World;

/// Where scripts/test installs them.
const SERVERS: &str = "/var/tmp/reins-test-mcp/mcp";
const WEB_SERVER: &str = "http://127.0.0.1:3001/mcp";
/// Claude Code will not turn its prompts off as root, so a second namespace makes a plain user.
const START: &str = "ip link set lo up
    PORT=3001 mcp-server-everything streamableHttp >/dev/null 2>&1 &
    until curl -so /dev/null 127.0.0.1:3001; do sleep 0.1; done
    unshare --map-user=1000 --map-group=1000 python3 ~/scripted_model.py ~/requests sh ~/agent";

fn world_for(agent: &str) -> World {
    for tool in [agent, "mcp", "node", "ip", "curl"] {
        require(tool);
    }
    require_user_namespaces();
    let mut world = World::new();
    let path = world.unsupervised("printf $PATH");
    world.set_env("PATH", &format!("/var/tmp/reins-test-{agent}:{SERVERS}:{path}"));
    world.put("~/scripted_model.py", include_str!("scripted_model.py"));
    world
}

/// Has the model call tools of `files`, `memory` and `web`. `command` ends where the prompt goes.
fn calls_are_judged(world: &World, command: &str) {
    let entity = json!({"name": "Ada", "entityType": "person", "observations": []});
    let calls = json!([
        ["mcp__files__read_text_file", {"path": world.path("src/main.txt")}],
        ["mcp__files__write_file", {"path": world.path("src/main.txt"), "content": "two"}],
        ["mcp__memory__create_entities", {"entities": [entity]}],
        ["mcp__web__echo", {"message": "over HTTP"}],
        ["mcp__web__echo", {"message": "forbidden"}],
    ]);
    world.put("~/prompt", calls.to_string());
    world.put("~/tools.rego", r#"deny if request.arguments.message == "forbidden""#);
    let policy = world.policy("request_rules: [tools.rego]");
    let flags = format!("{policy} --on-ask deny --allow connect:127.0.0.1:3001");
    world.put("~/agent", format!(r#"reins {flags} {command} "$(cat ~/prompt)""#));
    let namespaces = ["unshare", "-Urnpf", "--kill-child", "--mount-proc", "sh", "-ec", START];
    let result = world.spawn(&namespaces).finish();
    assert_eq!(result.status, 0, "{result:?}");

    let summary = |call: &Value| format!("{} {}", call["verdict"], call["target"]).replace('"', "");
    let calls = Vec::from_iter(world.records(json!({"action": "tool"})).iter().map(summary));
    let expected = [
        "allow files/read_text_file",
        "ask files/write_file",
        "allow memory/create_entities",
        "allow web/echo",
        "deny web/echo",
    ];
    assert_eq!(calls, expected, "{result:?}");
    assert_eq!(world.records(json!({"verdict": "ask"})).len(), 1, "{result:?}");
    assert_eq!(world.read("src/main.txt"), "one\n");
    assert!(world.read("memory.jsonl").contains("Ada"));
    let requests = world.read("~/requests");
    for told in ["Echo: over HTTP", "refused to call files/write_file", "refused to call web/echo"]
    {
        assert!(requests.contains(told), "{told}: {result:?}");
    }
}

#[test]
fn under_claude() {
    let mut world = world_for("claude");
    world.set_env("ANTHROPIC_AUTH_TOKEN", "dummy");
    world.set_env("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1");
    let memory = json!({"MEMORY_FILE_PATH": world.path("memory.jsonl")});
    let listed = json!({
        "files": {"command": "mcp-server-filesystem", "args": ["."]},
        "web": {"type": "http", "url": WEB_SERVER},
    });
    let given = json!({"memory": {"command": "mcp-server-memory", "env": memory}});
    world.put("~/.claude.json", json!({"mcpServers": listed}).to_string());
    world.put("~/more.json", json!({"mcpServers": given}).to_string());
    calls_are_judged(&world, "claude --mcp-config ~/more.json -p");
}

#[test]
fn under_codex_in_isolation() {
    let mut world = world_for("codex");
    world.set_env("OPENAI_API_KEY", "dummy");
    let memory = world.path("memory.jsonl");
    let settings = format!(
        r#"features = {{plugins = false, apps = false}}
        model_provider = "scripted"
        model_providers.scripted = {{name = "scripted", env_key = "OPENAI_API_KEY"}}
        [mcp_servers]
        files = {{command = "mcp-server-filesystem", args = ["."], required = true}}
        memory = {{command = "mcp-server-memory", env.MEMORY_FILE_PATH = {memory:?}, required = true}}
        web = {{url = "{WEB_SERVER}", required = true}}"#
    );
    world.put("~/.codex/config.toml", settings);
    let command = "--isolate --allow read:/var/tmp/reins-test-mcp \
        codex exec -c model_providers.scripted.base_url=$OPENAI_BASE_URL";
    calls_are_judged(&world, command);
}
