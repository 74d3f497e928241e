//! Caps on processes, memory and time. The emulated machines test them under a cgroup.

use crate::world::{World, fork_children, python};

#[test]
fn time_ends_the_run() {
    let result = World::new().reins(&["exec", "--max-time=0.2", "--", "sleep", "999"]);
    assert_eq!(result.status, 143);
    assert!(result.stderr.contains("--max-time"), "{result:?}");
}

#[test]
fn memory_is_capped_and_the_means_is_named() {
    let source = "print('small', flush=True)
b'x' * (400 << 20)
print('large')";
    let result = World::new().supervised(&python(source), &["--max-memory=100MiB"]);
    assert_eq!(result.stdout, "small\n");
    // A resource limit fails the allocation, and a cgroup kills. The notice must name the one used.
    let was_refused = result.stderr.contains("MemoryError");
    assert_eq!(result.stderr.contains("no cgroup is delegated"), was_refused, "{result:?}");
    assert_eq!(result.stderr.contains("hold for the whole run"), !was_refused, "{result:?}");
}

#[test]
fn processes_are_capped() {
    let result = World::new().supervised(&fork_children(400), &["--max-processes=20"]);
    assert_eq!(result.stdout, "");
    assert!(result.stderr.contains("BlockingIOError"), "{result:?}");
}
