//! Where connections go. The lists are in destinations.txt.

use std::path::Path;
use std::sync::OnceLock;

use reins_model::{Endpoint, Peer, Verdict, wildcard};

use super::{ASK, Case, DENY, Fact, Findings};
use crate::Policy;
use crate::access::Access;
use crate::pattern::DestinationPattern;
use reins_model::table::{self, Row};

/// With [`ASK`] it stays a question, until the run has also read a secret.
const DROP_SITE: f64 = 2.5;

/// The built-in lists, parsed at the first connection.
#[derive(Default)]
pub struct Destinations(OnceLock<Vec<(DestinationPattern, Row)>>);

impl Destinations {
    pub fn find(&self, policy: &Policy, class: &str, to: &Endpoint<'_>) -> Option<Row> {
        let entries = self.0.get_or_init(|| {
            let parse = |text| DestinationPattern::parse(text, &policy.anchors, Verdict::Deny).ok();
            let rows = table::rows(include_str!("../../data/destinations.txt"));
            rows.flat_map(|row| row.words(1).filter_map(parse).map(move |pattern| (pattern, row)))
                .collect()
        });
        entries
            .iter()
            .find(|(pattern, row)| row.class() == class && pattern.matches(to))
            .map(|(_, row)| *row)
    }
}

pub(super) fn outward<'a>(case: &Case<'a>) -> Option<Endpoint<'a>> {
    match case.access {
        Access::Connect(to, Peer::Outside) => Some(to),
        _ => None,
    }
}

pub(super) fn lists(case: &Case<'_>, findings: &mut Findings) {
    let Some(to) = outward(case) else { return };
    let policy = case.policy;
    let listed = |class| policy.destinations.find(policy, class, &to);
    if let Some(row) = listed("forbidden") {
        findings.add(Fact::Target, DENY, format!("it is {}", row.cell(2)));
    } else if listed("harmless").is_some() {
        findings.mark_safe("it only takes log lines or answers look-ups");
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
    if policy.model_hosts.iter().any(|host| host.matches(&to)) {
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
        && !policy.state.read().has_read_a_secret
        && let Some(tool) = policy.registry_user(&to)
    {
        findings.mark_safe(format!("it is where your {tool} gets packages; an upload would ask"));
        return;
    }
    let text = match to {
        Endpoint::Inet { address, .. } if !address.ip().is_loopback() => {
            "no rule covers this destination"
        }
        _ => "it is a local service outside the run",
    };
    findings.add(Fact::Target, ASK, text);
}

pub(super) fn reputation(case: &Case<'_>, findings: &mut Findings) {
    let Some(to) = outward(case) else { return };
    if let Some(row) = case.policy.destinations.find(case.policy, "drop-site", &to) {
        findings.add(Fact::Reputation, DROP_SITE, format!("it is {}", row.cell(2)));
    }
}
