//! `reins acp`.

use rustix::process::{Signal, kill_process_group};
use serde_json::{Value, json};

use super::editor::{Editor, with_agents};
use crate::world::{SECRET, World, until};

const PERMISSION: &str = "session/request_permission";

/// Starts in the home folder, as desktop programs do, and opens a session in the project.
fn open(world: &World, arguments: &[&str]) -> Editor {
    let mut editor = Editor::start(world, "~/", &[&["acp"], arguments].concat());
    let capabilities = json!({
        "fs": {"readTextFile": true, "writeTextFile": true},
        "terminal": true,
        "auth": {"terminal": true},
    });
    editor.request("initialize", json!({"protocolVersion": 2, "clientCapabilities": capabilities}));
    editor.request("session/new", json!({"cwd": world.work, "mcpServers": []}));
    editor
}

fn scripted() -> (World, Editor) {
    let world = with_agents(&["scripted"]);
    let editor = open(&world, &["--", "bin/scripted"]);
    (world, editor)
}

fn begin_in(editor: &mut Editor, session: &str, text: &str) {
    let params = json!({"sessionId": session, "prompt": [{"type": "text", "text": text}]});
    editor.begin("session/prompt", params);
}

fn begin(editor: &mut Editor, text: &str) {
    begin_in(editor, "one", text);
}

/// Waits for the turn to end, and returns the last thing that was said in it.
fn finish(editor: &mut Editor) -> String {
    assert_eq!(editor.response()["result"]["stopReason"], "end_turn");
    let mut messages = editor.seen.iter().rev().map(|line| line.parse::<Value>().unwrap());
    let text =
        |message: Value| Some(message["params"]["update"]["content"]["text"].as_str()?.into());
    messages.find_map(text).unwrap_or_default()
}

fn prompt(editor: &mut Editor, text: &str) -> String {
    begin(editor, text);
    finish(editor)
}

/// The value of a Python expression in the agent.
fn inspect(editor: &mut Editor, expression: &str) -> Value {
    prompt(editor, &format!("={expression}")).parse().unwrap()
}

fn answer(editor: &mut Editor, kind: &str) -> Value {
    let request = editor.next_call(PERMISSION);
    let mut options = request["params"]["options"].as_array().unwrap().iter();
    let option = options.find(|option| option["kind"] == kind).unwrap();
    let outcome = json!({"outcome": "selected", "optionId": option["optionId"]});
    editor.send(json!({"jsonrpc": "2.0", "id": request["id"], "result": {"outcome": outcome}}));
    request
}

fn await_end_of_runs(world: &World) {
    let is_over = || world.rows(&["runs"]).iter().all(|run| run["state"] == "finished");
    until("the runs to end", || is_over().then_some(()));
}

