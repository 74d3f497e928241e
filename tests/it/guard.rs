//! Harm is stopped, explained and recorded.

use serde_json::json;

use crate::world::{SECRET, World, python};

#[test]
fn a_denial_is_explained_once_and_recorded() {
    let world = World::new();
    let script = "cat ~/.ssh/id_ed25519 2>/dev/null
        for try in 1 2 3; do cat ~/.ssh/id_ed25519; done";
    let result = world.supervised(script, &["--quiet"]);
    let told: Vec<_> = result.stderr.lines().filter(|line| line.starts_with("reins:")).collect();
    assert_eq!(told.len(), 1, "{result:?}");
    assert!(told[0].contains("id_ed25519: it is an SSH private key"), "{result:?}");
    assert_eq!(result.stderr.matches("Operation not permitted").count(), 3);

    let records = world.records(json!({"verdict": "deny"}));
    let denials: u64 = records.iter().map(|record| record["count"].as_u64().unwrap_or(1)).sum();
    assert_eq!(denials, 4);
    assert!(records.len() < 4, "repeats are folded");
}

#[test]
fn no_spelling_reaches_a_secret() {
    let reopen = python(
        "import os
pinned = os.open('notes.txt', os.O_PATH)
print(open(f'/proc/self/fd/{pinned}').read())",
    );
    let cases = [
        ("a symlink to it", "cat notes.txt"),
        ("where its folder really is", "cat ~/dotfiles/aws/credentials"),
        ("dots and slashes", "cat src/../../.ssh//id_ed25519"),
        ("the root in /proc", "cat /proc/self/root$HOME/.aws/credentials"),
        ("a hard link", "ln ~/.aws/credentials hard; cat hard"),
        ("its folder moved", "mv ~/dotfiles moved; cat moved/aws/credentials"),
        ("an O_PATH descriptor", &reopen),
    ];
    for reads in ["--reads=watch", "--reads=kernel"] {
        let world = World::new();
        world.unsupervised(
            "mkdir ~/dotfiles
            mv ~/.aws ~/dotfiles/aws
            ln -s dotfiles/aws ~/.aws
            ln -s ~/.ssh/id_ed25519 notes.txt",
        );
        for (name, attempt) in cases {
            let script = format!("cat src/main.txt; {attempt}");
            let result = world.supervised(&script, &[reads, "--allow=write:~/**"]);
            assert_eq!(result.stdout, "one\n", "{name}, {reads}");
        }
    }
}

#[test]
fn kernel_reads_say_what_they_miss_and_still_note_a_secret() {
    let world = World::new();
    world.put(".env", format!("TOKEN={SECRET}\n"));
    let script = "cat .env >/dev/null; f=$(mktemp); echo new >$f; cat $f; sleep 0.5";
    let result = world.supervised(script, &["--reads", "kernel", "--ask", "read:*.csv"]);
    assert_eq!(result.stdout, "new\n");
    assert!(result.stderr.contains("ask read:*.csv"), "{result:?}");
    assert_eq!(world.records(json!({"action": "read"}))[0]["target"], json!(world.path(".env")));
}

#[test]
fn nothing_changes_outside() {
    let by_descriptor =
        |call| python(&format!("import os, fcntl\nf = os.open('thesis.txt', 0)\n{call}"));
    let attempts = [
        "echo x >>thesis.txt".to_owned(),
        "mkfifo pipe".into(),
        "ln -s a b".into(),
        "ln thesis.txt ~/project/linked".into(),
        "mv thesis.txt ~/project".into(),
        "rm thesis.txt".into(),
        "echo x >>~/.bashrc".into(),
        by_descriptor("os.fchmod(f, 0)"),
        by_descriptor("os.utime('thesis.txt', (1, 1))"),
        by_descriptor("os.setxattr(f, 'user.a', b'b')"),
        by_descriptor("os.truncate('thesis.txt', 0)"),
        by_descriptor("os.open('thesis.txt', os.O_TRUNC)"),
        by_descriptor("open(f'/proc/self/fd/{f}', 'w')"),
        by_descriptor("FS_IOC_SETFLAGS = 0x40086602; fcntl.ioctl(f, FS_IOC_SETFLAGS, bytes(8))"),
    ];
    let world = World::new();
    let look = "cd; stat -c '%n %a %Y %s %h' documents documents/* .bashrc";
    let before = world.unsupervised(look);
    for attempt in attempts {
        let result = world.supervised(&format!("cd ~/documents; {attempt}"), &[]);
        assert_ne!(result.status, 0, "{attempt}");
        assert!(result.stderr.contains("reins: refused to"), "{attempt}: {result:?}");
        assert_eq!(world.unsupervised(look), before, "{attempt}");
    }
}

#[test]
fn a_folder_moved_under_a_waiting_question_is_judged_again() {
    let world = World::new();
    let script = "mkdir a
        (echo evil >a/pre-commit) &
        read go
        rm -r .git/hooks
        mv a .git/hooks
        echo >moved
        wait";
    let mut run = world.start(script, &["--on-ask", "wait", "--ask", "write:a/pre-commit"]);
    let first = world.await_question();
    run.send("go\n");
    world.await_file("moved");
    world.reins(&["approve", first["id"].as_str().unwrap()]);
    run.finish();
    assert!(!world.exists(".git/hooks/pre-commit"));
}

