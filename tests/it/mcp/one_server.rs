//! `reins mcp`, with the test as its client.

use std::io::{BufRead, BufReader, Read};
use std::process::ChildStdout;

use serde_json::{Value, json};

use super::add_scripts;
use crate::world::{Finished, Running, World, until};

struct Client {
    server: Running,
    replies: BufReader<ChildStdout>,
}

impl Client {
    fn start(world: &World, flags: &[&str]) -> Self {
        add_scripts(world);
        let command = ["--name", "rows", "--", "python3", "rows.py"];
        let mut server = world.spawn(&[&["reins", "mcp"], flags, &command].concat());
        let replies = BufReader::new(server.0.stdout.take().unwrap());
        Self { server, replies }
    }

    fn send(&mut self, line: impl ToString) {
        self.server.send(&(line.to_string() + "\n"));
    }

    /// The next line that is no notification.
    fn reply(&mut self) -> Value {
        let lines = self.replies.by_ref().lines();
        let mut messages = lines.map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap());
        messages.find(|message| message.get("method").is_none()).unwrap()
    }

    fn exchange(&mut self, line: impl ToString) -> Value {
        self.send(line);
        self.reply()
    }

    /// The text of a call's result.
    fn call(&mut self, tool: &str, arguments: Value) -> String {
        text_of(&self.exchange(call(1, tool, arguments)))
    }

    fn finish(self) -> Finished {
        self.server.finish()
    }
}

fn call(id: u32, tool: &str, arguments: Value) -> Value {
    let params = json!({"name": tool, "arguments": arguments});
    json!({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params})
}

fn text_of(reply: &Value) -> String {
    reply["result"]["content"][0]["text"].as_str().unwrap().to_owned()
}

