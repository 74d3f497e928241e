//! Undo beside a person, git and other runs.

use std::io::{BufRead, BufReader};

use crate::world::{Finished, Running, World, until};

pub const SOUND: &str = "git fsck --no-dangling; git status; git diff --cached; git log --all";
const COMMIT: &str = "echo agent >src/main.txt; echo new >new; git add .; git commit -qm agent";
const MINE: &str = "echo mine >mine; git add mine; git commit -qm mine";

/// A live run that carries out one command at a time.
pub struct Agent<'a> {
    world: &'a World,
    run: Running,
    commands: usize,
}

impl<'a> Agent<'a> {
    pub fn start(world: &'a World) -> Self {
        world.unsupervised("mkdir -p data");
        let script = "while read -r line; do bash -c \"$line\" </dev/null >/dev/null 2>&1
            echo >>data/done; echo; done";
        Self { world, run: world.start(script, &["--on-ask", "allow"]), commands: 0 }
    }

    /// Returns once what the command wrote has been hashed, as it is by the time a person acts.
    pub fn does(&mut self, command: &str) {
        self.run.send(&format!("{command}\n"));
        BufReader::new(self.run.0.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
        self.commands += 1;
        let runs = self.world.path("~/.local/state/reins/runs").read_dir().unwrap();
        let log = runs.last().unwrap().unwrap().path().join("audit.jsonl");
        until("the files to be hashed", || {
            let records = std::fs::read_to_string(&log).unwrap();
            let hashed = records.matches("data/done\",\"change\":\"closed\"").count();
            (hashed >= self.commands).then_some(())
        });
    }

    pub fn finish(self) {
        assert_eq!(self.run.finish().status, 0);
    }
}

/// Steps in turn, then an undo, then a look at the result.
pub struct Case {
    pub name: &'static str,
    /// A step that starts with `run: ` is the run's. The others are the person's.
    pub steps: &'static [&'static str],
    /// What the undo says that it left, if it must leave anything.
    pub left: Option<&'static str>,
    pub look: &'static str,
    pub expected: &'static str,
}

pub fn play(steps: &[&str]) -> World {
    let world = World::new();
    world.unsupervised("seq 20 >f; git add f; git commit -q --amend -m init");
    let expand = |step: &str| step.replace("COMMIT", COMMIT).replace("MINE", MINE);
    let by_run = |step: &&str| step.starts_with("run: ");
    let first = steps.iter().position(by_run).unwrap();
    let last = steps.iter().rposition(by_run).unwrap();
    let mut agent = None;
    for (index, step) in steps.iter().enumerate() {
        if index == first {
            agent = Some(Agent::start(&world));
        }
        match step.strip_prefix("run: ") {
            Some(command) => agent.as_mut().unwrap().does(&expand(command)),
            None => drop(world.unsupervised(&expand(step))),
        }
        if index == last {
            agent.take().unwrap().finish();
        }
    }
    drop(agent);
    world
}

pub fn check(cases: &[Case]) {
    for Case { name, steps, left, look, expected } in cases {
        let world = play(steps);
        // Repeating an undo changes nothing more.
        for _ in 0..2 {
            let result = world.reins(&["undo"]);
            assert_eq!(result.status, i32::from(left.is_some()), "{name}: {result:?}");
            if let Some(left) = left {
                assert!(result.stderr.contains(&format!("left {left}")), "{name}: {result:?}");
            }
            world.unsupervised(SOUND);
            assert_eq!(world.unsupervised(look), *expected, "{name}: {result:?}");
        }
    }
}

