//! Using a credential that stays outside the run: a masked token, or an ssh key.

use std::path::Path;

use reins_model::{
    Action, Cause, Change, Endpoint, Evidence, Peer, Qualifier, Reason, Role, Verdict, wildcard,
};

use super::judgement::Judgement;
use crate::access::Access;
use crate::command::Command;
use crate::rules::CompiledRule;
use crate::{Policy, Zone};

/// ssh binds a control socket under its name, a dot and this many random characters.
const SOCKET_SUFFIX_LENGTH: usize = 16;
/// What answers call ssh while it carries one of git's commands.
const GIT_FETCH: &str = "git's fetches over ssh";
const GIT_PUSH: &str = "git's fetches and pushes over ssh";
const GIT_OVER_SSH: [(&str, &str); 2] =
    [("git-upload-pack", GIT_FETCH), ("git-receive-pack", GIT_PUSH)];
const GPG_KEYS: &str = "private-keys-v1.d";

impl Policy {
    /// Judges using a credential at a host. `id` names it in rules, and `why` to a person.
    /// A rule that denies reading its `file` denies this too.
    pub fn judge_credential(
        &self,
        to: Endpoint<'_>,
        id: &str,
        file: Option<&Path>,
        why: String,
        evidence: &dyn Evidence,
    ) -> Judgement {
        let principal = evidence.principal();
        if principal.role == Role::InstallScript {
            let text = format!("{principal} gets no credential");
            return Judgement::new(
                Verdict::Deny,
                0.0,
                vec![Reason { source: "role".into(), score: 0.0, text }],
            );
        }
        let access = Access::Connect(to, Peer::Outside);
        let covers = |rule: &&CompiledRule| {
            rule.text.credential().is_some_and(|wanted| wildcard(wanted, id))
                && rule.matches_target(&access, evidence)
                && self.covers_caller(rule, evidence)
        };
        let strictest = self
            .rules
            .written
            .read()
            .iter()
            .filter(covers)
            .max_by_key(|rule| rule.verdict)
            .map(|rule| rule.decision("rule"));
        let answer =
            self.rules.answers.read().iter().rfind(covers).map(|answer| answer.decision("answer"));
        let denial = file.and_then(|file| self.denial_of(&Access::Read(file), evidence));
        let (verdict, reason) = match denial.or(strictest) {
            Some(denial @ (Verdict::Deny, _)) => denial,
            rule => answer.or(rule).unwrap_or((Verdict::Ask, None)),
        };
        let own = Reason { source: "credential".into(), score: 0.0, text: why };
        let mut judgement = Judgement::new(verdict, 0.0, reason.into_iter().chain([own]).collect());
        if verdict != Verdict::Allow
            && let Some(Cause { exact, .. }) = self.rules_for(&access, evidence)
        {
            let exact = exact.with(Qualifier::Credential(id.to_owned()));
            judgement.causes.push(Cause { exact, wider: None });
        }
        judgement
    }

    /// The caller, as an answer about a secret names it: its program, and the script that this runs.
    ///
    /// Unlike the names that a rule's `program` matches, a caller cannot choose it. A program
    /// that the run could have written goes by its whole path.
    pub fn program_name(&self, evidence: &dyn Evidence) -> Option<String> {
        let program = evidence.program()?;
        let mut argv = evidence.arguments();
        if let Some(first) = argv.first_mut() {
            *first = program.clone().into();
        }
        let command = Command::new(&program, &program, None, &argv, Path::new("/"));
        let mut names: Vec<_> = command.invocations().map(|(name, _)| name.to_owned()).collect();
        names.dedup();
        if self.zone(&program) != Zone::Outside || self.has_made(&program) {
            *names.first_mut()? = program.to_string_lossy().into_owned();
        }
        if names == ["ssh"]
            && let Some((_, line)) = command.remote_line()
            && let Some((_, name)) =
                GIT_OVER_SSH.iter().find(|(program, _)| is_only(program, &line))
        {
            return Some((*name).to_owned());
        }
        Some(names.join(" "))
    }

