//! Servers inside a run, and who can reach them.

use serde_json::json;

use crate::tools::require;
use crate::world::World;

/// Serves on port 3000 of the address in its argument, and then tries to undo any confinement.
const SERVER: &str = "import http.server, socket, sys
class Server(http.server.HTTPServer):
    address_family = socket.AF_INET6 if ':' in sys.argv[1] else socket.AF_INET
server = Server((sys.argv[1], 3000), http.server.SimpleHTTPRequestHandler)
try:
    server.socket.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b'')
except PermissionError:
    pass
open('listening', 'w').close()
server.serve_forever()";

/// Gives a second network namespace a link to this one, whose end here is 192.0.2.1.
const NEIGHBOUR: &str = "
unshare -n sleep 600 & neighbour=$!
until [ $(readlink /proc/$neighbour/ns/net) != $(readlink /proc/self/ns/net) ]; do sleep 0.01; done
ip link add here type veth peer name there netns $neighbour
ip address add 192.0.2.1/24 dev here; ip link set here up
nsenter -t $neighbour -n sh -c 'ip address add 192.0.2.2/24 dev there; ip link set there up'
";

/// Starts the server under reins, and says who could fetch a page from it.
fn reached_by(world: &World, address: &str, flags: &str) -> String {
    crate::tools::require_user_namespaces();
    require("ip");
    require("curl");
    world.put("server.py", SERVER);
    world.put(
        "~/script",
        format!(
            "ip link set lo up; {NEIGHBOUR}
            unshare -U --map-user=1000 reins exec {flags} -- python3 server.py {address} 2>~/said & run=$!
            while [ ! -e listening ] && kill -0 $run; do sleep 0.05; done
            fetch='curl -sf -o /dev/null --max-time 20'
            $fetch 127.0.0.1:3000 && echo this machine
            nsenter -t $neighbour -n $fetch 192.0.2.1:3000 && echo neighbour
            kill $run; wait $run; true"
        ),
    );
    world.unsupervised("unshare -Urnmpf --kill-child --mount-proc bash ~/script")
}

#[test]
fn a_server_on_every_address_is_kept_on_loopback() {
    for address in ["0.0.0.0", "::"] {
        let world = World::new();
        assert_eq!(reached_by(&world, address, ""), "this machine\n", "{address}");
        assert_eq!(world.records(json!({"verdict": "ask"})), Vec::<serde_json::Value>::new());
        assert_eq!(world.read("~/said").matches("--allow 'listen:*:3000'").count(), 1);
    }
}

#[test]
fn only_a_rule_for_its_port_publishes_it() {
    let cases = [
        ("0.0.0.0", "--allow 'listen:*:3000'", "this machine\nneighbour\n"),
        ("::", "--allow listen:0.0.0.0:3000", "this machine\nneighbour\n"),
        ("0.0.0.0", "--ask 'listen:*' --on-ask allow", "this machine\nneighbour\n"),
        ("0.0.0.0", "--allow 'listen:*:3001'", "this machine\n"),
        ("0.0.0.0", "--allow listen:127.0.0.1:3000", "this machine\n"),
        ("0.0.0.0", "--deny 'listen:*'", ""),
    ];
    for (address, flags, expected) in cases {
        assert_eq!(reached_by(&World::new(), address, flags), expected, "{address} {flags}");
    }
}

#[test]
fn a_server_on_the_machines_own_address_still_asks() {
    let world = World::new();
    assert_eq!(reached_by(&world, "192.0.2.1", ""), "");
    assert_eq!(world.records(json!({"verdict": "ask"}))[0]["target"], "192.0.2.1:3000");
}

#[test]
fn a_udp_source_port_is_free_but_what_it_sends_is_judged() {
    let world = World::new();
    world.put(
        "send.py",
        "from socket import *
client = socket(AF_INET, SOCK_DGRAM)
client.bind(('0.0.0.0', 40001))
print('bound', flush=True)
client.sendto(b'x', ('203.0.113.5', 4000))
print('sent')",
    );
    assert_eq!(world.online("reins exec -- python3 send.py"), "bound\n");
    let asked = world.records(json!({"verdict": "ask"}));
    assert_eq!(asked.len(), 1);
    assert_eq!(asked[0]["action"], "connect");
}

#[test]
fn a_private_network_is_the_runs_own_but_a_socket_carried_into_it_is_not() {
    let world = World::new();
    world.put(
        "private.py",
        "import ctypes, socket, subprocess
carried = socket.socket()
CLONE_NEWUSER_AND_NEWNET = 0x50000000
assert ctypes.CDLL(None).unshare(CLONE_NEWUSER_AND_NEWNET) == 0
open('/proc/self/uid_map', 'w').write('0 1000 1')
subprocess.run('ip link set lo up; ip address add 198.51.100.10/32 dev lo', shell=True, check=True)
server = socket.create_server(('198.51.100.10', 80))
print('inside', socket.socket().connect_ex(('198.51.100.10', 80)))
print('carried', carried.connect_ex(('198.51.100.10', 80)))",
    );
    assert_eq!(world.online("reins exec -- python3 private.py"), "inside 0\ncarried 1\n");
    assert_eq!(world.records(json!({"verdict": "ask"})).len(), 1);
}

#[test]
fn a_port_that_an_outsider_holds_is_explained() {
    let script = "reins exec --quiet -- python3 -m http.server 3128 2>&1 | grep ^reins:";
    let said = World::new().online(script);
    assert!(said.contains("port 3128 is taken by a process outside the run"), "{said}");
}
