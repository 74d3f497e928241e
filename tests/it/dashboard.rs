//! The dashboard, over plain HTTP and in a real browser.

use std::io::{BufRead, BufReader, Read, Write};

use serde_json::json;

use crate::browser::Browser;
use crate::world::{Running, World, until};

/// The server, its address and its token.
fn serve(world: &World) -> (Running, String, String) {
    let (mut server, mut url) = (world.spawn(&["reins", "dashboard"]), String::new());
    BufReader::new(server.0.stdout.as_mut().unwrap()).read_line(&mut url).unwrap();
    let (address, token) =
        url.trim().strip_prefix("http://").unwrap().split_once("/?token=").unwrap();
    (server, address.to_owned(), token.to_owned())
}

#[test]
fn only_its_own_page_with_its_token_is_served() {
    let world = World::new();
    let (_server, address, token) = serve(&world);
    let get = |headers: String| {
        let (mut stream, mut reply) =
            (std::net::TcpStream::connect(&address).unwrap(), String::new());
        write!(stream, "GET /api/state HTTP/1.1\r\nConnection: close\r\n{headers}\r\n\r\n")
            .unwrap();
        stream.read_to_string(&mut reply).unwrap();
        assert!(reply.contains("content-security-policy: default-src 'none'"));
        reply[9..12].to_owned()
    };
    let bearer = format!("Authorization: Bearer {token}");
    assert_eq!(get(format!("Host: {address}\r\n{bearer}")), "200");
    assert_eq!(get(format!("Host: {address}\r\n{bearer}0")), "401");
    assert_eq!(get(format!("Host: other.test\r\n{bearer}")), "403");
    assert_eq!(get(format!("Host: {address}\r\nOrigin: http://127.0.0.1:1\r\n{bearer}")), "403");

    let script = format!("echo >/dev/tcp/{}", address.replace(':', "/"));
    assert_eq!(world.sh(&script, &["--allow", "connect:*", "--on-ask", "allow"]).status, 1);
    assert_eq!(
        world.records(json!({"verdict": "deny"}))[0]["reasons"][0]["source"],
        "self-protection"
    );
}

#[test]
fn a_person_answers_looks_and_undoes_with_the_keyboard() {
    let world = World::new();
    let (_server, address, token) = serve(&world);
    let mut browser = Browser::new(&world);
    browser.open(&format!("http://{address}/"));
    browser.expect("The token is missing");

    let run = world.start("echo '<img src=x>' >'<script>'; echo x >~/documents/new", &[]);
    browser.call(
        "Emulation.setDeviceMetricsOverride",
        json!({"width": 360, "height": 700, "deviceScaleFactor": 1, "mobile": false}),
    );
    browser.open(&format!("http://{address}/?token={token}"));
    browser.expect("it is outside the workspace");
    assert_eq!(browser.evaluate("document.documentElement.scrollWidth <= innerWidth"), true);
    browser.press("Allow once");
    assert_eq!(run.finish().status, 0);
    browser.expect("log verifies");

    browser.press("Files");
    browser.press("added<script>");
    browser.expect("+<img src=x>");
    assert_eq!(browser.evaluate("document.querySelectorAll('body script, img').length"), 0);
    browser.press("Undo this file");
    until("the undo", || (!world.exists("<script>")).then_some(()));
    assert!(world.exists("~/documents/new"));
}
