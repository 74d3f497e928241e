//! The verdicts on what a container is given.

use reins_model::{
    Cause, Endpoint, Evidence, Grant, Kind, Peer, Reason, Rule, Verdict, escape_word,
};

use super::filters::findings::ASK;
use super::judgement::Judgement;
use super::suggest::rule_of_caller;
use crate::Policy;
use crate::access::Access;
use crate::rules::Decision;

impl Policy {
    /// Judges a request to a container engine by what it needs. Each grant comes with a phrase on
    /// what the request does that needs it.
    pub fn judge_grants<'a>(
        &self,
        needs: impl IntoIterator<Item = (&'a Grant, &'a str)>,
        evidence: &dyn Evidence,
    ) -> Judgement {
        let mut whole = Judgement::new(Verdict::Allow, 0.0, Vec::new());
        for (grant, cause) in needs {
            let text = format!("{}: {}", self.redact(cause), grant.consequence());
            let concern = Reason { source: "container".into(), score: ASK, text };
            let (verdict, rule) =
                self.decision_on_grant(grant, evidence).unwrap_or((Verdict::Ask, None));
            let mut part =
                Judgement::new(verdict, ASK, rule.into_iter().chain([concern]).collect());
            if verdict != Verdict::Allow {
                let exact =
                    rule_of_caller(Rule::new(Kind::Container, self.pattern_for(grant)), evidence);
                part.causes.push(Cause { exact, wider: None });
            }
            whole.merge(part);
        }
        whole
    }

    /// What the rules and answers say about a grant, if anything.
    pub fn rule_for_grant(&self, grant: &Grant, evidence: &dyn Evidence) -> Option<Verdict> {
        self.decision_on_grant(grant, evidence).map(|(verdict, _)| verdict)
    }

    /// Whether a rule or an answer asks about this connection, or denies it.
    pub fn limits_connection(&self, to: Endpoint<'_>, evidence: &dyn Evidence) -> bool {
        let found = self.matching_rules(&Access::Connect(to, Peer::Outside), evidence);
        let decision = found.deny.or(found.answer).or(found.ask);
        decision.is_some_and(|(verdict, _)| verdict != Verdict::Allow)
    }

    fn decision_on_grant(&self, grant: &Grant, evidence: &dyn Evidence) -> Option<Decision> {
        let found = self.matching_rules(&Access::Grant(grant), evidence);
        found.deny.or(found.answer).or(found.ask).or(found.allow)
    }

    fn pattern_for(&self, grant: &Grant) -> String {
        match grant {
            Grant::Bind(path) | Grant::Device(path) => {
                format!("{}:{}", grant.word(), self.anchors.pattern_for(path))
            }
            // A `#` could pass for the start of a qualifier.
            _ => escape_word(&self.redact(&grant.to_string())).replace('#', "?"),
        }
    }
}
