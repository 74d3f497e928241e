//! A history that the first release stored: a run, and then its `undo --last`.

use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};

use serde_json::{Value, json};

use crate::world::World;

const SAMPLE_WORKSPACE: &str = "/tmp/sample/home/project";
const RUN: &str = "~/.local/state/reins/runs/old";

/// Puts the sample into a world whose workspace is as the release left it just now.
fn world_with_sample() -> World {
    let world = World::new();
    world.unsupervised("rm -rf .git* src; mkdir lib; echo new >lib/a; echo made >d; echo last >c");
    let sample = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/samples/format-1-undone");
    let text = |name| {
        let stored = std::fs::read_to_string(sample.join(name)).unwrap();
        stored.replace(SAMPLE_WORKSPACE, world.work.to_str().unwrap())
    };
    for name in ["run.json", "history/pack"] {
        world.put(&format!("{RUN}/{name}"), text(name));
    }
    // A `whole` file is a plain copy, so this large one need not be in the repository.
    world.put(&format!("{RUN}/history/whole-0"), &"large\n".repeat(30_000)[..140_000]);
    world.put(&format!("{RUN}/lifeline"), "\n");

    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap();
    let mut journal = String::new();
    for line in text("history/journal.jsonl").lines() {
        if serde_json::from_str::<Value>(line).unwrap().get("settled").is_some() {
            journal +=
                &json!({"settled": {"time": [now.as_secs(), now.subsec_nanos()]}}).to_string();
        } else {
            journal += line;
        }
        journal += "\n";
    }
    world.put(&format!("{RUN}/history/journal.jsonl"), journal);
    world
}

#[test]
fn it_still_diffs_redoes_and_undoes() {
    let world = world_with_sample();
    let diff = world.reins(&["diff"]).stdout;
    for expected in ["-old\n+new\n", "-gone\n", "+made\n", "-large\n"] {
        assert!(diff.contains(expected), "{expected}");
    }
    assert_eq!(world.unsupervised("reins undo --list | wc -l"), "2\n");
    assert_eq!(world.unsupervised("reins undo --redo; cat c"), "changed\n");
    let look = "reins undo; ls; cat src/a b c; wc -c <large";
    assert_eq!(world.unsupervised(look), "b\nc\nlarge\nsrc\nold\ngone\nlast\n140000\n");
    assert_eq!(world.unsupervised("reins undo --redo; cat lib/a c d"), "new\nchanged\nmade\n");
}

#[test]
fn a_later_edit_is_left_and_a_short_pack_is_named() {
    let world = world_with_sample();
    world.unsupervised(&format!("sleep 0.05; echo mine >d; : >{RUN}/history/pack"));
    let result = world.reins(&["undo"]);
    assert!(
        result.stderr.contains("left d:") && result.stderr.contains("pack is damaged"),
        "{result:?}"
    );
    assert_eq!(world.read("d"), "mine\n");
    assert!(!world.exists("b") && world.exists("large"));
}
