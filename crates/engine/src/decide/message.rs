//! The verdict on an HTTP request or a database statement.

use reins_model::{Action, Endpoint, Evidence, Reason, Verdict};
use reins_net::{Message, Ruling};
use reins_policy::Judgement;

use super::judge::Judge;

impl Judge {
    /// Judges a request or a statement: the strictest of the policy's verdict on its content, the
    /// rules' ruling, and any objection to what it asks of a package registry.
    pub fn judge_message(
        &self,
        to: Endpoint<'_>,
        message: &Message,
        evidence: &dyn Evidence,
    ) -> Judgement {
        let action = Action::Send { to, content: &message.content, headers: &message.headers };
        let mut judgement = self.judge(&action, evidence);
        let mut ruling = message.ruling.clone();
        if let Some(database) = &message.database {
            // An answer may have become an `sql` rule since the message was read.
            ruling = self.database_rule(to, database, evidence).or(ruling);
            if judgement.verdict == Verdict::Allow {
                judgement.causes.extend(self.policy().rules_for_database(to, database, evidence));
            }
        }
        if let Some(ruling) = &ruling {
            add_reason(&mut judgement, ruling.verdict, reason_for(ruling));
        } else if let Some(line) = &message.request_line
            && let Some(objection) =
                self.policy().registry_objection(&to, line, &message.headers, evidence)
        {
            add_reason(&mut judgement, Verdict::Ask, objection);
        }
        if judgement.verdict == Verdict::Allow {
            judgement.causes.clear();
        }
        judgement.recorded = !message.is_continuation || judgement.verdict != Verdict::Allow;
        judgement
    }

    /// What the `sql` rules say about a database.
    pub fn database_rule(
        &self,
        to: Endpoint<'_>,
        database: &str,
        evidence: &dyn Evidence,
    ) -> Option<Ruling> {
        let (verdict, reason) = self.policy().rules.judge_database(to, database, evidence)?;
        Some(Ruling { verdict, source: reason.source, text: reason.text })
    }
}

/// The weightiest reason comes first.
pub fn add_reason(judgement: &mut Judgement, verdict: Verdict, reason: Reason) {
    if verdict >= judgement.verdict {
        judgement.verdict = verdict;
        judgement.reasons.insert(0, reason);
    } else {
        judgement.reasons.push(reason);
    }
}

pub fn reason_for(ruling: &Ruling) -> Reason {
    Reason { source: ruling.source.clone(), score: 0.0, text: ruling.text.clone() }
}