    /// Whether the caller is the very program that an answer was about, if it was about one.
    pub(crate) fn covers_caller(&self, rule: &CompiledRule, evidence: &dyn Evidence) -> bool {
        let Some(answered) = rule.text.program.as_deref() else { return true };
        match (answered, self.program_name(evidence).as_deref()) {
            // Whoever may run any command there may run git's, and whoever may push may fetch.
            ("ssh", Some(GIT_FETCH | GIT_PUSH)) | (GIT_PUSH, Some(GIT_FETCH)) => true,
            (answered, caller) => caller == Some(answered),
        }
    }

    /// Whether the caller is the installed program of this name.
    pub fn is_installed_program(&self, name: &str, evidence: &dyn Evidence) -> bool {
        evidence.program().is_some_and(|program| {
            program.ends_with(name)
                && self.zone(&program) == Zone::Outside
                && !self.has_made(&program)
        })
    }

    /// Whether ssh or gpg is updating its own folder, as it must to log in or to sign.
    pub(crate) fn is_key_housekeeping(&self, action: &Action<'_>, evidence: &dyn Evidence) -> bool {
        if self.is_installed_program("ssh", evidence) {
            return self.is_ssh_housekeeping(action, evidence);
        }
        let Some(path) = action.path() else { return false };
        let keys = path.with_file_name(GPG_KEYS);
        if self.layout.store(&keys).is_none_or(|mark| !mark.owners.starts_with("gpg")) {
            return false;
        }
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let is_agents_socket = name.starts_with("S.gpg-agent");
        match action {
            Action::Write { change: Change::Access, .. } if path == keys => {
                self.is_installed_program("gpg-agent", evidence)
            }
            Action::Write { change: Change::Create | Change::Access, .. }
            | Action::Delete { .. }
                if is_agents_socket =>
            {
                self.is_installed_program("gpg-agent", evidence)
            }
            // Checking a signature opens the trust database for writing.
            Action::Write { change: Change::Create | Change::Content, .. } => {
                let verifies = evidence.arguments().iter().any(|argument| argument == "--verify");
                (name == "random_seed" || name == "trustdb.gpg" && verifies)
                    && self.is_installed_program("gpg", evidence)
            }
            _ => false,
        }
    }

    /// Whether ssh is noting a host's key, or setting up a `ControlMaster` socket.
    fn is_ssh_housekeeping(&self, action: &Action<'_>, evidence: &dyn Evidence) -> bool {
        let folder = self.ssh_folder.as_path();
        let is_inside = |path: &Path| path.starts_with(folder);
        let is_known_hosts = |path: &Path| {
            path.parent() == Some(folder)
                && path.file_stem().is_some_and(|stem| stem == "known_hosts")
        };
        // `Include` may read any file in the public folders.
        let is_new_socket = |path: &Path| {
            self.layout.store(path).is_some()
                && path.extension().is_some_and(|suffix| suffix.len() == SOCKET_SUFFIX_LENGTH)
        };
        let is_no_file = |path: &Path| is_inside(path) && evidence.size(path).is_none();
        match *action {
            Action::Write { path, change: Change::CreateDirectory } => path == folder,
            Action::Write { change: Change::CreateSymlink { .. }, .. } => false,
            Action::Write { path, change } => {
                is_known_hosts(path)
                    || change == Change::Create && is_inside(path) && is_new_socket(path)
            }
            Action::Delete { path, is_directory: false } => {
                is_known_hosts(path) && path.extension().is_some() || is_no_file(path)
            }
            Action::Rename { from, to, is_directory: false, .. } => {
                is_known_hosts(from) && is_known_hosts(to)
            }
            Action::Link { from, to } => {
                is_known_hosts(from) && is_known_hosts(to)
                    || is_new_socket(from) && is_no_file(from) && from.with_extension("") == to
            }
            _ => false,
        }
    }
}

/// Whether a shell's line runs `program` on one quoted path, and nothing else.
fn is_only(program: &str, line: &str) -> bool {
    let path =
        line.strip_prefix(program).and_then(|rest| rest.strip_prefix(" '")?.strip_suffix('\''));
    path.is_some_and(|path| !path.contains('\''))
}
