//! The order in which self-protection, rules, answers and the score decide.

mod caches;
mod containers;
pub mod content;
mod credential_use;
pub mod filters;
mod folders;
mod housekeeping;
mod install_scripts;
pub mod judgement;
pub mod masks;
mod observe;
mod own_servers;
pub mod registries;
pub mod roles;
mod secret_files;
mod split;
mod suggest;
pub mod tool_state;

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::path::Path;

use reins_model::{
    Action, Cause, Change, Endpoint, Evidence, FIRST_PLACEHOLDER, Peer, Qualifier, Reason,
    Transport, Unknown, Verdict,
};

use self::filters::findings::{Case, DENY};
use self::judgement::Judgement;
use self::masks::Masking;
use crate::access::{Access, Edit};
use crate::rules::{CompiledRule, Decision};
use crate::{Policy, Zone};

impl Policy {
    /// Judges an action. This changes nothing: [`Policy::observe`] reports what came of it.
    pub fn judge(&self, action: &Action<'_>, evidence: &dyn Evidence) -> Judgement {
        let mut whole = Judgement::new(Verdict::Allow, 0.0, Vec::new());
        split::split(self, action, evidence, &mut |access| {
            if let Access::Write(path, _) = access {
                self.probes.before_change(self, path);
            }
            whole.merge(self.judge_part(access, evidence))
        });
        if whole.verdict != Verdict::Allow && self.is_routine_for_keys(action, evidence) {
            let text = "the program keeps its own records and sockets there".into();
            return Judgement::new(
                Verdict::Allow,
                0.0,
                vec![Reason { source: "keys".into(), score: 0.0, text }],
            );
        }
        whole
    }

    fn is_routine_for_keys(&self, action: &Action<'_>, evidence: &dyn Evidence) -> bool {
        let Some(path) = action.path() else { return false };
        if !self.is_key_housekeeping(action, evidence) {
            return false;
        }
        let access = Access::Write(path, Edit::Change(Change::Content));
        let Matches { deny, answer, ask, .. } = self.matching_rules(&access, evidence);
        deny.or(answer).or(ask).is_none() && self.protection.violation(&access).is_none()
    }

    /// What the rules and answers say about masking a read. `None` if none of them covers it.
    pub(crate) fn masking_by_rule(
        &self,
        access: &Access<'_>,
        evidence: &dyn Evidence,
    ) -> Option<Option<Masking>> {
        let Matches { deny, answer, mask, ask, allow } = self.matching_rules(access, evidence);
        let is_masked = deny.is_none()
            && answer.as_ref().map_or(mask.is_some(), |(verdict, _)| *verdict == Verdict::Ask);
        if is_masked {
            return Some(Some(Masking::Applied));
        }
        let (verdict, _) = deny.or(answer).or(ask).or(allow)?;
        Some((verdict == Verdict::Ask).then_some(Masking::Offered))
    }

    pub(crate) fn denial_of(
        &self,
        access: &Access<'_>,
        evidence: &dyn Evidence,
    ) -> Option<Decision> {
        self.matching_rules(access, evidence).deny
    }

    /// Whether a rule, an answer or the profile allows some port of a host, so that its name may be
    /// sent to a resolver.
    pub fn allows_name(&self, name: &str) -> bool {
        let port_for = |rule: &CompiledRule| rule.destination_pattern()?.port_for(name);
        let mut ports = self.rules.map_allow_rules(port_for);
        ports.extend(self.agent_hosts.models.iter().filter_map(|host| host.port_for(name)));
        ports.into_iter().any(|port| {
            let address = (FIRST_PLACEHOLDER, port).into();
            let to = Endpoint::Inet { address, name: Some(name), transport: Transport::Tcp };
            self.preview_connection(to) == Verdict::Allow
        })
    }