#[test]
fn other_peoples_edits_survive() {
    check(&[
        Case {
            name: "after the run",
            steps: &["run: sed -i 1s/.*/agent/ f", "echo mine >>f"],
            left: None,
            look: "sed -n '1p;$p' f",
            expected: "1\nmine\n",
        },
        Case {
            name: "between two of the run's, in place",
            steps: &["run: sed -i 1s/.*/agent/ f", "echo mine >>f", "run: sed -i 9s/.*/agent/ f"],
            left: None,
            look: "sed -n '1p;9p;$p' f",
            expected: "1\n9\nmine\n",
        },
        Case {
            name: "to a file that the run then deleted",
            steps: &["run: sed -i 1s/.*/agent/ f", "sed -i 9s/.*/mine/ f", "run: rm f"],
            left: None,
            look: "sed -n '1p;9p' f",
            expected: "1\nmine\n",
        },
        Case {
            name: "to the same line, which the run then overwrote",
            steps: &["run: echo agent >f", "echo mine >f", "run: echo again >f"],
            left: Some("f"),
            look: "cat f",
            expected: "mine\n",
        },
        Case {
            name: "of the mode",
            steps: &["run: echo agent >f", "chmod 700 f"],
            left: None,
            look: "stat -c %a f; head -1 f",
            expected: "700\n1\n",
        },
        Case {
            name: "in a folder that the run moved",
            steps: &["run: mv src lib", "echo mine >>lib/main.txt; echo mine >lib/new"],
            left: None,
            look: "cat src/*; test ! -e lib",
            expected: "one\nmine\nmine\n",
        },
        Case {
            name: "a new file in a folder that the run made and removed",
            steps: &["run: mkdir d; touch d/a", "echo mine >d/mine", "run: rm -r d"],
            left: None,
            look: "ls d; cat d/mine",
            expected: "mine\nmine\n",
        },
        Case {
            name: "a new file under the old name of a moved one",
            steps: &["run: mv f g", "echo mine >f"],
            left: Some("f"),
            look: "cat f; tail -1 g",
            expected: "mine\n20\n",
        },
    ]);
}

#[test]
fn refs_go_back_unless_they_hold_someone_elses_work() {
    check(&[
        Case {
            name: "git status",
            steps: &["run: COMMIT", "touch f; git status"],
            left: None,
            look: "git status --porcelain; git log --format=%s",
            expected: "init\n",
        },
        Case {
            name: "a later commit",
            steps: &["run: COMMIT", "MINE"],
            left: Some(".git/refs/heads/main"),
            look: "git log --format=%s; git status --porcelain; git for-each-ref refs/reins",
            expected: "mine\nagent\ninit\n D new\n M src/main.txt\n",
        },
        Case {
            name: "a commit after the run dropped one",
            steps: &["git commit -q --allow-empty -m dropped", "run: git reset -q HEAD~", "MINE"],
            left: Some(".git/refs/heads/main"),
            look: "git log --format=%s; git for-each-ref --format='%(subject)' refs/reins/kept",
            expected: "mine\ninit\ndropped\n",
        },
        Case {
            name: "a commit before the run's",
            steps: &["run: git add -A; touch f; git status", "MINE", "run: COMMIT"],
            left: None,
            look: "git log --format=%s; git status --porcelain",
            expected: "mine\ninit\n",
        },
        Case {
            name: "gc after the run",
            steps: &["run: COMMIT; git tag -am v v1; git branch side", "git gc -q --prune=now"],
            left: None,
            look: "git for-each-ref --format='%(refname) %(subject)'; git status --porcelain",
            expected: "refs/heads/main init\n",
        },
        Case {
            name: "gc before and after the run",
            steps: &["git gc -q", "run: COMMIT", "git gc -q"],
            left: None,
            look: "git log --format=%s",
            expected: "init\n",
        },
        Case {
            name: "gc by the run",
            steps: &["git branch old", "run: git branch -D old; COMMIT; git gc -q", "git tag mine"],
            left: None,
            look: "git for-each-ref --format='%(refname:short) %(subject)'",
            expected: "main init\nold init\nmine agent\n",
        },
        Case {
            name: "a deleted branch whose commit was pruned",
            steps: &[
                "git checkout -qb old; MINE; git checkout -q main",
                "run: git branch -D old",
                "git reflog expire --expire=now --all; git gc -q --prune=now",
            ],
            left: Some(".git/refs/heads/old"),
            look: "git branch --format='%(refname:short)'",
            expected: "main\n",
        },
        Case {
            name: "the run's branch, checked out",
            steps: &["run: git branch side", "git checkout -q side"],
            left: Some(".git/refs/heads/side"),
            look: "git log --format=%s; git branch --show-current",
            expected: "init\nside\n",
        },
        Case {
            name: "the run's branch, left behind",
            steps: &["run: git checkout -qb side; COMMIT", "git checkout -q main"],
            left: None,
            look: "git branch --format='%(refname:short)'; git status --porcelain",
            expected: "main\n",
        },
        Case {
            name: "the run's branch, left behind with the person's uncommitted work",
            steps: &["echo mine >>f", "run: git checkout -qb side; COMMIT", "git checkout -q main"],
            left: Some(".git/refs/heads/side"),
            look: "git show side:f | tail -1",
            expected: "mine\n",
        },
        Case {
            name: "the run's branch, in the person's worktree",
            steps: &["run: git branch side", "git worktree add -q ~/tree side"],
            left: Some(".git/refs/heads/side"),
            look: "git -C ~/tree log --format=%s",
            expected: "init\n",
        },
    ]);
}

