//! Seeded random file calls, hard links included, in several prompts or runs. Each goes back in turn.

use super::seeds::try_seeds;
use crate::differential::lived_in;
use crate::world::World;

const PARTS: u64 = 3;

fn calls(seed: u64, part: u64) -> String {
    format!("python3 ~/random_calls.py {} 120 >/dev/null", seed * PARTS + part)
}

fn assert_gives(world: &World, command: &[&str], expected: &[String], seed: u64) {
    let result = world.reins(command);
    let now = world.snapshot_without_times();
    let extra = Vec::from_iter(now.iter().filter(|line| !expected.contains(line)));
    let missing = Vec::from_iter(expected.iter().filter(|line| !now.contains(line)));
    let is_exact = result.status == 0 && extra.is_empty() && missing.is_empty();
    assert!(
        is_exact,
        "seed {seed}, {command:?}: {result:?}\nextra {extra:#?}\nmissing {missing:#?}"
    );
}

#[test]
fn runs_go_back_and_forward_exactly() {
    try_seeds(4, |seed| {
        let world = lived_in(seed as u32);
        let mut trees = vec![world.snapshot_without_times()];
        for part in 0..PARTS {
            world.supervised(&calls(seed, part), &["--name", &format!("run{part}")]);
            trees.push(world.snapshot_without_times());
        }
        for part in (0..PARTS as usize).rev() {
            assert_gives(&world, &["undo", "--run", &format!("run{part}")], &trees[part], seed);
        }
        for part in 0..PARTS as usize {
            assert_gives(&world, &["redo", "--run", &format!("run{part}")], &trees[part + 1], seed);
        }
    });
}

#[test]
fn prompts_go_back_and_forward_exactly() {
    try_seeds(4, |seed| {
        let plain = lived_in(seed as u32);
        let mut trees = vec![plain.snapshot_without_times()];
        let mut script = String::new();
        for part in 0..PARTS {
            plain.unsupervised(&calls(seed, part));
            trees.push(plain.snapshot_without_times());
            script += &format!("reins checkpoint; {}\n", calls(seed, part));
        }
        let world = lived_in(seed as u32);
        world.supervised(&script, &[]);
        for expected in trees.iter().rev().skip(1) {
            assert_gives(&world, &["undo", "--prompt"], expected, seed);
        }
        for expected in &trees[1..] {
            assert_gives(&world, &["redo"], expected, seed);
        }
    });
}

#[test]
fn a_link_goes_after_a_later_write_to_its_file_has_gone() {
    let world = World::new();
    world.assert_no_questions_with("ln src/main.txt twin", &["--name", "link"]);
    world.assert_no_questions("echo two >>src/main.txt");
    world.unsupervised("reins undo; reins undo --run link; test ! -e twin");
}
