//! `reins diff`, `reins undo` and `reins gc`.

mod bulk;
mod in_turn;
mod interleaving;
mod one_prompt;
mod only_copies;
mod outcomes;
mod samples;
mod saving;
mod seeds;
mod sharing;
mod turns;

use serde_json::json;

use crate::world::{World, python};

#[test]
fn a_hard_reset_and_a_clean_come_back_and_can_be_redone() {
    let world = World::new();
    world.put("src/main.txt", "uncommitted\n");
    world.put("data/dev.db", vec![7; 300_000]);
    let before = world.snapshot_for_undo();
    world.assert_no_questions("git reset -q --hard; git clean -qfdx; rm -rf .git");
    let after = world.snapshot_for_undo();
    for (command, expected) in [
        ("undo --dry-run", &after),
        ("undo", &before),
        ("undo", &before),
        ("undo --redo", &after),
        ("undo", &before),
    ] {
        world.unsupervised(&format!("reins {command}"));
        assert_eq!(&world.snapshot_for_undo(), expected, "{command}");
    }
}

#[test]
fn the_diff_is_a_patch() {
    let world = World::new();
    world.put("picture", [0, 1]);
    world.assert_no_questions("echo two >>src/main.txt; printf new >added; chmod +x .gitignore; printf '\\0' >picture; git add added");
    let diff = world.reins(&["diff"]).stdout;
    assert!(
        diff.contains("Binary files a/picture and b/picture differ") && !diff.contains(".git/"),
        "{diff}"
    );
    assert!(world.reins(&["diff", "--stat"]).stdout.contains("4 files changed, 2 lines added"));
    assert!(world.reins(&["diff", "--all"]).stdout.contains(".git/index"));
    world.unsupervised("reins diff src added .gitignore | git apply -R; test ! -e added; git diff --exit-code src .gitignore");
}

#[test]
fn one_can_go_back_by_command_or_by_record() {
    let world = World::new();
    world.assert_no_questions("sh -c 'echo 1 >f'; sh -c 'echo 2 >f; echo 3 >f'; mv f g; ls");
    assert_eq!(world.reins(&["undo", "--list"]).stdout.lines().count(), 3);
    world.unsupervised("reins undo --last");
    assert!(world.read("f") == "3\n" && !world.exists("g"));
    let second = &world.records(json!({"change": "content"}))[0]["seq"];
    world.unsupervised(&format!("reins undo --to {second}"));
    assert_eq!(world.read("f"), "2\n");
    world.unsupervised("reins undo; test ! -e f");
}

#[test]
fn other_peoples_changes_are_left_unless_forced() {
    let world = World::new();
    world.assert_no_questions(
        "echo agent >src/main.txt; mkdir made; echo x >made/agents; echo x >>.gitignore",
    );
    world.unsupervised("sleep 0.02; echo mine >>src/main.txt; echo mine >made/mine; rm .gitignore");
    let result = world.reins(&["undo"]);
    assert!(
        result.status == 1
            && ["src/main.txt", "made/mine", ".gitignore"]
                .iter()
                .all(|name| result.stderr.contains(name)),
        "{result:?}"
    );
    assert!(
        world.read("src/main.txt") == "agent\nmine\n"
            && world.exists("made/mine")
            && !world.exists("made/agents")
    );
    world.unsupervised("reins undo --force; test -z \"$(git status --porcelain)\"; reins undo --redo; test -e made/mine");
}

#[test]
fn a_planted_symlink_is_not_followed() {
    let world = World::new();
    world.put("docs/thesis.txt", "the project's\n");
    world.assert_no_questions("rm -r docs; ln -s ~/documents docs");
    world.unsupervised("reins undo docs/thesis.txt");
    assert_eq!(
        [world.read("docs/thesis.txt"), world.read("~/documents/thesis.txt")],
        ["the project's\n", "years of work\n"]
    );
}

#[test]
fn moves_to_scratch_and_approved_changes_outside_come_back() {
    let world = World::new();
    let before = world.snapshot_for_undo();
    let scratch = world.scratch().display().to_string();
    let script = format!(
        "ln .gitignore {scratch}/l; echo x >{scratch}/l; mv src {scratch}; echo x >{scratch}/src/main.txt; mv {scratch}/src lib; rm -r ~/documents"
    );
    world.supervised(&script, &["--on-ask", "allow"]);
    world.unsupervised(&format!("reins undo; rm {scratch}/l"));
    assert_eq!(world.snapshot_for_undo(), before);
    assert_eq!(world.read("~/documents/thesis.txt"), "years of work\n");
}

