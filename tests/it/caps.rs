//! Caps on processes, memory and time. The emulated machines test them under a cgroup.

use crate::world::{World, python};

#[test]
fn time_ends_the_run() {
    let result = World::new().reins(&["exec", "--max-time=0.2", "--", "sleep", "999"]);
    assert!(result.status == 143 && result.stderr.contains("--max-time"), "{result:?}");
}

#[test]
fn memory_is_capped_and_the_means_is_named() {
    let result = World::new().sh(
        &python("print('small', flush=True); b'x' * (400 << 20); print('large')"),
        &["--max-memory=100MiB"],
    );
    assert!(result.stdout == "small\n" && result.stderr.contains("cgroup"), "{result:?}");
}

#[test]
fn processes_are_capped() {
    let script = python(
        "import os, signal\nfor _ in range(400): os.fork() or signal.pause()\nprint('all started')",
    );
    for flags in [&["--max-processes=20"][..], &["--max-processes=20", "--isolate"]] {
        let result = World::new().sh(&script, flags);
        assert!(
            result.stdout.is_empty() && result.stderr.contains("BlockingIOError"),
            "{result:?}"
        );
    }
}
