//! The commands that list and answer questions.

use std::io::{IsTerminal, Write};

use anyhow::{Context, Result, ensure};
use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use reins_review::{Decision, Question, Scope, control};

use super::options::store;
use crate::output::{Colour, Painter, When, stdout};

#[derive(Args)]
pub struct Pending {
    /// Print one JSON object a line
    #[arg(long)]
    json: bool,
}

impl Pending {
    pub fn run(self) -> Result<()> {
        let (mut out, painter, questions) =
            (stdout(), Painter::new(When::Auto), control::questions(&store()?.live_runs()));
        if self.json {
            questions
                .iter()
                .try_for_each(|question| writeln!(out, "{}", serde_json::json!(question)))?;
            return Ok(out.flush()?);
        }
        for group in Question::group(questions) {
            let first = &group[0];
            let (id, title) = (
                painter.paint(Colour::Cyan, &first.id),
                painter.paint(Colour::Bold, first.title()),
            );
            writeln!(out, "{id}  {title}  ({} s left)", first.seconds_left())?;
            let wider: Vec<_> = first.rules(true).iter().map(ToString::to_string).collect();
            let alike = (group.len() > 1).then(|| {
                format!(
                    "and {} more like it; --widen answers for {}",
                    group.len() - 1,
                    wider.join(", ")
                )
            });
            let lines = first
                .reasons
                .iter()
                .map(|reason| reason.text.clone())
                .chain(first.chain.last().map(|command| format!("$ {command}")));
            lines
                .chain(alike)
                .try_for_each(|line| writeln!(out, "    {}", painter.paint(Colour::Dim, line)))?;
        }
        Ok(out.flush()?)
    }
}

#[derive(Args)]
pub struct Approve {
    /// The question, from `reins pending`
    id: String,
    /// How long the answer lasts
    #[arg(long = "for", value_name = "SCOPE", default_value = "once", value_parser = scope())]
    scope: Scope,
    /// Answer for the whole folder, command family or host
    #[arg(long)]
    widen: bool,
}

fn scope() -> impl TypedValueParser<Value = Scope> {
    PossibleValuesParser::new(["once", "run", "always"]).map(|word| match word.as_str() {
        "run" => Scope::Run,
        "always" => Scope::Always,
        _ => Scope::Once,
    })
}

impl Approve {
    pub fn run(self) -> Result<()> {
        self.send(true, false, "reins approve")
    }

    fn send(self, allow: bool, kill: bool, from: &str) -> Result<()> {
        Ok(control::answer(
            &store()?,
            &self.id,
            Decision { allow, scope: self.scope, widen: self.widen, kill, from: from.into() },
        )?)
    }
}

#[derive(Args)]
pub struct Deny {
    #[command(flatten)]
    answer: Approve,
    /// End the run as well
    #[arg(long)]
    kill: bool,
}

impl Deny {
    pub fn run(self) -> Result<()> {
        self.answer.send(false, self.kill, "reins deny")
    }
}

pub fn review() -> Result<()> {
    ensure!(std::io::stdout().is_terminal(), "review needs a terminal; see `reins pending`");
    Ok(reins_review::review(&store()?)?)
}

#[derive(Args)]
pub struct Dashboard {
    /// The port on 127.0.0.1 [default: any free one]
    #[arg(long, value_name = "N")]
    port: Option<u16>,
}

impl Dashboard {
    pub fn run(self) -> Result<()> {
        let dashboard = reins_review::Dashboard::bind(store()?, self.port.unwrap_or(0))
            .context("cannot start the dashboard")?;
        writeln!(std::io::stdout(), "{}", dashboard.url())?;
        match dashboard.serve()? {}
    }
}
