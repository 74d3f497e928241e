//! Markdown for a job summary or a pull request.
//!
//! All that comes from a run is in a code span, where no renderer looks for markup, links, mentions
//! or references. Every line starts with a mark of ours, so none is a command to a CI runner or a bot.

use std::fmt::Write;

use reins_model::text::shown;

/// A comment on GitHub holds 65,536 characters. The rest is room for what a job adds.
pub const COMMENT_BYTES: usize = 60_000;

/// GitHub's and Azure's runners obey the last two anywhere in a line of output.
const ESCAPES: [(&str, &str); 3] = [("``", r"`\x60"), ("##[", r"##\x5b"), ("##vso[", r"##vso\x5b")];

/// One prompt. Its text comes from the run.
pub struct Section {
    /// The heading of its run.
    pub run: String,
    pub number: Option<usize>,
    pub title: String,
    /// Such as `undone`.
    pub state: Option<&'static str>,
    pub lines: Vec<String>,
}

/// The latest sections that fit in `max_bytes`. `earlier` counts the prompts that are left out already.
pub fn document(
    sections: &[Section],
    earlier: usize,
    damage: &[String],
    max_bytes: usize,
) -> String {
    let mut text = String::new();
    for line in damage {
        writeln!(text, "**Some of what happened may be missing:** {}\n", code(line)).ok();
    }
    let mut used = text.len();
    let fitting = sections.iter().rev().take_while(|section| {
        used += section.heading().len() + section.body().len();
        used <= max_bytes
    });
    let first = sections.len() - fitting.count();
    if earlier + first > 0 {
        let count = earlier + first;
        writeln!(text, "_Left out: {count} earlier. `--all` and `--limit` list more._\n").ok();
    }
    for of_one_run in sections[first..].chunk_by(|one, other| one.run == other.run) {
        text += &of_one_run[0].heading();
        text.extend(of_one_run.iter().map(Section::body));
    }
    text
}

impl Section {
    fn heading(&self) -> String {
        format!("### {}\n\n", code(&self.run))
    }

    fn body(&self) -> String {
        let number = self.number.map(|number| format!("{number}. ")).unwrap_or_default();
        let state = self.state.map(|state| format!(" ({state})")).unwrap_or_default();
        let items = String::from_iter(self.lines.iter().map(|line| format!("- {}\n", code(line))));
        let gap = if items.is_empty() { "" } else { "\n" };
        format!("#### {number}{}{state}\n\n{items}{gap}", code(&self.title))
    }
}

/// No two backticks of the text stay together, so it cannot end a span that two have opened.
fn code(text: &str) -> String {
    let mut text = shown(text.trim()).into_owned();
    for (plain, escaped) in ESCAPES {
        text = text.replace(plain, escaped);
    }
    if text.is_empty() || text.contains('`') {
        format!("`` {text} ``")
    } else {
        format!("`{text}`")
    }
}
