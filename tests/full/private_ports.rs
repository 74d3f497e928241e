//! `--private-ports`. Each test has a network namespace of its own.

use crate::tools::{require, require_user_namespaces};
use crate::world::World;

/// Each serves the run's name on port 3000 of `$HOST`, and writes the port that it believes it has.
const SERVERS: [(&str, &str); 2] = [
    (
        "server.py",
        "import http.server, os, socket
class Page(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.wfile.write(f'HTTP/1.0 200 OK\\r\\n\\r\\n{os.environ[\"NAME\"]}'.encode())
class Server(http.server.HTTPServer):
    address_family = socket.AF_INET6 if ':' in os.environ['HOST'] else socket.AF_INET
server = Server((os.environ['HOST'], 3000), Page)
open(os.environ['NAME'] + '.port', 'w').write(str(server.server_port))
server.serve_forever()",
    ),
    (
        "server.js",
        "const { NAME, HOST } = process.env;
const server = require('http').createServer((_, reply) => reply.end(NAME));
const note = () => require('fs').writeFileSync(`${NAME}.port`, `${server.address().port}`);
server.listen(3000, HOST, note);",
    ),
];

/// Runs a script as a plain user who has only loopback, and returns its output.
fn with_own_network(world: &World, script: &str) -> String {
    require_user_namespaces();
    for tool in ["curl", "ip", "node"] {
        require(tool);
    }
    for (name, source) in SERVERS {
        world.put(name, source);
    }
    world.put(
        "~/script",
        format!("await() {{ until [ -s $1 ]; do sleep 0.02; done; }}; export -f await\n{script}"),
    );
    let inner = "ip link set lo up; unshare -U --map-user=1000 --map-group=1000 bash ~/script";
    world.unsupervised(&format!("unshare -Urnmpf --kill-child --mount-proc bash -c '{inner}'"))
}

#[test]
fn two_runs_and_the_user_each_have_port_3000() {
    let cases = [
        ("python3 server.py", "127.0.0.1", "127.0.0.1", "--private-ports"),
        ("python3 server.py", "::1", "[::1]", "--private-ports --isolate"),
        ("node server.js", "::", "localhost", "--policy ~/policy.yaml"),
    ];
    for (server, host, client, flags) in cases {
        let world = World::new();
        world.policy("private_ports: true");
        let said = with_own_network(
            &world,
            &format!(
                r#"export HOST={host}
                NAME=user {server} 2>/dev/null >&2 & await user.port
                for name in a b; do
                    NAME=$name reins exec --name $name {flags} -- bash -c '
                        {server} 2>/dev/null & await $NAME.port
                        curl -gsS -w " %{{remote_port}}" {client}:3000 >$NAME.new; mv $NAME.new $NAME.got; await done
                    ' 2>~/$name.said &
                    await $name.got
                done
                for port in 3000 23000 23001; do curl -gs {client}:$port; echo; done
                reins status | grep 'its port'; echo >done; reins wait --run a; reins wait --run b"#
            ),
        );
        let status = "    its port 3000 is localhost:23000\n    its port 3000 is localhost:23001\n";
        assert_eq!(said, format!("user\na\nb\n{status}"), "{flags}");
        for (name, real) in [("a", 23000), ("b", 23001)] {
            assert_eq!(world.read(&format!("{name}.port")), "3000");
            assert_eq!(world.read(&format!("{name}.got")), format!("{name} 3000"));
            assert!(
                world.read(&format!("~/{name}.said")).contains(&format!("open localhost:{real}"))
            );
        }
        assert_eq!(world.rows(&["runs"])[1]["ports"]["3000"], 23001);
    }
}

#[test]
fn a_port_behaves_as_it_does_outside() {
    let world = World::new();
    world.put(
        "ports.py",
        "import errno, socket
def errno_of(act):
    try: act()
    except OSError as error: return errno.errorcode[error.errno]
four = socket.create_server(('127.0.0.1', 3000))
six = socket.create_server(('::1', 3000), family=socket.AF_INET6)
print('taken', errno_of(lambda: socket.create_server(('127.0.0.1', 3000))))
for server in four, six:
    client = socket.create_connection(server.getsockname()[:2])
    print(client.getpeername()[:2], server.accept()[0].getsockname()[:2])
    server.close()
print('down', errno_of(lambda: socket.create_connection(('127.0.0.1', 3000))))
with socket.create_server(('127.0.0.1', 3000)), socket.create_connection(('127.0.0.1', 23000)):
    print('same port again')
with socket.create_server(('127.0.0.1', 0)) as probe:
    free = probe.getsockname()
with socket.create_server(free), socket.create_connection(free):
    print('free port')",
    );
    let said = with_own_network(
        &world,
        "HOST=127.0.0.1 NAME=user python3 server.py 2>/dev/null >&2 & await user.port
        reins exec --private-ports -- python3 ports.py 2>~/said",
    );
    let expected = "taken EADDRINUSE
('127.0.0.1', 3000) ('127.0.0.1', 3000)
('::1', 3000) ('::1', 3000)
down ECONNREFUSED
same port again
free port
";
    assert_eq!(said, expected);
    assert_eq!(world.read("~/said").matches("is private").count(), 1);
}

#[test]
fn the_agent_keeps_its_port_for_a_login() {
    let said = with_own_network(
        &World::new(),
        "HOST=127.0.0.1 NAME=agent reins exec --private-ports --profile codex -- node server.js 2>/dev/null >&2 &
        await agent.port; curl -s 127.0.0.1:3000",
    );
    assert_eq!(said, "agent");
}
