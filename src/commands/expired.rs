//! `reins pending --expired`: the questions that nobody answered, and how to allow each after all.

use std::collections::HashSet;
use std::io::{ErrorKind, Write};

use anyhow::Result;
use reins_model::text::shown;
use reins_model::{Answer, Rule, join_words};
use reins_store::RunDir;

use super::learn::rules_for;
use super::options::{current_directory, runs};
use crate::output::{Colour, Painter, When, stdout, write_json};

/// Lists those of every live run, and of this workspace's latest.
pub fn list(as_json: bool) -> Result<()> {
    let runs = runs()?;
    let mut chosen = runs.live();
    let latest = runs.latest(&current_directory()?).ok();
    chosen.extend(latest.filter(|run| !run.is_live()));
    let mut out = stdout();
    for run in chosen {
        print_run(&mut out, &run, as_json)?;
    }
    Ok(out.flush()?)
}

fn print_run(out: &mut impl Write, run: &RunDir, as_json: bool) -> Result<()> {
    let painter = Painter::new(When::Auto);
    let mut reader = match run.log() {
        // The run is still starting.
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
        reader => reader?,
    };
    let mut seen = HashSet::new();
    while let Some((record, _)) = reader.next_record()? {
        if !matches!(record.answer, Some(Answer::Expired | Answer::Unattended)) || record.masked {
            continue;
        }
        let title = format!("{} {}", record.action, record.target);
        let commands = Vec::from_iter(rules_for(&record).iter().map(|rule| command_for(run, rule)));
        let key = if commands.is_empty() { title.clone() } else { commands.concat() };
        if !seen.insert(key) {
            continue;
        }
        let why = record.reasons.first().map_or("", |reason| &reason.text);
        if as_json {
            let row = serde_json::json!({"run": run.id(), "action": record.action, "target": record.target, "reason": why, "commands": commands});
            write_json(out, row)?;
            continue;
        }
        writeln!(out, "{}", painter.paint(Colour::Bold, shown(&title)))?;
        writeln!(out, "    {}", painter.paint(Colour::Dim, shown(why)))?;
        for command in commands {
            writeln!(out, "    {}", shown(&command))?;
        }
    }
    Ok(())
}

fn command_for(run: &RunDir, rule: &Rule) -> String {
    let text = rule.to_string();
    let mut words = vec!["reins", "allow", &text, "--run", run.id()];
    if let Some(program) = &rule.program {
        words.extend(["--program", program]);
    }
    if !run.is_live() {
        words.extend(["--for", "always"]);
    }
    join_words(words)
}
