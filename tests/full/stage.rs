//! `--stage`, `reins apply` and `reins discard`.

use crate::tools::{require, require_user_namespaces};
use crate::world::{World, until};

fn stage(world: &World, script: &str, flags: &[&str]) -> String {
    require_user_namespaces();
    let result = world.supervised(&format!("set -e; {script}"), &[&["--stage"], flags].concat());
    assert_eq!(result.status, 0, "{result:?}");
    world.rows(&["runs"]).last().unwrap()["id"].as_str().unwrap().to_owned()
}

fn apply(world: &World, args: &[&str]) -> String {
    let result = world.reins(&[&["apply"], args].concat());
    assert_eq!(result.status, 0, "{result:?}");
    result.stderr
}

const FILES: &str = "rm -rf .git; mkdir -p old/deep moved swapped; echo a >old/deep/a; echo b >moved/b; echo c >file; echo d >swapped/d; ln -s file link";
const CHANGES: &str = "echo two >>src/main.txt; rm -r old; mv moved there; rm file; mkdir file; echo e >file/e; rm -r swapped; mkdir swapped
    echo f >swapped/f; ln swapped/f twin; ln -sfn nowhere link; chmod +x .gitignore; mkfifo pipe; mkdir -m 500 locked; echo g >'odd\nname'";

#[test]
fn apply_gives_what_the_run_would_have_and_can_be_undone() {
    for flags in [&[][..], &["--isolate"]] {
        let direct = World::new();
        let world = World::new();
        direct.unsupervised(&format!("{FILES}; {CHANGES}"));
        world.unsupervised(FILES);
        let before = world.snapshot_for_undo();
        stage(&world, CHANGES, flags);
        assert_eq!(world.snapshot_for_undo(), before);
        assert!(world.reins(&["diff"]).stdout.contains(" one\n+two\n"));
        apply(&world, &[]);
        assert_eq!(world.snapshot_without_times(), direct.snapshot_without_times());
        assert_eq!(world.reins(&["undo"]).status, 0);
        assert_eq!(world.snapshot_for_undo(), before);
    }
}

#[test]
fn a_conflict_stops_everything() {
    for meanwhile in ["echo mine >src/main.txt", "rm src/main.txt"] {
        let world = World::new();
        stage(&world, "echo agent >>src/main.txt; touch new", &[]);
        world.unsupervised(meanwhile);
        let before = world.snapshot_for_undo();
        let result = world.reins(&["apply"]);
        assert!(result.status == 1 && result.stderr.contains("src/main.txt"), "{result:?}");
        assert_eq!(world.snapshot_for_undo(), before);
        apply(&world, &["new"]);
        assert!(world.exists("new"));
        apply(&world, &["--force"]);
        assert_eq!(world.read("src/main.txt"), "one\nagent\n");
    }
}

#[test]
fn commits_are_kept_and_made_and_no_hook_runs() {
    let world = World::new();
    let script = "echo two >src/main.txt; git commit -qam inside; echo x >new; rm .gitignore; git config core.fsmonitor 'touch ~/ran'
        for hook in post-commit reference-transaction post-index-change; do echo 'touch ~/ran' >.git/hooks/$hook; chmod +x .git/hooks/$hook; done";
    stage(&world, script, &["--on-ask=allow"]);
    world.unsupervised("git status");
    let said = apply(&world, &["--commit"]);
    assert!(
        said.contains("look at .git/hooks/post-commit") && said.contains("core.fsmonitor"),
        "{said}"
    );
    assert!(!world.exists("~/ran"));
    assert_eq!(
        world.unsupervised("git config --unset core.fsmonitor; git status --porcelain; git log --format=%s -1 HEAD~; git ls-files"),
        "inside\nnew\nsrc/main.txt\n"
    );
}

