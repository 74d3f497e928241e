//! A loaded policy: what is fixed, the rules, what the run has done, and how to learn more.

use std::borrow::Cow;
use std::ops::Deref;
use std::path::{Path, PathBuf};

use parking_lot::RwLock;
use reins_git::commits::Wanted;
use reins_git::config::Setting;
use reins_model::HostPort;

use crate::command::Tools;
use crate::config::Config;
use crate::rules::Rules;
use crate::state::State;

/// Judges the actions of one run. It dereferences to its [`Config`].
pub struct Policy {
    /// The user's rules and answers.
    pub rules: Rules,
    pub(crate) config: Config,
    pub(crate) state: RwLock<State>,
    pub(crate) probes: Box<dyn Probes>,
    pub(crate) tools: Tools,
}

/// Evidence about the machine, where [`Evidence`](reins_model::Evidence) is about one caller.
/// An answer may run a program, so each is asked for only when a verdict depends on it.
pub trait Probes: Send + Sync {
    /// Hears that `path` is about to change, while what it holds can still be read.
    fn before_change(&self, policy: &Policy, path: &Path);

    /// Whether a commit from before the run has such a version of `path`.
    fn was_committed(&self, policy: &Policy, path: &Path, wanted: Wanted<'_>) -> bool;

    /// Every setting of git's that counts in `folder`.
    fn git_settings(&self, folder: &Path) -> Vec<Setting>;

    /// The text that a push from `folder` would add to each file: see [`reins_git::Git::unpushed_text`].
    fn unpushed_text(&self, folder: &Path, revisions: &[&str]) -> Vec<(PathBuf, String)>;

    /// What the user's git template has for this hook.
    fn template_hook(&self, policy: &Policy, hook: &Path) -> Option<Vec<u8>>;

    /// The registries that variables and settings files name, each with a tool that uses it.
    fn configured_registries(&self, policy: &Policy) -> &[(HostPort, String)];

    /// The registries that the package managers name when asked. The first call may take a second.
    fn reported_registries(&self, policy: &Policy) -> &[(HostPort, String)];
}

/// Learns nothing. It is for reading settings, not for judging a run.
pub struct NoProbes;

impl Probes for NoProbes {
    fn before_change(&self, _: &Policy, _: &Path) {}

    fn was_committed(&self, _: &Policy, _: &Path, _: Wanted<'_>) -> bool {
        false
    }

    fn git_settings(&self, _: &Path) -> Vec<Setting> {
        Vec::new()
    }

    fn unpushed_text(&self, _: &Path, _: &[&str]) -> Vec<(PathBuf, String)> {
        Vec::new()
    }

    fn template_hook(&self, _: &Policy, _: &Path) -> Option<Vec<u8>> {
        None
    }

    fn configured_registries(&self, _: &Policy) -> &[(HostPort, String)] {
        &[]
    }

    fn reported_registries(&self, _: &Policy) -> &[(HostPort, String)] {
        &[]
    }
}

impl Deref for Policy {
    type Target = Config;

    fn deref(&self) -> &Config {
        &self.config
    }
}

impl Policy {
    /// A policy is loaded with no probes. This gives it some.
    pub fn with_probes(self, probes: impl Probes + 'static) -> Self {
        Self { probes: Box::new(probes), ..self }
    }

    /// Keeps new worktrees from joining the workspace, for a run that could not use or keep them.
    pub fn fix_workspace(&mut self) {
        self.config.layout.is_workspace_fixed = true;
    }

    /// Whether the run has made anything in a hidden folder of the home, such as a new toolchain.
    pub fn has_made_outside(&self) -> bool {
        !self.state.read().made_outside.is_empty()
    }

    pub(crate) fn was_committed(&self, path: &Path, wanted: Wanted<'_>) -> bool {
        self.probes.was_committed(self, path, wanted)
    }

    /// `text` without the secrets in it.
    pub fn redact<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let mut spans = self.secrets.spans(text);
        spans.extend(self.state.read().secrets_read.spans(text));
        spans.extend(self.canaries.spans(text));
        reins_secrets::redact(text, spans)
    }
}
