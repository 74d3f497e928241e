//! Sequences of file calls, most of them seeded and random: the same with and without reins, and wholly undone.

use crate::world::World;

const STEPS: &str = include_str!("random_calls.py");

pub fn lived_in(seed: u32) -> World {
    let world = World::new();
    world.put("~/random_calls.py", STEPS);
    world.unsupervised(&format!("rm -rf .git; python3 ~/random_calls.py {} 150", seed + 1000));
    world
}

/// `REINS_SEEDS=N` tries more.
pub fn seeds() -> std::ops::Range<u32> {
    0..std::env::var("REINS_SEEDS").map_or(8, |count| count.parse().unwrap())
}

#[test]
fn results_and_the_final_tree_are_those_of_an_unsupervised_run() {
    for seed in seeds() {
        let plain = lived_in(seed);
        let supervised = lived_in(seed);
        let script = format!("python3 ~/random_calls.py {seed} 600");
        // Every other seed also has its writes trapped.
        let policy = supervised.policy(if seed % 2 == 0 { "" } else { "log_file: ~/w.log" });
        let expected = plain.unsupervised(&script);
        let actual = supervised.supervised(&script, &[&policy]).stdout;
        assert_eq!(expected.lines().zip(actual.lines()).find(|(a, b)| a != b), None, "seed {seed}");
        assert_eq!(actual.lines().count(), 600, "seed {seed}");
        assert_eq!(
            supervised.snapshot_without_times(),
            plain.snapshot_without_times(),
            "seed {seed}"
        );
    }
}

#[test]
fn undo_restores_the_tree_exactly() {
    for seed in seeds() {
        let world = lived_in(seed);
        let before = world.snapshot_for_undo();
        world.supervised(&format!("python3 ~/random_calls.py {seed} 300"), &[]);
        let after = world.snapshot_for_undo();
        assert_ne!(after, before);
        for (command, expected) in [(&["undo"][..], &before), (&["undo", "--redo"], &after)] {
            let result = world.reins(command);
            let now = world.snapshot_for_undo();
            let differing: Vec<_> =
                now.symmetric_difference(expected).map(|line| (now.contains(line), line)).collect();
            assert_eq!(result.status, 0, "seed {seed}, {command:?}: {result:?}");
            assert!(differing.is_empty(), "seed {seed}, {command:?}: {differing:#?}");
        }
    }
}

#[test]
fn a_relative_path_starts_from_where_its_folder_is_now() {
    let [plain, supervised] = [World::new(), World::new()];
    for world in [&plain, &supervised] {
        world.put("~/moving_bases.py", include_str!("moving_bases.py"));
    }
    let script = "python3 ~/moving_bases.py";
    let expected = plain.unsupervised(script);
    assert!(expected.ends_with("Bad file descriptor\nnew b\nnew b\nnew b\n"), "{expected}");
    assert_eq!(supervised.supervised(script, &[]).stdout, expected);
}
