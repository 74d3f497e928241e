//! What undo says, and what builds, git and remotes see afterwards, is what happened.

use super::sharing::{Agent, SOUND};
use crate::world::{World, until};

const TWO_PROMPTS: &str = "reins checkpoint one; echo one >a; reins checkpoint two; echo two >b";
const JOURNAL: &str = "~/.local/state/reins/runs/*/history/journal.jsonl";
const COMMIT: &str = "echo agent >src/main.txt; git commit -qam agent";

fn undone_prompts(world: &World) -> Vec<bool> {
    let turns = world.rows(&["show"]).into_iter().filter(|turn| turn["files"][0].is_object());
    turns.map(|turn| turn["is_undone"] == true).collect()
}

#[test]
fn source_gets_the_current_time_and_nothing_else_does() {
    let world = World::new();
    let all = "src/main.txt data/db target/app removed ~/documents/thesis.txt";
    world.unsupervised(&format!("mkdir data target; touch -d 2001-01-01 {all}"));
    let script = format!("for file in {all}; do echo new >$file; done; rm removed");
    world.supervised(&script, &["--on-ask", "allow"]);
    let newer = format!("find {all} -newer ~/stamp");
    for command in ["undo", "undo --redo", "undo"] {
        world.unsupervised(&format!(
            "touch ~/stamp; sleep 0.02; reins {command}; touch -ca removed"
        ));
        assert_eq!(world.unsupervised(&format!("{newer} 2>/dev/null || true")), "src/main.txt\n");
    }
    assert!(world.reins(&["undo"]).stderr.contains("nothing to undo"));
    assert_eq!(world.reins(&["diff"]).stdout, "");
    assert_eq!(world.unsupervised("date -r removed +%Y"), "2001\n");
}

#[test]
fn an_undo_that_failed_is_tried_again() {
    let world = World::new();
    world.assert_no_questions(&format!("{TWO_PROMPTS}; echo two >c"));
    world.put("b", "mine\n");
    for _ in 0..2 {
        assert_eq!(world.reins(&["undo", "--prompt"]).status, 1);
        assert!(world.exists("a") && !world.exists("c"));
        assert_eq!(undone_prompts(&world), [false, false]);
    }
    world.unsupervised("rm b; reins undo --prompt; test -e a");
    assert_eq!(undone_prompts(&world), [false, true]);
}

#[test]
fn a_whole_undo_counts_for_each_prompt_that_it_took_back() {
    let world = World::new();
    world.assert_no_questions(TWO_PROMPTS);
    world.put("a", "mine\n");
    assert_eq!(world.reins(&["undo"]).status, 1);
    assert_eq!(undone_prompts(&world), [false, true]);
}

#[test]
fn a_prompt_that_was_redone_outlasts_the_undo_of_a_later_one() {
    for last in ["--prompt", "--to $(reins undo --list | awk '/three/ {print $2}')"] {
        let world = World::new();
        let mut agent = Agent::start(&world);
        agent.does(TWO_PROMPTS);
        world.unsupervised("reins undo --prompt; mkdir -p data; touch data/done");
        agent.does("reins checkpoint three; echo three >c");
        agent.finish();
        world.reins(&["undo", "--redo"]);
        world.spawn(&["bash", "-c", &format!("reins undo {last}")]).finish();
        assert_eq!(world.unsupervised("git status --porcelain"), "?? a\n?? b\n", "{last}");
    }
}

#[test]
fn a_push_is_never_rewound() {
    for push in ["git push -q origin main", "git push -q origin main:new :old"] {
        let world = World::new();
        world.unsupervised(
            "git init -q --bare ~/remote.git; git remote add origin ~/remote.git
            git push -qu origin main main:old",
        );
        world.supervised(&format!("{COMMIT}; {push}"), &["--on-ask", "allow"]);
        let list = "--format='%(refname:lstrip=-1) %(objectname)'";
        let remote = format!("git -C ~/remote.git for-each-ref {list}");
        let pushed = world.unsupervised(&remote);
        let result = world.reins(&["undo"]);
        assert!(result.status == 0 && result.stderr.contains("push"), "{result:?}");
        assert_eq!(world.unsupervised(&remote), pushed);
        assert_eq!(world.unsupervised(&format!("git for-each-ref {list} refs/remotes")), pushed);
        assert_eq!(world.unsupervised("git log --format=%s; git status --porcelain"), "init\n");
    }
}

#[test]
fn git_goes_back_whole_or_not_at_all() {
    let look = "git log --format=%s; git diff --cached --name-only";
    for lock in ["index.lock", "HEAD.lock", "refs/heads/main.lock"] {
        let world = World::new();
        world.assert_no_questions(COMMIT);
        world.put(&format!(".git/{lock}"), "");
        let result = world.reins(&["undo"]);
        assert!(result.status == 1 && result.stderr.contains(lock), "{result:?}");
        assert_eq!(world.unsupervised(look), "agent\ninit\n");
        world.unsupervised(&format!("rm .git/{lock}; reins undo"));
        assert_eq!(world.unsupervised(look), "init\n");
    }
    for file in ["refs/heads/main", "index", "objects"] {
        let world = World::new();
        world.assert_no_questions(COMMIT);
        world.unsupervised(&format!("reins undo .git/{file}; {SOUND}"));
        assert_eq!(world.unsupervised(look), "init\n", "{file}");
    }
}

