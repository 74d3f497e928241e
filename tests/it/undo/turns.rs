//! A person and two runs take seeded turns at files, links, stashes, branches and open descriptors,
//! with undos, redos and kills between. No undo or redo loses a word of the person's, and each does
//! what it says.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{BufRead, BufReader};
use std::time::Duration;

use super::seeds::{Random, try_seeds};
use super::sharing::SOUND;
use crate::world::{Running, World};

const SET_UP: &str = "git config gc.autoDetach false; for f in a b; do seq -f $f%g 9 >$f; done
    git add .; git commit -qm files; git branch old
    echo person-stashed >>a; git stash -q; echo person-uncommitted >>b; echo person-untracked >c";
const FILES: &[&str] = &["a", "a", "b", "c", "d"];

/// `ONE` and `TWO` are files, and `WORD` is a new word. None of these destroys anything, or a redo
/// would have to as well.
const BY_ANYONE: &[&str] = &[
    "echo WORD >>ONE",
    "sed -i '1i WORD' ONE",
    "mv -n ONE TWO",
    "test -e ONE && test ! -e TWO && cp ONE TWO && rm ONE",
    "cp -n ONE TWO",
    "ln ONE TWO",
    "git add ONE",
    "git stash -q",
    "git stash -qu",
    "git stash pop -q",
    "git stash apply -q",
    "git merge -q --ff-only old",
    "git add -A && git commit -qm change",
    "git checkout -qb branch-NUMBER",
    "git checkout -q main",
    "git checkout -q old",
];
const BY_RUN: &[&str] = &["exec 7>>ONE", "echo WORD >&7", "exec 7>&-"];
const BY_PERSON: &[&str] = &[
    "echo WORD >ONE",
    "echo WORD >>ONE",
    "rm ONE",
    "git stash drop",
    "git branch -D old",
    "git gc -q --prune=now",
];
const UNDOS: &[&str] = &["", "--prompt", "--prompt", "--redo", "--redo", "--last", "ONE"];

/// Each file, and each commit that a ref or a stash leads to, and the index.
const EVERYTHING: &str =
    "cat [a-d] 2>/dev/null; git log -m -p --text --format= --all $(git stash list --format=%H)
    git ls-files -s | cut -d' ' -f2 | git cat-file --batch";

struct Game {
    world: World,
    /// Those that have not been killed, by name.
    runs: BTreeMap<&'static str, Running>,
    /// Words that the person had discarded, and an undo brought back. A redo removes them again.
    revived: BTreeSet<String>,
    /// What has been done, for the message of a failure.
    turns: Vec<String>,
}

impl Game {
    fn new() -> Self {
        let world = World::new();
        world.unsupervised(SET_UP);
        // The checkpoint ends each turn, so that the next one finds the run's versions noted.
        let script = "reins checkpoint; echo; while read -r line; do
            eval \"$line\" </dev/null >/dev/null 2>&1; reins checkpoint; echo; done 2>/dev/null";
        let start = |name| {
            let mut run = world.start(script, &["--name", name, "--on-ask", "allow"]);
            await_line(&mut run);
            (name, run)
        };
        let runs = ["first", "second"].map(start).into();
        Self { world, runs, revived: BTreeSet::new(), turns: Vec::new() }
    }

    fn take_turn(&mut self, turn: &str) {
        self.turns.push(turn.to_owned());
        let (who, what) = turn.split_once(':').unwrap();
        match Vec::from_iter(who.split(' '))[..] {
            ["person"] => drop(self.world.spawn(&["bash", "-c", what]).finish()),
            ["undo", name] => self.undo(name, what.trim(), None),
            ["undo", name, "killed", "after", ms] => self.undo(name, "", ms.parse().ok()),
            ["kill", name] => drop(self.runs.remove(name)),
            [name] => self.run_acts(name, what),
            _ => panic!("unknown turn {turn}"),
        }
    }

    fn run_acts(&mut self, name: &str, command: &str) {
        if let Some(run) = self.runs.get_mut(name) {
            run.send(&format!("{command}\n"));
            await_line(run);
        }
    }

