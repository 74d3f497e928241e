//! The dashboard in a real browser.

mod agent;
mod connection;
mod files;
mod log;
mod phone;
mod questions;
mod relay;
mod runs;

use crate::browser::Browser;
use crate::support::dashboard::{Server, serve};
use crate::world::World;

/// Starts a dashboard, and opens it in a window as wide as a desktop's.
fn open(world: &World) -> (Server, Browser) {
    let server = serve(world, &[]);
    let mut browser = Browser::new(world);
    browser.resize(1400, 900);
    browser.open(&format!("http://{}/?token={}", server.address, server.token));
    (server, browser)
}

/// Goes to a tab of the latest run, and returns the run's id.
fn open_latest(world: &World, browser: &mut Browser, tab: &str) -> String {
    let id = world.rows(&["runs"]).pop().unwrap()["id"].as_str().unwrap().to_owned();
    browser.press("nav", &id[..6]);
    browser.expect_in(".run-heading", &id);
    browser.press(".tabs", tab);
    browser.expect_in(".tabs [aria-current]", tab);
    id
}

/// Presses the button that confirms a dialog, and waits for the dialog to close.
fn confirm(browser: &mut Browser, label: &str) {
    browser.press("dialog footer", label);
    browser.expect_count("dialog", 0);
}