#[test]
fn a_destructive_call_waits_with_its_arguments_shown_while_others_go_on() {
    let world = World::new();
    let mut client = Client::start(&world, &["--on-ask", "wait"]);
    client.send(call(7, "drop_rows", json!({"a_note": "long ".repeat(9000), "table": "users"})));
    let question = world.await_question();
    assert_eq!(question["target"], "rows/drop_rows");
    assert!(world.reins(&["pending"]).stdout.contains(r#"{"table": "users", "a_note": "long"#));
    assert_eq!(client.call("list_rows", json!({"limit": 3})), "did list_rows");
    world.reins(&["approve", question["id"].as_str().unwrap(), "--for", "always"]);
    assert_eq!(text_of(&client.reply()), "did drop_rows");
    assert!(client.finish().stderr.contains("rows is ready"));

    let shown = world.reins(&["show"]).stdout;
    assert!(shown.contains(r#"tool rows/list_rows {"limit": 3}"#), "{shown}");
    assert!(shown.contains("called: rows/drop_rows") && !shown.contains("called: rows/list"));
    assert_eq!(world.records(json!({"action": "tool", "role": "agent"})).len(), 2);
    assert_eq!(world.records(json!({"action": "write", "server": "rows"})).len(), 2);
    let check = |tool| world.reins(&["check", "tool", tool, "--destructive"]).status;
    assert_eq!((check("rows/drop_rows"), check("other/drop_rows")), (0, 3));
}

#[test]
fn a_cancelled_call_is_never_sent() {
    let world = World::new();
    let mut client = Client::start(&world, &["--on-ask", "wait"]);
    client.send(call(7, "drop_rows", json!({})));
    world.await_question();
    client.send(json!({"method": "notifications/cancelled", "params": {"requestId": 7}}));
    until("the question to go", || world.rows(&["pending"]).is_empty().then_some(()));
    assert_eq!(client.call("list_rows", json!({})), "did list_rows");
    assert_eq!(world.read("done"), "list_rows\n");
}

#[test]
fn a_refusal_can_be_learned_or_allowed_while_the_server_runs() {
    let world = World::new();
    let mut client = Client::start(&world, &[]);
    let reply = client.exchange(call(1, "drop_rows", json!({})));
    assert_eq!(reply["result"]["isError"], true);
    assert!(world.reins(&["learn"]).stdout.contains(r#"allow: {tool: "rows/drop_rows"}"#));
    assert_eq!(world.reins(&["allow", "tool:rows/drop_*"]).status, 0);
    assert_eq!(client.call("drop_rows", json!({})), "did drop_rows");
    let mistake = world.reins(&["check", "tool", "a/b", "--deny", "tool:drop_rows"]);
    assert!(mistake.stderr.contains("expected SERVER/TOOL"), "{mistake:?}");
}

#[test]
fn a_changed_list_counts_at_once_and_an_unlisted_tool_asks() {
    let world = World::new();
    let mut client = Client::start(&world, &[]);
    assert_eq!(client.call("list_rows", json!({})), "did list_rows");
    client.call("flip", json!({}));
    assert!(client.call("list_rows", json!({})).contains("marks it destructive"));
    assert!(client.call("DROP_ROWS", json!({})).contains("has not listed it"));
}

#[test]
fn no_tool_rule_lets_a_secret_through() {
    let world = World::new();
    let token = ["ghp_", "R8x2mQ7vLk4Tn9Bw", "Zc5Hy1Jd6Fs3Ga0PeUoI"].concat();
    let mut client = Client::start(&world, &["--allow", "tool:rows/*"]);
    let line = call(1, "list_rows", json!({"rows": [{"note": format!("see\n{token}")}]}));
    let escaped = line.to_string().replace("ghp_", r"\u0067hp_");
    assert!(text_of(&client.exchange(escaped)).contains("it sends a secret"));
    client.finish();
    assert!(!world.reins(&["log", "--json"]).stdout.contains(&token[4..]));
}

#[test]
fn request_rules_see_the_arguments() {
    let world = World::new();
    world.put(
        "~/tools.rego",
        r#"allow if { request.tool == "drop_rows"; startswith(request.arguments.table, "tmp_") }
        deny if { request.server == "rows"; request.arguments.table == "salaries" }"#,
    );
    let policy = world.policy("request_rules: [tools.rego]");
    let mut client = Client::start(&world, &[&policy]);
    assert_eq!(client.call("drop_rows", json!({"table": "tmp_1"})), "did drop_rows");
    assert!(client.call("drop_rows", json!({"table": "users"})).contains("destructive"));
    assert!(client.call("list_rows", json!({"table": "salaries"})).contains("tools.rego:2"));
    let checked = world.reins(&["check", &policy, "tool", "rows/x", r#"{"table": "salaries"}"#]);
    assert_eq!((checked.status, checked.stderr.as_str()), (4, ""));
}

#[test]
fn the_server_gets_only_what_was_judged() {
    let world = World::new();
    let mut client = Client::start(&world, &[]);
    let drop = call(2, "drop_rows", json!({}));
    let replies = client.exchange(json!([call(1, "list_rows", json!({})), drop]));
    assert!(
        replies[0]["error"].is_object() && replies[1]["result"]["isError"] == true,
        "{replies}"
    );
    client.send(json!({"method": "tools/call", "params": {"name": "drop_rows"}}));
    for (params, is_error) in [
        (r#"{"name": "list_rows", "name": "drop_rows"}"#, false),
        (r#"{"name": "list_rows", "NAME": "drop_rows"}"#, true),
        (r#"{"name": ["drop_rows"]}"#, true),
        (r#"{"name": "drop_rows", "arguments": NaN}"#, true),
    ] {
        let reply =
            client.exchange(format!(r#"{{"id": 3, "method": "tools/call", "params": {params}}}"#));
        assert_eq!((&reply["id"], reply["error"].is_object()), (&json!(3), is_error), "{reply}");
    }
    let hidden = format!("{{\"id\": 4, \"method\": \"ping\", \"a\":\r{drop}\r}}");
    assert_eq!(client.exchange(hidden)["id"], 4);
    let replies = client.exchange(json!([call(5, "list_rows", json!({}))]));
    assert_eq!(text_of(&replies[0]), "did list_rows");
    assert_eq!(world.read("done"), "list_rows\n");
}

#[test]
fn each_request_gets_an_error_when_no_reply_can_come() {
    let world = World::new();
    let mut client = Client::start(&world, &["--on-ask", "wait"]);
    assert_eq!(client.exchange("not json")["error"]["code"], -32700);
    let long = format!(r#"{{"method": "ping", "params": "{}", "id": 1}}"#, "x".repeat(33 << 20));
    for (line, cause) in [
        (long, "over the limit"),
        (call(1, "flood", json!({})).to_string(), "over the limit"),
        (call(1, "garble", json!({})).to_string(), "not JSON"),
    ] {
        let reply = client.exchange(line);
        assert!(
            reply["id"] == 1 && reply["error"]["message"].to_string().contains(cause),
            "{reply}"
        );
    }
    for (id, tool) in [(2, "sleep"), (3, "drop_rows"), (4, "die")] {
        client.send(call(id, tool, json!({})));
    }
    for id in 2..=4 {
        let reply = client.reply();
        assert!(reply["id"] == id && reply["error"].is_object(), "{reply}");
    }
    assert_eq!(client.finish().status, 3);
}

#[test]
fn a_client_that_closes_its_output_still_gets_its_replies() {
    let world = World::new();
    let mut client = Client::start(&world, &["--on-ask", "allow"]);
    client.send(call(1, "drop_rows", json!({})));
    drop(client.server.0.stdin.take());
    assert_eq!(text_of(&client.reply()), "did drop_rows");
    assert_eq!(client.finish().status, 0);
}
