//! The commands that list and answer questions.

use std::io::{IsTerminal, Write};

use anyhow::{Result, ensure};
use clap::{Args, ValueEnum};
use reins_model::{Question, Response, Scope};

use super::expired;
use super::options::runs;
use crate::output::{Colour, Painter, When, stdout, write_json};

#[derive(Args)]
pub struct Pending {
    /// Print one JSON object a line
    #[arg(long)]
    json: bool,
    /// List those that nobody answered, each with the command that allows it after all
    #[arg(long)]
    expired: bool,
}

impl Pending {
    pub fn run(self) -> Result<()> {
        if self.expired {
            return expired::list(self.json);
        }
        let questions = reins_control::questions(&runs()?.live());
        let mut out = stdout();
        if self.json {
            for question in questions {
                write_json(&mut out, serde_json::json!(question))?;
            }
        } else {
            for group in Question::group(questions) {
                print_group(&mut out, &group)?;
            }
        }
        Ok(out.flush()?)
    }
}

fn print_group(out: &mut impl Write, group: &[Question]) -> Result<()> {
    let painter = Painter::new(When::Auto);
    let first = &group[0];
    let id = painter.paint(Colour::Cyan, &first.id);
    let title = painter.paint(Colour::Bold, first.title());
    writeln!(out, "{id}  {title}  ({} s left)", first.seconds_left())?;

    let mut details = Vec::from_iter(first.reasons.iter().map(|reason| reason.text.clone()));
    details.extend(first.arguments.clone());
    details.extend(first.advice());
    details.push(first.origin());
    details.extend(first.chain.last().map(|command| format!("$ {command}")));
    if group.len() > 1 {
        let rules = Vec::from_iter(first.wider_rules().iter().map(ToString::to_string));
        let more = group.len() - 1;
        details.push(format!("and {more} more like it; --widen answers for {}", rules.join(", ")));
    }
    for line in details {
        writeln!(out, "    {}", painter.paint(Colour::Dim, line))?;
    }
    Ok(())
}

#[derive(Args)]
struct AnswerArgs {
    /// The question, from `reins pending`
    id: String,
    /// How long the answer lasts
    #[arg(long = "for", value_name = "SCOPE", default_value = "once")]
    scope: ScopeArg,
    /// Answer for the whole folder, command family or host
    #[arg(long)]
    widen: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum ScopeArg {
    Once,
    Run,
    Always,
}

impl AnswerArgs {
    fn send(self, mut response: Response) -> Result<()> {
        response.widen = self.widen;
        response.scope = match self.scope {
            ScopeArg::Once => Scope::Once,
            ScopeArg::Run => Scope::Run,
            ScopeArg::Always => Scope::Always,
        };
        Ok(reins_control::respond(&runs()?, &self.id, response)?)
    }
}

#[derive(Args)]
pub struct Approve {
    #[command(flatten)]
    answer: AnswerArgs,
    /// Give a copy of the file with a placeholder for each secret
    #[arg(long)]
    masked: bool,
}

impl Approve {
    pub fn run(self) -> Result<()> {
        let response = if self.masked { Response::masked() } else { Response::allow() };
        self.answer.send(response.given_at("reins approve"))
    }
}

#[derive(Args)]
pub struct Deny {
    #[command(flatten)]
    answer: AnswerArgs,
    /// Tell the model what you want instead
    #[arg(long, short, value_name = "TEXT")]
    message: Option<String>,
    /// End the run as well
    #[arg(long)]
    kill: bool,
}

impl Deny {
    pub fn run(self) -> Result<()> {
        let message = self.message.unwrap_or_default();
        let mut response = Response::deny().with_message(&message).given_at("reins deny");
        response.kill = self.kill;
        self.answer.send(response)
    }
}

pub fn review() -> Result<()> {
    ensure!(std::io::stdout().is_terminal(), "review needs a terminal; see `reins pending`");
    Ok(reins_ui::review(&runs()?)?)
}