    /// The verdict on a connection whose caller is not known, and may be the agent.
    pub fn preview_connection(&self, to: Endpoint<'_>) -> Verdict {
        match self.judge(&Action::Connect { to, peer: Peer::Outside }, &Unknown).verdict {
            Verdict::Ask if self.is_model_host(&to) => Verdict::Allow,
            verdict => verdict,
        }
    }

    /// Whether a TCP server that listens on every address may be reached from other machines. That
    /// takes a rule or an answer for its port. A rule for either wildcard address covers both, since
    /// users cannot tell which one their server binds.
    pub fn publishes(&self, port: u16, evidence: &dyn Evidence) -> bool {
        let wildcards = [IpAddr::from(Ipv4Addr::UNSPECIFIED), Ipv6Addr::UNSPECIFIED.into()];
        let matches = wildcards.map(|ip| {
            let on = Endpoint::Inet {
                address: (ip, port).into(),
                name: None,
                transport: Transport::Tcp,
            };
            self.matching_rules(&Access::Listen(on), evidence)
        });
        let is_refused = |found: &Matches| {
            found.deny.is_some() || matches!(found.answer, Some((Verdict::Deny, _)))
        };
        let is_allowed = |found: &Matches| found.allow.is_some() || found.answer.is_some();
        // An `ask` rule that covers both was put to a person at `bind`, unless there was no `bind`.
        let was_approved = port != 0 && matches.iter().all(|found| found.ask.is_some());
        !matches.iter().any(is_refused) && (was_approved || matches.iter().any(is_allowed))
    }

    pub(crate) fn judge_part(&self, access: Access<'_>, evidence: &dyn Evidence) -> Judgement {
        if let Some(what) = self.protection.violation(&access) {
            let reason = Reason {
                source: "self-protection".into(),
                score: DENY,
                text: format!("it is {what}"),
            };
            return Judgement::new(Verdict::Deny, DENY, vec![reason]);
        }
        let Matches { deny, mut answer, mask, ask, mut allow } =
            self.matching_rules(&access, evidence);
        let is_own =
            || matches!(access, Access::Read(path) if self.has_nothing_to_mask(path, evidence));
        let ask = mask.filter(|_| !is_own()).or(ask);
        let is_covered = [&deny, &answer, &ask, &allow].iter().any(|found| found.is_some());
        let may_be_overruled = answer.is_some() || allow.is_some();
        let scored =
            filters::run(&Case { policy: self, access, evidence, is_covered }, !may_be_overruled);

        // An answer about a settings file covers the change that was asked about, and no new program.
        let is_about_settings = (scored.is_provisional || scored.change.is_some())
            && matches!(access, Access::Write(path, _) if self.is_settings_file(path));
        let is_allowed_by_answer = matches!(answer, Some((Verdict::Allow, _)));
        if let Some(change) = &scored.change {
            if is_about_settings && is_allowed_by_answer {
                answer = None;
            }
            allow = allow.or(self.rules.decision_on_change(&access, change, evidence));
        }

        let forced = |verdict| (scored.forced == Some(verdict)).then_some((verdict, None));
        let decision =
            forced(Verdict::Deny).or(deny).or(answer).or(ask).or(forced(Verdict::Ask)).or(allow);
        let is_provisional = scored.is_provisional
            && (decision.is_none() || is_about_settings && is_allowed_by_answer);
        let (verdict, reason) =
            decision.unwrap_or_else(|| self.decision_by_score(scored.score, &access, evidence));

        let mut reasons = scored.reasons;
        // An allow rule that changed nothing must not turn every read into a record.
        if verdict != Verdict::Allow || !reasons.is_empty() {
            reasons.splice(0..0, reason);
        }
        let mut judgement =
            Judgement { is_provisional, ..Judgement::new(verdict, scored.score, reasons) };
        judgement.recorded =
            verdict != Verdict::Allow || self.is_worth_a_record(&access, judgement.recorded);
        if verdict != Verdict::Allow && scored.forced != Some(Verdict::Deny) {
            judgement.causes.extend(
                self.rules_for(&access, evidence)
                    .map(|cause| limited_to_change(cause, scored.change.as_deref())),
            );
        }
        judgement
    }

