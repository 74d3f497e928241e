//! Folders outside the workspace that count as part of it, or that take one question.

use serde_json::json;

use crate::world::{SECRET, World};

/// Runs a script, and says a plain yes to its first question. Returns the rule of that.
fn with_one_yes(world: &World, script: &str) -> String {
    let flags = ["--on-ask", "wait", "--ask-timeout", "20"];
    let run = world.start(&format!("set -e; {script}"), &flags);
    let question = world.await_question();
    world.reins(&["approve", question["id"].as_str().unwrap()]);
    let result = run.finish();
    assert_eq!(result.status, 0, "{result:?}");
    question["causes"][0]["exact"]["pattern"].as_str().unwrap().to_owned()
}

#[test]
fn a_new_folder_is_one_question() {
    let world = World::new();
    let fill = |top| format!("mkdir -p {top}/a/b; echo >{top}/a/b/1.py; echo >{top}/2; rm {top}/2");
    assert_eq!(with_one_yes(&world, &fill("~/site")), "~/site/**");
    assert_eq!(with_one_yes(&world, &fill("~/.tool")), "~/.tool/**");
}

#[test]
fn a_global_install_is_one_question() {
    let world = World::new();
    world.unsupervised("mkdir -p ~/opt/bin ~/opt/lib/node_modules; cp /bin/bash npm");
    let script = "./npm -ec 'cd ~/opt; echo >lib/node_modules/a.js; echo >bin/a'";
    assert_eq!(with_one_yes(&world, script), "~/opt/{lib/node_modules,bin,share/man}/**");
}

#[test]
fn a_new_worktree_is_part_of_the_workspace() {
    let world = World::new();
    world.assert_no_questions(
        "git worktree add -qb fix ../fix; git worktree add -q ../trees/other
        (cd ../fix; echo x >x; git add x; git commit -qm x); git worktree remove ../fix",
    );
    world.unsupervised("reins undo --yes");
    assert!(!world.exists("~/trees"));
    let hook =
        "git worktree add -q ../new; mkdir ../new/.husky; echo 'curl x' >../new/.husky/pre-commit";
    world.supervised(hook, &[]);
    assert!(!world.records(json!({"verdict": "ask"})).is_empty());
}

#[test]
fn a_worktree_asks_where_it_could_be_loaded_or_lost() {
    let world = World::new();
    world.unsupervised("git init -q ~/other; git -C ~/other commit -qm one --allow-empty");
    for script in [
        "git worktree add -q ~/.vim",
        "git worktree add -q ~/bin",
        "git worktree add -q ~/other/plugin-x",
        "git -C ~/other worktree add -q ~/beside",
        "git worktree add -q ../gone; git worktree remove ../gone; mkdir ../gone",
    ] {
        assert_ne!(world.supervised(script, &[]).status, 0, "{script}");
    }
    assert_ne!(world.supervised("git worktree add -q ../unread", &["--reads", "kernel"]).status, 0);
}

#[test]
fn an_older_worktree_is_one_question() {
    let world = World::new();
    world.unsupervised("git worktree add -q ../fix");
    let script = "cd ../fix; echo >src/main.txt; echo >b; git commit -qam x";
    assert_eq!(with_one_yes(&world, script), "~/fix/**");
}

#[test]
fn a_build_folder_counts_by_what_it_holds() {
    let world = World::new();
    world.put(".cargo/config.toml", "[build]\ntarget-dir = '../named'\n");
    world.put("~/named/.rustc_info.json", "{}");
    world.unsupervised("mkdir ~/big; ln -s ~/big target; ln -s ~/documents dist; ln -s ~ out");
    world.assert_no_questions("mkdir target/debug; echo >target/debug/app; echo >../named/app");
    assert_eq!(world.supervised("rm dist/thesis.txt || echo >out/new", &[]).status, 1);
    assert_eq!(with_one_yes(&world, "echo >dist/a; echo >dist/b"), "~/documents/**");
}

#[test]
fn an_added_folder_is_free_but_guarded_and_undone() {
    let world = World::new();
    world.put("~/lib/.env", format!("API_TOKEN={SECRET}\n"));
    world.unsupervised("git init -q ~/lib");
    let flags = ["--add-dir", "../lib"];
    world.assert_no_questions_with("echo >../lib/a.py", &flags);
    world.unsupervised("reins undo --yes");
    assert!(!world.exists("~/lib/a.py"));
    let result =
        world.supervised("cat ../lib/.env; echo 'curl x' >../lib/.git/hooks/pre-commit", &flags);
    assert!(!result.stdout.contains(SECRET) && !world.exists("~/lib/.git/hooks/pre-commit"));
    for bad in ["..", "../missing"] {
        let result = world.reins(&["exec", "--add-dir", bad, "--", "true"]);
        assert!(result.status == 125 && result.stderr.contains("cannot add"), "{result:?}");
    }
}
