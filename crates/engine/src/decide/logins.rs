//! One question for a connection and the login that follows it.
//!
//! ssh, git and database clients connect first, and turn to their credential only when the server asks. So the
//! question about the connection names the credential too, and a yes covers both.

use std::collections::HashMap;

use parking_lot::Mutex;
use reins_model::{Action, Endpoint, Evidence, Reason, Scope, Verdict};
use reins_policy::{Judgement, Policy};

use crate::support::describe_listener;

const SOURCE: &str = "login";
const MAX_REMEMBERED: usize = 1000;
/// What git runs to reach a remote over HTTP.
const GIT_TRANSPORTS: [&str; 2] = ["git-remote-http", "git-remote-https"];

#[derive(Default)]
pub struct Logins {
    /// For each host, the stored tokens that git could send there, each as a phrase.
    tokens: Mutex<HashMap<String, Vec<String>>>,
    /// The same for the passwords that any program could log in to a database with.
    passwords: Mutex<HashMap<String, Vec<String>>>,
    /// The logins that were approved together with their connections, by process and host.
    approved: Mutex<HashMap<(i32, String), Scope>>,
}

pub fn is_git_transport(policy: &Policy, evidence: &dyn Evidence) -> bool {
    GIT_TRANSPORTS.iter().any(|name| policy.is_installed_program(name, evidence))
}

impl Logins {
    /// Notes the tokens that a question about git's connection to this host is to name.
    pub fn offer(&self, to: Endpoint<'_>, tokens: Vec<String>) {
        let mut offered = self.tokens.lock();
        if !tokens.is_empty() && offered.len() < MAX_REMEMBERED {
            offered.entry(to.to_string()).or_insert(tokens);
        }
    }

    /// Notes the passwords that a question about any connection to this server is to name.
    pub fn offer_passwords(&self, to: Endpoint<'_>, passwords: Vec<String>) {
        let mut offered = self.passwords.lock();
        if !passwords.is_empty() && offered.len() < MAX_REMEMBERED {
            // They stay as they are, so that no earlier yes comes to cover more than it named.
            offered.entry(to.to_string()).or_insert(passwords);
        }
    }

    /// Widens a question about a connection to cover the login.
    pub fn mention(
        &self,
        policy: &Policy,
        action: &Action<'_>,
        judgement: &mut Judgement,
        evidence: &dyn Evidence,
    ) {
        let Action::Connect { to, .. } = action else { return };
        if judgement.verdict != Verdict::Ask {
            return;
        }
        let is_inet = matches!(to, Endpoint::Inet { .. });
        let passwords = self.passwords.lock().get(&to.to_string()).map(|all| all.join(" or "));
        let login = if let Some(passwords) = passwords {
            let program = policy.program_name(evidence).unwrap_or_else(|| "it".into());
            let server = describe_listener(to).map(|name| format!(" ({name})")).unwrap_or_default();
            format!("{program} log in there{server} with {passwords}")
        } else if is_inet && policy.is_installed_program("ssh", evidence) {
            let usage = policy.program_name(evidence).filter(|name| name != "ssh");
            format!(
                "ssh log in there with your key, for {}",
                usage.as_deref().unwrap_or("any command")
            )
        } else if is_git_transport(policy, evidence)
            && let Some(tokens) = self.tokens.lock().get(&to.to_string())
        {
            format!("git log in there with {}", tokens.join(" or "))
        } else {
            return;
        };
        let text = format!("a yes also lets {login}; the secret stays outside the run");
        let reason = Reason { source: SOURCE.into(), score: 0.0, text };
        judgement.reasons.insert(judgement.reasons.len().min(1), reason);
    }

    /// Notes a yes, if its question mentioned the login.
    pub fn note(&self, pid: i32, action: &Action<'_>, judgement: &Judgement, scope: Scope) {
        let mut approved = self.approved.lock();
        if let Action::Connect { to, .. } = action
            && judgement.reasons.iter().any(|reason| reason.source == SOURCE)
            && approved.len() < MAX_REMEMBERED
        {
            approved.insert((pid, to.to_string()), scope);
        }
    }

    /// Takes back every yes that a login has yet to use. None says which rule it came with.
    pub fn withdraw(&self) {
        self.approved.lock().clear();
    }

    /// The scope of the yes that covers this process's login. It is used up.
    pub fn take(&self, pid: i32, to: Endpoint<'_>) -> Option<Scope> {
        self.approved.lock().remove(&(pid, to.to_string()))
    }

    /// The same, if the question named this token.
    pub fn take_for_token(&self, pid: i32, to: Endpoint<'_>, token: &String) -> Option<Scope> {
        let host = to.to_string();
        // A pool logs in on many connections at once, so this yes is not used up.
        if self.passwords.lock().get(&host).is_some_and(|named| named.contains(token)) {
            return self.approved.lock().get(&(pid, host)).copied();
        }
        let was_named = self.tokens.lock().get(&host)?.contains(token);
        if was_named { self.take(pid, to) } else { None }
    }
}