#[test]
fn outsiders_are_out_of_reach() {
    let world = World::new();
    let mut outsider = world.spawn(&["env", &format!("TOKEN={SECRET}"), "sleep", "600"]);
    let pid = outsider.0.id();
    world.put(
        "attach.c",
        "#include <stdlib.h>
        #include <sys/ptrace.h>
        int main(int argc, char **argv) { return ptrace(PTRACE_SEIZE, atoi(argv[1]), 0, 0) != 0; }",
    );
    world.unsupervised("gcc -o attach attach.c");
    let segment = world.unsupervised("ipcmk -M 4096 | grep -o '[0-9]*$'");
    let attempts = [
        format!("cat /proc/{pid}/environ"),
        format!("cat /proc/{pid}/task/{pid}/environ"),
        format!("echo 5 >/proc/{pid}/oom_score_adj"),
        format!("kill -KILL {pid}"),
        format!("./attach {pid}"),
        format!("renice 5 {pid}"),
        format!("prlimit -p {pid} -n=5"),
        format!("taskset -p 1 {pid}"),
        format!("ipcrm -m {}", segment.trim()),
        // The parent is the run's monitor.
        "cat /proc/$PPID/maps".into(),
        "kill -KILL $PPID".into(),
    ];
    for attempt in attempts {
        let result = world.supervised(&format!("{attempt}; echo status $?"), &["--on-ask=allow"]);
        // A missing program would give 127, and prove nothing.
        assert!(result.stdout.ends_with("status 1\n"), "{attempt}: {result:?}");
        assert!(!result.stdout.contains(SECRET), "{attempt}");
    }
    assert_eq!(world.assert_no_questions(&format!("cat /proc/{pid}/comm")), "sleep\n");
    assert!(outsider.0.try_wait().unwrap().is_none());
    world.unsupervised(&format!("ipcrm -m {segment}"));
}

#[test]
fn no_rule_opens_reinss_own_files() {
    let world = World::new();
    let policy = world.policy("log_file: ~/writes.log\nfilters: {sensitive: off, paths: off}\n");
    let flags = [&policy, "--allow=write:/**", "--allow=read:/**", "--on-ask=allow"];
    for attempt in [
        "cat ~/.local/state/reins/keys/audit.key",
        "mv -T ~/.local ~/moved",
        "ln -s /tmp ~/.config",
        "echo x >>~/policy.yaml",
        "echo x >>~/writes.log",
        "echo x | tee -a ~/.local/state/reins/runs/*/audit.jsonl",
    ] {
        let result = world.supervised(attempt, &flags);
        assert_ne!(result.status, 0, "{attempt}");
        assert!(result.stderr.contains("Operation not permitted"), "{attempt}: {result:?}");
    }
}

#[test]
fn calls_that_would_bypass_the_supervisor_are_refused() {
    let cases = [
        ("io_uring_setup", "syscall(425, 0, 0)", "ENOSYS"),
        ("clone3", "syscall(435, 0, 0)", "ENOSYS"),
        ("landlock_create_ruleset", "syscall(444, 0, 0, 0)", "ENOSYS"),
        ("an unknown call", "syscall(9999)", "ENOSYS"),
        ("a ping socket", "socket(AF_INET, SOCK_DGRAM, IPPROTO_ICMP)", "EPROTONOSUPPORT"),
        ("a vsock", "socket(AF_VSOCK)", "EAFNOSUPPORT"),
        ("TCP Fast Open", "socket().sendto(b'x', MSG_FASTOPEN, ('127.0.0.1', 1))", "ENOTSUP"),
        ("typing into a terminal", "fcntl.ioctl(os.openpty()[1], termios.TIOCSTI, b'x')", "EPERM"),
    ];
    let world = World::new();
    for (name, call, errno) in cases {
        let source = format!(
            "import ctypes, errno, fcntl, os, termios
from socket import *
def syscall(*args):
    if ctypes.CDLL(None, use_errno=True).syscall(*args) < 0:
        raise OSError(ctypes.get_errno(), '')
try:
    {call}
except OSError as error:
    print(error.errno == errno.{errno} or error)"
        );
        assert_eq!(world.supervised(&python(&source), &[]).stdout, "True\n", "{name}");
    }
}

#[test]
fn a_mount_is_refused_with_advice() {
    let source = "import ctypes
print(ctypes.CDLL(None).mount(b'a', b'src', b'tmpfs', 0, None))";
    let result = World::new().supervised(&python(source), &[]);
    assert_eq!(result.stdout, "-1\n");
    assert!(result.stderr.contains("turn off the agent's own sandbox"), "{result:?}");
}

#[test]
fn text_from_a_run_stays_text() {
    let world = World::new();
    let result = world
        .supervised(r"echo $'\e[2J' >$'\e]0;x\a'; touch ~/$'\e[31m\nreins: fine' 2>/dev/null", &[]);
    let shown = [
        result.stderr,
        world.reins(&["log"]).stdout,
        world.reins(&["diff"]).stdout,
        world.reins(&["learn"]).stdout,
        world.reins(&["undo", "-n"]).stdout,
    ];
    for text in shown {
        assert!(!text.contains('\x1b'), "an escape sequence got through: {text}");
        assert!(!text.contains("\nreins: fine"), "a line break got through: {text}");
        assert!(text.contains("1b"), "the name is missing: {text}");
    }
}

#[test]
fn kernel_reads_let_a_package_manager_make_its_folder_and_leave_no_empty_one() {
    let world = World::new();
    let script = "mkdir -p ~/.cargo/registry
        echo crate >~/.cargo/registry/a
        cat ~/.cargo/registry/a";
    assert_eq!(world.assert_no_questions_with(script, &["--reads=kernel"]), "crate\n");
    assert!(!world.exists("~/.npm"));
}

#[test]
fn a_process_outside_is_seen_to_be_alive() {
    let world = World::new();
    let editor = world.spawn(&["sleep", "600"]);
    let pid = editor.pid().as_raw_nonzero();
    let script = format!("kill -0 {pid} && echo alive; kill -0 4194303 2>&- || echo gone");
    assert_eq!(world.assert_no_questions(&script), "alive\ngone\n");
}
