//! `reins learn`.

use std::collections::BTreeMap;
use std::io::Write;

use anyhow::Result;
use clap::Args;
use reins_audit::{Answer, Reader, text};
use reins_policy::{Kind, RuleText, Verdict};

use super::options::WhichRun;
use crate::output::{say, stdout};

/// This many rules for files in one folder become one for the folder.
const CROWD: usize = 3;

#[derive(Args)]
pub struct Learn {
    #[command(flatten)]
    which: WhichRun,
}

#[derive(Clone)]
struct Need {
    why: String,
    /// Whether the policy or a person refused it on purpose.
    is_doubtful: bool,
}

/// The rule for the folder that a path rule is in, unless that is a whole home or workspace.
fn folder_rule(rule: &RuleText) -> Option<RuleText> {
    let (folder, _) =
        rule.pattern.rsplit_once('/').filter(|_| matches!(rule.kind, Kind::Read | Kind::Write))?;
    let is_narrow = folder.trim_start_matches('/').contains('/')
        || !folder.starts_with('/') && !matches!(folder, "" | "~");
    is_narrow.then(|| RuleText { kind: rule.kind, pattern: format!("{folder}/**") })
}

fn condense(needs: &BTreeMap<RuleText, Need>) -> BTreeMap<RuleText, Need> {
    let mut crowds: BTreeMap<RuleText, usize> = BTreeMap::new();
    for folder in
        needs.iter().filter(|(_, need)| !need.is_doubtful).filter_map(|(rule, _)| folder_rule(rule))
    {
        *crowds.entry(folder).or_default() += 1;
    }
    let widened = needs.iter().map(|(rule, need)| {
        let folder =
            folder_rule(rule).filter(|folder| !need.is_doubtful && crowds[folder] >= CROWD);
        (folder.unwrap_or_else(|| rule.clone()), need.clone())
    });
    let widened: BTreeMap<_, _> = widened.collect();
    let covers = |wide: &RuleText, rule: &RuleText| {
        wide != rule
            && wide.kind == rule.kind
            && wide
                .pattern
                .strip_suffix("**")
                .is_some_and(|folder| rule.pattern.starts_with(folder))
    };
    let is_covered =
        |rule: &RuleText| crowds.iter().any(|(wide, count)| *count >= CROWD && covers(wide, rule));
    widened.into_iter().filter(|(rule, need)| need.is_doubtful || !is_covered(rule)).collect()
}

impl Learn {
    pub fn run(self) -> Result<()> {
        let run = self.which.find()?;
        let (mut reader, mut needs) = (Reader::open(&run)?, BTreeMap::new());
        while let Some((record, _)) = reader.next_record()? {
            let is_doubtful =
                record.verdict == Some(Verdict::Deny) || record.answer == Some(Answer::Denied);
            let why = record.reasons.first().map_or(String::new(), |reason| reason.text.clone());
            needs.extend(
                record.rules.into_iter().map(|rule| (rule, Need { why: why.clone(), is_doubtful })),
            );
        }
        if needs.is_empty() {
            say(format!("run {} needed no rule", run.info.id));
            return Ok(());
        }
        let mut out = stdout();
        writeln!(
            out,
            "# From run {}. Read each rule before you add it to a policy.\n# What was denied is commented out.\nrules:",
            run.info.id
        )?;
        for (rule, need) in condense(&needs) {
            writeln!(
                out,
                "  {}{}  # {}",
                if need.is_doubtful { "# " } else { "" },
                rule.to_yaml(Verdict::Allow),
                text::shown(&need.why)
            )?;
        }
        Ok(out.flush()?)
    }
}