#[test]
fn index_entries_and_stashes_are_merged() {
    check(&[
        Case {
            name: "a staged file",
            steps: &["run: COMMIT", "echo mine >mine; git add mine"],
            left: None,
            look: "git status --porcelain; git log --format=%s",
            expected: "A  mine\ninit\n",
        },
        Case {
            name: "a stash on top of the run's",
            steps: &[
                "echo old >>f; git stash -qm old",
                "run: git stash drop; echo agent >>src/main.txt; git stash -qm agent",
                "echo mine >>f; git stash -qm mine",
            ],
            left: None,
            look: "git stash list --format=%s",
            expected: "On main: mine\nOn main: old\n",
        },
    ]);
}

#[test]
fn a_repository_that_the_run_made_goes_unless_someone_went_on_with_it() {
    const CLONE: &str = "run: git clone -q --no-hardlinks . sub";
    const WORKTREE: &str = "run: git worktree add -q tree";
    check(&[
        Case {
            name: "a clone that was only looked at",
            steps: &[CLONE, "git -C sub status"],
            left: None,
            look: "ls",
            expected: "data\nf\nsrc\n",
        },
        Case {
            name: "a clone with a commit",
            steps: &[CLONE, "cd sub; MINE"],
            left: Some("sub"),
            look: "cd sub; git fsck --no-dangling; git status --porcelain; git log --format=%s",
            expected: "mine\ninit\n",
        },
        Case {
            name: "a worktree",
            steps: &[WORKTREE, "git tag v1"],
            left: None,
            look: "git worktree list | wc -l; git branch --format='%(refname:short)'; ls",
            expected: "1\nmain\ndata\nf\nsrc\n",
        },
        Case {
            name: "a worktree with an edit",
            steps: &[WORKTREE, "echo mine >>tree/f"],
            left: Some("tree"),
            look: "git -C tree status --porcelain --branch",
            expected: "## tree\n M f\n",
        },
        Case {
            name: "a submodule from before the run",
            steps: &[
                "git clone -q . ~/lib; git -c protocol.file.allow=always submodule -q add ~/lib lib",
                "run: cd lib; COMMIT",
                "cd lib; git branch keep; touch f; git status",
            ],
            left: None,
            look: "cd lib; git fsck --no-dangling; git status --porcelain; git log --format=%s; git show keep:new",
            expected: "init\nnew\n",
        },
    ]);
}

