//! The dashboard in a real browser.

use serde_json::json;

use crate::browser::Browser;
use crate::support::dashboard::serve;
use crate::world::{World, until};

#[test]
fn a_person_answers_looks_and_undoes_with_the_keyboard() {
    let world = World::new();
    let (_server, address, token) = serve(&world);
    let mut browser = Browser::new(&world);
    browser.open(&format!("http://{address}/"));
    browser.expect("The token is missing");

    let run = world.start("echo '<img src=x>' >'<script>'; echo x >~/documents/new", &[]);
    browser.call(
        "Emulation.setDeviceMetricsOverride",
        json!({"width": 360, "height": 700, "deviceScaleFactor": 1, "mobile": false}),
    );
    browser.open(&format!("http://{address}/?token={token}"));
    browser.expect("it is outside the workspace");
    assert_eq!(browser.evaluate("document.documentElement.scrollWidth <= innerWidth"), true);
    browser.press("Allow once");
    assert_eq!(run.finish().status, 0);
    browser.expect("log verifies");

    browser.press("Files");
    browser.press("added<script>");
    browser.expect("+<img src=x>");
    assert_eq!(browser.evaluate("document.querySelectorAll('body script, img').length"), 0);
    browser.press("Undo this file");
    until("the undo", || (!world.exists("<script>")).then_some(()));
    assert!(world.exists("~/documents/new"));
}
