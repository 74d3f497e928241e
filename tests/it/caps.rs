//! Caps on processes, memory and time. The emulated machines test them under a cgroup.

use crate::world::{World, fork_children, python};

#[test]
fn time_ends_the_run() {
    let result = World::new().reins(&["exec", "--max-time=0.2", "--", "sleep", "999"]);
    assert!(result.status == 143 && result.stderr.contains("--max-time"), "{result:?}");
}

#[test]
fn memory_is_capped_and_the_means_is_named() {
    let result = World::new().supervised(
        &python("print('small', flush=True); b'x' * (400 << 20); print('large')"),
        &["--max-memory=100MiB"],
    );
    assert!(result.stdout == "small\n" && result.stderr.contains("cgroup"), "{result:?}");
}

#[test]
fn processes_are_capped() {
    let result = World::new().supervised(&fork_children(400), &["--max-processes=20"]);
    assert_eq!(result.stdout, "");
    assert!(result.stderr.contains("BlockingIOError"), "{result:?}");
}
