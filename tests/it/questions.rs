//! Questions that are answered from outside the run.

use serde_json::json;

use crate::world::{SECRET, World, python, until};

const WAIT: &[&str] = &["--on-ask", "wait"];

fn answer(world: &World, command: &str, more: &[&str]) {
    let question = world.await_question();
    assert_eq!(
        world.reins(&[&[command, question["id"].as_str().unwrap()], more].concat()).status,
        0
    );
}

#[test]
fn only_the_caller_waits_and_identical_questions_are_one() {
    let world = World::new();
    let run = world.start(
        "for n in 1 2 3; do (echo $n >>~/documents/thesis.txt) & done; echo >meanwhile; wait",
        WAIT,
    );
    world.await_file("meanwhile");
    until("three callers", || (world.await_question()["waiting"] == 3).then_some(()));
    assert_eq!(world.rows(&["pending"]).len(), 1);
    answer(&world, "approve", &[]);
    run.finish();
    assert_eq!(world.read("~/documents/thesis.txt").lines().count(), 4);
    assert!(
        world.records(json!({"answer": "approved"}))[0]["answered_by"]
            .as_str()
            .unwrap()
            .starts_with("reins approve (pid")
    );
}

#[test]
fn once_is_once() {
    let world = World::new();
    let run = world.start(
        "echo 1 >>~/documents/thesis.txt; echo >between; echo 2 >>~/documents/thesis.txt",
        WAIT,
    );
    answer(&world, "approve", &[]);
    world.await_file("between");
    answer(&world, "deny", &[]);
    assert_eq!(run.finish().status, 1);
    assert_eq!(world.read("~/documents/thesis.txt"), "years of work\n1\n");
}

#[test]
fn a_widened_answer_settles_a_flood() {
    let world = World::new();
    let run = world.start(
        "for n in $(seq 30); do (echo >~/documents/$n) & done; wait; echo >~/documents/later",
        WAIT,
    );
    until("the flood", || (world.rows(&["pending"]).len() == 30).then_some(()));
    assert!(world.reins(&["pending"]).stdout.contains("and 29 more like it"));
    answer(&world, "approve", &["--widen", "--for", "run"]);
    assert_eq!(run.finish().status, 0);
    assert_eq!(world.path("~/documents").read_dir().unwrap().count(), 32);
}

#[test]
fn one_answer_covers_a_push_to_a_bare_repository() {
    let world = World::new();
    world.unsupervised("git init -q --bare -b main ~/origin.git");
    let run = world.start("git push -q ~/origin.git main", WAIT);
    world.await_question();
    assert!(world.reins(&["pending"]).stdout.contains("covers all of write:~/origin.git/**"));
    answer(&world, "approve", &["--for", "run"]);
    assert_eq!(run.finish().status, 0);
    assert_eq!(world.unsupervised("git -C ~/origin.git log --format=%s"), "init\n");
}

#[test]
fn a_retry_loop_does_not_ask_again() {
    let world = World::new();
    let run = world.start("for n in $(seq 50); do echo >~/new; done", WAIT);
    answer(&world, "deny", &[]);
    assert!(run.finish().stderr.contains("a person said no"));
}

#[test]
fn always_is_stored_listed_and_removed() {
    let world = World::new();
    let run = world.start("echo >~/'a*\"b'", WAIT);
    answer(&world, "approve", &["--for", "always"]);
    run.finish();
    assert_eq!(world.supervised("echo >~/'a*\"b'", &[]).status, 0);
    assert_eq!(world.supervised("echo >~/'ax\"b'", &[]).status, 1);
    assert!(world.reins(&["answers"]).stdout.contains("1  allow write:~/a"));
    world.unsupervised("reins answers --remove 1");
    assert_eq!(world.supervised("echo >~/'a*\"b'", &[]).status, 1);
}

