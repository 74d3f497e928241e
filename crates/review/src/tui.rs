//! `reins review`: the questions and the live activity of all runs, on one screen.

use std::collections::{HashMap, VecDeque};
use std::io;
use std::time::{Duration, Instant};

use jiff::tz::TimeZone;
use ratatui::Frame;
use ratatui::crossterm::event::{self, Event, KeyCode, KeyModifiers};
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Stylize;
use ratatui::text::Line;
use ratatui::widgets::{Block, List, ListState, Padding, Paragraph, Wrap};
use reins_audit::text::shown;
use reins_audit::{Reader, Record, Run, Store};
use reins_policy::Verdict;

use crate::prompt::TYPING_PAUSE;
use crate::{Question, Response, control};

const REFRESH: Duration = Duration::from_millis(200);
const MOST_ACTIVITY: usize = 200;
/// A busy run is sampled: only the end of what it has logged since the last look is read.
const TAIL: u64 = 64 << 10;

struct Digest<'a> {
    store: &'a Store,
    live: HashMap<String, (Run, Reader)>,
    groups: Vec<Vec<Question>>,
    activity: VecDeque<(String, Record<'static>)>,
    /// The chosen question, and since when. A key must not land on one that nobody has read.
    chosen: Option<(String, Instant)>,
    is_widened: bool,
    trouble: Option<String>,
    zone: TimeZone,
}

/// Takes over the terminal until the user quits.
pub fn review(store: &Store) -> io::Result<()> {
    let _attending = control::attend(store)?;
    let (live, groups, activity, chosen, is_widened, trouble) = Default::default();
    let mut digest = Digest {
        store,
        live,
        groups,
        activity,
        chosen,
        is_widened,
        trouble,
        zone: TimeZone::system(),
    };
    let mut terminal = ratatui::try_init()?;
    let mut run = || loop {
        digest.refresh();
        terminal.draw(|frame| digest.draw(frame))?;
        if event::poll(REFRESH)?
            && let Event::Key(key) = event::read()?
        {
            match key.code {
                KeyCode::Char('q') | KeyCode::Esc => return Ok(()),
                KeyCode::Char('c') if key.modifiers == KeyModifiers::CONTROL => return Ok(()),
                code if key.modifiers.is_empty() => digest.press(code),
                _ => {}
            }
        }
    };
    let outcome = run();
    ratatui::restore();
    outcome
}

