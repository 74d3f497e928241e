//! reins as Claude Code's process wrapper, and as Codex's executable.

use serde_json::{Value, json};

use super::editor::{Editor, with_agents};
use crate::world::{SECRET, World, until};

fn claude(world: &World, more: &[&str]) -> Editor {
    let program = world.path("~/bin/claude");
    let flags = ["--output-format", "stream-json", "--input-format", "stream-json"];
    Editor::start(world, ".", &[&[program.to_str().unwrap()], &flags[..], more].concat())
}

fn type_in(editor: &mut Editor, text: &str) {
    editor.send(json!({"type": "user", "message": {"content": [{"type": "text", "text": text}]}}));
}

fn next_of(editor: &mut Editor, kind: &str) -> Value {
    editor.next(|message| message["type"] == kind)
}

#[test]
fn claude_codes_extension_answers_and_undoes() {
    let world = with_agents(&["claude"]);
    let mut editor = claude(&world, &["--permission-prompt-tool", "stdio"]);
    for (behavior, name) in [("deny", "a"), ("allow", "b")] {
        type_in(&mut editor, &format!("touch {name} ~/documents/{name}"));
        let request = next_of(&mut editor, "control_request");
        assert_eq!(request["request"]["subtype"], "can_use_tool");
        let answer = json!({"behavior": behavior});
        let response =
            json!({"subtype": "success", "request_id": request["request_id"], "response": answer});
        editor.send(json!({"type": "control_response", "response": response}));
        next_of(&mut editor, "result");
    }
    assert!(!world.exists("~/documents/a") && world.exists("~/documents/b"));
    assert!(editor.has_seen("reins: refused to"));

    type_in(&mut editor, "/reins-undo");
    assert!(next_of(&mut editor, "result")["result"].to_string().contains("undid"));
    assert!(world.exists("a") && !world.exists("b"));
    type_in(&mut editor, "=os._exit(3)");
    assert_eq!(next_of(&mut editor, "result")["is_error"], true);
    assert_eq!(editor.relay.finish().status, 3);
}

#[test]
fn a_refusal_between_turns_is_shown_in_the_next() {
    let world = with_agents(&["claude"]);
    let mut editor = claude(&world, &["--permission-prompt-tool", "stdio"]);
    let later = "until [ -e go ]; do sleep 0.02; done; cat ~/.ssh/id_ed25519; touch refused";
    type_in(&mut editor, &format!("({later}) >/dev/null 2>&1 &"));
    next_of(&mut editor, "result");
    world.put("go", "");
    until("the refusal", || world.exists("refused").then_some(()));
    type_in(&mut editor, "true");
    editor.next(|message| message.to_string().contains("reins: refused to read"));
}

#[test]
fn where_the_extension_cannot_ask_the_desktop_does() {
    let mut world = with_agents(&["claude"]);
    world.put("~/bin/notify-send", "#!/bin/sh\necho \"$@\" >~/shown; echo allow\n");
    world.unsupervised("chmod +x ~/bin/notify-send");
    world.set_env("DBUS_SESSION_BUS_ADDRESS", "disabled:");
    let mut editor = claude(&world, &[]);
    type_in(&mut editor, "touch ~/documents/new");
    next_of(&mut editor, "result");
    assert!(world.exists("~/documents/new") && !editor.has_seen("control_request"));
    assert!(world.read("~/shown").contains("reins approve"));
}

#[test]
fn housekeeping_leaves_no_run_unless_it_changes_something() {
    let world = World::new();
    let program = world.put("~/extension/claude", "#!/bin/sh\necho \"$@\"; touch $3 /dev/null\n");
    world.unsupervised("chmod +x ~/extension/claude");
    let program = program.to_str().unwrap();
    let result = world.reins(&[program, "plugin", "list"]);
    assert_eq!((&*result.stdout, &*result.stderr), ("plugin list\n", ""));
    assert!(world.rows(&["runs"]).is_empty());
    world.reins(&[program, "mcp", "add", "made"]);
    assert_eq!(world.rows(&["runs"]).len(), 1);
}

#[test]
fn codexs_extension_answers_and_undoes() {
    let world = with_agents(&["codex"]);
    let mut editor = Editor::start(&world, "~/", &["-c", "a=b", "app-server", "--stdio"]);
    editor.request("initialize", json!({}));
    editor.send(json!({"method": "initialized"}));
    editor.request("thread/resume", json!({"threadId": "one", "sandbox": "workspace-write"}));
    let turn = |text: &str| json!({"threadId": "one", "input": [{"type": "text", "text": text}]});

    let seen = editor.request("turn/start", turn("=SEEN"))["said"].take();
    let seen: Value = seen.as_str().unwrap().parse().unwrap();
    assert_eq!(seen[1]["method"], "initialized");
    assert_eq!(seen[2]["params"]["sandbox"], "danger-full-access");

    editor.begin("turn/start", turn("touch made ~/documents/new"));
    let request = editor.next_call("item/commandExecution/requestApproval");
    editor.send(json!({"id": request["id"], "result": {"decision": "accept"}}));
    editor.response();
    assert!(world.exists("made") && world.exists("~/documents/new"));

    editor.request("thread/start", json!({"cwd": world.work, "ephemeral": true}));
    let title = json!({"threadId": "side", "input": [{"text": "true"}], "outputSchema": {}});
    editor.request("turn/start", title);
    assert_eq!(world.records(json!({"action": "prompt"})).len(), 2);

    editor.request("turn/start", turn("/reins-undo"));
    editor.next_call("turn/completed");
    assert!(!world.exists("made") && editor.has_seen("undid"));
    editor.relay.finish();
    assert_eq!(world.rows(&["runs"]).len(), 1);
}

