//! Histories as each release stored them: a run, and then an undo of its last step.

use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::world::World;

const SAMPLE_WORKSPACE: &str = "/tmp/sample/home/project";
const RUN: &str = "~/.local/state/reins/runs/old";

/// Puts the sample of format 1 into a world whose workspace is as the release left it just now.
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
fn format_1_still_diffs_redoes_and_undoes() {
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

/// The stored files stay as they are, signed and sealed. One more line says that the workspace has
/// been renamed.
fn world_with_later_sample(version: u32) -> World {
    let world = World::new();
    world.unsupervised(
        "rm -rf .git* src; mkdir lib d; (echo new; seq 2 9) >lib/a; echo made >d/e; echo last >c",
    );
    let work = world.work.to_str().unwrap();
    let sample = format!("{}/tests/samples/format-{version}-undone", env!("CARGO_MANIFEST_DIR"));
    let info: Value =
        serde_json::from_slice(&std::fs::read(format!("{sample}/run.json")).unwrap()).unwrap();
    let run = format!("~/.local/state/reins/runs/{}", info["id"].as_str().unwrap());
    for folder in ["", "history"] {
        for file in Path::new(&sample).join(folder).read_dir().unwrap().map(Result::unwrap) {
            let name = file.file_name().into_string().unwrap();
            let Ok(mut text) = std::fs::read_to_string(file.path()) else { continue };
            if name == "run.json" || name == "details.json" {
                text = text.replace(SAMPLE_WORKSPACE, work);
            } else if name == "journal.jsonl" {
                let moved = json!({"moved": {"from": SAMPLE_WORKSPACE, "to": work}}).to_string();
                text += &format!("[{moved},\"{}\"]\n", hex::encode(&Sha256::digest(&moved)[..4]));
            }
            world.put(&format!("{run}/{folder}/{name}"), text);
        }
    }
    world.put(&format!("{run}/lifeline"), "\n");
    world.unsupervised(&format!("reins verify --key {run}/audit.pub"));
    world
}

#[test]
fn later_formats_still_show_redo_and_undo() {
    for version in [2, 3] {
        let world = world_with_later_sample(version);
        let diff = world.reins(&["diff"]).stdout;
        for expected in ["-1\n+new\n", "-gone\n", "+made\n"] {
            assert!(diff.contains(expected), "{version}: {expected}");
        }
        let list = world.reins(&["undo", "--list"]).stdout;
        assert_eq!(list.matches("undone").count(), 1, "{version}: {list}");
        assert_eq!(world.unsupervised("reins undo --redo; cat c"), "changed\n");
        let look = "reins undo --prompt=1 b lib; ls; head -1 src/a; cat b c";
        assert_eq!(world.unsupervised(look), "b\nc\nd\nsrc\n1\ngone\nchanged\n", "{version}");
        assert_eq!(world.unsupervised("reins undo; cat c; ls"), "last\nb\nc\nsrc\n");
    }
}
