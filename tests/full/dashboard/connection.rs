//! A connection that is slow, or is cut.

use std::net::TcpListener;

use super::confirm;
use super::relay::{Link, Relay};
use crate::browser::Browser;
use crate::support::dashboard::{Server, serve};
use crate::tools::require_user_namespaces;
use crate::world::{World, until};

fn open_through_relay(world: &World) -> (Server, Relay, Browser) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let server = serve(world, &["--host", &url]);
    let relay = Relay::start(listener, server.address.clone());
    let mut browser = Browser::new(world);
    browser.resize(1400, 900);
    browser.open(&format!("{url}/?token={}", server.token));
    (server, relay, browser)
}

#[test]
fn a_stalled_page_does_not_guess_what_came_of_a_question() {
    let world = World::new();
    let (_server, relay, mut browser) = open_through_relay(&world);
    browser.expect("Nothing has run yet");
    let run = world.start("touch ~/new", &[]);
    browser.expect_count(".card[data-state=open]", 1);
    relay.set(Link::Stalled);
    world.reins(&["approve", world.await_question()["id"].as_str().unwrap()]);
    assert_eq!(run.finish().status, 0);
    browser.evaluate("{ const now = Date.now; Date.now = () => now() + 3_600_000; }");
    browser.expect_in(".card", "Waiting to hear what came of it");
    relay.set(Link::Up);
    browser.expect_count(".card", 0);
}

#[test]
fn an_undo_whose_reply_is_lost_is_neither_cancelled_nor_called_a_failure() {
    let world = World::new();
    world.assert_no_questions("touch new");
    let (_server, relay, mut browser) = open_through_relay(&world);
    browser.press(".actions", "Undo the run");
    browser.focus("dialog footer", "Undo");
    relay.set(Link::Stalled);
    browser.key('\r');
    until("the undo", || (!world.exists("new")).then_some(()));
    for _ in 0..3 {
        browser.key('\x1b');
    }
    browser.expect_count("dialog[open]", 1);
    relay.set(Link::Cut);
    browser.expect_in("dialog", "may or may not have been done");
    browser.expect_in("#connection", "is lost");
    relay.set(Link::Up);
    browser.press("dialog footer", "Cancel");
    browser.expect_in(".run-heading .badge", "undone");
    browser.expect_count("#connection", 0);
}

#[test]
fn a_stage_cannot_be_discarded_before_its_files_are_listed() {
    require_user_namespaces();
    let world = World::new();
    world.supervised("touch work; git add work; git commit -qm 'Hard work'", &["--stage"]);
    let (_server, relay, mut browser) = open_through_relay(&world);
    browser.expect_in(".turn", "work");
    relay.set(Link::Stalled);
    browser.press(".actions", "Discard");
    browser.expect_in("dialog", "Working out");
    browser.expect_count("dialog .danger:disabled", 1);
    relay.set(Link::Up);
    browser.expect_in("dialog .steps", "work");
    browser.expect_in("dialog", "Hard work");
    confirm(&mut browser, "Discard it");
    browser.expect_in(".run", "discarded");
}
