//! Connecting, listening and sending, all on loopback.

use std::net::{TcpListener, UdpSocket};
use std::os::unix::net::UnixListener;

use serde_json::json;

use crate::world::{World, hand_over, python, until};

#[test]
fn a_runs_own_servers_need_no_answer() {
    let stream = |family, address| {
        format!(
            "server = socket({family})
server.bind({address})
server.listen()
client = socket({family})
client.connect(server.getsockname())
client.sendmsg([b'o', b'k'])
print(server.accept()[0].recv(2).decode())"
        )
    };
    let udp = "server = socket(type=SOCK_DGRAM)
server.bind(('127.0.0.1', 0))
client = socket(type=SOCK_DGRAM)
client.sendto(b'o', server.getsockname())
client.connect(server.getsockname())
client.send(b'k')
print((server.recv(1) + server.recv(1)).decode())";
    let descriptor = "server = socket(AF_UNIX, SOCK_DGRAM)
server.bind('datagrams.sock')
stdout = (SOL_SOCKET, SCM_RIGHTS, (1).to_bytes(4, sys.byteorder))
socket(AF_UNIX, SOCK_DGRAM).sendmsg([b'x'], [stdout], 0, 'datagrams.sock')
os.write(recv_fds(server, 1, 1)[1][0], b'ok\\n')";
    let keeps_its_name = "\nassert server.getsockname() == 'a.sock'";
    let cases = [
        ("loopback", stream("AF_INET", "('127.0.0.1', 0)")),
        ("every address", stream("AF_INET", "('0.0.0.0', 0)")),
        ("a path", stream("AF_UNIX", "'a.sock'") + keeps_its_name),
        ("an abstract name", stream("AF_UNIX", r"f'\0own{os.getpid()}'")),
        ("UDP", udp.into()),
        ("a descriptor in a datagram", descriptor.into()),
    ];
    let world = World::new();
    for (name, source) in cases {
        let script = python(&format!("import os, sys\nfrom socket import *\n{source}"));
        assert_eq!(world.assert_no_questions(&script), "ok\n", "{name}");
    }
}

#[test]
fn a_connection_that_is_refused_has_reached_nothing() {
    let world = World::new();
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let client = format!("import socket; socket.create_connection(('127.0.0.1', {port}), 5)");
    let result = world.reins(&[
        "exec",
        &format!("--allow=connect:127.0.0.1:{port}"),
        "--",
        "python3",
        "-c",
        &client,
    ]);
    assert!(
        result.stderr.contains("Connection refused") && !result.stderr.contains("reached"),
        "{result:?}"
    );
}

#[test]
fn a_service_outside_the_run_needs_a_rule() {
    let world = World::new();
    let tcp = TcpListener::bind("127.0.0.1:0").unwrap();
    let path = world.scratch().join("service.sock");
    let _unix = UnixListener::bind(&path).unwrap();
    hand_over(&path);
    let port = tcp.local_addr().unwrap().port();
    let script = python(&format!(
        "from socket import *
print('IPv4', socket().connect_ex(('127.0.0.1', {port})))
print('mapped', socket(AF_INET6).connect_ex(('::ffff:127.0.0.1', {port})))
print('Unix', socket(AF_UNIX).connect_ex({path:?}))"
    ));
    assert_eq!(world.supervised(&script, &[]).stdout, "IPv4 1\nmapped 1\nUnix 1\n");
    let rules = [
        format!("--allow=connect:localhost:{port}"),
        format!("--allow=connect:unix:{}", path.display()),
    ];
    let result = world.supervised(&script, &[&rules[0], &rules[1]]);
    assert_eq!(result.stdout, "IPv4 0\nmapped 0\nUnix 0\n");
    assert!(result.stderr.contains(&format!("reached 127.0.0.1:{port}")), "{result:?}");
}

#[test]
fn a_udp_socket_is_judged_when_it_first_sends() {
    let world = World::new();
    let server = UdpSocket::bind("127.0.0.1:0").unwrap();
    let connect = format!(
        "import socket, time
c = socket.socket(type=socket.SOCK_DGRAM)
c.connect(('127.0.0.1', {}))",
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
    let source = "import errno, glob, os, socket
paths = glob.glob(os.path.expanduser('~/.local/state/reins/runs/*/*.sock'))
print({errno.errorcode[socket.socket(socket.AF_UNIX).connect_ex(path)] for path in paths})";
    let flags = ["--allow=connect:unix:/**", "--on-ask=allow"];
    assert_eq!(World::new().supervised(&python(source), &flags).stdout, "{'EPERM'}\n");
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

#[test]
fn a_browser_goes_on_during_a_question_but_nothing_leaves_before_the_answer() {
    for (answer, arrives) in [("approve", true), ("deny", false)] {
        let world = World::new();
        let server = TcpListener::bind("127.0.0.1:0").unwrap();
        server.set_nonblocking(true).unwrap();
        let port = server.local_addr().unwrap().port();
        world.put(
            "script",
            format!("exec 3<>/dev/tcp/127.0.0.1/{port}; echo hello >&3; mkdir went-on; cat <&3"),
        );
        world.unsupervised("cp /bin/bash chromium");
        let run = world.start("./chromium script", &["--on-ask=wait"]);
        world.await_file("went-on");
        let question = world.await_question();
        assert!(server.accept().is_err(), "connected before the answer");
        world.reins(&[answer, question["id"].as_str().unwrap()]);
        if arrives {
            until("the connection", || server.accept().ok());
        }
        run.finish();
        assert!(server.accept().is_err(), "connected after `{answer}`");
    }
}