#[test]
fn stages_share_a_workspace_and_can_be_resumed_or_discarded() {
    let world = World::new();
    let [first, second] =
        ["echo 1 >a", "test ! -e a; echo 2 >b"].map(|script| stage(&world, script, &[]));
    stage(&world, "echo more >>a", &["--resume", &first]);
    assert_eq!(world.reins(&["gc", "--older-than", "0"]).status, 0);
    apply(&world, &[]);
    assert_eq!(world.reins(&["discard", "--run", &second]).status, 0);
    assert!(world.reins(&["apply", "--run", &second]).stderr.contains("has no stage"));
    assert_eq!((&*world.read("a"), world.exists("b")), ("1\nmore\n", false));
}

#[test]
fn an_interrupted_apply_can_be_repeated() {
    let world = World::new();
    world.unsupervised("mkdir many; cd many; for n in {1000..2500}; do echo old >$n; done");
    let before = world.snapshot_for_undo();
    stage(&world, "for file in many/*; do echo new >$file; done", &[]);
    for first_sign in ["many/1000", "many/1500"] {
        let applying = world.spawn(&["reins", "apply"]);
        until("apply to get there", || (world.read(first_sign) == "new\n").then_some(()));
        drop(applying);
        assert_eq!(world.read("many/2500"), "old\n", "the kill came too late");
        assert_eq!(world.unsupervised("cat many/* | wc -l"), "1501\n");
    }
    world.unsupervised("reins undo; reins apply");
    assert_eq!(world.unsupervised("cat many/* | uniq -c").trim(), "1501 new");
    assert_eq!(world.reins(&["undo"]).status, 0);
    assert_eq!(world.snapshot_for_undo(), before);
}

#[test]
fn a_stored_stage_of_format_1_still_applies() {
    let world = World::new();
    let folder = "~/.local/state/reins/runs/old";
    let work = world.work.to_str().unwrap();
    let mut info: serde_json::Value =
        serde_json::from_str(include_str!("../samples/format-1/run.json")).unwrap();
    info["workspace"] = work.into();
    world.put(&format!("{folder}/run.json"), info.to_string());
    world.put(&format!("{folder}/stage/upper-0/src/main.txt"), "staged\n");
    let manifest = include_str!("../samples/format-1/stage.json").replace("/workspace", work);
    world.put(&format!("{folder}/stage/stage.json"), manifest);
    apply(&world, &["--run", "old"]);
    assert_eq!(world.read("src/main.txt"), "staged\n");
}

#[test]
fn a_state_folder_that_cannot_hold_a_stage_is_named() {
    require_user_namespaces();
    let script = "mkdir ~/ram; unshare -Urm sh -c 'mount -t ramfs none ~/ram
        XDG_STATE_HOME=~/ram reins exec --stage -- true; echo $?' 2>&1";
    let output = World::new().unsupervised(script);
    assert!(output.contains("needs extended attributes") && output.ends_with("125\n"), "{output}");
}

#[test]
fn moves_apply_beside_unrelated_edits() {
    let world = World::new();
    let first = stage(&world, "mkdir lib; mv src/main.txt lib", &[]);
    stage(&world, "mv .gitignore ignored", &["--resume", &first]);
    world.unsupervised("echo mine >unrelated");
    assert!(world.reins(&["diff", "--stat"]).stdout.contains("src/main.txt => lib/main.txt"));
    apply(&world, &["--yes"]);
    assert_eq!(
        world.unsupervised("cat lib/main.txt unrelated; ls"),
        "one\nmine\nignored\nlib\nsrc\nunrelated\n"
    );
}

#[test]
fn what_a_person_moved_into_a_removed_folder_is_a_conflict() {
    let world = World::new();
    world.put("e/precious", "mine\n");
    stage(&world, "rm -r src", &[]);
    world.unsupervised("mv e src/");
    let result = world.reins(&["apply"]);
    assert!(result.status == 1 && result.stderr.contains("src/e"), "{result:?}");
    assert!(world.exists("src/e/precious"));
}

#[test]
fn a_persons_commits_and_index_entries_outlast_an_apply() {
    let world = World::new();
    stage(&world, "echo a >a; git add a; git commit -qm staged", &[]);
    world.unsupervised("echo mine >mine; git add mine");
    apply(&world, &[]);
    assert_eq!(
        world.unsupervised("git status --porcelain; git log -1 --format=%s"),
        "A  mine\nstaged\n"
    );

    stage(&world, "echo b >b; git add b; git commit -qm again", &[]);
    world.unsupervised("git commit -qm mine");
    assert_eq!(world.reins(&["apply", "--force"]).status, 1);
    let look = "git fsck --no-dangling; git status --porcelain; git log -1 --format=%s";
    assert_eq!(world.unsupervised(look), "A  b\nmine\n");
}

