//! What a role may not do unasked. No weight turns this off; a rule can allow it.

use std::path::Path;

use reins_model::{Endpoint, Peer, Principal, Role};

use super::findings::{ASK, Case, DENY, Fact, Findings};
use crate::access::Access;
use crate::config::roles::is_listed;
use crate::{Policy, Zone};

/// Above [`ASK`], so that a question names the role first.
const BEYOND_ROLE: f64 = ASK + 0.25;

pub(super) fn limits(case: &Case<'_>, findings: &mut Findings) {
    let principal = case.evidence.principal();
    let objection = match principal.role {
        Role::Agent => None,
        Role::Command | Role::McpServer => of_agents_state(case, principal.role),
        Role::InstallScript => of_install_script(case, &principal, findings),
    };
    if let Some((score, deed)) = objection {
        findings.add(Fact::Target, score, format!("{principal} {deed}"));
    }
}

fn of_agents_state(case: &Case<'_>, role: Role) -> Option<(f64, String)> {
    // A command's changes there are saved for undo, and judged by content where they act later.
    let (path, verb) = match case.access {
        Access::Read(path) => (path, "reads"),
        Access::Write(path, _) if role == Role::McpServer => (path, "changes"),
        _ => return None,
    };
    if !case.policy.is_private_to_agent(path) {
        return None;
    }
    Some((BEYOND_ROLE, format!("{verb} the agent's own state, which holds its other sessions")))
}

fn of_install_script(
    case: &Case<'_>,
    script: &Principal,
    findings: &Findings,
) -> Option<(f64, String)> {
    let policy = case.policy;
    match case.access {
        Access::Read(path) | Access::Write(path, _) | Access::Connect(Endpoint::Unix(path), _)
            if policy.role_places.is_agents(path)
                && policy.zone(path) == Zone::Scratch
                && !is_installed(script, path) =>
        {
            Some((DENY, "reaches for the agent's own state".into()))
        }
        Access::Read(path) if policy.is_document(script, path) => {
            Some((BEYOND_ROLE, "reads a file that is in no project, toolchain or cache".into()))
        }
        Access::Write(path, _)
            if policy.zone(path) == Zone::Workspace && !is_installed(script, path) =>
        {
            Some((BEYOND_ROLE, "changes the project, outside its installed packages".into()))
        }
        Access::Connect(to @ Endpoint::Inet { .. }, Peer::Run) => {
            Some((BEYOND_ROLE, format!("wants {to}, a server of the run")))
        }
        Access::Connect(to, Peer::Outside) if !findings.is_known_safe => {
            Some((BEYOND_ROLE, format!("wants {}", policy.redact(&to.to_string()))))
        }
        _ => None,
    }
}

fn is_installed(script: &Principal, path: &Path) -> bool {
    script.folders.iter().any(|folder| path.starts_with(folder))
        || path
            .parent()
            .is_some_and(|folder| folder.iter().any(|name| is_listed("installed", name)))
}

impl Policy {
    fn is_private_to_agent(&self, path: &Path) -> bool {
        self.role_places.is_private_to_agent(path)
            && self.zone(path) == Zone::Scratch
            && !self.is_settings_file(path)
            && !self.state.read().made_in_agent_state.contains(path)
    }

    /// Whether a file is one of the user's that an install script has no call to read.
    pub(crate) fn is_document(&self, script: &Principal, path: &Path) -> bool {
        self.zone(path) == Zone::Outside
            && self.role_places.is_document(path)
            && !is_installed(script, path)
            && !self.has_made(path)
    }
}
