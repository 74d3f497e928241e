//! Lays out the review's screen.

use jiff::tz::TimeZone;
use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, List, ListState, Padding, Paragraph, Wrap};
use reins_model::Question;
use reins_model::text::{shortened, shown};

use super::activity::{Entry, EntryKind};
use super::state::Review;

const MAX_COMMAND_BYTES: usize = 400;
const KEYS: [(&str, &str); 10] = [
    ("y", "once"),
    ("m", "masked"),
    ("r", "this run"),
    ("a", "always"),
    ("n", "deny"),
    ("t", "tell why"),
    ("k", "end the run"),
    ("w", "widen"),
    ("↑↓", "choose"),
    ("q", "quit"),
];

impl Review<'_> {
    pub(super) fn draw(&self, frame: &mut Frame<'_>) {
        let top =
            if self.groups.is_empty() { Constraint::Length(3) } else { Constraint::Percentage(55) };
        let [questions, activity, footer] =
            Layout::vertical([top, Constraint::Fill(1), Constraint::Length(1)]).areas(frame.area());
        match self.position() {
            Some(position) => self.draw_questions(frame, questions, position),
            None => {
                let is_writing = self.message().is_some();
                let text =
                    if is_writing { "That question has ended." } else { "Nothing needs you." };
                let nothing = Paragraph::new(text.dim()).block(pane("Questions"));
                frame.render_widget(nothing, questions);
            }
        }
        self.draw_activity(frame, activity);
        frame.render_widget(self.footer(), footer);
    }

    fn draw_questions(&self, frame: &mut Frame<'_>, area: Rect, position: usize) {
        let [left, right] =
            Layout::horizontal([Constraint::Percentage(42), Constraint::Fill(1)]).areas(area);
        let rows = self.groups.iter().map(|group| question_row(group, left.width));
        let list = List::new(rows)
            .highlight_style(Style::new().reversed())
            .block(pane(&format!("Questions · {}", self.groups.len())));
        let mut state = ListState::default().with_selected(Some(position));
        frame.render_stateful_widget(list, left, &mut state);

        let question = &self.groups[position][0];
        let details = Paragraph::new(self.details(question))
            .wrap(Wrap { trim: false })
            .block(pane(&format!("{} s left", question.seconds_left())));
        frame.render_widget(details, right);
    }

    fn details(&self, question: &Question) -> Vec<Line<'static>> {
        let mut spans = vec![escaped(&question.title()).bold()];
        spans.extend(question.arguments.as_deref().map(escaped));
        spans.extend(question.reasons.iter().map(|reason| escaped(&reason.text).yellow()));
        spans.extend(question.advice().map(|advice| escaped(&advice)));
        spans.push(escaped(&question.origin()).dim());
        let commands = question.chain.iter().map(|command| shortened(command, MAX_COMMAND_BYTES));
        spans.extend(commands.map(|command| escaped(&format!("$ {command}")).dim()));
        let is_widened = self.selection.as_ref().is_some_and(|selection| selection.is_widened);
        for rule in question.rules(is_widened) {
            spans.push(escaped(&format!("The answer covers {rule}")).cyan());
        }
        for line in question.diff.as_deref().unwrap_or_default().lines() {
            let span = escaped(&line.replace('\t', "    "));
            spans.push(match line.chars().next() {
                Some('+') => span.green(),
                Some('-') => span.red(),
                _ => span.dim(),
            });
        }
        spans.into_iter().map(Line::from).collect()
    }

    fn draw_activity(&self, frame: &mut Frame<'_>, area: Rect) {
        let entries = &self.activity.entries;
        let rows = usize::from(area.height.saturating_sub(2));
        let zone = TimeZone::system();
        let latest = entries.iter().skip(entries.len().saturating_sub(rows));
        let name_width = latest.clone().map(|entry| entry.run.chars().count()).max().unwrap_or(0);
        let lines: Vec<_> = latest.map(|entry| activity_row(entry, name_width, &zone)).collect();
        let title = format!("Activity · {} live", self.activity.live_runs());
        frame.render_widget(Paragraph::new(lines).block(pane(&title)), area);
    }

    fn footer(&self) -> Line<'static> {
        if let Some(message) = self.message() {
            let hint = "  Enter denies and sends; Esc goes back".dim();
            return Line::from_iter([
                escaped(&format!(" Tell the agent: {message}▏")).bold(),
                hint,
            ]);
        }
        if self.selection.as_ref().is_some_and(|selection| selection.needs_tab) {
            return " The last question has ended. Press Tab to answer this one.".cyan().into();
        }
        if let Some(error) = &self.error {
            return escaped(error).red().into();
        }
        let mut line = Line::default();
        for (key, meaning) in KEYS {
            line.push_span(format!(" {key} ").cyan().bold());
            line.push_span(format!("{meaning} "));
        }
        line
    }
}

fn question_row(group: &[Question], width: u16) -> Line<'static> {
    let id = format!("{} ", group[0].id);
    let more = if group.len() > 1 { format!("+{} ", group.len() - 1) } else { String::new() };
    // The pane's border and padding take four columns.
    let room = usize::from(width).saturating_sub(4 + id.len() + more.len());
    let title = escaped(&shortened(&group[0].title(), room));
    Line::from_iter([id.dim(), more.yellow(), title])
}

fn activity_row(entry: &Entry, name_width: usize, zone: &TimeZone) -> Line<'static> {
    let time = entry.time.to_zoned_datetime(zone.clone()).strftime("%T");
    let indent = if entry.kind == EntryKind::Prompt { "" } else { "  " };
    let text = escaped(&entry.text.replace('\n', "; "));
    let text = match entry.kind {
        EntryKind::Prompt => text.bold(),
        EntryKind::Command => text,
        EntryKind::File => text.green(),
        EntryKind::Host => text.dim(),
        EntryKind::Refusal => text.red(),
    };
    Line::from_iter([escaped(&format!("{time} {:<name_width$} {indent}", entry.run)).dim(), text])
}

fn escaped(text: &str) -> Span<'static> {
    shown(text).into_owned().into()
}

fn pane(title: &str) -> Block<'static> {
    Block::bordered()
        .border_style(Style::new().dark_gray())
        .padding(Padding::horizontal(1))
        .title(format!(" {title} ").bold().white())
}
