//! A repository's runs, and what became of each.

use super::{confirm, open, open_latest};
use crate::tools::require_user_namespaces;
use crate::world::World;

#[test]
fn prompts_are_listed_across_runs_and_undone_from_there() {
    let world = World::new();
    let script = "reins checkpoint one; echo 1 >a; reins checkpoint two; echo 2 >b";
    world.reins(&["exec", "--name", "early", "--", "sh", "-c", script]);
    world.reins(&["exec", "--", "sh", "-c", "reins checkpoint three; echo 3 >c"]);
    let (_server, mut browser) = open(&world);
    browser.expect_in(".turn h3", "3. three");
    assert!(!browser.text_of(".story").contains("2. two"));
    browser.press(".segments", "All runs");
    for prompt in ["3. three", "2. two", "1. one"] {
        browser.expect_in(".turn h3", prompt);
    }
    browser.evaluate("document.querySelectorAll('.turn:has(header button)')[1].id = 'second'");
    browser.press("#second", "Undo");
    browser.expect_in("dialog", "Run early");
    confirm(&mut browser, "Undo");
    assert_eq!(world.unsupervised("ls"), "a\nc\nsrc\n");
    browser.expect_in("#second h3", "undone");
    browser.expect_in(".run:last-child", "partly undone");

    world.reins(&["undo", "--run", "early"]);
    browser.expect_in(".run:last-child .run-top", "early\nundone");
}

#[test]
fn a_stage_is_said_to_be_resumed_or_applied_and_one_that_is_all_in_can_be_closed() {
    require_user_namespaces();
    let world = World::new();
    world.supervised("echo 1 >a", &["--stage", "--name", "first"]);
    let (_server, mut browser) = open(&world);
    browser.expect_in(".run-heading", "staged");
    world.supervised("echo 2 >b", &["--resume", "first"]);
    browser.expect_in(".run-heading .badge", "resumed");
    browser.expect_count(".actions button", 0);
    browser.press(".run-heading", "run ");

    world.reins(&["apply", "a", "b"]);
    browser.press(".actions", "Apply");
    confirm(&mut browser, "Close the stage");
    browser.expect_in(".run:first-child", "applied");
    browser.press(".actions", "Undo the run");
    confirm(&mut browser, "Undo");
    assert_eq!(world.unsupervised("ls"), "src\n");
    browser.expect_in(".run:first-child .run-top", "applied\nundone");
}

#[test]
fn an_apply_moves_no_branch_that_its_preview_left_out() {
    require_user_namespaces();
    let world = World::new();
    let script = "touch a; git add a; read; git commit -qm Late; touch ~/.cache/done; read";
    world.put("~/.cache/keep", "");
    let mut run = world.start(script, &["--stage"]);
    let (_server, mut browser) = open(&world);
    browser.expect_in(".turn", "added");
    browser.press(".actions", "Apply");
    browser.expect_in("dialog .steps", "a");
    run.send("\n");
    world.await_file("~/.cache/done");
    browser.press("dialog footer", "Apply");
    browser.expect_in("dialog", "gaining");
    assert_eq!(world.unsupervised("ls; git log --format=%s"), "src\ninit\n");
    confirm(&mut browser, "Apply");
    assert_eq!(world.unsupervised("git log --format=%s"), "Late\ninit\n");
}

#[test]
fn a_preview_in_one_tab_is_void_once_another_has_acted() {
    let world = World::new();
    world.supervised("reins checkpoint one; echo 1 >a; reins checkpoint two; echo 2 >b", &[]);
    world.reins(&["undo", "--prompt"]);
    world.reins(&["undo", "--prompt"]);
    let (server, mut browser) = open(&world);
    browser.press(".actions", "Redo");
    browser.expect_in("dialog .steps code", "a");

    let mut other = browser.new_tab();
    browser.resize(1400, 900);
    browser.open(&format!("http://{}/?token={}", server.address, server.token));
    browser.press(".actions", "Redo");
    confirm(&mut browser, "Redo");

    browser.swap(&mut other);
    browser.press("dialog footer", "Redo");
    browser.expect_in("dialog .steps code", "b");
    assert_eq!(world.unsupervised("ls"), "a\nsrc\n");
    confirm(&mut browser, "Redo");
    browser.swap(&mut other);
    browser.expect_in(".run", "done");
    browser.expect_count(".turn .badge", 0);
}

#[test]
fn a_private_port_is_shown_and_localhost_is_listed_once() {
    let world = World::new();
    let program = "import socket, sys
server = socket.create_server(('127.0.0.1', 3000))
try: socket.create_connection(('::1', int(sys.argv[1])))
except OSError: socket.create_connection(('127.0.0.1', int(sys.argv[1])))
open('ready', 'w')
input()";
    world.put("serve.py", program);
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    let allow = format!("--allow=connect:localhost:{port}");
    let _run = world.start(&format!("python3 serve.py {port}"), &["--private-ports", &allow]);
    world.await_file("ready");
    let real = &world.rows(&["runs"])[0]["ports"]["3000"];
    let (_server, mut browser) = open(&world);
    browser.expect_in(".run-heading", &format!("Its port 3000 is localhost:{real}"));
    open_latest(&world, &mut browser, "Hosts");
    browser.expect_in(".view", "1 reached");
    assert!(!browser.text_of(".view").contains("[::1]"));
}
