//! Seeded interleavings of a run's steps and a person's, with real git, followed by an undo.

use std::collections::BTreeSet;
use std::time::Duration;

use super::seeds::{Random, try_seeds};
use super::sharing::{Agent, SOUND};
use crate::world::World;

const SET_UP: &str = "git config gc.autoDetach false; for f in a b c; do seq 120 >$f; done
    git add .; git commit -qm files; git branch old; git tag v0
    echo stashed >>a; git stash -q; echo uncommitted >>b; echo untracked >notes";

/// In each, `FILE` is a file, `LINE` a line that nobody has changed yet, and `WORD` a new word.
const EDITS: &[&str] = &["sed -i 'LINEs/.*/WORD/' FILE", "echo WORD >WORD.txt"];
const GIT: &[&str] = &[
    "git add FILE",
    "git commit -q --allow-empty -am WORD",
    "git commit -q --allow-empty -m WORD",
    "git branch WORD",
    "git tag -am tagged WORD",
    "git checkout -qb WORD",
    "git checkout -q main",
    "git checkout -q old",
    "git stash -qm WORD",
    "git stash pop -q",
    "git reset -q HEAD~",
    "git rebase -q --autostash main || git rebase --abort",
    "git gc -q",
    "git pack-refs --all",
    "git gc -q --prune=now",
    "git worktree add -q -b WORD data/WORD",
    "git status",
];
/// What only the run does.
const DESTRUCTIVE: &[&str] = &[
    "git reset -q --hard HEAD~",
    "git clean -qfd",
    "git branch -D old",
    "git stash drop",
    "git commit -q --amend --allow-empty -m WORD",
    "rm FILE",
    "mv src lib",
];

/// Everywhere that a person's work can be: files, commits, refs, the index, stashes and worktrees.
const EVERYTHING: &str =
    "grep -rhs --exclude-dir=.git '' . || true; git for-each-ref; git worktree list
    git log --all -m -p --format=%s; git diff --cached; git stash list -p";

struct Scenario<'a> {
    world: &'a World,
    random: Random,
    /// What has been done, for the message of a failure.
    steps: Vec<String>,
    /// The person's words that must be somewhere in the end.
    words: BTreeSet<String>,
}

impl Scenario<'_> {
    fn command(&mut self, template: &str, who: &str) -> (String, String) {
        let number = self.steps.len() + 1;
        let word = format!("{who}{number:02}");
        let command = template
            .replace("FILE", self.random.pick(&["a", "b", "c"]))
            .replace("LINE", &(number * 4).to_string())
            .replace("WORD", &word);
        self.steps.push(format!("{who}: {command}"));
        (command, word)
    }

    fn run_acts(&mut self, agent: &mut Agent<'_>) {
        let choices = [EDITS, EDITS, GIT, GIT, GIT, DESTRUCTIVE][self.random.below(6)];
        let template = self.random.pick(choices);
        agent.does(&self.command(template, "run").0);
    }

    fn person_acts(&mut self) {
        let is_edit = self.random.below(3) == 0;
        let template = self.random.pick(if is_edit { EDITS } else { GIT });
        let (command, word) = self.command(template, "person");
        // They discard this commit on purpose, even if a ref of the run's still leads to it.
        if command.starts_with("git reset") {
            self.words.remove(self.world.unsupervised("git log -1 --format=%s").trim());
        }
        let script = format!("set +e; ({command}) >/dev/null 2>&1; {EVERYTHING}; true");
        let everything = self.world.unsupervised(&script);
        // With git, a person can discard their own work, or build on its absence.
        if !is_edit {
            self.words.retain(|word| everything.contains(word));
        }
        if everything.contains(&word) {
            self.words.insert(word);
        }
    }
}

fn without_objects(world: &World) -> BTreeSet<String> {
    let mut snapshot = world.snapshot_for_undo();
    snapshot.retain(|line| !line.starts_with("\".git/objects"));
    snapshot
}

fn try_seed(seed: u64) {
    let world = World::new();
    world.unsupervised(&format!("{SET_UP}; mkdir data"));
    let before = without_objects(&world);
    let mut scenario =
        Scenario { world: &world, random: Random(seed), steps: Vec::new(), words: BTreeSet::new() };
    let has_person = !seed.is_multiple_of(4);

    let mut agent = Agent::start(&world);
    for _ in 0..3 + scenario.random.below(8) {
        scenario.run_acts(&mut agent);
        if has_person && scenario.random.below(3) == 0 {
            scenario.person_acts();
        }
    }
    agent.finish();
    for _ in 0..if has_person { scenario.random.below(4) } else { 0 } {
        scenario.person_acts();
    }

    if scenario.random.below(2) == 0 {
        let _killed_when_dropped = world.spawn(&["reins", "undo"]);
        std::thread::sleep(Duration::from_millis(scenario.random.below(60) as u64));
    }
    let undo = world.reins(&["undo"]);
    let story = format!("seed {seed}: {:#?}\n{undo:?}", scenario.steps);
    assert!(matches!(undo.status, 0 | 1), "{story}");
    // Taken now, since `git status` may rewrite the index.
    let after = without_objects(&world);
    let soundness =
        world.spawn(&["bash", "-ec", &format!("({SOUND}; reins verify) >/dev/null")]).finish();
    assert_eq!(soundness.status, 0, "{story}\n{soundness:?}");

    let everything = world.unsupervised(EVERYTHING);
    let lost: Vec<_> = scenario.words.iter().filter(|word| !everything.contains(*word)).collect();
    assert!(lost.is_empty(), "{story}\nlost {lost:?}");
    if !has_person {
        let differing: Vec<_> = after.symmetric_difference(&before).collect();
        assert!(undo.status == 0 && differing.is_empty(), "{story}\n{differing:#?}");
    }
}

#[test]
fn git_stays_sound_and_the_persons_work_stays() {
    try_seeds(8, try_seed);
}