impl Digest<'_> {
    fn refresh(&mut self) {
        let fresh =
            self.store.live_runs().into_iter().filter(|run| !self.live.contains_key(&run.info.id));
        let fresh: Vec<_> = fresh
            .filter_map(|run| {
                Some((run.info.id.clone(), Reader::open(&run).ok().map(|reader| (run, reader))?))
            })
            .collect();
        self.live.extend(fresh);
        self.live.retain(|id, (run, reader)| {
            let is_live = run.is_live();
            let _ = reader.skip_to_last(TAIL);
            while let Ok(Some((record, _))) = reader.next_record() {
                self.activity.extend((record.action != "checkpoint").then(|| (id.clone(), record)));
            }
            is_live
        });
        self.activity.drain(..self.activity.len().saturating_sub(MOST_ACTIVITY));
        let mut runs: Vec<_> = self.live.values().map(|(run, _)| run.clone()).collect();
        runs.sort_by_key(|run| run.info.started);
        self.groups = Question::group(control::questions(&runs));
        if self.position().is_none() {
            self.choose(0);
        }
    }

    fn position(&self) -> Option<usize> {
        self.groups
            .iter()
            .position(|group| self.chosen.as_ref().is_some_and(|(id, _)| *id == group[0].id))
    }

    fn choose(&mut self, position: usize) {
        self.chosen = self.groups.get(position).map(|group| (group[0].id.clone(), Instant::now()));
        self.is_widened = false;
    }

    fn press(&mut self, code: KeyCode) {
        let (Some(position), Some((id, since))) = (self.position(), self.chosen.clone()) else {
            return;
        };
        match code {
            KeyCode::Up => self.choose(position.saturating_sub(1)),
            KeyCode::Down | KeyCode::Tab => self.choose((position + 1) % self.groups.len()),
            KeyCode::Char('w') => self.is_widened = !self.is_widened,
            KeyCode::Char(key) if since.elapsed() >= TYPING_PAUSE => {
                let answered = Response::from_key(
                    key,
                    &self.groups[position][0],
                    self.is_widened,
                    "reins review",
                )
                .map(|response| control::respond(self.store, &id, response));
                self.trouble = answered.and_then(Result::err).map(|error| error.to_string());
            }
            _ => {}
        }
    }

    fn draw(&self, frame: &mut Frame<'_>) {
        let top =
            if self.groups.is_empty() { Constraint::Length(3) } else { Constraint::Percentage(55) };
        let [questions, activity, keys] =
            Layout::vertical([top, Constraint::Fill(1), Constraint::Length(1)]).areas(frame.area());
        match self.position() {
            Some(position) => self.draw_questions(frame, questions, position),
            None => frame.render_widget(
                Paragraph::new("Nothing needs you.".dim()).block(titled("Questions".into())),
                questions,
            ),
        }
        let shown_rows = self.activity.iter().skip(
            self.activity.len().saturating_sub(usize::from(activity.height.saturating_sub(2))),
        );
        let lines: Vec<_> =
            shown_rows.map(|(run, record)| self.activity_line(run, record)).collect();
        frame.render_widget(
            Paragraph::new(lines).block(titled(format!("Activity · {} live", self.live.len()))),
            activity,
        );
        let help = [
            ("y", "once"),
            ("m", "masked"),
            ("r", "this run"),
            ("a", "always"),
            ("n", "deny"),
            ("k", "end the run"),
            ("w", "widen"),
            ("↑↓", "choose"),
            ("q", "quit"),
        ];
        let help = Line::from_iter(help.into_iter().flat_map(|(key, meaning)| {
            [format!(" {key} ").cyan().bold(), format!("{meaning} ").into()]
        }));
        frame.render_widget(
            self.trouble.as_ref().map_or(help, |trouble| shown(trouble).into_owned().red().into()),
            keys,
        );
    }

    fn draw_questions(&self, frame: &mut Frame<'_>, area: Rect, position: usize) {
        let [left, right] =
            Layout::horizontal([Constraint::Percentage(42), Constraint::Fill(1)]).areas(area);
        let rows = self.groups.iter().map(|group| {
            let more =
                if group.len() > 1 { format!("+{} ", group.len() - 1) } else { String::new() };
            let title = reins_audit::text::shortened(
                &group[0].title(),
                usize::from(left.width).saturating_sub(14 + more.len()),
            )
            .into_owned();
            Line::from_iter([
                format!("{} ", group[0].id).dim(),
                more.yellow(),
                shown(&title).into_owned().into(),
            ])
        });
        let list = List::new(rows)
            .highlight_style(ratatui::style::Style::new().reversed())
            .block(titled(format!("Questions · {}", self.groups.len())));
        frame.render_stateful_widget(
            list,
            left,
            &mut ListState::default().with_selected(Some(position)),
        );

        let (question, own) = (&self.groups[position][0], |text: &str| shown(text).into_owned());
        let mut lines: Vec<Line<'_>> = vec![own(&question.title()).bold().into()];
        lines.extend(question.reasons.iter().map(|reason| own(&reason.text).yellow().into()));
        lines.extend(question.advice().map(|advice| own(&advice).into()));
        lines
            .extend(question.chain.iter().map(|command| own(&format!("$ {command}")).dim().into()));
        lines.extend(
            question
                .rules(self.is_widened)
                .iter()
                .map(|rule| own(&format!("The answer covers {rule}")).cyan().into()),
        );
        let changed = question
            .diff
            .iter()
            .flat_map(|diff| diff.lines())
            .map(|line| own(&line.replace('\t', "    ")));
        lines.extend(changed.map(|line| {
            if line.starts_with('+') {
                line.green()
            } else if line.starts_with('-') {
                line.red()
            } else {
                line.dim()
            }
            .into()
        }));
        frame.render_widget(
            Paragraph::new(lines)
                .wrap(Wrap { trim: false })
                .block(titled(format!("{} s left", question.seconds_left()))),
            right,
        );
    }

    fn activity_line(&self, run: &str, record: &Record<'_>) -> Line<'static> {
        let verdict = format!("{:<6}", record.verdict.map_or("", Verdict::as_str));
        Line::from_iter([
            format!(
                "{} {run:.6} ",
                record.time.to_zoned_datetime(self.zone.clone()).strftime("%T")
            )
            .dim(),
            match record.verdict {
                _ if record.is_refusal() => verdict.red(),
                Some(Verdict::Ask) => verdict.yellow(),
                _ => verdict.green(),
            },
            format!("{:<8}", shown(&*record.action)).bold(),
            shown(&*record.target).into_owned().into(),
        ])
    }
}

fn titled(title: String) -> Block<'static> {
    Block::bordered()
        .border_style(ratatui::style::Style::new().dark_gray())
        .padding(Padding::horizontal(1))
        .title(format!(" {title} ").bold().white())
}