    /// With `killed_after`, a first try is killed after that many milliseconds.
    fn undo(&mut self, name: &str, flags: &str, killed_after: Option<u64>) {
        let mut command = vec!["reins", "undo", "--run", name];
        command.extend(flags.split_whitespace());
        let words_before = self.persons_words();
        if let Some(ms) = killed_after {
            let _killed_when_dropped = self.world.spawn(&command);
            std::thread::sleep(Duration::from_millis(ms));
        }

        let files_before = self.files();
        let preview = self.world.spawn(&[&command[..], &["--dry-run"]].concat()).finish();
        let undo = self.world.spawn(&command).finish();
        let story = format!("{}\n{preview:?}\n{undo:?}", self.turns.join("\n"));
        assert!(matches!(undo.status, 0 | 1), "{story}");

        let words_after = self.persons_words();
        self.revived.extend(&words_after - &words_before);
        let mut lost = &words_before - &words_after;
        lost.retain(|word| flags != "--redo" || !self.revived.contains(word));
        assert!(lost.is_empty(), "{story}\nlost {lost:?}");
        for ((file, before), after) in FILES.iter().zip(files_before).zip(self.files()) {
            let says = |verbs: &[&str]| {
                let mut lines =
                    preview.stdout.lines().map(|line| Vec::from_iter(line.split_whitespace()));
                lines.any(|words| words.len() > 1 && verbs.contains(&words[0]) && words[1] == *file)
            };
            let is_true = match (&before, &after) {
                (Some(_), None) => says(&["remove"]),
                (None, Some(_)) => says(&["restore"]),
                _ if before != after => says(&["revert", "merge"]),
                _ => !says(&["remove", "restore"]),
            };
            assert!(is_true, "{story}\n{file} went from {before:?} to {after:?}");
        }
        if flags.is_empty() && undo.status == 0 {
            let rest = self.world.reins(&["diff", "--run", name]).stdout;
            assert!(!rest.contains(&format!("+{name}-")), "{story}\n{rest}");
        }
        let soundness =
            self.world.spawn(&["bash", "-ec", &format!("({SOUND}) >/dev/null")]).finish();
        assert_eq!(soundness.status, 0, "{story}\n{soundness:?}");
    }

    fn persons_words(&self) -> BTreeSet<String> {
        let everything = self.world.spawn(&["bash", "-c", EVERYTHING]).finish().stdout;
        let word = |line: &str| Some(line[line.find("person-")?..].to_owned());
        everything.lines().filter_map(word).collect()
    }

    fn files(&self) -> Vec<Option<String>> {
        FILES.iter().map(|name| std::fs::read_to_string(self.world.path(name)).ok()).collect()
    }
}

fn await_line(run: &mut Running) {
    BufReader::new(run.0.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
}

fn random_turn(random: &mut Random, number: usize) -> String {
    let run = random.pick(&["first", "first", "second"]);
    let (who, choices) = match random.below(20) {
        0..9 => (run.to_owned(), [BY_ANYONE, BY_RUN].concat()),
        9..14 => ("person".to_owned(), [BY_ANYONE, BY_PERSON, BY_PERSON].concat()),
        14..19 if random.below(20) == 0 => {
            return format!("undo {run} killed after {}:", random.below(80));
        }
        14..19 => (format!("undo {run}"), UNDOS.to_vec()),
        _ => return format!("kill {run}:"),
    };
    let command = (random.pick(&choices))
        .replace("ONE", random.pick(FILES))
        .replace("TWO", random.pick(FILES))
        .replace("WORD", &format!("{who}-NUMBER"))
        .replace("NUMBER", &format!("{number:02}"));
    format!("{who}: {command}")
}

fn play_seed(seed: u64) {
    let mut random = Random(seed);
    let mut game = Game::new();
    for number in 1..=24 {
        game.take_turn(&random_turn(&mut random, number));
    }
    for run in ["second", "first"] {
        let flags = random.pick(UNDOS).replace("ONE", random.pick(FILES));
        game.take_turn(&format!("undo {run}: {flags}"));
    }
}

#[test]
fn no_undo_loses_the_persons_work_or_misleads() {
    try_seeds(6, play_seed);
}

#[test]
fn work_stays_in_the_hard_orders_of_turns() {
    for story in include_str!("turns.txt").split("\n\n") {
        let mut game = Game::new();
        for turn in story.lines().filter(|line| !line.starts_with('#')) {
            game.take_turn(turn);
        }
    }
}