#[test]
fn a_live_stage_can_be_applied_again_and_again() {
    require_user_namespaces();
    let world = World::new();
    let script =
        "for text in two three; do echo $text >src/main.txt; touch /tmp/$0-$text; read go; done";
    let flag = world.scratch().join("flag");
    let mut run = world.start(&script.replace("/tmp/$0", flag.to_str().unwrap()), &["--stage"]);
    for text in ["two", "three"] {
        world.await_file(&format!("{}-{text}", flag.display()));
        apply(&world, &[]);
        assert_eq!(world.read("src/main.txt").trim(), text);
        run.send("go\n");
    }
    run.finish();
}

#[test]
fn a_workspace_whose_name_is_not_utf8_has_a_stage_too() {
    require_user_namespaces();
    World::new().unsupervised(
        "mkdir ~/$'caf\\xe9'; cd $_; reins exec --stage -- touch a; reins apply; test -e a",
    );
}

#[test]
fn undo_needs_no_room_for_a_second_copy() {
    require_user_namespaces();
    let script = "mkdir ~/small; unshare -Urm bash -ec 'mount -t tmpfs -o size=30m none ~/small; cd ~/small
        mkdir w; cd w; export XDG_STATE_HOME=~/small/state; head -c 20M /dev/urandom >large; cp large ~
        reins exec -- rm large; reins undo; cmp large ~/large; reins verify
        reins undo --redo; reins undo; cmp large ~/large; rm large
        reins exec -- sh -c \"head -c 20M /dev/urandom >runaway\"; reins undo; du -sm ~/small | cut -f1'";
    assert!(World::new().unsupervised(script).ends_with("\n1\n"));
}

#[test]
fn a_folder_can_be_renamed_and_the_repository_cloned() {
    let set_up = "mkdir -p src/deep/locked; echo a >src/deep/locked/a; ln -s main.txt src/link
        git add .; git commit -qm more; chmod 555 src/deep/locked";
    let script = "touch src/deep/new; git mv src lib; git clone -q . copy; rm -rf copy/.git";
    for flags in [&[][..], &["--isolate"]] {
        let direct = World::new();
        let world = World::new();
        direct.unsupervised(&format!("{set_up}; {script}"));
        world.unsupervised(set_up);
        stage(&world, script, flags);
        apply(&world, &[]);
        let look = "git status --porcelain; find * -printf '%p %y %m\\n' | sort; chmod -R u+w .";
        assert_eq!(world.unsupervised(look), direct.unsupervised(look));
    }
}

#[test]
fn what_the_kernel_forbids_is_explained() {
    require_user_namespaces();
    let world = World::new();
    let script = "mkdir volume; unshare -Urm sh -c 'mount -t tmpfs none volume
        unshare -U --map-user=1 --map-group=1 reins exec --stage -- true; echo $?' 2>&1";
    let output = world.unsupervised(script);
    assert!(output.contains("volume is a mount inside") && output.ends_with("125\n"), "{output}");

    world.unsupervised("ln src/main.txt twin");
    let result = world.supervised("echo more >>twin", &["--stage"]);
    assert!(result.stderr.contains("does not reach its other hard links"), "{result:?}");
}

#[test]
fn a_folders_mode_is_applied_only_if_the_run_set_it() {
    let world = World::new();
    world.unsupervised("mkdir other");
    stage(&world, "echo new >src/new; chmod 750 other", &[]);
    world.unsupervised("chmod 700 src; touch other/mine");
    apply(&world, &[]);
    assert_eq!(world.unsupervised("stat -c %a src other; cat src/new"), "700\n750\nnew\n");
}

