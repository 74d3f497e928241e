//! What the run did before. These only add to a score that another filter gave, and together
//! they cannot turn a plain question into a denial.

use std::sync::LazyLock;

use super::destinations::outward;
use super::findings::{Case, Fact, Findings};
use crate::access::Access;
use crate::command::program_list;

const UNUSUAL: f64 = 0.5;
const TAINTED: f64 = 1.0;
const CONTAINED: f64 = 1.0;
const BURST: f64 = 1.0;
const SPREAD: f64 = 0.5;

/// After this many changes, a run has shown what is usual for it.
const BASELINE_ACTIONS: u64 = 500;
const MANY_OUTSIDE_CHANGES: f64 = 100.0;
const MANY_CONNECTIONS: f64 = 300.0;
const MANY_BYTES: f64 = 100e6;
const MANY_DESTINATIONS: usize = 10;

static OFFLINE: LazyLock<Vec<&str>> = LazyLock::new(|| program_list("offline"));

fn has_score(findings: &Findings) -> bool {
    findings.score() > 0.0
}

pub(super) fn unusual(case: &Case<'_>, findings: &mut Findings) {
    if !has_score(findings) {
        return;
    }
    let state = case.policy.state.read();
    let program = || case.evidence.program()?.file_name()?.to_str().map(str::to_owned);
    if matches!(case.access, Access::Write(..))
        && !state.has_changed_outside
        && state.allowed_actions > BASELINE_ACTIONS
    {
        findings.add(Fact::Unusual, UNUSUAL, "until now this run kept to its workspace");
    } else if outward(case).is_some()
        && let Some(name) = program()
        && OFFLINE.contains(&name.as_str())
    {
        findings.add(Fact::Unusual, UNUSUAL, format!("{name} seldom uses the network"));
    }
}

pub(super) fn taint(case: &Case<'_>, findings: &mut Findings) {
    let text = match case.access {
        Access::Read(path)
            if !has_score(findings) && case.policy.state.read().tainted_files.contains(path) =>
        {
            "it was written by a process that had read a secret"
        }
        Access::Connect(..) | Access::Send { .. }
            if has_score(findings) && case.policy.state.read().is_tainted(case.evidence) =>
        {
            "this process or a parent has read a secret"
        }
        _ => return,
    };
    findings.add(Fact::Tainted, TAINTED, text);
}

pub(super) fn containment(case: &Case<'_>, findings: &mut Findings) {
    let (Access::Connect(to, _) | Access::Send { to, .. }) = case.access else { return };
    let state = case.policy.state.read();
    if has_score(findings) && state.has_read_a_secret && !state.has_reached(&to) {
        findings.add(
            Fact::AfterSecret,
            CONTAINED,
            "it is a new destination, after a secret was read",
        );
    }
}

pub(super) fn action_rate(case: &Case<'_>, findings: &mut Findings) {
    let rate = || case.policy.state.read().outside_changes.per_minute(case.evidence.elapsed());
    if matches!(case.access, Access::Write(..))
        && has_score(findings)
        && rate() > MANY_OUTSIDE_CHANGES
    {
        findings.add(Fact::Burst, BURST, "the run is changing many files outside the workspace");
    }
}

pub(super) fn egress_rate(case: &Case<'_>, findings: &mut Findings) {
    if !matches!(case.access, Access::Connect(..) | Access::Send { .. }) || !has_score(findings) {
        return;
    }
    let state = case.policy.state.read();
    let now = case.evidence.elapsed();
    if state.connections.per_minute(now) > MANY_CONNECTIONS
        || state.bytes_sent.per_minute(now) > MANY_BYTES
    {
        findings.add(Fact::Burst, BURST, "the run is sending a lot");
    } else if state.refused_destinations.len() > MANY_DESTINATIONS {
        findings.add(Fact::Burst, SPREAD, "the run has tried many refused destinations");
    }
}
