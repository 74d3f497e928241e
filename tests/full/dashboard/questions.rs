//! Answering.

use std::time::Duration;

use rustix::process::{Signal, kill_process};
use serde_json::json;

use super::{confirm, open};
use crate::browser::Browser;
use crate::world::{SECRET, World};

/// The page ignores a key that comes within half a second of another.
const TYPING_PAUSE: Duration = Duration::from_millis(600);

fn answer_with_key(browser: &mut Browser, key: char) {
    std::thread::sleep(TYPING_PAUSE);
    browser.expect_count(".card:focus-within[data-state=open]", 1);
    browser.key(key);
}

#[test]
fn cards_say_whose_they_are_and_a_newcomer_takes_neither_the_focus_nor_the_keys() {
    let world = World::new();
    let (_server, mut browser) = open(&world);
    let first = world.start("echo x >>~/documents/thesis.txt", &["--name", "first"]);
    browser.expect_in(".card", "It opens the file to append to it.");
    browser.expect_in(".card", world.work.to_str().unwrap());
    browser.expect_in("nav", "1 waiting");
    browser.focus(".card", "Deny");

    let second = world.start("echo y >~/documents/thesis.txt", &["--name", "second"]);
    browser.expect_in(".card", "It empties the file.");
    assert_eq!(browser.text_of(".card header b"), "second\nfirst");
    browser.expect_in(".run b", "second\nfirst");
    assert_eq!(browser.text_of(":focus"), "Deny");
    answer_with_key(&mut browser, 'y');
    assert_eq!(first.finish().status, 0);

    browser.expect_count(".card", 1);
    browser.key('\t');
    answer_with_key(&mut browser, 't');
    browser.fill(".message input", "add a line, keep my year");
    browser.key('\r');
    assert!(second.finish().stderr.contains("They add: add a line, keep my year"));
    assert_eq!(world.read("~/documents/thesis.txt"), "years of work\nx\n");

    let third = world.start("chmod 600 ~/documents/thesis.txt", &[]);
    browser.expect_in(".card", "It changes the mode from 644 to 600.");
    browser.click(".card", "Allow once", 2);
    assert_eq!(third.finish().status, 0);
    assert_eq!(browser.text_of(".notice.deny"), "");
}

#[test]
fn the_rest_of_a_denial_answers_no_other_card() {
    let world = World::new();
    let (_server, mut browser) = open(&world);
    let first = world.start("touch ~/first", &[]);
    let id = world.await_question()["id"].as_str().unwrap().to_owned();
    browser.press(".card", "Deny, and say why");
    browser.fill(".message input", "use ");
    world.reins(&["deny", &id]);
    first.finish();
    let second = world.start("touch ~/second", &[]);
    browser.expect_in(".card[data-state=open]", "second");
    for key in ['a', 'y', ' ', '\r'] {
        std::thread::sleep(TYPING_PAUSE);
        browser.key(key);
    }
    assert_eq!(world.rows(&["pending"]).len(), 1);

    browser.key('\t');
    answer_with_key(&mut browser, 'y');
    assert_eq!(second.finish().status, 0);
    assert_eq!(world.reins(&["answers"]).stdout, "");
}

#[test]
fn a_card_lists_all_that_widening_covers_and_a_widened_denial_lasts() {
    let world = World::new();
    world.put("~/documents/old.txt", "old\n");
    let (_server, mut browser) = open(&world);
    let script =
        "cd ~/documents; rm thesis.txt & rm old.txt & touch scratch.txt; wait; touch later";
    let run = world.start(script, &[]);
    browser.expect_in(".card", "2 more like it");
    let card = browser.text_of(".card");
    for part in ["thesis.txt", "old.txt", "scratch.txt", "delete", "any change, even deletion"] {
        assert!(card.contains(part), "{part} is missing from {card}");
    }
    browser.press(".card", "Widen");
    browser.expect_in(".card", "settles all 3 questions");
    browser.press(".card", "Deny");
    assert_eq!(run.finish().status, 1);
    assert_eq!(world.unsupervised("ls ~/documents"), "old.txt\nthesis.txt\n");
}

#[test]
fn a_secret_is_offered_as_a_masked_copy() {
    let world = World::new();
    world.put(".env", format!("API_KEY={SECRET}\n"));
    let (_server, mut browser) = open(&world);
    let run = world.start("cat .env", &[]);
    browser.press(".card", "Give a masked copy");
    let output = run.finish().stdout;
    assert!(output.starts_with("API_KEY=") && !output.contains(SECRET), "{output}");
}

#[test]
fn every_question_is_shown_and_ending_the_run_takes_a_second_step() {
    let world = World::new();
    let (_server, mut browser) = open(&world);
    world.unsupervised("mkdir ~/documents/{1..26}");
    let run = world.start("for n in {1..26}; do touch ~/documents/$n/new & done; wait", &[]);
    browser.expect("26 questions waiting");
    browser.expect_count(".card", 26);
    browser.focus(".card", "Deny");
    answer_with_key(&mut browser, 'k');
    browser.expect_in("dialog :focus", "Cancel");
    assert_eq!(world.rows(&["pending"]).len(), 26);
    confirm(&mut browser, "End it");
    assert_ne!(run.finish().status, 0);
    browser.expect_count(".card", 0);
}

#[test]
fn a_card_says_when_it_has_expired_or_cannot_be_answered() {
    let world = World::new();
    let (server, mut browser) = open(&world);
    browser.expect("Nothing has run yet");
    world.start("touch ~/late", &["--ask-timeout", "1"]).finish();
    browser.expect_in(".card", "Its time has run out, so it was refused");
    browser.reload();
    browser.press(".card", "Dismiss");
    browser.reload();

    let run = world.start("touch ~/new", &[]);
    browser.expect_count(".card[data-state=open]", 1);
    browser.expect_count(".card", 1);
    kill_process(run.pid(), Signal::STOP).unwrap();
    browser.expect_in(".card", "This run is suspended");
    kill_process(run.pid(), Signal::CONT).unwrap();
    browser.expect_count(".card[data-state=open]", 1);

    drop(server);
    let id = world.await_question()["id"].as_str().unwrap().to_owned();
    browser.expect_in(".card", &format!("reins approve {id}"));
    browser.expect_in("#connection", "is lost");
    browser.expect_count(".answers button:not([aria-disabled])", 0);
}

#[test]
fn the_arguments_of_a_tool_call_are_text() {
    let world = World::new();
    world.put("rows.py", include_str!("../../it/mcp/rows.py"));
    let (_server, mut browser) = open(&world);
    let mut server = world.spawn(&["reins", "mcp", "--name", "rows", "--", "python3", "rows.py"]);
    let params = json!({"name": "drop_rows", "arguments": {"table": "<img src=x>\u{202e}"}});
    let call = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params});
    server.send(&format!("{call}\n"));
    browser.expect_in(".card .arguments", "<img src=x>");
    assert!(!browser.text_of(".card").contains('\u{202e}'));
    browser.press(".card", "Allow once");
    browser.expect_in(".turn section", "<img src=x>");
    browser.press(".turn", "<img src=x>");
    browser.expect_in(".entry", "<img src=x>");
    browser.expect_count("main img, .card img", 0);
}
