//! The dashboard, over plain HTTP.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;

use serde_json::{Value, json};

use crate::support::dashboard::{Server, serve};
use crate::world::{World, until};

/// Returns the status and the body.
fn exchange(server: &Server, request_line: &str, headers: &str, body: &str) -> (u16, String) {
    let mut stream = TcpStream::connect(&server.address).unwrap();
    let framing = format!("Connection: close\r\nContent-Length: {}", body.len());
    let request = format!("{request_line} HTTP/1.1\r\n{framing}\r\n{headers}\r\n\r\n{body}");
    stream.write_all(request.as_bytes()).unwrap();
    let mut reply = String::new();
    stream.read_to_string(&mut reply).unwrap();
    let (head, body) = reply.split_once("\r\n\r\n").unwrap();
    assert!(head.contains("content-security-policy: default-src 'none'"));
    (head[9..12].parse().unwrap(), body.to_owned())
}

/// A GET, or a POST if there is a body.
fn call(server: &Server, route: &str, body: Option<Value>) -> (u16, Value) {
    let method = if body.is_some() { "POST" } else { "GET" };
    let headers = format!("Host: {}\r\nAuthorization: Bearer {}", server.address, server.token);
    let body = body.map(|body| body.to_string()).unwrap_or_default();
    let (status, reply) = exchange(server, &format!("{method} /api/{route}"), &headers, &body);
    (status, serde_json::from_str(&reply).unwrap())
}

fn succeed(server: &Server, route: &str, body: Option<Value>) -> Value {
    let (status, reply) = call(server, route, body);
    assert_eq!(status, 200, "{route}: {reply}");
    reply
}

fn latest_run(world: &World) -> String {
    format!("runs/{}", world.rows(&["runs"]).pop().unwrap()["id"].as_str().unwrap())
}

#[test]
fn only_its_own_names_with_its_token_are_served() {
    let world = World::new();
    let mut server = serve(&world, &["--host", "Reins.example.test"]);
    let mut lines = BufReader::new(server.process.0.stdout.take().unwrap()).lines();
    let url = format!("https://Reins.example.test/?token={}", server.token);
    assert_eq!(lines.next().unwrap().unwrap(), url);
    assert!(lines.nth(2).unwrap().unwrap().contains("█ ▄▄▄▄▄ █"), "a QR code's corner");

    let own = &server.address;
    let bearer = format!("Authorization: Bearer {}", server.token);
    let public = "reins.example.test";
    let cases = [
        (format!("Host: {own}\r\n{bearer}"), 200),
        (format!("Host: {own}\r\n{bearer}0"), 401),
        (format!("Host: other.test\r\n{bearer}"), 403),
        (format!("Host: {own}\r\nOrigin: http://127.0.0.1:1\r\n{bearer}"), 403),
        (format!("Host: {own}\r\nOrigin: null\r\n{bearer}"), 403),
        (format!("Host: {public}\r\nOrigin: https://{public}\r\n{bearer}"), 200),
        (format!("Host: {own}\r\nOrigin: https://{public}:8443\r\n{bearer}"), 200),
        (format!("Host: {public}"), 401),
        (format!("Host: {public}.other.test\r\n{bearer}"), 403),
    ];
    for (headers, status) in cases {
        assert_eq!(exchange(&server, "GET /api/runs", &headers, "").0, status, "{headers}");
    }
    assert_eq!(exchange(&server, "GET /", &format!("Host: {own}"), "").0, 401);
}

#[test]
fn a_run_cannot_connect_to_it() {
    let world = World::new();
    let server = serve(&world, &[]);
    let script = format!("echo >/dev/tcp/{}", server.address.replace(':', "/"));
    assert_eq!(world.supervised(&script, &["--allow", "connect:*", "--on-ask", "allow"]).status, 1);
    assert_eq!(
        world.records(json!({"verdict": "deny"}))[0]["reasons"][0]["source"],
        "self-protection"
    );
}