#[test]
fn the_diff_has_only_the_runs_work() {
    let world = play(&[
        "run: sed -i 1s/.*/agent/ f; echo agent >src/main.txt; mkdir made",
        "sed -i 10s/.*/mine/ f",
        "run: sed -i 20s/.*/agent/ f",
        "echo mine >src/main.txt; echo mine >made/mine",
    ]);
    let diff = world.reins(&["diff"]).stdout;
    assert_eq!(diff.matches("+agent").count(), 3, "{diff}");
    assert!(!diff.contains("+mine"), "{diff}");
}

#[test]
fn a_forced_undo_saves_what_it_overwrites_and_keeps_commits() {
    let world = play(&["run: COMMIT", "MINE; echo mine >src/main.txt"]);
    let look = "cat src/main.txt; git log -1 --format=%s";
    world.reins(&["undo", "--force"]);
    world.reins(&["undo"]);
    assert_eq!(world.unsupervised(look), "one\nmine\n");
    world.reins(&["undo", "--redo"]);
    assert_eq!(world.unsupervised(look), "mine\nmine\n");
}

#[test]
fn runs_are_undone_and_redone_in_turn() {
    let world = World::new();
    for text in ["a", "b"] {
        let script = format!(
            "echo {text} >src/main.txt; ln -sf {text} link; git add .; git commit -qm {text}"
        );
        world.assert_no_questions(&script);
    }
    let runs = world.rows(&["runs"]);
    let undo = |run: usize, flags: &[&str]| -> Finished {
        world.reins(&[&["undo", "--run", runs[run]["id"].as_str().unwrap()], flags].concat())
    };
    let look = "cat src/main.txt; git log -1 --format=%s; git status --porcelain";
    let steps: [(usize, &[&str], &str); 4] = [
        (1, &[], "a\na\n"),
        (0, &[], "one\ninit\n"),
        (0, &["--redo"], "a\na\n"),
        (1, &["--redo"], "b\nb\n"),
    ];
    for (run, flags, expected) in steps {
        let result = undo(run, flags);
        assert_eq!(result.status, 0, "{run} {flags:?}: {result:?}");
        assert_eq!(world.unsupervised(look), expected, "{run} {flags:?}");
    }
}

#[test]
fn a_renamed_workspace_keeps_its_history() {
    let world = World::new();
    world.assert_no_questions("echo agent >src/main.txt");
    let script = "cd ..; mv project renamed; cd renamed/src; reins diff main.txt | tail -1; reins undo
        cat main.txt; cd ../..; mv renamed project; cd project; reins undo --redo; cat src/main.txt";
    assert_eq!(world.unsupervised(script), "+agent\none\nagent\n");
}

#[test]
fn a_live_run_goes_on_after_an_undo() {
    let world = World::new();
    let mut agent = Agent::start(&world);
    agent.does("echo first >a; git add a; git commit -qm first");
    agent.does("echo second >>a; rm src/main.txt; git commit -qam second");
    world.unsupervised("reins undo --last");
    assert_eq!(
        world.unsupervised("cat a; git status --porcelain; git log --format=%s"),
        "first\nfirst\ninit\n"
    );
    agent.does("echo third >>a");
    assert_eq!(world.read("a"), "first\nthird\n");
    agent.finish();
    world.unsupervised("reins verify; reins undo");
    assert_eq!(world.unsupervised("git status --porcelain; git log --format=%s"), "init\n");
}

#[test]
fn undos_in_the_midst_of_a_busy_run_lose_track_of_nothing() {
    let world = World::new();
    let before = world.snapshot_for_undo();
    let script = "until [ -e ~/go ]; do n=$((n + 1)); echo $n >new$n; echo $n >tmp; mv tmp src/main.txt; done";
    let run = world.start(script, &[]);
    world.await_file("new5");
    for _ in 0..5 {
        world.reins(&["undo"]);
    }
    world.put("~/go", "");
    run.finish();
    world.unsupervised("reins verify; reins undo");
    assert_eq!(world.snapshot_for_undo(), before);
}