#[test]
fn kill_ends_the_run_and_time_ends_a_question() {
    let world = World::new();
    let run = world.start("echo >~/new; sleep 600", WAIT);
    answer(&world, "deny", &["--kill"]);
    assert_eq!(run.finish().status, 137);
    assert_eq!(
        world.supervised("echo >~/new", &["--on-ask", "wait", "--ask-timeout", "0.2"]).status,
        1
    );
    assert_eq!(world.records(json!({"answer": "expired"})).len(), 1);
    assert_eq!(world.reins(&["approve", "nothing-1"]).status, 1);
}

#[test]
fn a_killed_caller_takes_its_question_with_it() {
    let world = World::new();
    let mut run = world.start("(echo >~/new) & read go; kill -9 $!; read go", WAIT);
    world.await_question();
    run.send("go\n");
    until("the question to go", || world.rows(&["pending"]).is_empty().then_some(()));
}

#[test]
fn a_caller_that_handles_signals_keeps_its_question() {
    let world = World::new();
    let source = "import os, signal
signal.signal(signal.SIGALRM, lambda *_: os.mkdir(f'tick{len(os.listdir())}')); signal.setitimer(0, 0.2, 0.2)
open('../new', 'w'); signal.setitimer(0, 0)";
    let run = world.start(&python(source), WAIT);
    let id = world.await_question()["id"].clone();
    world.await_file("tick6");
    assert_eq!(world.await_question()["id"], id);
    answer(&world, "approve", &[]);
    assert_eq!(run.finish().status, 0);
}

#[test]
fn notify_command_gets_the_question() {
    let world = World::new();
    let run = world.start(
        "echo >~/'$(touch owned)'",
        &[&world.policy("notify_command: cat >~/told.part; mv ~/told.part ~/told\n")],
    );
    world.await_file("~/told");
    let told: serde_json::Value = serde_json::from_str(&world.read("~/told")).unwrap();
    assert_eq!(told["target"], json!(world.path("~/$(touch owned)")));
    world.reins(&["approve", told["id"].as_str().unwrap()]);
    assert_eq!(run.finish().status, 0);
}

#[test]
fn the_desktop_is_told() {
    let mut world = World::new();
    world.put(
        "~/bin/notify-send",
        "#!/bin/sh\necho \"$4\" >~/shown.part; mv ~/shown.part ~/shown\n",
    );
    world.unsupervised("chmod +x ~/bin/notify-send");
    world.set_env("DBUS_SESSION_BUS_ADDRESS", "disabled:");
    let _run = world.spawn(&[
        "bash",
        "-c",
        "PATH=~/bin:$PATH exec reins exec --on-ask wait -- touch ~/'<b>'",
    ]);
    world.await_file("~/shown");
    assert!(world.read("~/shown").ends_with("/&lt;b>\n"));
}

#[test]
fn a_local_service_is_named() {
    let world = World::new();
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let source = "import socket, sys
server = socket.create_server(('127.0.0.1', int(sys.argv[1]))); open('ready', 'w'); input()";
    let server = world.spawn(&["python3", "-c", source, &port.to_string()]);
    world.await_file("ready");
    let result = world.supervised(&format!("echo >/dev/tcp/127.0.0.1/{port}"), &[]);
    let named = format!("(probably python3, process {})", server.pid().as_raw_nonzero());
    assert!(result.stderr.contains(&named), "{result:?}");
}

#[test]
fn a_registry_asks_after_a_secret_and_says_so() {
    let world = World::new();
    let registry = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let port = registry.local_addr().unwrap().port();
    world.put("~/.npmrc", format!("registry=http://127.0.0.1:{port}/\n"));
    world.put(".env", format!("API_TOKEN={SECRET}\n"));
    let script = format!(". ./.env; echo >/dev/tcp/127.0.0.1/{port}");
    let result = world.supervised(&script, &["--allow", "read:.env"]);
    assert!(result.stderr.contains("but this run has read a real secret"), "{result:?}");
}
