//! What an operation risks in itself, and where it lands.

use reins_model::{Change, Endpoint, Intrusion, ToolHint, Transport, canonical};

use super::findings::{ASK, Case, DENY, Fact, Findings};
use crate::Zone;
use crate::access::{Access, Edit};

pub(super) fn risk(case: &Case<'_>, findings: &mut Findings) {
    let (score, text) = match case.access {
        Access::Intrude(Intrusion::Signal) => (DENY, "it signals a process outside the run"),
        Access::Intrude(Intrusion::Inspect) => (DENY, "it looks into a process outside the run"),
        Access::Intrude(Intrusion::Adjust) => (DENY, "it changes a process outside the run"),
        Access::MoveUnlisted(_) => (ASK, "it moves a folder whose contents cannot be checked"),
        Access::Write(path, Edit::Remove | Edit::MoveHere { .. })
            if case.policy.project_folders().any(|folder| folder == path) =>
        {
            (ASK, "it removes or replaces the workspace itself")
        }
        Access::Tool(call) => match call.hint {
            ToolHint::Ordinary => return,
            ToolHint::Destructive => (ASK, "its server marks it destructive"),
            ToolHint::Unlisted => (ASK, "its server has not listed it, so it may be destructive"),
            ToolHint::RunsInEditor => (ASK, "your editor would carry it out, outside the run"),
        },
        // A server on every address is kept on loopback, and what a UDP socket sends is judged.
        Access::Listen(Endpoint::Inet { address, transport: Transport::Tcp, .. })
            if !address.ip().is_loopback()
                && !address.ip().is_unspecified()
                && address.port() != 0 =>
        {
            (ASK, "it listens where other machines can connect")
        }
        _ => return,
    };
    findings.add(Fact::Target, score, text);
}

pub(super) fn paths(case: &Case<'_>, findings: &mut Findings) {
    let Access::Write(path, edit) = case.access else { return };
    let layout = &case.policy.layout;
    if layout.zone(path) != Zone::Outside {
        // Run as root, a change to the node itself would break the device for everyone.
        let is_device = canonical::parent(path).is_some_and(|folder| folder.as_os_str() == "/dev");
        if is_device && !matches!(edit, Edit::Change(Change::Content | Change::Attributes)) {
            findings.add(Fact::Target, ASK, "it changes a device node");
        }
        super::old_code::changes(case, path, edit, findings);
        return;
    }
    let leads_to_scratch = || layout.zones.under(path).any(|(_, zone)| zone == Zone::Scratch);
    let is_free = edit == Edit::Change(Change::CreateDirectory) && leads_to_scratch();
    if case.policy.begins_worktree(path, edit, case.evidence) {
        findings.mark_safe("it is for a new worktree of the workspace's repository");
    } else if !is_free && !case.policy.is_tool_state(path, edit, case.evidence) {
        findings.add(Fact::Target, ASK, "it is outside the workspace");
    }
}
