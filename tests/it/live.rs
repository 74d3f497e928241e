//! What a live run does for undo: older files in scratch, open files, effects and views.

use serde_json::json;

use crate::world::{SECRET, World, python};

fn undo(world: &World, flags: &[&str]) {
    let result = world.reins(&[&["undo", "--yes"], flags].concat());
    assert_eq!(result.status, 0, "{result:?}");
}

#[test]
fn what_was_in_scratch_before_the_run_comes_back() {
    let rmtree = python("import shutil; shutil.rmtree('old')");
    for script in [
        "rm -r old",
        "rm -r old; mkdir old; echo new >old/notes",
        "echo new >old/notes",
        "sed -i s/only/no/ old/notes",
        "mv old moved; rm -r moved",
        "mkdir own; mv old own; mv own own2; rm -r own2",
        "ln old/notes link; echo new >link",
        "mv old/notes ~/project; rm ~/project/notes",
        &rmtree,
    ] {
        for folder in ["../../scratch", "~/.cache", "~/.npm", "~/.codex/sessions"] {
            let world = World::new();
            world.scratch();
            world.unsupervised(&format!(
                "mkdir -p {folder}/old; echo only copy >{folder}/old/notes"
            ));
            world.assert_no_questions_with(
                &format!("cd {folder}; {script}"),
                &["--profile", "codex"],
            );
            undo(&world, &[]);
            let found = world.unsupervised(&format!("cat {folder}/old/notes"));
            assert_eq!(found, "only copy\n", "{folder}: {script}");
        }
    }
}

#[test]
fn temporary_files_and_a_tools_own_cache_are_not_saved() {
    let world = World::new();
    world.put("~/.cache/trainer/index", "old");
    world.put("trainer.py", "import os; os.remove(os.path.expanduser('~/.cache/trainer/index'))");
    let lock = world.scratch().join("lock");
    world.put(lock.to_str().unwrap(), "");
    let script = "python3 trainer.py; cd ../../scratch; echo 1 >lock; echo 2 >lock
        mkdir d; echo 1 >d/a; echo 2 >d/a; mv d e; rm -r e; echo 1 >f; mv f g; rm g";
    let result = world.supervised(script, &[]);
    assert_eq!((result.status, &*result.stderr), (0, ""));
    assert!(world.records(json!({"action": "delete"})).is_empty());
}

#[test]
fn a_diff_shows_no_secret_of_a_file_that_had_no_masked_copy() {
    let world = World::new();
    world.put(".env", format!("API_TOKEN={SECRET}\n{}", "A=1\n".repeat(300_000)));
    world.put("~/.codex/auth.json", format!(r#"{{"access_token": "{SECRET}"}}"#));
    world.supervised("rm .env ~/.codex/auth.json", &["--profile", "codex"]);
    let shown = world.reins(&["diff", "--all"]).stdout;
    assert!(shown.contains(".env") && shown.contains("auth.json") && !shown.contains(SECRET));
}

#[test]
fn undo_puts_back_no_login_that_the_agent_has_renewed() {
    let world = World::new();
    world.put("~/.codex/mcp-auth.json", "old");
    world.put(
        "agent.py",
        "import os; open(os.path.expanduser('~/.codex/mcp-auth.json'), 'w').write('new')",
    );
    world.reins(&["exec", "--profile", "codex", "--", "python3", "agent.py"]);
    world.reins(&["undo", "--yes"]);
    assert_eq!(world.read("~/.codex/mcp-auth.json"), "new");
}

#[test]
fn a_push_is_an_effect_unless_it_fails() {
    let world = World::new();
    world.scratch();
    world.unsupervised("git init -q --bare ../../scratch/remote.git");
    let script = "git remote add origin ../../scratch/remote.git
        git push -qn origin main; timeout 60 git -C . push -q origin main; git push -q nowhere main; true";
    world.supervised(script, &[]);
    let effects = world.records(json!({"action": "effect", "change": "push"}));
    assert_eq!(effects[0]["target"], "git -C . push -q origin main");
    // Before Linux 6.15, nothing tells how another's child has ended.
    let exits = world.records(json!({"action": "exit"}));
    if !exits.is_empty() {
        assert_eq!(effects.len(), 1, "{effects:?}");
        assert_eq!(exits.iter().filter(|exit| exit["status"] != 0).count(), 1, "{exits:?}");
    }
}
