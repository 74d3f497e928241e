//! Lays a question out as lines.

use reins_model::Question;
use reins_model::text::shown;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

const BAR: &str = "\x1b[1;30;43m";
const EDGE: &str = "\x1b[33m▌\x1b[m ";
const BOLD: &str = "\x1b[1m";
const DIM: &str = "\x1b[2m";
const RED: &str = "\x1b[31m";
const GREEN: &str = "\x1b[32m";
const KEY: &str = "\x1b[1;36m";
const PLAIN: &str = "\x1b[m";
const MAX_ARGUMENT_LINES: usize = 8;
const MAX_DIFF_LINES: usize = 12;
const MAX_COMMANDS: usize = 4;
const MAX_REASONS: usize = 3;

pub struct Panel<'a> {
    pub question: &'a Question,
    /// Whether it has expired or been answered elsewhere, while a message was being typed.
    pub has_ended: bool,
    /// How many more questions a widened answer would settle.
    pub alike: usize,
    /// How many other groups of questions wait.
    pub others: usize,
    pub needs_tab: bool,
    pub is_ready: bool,
    pub is_widened: bool,
    /// The message for the model, while it is being typed.
    pub message: Option<&'a str>,
    pub error: Option<&'a str>,
}

/// Lines of one width, each with the panel's edge.
struct Lines {
    width: usize,
    lines: Vec<String>,
}

impl Lines {
    fn new(width: usize) -> Self {
        Self { width, lines: Vec::new() }
    }

    fn add(&mut self, style: &str, text: &str, max_lines: usize) {
        for line in wrap(text, self.width, max_lines) {
            self.lines.push(format!("{EDGE}{style}{line}"));
        }
    }
}

