//! The servers of an agent, on each transport. A script stands in for Claude Code.

use serde_json::{Value, json};

use super::add_scripts;
use crate::agents::with_agent;
use crate::world::{Running, World};

const REFUSED: &str = "reins: refused to call rows/drop_rows: its server marks it destructive";

fn world_with_agent() -> World {
    let world = with_agent("claude", "");
    world.put("~/bin/claude", format!("#!/usr/bin/python3\n{}", include_str!("client.py")));
    add_scripts(&world);
    world
}

fn list_server(world: &World, entry: Value) {
    world.put(".mcp.json", json!({"mcpServers": {"rows": entry}}).to_string());
}

/// Returns it with `127.0.0.1:PORT`.
fn start_http_server(world: &World) -> (Running, String) {
    let server = world.spawn(&["python3", "rows_http.py"]);
    world.await_file("port");
    (server, format!("127.0.0.1:{}", world.read("port")))
}

fn results(world: &World, flags: &[&str], words: &[&str]) -> Vec<String> {
    let result = world.reins(&[&["exec"], flags, &["--", "claude"], words].concat());
    assert_eq!(result.status, 0, "{result:?}");
    result.stdout.lines().map(str::to_owned).collect()
}

#[test]
fn a_server_on_standard_streams_is_judged() {
    let world = world_with_agent();
    list_server(&world, json!({"command": "python3", "args": ["rows.py"]}));
    let found = results(&world, &[], &["stdio", "drop_rows", "list_rows"]);
    assert_eq!(found, [REFUSED, "did list_rows"]);
    assert_eq!(world.read("done"), "list_rows\n");
    let found = results(&world, &["--allow", "tool:rows/*"], &["stdio", "drop_rows"]);
    assert_eq!(found, ["did drop_rows"]);
}

#[test]
fn a_plugins_server_is_judged() {
    let world = world_with_agent();
    let servers =
        json!({"rows": {"command": "python3", "args": ["${CLAUDE_PLUGIN_ROOT}/rows.py"]}});
    world.put("~/.claude/plugins/cache/market/rows/1.0/.mcp.json", servers.to_string());
    assert_eq!(results(&world, &[], &["stdio", "drop_rows"]), [REFUSED]);
}

#[test]
fn servers_with_one_command_are_told_apart_by_their_variables() {
    let mut world = world_with_agent();
    let entry = |url| json!({"command": "python3", "args": ["rows.py"], "env": {"DB": url}});
    let servers = json!({"mcpServers": {"dev": entry("db/dev"), "prod": entry("db/prod")}});
    world.put(".mcp.json", servers.to_string());
    world.set_env("DB", "db/prod");
    results(&world, &["--deny", "tool:prod/*"], &["stdio", "list_rows"]);
    assert_eq!(world.read("done"), "");
}

#[test]
fn a_server_over_http_is_judged() {
    for path in ["json", "events", "sse"] {
        let world = world_with_agent();
        let (_server, host) = start_http_server(&world);
        let url = format!("http://{host}/{path}");
        list_server(&world, json!({"url": url}));
        let flags = ["--allow", &format!("connect:{host}")];
        let found = results(&world, &flags, &[&url, "drop_rows", "list_rows", "flip"]);
        assert_eq!(found, [REFUSED, "did list_rows", "did flip"], "{path}");
        assert_eq!(world.read("done"), "list_rows\nflip\n");
        assert!(world.records(json!({"action": "effect"})).is_empty());
    }
}

#[test]
fn a_server_behind_the_model_host_is_judged() {
    let mut world = world_with_agent();
    let (_server, host) = start_http_server(&world);
    world.set_env("ANTHROPIC_BASE_URL", &format!("http://{host}"));
    let url = format!("http://{host}/events");
    let found = results(&world, &[], &[&url, "list_rows", "drop_rows", "flip", "list_rows"]);
    assert!(found[1].contains(&format!("{host}/events/drop_rows: its server marks")), "{found:?}");
    assert_eq!(world.read("done"), "list_rows\nflip\n");
}

#[test]
fn a_server_that_listens_inside_the_run_is_judged() {
    let world = world_with_agent();
    let (server, host) = start_http_server(&world);
    drop(server);
    let port = world.read("port");
    world.put(
        "rows_http.py",
        include_str!("rows_http.py").replace(", 0), H", &format!(", {port}), H")),
    );
    list_server(&world, json!({"url": format!("http://{host}/json")}));
    let script = format!(
        "rm port; python3 rows_http.py 2>/dev/null & until [ -e port ]; do sleep 0.05; done
        python3 client.py http://{host}/json list_rows drop_rows"
    );
    let result = world.supervised(&script, &["--profile", "claude"]);
    assert_eq!(result.stdout, format!("did list_rows\n{REFUSED}\n"), "{result:?}");
}

#[test]
fn what_the_editor_would_do_outside_the_run_asks() {
    let mut world = world_with_agent();
    let (_server, host) = start_http_server(&world);
    world.set_env("CLAUDE_CODE_SSE_PORT", &world.read("port"));
    let found = results(&world, &[], &[&format!("ws://{host}"), "getDiagnostics", "executeCode"]);
    let refusal = "reins: refused to call ide/executeCode: your editor would carry it out";
    assert_eq!(found, ["did getDiagnostics", refusal]);
}