#[test]
fn a_file_that_someone_removed_is_a_conflict_however_the_run_saved_it() {
    for script in ["sed -i s/one/two/ src/main.txt", "rm src/main.txt; echo two >src/main.txt"] {
        let world = World::new();
        stage(&world, &format!("{script}; echo a >src/new; sed -i s/a/b/ src/new"), &[]);
        world.unsupervised("sleep 0.02; git mv src/main.txt moved");
        let result = world.reins(&["apply"]);
        assert!(result.stderr.contains("src/main.txt has changed"), "{script}: {result:?}");
        assert!(!result.stderr.contains("src/new") && !world.exists("src/main.txt"), "{result:?}");
    }
}

#[test]
fn applying_the_old_name_of_a_move_moves_the_file() {
    let world = World::new();
    stage(&world, "mv src/main.txt moved; echo more >>moved; touch other", &[]);
    apply(&world, &["src/main.txt"]);
    assert_eq!(world.unsupervised("git status --porcelain"), " D src/main.txt\n?? moved\n");
}

#[test]
fn a_staged_commit_outlasts_gc_and_is_named_if_its_branch_has_moved() {
    let commit = "echo two >>src/main.txt; git commit -qam staged";
    let world = World::new();
    stage(&world, commit, &[]);
    world.unsupervised("sleep 0.02; git gc -q");
    apply(&world, &[]);
    let look = "git fsck; git status --porcelain; git log -1 --format=%s; git reflog main | wc -l";
    assert_eq!(world.unsupervised(look), "staged\n2\n");

    stage(&world, commit, &[]);
    world.unsupervised("sleep 0.02; git commit -q --allow-empty -m mine; git gc -q");
    assert_eq!(world.reins(&["apply"]).status, 1);
    let forced = world.reins(&["apply", "--force"]).stderr;
    let merge = forced.split('`').find(|part| part.starts_with("git merge")).unwrap();
    world.unsupervised(merge);
    assert_eq!(world.unsupervised("git log --format=%s | grep -c 'mine\\|staged'"), "3\n");
}

#[test]
fn a_reset_is_a_conflict_though_no_log_tells_of_it() {
    let world = World::new();
    world.unsupervised("git commit -q --allow-empty -m second");
    stage(&world, "git commit -q --allow-empty -m staged", &[]);
    world.unsupervised(
        "sleep 0.02; git reset -q --hard HEAD~
        git reflog expire --expire-unreachable=now --all; git gc -q --prune=now",
    );
    assert_eq!(world.reins(&["apply"]).status, 1);
    assert_eq!(world.unsupervised("git fsck; git log --format=%s"), "init\n");
}

#[test]
fn work_that_is_staged_after_an_applys_plan_is_kept() {
    require_user_namespaces();
    let world = World::new();
    let ready = world.scratch().join("ready").display().to_string();
    let script = format!("echo 1 >first; touch {ready}; read go; echo 2 >second");
    let mut run = world.start(&script, &["--stage"]);
    world.await_file(&ready);
    let id = world.rows(&["runs"])[0]["id"].as_str().unwrap().to_owned();

    // The command cannot be stopped between its plan and its work, so this takes the same steps.
    let runs = reins_store::Runs::new(world.path("~/.local/state/reins"));
    let changes = runs.find(&id).unwrap().changes().unwrap();
    let request = reins_store::ApplyRequest::default();
    let plan = changes.plan_apply(&request).unwrap();
    run.send("go\n");
    run.finish();
    changes.apply(&request, plan).unwrap();

    assert!(world.exists("first") && !world.exists("second"));
    world.unsupervised("grep -qx 2 ~/.local/state/reins/runs/*/stage/upper-0/second");
}

#[test]
fn two_stages_that_each_commit_are_joined_by_the_advice() {
    let world = World::new();
    let commit = |name| format!("echo {name} >{name}; git add {name}; git commit -qm {name}");
    let [first, second] = ["a", "b"].map(|name| stage(&world, &commit(name), &[]));
    apply(&world, &["--run", &first]);
    let forced = world.reins(&["apply", "--force", "--run", &second]).stderr;
    let merge = forced.split('`').find(|part| part.starts_with("git merge")).unwrap();
    world.unsupervised(merge);
    assert_eq!(world.unsupervised("git status --porcelain; git show HEAD:a HEAD:b"), "a\nb\n");
}

