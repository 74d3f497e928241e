//! Where connections go. The lists are in destinations.txt.

use std::path::Path;

use reins_model::{Endpoint, Peer, Role, wildcard};

use super::findings::{ASK, Case, DENY, Fact, Findings};
use crate::Policy;
use crate::access::Access;

/// With [`ASK`] it stays a question, until the run has also read a secret.
const DROP_SITE: f64 = 2.5;
use crate::judge::tool_state::is_request_for_lock;

pub(super) fn outward<'a>(case: &Case<'a>) -> Option<Endpoint<'a>> {
    match case.access {
        Access::Connect(to, Peer::Outside) => Some(to),
        _ => None,
    }
}

pub(super) fn lists(case: &Case<'_>, findings: &mut Findings) {
    let Some(to) = outward(case) else { return };
    let policy = case.policy;
    let listed = |class| policy.destinations.find(class, &to);
    if let Some(row) = listed("forbidden") {
        findings.add(Fact::Target, DENY, format!("it is {}", row.cell(2)));
    } else if listed("harmless").is_some() {
        findings.mark_safe("it only takes log lines or answers look-ups");
    } else if is_request_for_lock(&to, case.evidence) {
        findings.mark_safe("it asks a build daemon to give up a lock");
    } else if let Some(row) = listed("service") {
        if policy.state.read().is_approved_tool(row.cell(3), case.evidence) {
            findings.mark_safe("the command that uses it was allowed");
        } else {
            findings.add(Fact::Target, ASK, format!("it is {}", row.cell(2)));
        }
    }
}

pub(super) fn profile(case: &Case<'_>, findings: &mut Findings) {
    let Some(to) = outward(case) else { return };
    let policy = case.policy;
    let agent = policy.profile.name;
    if policy.is_model_host(&to) && case.evidence.principal().role == Role::Agent {
        findings.mark_safe(format!("it is a model host of {agent}"));
    } else if matches!(to, Endpoint::Unix(path) if is_private_socket(policy, path)) {
        findings.add(
            Fact::Target,
            DENY,
            format!("it is a {agent} daemon outside the run; `reins {agent}` does without one"),
        );
    }
}

/// The last name of a profile's folder may be a wildcard.
fn is_private_socket(policy: &Policy, socket: &Path) -> bool {
    policy.private_sockets.iter().any(|folder| {
        let pattern = folder.as_os_str().as_encoded_bytes();
        socket.starts_with(folder)
            || socket
                .ancestors()
                .any(|above| wildcard(pattern, above.as_os_str().as_encoded_bytes()))
    })
}

pub(super) fn egress(case: &Case<'_>, findings: &mut Findings) {
    let Some(to) = outward(case) else { return };
    if findings.is_known_safe {
        return;
    }
    let policy = case.policy;
    if !case.is_covered
        && let Some(tool) = policy.registry_user(&to)
    {
        let what = format!("it is where your {tool} gets packages");
        if policy.state.read().has_read_a_secret {
            findings.add(Fact::Target, ASK, format!("{what}, but this run has read a real secret"));
        } else {
            findings.mark_safe(format!("{what}; an upload would ask"));
        }
        return;
    }
    let text = match to {
        _ if policy.is_model_host(&to) => {
            "it is a model host, which only the agent reaches unasked"
        }
        Endpoint::Inet { address, .. } if !address.ip().is_loopback() => {
            "no rule covers this destination"
        }
        _ => "it is a local service outside the run",
    };
    findings.add(Fact::Target, ASK, text);
}

pub(super) fn reputation(case: &Case<'_>, findings: &mut Findings) {
    let Some(to) = outward(case) else { return };
    if let Some(row) = case.policy.destinations.find("drop-site", &to) {
        findings.add(Fact::Reputation, DROP_SITE, format!("it is {}", row.cell(2)));
    }
}
