//! What undo cannot reach.

use serde_json::json;

use crate::world::World;

#[test]
fn a_request_that_changes_something_is_one_effect_whether_or_not_it_is_decrypted() {
    let world = World::new();
    world.online(
        "run --allow connect:api.example.test <<'END'
        curl -s https://api.example.test/a; curl -sX DELETE https://api.example.test/b
        curl -sd x http://api.example.test/c; curl -sX GET https://api.example.test/d
        curl -sd x https://refused.example.test/e; true
END",
    );
    let effects = world.records(json!({"action": "effect"}));
    let mut targets =
        Vec::from_iter(effects.iter().map(|effect| effect["target"].as_str().unwrap()));
    targets.sort();
    assert_eq!(
        targets,
        ["POST http://api.example.test/c", "curl -sX DELETE https://api.example.test/b"]
    );
}