#[test]
fn a_new_branch_applies_after_a_commit_on_another() {
    let world = World::new();
    let script =
        "git checkout -qb side; echo a >a; git add a; git commit -qm side; git checkout -q main";
    stage(&world, script, &[]);
    world.unsupervised("sleep 0.02; echo mine >mine; git add mine; git commit -qm mine");
    apply(&world, &[]);
    let look = "git fsck; git status --porcelain; git log -1 --format=%s; git show side:a";
    assert_eq!(world.unsupervised(look), "mine\na\n");
}

#[test]
fn a_resumed_stage_applies_over_what_was_applied_from_it() {
    let world = World::new();
    let first = stage(&world, "echo two >>src/main.txt; touch other", &[]);
    apply(&world, &["src"]);
    stage(&world, "echo three >>src/main.txt", &["--resume", &first]);
    apply(&world, &[]);
    assert_eq!(world.read("src/main.txt"), "one\ntwo\nthree\n");
}

#[test]
fn one_file_of_git_brings_the_rest_with_it() {
    let world = World::new();
    stage(&world, "echo second >src/main.txt; git commit -qam staged", &[]);
    apply(&world, &[".git/refs/heads/main"]);
    let look = "git fsck; git log -1 --format=%s; git status --porcelain";
    assert_eq!(world.unsupervised(look), "staged\n M src/main.txt\n");
}

#[test]
fn a_file_that_was_renamed_and_edited_is_one_change() {
    let world = World::new();
    stage(&world, "mv src/main.txt moved; echo more >>moved", &[]);
    assert!(world.reins(&["diff", "--stat"]).stdout.contains("src/main.txt => moved"));
}

#[test]
fn a_stage_whose_log_is_gone_still_finds_its_conflicts() {
    let world = World::new();
    stage(&world, "sed -i s/one/two/ src/main.txt", &[]);
    world.unsupervised("sleep 0.02; rm src/main.txt ~/.local/state/reins/runs/*/audit.jsonl");
    assert!(world.reins(&["apply"]).status == 1 && !world.exists("src/main.txt"));
}

#[test]
fn an_apply_that_is_killed_at_any_moment_goes_on() {
    let set_up = "mkdir -p d/e f; for n in {1..60}; do echo $n >d/e/$n; ln d/e/$n f/$n; done";
    let script = "rm -r d; for n in {1..60}; do sed -i s/$/x/ f/$n; done; mv src d; touch src";
    let direct = World::new();
    direct.unsupervised(&format!("{set_up}; {script}"));
    for first_sign in ["d/e/55", "d/e/3", "d/e"] {
        let world = World::new();
        world.unsupervised(set_up);
        stage(&world, script, &[]);
        let applying = world.spawn(&["reins", "apply"]);
        until("apply to get there", || (!world.exists(first_sign)).then_some(()));
        drop(applying);
        let result = world.reins(&["apply"]);
        assert!(result.status == 0 || result.stderr.contains("has no stage"), "{result:?}");
        let look = "find * -printf '%p %y\\n' | sort; cat f/*";
        assert_eq!(world.unsupervised(look), direct.unsupervised(look), "{first_sign}");
    }
}

#[test]
fn a_hard_linked_file_stays_whole_on_a_full_disk() {
    require_user_namespaces();
    for size in ["100K", "3M"] {
        let script = format!(
            "mkdir ~/small; unshare -Urm bash -ec 'mount -t tmpfs -o size=4m none ~/small; cd ~/small
            mkdir w; cd w; head -c {size} /dev/urandom >a; ln a b; cp a ~/old
            reins exec -- sh -c \"echo new >a\"; cat /dev/zero >../filler || true
            reins undo || cat a; rm ../filler; reins undo; cmp b ~/old'"
        );
        assert_eq!(World::new().unsupervised(&script), "new\n", "{size}");
    }
}

