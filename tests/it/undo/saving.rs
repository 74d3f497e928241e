//! What is saved, what makes way when room is short, and what happens when it is damaged.

use crate::world::{World, python};

const HISTORY: &str = "~/.local/state/reins/runs/*/history";

fn saved_mebibytes(world: &World) -> u64 {
    let total = world.unsupervised("du -sm ~/.local/state/reins | cut -f1");
    total.trim().parse().unwrap()
}

#[test]
fn damaged_state_is_named_and_never_restored() {
    let cases = [
        ("pack truncated", "for p in pack-*; do : >$p; done", "pack-", "large"),
        ("pack edited", "sed -i s/original-b/ORIGINAL-b/ pack-*", "pack-", "a large"),
        ("pack removed", "rm pack-*", "pack-", "large"),
        ("whole file truncated", "truncate -s 1000 whole-*", "whole-", "a b"),
        (
            "line garbled",
            "sed -i '/project\\/b\"/s/mode/mods/' journal.jsonl",
            "journal.jsonl",
            "a large",
        ),
        (
            "path garbled",
            "sed -i 's,project/b\",project/c\",' journal.jsonl",
            "journal.jsonl",
            "a large",
        ),
        ("journal cut", "truncate -s -30 journal.jsonl", "journal.jsonl", "a b large"),
        ("journal emptied", ": >journal.jsonl", "journal.jsonl", ""),
        ("history removed", "rm -r $PWD", "journal.jsonl", ""),
    ];
    for (name, damage, file, restored) in cases {
        let world = World::new();
        let large = "original-large".repeat(50_000);
        let originals = [("a", "original-a"), ("b", "original-b"), ("large", &large)];
        for (file, content) in originals {
            world.put(file, content);
        }
        world.assert_no_questions("echo agent >a; rm b large");
        world.unsupervised(&format!("reins verify; cd {HISTORY}; {damage}"));
        for command in ["verify", "undo"] {
            let result = world.reins(&[command]);
            assert!(result.status == 1 && result.stderr.contains(file), "{name}: {result:?}");
        }
        for (file, original) in originals {
            let now = std::fs::read_to_string(world.path(file)).ok();
            let by_run = if file == "a" { Some("agent\n") } else { None };
            let expected =
                if restored.split(' ').any(|name| name == file) { Some(original) } else { by_run };
            assert!(now.as_deref() == expected, "{name}: {file}");
        }
        assert!(!world.exists("c"), "{name}");
    }
}

#[test]
fn build_output_makes_way_with_no_question() {
    let world = World::new();
    world.unsupervised(
        "mkdir target cache; echo 'Signature: 8a477f597d28d172789f06886806bc55' >cache/CACHEDIR.TAG
        for file in target/{1,2,3} cache/{1,2} thesis; do head -c 3M /dev/urandom >$file; done; cp thesis ~",
    );
    world.assert_no_questions_with(
        "rm -r target cache; echo x >thesis",
        &[&world.policy("max_saved_size: 8MiB")],
    );
    assert!(saved_mebibytes(&world) <= 9);
    let result = world.reins(&["undo"]);
    assert!(result.status == 0 && result.stderr.contains("build output in target"), "{result:?}");
    world.unsupervised("cmp thesis ~/thesis; reins verify");
}

#[test]
fn a_tag_that_the_run_plants_does_not_make_build_output() {
    let world = World::new();
    world.put("data/thesis", vec![7; 5000]);
    let script =
        "echo 'Signature: 8a477f597d28d172789f06886806bc55' >data/CACHEDIR.TAG; rm data/thesis";
    world.supervised(script, &[&world.policy("max_saved_size: 1KiB")]);
    assert!(world.exists("data/thesis"));
}

#[test]
fn a_file_that_a_person_saves_during_the_run_is_saved_or_asked_about() {
    for (limit, is_asked) in [("5GiB", false), ("100KiB", true)] {
        let world = World::new();
        let script = python("import os; open('ready', 'w'); input(); os.unlink('data.csv')");
        let mut run = world.start(&script, &[&world.policy(format!("max_saved_size: {limit}"))]);
        world.await_file("ready");
        world.unsupervised("seq 100000 >data.csv");
        run.send("\n");
        assert_eq!(run.finish().stderr.contains("cannot be saved"), is_asked, "{limit}");
        assert_eq!(world.unsupervised("reins undo; tail -1 data.csv"), "100000\n", "{limit}");
    }
}

#[test]
fn a_file_is_still_saved_after_a_call_on_it_failed() {
    let world = World::new();
    // Opening a program that is running fails with ETXTBSY.
    let script =
        "./app -c 'sleep 5; :' >/dev/null 2>&1 & until [ /proc/$!/exe -ef app ]; do :; done
        cp /bin/true app; mv app app.old; cp /bin/true app; rm app.old; kill %1";
    world.unsupervised("cp /bin/bash app");
    world.supervised(script, &[]);
    assert_eq!(world.records(serde_json::json!({"action": "failed"})).len(), 1);
    world.unsupervised("reins undo; cmp app /bin/bash");
}

