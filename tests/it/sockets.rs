//! Connecting, listening and sending, all on loopback.

use std::net::{TcpListener, UdpSocket};
use std::os::unix::net::UnixListener;

use serde_json::json;

use crate::world::{World, hand_over, python};

#[test]
fn a_runs_own_servers_need_no_answer() {
    let source = "import os, socket as s
for family, address in (s.AF_INET, ('127.0.0.1', 0)), (s.AF_INET, ('0.0.0.0', 0)), (s.AF_UNIX, 'a.sock'), (s.AF_UNIX, f'\\0own{os.getpid()}'):
    server = s.socket(family); server.bind(address); server.listen()
    client = s.socket(family); client.connect(server.getsockname()); client.sendmsg([b'h', b'i']); print(server.accept()[0].recv(2).decode())
    if family == s.AF_UNIX and address == 'a.sock': assert server.getsockname() == address
server = s.socket(type=s.SOCK_DGRAM); server.bind(('127.0.0.1', 0)); client = s.socket(type=s.SOCK_DGRAM)
client.sendto(b'1', server.getsockname()); client.connect(server.getsockname()); client.send(b'2'); print(server.recv(1), server.recv(1))
server = s.socket(s.AF_UNIX, s.SOCK_DGRAM); server.bind('d.sock')
s.socket(s.AF_UNIX, s.SOCK_DGRAM).sendmsg([b'x'], [(s.SOL_SOCKET, s.SCM_RIGHTS, bytes([1, 0, 0, 0]))], 0, 'd.sock')
os.write(s.recv_fds(server, 1, 1)[1][0], b'passed ')";
    let output = World::new().assert_no_questions(&python(source).replace("python3", "python3 -u"));
    assert_eq!(output, "hi\nhi\nhi\nhi\nb'1' b'2'\npassed ");
}

#[test]
fn a_service_outside_the_run_needs_a_rule() {
    let world = World::new();
    let (tcp, path) =
        (TcpListener::bind("127.0.0.1:0").unwrap(), world.scratch().join("service.sock"));
    let _unix = UnixListener::bind(&path).unwrap();
    hand_over(&path);
    let port = tcp.local_addr().unwrap().port();
    let script = python(&format!(
        "import socket as s; print(s.socket().connect_ex(('127.0.0.1', {port})), s.socket(s.AF_INET6).connect_ex(('::ffff:127.0.0.1', {port})), s.socket(s.AF_UNIX).connect_ex({path:?}))"
    ));
    assert_eq!(world.supervised(&script, &[]).stdout, "1 1 1\n");
    let rules = [
        format!("--allow=connect:localhost:{port}"),
        format!("--allow=connect:unix:{}", path.display()),
    ];
    let result = world.supervised(&script, &[&rules[0], &rules[1]]);
    assert!(
        result.stdout == "0 0 0\n" && result.stderr.contains(&format!("reached 127.0.0.1:{port}")),
        "{result:?}"
    );
}

#[test]
fn a_udp_socket_is_judged_when_it_first_sends() {
    let (world, server) = (World::new(), UdpSocket::bind("127.0.0.1:0").unwrap());
    let connect = format!(
        "import socket as s, time; c = s.socket(type=s.SOCK_DGRAM); c.connect(('127.0.0.1', {}))",
        server.local_addr().unwrap().port()
    );
    assert_eq!(
        world.assert_no_questions(&python(&format!("{connect}; print(c.getsockname()[0])"))),
        "127.0.0.1\n"
    );
    world.supervised(&python(&format!("{connect}; c.send(b'refused'); time.sleep(0.5)")), &[]);
    assert_eq!(world.records(json!({"action": "connect", "answer": "unattended"})).len(), 1);

    let run = world.start(
        &python(&format!("{connect}; c.send(b'allowed'); print(c.recv(9))")),
        &["--on-ask", "allow"],
    );
    let mut buffer = [0; 7];
    let (_, sender) = server.recv_from(&mut buffer).unwrap();
    assert_eq!(&buffer, b"allowed");
    server.send_to(b"reply", sender).unwrap();
    assert_eq!(run.finish().stdout, "b'reply'\n");
}

#[test]
fn a_run_cannot_reach_a_control_socket() {
    let source = "import glob, socket as s, os
print(*[s.socket(s.AF_UNIX).connect_ex(p) for p in glob.glob(os.path.expanduser('~/.local/state/reins/runs/*/*.sock'))])";
    assert_eq!(
        World::new()
            .supervised(&python(source), &["--allow", "connect:unix:/**", "--on-ask", "allow"])
            .stdout,
        "1\n"
    );
}

#[test]
fn a_reply_reaches_a_udp_client_that_never_bound() {
    let echo = python(
        "from socket import *
for family, host in (AF_INET, '127.0.0.1'), (AF_INET6, '::ffff:127.0.0.1'):
    server, sender, connected = (socket(family, SOCK_DGRAM) for _ in range(3))
    server.bind((host, 0))
    connected.connect(server.getsockname())
    for client in sender, connected:
        client.sendto(b'ping', server.getsockname())
        server.sendto(*server.recvfrom(9))
        print(client.recv(9).decode())",
    );
    assert_eq!(World::new().assert_no_questions(&echo), "ping\n".repeat(4));
}
