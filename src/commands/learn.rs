//! `reins learn`.

use std::io::Write;
use std::path::Path;

use anyhow::{Result, bail};
use clap::Args;
use reins_model::{Answer, Kind, Record, Rule, Verdict, text};
use reins_policy::{Places, PolicyFile, Proposal, Proposals};
use reins_store::RunDir;

use super::options::WhichRun;
use crate::output::{say, stdout};

#[derive(Args)]
pub struct Learn {
    #[command(flatten)]
    which: WhichRun,
    /// Add the rules to the workspace's reins.yaml, except those for what was denied
    #[arg(long)]
    write: bool,
    /// With --write, add them to the user's policy instead
    #[arg(long, requires = "write")]
    user: bool,
}

impl Learn {
    pub fn run(self) -> Result<()> {
        let run = self.which.find()?;
        let proposals = proposals_of(&run)?;
        if proposals.is_empty() {
            say(format!("run {} needed no rule", run.info.id));
            return Ok(());
        }
        print(&run, &proposals)?;
        if self.write {
            self.add_to_policy(&run, proposals)?;
        }
        Ok(())
    }

    fn add_to_policy(&self, run: &RunDir, proposals: Vec<Proposal>) -> Result<()> {
        let needed = proposals.into_iter().filter(|proposal| !proposal.was_denied);
        let rules: Vec<_> = needed.map(|proposal| (proposal.rule, proposal.why)).collect();
        if rules.is_empty() {
            say("added no rule: everything was denied on purpose");
            return Ok(());
        }
        let places = Places::find()?;
        let file = match &run.info.workspace {
            _ if self.user => PolicyFile::of_user(&places),
            Some(workspace) => PolicyFile::of_workspace(&places, Path::new(workspace)),
            None => bail!("run {} had no workspace; use --user", run.info.id),
        };
        let added = file.add_rules(&rules)?;
        let noun = if added == 1 { "rule" } else { "rules" };
        say(format!("added {added} {noun} to {}", file.path().display()));
        Ok(())
    }
}

fn proposals_of(run: &RunDir) -> Result<Vec<Proposal>> {
    let mut reader = run.log()?;
    let mut proposals = Proposals::default();
    while let Some((record, _)) = reader.next_record()? {
        let why = record.reasons.first().map_or("", |reason| &reason.text);
        for rule in rules_for(&record) {
            if record.verdict == Some(Verdict::Deny) || record.answer == Some(Answer::Denied) {
                proposals.add_denied(&rule, why);
            } else {
                proposals.add_needed(&rule, why);
            }
        }
    }
    Ok(proposals.condensed())
}

/// The rules that would have let an action pass. One about a secret covers only its program.
pub fn rules_for(record: &Record<'_>) -> Vec<Rule> {
    if record.masked {
        return Vec::new();
    }
    let is_about_secret =
        record.reasons.iter().any(|reason| ["sensitive", "credential"].contains(&&*reason.source));
    let program = record.program.rsplit('/').next().unwrap_or_default();
    let narrow = |rule: Rule| {
        let reaches_secret = rule.kind == Kind::Read || rule.credential().is_some();
        if is_about_secret && reaches_secret { rule.for_program(program) } else { rule }
    };
    record.rules.iter().cloned().map(narrow).collect()
}

fn print(run: &RunDir, proposals: &[Proposal]) -> Result<()> {
    let mut out = stdout();
    writeln!(out, "# From run {}. Read each rule before you add it to a policy.", run.info.id)?;
    writeln!(out, "# What was denied is commented out.\nrules:")?;
    for proposal in proposals {
        let comment = if proposal.was_denied { "# " } else { "" };
        let rule = reins_policy::rule_as_yaml(Verdict::Allow, &proposal.rule);
        writeln!(out, "  {comment}{rule}  # {}", text::shown(&proposal.why))?;
    }
    Ok(out.flush()?)
}