#[test]
fn the_routes_keep_their_fields() {
    let world = World::new();
    let server = serve(&world, &[]);
    let running = world.start("echo two >>src/main.txt; touch ~/new", &[]);
    let id = world.await_question()["id"].take();
    assert_eq!(succeed(&server, "questions", None)["groups"][0]["questions"][0]["id"], id);
    let runs = succeed(&server, "runs", None);
    for (field, value) in world.rows(&["runs"])[0].as_object().unwrap() {
        assert_eq!(&runs["items"][0][field], value, "{field}");
    }
    let answer = json!({"id": id, "decision": {"allow": true, "scope": "run", "widen": false}});
    assert_eq!(succeed(&server, "answer", Some(answer)), Value::Null);
    assert_eq!(running.finish().status, 0);

    let run = latest_run(&world);
    let get = |route: &str| succeed(&server, &format!("{run}/{route}"), None);
    let overview = until("the overview", || {
        Some(get("totals")).filter(|overview| overview["is_complete"] == true)
    });
    assert_eq!(overview["records"], world.rows(&["log"]).len());
    assert_eq!(overview["totals"][1], 1);
    assert_eq!(get("processes")["items"][0]["is_refused"], false);
    assert!(get("hosts")["items"].is_array() && overview["bars"][0].is_array());
    let records = get("records?verdict=ask&action=write&text=new&before=");
    assert_eq!(records["records"][0]["answer"], "approved");
    assert_eq!(records["before"], 0);
    assert_eq!(get("verify")["intact"], true);

    let key = hex::encode(world.path("src/main.txt").to_str().unwrap());
    let file = &get("files?search=main")["items"][0];
    assert_eq!([&file["key"], &file["outcome"]], [&key, "modified"]);
    assert_eq!(get(&format!("patch/{key}"))["items"][2]["text"], "two");
    let undone = succeed(&server, &format!("{run}/undo"), Some(json!({"keys": [key]})));
    assert_eq!(undone["restored"], 1);
    assert_eq!(undone["left"], json!([]));
    assert_eq!(world.read("src/main.txt"), "one\n");
}

#[test]
fn each_failure_has_its_status_and_a_reason() {
    let world = World::new();
    world.assert_no_questions("touch new");
    let server = serve(&world, &[]);
    let run = latest_run(&world);
    let cases = [
        ("nowhere".to_owned(), None, 404),
        ("runs/ffffffffffff/story".to_owned(), None, 404),
        (format!("{run}/undo"), None, 405),
        (format!("{run}/undo"), Some(json!({})), 400),
        (format!("{run}/undo"), Some(json!({"keys": [""]})), 400),
        (format!("{run}/patch/xyz"), None, 400),
        (format!("{run}/records?before=soon"), None, 400),
        (format!("{run}/apply"), Some(json!({"keys": []})), 409),
        ("answer".to_owned(), Some(json!({"id": "ffffff-1", "decision": {}})), 410),
    ];
    for (route, body, expected) in cases {
        let (status, reply) = call(&server, &route, body);
        assert_eq!(status, expected, "{route}: {reply}");
        assert!(reply["error"].is_string(), "{route}: {reply}");
    }
    assert!(world.exists("new"));
}

#[test]
fn a_request_for_updates_is_completed_by_a_new_run() {
    let world = World::new();
    let server = serve(&world, &[]);
    let seen = succeed(&server, "updates", Some(json!({})));
    std::thread::scope(|scope| {
        let waiting = scope.spawn(|| succeed(&server, "updates", Some(json!({"seen": seen}))));
        world.assert_no_questions("true");
        assert_ne!(waiting.join().unwrap()["runs"], seen["runs"]);
    });
    assert_eq!(succeed(&server, "runs", None)["total"], 1);
    assert_eq!(succeed(&server, "runs?search=nothing+like+it", None)["total"], 0);
}