#[test]
fn a_stage_is_removed_only_after_a_flush() {
    require("strace");
    let world = World::new();
    stage(&world, "echo two >src/main.txt", &[]);
    let calls = world.unsupervised("strace -fe syncfs,unlink,unlinkat reins apply 2>&1");
    assert!(calls.find("syncfs(").unwrap() < calls.find("stage.json").unwrap(), "{calls}");
}

#[test]
fn history_is_flushed_at_a_checkpoint() {
    require("strace");
    let script = "echo two >src/main.txt; reins checkpoint; rm .gitignore";
    let trace = format!(
        "strace -fye fdatasync,unlinkat -b execve reins exec --backend notify -- sh -c '{script}' 2>&1"
    );
    let calls = World::new().unsupervised(&trace);
    let (before, _) = calls.split_once(".gitignore").unwrap();
    assert!(before.contains("/pack-") && before.contains("journal.jsonl"), "{calls}");
}

#[test]
fn an_added_folder_is_staged_too() {
    let world = World::new();
    world.put("~/lib/a", "old\n");
    world.assert_no_questions_with("echo new >../lib/a", &["--stage", "--add-dir", "../lib"]);
    assert_eq!(world.read("~/lib/a"), "old\n");
    let applied = world.reins(&["apply"]);
    assert!(!applied.stderr.contains("look at"), "{applied:?}");
    assert_eq!(world.read("~/lib/a"), "new\n");
}

#[test]
fn a_clone_has_the_same_changes_and_goes_its_own_way() {
    let direct = World::new();
    let world = World::new();
    direct.unsupervised(&format!("{FILES}; {CHANGES}; echo second >>swapped/f"));
    world.unsupervised(FILES);
    let first = stage(&world, CHANGES, &[]);
    let cloned = world.reins(&["clone", "--name", "second"]);
    assert_eq!(cloned.status, 0, "{cloned:?}");
    let diff = |run: &str| world.reins(&["diff", "--run", run]).stdout;
    let shared = diff(&first);
    assert_eq!(diff(cloned.stdout.trim()), shared);
    assert_eq!(world.reins(&["verify", "--run", "second"]).status, 0);

    stage(&world, "echo second >>swapped/f", &["--resume", "second"]);
    assert_eq!(diff(&first), shared);
    apply(&world, &[]);
    assert_eq!(world.snapshot_without_times(), direct.snapshot_without_times());
    let other_way = world.reins(&["apply", "--run", &first]);
    assert!(other_way.status == 1 && other_way.stderr.contains("swapped/f"), "{other_way:?}");
}

#[test]
fn a_resumed_run_keeps_its_name_and_is_committed_under_its_prompt() {
    let world = World::new();
    stage(&world, "touch a", &["--name=first"]);
    stage(&world, "reins checkpoint 'Add files'; touch b", &["--resume=first", "--name=first"]);
    apply(&world, &["--run=first", "--commit"]);
    assert_eq!(world.unsupervised("git show --format=%s --name-only"), "Add files\n\na\nb\n");
}

#[test]
fn a_stage_that_committed_its_own_work_gets_no_empty_commit() {
    let world = World::new();
    stage(&world, "touch a; git add a; git commit -qm inside", &[]);
    apply(&world, &["--commit"]);
    assert_eq!(world.unsupervised("git status --short; git log --format=%s"), "inside\ninit\n");
}

#[test]
fn a_live_stage_is_cloned_and_a_restart_goes_on_from_it() {
    require_user_namespaces();
    let world = World::new();
    let script = "echo start >>starts; exec sleep 99";
    world.reins(&["exec", "--detach", "--stage", "--name=dev", "--", "sh", "-c", script]);
    let starts = |run| world.reins(&["diff", "--run", run]).stdout.matches("+start").count();
    until("the first start", || (starts("dev") == 1).then_some(()));
    assert_eq!(world.reins(&["clone", "dev", "--name=copy"]).status, 0);
    assert_eq!(world.reins(&["restart", "dev"]).status, 0);
    until("the second start", || (starts("dev") == 2).then_some(()));
    assert_eq!(starts("copy"), 1);
    assert_eq!(world.reins(&["stop", "--run=dev"]).status, 0);
    assert!(!world.exists("starts"));
}