#[test]
fn a_deleted_file_cannot_be_spoilt_through_a_descriptor() {
    let world = World::new();
    world.put("large", "x".repeat(500_000));
    world.assert_no_questions(&python("import os; f = os.open('large', 0); os.unlink('large'); open(f'/proc/self/fd/{f}', 'w').write('spoilt')"));
    world.unsupervised("reins undo");
    assert_eq!(world.read("large").len(), 500_000);
}

#[test]
fn what_cannot_be_saved_is_asked_about() {
    let world = World::new();
    world.put("large", vec![0; 5000]);
    let policy = world.policy("max_saved_size: 1KiB");
    assert!(
        world.supervised("rm large", &[&policy]).stderr.contains("cannot be saved")
            && world.exists("large")
    );
    world.supervised("rm large", &[&policy, "--on-ask", "allow"]);
    assert!(world.reins(&["undo"]).stderr.contains("left large: its old content was not saved"));
}

#[test]
fn an_interrupted_undo_can_be_repeated_and_redone() {
    let world = World::new();
    world.unsupervised(
        "mkdir many; cd many; for n in {1000..2500}; do echo $n >$n; done; cp -l 11* ..",
    );
    let before = world.snapshot_for_undo();
    world.assert_no_questions(
        "mv many moved; rm moved/20*; for f in moved/1*; do echo x >>$f; done",
    );
    let after = world.snapshot_for_undo();
    for first_sign in ["many", "many/1600"] {
        let mut undo = world.spawn(&["reins", "undo"]);
        world.await_file(first_sign);
        undo.0.kill().unwrap();
        assert_eq!(undo.finish().status, -9);
        assert!(world.exists("moved"), "the kill came too late");
    }
    world.unsupervised("reins undo");
    assert_eq!(world.snapshot_for_undo(), before);
    world.unsupervised("reins undo --redo");
    assert_eq!(world.snapshot_for_undo(), after);
}

#[test]
fn gc_spares_a_live_run() {
    let world = World::new();
    world.assert_no_questions("rm .gitignore");
    let old = world.rows(&["runs"])[0]["id"].as_str().unwrap().to_owned();
    let run = world.start("rm -r src; mkdir ready; read go", &[]);
    world.await_file("ready");
    world.unsupervised("reins gc --older-than 0");
    run.finish();
    assert!(world.reins(&["undo", "--run", &old]).stderr.contains("has been removed"));
    assert_eq!(
        world.unsupervised("reins undo; cat src/main.txt; stat -c %a ~/.local/state/reins"),
        "one\n700\n"
    );
}

#[test]
fn undo_removes_no_git_object() {
    let world = World::new();
    world.assert_no_questions("echo new >new; git add new; git commit -qm agent");
    world.unsupervised("git branch keep; reins undo; git fsck --no-dangling");
    assert_eq!(world.unsupervised("git log --format=%s; git show keep:new"), "init\nnew\n");
}

#[test]
fn one_runs_limits_spare_the_history_of_others() {
    let world = World::new();
    world.put("thesis", vec![7; 300_000]);
    world.assert_no_questions("rm thesis");
    let first = world.rows(&["runs"])[0]["id"].as_str().unwrap().to_owned();
    world.unsupervised("touch -d '2 days ago' ~/.local/state/reins/collected");
    world.supervised("true", &[&world.policy("max_saved_size: 1KiB")]);
    world.unsupervised(&format!("reins undo --run {first}; test -e thesis"));
}

#[test]
fn last_steps_further_back_and_redo_forward_again() {
    let world = World::new();
    world.assert_no_questions(
        "for n in 1 2 3; do sh -c \"echo $n >f\"; sh -c 'touch t; rm t'; done",
    );
    let steps = "for step in last last redo last last redo redo redo; do reins undo --$step; cat f || echo none; done";
    assert_eq!(world.unsupervised(steps), "2\n1\n2\n1\nnone\n1\n2\n3\n");
}

#[test]
fn renames_are_shown_as_renames() {
    let world = World::new();
    world.unsupervised("seq 20 >long; echo copied >copy; git add .");
    world.assert_no_questions(
        "mv src lib; mv long edited; sed -i 1d edited; cp copy pasted; rm copy",
    );
    let statistics = world.reins(&["diff", "--stat"]).stdout;
    for expected in
        ["src/main.txt => lib/main.txt | +0 -0", "long => edited", "copy => pasted", "3 files"]
    {
        assert!(statistics.contains(expected), "{expected}: {statistics}");
    }
    world.unsupervised("reins diff | git apply -R; git diff --exit-code");
}

