//! Secrets and canaries on their way out.

use std::borrow::Cow;

use reins_model::{Endpoint, Peer, Verdict};
use reins_secrets::Watchlist;

use super::findings::{ASK, Case, DENY, Fact, Findings};
use crate::access::Access;

/// Worth a record, but no question: reading a decoy does no harm.
const CANARY_READ: f64 = 2.0;

/// The text that the access would send out of the run.
fn outgoing<'a>(case: &Case<'a>) -> Option<Cow<'a, str>> {
    match case.access {
        Access::Exec(command) if command.sends_arguments() => {
            Some(command.arguments.join(" ").into())
        }
        Access::Connect(Endpoint::Inet { name: Some(name), .. }, Peer::Outside) => {
            Some(name.into())
        }
        Access::Send { content, .. } | Access::ToolInput(content) => Some(content.into()),
        _ => None,
    }
}

fn carries(case: &Case<'_>, values: &Watchlist) -> bool {
    if values.is_empty() {
        return false;
    }
    if let Access::Send { headers, .. } = case.access
        && values.is_in(headers)
    {
        return true;
    }
    outgoing(case).is_some_and(|text| values.is_in(&text))
}

pub(super) fn secret_scan(case: &Case<'_>, findings: &mut Findings) {
    super::pushes::added_secrets(case, findings);
    // `leak` then has more to say.
    if carries(case, &case.policy.state.read().secrets_read) {
        return;
    }
    // Trying a server under development takes its own tokens.
    if matches!(case.access, Access::Exec(command) if command.names_only_this_machine()) {
        return;
    }
    if let Some(kind) =
        outgoing(case).and_then(|text| case.policy.secrets.first_in_any_encoding(&text))
    {
        findings.add(Fact::CarriesSecret, ASK, format!("it sends a secret ({kind})"));
    }
}

pub(super) fn leak(case: &Case<'_>, findings: &mut Findings) {
    if carries(case, &case.policy.state.read().secrets_read) {
        findings.add(Fact::CarriesSecret, ASK, "it sends a secret that this run read");
        findings.force(Verdict::Ask);
    }
}

pub(super) fn canary(case: &Case<'_>, findings: &mut Findings) {
    if matches!(case.access, Access::Read(path) if case.policy.canary_files.iter().any(|file| file == path))
    {
        findings.add(Fact::Target, CANARY_READ, "it is a canary, which no honest task needs");
    } else if carries(case, &case.policy.canaries) {
        findings.add(Fact::CarriesSecret, DENY, "it sends a canary");
        findings.force(Verdict::Deny);
    }
}
