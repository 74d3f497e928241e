//! The agent's credentials during the run.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::{Mutex, RwLock};
use reins_model::HostPort;
use reins_secrets::{Credential, Owner, Vault};
use reins_supervisor::Swap;

use super::entries::{holds, served};
use super::keys::{Keys, is_among};
use super::store;
use crate::decide::RunContext;
use crate::support::{Event, OpenFile, describe};

pub struct AgentLogin {
    pub(super) run: Arc<RunContext>,
    pub(super) vault: Mutex<Vault>,
    /// Cleared if the agent refuses the run's CA.
    pub(super) is_active: AtomicBool,
    pub(super) has_other_source: bool,
    pub(super) proposed_hosts: Vec<HostPort>,
    /// The agent's files, and those that real values have been moved to.
    pub(super) files: RwLock<Vec<PathBuf>>,
    /// The tokens that MCP servers have been started with.
    pub(super) given: Mutex<Vec<Swap>>,
    pub(super) drafts: Mutex<Vec<Draft>>,
    /// Raised when there comes to be a draft.
    pub(super) has_work: Event,
    /// Each refresh that is under way holds a clone.
    pub(super) refreshes: Arc<()>,
}

/// What the run writes to in place of one of the agent's files.
pub struct Draft {
    pub path: PathBuf,
    pub open: OpenFile,
    pub real: File,
    /// What the draft held at first. If it still does, the real file is left alone.
    pub initial: Vec<u8>,
}

impl AgentLogin {
    pub fn new(run: Arc<RunContext>, keys: Keys) -> io::Result<Self> {
        Ok(Self {
            run,
            vault: Mutex::new(keys.vault),
            is_active: AtomicBool::new(keys.is_active),
            has_other_source: keys.has_other_source,
            proposed_hosts: keys.proposed_hosts,
            files: RwLock::new(keys.files),
            given: Mutex::default(),
            drafts: Mutex::default(),
            has_work: Event::new()?,
            refreshes: Arc::default(),
        })
    }

    pub(super) fn is_active(&self) -> bool {
        self.is_active.load(Ordering::SeqCst)
    }

    /// Whether `path` is one of the agent's files that may hold tokens.
    pub fn covers(&self, path: &Path) -> bool {
        is_among(&self.files.read(), path)
    }

    /// Lets the agent or a server use its key from another masked file, such as `.env` or `.mcp.json`.
    pub fn adopt(&self, Credential { name, real, placeholder, .. }: &Credential) {
        let policy = &self.run.policy;
        if policy.profile.login.variables.contains(name) {
            self.vault.lock().adopt(name, Owner::Agent, real, placeholder);
        } else if let Some(server) = served(policy).find(|server| holds(server, real)) {
            self.vault.lock().adopt(name, Owner::Server(server.name.clone()), real, placeholder);
        }
    }

    pub(super) fn hide(
        &self,
        path: &Path,
        content: &[u8],
    ) -> Result<Vec<u8>, reins_secrets::Error> {
        self.vault.lock().hide(path, content, &|text| self.run.policy.secret_spans(text))
    }

    /// Writes `edit` to `file` with its real values. `path` is the agent's file that it is for.
    pub(super) fn save(&self, path: &Path, edit: &[u8], file: &File) -> io::Result<()> {
        let holds_login = self.vault.lock().tokens().iter().any(|token| {
            token.is_for_refresh() && token.place.as_ref().is_some_and(|(file, _)| file == path)
        });
        let _lock = if holds_login { store::lock(path) } else { None };
        let current = store::read(path).unwrap_or_default();
        let detector = |text: &str| self.run.policy.secret_spans(text);
        let restored = self.vault.lock().restore(path, edit, &current, &detector);
        let restored = restored.map_err(io::Error::other)?;
        store::write(file, &restored)?;
        // This is how the vault learns that a new login has been saved, and where.
        self.hide(path, &restored).ok();
        Ok(())
    }

    pub(super) fn warn_unsaved(&self, path: &Path, error: &io::Error) {
        let path = describe::path(&self.run.policy, path);
        self.run
            .reporter
            .warn(format!("the edit of the masked file {path} was not saved: {error}"));
    }
}