impl Panel<'_> {
    pub fn lines(&self, (rows, columns): (u16, u16)) -> Vec<String> {
        let width = usize::from(columns).saturating_sub(3).max(8);
        let footer = self.footer(width);
        let room = usize::from(rows).saturating_sub(1 + footer.len());
        [vec![self.title_bar(width + 2)], self.body(width, room), footer].concat()
    }

    fn title_bar(&self, width: usize) -> String {
        let seconds = self.question.seconds_left();
        let mut status = format!("{}:{:02} left ", seconds / 60, seconds % 60);
        if self.others > 0 {
            status = format!("{} more waiting · {status}", self.others);
        }
        let title_width = width.saturating_sub(status.chars().count());
        let bar = format!("{:<title_width$}{status}", " reins: allow this?");
        format!("{BAR}{bar:.width$}")
    }

    fn body(&self, width: usize, room: usize) -> Vec<String> {
        let question = self.question;
        let mut body = Lines::new(width);
        body.add(BOLD, &question.title(), 4);
        if let Some(arguments) = &question.arguments {
            body.add("", arguments, MAX_ARGUMENT_LINES);
        }
        for reason in question.reasons.iter().take(MAX_REASONS) {
            body.add("", &reason.text, 2);
        }
        if let Some(advice) = question.advice() {
            body.add("", &advice, 3);
        }
        body.add(DIM, &question.origin(), 1);
        let first_shown = question.chain.len().saturating_sub(MAX_COMMANDS);
        for (depth, command) in question.chain.iter().enumerate().skip(first_shown) {
            let marker = if depth == 0 { "$" } else { "↳" };
            body.add(DIM, &format!("{marker} {command}"), 1);
        }
        let diff = question.diff.as_deref().unwrap_or_default();
        let changed_lines = diff.lines().filter(|line| line.starts_with(['+', '-']));
        for line in changed_lines.take(MAX_DIFF_LINES) {
            let colour = if line.starts_with('+') { GREEN } else { RED };
            body.add(colour, &line.replace('\t', "    "), 1);
        }
        body.lines.truncate(room.max(1));
        body.lines
    }

    fn footer(&self, width: usize) -> Vec<String> {
        let mut footer = Lines::new(width);
        if self.is_widened || self.alike > 0 {
            footer.add(KEY, &self.coverage(), 2);
        }
        if let Some(error) = self.error {
            footer.add(RED, error, 2);
        }
        if self.has_ended {
            footer.add(RED, "This question has ended, so the message will not be sent.", 2);
        }
        if let Some(message) = self.message {
            footer.add(BOLD, &format!("Tell the agent: {message}▏"), 3);
        } else if self.needs_tab {
            footer.add(KEY, "Press Tab to answer this. Until then, you type for the agent.", 2);
        }
        footer.lines.extend(self.key_rows(width));
        footer.lines
    }

    fn coverage(&self) -> String {
        let rules = self.question.rules(self.is_widened);
        let rules: Vec<_> = rules.iter().map(ToString::to_string).collect();
        let coverage = format!("the answer covers {}", rules.join(", "));
        if self.alike > 0 { format!("{} more like it; {coverage}", self.alike) } else { coverage }
    }

    fn keys(&self) -> Vec<(&'static str, &'static str)> {
        if self.has_ended {
            return vec![("Esc", "close")];
        }
        if self.message.is_some() {
            return vec![("Enter", "deny and send"), ("Esc", "back")];
        }
        let mut keys = vec![
            ("y", if self.question.lasts_the_run { "allow" } else { "once" }),
            ("r", "this run"),
            ("a", "always"),
            ("n", "deny"),
            ("t", "tell why"),
            ("k", "end the run"),
        ];
        if self.question.can_mask {
            keys.insert(0, ("m", "masked copy"));
        }
        if self.question.can_widen() {
            keys.push(("w", "widen"));
        }
        keys
    }

    fn key_rows(&self, width: usize) -> Vec<String> {
        let is_lit = self.is_ready || self.message.is_some();
        let key_style = if is_lit { KEY } else { DIM };
        let label_style = if is_lit { PLAIN } else { DIM };
        let mut rows = Vec::new();
        let mut row = EDGE.to_owned();
        let mut used = 0;
        for (key, label) in self.keys() {
            let length = key.len() + 1 + label.len();
            if used > 0 && used + length > width {
                rows.push(std::mem::replace(&mut row, EDGE.to_owned()));
                used = 0;
            }
            let gap = if used > 0 { "  " } else { "" };
            row += &format!("{gap}{key_style}{key}{label_style} {label}{PLAIN}");
            used += length + 2;
        }
        rows.push(row);
        rows
    }
}

/// Escapes text and breaks it into at most `max_lines`. The end of a long path says the most, so
/// what does not fit is cut from the middle.
fn wrap(text: &str, width: usize, max_lines: usize) -> Vec<String> {
    let mut lines = Vec::new();
    let mut line = String::new();
    let mut used = 0;
    for character in shown(text).chars() {
        let character_width = character.width().unwrap_or(1);
        if used + character_width >= width {
            let word = line.split_off(start_of_last_word(&line));
            used = word.width();
            lines.push(std::mem::replace(&mut line, word));
        }
        used += character_width;
        line.push(character);
    }
    lines.push(line);
    if lines.len() > max_lines {
        let kept = max_lines.div_ceil(2);
        let excess = lines.len() - max_lines;
        lines.drain(kept..kept + excess);
        lines[kept - 1].push('…');
    }
    lines
}

/// Where to break a full line. A word that began in its first half, as a long path does, is split.
fn start_of_last_word(line: &str) -> usize {
    line.rfind(' ').filter(|space| *space > line.len() / 2).map_or(line.len(), |space| space + 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_break_between_words_unless_a_word_is_long() {
        assert_eq!(wrap("a yes covers manage.py", 20, 3), ["a yes covers ", "manage.py"]);
        assert_eq!(wrap("read /a/very/long/path", 16, 3), ["read /a/very/lo", "ng/path"]);
    }
}