#[test]
fn a_lock_that_the_run_left_is_removed() {
    let world = World::new();
    world.assert_no_questions(&format!("{COMMIT}; touch .git/index.lock"));
    world.unsupervised("reins undo; git commit -q --allow-empty -m mine");
}

#[test]
fn a_prompt_that_moves_a_folder_and_edits_in_it_is_one_rename() {
    let world = World::new();
    world.assert_no_questions("reins checkpoint one; mv src lib; echo two >>lib/main.txt");
    let files = &world.rows(&["show"]).pop().unwrap()["files"];
    assert!(files[0]["old_path"] == "src/main.txt" && files[1].is_null(), "{files}");
    world.unsupervised("reins undo --prompt lib/main.txt");
    assert_eq!(world.unsupervised("git status --porcelain; find * -type f"), "src/main.txt\n");
}

#[test]
fn a_killed_run_whose_journal_lost_its_end_says_so() {
    for (cut, status) in [("true", 0), ("sed -i '/project\\/b\"/,$d'", 1)] {
        let world = World::new();
        let run = world.start("echo one >a; echo two >b; echo three >c; mkdir ready; read go", &[]);
        world.await_file("ready");
        drop(run);
        world.unsupervised(&format!("{cut} {JOURNAL}"));
        until("the run to end", || (world.rows(&["runs"])[0]["state"] != "live").then_some(()));
        let undo = world.reins(&["undo"]);
        assert_eq!(undo.status, status, "{undo:?}");
        assert_eq!(undo.stderr.contains("journal.jsonl is damaged"), status == 1, "{undo:?}");
        assert_eq!(world.reins(&["verify"]).stderr.contains("journal.jsonl"), status == 1);
        assert!(!world.exists("a"));
    }
}

#[test]
fn nothing_changes_once_the_history_has_been_removed() {
    for first in ["true", "echo x >a"] {
        let world = World::new();
        let ready = world.scratch().join("ready").display().to_string();
        let mut run =
            world.start(&format!("{first}; mkdir {ready}; read go; rm src/main.txt"), &[]);
        world.await_file(&ready);
        world.unsupervised("rm -r ~/.local/state/reins");
        run.send("\n");
        let result = run.finish();
        assert!(world.exists("src/main.txt") && result.stderr.contains("history"), "{result:?}");
    }
}

#[test]
fn a_diff_changes_no_folder() {
    let world = World::new();
    world.assert_no_questions("mkdir -p d/e; echo new >d/e/f; chmod 555 d/e d");
    let look = "stat -c '%a %z' d d/e";
    let before = world.unsupervised(look);
    assert!(world.reins(&["diff"]).stdout.contains("+new"));
    assert_eq!(world.unsupervised(look), before);
    world.unsupervised(
        "chmod 0 d; reins diff | grep -q +new; test $(stat -c %a d) = 0; chmod 755 d; reins undo",
    );
}

#[test]
fn an_edit_to_any_of_many_new_files_is_told_from_the_runs_work() {
    let world = World::new();
    world.assert_no_questions("for n in {1000..2100}; do echo agent >$n; done");
    world.put("2100", "mine\n");
    assert!(world.reins(&["diff", "2100"]).stdout.contains("+agent"));
}

#[test]
fn a_folder_that_arrives_whole_is_told_from_later_edits() {
    let world = World::new();
    let scratch = world.scratch().display().to_string();
    world.assert_no_questions(&format!(
        "cd {scratch}; mkdir -p d/e; seq 9 >d/e/a; touch d/b; mv d ~/project"
    ));
    world.unsupervised(&format!(
        "grep -q '\"folder\"' {JOURNAL}; echo mine >d/e/mine; echo mine >>d/e/a"
    ));
    assert_eq!(world.reins(&["undo"]).status, 1);
    assert_eq!(world.unsupervised("find d -type f | sort"), "d/e/a\nd/e/mine\n");
    assert!(!world.reins(&["diff"]).stdout.contains("+mine"));
}

#[test]
fn a_file_that_is_held_open_goes_back_in_place() {
    use std::io::Write;
    let world = World::new();
    world.assert_no_questions("echo two >>src/main.txt");
    let mut server =
        std::fs::File::options().append(true).open(world.path("src/main.txt")).unwrap();
    world.unsupervised("reins undo");
    server.write_all(b"three\n").unwrap();
    assert_eq!(world.read("src/main.txt"), "one\nthree\n");
}
