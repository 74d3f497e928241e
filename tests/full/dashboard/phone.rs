//! The page on a narrow screen.

use super::{confirm, open, open_latest};
use crate::browser::{Browser, visible};
use crate::world::World;

/// The least height, in CSS pixels, that WCAG recommends for a target.
const THUMB: u32 = 44;

fn assert_fits(browser: &mut Browser) {
    assert_eq!(browser.evaluate("document.documentElement.scrollWidth <= innerWidth"), true);
    let controls = visible("button, select, summary, .search, .check, .tabs a, .line-link, .run");
    let too_small = browser.evaluate(&format!(
        "{controls}.filter(control => control.offsetHeight < {THUMB}).map(control => control.outerHTML)"
    ));
    assert_eq!(too_small, serde_json::json!([]));
}

#[test]
fn every_view_fits_and_a_question_comes_into_view() {
    let world = World::new();
    let (_server, mut browser) = open(&world);
    browser.resize(360, 700);
    let name = "a-very-long-name".repeat(8);
    let script = format!("seq 150 >{name}; read; touch ~/{name}; read");
    let mut run = world.start(&script, &[]);
    world.await_file(&name);
    browser.expect_in(".run", "live");
    assert_fits(&mut browser);
    open_latest(&world, &mut browser, "Story");
    for tab in ["Story", "Timeline", "Processes", "Files"] {
        browser.press(".tabs", tab);
        browser.expect_in(".tabs [aria-current]", tab);
        browser.expect_in(".view", "a-very-long-name");
        assert_fits(&mut browser);
    }

    browser.expect_in(".patch", "150");
    browser.evaluate("scrollTo(0, 1000)");
    run.send("\n");
    browser.expect_true(
        "{
            const box = document.querySelector('.card .primary').getBoundingClientRect();
            scrollY > 0 && box.top > 0 && box.bottom < innerHeight;
        }",
    );
    assert_fits(&mut browser);
    assert!(!browser.text_of(".card button").contains("End the run"));
    browser.press("#questions", "1 question waiting");
    browser.expect_count(".card", 0);
    browser.press("#questions", "1 question waiting");
    browser.click(".card", "Allow once", 1);
    world.await_file(&format!("~/{name}"));

    browser.press(".actions", "End the run");
    assert_fits(&mut browser);
    confirm(&mut browser, "End it");
    assert_ne!(run.finish().status, 0);
    browser.press("main", "All runs");
    browser.expect_in("nav", "exit");
}

#[test]
fn large_text_breaks_no_heading() {
    let world = World::new();
    world.supervised("reins checkpoint Tidy; sh -c 'touch new ~/refused'", &[]);
    let (_server, mut browser) = open(&world);
    browser.expect_in(".turn h4", "Refused");
    browser.resize(360, 700);
    browser.evaluate("document.documentElement.style.fontSize = '200%'");
    assert_fits(&mut browser);
    let broken = browser.evaluate(&format!(
        "{}.filter(heading => {{
            const range = new Range();
            range.selectNodeContents(heading);
            return range.getClientRects().length > 1;
        }}).map(heading => heading.innerText)",
        visible(".turn h4, .tabs a, .run-heading h2 > :first-child")
    ));
    assert_eq!(broken, serde_json::json!([]));
}
