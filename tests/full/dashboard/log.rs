//! What the page says of a run's log.

use std::net::TcpListener;

use rustix::process::{Signal, kill_process};

use super::{open, open_latest};
use crate::world::World;

#[test]
fn an_altered_log_is_noticed_at_once_and_stays_readable() {
    let world = World::new();
    world.assert_no_questions("touch first second third");
    let (_server, mut browser) = open(&world);
    let id = open_latest(&world, &mut browser, "Timeline");
    let edit = |script: &str| {
        world
            .unsupervised(&format!("sed -i '{script}' ~/.local/state/reins/runs/{id}/audit.jsonl"));
    };
    browser.expect("log verifies");

    edit("s|project/first|project/made-much-longer|");
    browser.expect("log altered");
    browser.expect_in(".entries", "made-much-longer");
    let records = world.rows(&["log"]).len();
    browser.expect(&format!("{records} records"));
    edit("2d");
    browser.expect(&format!("{} records", records - 1));
    edit("2s/^/junk/");
    browser.expect("1 unreadable line");
    browser.expect_in(".entries", "third");
    browser.press(".tabs", "Story");
    browser.expect_in(".turn", "second");
}

#[test]
fn a_refusal_leads_to_its_command_and_repeats_are_counted() {
    let world = World::new();
    world.put("one.py", "");
    let key = world.path("~/.ssh/id_ed25519");
    world.put("two.py", format!("for _ in range(50):\n try: open({key:?})\n except OSError: pass"));
    world.supervised("python3 one.py; python3 two.py; python3 one.py; true", &[]);
    let (_server, mut browser) = open(&world);
    browser.press(".turn section:first-of-type", "id_ed25519");
    browser.expect_in(".entry", "50 times");
    browser.expect_count(".entry", 1);
    assert_eq!(browser.text_of(".origin"), "python3 two.py");
    browser.press(".entries", "id_ed25519");
    browser.press(".entry-details li:last-child", "python3 two.py");
    browser.expect("What python3 two.py and its children did");
    browser.expect_in(".entries", "id_ed25519");
    assert!(!browser.text_of(".entries .target").contains("one.py"));
}

#[test]
fn a_live_timeline_gains_records_after_paging_back_and_filters_by_denial() {
    let world = World::new();
    let (_server, mut browser) = open(&world);
    let mut run = world.start("touch file{100..699} ~/no; read; touch latest; read", &[]);
    browser.press(".card", "Deny");
    open_latest(&world, &mut browser, "Timeline");
    browser.expect_in(".entries", "denied");
    let count = browser.evaluate("document.querySelectorAll('.entry').length");
    browser.press("main", "Older records");
    browser.expect_true(&format!("document.querySelectorAll('.entry').length > {count} + 150"));
    let oldest = browser.text_of(".entries > :last-child");
    run.send("\n");
    browser.expect_in(".entries .target", "touch latest");
    assert_eq!(browser.text_of(".entries > :last-child"), oldest);

    browser.evaluate("location.hash += '?verdict=deny'");
    browser.expect_count(".entry", 1);
    browser.expect_in(".entry", "denied");
}

#[test]
fn an_exit_in_the_timeline_has_its_status_and_its_command() {
    let world = World::new();
    let (_server, mut browser) = open(&world);
    world.supervised("ls absent; exit 7", &[]);
    open_latest(&world, &mut browser, "Timeline");
    browser.expect_in(".entry", "status 7");
    // An older kernel does not tell the status of a command.
    if world.reins(&["show"]).stdout.contains("(exit 2)") {
        browser.expect_in(".entry", "status 2\nls absent");
    }
}

#[test]
fn a_failed_connection_is_not_reached_and_a_killed_run_is_unfinished() {
    let world = World::new();
    // A port that is bound, so that no other test takes it, but on which nobody listens.
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let closed = std::net::TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    let port = closed.local_addr().unwrap().port();
    let script = format!("echo >/dev/tcp/127.0.0.1/{port}");
    let result = world.supervised(&script, &[&format!("--allow=connect:127.0.0.1:{port}")]);
    assert!(!result.stderr.contains("reached"), "{result:?}");
    assert!(!world.reins(&["show"]).stdout.contains("reached"));
    let (_server, mut browser) = open(&world);
    open_latest(&world, &mut browser, "Hosts");
    browser.expect_in(".view", "1 failed");
    assert!(!browser.text_of(".view").contains("reached"));

    let run = world.start("touch begun; read", &[]);
    world.await_file("begun");
    open_latest(&world, &mut browser, "Processes");
    browser.expect_in(".view", "touch begun");
    kill_process(run.pid(), Signal::KILL).unwrap();
    browser.expect_in(".run-heading", "log unfinished");
}
