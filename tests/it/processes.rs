//! Tools that look at processes, and calls that cannot work inside a run.

use serde_json::json;

use crate::world::{SECRET, World, python};

#[test]
fn what_ps_reads_of_an_outsider_is_quiet_and_leaves_out_its_environment() {
    let world = World::new();
    let outsider = world.spawn(&["env", &format!("TOKEN={SECRET}"), "sleep", "600"]);
    let pid = outsider.0.id();
    let script = format!("cat /proc/{pid}/{{stat,status,environ,maps,io}} || true");
    let output = world.assert_no_questions(&script);
    assert!(output.contains("Name:"), "{output}");
    assert!(!output.contains(SECRET), "{output}");
}

#[test]
fn opening_an_outsiders_memory_is_still_denied_and_recorded() {
    let world = World::new();
    let outsider = world.spawn(&["sleep", "600"]);
    let script = format!("exec 3</proc/{}/mem && echo opened", outsider.0.id());
    assert_eq!(world.supervised(&script, &["--on-ask", "allow"]).stdout, "");
    assert_eq!(world.records(json!({"action": "inspect", "verdict": "deny"})).len(), 1);
}

#[test]
fn address_sanitizer_works_on_both_backends_and_finds_leaks_on_one() {
    let world = World::new();
    world.put("clean.c", "int main(void) { return 0; }");
    world.put(
        "leaky.c",
        "#include <stdlib.h>\nint main(void) { for (int n = 0; n < 9; n++) malloc(7); }",
    );
    world.unsupervised(
        "for name in clean leaky; do gcc -w -fsanitize=address -o $name $name.c; done",
    );
    for backend in ["--backend=notify", "--backend=ptrace"] {
        world.assert_no_questions_with("./clean", &[backend]);
    }
    let found = world.supervised("./leaky", &["--backend=notify"]);
    assert!(found.stderr.contains("detected memory leaks"), "{found:?}");
    let insisted = world.supervised("LSAN_OPTIONS=detect_leaks=1 ./clean", &["--backend=ptrace"]);
    assert!(insisted.stderr.contains("does not work under the ptrace backend"), "{insisted:?}");
}

#[test]
fn an_untraced_child_is_still_supervised() {
    let world = World::new();
    world.put(
        "untraced.c",
        r#"#define _GNU_SOURCE
        #include <sched.h>
        #include <signal.h>
        #include <sys/syscall.h>
        #include <sys/wait.h>
        #include <unistd.h>
        int main(int argc, char **argv) {
            if (syscall(SYS_clone, CLONE_UNTRACED | SIGCHLD, 0, 0, 0, 0) == 0)
                execvp(argv[1], argv + 1);
            wait(0);
        }"#,
    );
    world.unsupervised("gcc -o untraced untraced.c");
    let result =
        world.supervised("./untraced cat src/main.txt ~/.ssh/id_ed25519", &["--backend=notify"]);
    assert_eq!(result.stdout, "one\n");
}

#[test]
fn what_cannot_work_is_explained_in_one_line() {
    let perf_event_open =
        format!("ctypes.CDLL(None).syscall({}, 0, 0, -1, -1, 0)", libc::SYS_perf_event_open);
    let cases = [
        ("perf", &*perf_event_open),
        ("ping", "ctypes.CDLL(None).socket(socket.AF_INET, socket.SOCK_DGRAM, 1)"),
        ("ping", "ctypes.CDLL(None).socket(socket.AF_INET6, socket.SOCK_RAW, 58)"),
    ];
    for (tool, call) in cases {
        let script = python(&format!("import ctypes, socket\nprint({call}, {call})"));
        let result = World::new().supervised(&script, &["--quiet"]);
        assert_eq!(result.stdout, "-1 -1\n", "{call}");
        assert_eq!(result.stderr.lines().count(), 1, "{result:?}");
        assert!(result.stderr.contains(&format!("{tool} does not work")), "{result:?}");
    }
}

#[test]
fn no_signal_is_lost_during_trapped_calls() {
    // Real-time signals queue, so each one that is sent must be handled.
    let world = World::new();
    world.put(
        "count.c",
        r#"#include <fcntl.h>
        #include <signal.h>
        #include <stdio.h>
        #include <sys/wait.h>
        #include <unistd.h>
        static volatile sig_atomic_t handled;
        static void count(int number) { handled++; }
        int main(void) {
            signal(SIGRTMIN, count);
            if (fork() == 0) {
                for (int sent = 0; sent < 500; usleep(200))
                    sent += kill(getppid(), SIGRTMIN) == 0;
                return 0;
            }
            while (waitpid(-1, 0, WNOHANG) == 0)
                close(open("src/main.txt", O_RDONLY));
            printf("%d\n", handled);
        }"#,
    );
    world.unsupervised("gcc -o count count.c");
    assert_eq!(world.assert_no_questions("./count"), "500\n");
}

#[test]
fn an_open_that_waits_for_a_lease_holds_up_no_other_change() {
    let source = "import fcntl, os, signal, subprocess
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGIO])
leased = os.open('src/main.txt', os.O_RDONLY)
fcntl.fcntl(leased, fcntl.F_SETLEASE, fcntl.F_RDLCK)
writer = subprocess.Popen('echo two >src/main.txt', shell=True)
signal.sigwait([signal.SIGIO])
os.mkdir('meanwhile')
print('still waiting:', writer.poll() is None, os.read(leased, 9))
os.close(leased)
writer.wait()";
    let world = World::new();
    assert_eq!(world.assert_no_questions(&python(source)), "still waiting: True b'one\\n'\n");
    assert_eq!(world.read("src/main.txt"), "two\n");
    world.unsupervised("reins undo");
    assert_eq!(world.read("src/main.txt"), "one\n");
}