/// An MCP server that writes its token to the file `name`.
fn server(name: &str, token: &str) -> Value {
    let script = format!("printenv ROWS_TOKEN >{name}");
    json!({"command": "sh", "args": ["-c", script], "env": {"ROWS_TOKEN": token}})
}

fn assert_was_served(world: &World, name: &str, token: &str) {
    assert_eq!(world.read(name).trim(), token);
    assert!(!world.records(json!({"role": "mcp-server", "server": name})).is_empty());
}

#[test]
fn the_servers_of_claude_codes_extension_alone_get_their_secrets() {
    const LATER_SECRET: &str = "decoy-7be2094fd1c6a853";
    let world = with_agents(&["claude"]);
    let config = json!({"mcpServers": {"first": server("first", SECRET)}});
    let mut editor = claude(&world, &["--mcp-config", &config.to_string()]);
    let servers = json!({"later": server("later", LATER_SECRET)});
    let request = json!({"subtype": "mcp_set_servers", "servers": servers});
    editor.send(json!({"type": "control_request", "request_id": "set", "request": request}));
    let given = "json.loads(sys.argv[sys.argv.index('--mcp-config') + 1])['mcpServers']";
    // The agent, the monitor, the supervisor and the relay.
    let processes = "shell('p=$PPID; for _ in 1 2 3 4; do cat /proc/$p/cmdline; \
        set -- $(cat /proc/$p/stat); p=$4; done')";
    let start = format!("start_listed({given} | SEEN[0]['request']['servers'])");
    type_in(&mut editor, &format!("=[{start}, {processes}, sys.argv, SEEN]"));
    let seen = next_of(&mut editor, "result").to_string();
    assert!(seen.contains("ROWS_TOKEN") && !seen.contains("decoy-"), "{seen}");
    assert!(seen.contains("--report-to"), "{seen}");
    assert_was_served(&world, "first", SECRET);
    assert_was_served(&world, "later", LATER_SECRET);

    type_in(&mut editor, "=[os.close(1), shell('sleep 1000')]");
    assert!(next_of(&mut editor, "result").to_string().contains("closed its standard output"));
}

#[test]
fn codex_gets_placeholders_and_its_login_is_saved_whole() {
    const KEY: &str = "decoy-key-7be2094fd1c6a853";
    let world = with_agents(&["codex"]);
    world.put("~/.codex/auth.json", "{}");
    let mut editor = Editor::start(&world, ".", &["app-server"]);
    editor.request("initialize", json!({}));
    let config = json!({
        "mcp_servers": {"rows": server("rows", SECRET)},
        "mcp_servers.dotted.command": "true",
        "mcp_servers.dotted.env.API_TOKEN": "decoy-90d4c17e6b25fa38",
        "mcp_servers.users_own.enabled": false,
    });
    editor.request("thread/start", json!({"cwd": world.work, "config": config}));
    editor.request("account/login/start", json!({"type": "apiKey", "apiKey": KEY}));
    let start = "start_listed(SEEN[1]['params']['config']['mcp_servers'])";
    let login = "json.dumps({'OPENAI_API_KEY': SEEN[2]['params']['apiKey']})";
    let save = format!("open(os.path.expanduser('~/.codex/auth.json'), 'w').write({login})");
    let input = json!([{"type": "text", "text": format!("=[{start}, {save}, SEEN]")}]);
    let turn = editor.request("turn/start", json!({"threadId": "one", "input": input}));
    let seen = turn["said"].as_str().unwrap();
    assert!(seen.contains(r#"users_own.enabled": false"#) && !seen.contains("decoy-"), "{seen}");
    assert_was_served(&world, "rows", SECRET);
    editor.relay.finish();
    assert!(world.read("~/.codex/auth.json").contains(KEY));
}

#[test]
fn no_control_request_is_left_waiting() {
    let world = with_agents(&["claude"]);
    let mut editor = claude(&world, &[]);
    let broken = r#"{"type": "control_response", "response": {oops"#;
    let request = |id| json!({"type": "control_request", "request_id": id, "request": {}});
    type_in(&mut editor, &format!(">{}", request("agents")));
    next_of(&mut editor, "control_request");
    editor.relay.send(&format!("{broken}\n"));
    let told = next_of(&mut editor, "result").to_string();
    assert!(told.contains("agents") && told.contains("not JSON"), "{told}");

    let breaks = format!("=print('{broken}', flush=True)");
    for (id, prompt, cause) in [("one", &*breaks, "not JSON"), ("two", "=os._exit(3)", "status 3")]
    {
        editor.send(request(id));
        type_in(&mut editor, prompt);
        let response = next_of(&mut editor, "control_response")["response"].take();
        assert_eq!(response["request_id"], id);
        assert!(response["error"].to_string().contains(cause), "{response}");
    }
}
