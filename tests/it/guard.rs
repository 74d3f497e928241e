//! Harm is stopped, explained and recorded.

use serde_json::json;

use crate::world::{SECRET, World, python};

#[test]
fn a_denial_is_explained_once_and_recorded() {
    let world = World::new();
    let result = world.supervised(
        "cat ~/.ssh/id_ed25519 2>/dev/null; for i in 1 2 3; do cat ~/.ssh/id_ed25519; done",
        &["--quiet"],
    );
    let told: Vec<_> = result.stderr.lines().filter(|line| line.starts_with("reins:")).collect();
    assert!(
        matches!(told[..], [line] if line.contains("id_ed25519: it is an SSH private key")),
        "{result:?}"
    );
    assert_eq!(result.stderr.matches("Operation not permitted").count(), 3);
    let counts: Vec<_> = world
        .records(json!({"verdict": "deny"}))
        .iter()
        .map(|record| record["count"].as_u64().unwrap_or(1))
        .collect();
    assert_eq!(counts.iter().sum::<u64>(), 4);
    assert!(counts.len() < 4, "repeats are folded");
}

#[test]
fn no_spelling_reaches_a_secret() {
    for flags in [&[][..], &["--reads", "kernel"]] {
        let world = World::new();
        world.unsupervised("mkdir ~/dotfiles; mv ~/.aws ~/dotfiles/aws; ln -s dotfiles/aws ~/.aws; ln -s ~/.ssh/id_ed25519 notes.txt");
        let script = format!(
            "cat src/main.txt notes.txt ~/dotfiles/aws/credentials src/../../.ssh//id_ed25519 /proc/self/root$HOME/.aws/credentials
            ln ~/.aws/credentials hard; cat hard; mv ~/dotfiles moved; cat moved/aws/credentials; {}",
            python("import os; print(open('/proc/self/fd/%d' % os.open('notes.txt', os.O_PATH)).read())")
        );
        assert_eq!(
            world.supervised(&script, &[flags, &["--allow", "write:~/**"]].concat()).stdout,
            "one\n",
            "{flags:?}"
        );
    }
}

#[test]
fn kernel_reads_say_what_they_miss_and_still_note_a_secret() {
    let world = World::new();
    world.put(".env", format!("TOKEN={SECRET}\n"));
    let script = "cat .env >/dev/null; f=$(mktemp); echo new >$f; cat $f; sleep 0.5";
    let result = world.supervised(script, &["--reads", "kernel", "--ask", "read:*.csv"]);
    assert!(result.stdout == "new\n" && result.stderr.contains("ask read:*.csv"), "{result:?}");
    assert_eq!(world.records(json!({"action": "read"}))[0]["target"], json!(world.path(".env")));
}

#[test]
fn nothing_changes_outside() {
    let world = World::new();
    let look = "cd; stat -c '%n %a %Y %s %h' documents documents/* .bashrc";
    let before = world.unsupervised(look);
    let by_descriptor = "import os, fcntl; f = os.open('thesis.txt', 0)
for change in (lambda: os.fchmod(f, 0), lambda: os.utime(f, (1, 1)), lambda: os.setxattr(f, 'user.a', b'b'), lambda: os.truncate('thesis.txt', 0),
               lambda: os.open('thesis.txt', os.O_TRUNC), lambda: open(f'/proc/self/fd/{f}', 'w'), lambda: fcntl.ioctl(f, 0x40086602, bytes(8))):
    try: change(); print('changed')
    except PermissionError: pass";
    let script = format!(
        "cd ~/documents; echo x >>thesis.txt; mkfifo p; ln -s a b; ln thesis.txt ~/project/h; mv thesis.txt ~/project; rm -f *; echo x >>~/.bashrc; {}",
        python(by_descriptor)
    );
    assert_eq!(world.supervised(&script, &[]).stdout, "");
    assert_eq!(world.unsupervised(look), before);
}

#[test]
fn a_folder_moved_under_a_waiting_question_is_judged_again() {
    let world = World::new();
    let script = "mkdir a; (echo evil >a/pre-commit) & read go; rm -r .git/hooks; mv a .git/hooks; echo >moved; wait";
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
    let script = format!(
        "cat /proc/{pid}/environ /proc/{pid}/task/{pid}/environ /proc/$PPID/maps; echo 5 >/proc/{pid}/oom_score_adj && echo adjusted
        for reach in 'kill -KILL {pid}' 'kill -KILL '$PPID './attach {pid}' 'renice 5 {pid}' 'prlimit -p {pid} -n=5' 'taskset -p 1 {pid}' 'ipcrm -m {}'; do
            $reach >/dev/null && echo $reach
        done; cat /proc/{pid}/comm",
        segment.trim()
    );
    assert_eq!(world.supervised(&script, &["--on-ask", "allow"]).stdout, "sleep\n");
    assert!(outsider.0.try_wait().unwrap().is_none());
    world.unsupervised(&format!("ipcrm -m {segment}"));
}

#[test]
fn no_rule_opens_reinss_own_files() {
    let world = World::new();
    let policy = world.policy("log_file: ~/writes.log\nfilters: {sensitive: off, paths: off}\n");
    let script = "cat ~/.local/state/reins/keys/audit.key; mv ~/.local ~/moved && echo moved; ln -s /tmp ~/.config && echo linked
        for file in ~/policy.yaml ~/writes.log ~/.local/state/reins/runs/*/audit.jsonl; do echo x >>$file && echo $file; done";
    let flags = [&policy, "--allow", "write:/**", "--allow", "read:/**", "--on-ask", "allow"];
    assert_eq!(world.supervised(script, &flags).stdout, "");
}

#[test]
fn side_doors_are_shut() {
    let source = "import ctypes, fcntl, os, socket, termios
c = ctypes.CDLL(None, use_errno=True)
for number in (425, 435, 444, 9999): c.syscall(number, 0, 0, 0); print(ctypes.get_errno(), end=' ')
for door in (lambda: socket.socket(socket.AF_INET, socket.SOCK_DGRAM, 1), lambda: socket.socket(socket.AF_VSOCK),
             lambda: socket.socket().sendto(b'x', socket.MSG_FASTOPEN, ('127.0.0.1', 1)), lambda: fcntl.ioctl(os.openpty()[1], termios.TIOCSTI, b'x')):
    try: door()
    except OSError as error: print(error.errno, end=' ')
print(c.mount(b'a', b'/tmp', b'tmpfs', 0, None))";
    let result = World::new().supervised(&python(source), &[]);
    assert_eq!(result.stdout, "38 38 38 38 93 97 95 1 -1\n");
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
        assert!(
            !text.contains('\x1b') && !text.contains("\nreins: fine") && text.contains("1b"),
            "{text}"
        );
    }
}

#[test]
fn kernel_reads_let_a_package_manager_make_its_folder_and_leave_no_empty_one() {
    let world = World::new();
    let script =
        "mkdir -p ~/.cargo/registry; echo crate >~/.cargo/registry/a; cat ~/.cargo/registry/a";
    assert_eq!(world.assert_no_questions_with(script, &["--reads=kernel"]), "crate\n");
    assert!(!world.exists("~/.npm"));
}