#[test]
fn a_deleted_file_that_an_outsider_has_open_is_copied() {
    let world = World::new();
    world.put("large", vec![7; 500_000]);
    let outsider = std::fs::File::options().write(true).open(world.path("large")).unwrap();
    world.assert_no_questions("rm large");
    outsider.set_len(6).unwrap();
    assert_eq!(world.unsupervised("reins undo; stat -c %s large"), "500000\n");
}

#[test]
fn sparse_files_stay_sparse() {
    let world = World::new();
    world.unsupervised(
        "truncate -s 6G image; echo middle | dd of=image bs=1M seek=3000 conv=notrunc status=none",
    );
    world.assert_no_questions_with(
        "echo x | dd of=image bs=1M seek=3000 conv=notrunc status=none",
        &[],
    );
    let look = "reins undo; du -m image | cut -f1; dd if=image bs=1M skip=3000 count=1 status=none | head -c 6";
    assert_eq!(world.unsupervised(look), "1\nmiddle");
    assert!(saved_mebibytes(&world) < 5);
}

#[test]
fn a_large_file_that_the_run_made_and_deleted_frees_its_space() {
    let world = World::new();
    world.assert_no_questions("head -c 20M /dev/urandom >temporary; rm temporary");
    assert!(saved_mebibytes(&world) < 5);
}

#[test]
fn gc_frees_one_run() {
    let world = World::new();
    world.unsupervised("head -c 8M /dev/urandom >large");
    world.assert_no_questions("rm large");
    world.assert_no_questions("rm .gitignore");
    let first = world.rows(&["runs"])[0]["id"].as_str().unwrap().to_owned();
    world.unsupervised(&format!("reins gc --run {first}; reins verify --run {first}"));
    assert!(saved_mebibytes(&world) < 5);
    world.unsupervised("reins undo; test -e .gitignore");
}

#[test]
fn attributes_and_links_of_locked_files_come_back() {
    let world = World::new();
    let set_up = python("import os; os.setxattr('a', 'user.note', b'x')");
    world.unsupervised(&format!("echo old >a; ln a b; echo old >c; {set_up}; chmod 000 a"));
    world.assert_no_questions("rm -f a b; echo new >c; chmod 000 c");
    let look = python("import os; print(os.getxattr('a', 'user.note'))");
    let script = format!(
        "reins diff >/dev/null; reins undo a; reins undo b c; stat -c '%a %h' a; chmod 600 a; cat c; {look}"
    );
    assert_eq!(world.unsupervised(&script), "0 2\nold\nb'x'\n");
}

#[test]
fn the_agents_instructions_and_past_sessions_are_saved() {
    let world = World::new();
    let kept = ["CLAUDE.md", "projects/p/memory/m.md", "projects/p/session.jsonl", "settings.json"];
    for name in kept {
        world.put(&format!("~/.claude/{name}"), "{}\n");
    }
    world.supervised("rm -rf ~/.claude", &["--profile", "claude"]);
    let restored = world.unsupervised("reins undo; cd ~/.claude; find * -type f | sort");
    assert_eq!(Vec::from_iter(restored.lines()), kept);
}

#[test]
fn the_agents_work_comes_back_after_its_folder_was_moved_away() {
    let world = World::new();
    world.put("~/.claude/skills/a/SKILL.md", "mine\n");
    let script = format!("mv ~/.claude/skills {0}; rm -r {0}/skills", world.scratch().display());
    world.supervised(&script, &["--profile", "claude"]);
    assert_eq!(world.unsupervised("reins undo; cat ~/.claude/skills/a/SKILL.md"), "mine\n");
}

#[test]
fn a_file_that_is_saved_anew_during_a_question_is_asked_about_again() {
    let world = World::new();
    let run = world.start("rm ~/documents/thesis.txt", &["--on-ask", "wait"]);
    let first = world.await_question()["id"].as_str().unwrap().to_owned();
    world.unsupervised(&format!("sed -i s/years/decades/ ~/documents/*; reins approve {first}"));
    let second = world.await_question()["id"].as_str().unwrap().to_owned();
    world.unsupervised(&format!("reins approve {second}"));
    run.finish();
    assert_eq!(world.unsupervised("reins undo; cat ~/documents/thesis.txt"), "decades of work\n");
}

#[test]
fn hard_links_come_back_with_their_old_content() {
    let world = World::new();
    world.unsupervised("echo old >b; ln b a");
    world.assert_no_questions("echo new >b; rm a");
    assert_eq!(world.unsupervised("reins undo; cat a b; stat -c %h a"), "old\nold\n2\n");

    world.assert_no_questions("echo first >c; ln c d; echo second >d");
    let first = world.rows(&["runs"])[1]["id"].as_str().unwrap().to_owned();
    world.assert_no_questions("rm c d");
    world.unsupervised(&format!("reins undo; reins undo --run {first}; test ! -e c"));
}

#[test]
fn key_files_that_a_power_cut_emptied_are_made_again() {
    let world = World::new();
    world.assert_no_questions("true");
    for emptied in ["audit.key", "audit.pub", "audit.*"] {
        let empty = format!(
            "find ~/.local -name '{emptied}' -path '*/keys/*' -print -exec truncate -s0 {{}} +"
        );
        assert_ne!(world.unsupervised(&empty), "");
        world.assert_no_questions("touch made");
        world.unsupervised("reins verify");
    }
}