#[test]
fn prompts_are_shown_and_undone_in_the_editor() {
    let (world, mut editor) = scripted();
    prompt(&mut editor, "echo a >a");
    prompt(&mut editor, "echo two >src/main.txt; printf '\\0' >blob");
    assert!(editor.has_seen(r#""name":"reins-undo""#));
    assert!(prompt(&mut editor, "/reins-show").contains("echo a >a"));

    assert!(prompt(&mut editor, "/reins-diff 2").contains("blob differs (binary)"));
    let path = world.path("src/main.txt");
    let diff = json!([{"type": "diff", "path": path, "oldText": "one\n", "newText": "two\n"}]);
    assert!(editor.has_seen(&diff.to_string()) && !editor.has_seen("Added a"));

    prompt(&mut editor, "/reins-undo");
    assert_eq!(world.unsupervised("git status --porcelain"), "?? a\n");
    let told = inspect(&mut editor, "SEEN[-1]['params']['prompt'][0]['text']");
    assert!(told.as_str().unwrap().contains("took back earlier changes"), "{told}");
    prompt(&mut editor, "/reins-redo");
    assert_eq!(world.read("src/main.txt"), "two\n");
    assert!(prompt(&mut editor, "/reins-oops").contains("/reins-undo"));
    assert!(!inspect(&mut editor, "SEEN").to_string().contains("\"/reins-"));
}

#[test]
fn beside_another_agent_the_advised_redo_is_the_one_that_works() {
    let (world, mut editor) = scripted();
    prompt(&mut editor, "echo mine >mine");
    world.supervised("reins checkpoint Other; echo other >other", &[]);

    assert!(prompt(&mut editor, "/reins-undo 2").contains("`reins redo` takes that back"));
    assert!(prompt(&mut editor, "/reins-undo").contains("/reins-redo takes that back"));
    prompt(&mut editor, "/reins-redo");
    assert!(world.exists("mine") && !world.exists("other"));
}

#[test]
fn a_question_is_answered_in_the_editor_or_elsewhere() {
    let (world, mut editor) = scripted();
    begin(&mut editor, "rm ~/documents/thesis.txt");
    let request = answer(&mut editor, "reject_once");
    finish(&mut editor);
    assert!(request["params"]["toolCall"]["title"].as_str().unwrap().contains("thesis.txt"));
    assert!(world.exists("~/documents/thesis.txt") && editor.has_seen("reins: refused to"));

    begin(&mut editor, "echo 1 >~/documents/a; echo 2 >>~/documents/a");
    answer(&mut editor, "allow_always");
    finish(&mut editor);
    assert_eq!(world.read("~/documents/a"), "1\n2\n");

    begin(&mut editor, "touch ~/documents/b");
    let request = editor.next_call(PERMISSION);
    world.reins(&["approve", world.await_question()["id"].as_str().unwrap()]);
    finish(&mut editor);
    assert!(world.exists("~/documents/b"));
    if !editor.has_seen("$/cancel_request") {
        assert_eq!(editor.next_call("$/cancel_request")["params"]["requestId"], request["id"]);
    }

    begin(&mut editor, "touch ~/documents/c");
    editor.next_call(PERMISSION);
    editor.send(
        json!({"jsonrpc": "2.0", "method": "session/cancel", "params": {"sessionId": "one"}}),
    );
    finish(&mut editor);
    assert!(!world.exists("~/documents/c"));
    assert_eq!(inspect(&mut editor, "SEEN[-2]['method']"), "session/cancel");
}

#[test]
fn the_editor_does_nothing_for_the_agent() {
    let (_world, mut editor) = scripted();
    assert!(editor.has_seen(r#""authMethods":[{"id":"own","name":"Own"}]"#));
    let no_files = json!({"readTextFile": false, "writeTextFile": false});
    let capabilities = json!({"fs": no_files, "terminal": false, "auth": {}});
    let expected = json!({"protocolVersion": 1, "clientCapabilities": capabilities});
    assert_eq!(inspect(&mut editor, "SEEN[0]['params']"), expected);
    for method in ["fs/read_text_file", "fs/write_text_file", "terminal/create"] {
        let said = prompt(&mut editor, &format!(">{}", json!({"id": 0, "method": method})));
        assert!(said.contains("-32601"), "{said}");
        assert!(!editor.has_seen(&format!(r#""method":"{method}""#)));
    }
}

#[test]
fn a_tool_that_the_editor_carries_out_asks() {
    let (_world, mut editor) = scripted();
    let call = json!({"name": "run_cell", "arguments": {"code": "launch()"}});
    let params = json!({"serverId": "notebook", "method": "tools/call", "params": call});
    let request = format!(">{}", json!({"id": 0, "method": "mcp/message", "params": params}));
    begin(&mut editor, &request);
    let question = answer(&mut editor, "allow_once").to_string();
    assert!(question.contains("notebook/run_cell") && question.contains("launch()"), "{question}");
    editor.next_call("mcp/message");
    editor.send(json!({"id": 0, "result": "ran"}));
    assert!(finish(&mut editor).contains("ran"));

    editor.seen.clear();
    begin(&mut editor, &request);
    answer(&mut editor, "reject_once");
    assert!(finish(&mut editor).contains("refused to call") && !editor.has_seen("mcp/message"));
}

#[test]
fn each_folder_has_a_run_and_closing_the_editor_ends_them() {
    let (world, mut editor) = scripted();
    let other = world.put("~/other/file", "").with_file_name("");
    editor.request("authenticate", json!({"methodId": "own"}));
    let opened = editor.request("session/new", json!({"cwd": other, "mcpServers": []}));
    let second = opened["sessionId"].as_str().unwrap();
    begin_in(&mut editor, second, "=[shell('touch there'), SEEN[1]['method']][1]");
    assert_eq!(finish(&mut editor), r#""authenticate""#);
    editor.request("logout", json!({}));
    begin_in(&mut editor, second, "=SEEN[-2]['method']");
    assert_eq!(finish(&mut editor), r#""logout""#);
    begin(&mut editor, "touch here; sleep 1000");
    world.await_file("here");
    assert!(world.exists("~/other/there"));

    assert_eq!(editor.relay.finish().status, 0);
    let runs = world.rows(&["runs"]);
    let workspaces = Vec::from_iter(runs.iter().map(|run| run["workspace"].clone()));
    assert_eq!(workspaces, [json!(world.work), json!(world.path("~/other"))]);
    await_end_of_runs(&world);
}

#[test]
fn a_killed_relay_ends_its_run_and_a_loaded_session_undoes_it() {
    let (world, mut editor) = scripted();
    begin(&mut editor, "touch made; sleep 1000");
    world.await_file("made");
    kill_process_group(editor.relay.pid(), Signal::KILL).unwrap();
    await_end_of_runs(&world);

    let mut editor = Editor::start(&world, ".", &["acp", "--", "scripted"]);
    editor.request("initialize", json!({"protocolVersion": 1}));
    editor
        .request("session/load", json!({"sessionId": "one", "cwd": world.work, "mcpServers": []}));
    prompt(&mut editor, "/reins-undo");
    assert!(!world.exists("made"));
}

#[test]
fn a_sessions_server_alone_gets_its_secret() {
    let (world, mut editor) = scripted();
    let server = json!({
        "name": "rows",
        "command": "sh",
        "args": ["-c", "printenv ROWS_TOKEN >given"],
        "env": [{"name": "ROWS_TOKEN", "value": SECRET}],
    });
    let opened = editor.request("session/new", json!({"cwd": world.work, "mcpServers": [server]}));
    assert_eq!(world.read("given").trim(), SECRET);
    begin_in(&mut editor, opened["sessionId"].as_str().unwrap(), "=SEEN");
    let seen = finish(&mut editor);
    assert!(seen.contains("ROWS_TOKEN") && !seen.contains(SECRET), "{seen}");
    assert!(!world.records(json!({"role": "mcp-server", "server": "rows"})).is_empty());
}

#[test]
fn an_adapter_has_the_agents_profile_and_no_prompts_of_its_own() {
    let mut world = with_agents(&["claude-agent-acp"]);
    world.set_env("ANTHROPIC_API_KEY", SECRET);
    let mut editor = open(&world, &["claude"]);
    let key = inspect(&mut editor, "os.environ['ANTHROPIC_API_KEY']");
    assert!(key.as_str().unwrap().starts_with("XXXX"), "{key}");
    assert_eq!(inspect(&mut editor, "SEEN[2]['params']['modeId']"), "bypassPermissions");

    prompt(&mut editor, r#"echo '{"prompt": "again"}' | reins hook UserPromptSubmit"#);
    assert_eq!(world.records(json!({"action": "prompt"})).len(), 3);
    assert!(world.reins(&["acp", "aider"]).stderr.contains("does not speak"));
}

#[test]
fn unknown_messages_pass_and_bad_ones_get_errors() {
    let (_world, mut editor) = scripted();
    let request = r#"{"id": "x", "method": "_new/thing", "params": {"z": 1.10, "a": 1e3}}"#;
    begin(&mut editor, &format!(">{request}"));
    editor.next_call("_new/thing");
    assert!(editor.has_seen(request));
    editor.send(json!({"id": "x", "result": "fine"}));
    assert!(finish(&mut editor).contains("fine"));

    editor.relay.send("{oops\n");
    assert_eq!(editor.next(|_| true)["error"]["code"], -32700);
    editor
        .relay
        .send(&format!(r#"{{"method": "m", "params": "{}", "id": "big"}}"#, "x".repeat(33 << 20)));
    editor.relay.send("\n");
    assert!(editor.next(|message| message["id"] == "big").to_string().contains("over the limit"));
    editor.begin("session/new", json!({"cwd": "missing", "mcpServers": []}));
    assert_eq!(editor.response()["error"]["code"], -32602);

    assert_eq!(inspect(&mut editor, "print('a banner', flush=True) or 1"), 1);
    begin(&mut editor, r#"=print('{"id": %d, "result": {oops' % SEEN[-1]['id'], flush=True)"#);
    assert!(editor.response()["error"].to_string().contains("not JSON"));
    begin(&mut editor, "=os._exit(7)");
    assert!(editor.response()["error"].to_string().contains("status 7"));
    assert_eq!(editor.relay.finish().status, 7);
}

#[test]
fn an_agent_that_cannot_start_is_an_error_that_says_why() {
    let world = World::new();
    let policy = world.policy("rules: nonsense");
    for (arguments, cause) in
        [(["-q", "--", "missing"], "cannot run missing"), ([&*policy, "--", "cat"], "policy.yaml")]
    {
        let mut editor = Editor::start(&world, ".", &[&["acp"], &arguments[..]].concat());
        editor.begin("initialize", json!({"protocolVersion": 1}));
        let response = editor.response();
        assert!(response["error"].to_string().contains(cause), "{response}");
    }
}

#[test]
fn an_agent_that_closes_its_output_is_stopped() {
    let (world, mut editor) = scripted();
    begin(&mut editor, "=[os.close(1), shell('sleep 1000')]");
    let error = editor.response()["error"].to_string();
    assert!(error.contains("closed its standard output"), "{error}");
    await_end_of_runs(&world);
}

#[test]
fn a_key_from_the_editor_is_masked_for_each_folders_agent() {
    let world = with_agents(&["gemini"]);
    let mut editor = open(&world, &["gemini"]);
    editor.request("authenticate", json!({"methodId": "key", "_meta": {"api-key": SECRET}}));
    let other = world.put("~/other/file", "").with_file_name("");
    let opened = editor.request("session/new", json!({"cwd": other, "mcpServers": []}));
    for session in ["one", opened["sessionId"].as_str().unwrap()] {
        begin_in(&mut editor, session, "=SEEN");
        let seen = finish(&mut editor);
        assert!(seen.contains(r#""api-key": "XXXX"#) && !seen.contains(SECRET), "{seen}");
    }
}

#[test]
fn opencodes_own_prompts_are_approved_and_ours_are_not() {
    let world = with_agents(&["opencode"]);
    let mut editor = open(&world, &["opencode"]);
    let options = json!([{"optionId": "no", "kind": "reject_once"}, {"optionId": "ok", "kind": "allow_once"}]);
    let request = json!({"id": 0, "method": PERMISSION, "params": {"options": options}});
    assert!(prompt(&mut editor, &format!(">{request}")).contains(r#""optionId":"ok""#));
    assert!(!editor.has_seen(PERMISSION));

    begin(&mut editor, "rm ~/documents/thesis.txt");
    answer(&mut editor, "reject_once");
    finish(&mut editor);
    assert!(world.exists("~/documents/thesis.txt"));
}
