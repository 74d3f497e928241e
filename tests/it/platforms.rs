//! Machines that lack a kernel feature, which `under.c` simulates, and the ptrace backend.

use serde_json::{Value, json};

use crate::world::{Finished, SECRET, World, python};

fn world() -> World {
    let mut world = World::new();
    world.set_env("REINS_BACKEND", "auto");
    world.put("~/under.c", include_str!("under.c"));
    world.unsupervised("gcc -o ~/under ~/under.c");
    world
}

fn under(world: &World, lack: &str, args: &[&str]) -> Finished {
    world
        .spawn(&[&[world.path("~/under").to_str().unwrap(), lack, "reins"], args].concat())
        .finish()
}

/// Checks allow, ask, deny, the throttle's trap, sockets and undo. Returns what reins said.
fn supervises_without(lack: &str, backend: &str) -> String {
    let world = world();
    let before = world.snapshot_for_undo();
    let sockets = python(
        "import os, socket, subprocess
server = socket.create_server(('127.0.0.1', 0))
client = socket.create_connection(server.getsockname())
sender, receiver = socket.socketpair()
socket.send_fds(sender, [b'x'], [client.fileno()])
os.write(socket.recv_fds(receiver, 1, 1)[1][0], b'sockets')
print(server.accept()[0].recv(9).decode())
subprocess.run(['true'], check=True)",
    );
    let script = format!(
        "echo two >src/main.txt
        mkdir -p a/b
        touch a/b/c
        chmod -R g+w a
        mv a z
        rm -r z .gitignore
        {sockets}
        cat ~/.ssh/id_ed25519
        rm ~/documents/thesis.txt
        kill -USR1 $PPID || echo confined"
    );
    let policy = world.policy("max_writes_per_minute: 500");
    let result = under(&world, lack, &["exec", &policy, "--", "bash", "-c", &script]);
    assert_eq!((result.status, &*result.stdout), (0, "sockets\nconfined\n"), "{result:?}");
    assert!(!result.stderr.contains(SECRET));
    assert!(world.exists("~/documents/thesis.txt"));
    assert_eq!(world.records(json!({"action": "delete", "answer": "unattended"})).len(), 1);
    assert!(!world.records(json!({"action": "write", "bytes": 4})).is_empty());
    assert_eq!(under(&world, lack, &["undo"]).status, 0);
    assert_eq!(world.snapshot_for_undo(), before);
    let doctor: Value =
        serde_json::from_str(&under(&world, lack, &["doctor", "--json"]).stdout).unwrap();
    assert_eq!(doctor["backend"], backend);
    result.stderr
}

#[test]
fn a_listener_that_hides_calls_from_the_tracer() {
    assert!(supervises_without("listener", "ptrace").contains("another program has"));
}

#[test]
fn without_pidfd_getfd() {
    assert!(supervises_without("getfd", "ptrace").contains("pidfd_getfd is refused"));
}

#[test]
fn without_landlock() {
    assert!(supervises_without("landlock", "notify").contains("lacks protections (landlock"));
}

#[test]
fn without_any_call_since_linux_4_8() {
    assert!(supervises_without("all-since-4.8", "ptrace").contains("lacks protections (landlock"));
}

#[test]
fn what_cannot_work_is_refused_with_its_cause() {
    let world = world();
    for (lack, flag, cause) in [
        ("landlock", &*world.policy("require_protections: true"), "require_protections"),
        ("landlock", "--reads=kernel", "--reads kernel needs it"),
        ("getfd", "--backend=notify", "try --backend ptrace"),
        ("all-since-4.8", "--stage", "need Linux 5.12"),
        ("namespaces", "--isolate", "AppArmor"),
        ("namespaces", "--stage", "AppArmor"),
    ] {
        let result = under(&world, lack, &["exec", flag, "--", "touch", "ran"]);
        assert_eq!(result.status, 125, "{flag} without {lack}");
        assert!(result.stderr.contains(cause), "{flag} without {lack}: {result:?}");
        assert!(!world.exists("ran"), "{flag} without {lack}");
    }
    let doctor = under(&world, "namespaces", &["doctor"]).stdout;
    assert!(doctor.contains("User namespaces  refused"), "{doctor}");
    assert!(doctor.contains("to fix it"), "{doctor}");
}

#[test]
fn neither_backend_starts_inside_reins() {
    for [outer, inner] in [["notify", "ptrace"], ["ptrace", "notify"], ["ptrace", "ptrace"]] {
        let result = World::new()
            .supervised(&format!("reins exec --backend {inner} -- true"), &["--backend", outer]);
        assert_eq!(result.status, 125, "{inner} inside {outer}");
        assert!(result.stderr.contains("inside reins"), "{result:?}");
    }
}

#[test]
fn the_tracer_follows_threads_stops_and_closed_descriptors() {
    let script = python(
        "import ctypes, os, signal, threading, time
child = os.fork()
while not child:
    open('/etc/passwd').close()
for _ in range(20):
    os.kill(child, signal.SIGSTOP)
    assert os.WIFSTOPPED(os.waitpid(child, os.WUNTRACED)[1])
    os.kill(child, signal.SIGCONT)
    assert os.WIFCONTINUED(os.waitpid(child, os.WCONTINUED)[1])
os.kill(child, signal.SIGTERM)
assert os.WTERMSIG(os.waitpid(child, 0)[1]) == signal.SIGTERM
os.dup2(0, 40)
ctypes.CDLL(None).closefrom(3)
assert not os.path.exists('/proc/self/fd/40')
threading.Thread(target=os.execvp, args=('cat', ['cat', 'src/main.txt'])).start()
time.sleep(50)",
    );
    let result = World::new().supervised(&script, &["--backend", "ptrace"]);
    assert_eq!((result.status, &*result.stdout), (0, "one\n"), "{result:?}");
}
