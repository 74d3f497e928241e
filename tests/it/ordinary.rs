//! Everyday work behaves as it does unsupervised, with no question.

use crate::world::{World, python};

#[test]
fn descriptor_paths_fifos_and_terminals() {
    let pty = python(
        "import os
master, terminal = os.openpty()
os.write(os.open(os.ttyname(terminal), os.O_WRONLY), b'ok')
print(os.read(master, 2).decode())",
    );
    let cases = [
        ("a FIFO", "mkfifo pipe; echo ok >pipe & cat pipe"),
        ("process substitution", "cat <(echo ok)"),
        ("/dev/stdin", "echo ok | cat /dev/stdin"),
        ("/dev/tty", r"script -qc 'echo ok >/dev/tty' /dev/null | tr -d '\r'"),
        ("a pty by name", &pty),
    ];
    let world = World::new();
    for (name, script) in cases {
        assert_eq!(world.assert_no_questions(script), "ok\n", "{name}");
    }
}

#[test]
fn a_blocked_open_stalls_nobody_and_can_be_interrupted() {
    let script = "for reader in $(seq 20); do cat first & done
        timeout 0.3 cat second || echo $?
        cat src/main.txt
        kill $(jobs -p)";
    let made_inside = format!("mkfifo first second; {script}");
    assert_eq!(World::new().assert_no_questions(&made_inside), "124\none\n");

    // Nothing warns the supervisor of these.
    let world = World::new();
    world.unsupervised("mkfifo first second");
    assert_eq!(world.assert_no_questions(script), "124\none\n");
}

#[test]
fn shared_memory_and_queues() {
    let source = "import ctypes, multiprocessing, os
with multiprocessing.Pool(2) as pool:
    print(pool.map(abs, [-1]))
c = ctypes.CDLL(None)
segment = c.shmget(0, 4096, 0o600)
print(c.shmat(segment, 0, 0) != -1, c.shmctl(segment, 0, 0))
queue = b'/q%d' % os.getpid()
print(c.mq_open(queue, os.O_CREAT | os.O_RDWR, 0o600, 0) > 0, c.mq_unlink(queue))";
    assert_eq!(World::new().assert_no_questions(&python(source)), "[1]\nTrue 0\nTrue 0\n");
}

#[test]
fn bad_arguments_get_the_kernels_errno() {
    let source = include_str!("bad_arguments.py");
    let world = World::new();
    assert_eq!(world.assert_no_questions(&python(source)), world.unsupervised(&python(source)));
}

#[test]
fn doomed_calls_raise_no_question() {
    let world = World::new();
    world.unsupervised("chmod 444 ~/documents/thesis.txt");
    for attempt in [
        "cat ~/.ssh/absent",
        "mkdir ~/documents",
        "rmdir ~/documents",
        "echo x >/etc/new",
        "echo x >>~/documents/thesis.txt",
        "chmod 777 /etc/passwd",
        "echo x >/dev/tty",
        "echo x >/dev/tcp/127.0.0.1/1",
    ] {
        let output = world.assert_no_questions(&format!("{attempt} || echo failed"));
        assert_eq!(output, "failed\n", "{attempt}");
    }
}

#[test]
fn many_threads_at_once() {
    let source = "import os
from concurrent.futures import ThreadPoolExecutor
def work(n):
    for step in range(30):
        open(f'file{n}', 'w').write(str(step))
        os.mkdir(f'old{n}')
        os.rename(f'file{n}', f'old{n}/file')
        os.rename(f'old{n}', f'new{n}')
        assert open(f'new{n}/file').read() == str(step)
        os.unlink(f'new{n}/file')
        os.rmdir(f'new{n}')
print(len(list(ThreadPoolExecutor(50).map(work, range(50)))))";
    assert_eq!(World::new().assert_no_questions(&python(source)), "50\n");
}

#[test]
fn a_background_job_may_save_its_work_when_the_run_ends() {
    let world = World::new();
    world.assert_no_questions(
        "(trap 'echo saved >work; exit' TERM; touch a; sleep 600 & wait) &
        (trap '' TERM; touch b; sleep 600) &
        until test -e a -a -e b; do sleep 0.01; done",
    );
    assert_eq!(world.read("work"), "saved\n");
}

#[test]
fn the_summary_leaves_out_what_left_no_trace() {
    let world = World::new();
    world.unsupervised("touch src/main.txt");
    let result = world.supervised("echo a >.tmp; rm .tmp; git status >/dev/null", &[]);
    assert_eq!(result.stderr, "");
}

#[test]
fn a_push_that_the_settings_force_asks() {
    let world = World::new();
    world.unsupervised(
        "git clone -q --bare . far.git; git clone -q --mirror far.git mirror.git
        git remote add origin far.git; git remote add forced far.git
        git config remote.forced.push +main:main",
    );
    for (push, status) in
        [("-C mirror.git push", 126), ("push forced", 126), ("push origin main", 0)]
    {
        assert_eq!(world.supervised(&format!("git {push}"), &[]).status, status, "{push}");
    }
}
