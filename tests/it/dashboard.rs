//! The dashboard, over plain HTTP.

use std::io::{Read, Write};

use serde_json::json;

use crate::support::dashboard::serve;
use crate::world::World;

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
    assert_eq!(world.supervised(&script, &["--allow", "connect:*", "--on-ask", "allow"]).status, 1);
    assert_eq!(
        world.records(json!({"verdict": "deny"}))[0]["reasons"][0]["source"],
        "self-protection"
    );
}
