//! What `--vm` and `reins vm` say before any guest boots. tests/full boots one.

use crate::world::World;

#[test]
fn what_no_guest_can_do_is_refused_with_its_cause() {
    let world = World::new();
    let policy = world.policy("vm: true\n");
    let cases: [(&[&str], &str); 3] = [
        (&["--vm", "--isolate"], "--isolate"),
        (&[&policy, "--reads=kernel"], "--reads kernel"),
        (&["--vm", "--max-memory=100MiB"], "at least 384MiB"),
    ];
    for (flags, cause) in cases {
        let result = world.reins(&[&["exec"], flags, &["--", "true"]].concat());
        assert_eq!(result.status, 125, "{flags:?}");
        assert!(result.stderr.contains(cause), "{result:?}");
    }
    assert!(world.rows(&["runs"]).is_empty());
}

#[test]
fn a_kernel_that_will_not_do_is_explained() {
    let world = World::new();
    let set_up = || world.reins(&["vm", "setup", "--kernel", "boot/vmlinuz-9.9"]).stderr;
    assert!(set_up().contains("cannot find"));
    world.put("boot/vmlinuz-9.9", "");
    assert!(set_up().contains("has no modules"));
    world.put("lib/modules/9.9/modules.builtin", "");
    assert!(set_up().contains("run: depmod"));
    world.put("lib/modules/9.9/modules.dep", "");
    assert!(set_up().contains("lacks the module virtio_pci"));
}

#[test]
fn a_new_user_has_no_disk_and_no_initramfs() {
    let world = World::new();
    assert!(world.reins(&["vm", "reset"]).stderr.contains("has no guest disk"));
    assert_eq!(world.rows(&["doctor"])[0]["vm"]["prepared"], false);
}