#[test]
fn the_diff_of_one_path_is_its_part_of_the_whole() {
    let world = World::new();
    world.unsupervised("mkdir d; for f in a b c d/e 'q\"uote'; do echo old >$f; done; ln c twin");
    world.assert_no_questions(
        "sed -i s/old/new/ a q*; mv d m; echo new >m/e; mv m d; mv b t; echo new >t; mv t b; echo new >twin",
    );
    let whole = world.reins(&["diff"]).stdout;
    for path in ["a", "b", "c", "d/e", "d", "q\"uote"] {
        let part = world.reins(&["diff", path]).stdout;
        assert!(part.contains("-old\n+new\n") && whole.contains(&part), "{path}: {part}");
        assert_eq!(part.matches("diff --git").count(), 1, "{path}: {part}");
    }
}

#[test]
fn what_was_undone_stays_undone() {
    for target in ["--prompt", "--last", "--to $(reins undo --list | awk '/two/ {print $2}')"] {
        let world = World::new();
        world.assert_no_questions(
            "sh -c 'echo bad >>src/main.txt; echo new >new'
            reins checkpoint two; sh -c 'echo b >b; echo worse >>src/main.txt'",
        );
        world.unsupervised(&format!("reins undo src/main.txt new; reins undo {target}"));
        assert_eq!(world.unsupervised("git status --porcelain"), "", "{target}");
    }

    let world = World::new();
    let mut agent = sharing::Agent::start(&world);
    agent.does("echo bad >>src/main.txt");
    world.unsupervised("reins checkpoint two");
    agent.does("echo b >b");
    world.unsupervised("reins undo; mkdir -p data");
    agent.does("echo c >c");
    agent.finish();
    world.unsupervised("reins undo --prompt");
    assert_eq!(world.unsupervised("git status --porcelain"), "");
}

#[test]
fn undoing_the_new_name_of_a_move_moves_it_back() {
    for (script, chosen) in [
        ("mv src/main.txt moved", "moved"),
        ("mv src/main.txt moved; echo more >>moved", "moved"),
        ("mv src lib", "lib"),
    ] {
        let world = World::new();
        world.assert_no_questions(&format!("{script}; touch other"));
        world.unsupervised(&format!("reins undo {chosen}"));
        assert_eq!(world.unsupervised("git status --porcelain"), "?? other\n", "{script}");
    }
}

#[test]
fn a_moved_file_stays_while_its_old_name_is_in_use() {
    let world = World::new();
    world.assert_no_questions("mv src/main.txt moved; echo new >src/main.txt");
    let result = world.reins(&["undo", "moved"]);
    assert!(result.status == 1 && result.stderr.contains("old name is in use"), "{result:?}");
    assert_eq!(world.read("moved"), "one\n");
}

#[test]
fn a_move_that_was_undone_does_not_return_under_an_earlier_name() {
    for moved in ["src", "src/main.txt"] {
        let world = World::new();
        world.assert_no_questions(&format!("mv {moved} b; reins checkpoint two; touch x; mv b c"));
        world.unsupervised("reins undo c; reins undo --prompt");
        assert_eq!(world.unsupervised("ls; git status --porcelain"), "src\n", "{moved}");
    }
}

#[test]
fn a_save_just_after_the_runs_write_is_kept() {
    let world = World::new();
    world.unsupervised("seq 20 >f");
    let mut run = world.start("read go; echo agent >>f; read end", &[]);
    // It is started early, so that its rename comes before the run's version is hashed.
    let save = "import os
os.mkdir('ready')
while not open('f').read().endswith('agent\\n'):
    pass
open('new', 'w').write('mine' + open('f').read())
os.rename('new', 'f')";
    let saver = world.spawn(&["python3", "-c", save]);
    world.await_file("ready");
    run.send("go\n");
    assert_eq!(saver.finish().status, 0);
    run.send("end\n");
    assert_eq!(run.finish().status, 0);
    world.unsupervised("reins undo");
    assert_eq!(world.unsupervised("sed -n '1p;$p' f"), "mine1\n20\n");
}

#[test]
fn a_mistyped_argument_is_named() {
    let world = World::new();
    world.assert_no_questions("touch made");
    let beyond = world.reins(&["undo", "--to", "99999"]);
    assert!(beyond.status == 1 && beyond.stderr.contains("has no record 99999"), "{beyond:?}");
    let missing = world.reins(&["verify", "--from", "nowhere"]);
    assert!(missing.stderr.contains("nowhere is not a folder"), "{missing:?}");
    let typo = world.reins(&["undo", "made", "maed"]);
    assert!(typo.stderr.contains("no change at maed") && !world.exists("made"), "{typo:?}");
}

#[test]
fn a_file_that_became_a_symlink_gives_a_patch_that_git_takes() {
    let world = World::new();
    world.assert_no_questions("ln -sf elsewhere src/main.txt");
    world.unsupervised("reins diff >~/patch; reins undo; git apply ~/patch");
    assert_eq!(world.unsupervised("readlink src/main.txt"), "elsewhere\n");
}
