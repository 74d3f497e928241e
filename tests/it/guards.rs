//! The guards beside the policy: each fails closed, and harms nothing itself.

use crate::world::World;

const CLAUDE: &[&str] = &["--profile", "claude"];

#[test]
fn settings_too_large_to_check_are_asked_about_and_never_emptied() {
    let world = World::new();
    let settings = format!(r#"{{"history": "{}"}}"#, "x".repeat(34_000_000));
    world.put("~/.claude.json", &settings);

    let refused = world.supervised("echo >>~/.claude.json", CLAUDE);
    assert!(refused.stderr.contains("too large to check"), "{refused:?}");
    assert_eq!(world.read("~/.claude.json").len(), settings.len());

    world.supervised("echo >>~/.claude.json", &[CLAUDE, &["--on-ask", "allow"]].concat());
    assert_eq!(world.read("~/.claude.json").len(), settings.len() + 1);
}
