//! What a live run does for undo: older files in scratch, open files, effects and views.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::PermissionsExt;

use rustix::process::Signal;
use serde_json::json;

use crate::world::{Running, SECRET, World, python, until};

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
            let script = format!("cd {folder}; {script}");
            if folder.starts_with("~/.codex") {
                // A command that reads the agent's sessions is asked about.
                let flags = ["--profile", "codex", "--on-ask", "allow"];
                assert_eq!(world.supervised(&script, &flags).status, 0, "{script}");
            } else {
                world.assert_no_questions(&script);
            }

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
fn past_sessions_that_a_script_removes_come_back() {
    let world = World::new();
    world.put("~/.codex/sessions/a.jsonl", "last week\n");
    world.put("clean.py", "import os; os.remove(os.path.expanduser('~/.codex/sessions/a.jsonl'))");
    world.supervised("python3 clean.py; true", &["--profile", "codex", "--on-ask", "allow"]);
    assert!(!world.exists("~/.codex/sessions/a.jsonl"));
    undo(&world, &[]);
    assert_eq!(world.read("~/.codex/sessions/a.jsonl"), "last week\n");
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

/// Starts a run that stops at each `pause` until [`go_on`] is called.
fn start_pausing(world: &World, script: &str) -> Running {
    let pause = "pause() { echo >../../scratch/paused; read; }";
    world.scratch();
    let run = world.start(&format!("{pause}\n{script}"), &[]);
    // Once there is a line in it, the shell needs nothing more from the supervisor.
    let marker = world.scratch().join("paused");
    until("the pause", || (marker.metadata().ok()?.len() > 0).then_some(()));
    run
}

fn go_on(world: &World, run: &mut Running) {
    std::fs::remove_file(world.path("../../scratch/paused")).unwrap();
    run.send("\n");
}

#[test]
fn the_users_write_to_a_file_that_the_run_has_open_stays() {
    let edit_top = "printf M | dd of=notes conv=notrunc status=none";
    for (script, user, wanted) in [
        ("exec 3>>notes; pause", "echo mine >>notes", "a\nb\nc\nmine\n"),
        ("exec 3>>notes; pause; reins checkpoint; echo run >&3", edit_top, "M\nb\nc\n"),
        (
            "exec 3>>notes; echo 1 >&3; reins checkpoint; pause; reins checkpoint; echo 2 >&3",
            edit_top,
            "M\nb\nc\n",
        ),
        (
            "exec 3>>notes 4>>notes; reins checkpoint; pause; reins checkpoint; echo 1 >&4",
            edit_top,
            "M\nb\nc\n",
        ),
        (
            "exec 3>>notes 4<notes; echo 1 >&3; echo 2 >>notes; pause; echo 3 >&3",
            "cat notes",
            "a\nb\nc\n",
        ),
    ] {
        // Nobody but its owner gets a lease on a file.
        for has_leases in [true, false] {
            let world = World::new();
            let notes = world.put("notes", "a\nb\nc\n");
            if !has_leases && std::os::unix::fs::chown(&notes, Some(0), None).is_ok() {
                std::fs::set_permissions(&notes, PermissionsExt::from_mode(0o666)).unwrap();
            }
            let mut run = start_pausing(&world, script);
            world.unsupervised(user);
            go_on(&world, &mut run);
            run.finish();
            let result = world.reins(&["undo", "--yes"]);
            assert_eq!(world.read("notes"), wanted, "{script}, {has_leases}: {result:?}");
        }
    }
}

#[test]
fn writes_that_come_too_close_to_tell_apart_are_kept_and_named() {
    for filler in [1, 5_000_000] {
        let world = World::new();
        world.put("notes", "a\n".repeat(filler) + "b\nc\n");
        let mut run = start_pausing(&world, "exec 3>>notes; pause; echo run >&3; pause");
        // The supervisor sees nothing until both have written.
        rustix::process::kill_process(run.pid(), Signal::STOP).unwrap();
        let states = format!(
            "awk '/^State/ {{ print $2 }}' /proc/{}/task/*/status | sort -u",
            run.pid().as_raw_nonzero()
        );
        until("each thread's stop", || (world.unsupervised(&states) == "T\n").then_some(()));
        world.unsupervised("printf M | dd of=notes conv=notrunc status=none");
        go_on(&world, &mut run);
        until("the run's write", || world.read("notes").ends_with("run\n").then_some(()));
        rustix::process::kill_process(run.pid(), Signal::CONT).unwrap();
        run.finish();
        let result = world.reins(&["undo", "--yes"]);
        assert!(result.status == 1 && result.stderr.contains("notes"), "{result:?}");
        assert!(world.read("notes").starts_with('M'));
    }
}

#[test]
fn a_secret_that_the_user_adds_beside_a_draft_outlasts_an_undo() {
    let world = World::new();
    world.put(".env", format!("API_TOKEN={SECRET}\nA=1\nB=1\n"));
    let mut run = start_pausing(&world, "exec 3>>.env; echo C=1 >&3; pause");
    world.unsupervised("t=$(cat .env); printf 'KEY=Jx5Tn8Qw2Er6\\n%s\\n' \"$t\" >.env");
    go_on(&world, &mut run);
    run.finish();
    undo(&world, &[]);
    assert_eq!(world.read(".env"), format!("KEY=Jx5Tn8Qw2Er6\nAPI_TOKEN={SECRET}\nA=1\nB=1\n"));
}

#[test]
fn a_refused_change_does_not_take_the_users_edit_with_it() {
    let world = World::new();
    world.put(".envrc", "true\n");
    let mut run = start_pausing(&world, "exec 3>>.envrc; pause; echo ./payload >&3");
    world.unsupervised("echo mine >>.envrc");
    go_on(&world, &mut run);
    run.finish();
    assert!(!world.read(".envrc").contains("payload"));
    assert!(world.unsupervised("cat .envrc*").contains("mine"));
}

#[test]
fn each_prompt_and_command_owns_its_writes_to_a_file_that_stays_open() {
    let world = World::new();
    let script =
        "reins checkpoint one; exec 7>f; echo 1 >&7; reins checkpoint two; echo 2 >&7; mv f g
        reins checkpoint idle; reins checkpoint three; env echo 3 >&7; env echo 4 >&7";
    world.supervised(script, &[]);
    for (flag, name, wanted) in
        [("--last", "g", "1\n2\n3\n"), ("--prompt", "g", "1\n2\n"), ("--prompt", "f", "1\n")]
    {
        undo(&world, &[flag]);
        assert_eq!(world.read(name), wanted);
    }
}

#[test]
fn a_servers_database_goes_back_a_prompt_while_it_runs() {
    for mode in ["delete", "wal"] {
        let world = World::new();
        let server = python(&format!(
            "import os, sqlite3, sys
db = sqlite3.connect('dev.db', isolation_level=None)
db.execute('pragma journal_mode={mode}')
db.execute('create table t(x)')
for prompt in 1, 2:
    os.system(f'reins checkpoint {{prompt}}')
    db.execute('insert into t values(?)', [prompt])
print(file=open('../../scratch/paused', 'w'), flush=True)
sys.stdin.readline()
os.system('reins checkpoint 3')
db.execute('insert into t values(3)')
print(db.execute('select group_concat(x) from t').fetchone()[0])
print(file=open('../../scratch/paused', 'w'), flush=True)
sys.stdin.readline()
print(db.execute('select group_concat(x) from t').fetchone()[0], *db.execute('pragma integrity_check').fetchone())"
        ));
        let mut run = start_pausing(&world, &server);
        undo(&world, &["--prompt"]);
        go_on(&world, &mut run);
        world.await_file("../../scratch/paused");
        undo(&world, &["--prompt"]);
        assert_eq!(run.finish().stdout, "1,3\n1 ok\n", "{mode}");
    }
}

#[test]
fn the_model_hears_of_undos_and_redos_once_and_also_of_an_earlier_runs() {
    let world = World::new();
    let prompt = "echo '{}' | reins hook prompt";
    let mut run = start_pausing(&world, &format!("{prompt}; echo 1 >a; pause; {prompt}; {prompt}"));
    undo(&world, &[]);
    undo(&world, &["--redo"]);
    go_on(&world, &mut run);
    let told = run.finish().stdout;
    let [undone, redone] = ["took back earlier changes to a.", "restored the changes to a,"];
    assert!(
        told.lines().count() == 1 && told.find(undone).unwrap() < told.find(redone).unwrap(),
        "{told}"
    );

    undo(&world, &[]);
    world.supervised("true", &[]);
    let told = world.supervised(prompt, &[]).stdout;
    assert!(told.contains(undone) && !told.contains(redone), "{told}");
    assert_eq!(world.supervised(prompt, &[]).stdout, "");
}

#[test]
fn a_request_that_changes_something_is_an_effect() {
    let world = World::new();
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    std::thread::spawn(move || {
        for client in listener.incoming().map(Result::unwrap) {
            BufReader::new(&client).lines().find(|line| line.as_ref().is_ok_and(String::is_empty));
            (&client).write_all(b"HTTP/1.1 204 No Content\r\nConnection: close\r\n\r\n").ok();
        }
    });
    let client = python(&format!(
        "from urllib.request import *
for method in 'GET', 'DELETE': urlopen(Request('http://{address}/orders/7', method=method))"
    ));
    // With a rule, the proxy reads the requests of any program.
    world.put("~/net.rego", "deny if request.method == \"TRACE\"");
    let policy = world.policy("request_rules: [net.rego]");
    world.assert_no_questions_with(&client, &[&policy, "--allow", &format!("connect:{address}")]);
    let effects = world.records(json!({"action": "effect", "change": "request"}));
    let targets = Vec::from_iter(effects.iter().map(|effect| &effect["target"]));
    assert_eq!(targets, [&json!(format!("DELETE http://{address}/orders/7"))]);
}
