//! `--detach`, `reins wait` and `reins stop`.

use crate::world::World;

#[test]
fn stop_ends_it_and_a_failed_start_is_reported() {
    let world = World::new();
    let id =
        world.reins(&["exec", "--detach", "--", "sh", "-c", "touch begun; exec sleep 99"]).stdout;
    world.await_file("begun");
    assert_eq!(world.reins(&["stop", "--run", id.trim()]).status, 0);
    assert_eq!(world.reins(&["wait", "--run", id.trim()]).status, 143);
    let result = world.reins(&["exec", "--detach", &world.policy("nonsense: 1"), "--", "true"]);
    assert!(
        result.status == 125 && result.stderr.contains("nonsense") && result.stdout.is_empty(),
        "{result:?}"
    );
}
