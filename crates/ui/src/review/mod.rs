//! `reins review`: the questions and the live activity of all runs, on one screen.

mod activity;
mod draw;
mod state;

use std::io;
use std::time::Duration;

use ratatui::DefaultTerminal;
use ratatui::crossterm::event::{self, Event, KeyModifiers};
use reins_store::Runs;

use self::state::Review;

const REFRESH_INTERVAL: Duration = Duration::from_millis(200);

/// Takes over the terminal until the user quits.
pub fn review(runs: &Runs) -> io::Result<()> {
    let _registration = reins_control::register_reviewer(runs)?;
    let outcome = run(Review::new(runs), &mut ratatui::try_init()?);
    ratatui::restore();
    outcome
}

fn run(mut review: Review<'_>, terminal: &mut DefaultTerminal) -> io::Result<()> {
    loop {
        review.refresh();
        terminal.draw(|frame| review.draw(frame))?;
        // Take all that was typed before the next refresh.
        let mut timeout = REFRESH_INTERVAL;
        while event::poll(timeout)? {
            timeout = Duration::ZERO;
            let Event::Key(key) = event::read()? else { continue };
            if review.quits_at(key) {
                return Ok(());
            }
            if (key.modifiers - KeyModifiers::SHIFT).is_empty() {
                review.press(key.code);
            }
        }
    }
}
