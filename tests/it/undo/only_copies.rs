//! Whatever holds the last copy of a person's work stays.

use super::sharing::{Case, check, play};

const WRITE: &str = "seq 100 110 >notes";
const UNCOMMITTED: &str = "echo uncommitted >>f";

#[test]
fn a_file_with_the_only_copy_stays() {
    check(&[
        Case {
            name: "moved and edited",
            steps: &[WRITE, "run: mv notes kept; echo more >>kept", "echo new >notes"],
            left: Some("kept"),
            look: "head -1 kept; cat notes",
            expected: "100\nnew\n",
        },
        Case {
            name: "copied and removed",
            steps: &[WRITE, "run: cp notes kept; rm notes", "echo new >notes"],
            left: Some("kept: it holds the only copy of work that was in notes"),
            look: "head -1 kept",
            expected: "100\n",
        },
        Case {
            name: "copied from a file that the run only read",
            steps: &[WRITE, "run: cp notes kept; cat notes >also; echo more >>also", "rm notes"],
            left: Some("also: it holds the only copy of work that was in notes"),
            look: "head -1 also; test ! -e kept",
            expected: "100\n",
        },
        Case {
            name: "a copy goes while its original has the same lines",
            steps: &[WRITE, "run: cp notes copy", "echo more >>notes"],
            left: None,
            look: "ls",
            expected: "data\nf\nnotes\nsrc\n",
        },
        Case {
            name: "a copy of the run's own lines goes",
            steps: &["run: seq 100 110 >>f; cp f copy", "run: echo agent >f"],
            left: None,
            look: "ls",
            expected: "data\nf\nsrc\n",
        },
        Case {
            name: "a binary copy",
            steps: &["printf 'a\\0b' >db", "run: cp db kept; echo >db", "echo new >db"],
            left: Some("kept"),
            look: "tr -d '\\0' <kept",
            expected: "ab",
        },
        Case {
            name: "added to another file",
            steps: &[WRITE, "run: cat notes >>f; rm notes", "echo new >notes"],
            left: Some("f"),
            look: "tail -1 f",
            expected: "110\n",
        },
        Case {
            name: "passed on from a file that stays",
            steps: &[
                WRITE,
                "echo other >other",
                "run: cp other third; cp notes other; rm notes",
                "echo new >notes",
            ],
            left: Some("third"),
            look: "head -1 other; cat third",
            expected: "100\nother\n",
        },
        Case {
            name: "a copy of what is committed goes",
            steps: &["run: cp f copy; echo agent >f", "echo mine >f"],
            left: Some("f"),
            look: "ls",
            expected: "data\nf\nsrc\n",
        },
    ]);
}

#[test]
fn a_stash_branch_or_index_with_the_only_copy_stays() {
    check(&[
        Case {
            name: "a stash",
            steps: &[UNCOMMITTED, "run: git stash -q", "echo later >>f"],
            left: Some(".git/refs/stash"),
            look: "git show stash:f | tail -1; tail -1 f",
            expected: "uncommitted\nlater\n",
        },
        Case {
            name: "a stash of untracked files, beneath another",
            steps: &[WRITE, "run: git stash -qu; echo agent >f; git stash -q", "echo new >notes"],
            left: Some(".git/refs/stash"),
            look: "git stash list | wc -l; git show stash^3:notes | head -1",
            expected: "1\n100\n",
        },
        Case {
            name: "a stash whose content goes back into its file",
            steps: &[UNCOMMITTED, "run: git stash -q", "sed -i 1s/.*/later/ f"],
            left: None,
            look: "git stash list; sed -n '1p;$p' f",
            expected: "later\nuncommitted\n",
        },
        Case {
            name: "a commit of a file that the run never wrote",
            steps: &[WRITE, "run: git add notes; git commit -qm notes", "rm notes"],
            left: Some(".git/refs/heads/main"),
            look: "git show main:notes | head -1",
            expected: "100\n",
        },
        Case {
            name: "a stash of a version that the run staged, and never wrote",
            steps: &[
                "run: true",
                UNCOMMITTED,
                "run: git add f",
                "echo new >f",
                "run: git stash -q",
            ],
            left: Some(".git/refs/stash"),
            look: "git show stash^2:f | tail -1; cat f",
            expected: "uncommitted\nnew\n",
        },
        Case {
            name: "a commit of a file that is still there",
            steps: &[WRITE, "run: git add notes; git commit -qm notes", "echo more >>notes"],
            left: None,
            look: "git status --porcelain; git log --format=%s",
            expected: "?? notes\ninit\n",
        },
        Case {
            name: "a file from a stash that has been pruned",
            steps: &[UNCOMMITTED, "git stash -q", "run: git stash pop -q", "git gc -q --prune=now"],
            left: Some("f"),
            look: "tail -1 f",
            expected: "uncommitted\n",
        },
        Case {
            name: "a file from a stash that has been dropped",
            steps: &[UNCOMMITTED, "git stash -q", "run: git stash apply -q", "git stash drop"],
            left: Some("f"),
            look: "tail -1 f",
            expected: "uncommitted\n",
        },
        Case {
            name: "a branch that was merged, and has been deleted",
            steps: &[
                "git checkout -qb side; MINE; git checkout -q main",
                "run: git merge side",
                "git branch -d side",
            ],
            left: Some(".git/refs/heads/main"),
            look: "git show main:mine",
            expected: "mine\n",
        },
        Case {
            name: "a file from a branch that was checked out, and has been reset",
            steps: &[
                "git checkout -qb side; MINE; git checkout -q main",
                "run: git checkout side",
                "git reset -q HEAD~",
            ],
            left: Some("mine"),
            look: "cat mine",
            expected: "mine\n",
        },
        Case {
            name: "an index entry",
            steps: &[WRITE, "run: git add notes; rm notes", "echo new >notes"],
            left: Some(".git/index"),
            look: "git show :notes | head -1",
            expected: "100\n",
        },
        Case {
            name: "a repository that the run made",
            steps: &[
                "mkdir d; seq 100 110 >d/notes",
                "run: cd d; git init -q; git add .; git commit -qm notes",
                "echo new >d/notes",
            ],
            left: Some("d/.git"),
            look: "git -C d show HEAD:notes | head -1",
            expected: "100\n",
        },
        Case {
            name: "a branch of the run's own work, after a commit on another",
            steps: &["run: git checkout -qb side; COMMIT", "git checkout -q main; MINE"],
            left: None,
            look: "git branch --format='%(refname:short)'; git log --format=%s",
            expected: "main\nmine\ninit\n",
        },
    ]);
}

#[test]
fn a_copy_that_is_named_alone_stays_unless_forced() {
    let world = play(&[WRITE, "run: cp notes kept; rm notes"]);
    assert!(world.reins(&["undo", "kept"]).status == 1 && world.exists("kept"));
    world.unsupervised("reins undo --force kept; test ! -e kept");

    let world = play(&[UNCOMMITTED, "git stash -q", "run: git stash pop -q"]);
    assert_eq!(world.reins(&["undo", "f"]).status, 1);
    assert!(world.read("f").ends_with("uncommitted\n"));
}

#[test]
fn a_file_from_a_stash_that_was_made_during_the_run_stays_when_named_alone() {
    let pop = "run: git stash pop -q";
    let world = play(&[UNCOMMITTED, "run: git stash -q", WRITE, "git stash -q -u -- notes", pop]);
    assert_eq!(world.reins(&["undo", "notes"]).status, 1);
    assert!(world.read("notes").starts_with("100\n"));
}