    fn decision_by_score(
        &self,
        score: f64,
        access: &Access<'_>,
        evidence: &dyn Evidence,
    ) -> Decision {
        let verdict = self.settings.thresholds.verdict(score);
        // A harmless command can be the first step to a question.
        if (verdict != Verdict::Allow || matches!(access, Access::Exec(_)))
            && let Some(reason) = self.housekeeping(access, evidence)
        {
            return (Verdict::Deny, Some(reason));
        }
        (verdict, None)
    }

    /// Judges what a provisional write left in a hook or settings file. `None` is content that cannot be read.
    pub fn judge_content(
        &self,
        path: &Path,
        content: Option<&[u8]>,
        evidence: &dyn Evidence,
    ) -> Judgement {
        let Some(objection) = self.objection_to(path, None, content) else {
            return Judgement::new(Verdict::Allow, 0.0, Vec::new());
        };
        let access = Access::Write(path, Edit::Change(Change::Content));
        let score = filters::SENSITIVE * filters::weight_of(self, "sensitive");
        let mut reasons = vec![Reason { source: "sensitive".into(), score, text: objection.text }];
        let change = objection.change.as_deref();
        let allowed_since = self.matching_rules(&access, evidence).allow;
        let decision = change
            .and_then(|change| self.rules.decision_on_change(&access, change, evidence))
            .or(allowed_since);
        let (verdict, reason) = decision.unwrap_or((self.settings.thresholds.verdict(score), None));
        reasons.splice(0..0, reason);
        let mut judgement = Judgement::new(verdict, score, reasons);
        if verdict != Verdict::Allow && change.is_some() {
            judgement.causes.extend(
                self.rules_for(&access, evidence).map(|cause| limited_to_change(cause, change)),
            );
        }
        judgement
    }

    fn matching_rules(&self, access: &Access<'_>, evidence: &dyn Evidence) -> Matches {
        let mut matches = Matches::default();
        for rule in self.rules.written.read().iter() {
            let first = match rule.verdict {
                Verdict::Deny => &mut matches.deny,
                Verdict::Ask if rule.text.is_mask() => &mut matches.mask,
                Verdict::Ask => &mut matches.ask,
                Verdict::Allow => &mut matches.allow,
            };
            if first.is_none()
                && rule.matches(access, evidence)
                && self.covers_caller(rule, evidence)
            {
                *first = Some(rule.decision("rule"));
            }
        }
        let answers = self.rules.answers.read();
        let latest = answers.iter().rfind(|answer| {
            answer.matches(access, evidence) && self.covers_caller(answer, evidence)
        });
        matches.answer = latest.map(|answer| answer.decision("answer"));
        matches
    }

    fn is_worth_a_record(&self, access: &Access<'_>, has_reasons: bool) -> bool {
        match access {
            Access::Read(_) => has_reasons,
            Access::Write(path, _) => {
                has_reasons
                    || self.zone(path) != Zone::Scratch
                    || self.is_agent_work(path)
                    || self.holds_agent_work(path)
            }
            Access::Connect(_, Peer::Run) => false,
            // Every datagram is judged, but the first tells where they go.
            Access::Connect(to @ Endpoint::Inet { transport: Transport::Udp, .. }, _) => {
                !self.state.read().has_reached(to)
            }
            _ => true,
        }
    }
}

/// The first rule of each verdict that covers an access, and the latest answer.
#[derive(Default)]
struct Matches {
    deny: Option<Decision>,
    answer: Option<Decision>,
    mask: Option<Decision>,
    ask: Option<Decision>,
    allow: Option<Decision>,
}

fn limited_to_change(cause: Cause, change: Option<&str>) -> Cause {
    match change {
        Some(digest) => {
            Cause { exact: cause.exact.with(Qualifier::Change(digest.into())), wider: None }
        }
        None => cause,
    }
}
