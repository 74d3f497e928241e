//! What tools may keep outside the workspace with no question: locks, empty folders, and new
//! entries in their state folders. Existing data, and whatever a program would later load as code
//! or settings, still ask. The names are in tool-state.txt.

use std::ffi::OsStr;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::LazyLock;

use reins_model::table::Lists;
use reins_model::{Action, Change, Endpoint, Evidence, Peer, Role, Transport, Verdict};

use crate::access::Edit;
use crate::command::{caller_names, is_shell};
use crate::config::layout::StateFolder;
use crate::config::tool_files::is_named_like_code;
use crate::{Policy, Zone};

/// A lock holds at most a process id and a host name. A larger file is data.
const MAX_LOCK_BYTES: u64 = 256;
/// A program looks for its settings at `APP/FILE`, and for plugins down to `APP/PROFILE/FOLDER`.
/// Deeper in a folder that the run made, such names belong to something that it unpacked.
const SETTINGS_DEPTH: usize = 2;
const PLUGINS_DEPTH: usize = 3;
/// The kernel picks a port from here on. A proxy or a mirror has a fixed one, below.
const FIRST_EPHEMERAL_PORT: u16 = 32768;

static NAMES: LazyLock<Lists> =
    LazyLock::new(|| Lists::of(include_str!("../../data/tool-state.txt")));

pub(crate) fn is_named(class: &str, name: impl AsRef<OsStr>) -> bool {
    NAMES.has(class, name)
}

/// Whether a program loads a file of this name as code or settings.
fn is_loaded_file(name: &OsStr) -> bool {
    is_named("loaded-file", name) || is_named_like_code(name)
}

/// How an action should fail, in place of a question, because its caller copes with that.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fallback {
    /// A hard link fails with `EXDEV`, and the caller copies the file.
    Copy,
    /// The use of a cache, command history or telemetry fails with `EACCES`, and the caller does without it.
    DoWithout,
    /// An old daemon cannot be reached, and the caller starts its own. Gradle copes only with `EPERM`.
    StartOwn,
}

impl Policy {
    /// Whether an edit outside the workspace only keeps a tool's own state.
    pub(crate) fn is_tool_state(
        &self,
        path: &Path,
        edit: Edit<'_>,
        evidence: &dyn Evidence,
    ) -> bool {
        let folder = self.layout.state_folders.get(path);
        if folder.is_none() && !self.is_hidden_in_home(path) {
            return false;
        }
        if self.layout.is_checked_settings(path) {
            return matches!(
                edit,
                Edit::Change(Change::Create | Change::Content)
                    | Edit::MoveHere { is_directory: false, .. }
            );
        }
        if self.layout.store(path).is_some() || self.layout.write_guard(path).is_some() {
            return false;
        }
        let is_made = self.has_made(path);
        if edit == Edit::Change(Change::CreateDirectory) || is_made && edit == Edit::Remove {
            return true;
        }
        // A missing file reads as empty, and an empty one holds no data to lose.
        let is_new = match edit {
            Edit::Change(Change::Create | Change::CreateSymlink { .. }) | Edit::LinkHere => true,
            Edit::MoveHere { .. } => evidence.content(path, 0).is_some(),
            _ => false,
        };
        if is_lock(path) {
            let is_reused = matches!(edit, Edit::Change(_))
                && evidence.size(path).is_some_and(|size| size <= MAX_LOCK_BYTES);
            let is_folder = matches!(edit, Edit::MoveHere { is_directory: true, .. });

            return (is_new || is_made || is_reused) && !is_folder && !is_in_glob_folder(path);
        }
        if is_made
            && matches!(edit, Edit::Change(Change::Access | Change::Attributes))
            && evidence.size(path).is_none()
        {
            return true;
        }
        let Some(folder) = folder else {
            return (is_new || is_made)
                && !matches!(edit, Edit::Change(Change::CreateSymlink { .. }))
                && self.is_transient(path);
        };
        (is_new || is_made) && !self.would_be_loaded(path, edit, folder, evidence)
    }

    /// Whether a path in a hidden folder is a log or part of a cache, and is not named like code.
    fn is_transient(&self, path: &Path) -> bool {
        let Ok(names) = path.strip_prefix(&self.places.home) else { return false };
        let is_loaded = |name: &OsStr| is_named("loaded-folder", name) || is_loaded_file(name);
        // Only near the top: deeper down, such a folder may be part of a program's source.
        names.iter().take(PLUGINS_DEPTH).any(|name| is_named("transient", name))
            && !names.iter().any(is_loaded)
            && !self.is_command(path)
    }

    /// Whether the run made `path` outside the workspace, or a state folder that it is in.
    pub(crate) fn has_made(&self, path: &Path) -> bool {
        let state = self.state.read();
        let within = self
            .layout
            .state_folders
            .get(path)
            .map_or(1, |folder| folder.below(path).count().max(1));
        !state.made_outside.is_empty()
            && path.ancestors().take(within).any(|above| state.made_outside.contains(above))
    }

    fn would_be_loaded(
        &self,
        path: &Path,
        edit: Edit<'_>,
        folder: StateFolder,
        evidence: &dyn Evidence,
    ) -> bool {
        let name = path.file_name().unwrap_or_default();
        let depth = folder.depth_of(path);
        if self.layout.loaded.get(path).is_some()
            || self.is_command(path) && !is_named("probe", name)
        {
            return true;
        }
        // A symlink in place of a folder would put all that is under it where the run can write.
        let is_symlink = matches!(edit, Edit::Change(Change::CreateSymlink { .. }));
        let leads_to_loaded = || {
            self.layout.loaded.under(path).next().is_some()
                || self.command_folders().any(|commands| commands.starts_with(path))
        };
        if is_symlink && depth <= 1 || edit.may_redirect() && leads_to_loaded() {
            return true;
        }
        if is_named("inert", name) && !is_symlink && !is_in_glob_folder(path) {
            return false;
        }
        let is_old =
            |folder: &Path| !self.has_made(folder) && evidence.content(folder, 0).is_none();
        if is_loaded_file(name) && (depth <= SETTINGS_DEPTH || path.parent().is_some_and(is_old)) {
            return true;
        }
        let mut folders =
            path.ancestors().take(folder.below(path).count()).skip(usize::from(!is_symlink));
        folders.any(|above| {
            is_named("loaded-folder", above.file_name().unwrap_or_default())
                && (folder.depth_of(above) <= PLUGINS_DEPTH || is_old(above))
        })
    }

    fn command_folders(&self) -> impl Iterator<Item = &Path> {
        self.layout.command_folders.iter().map(AsRef::as_ref)
    }

    fn is_command(&self, path: &Path) -> bool {
        self.command_folders().any(|folder| path.parent() == Some(folder))
    }

    /// How to fail an action in place of a question, if its caller has another way.
    pub fn fallback_for(&self, action: &Action<'_>, evidence: &dyn Evidence) -> Option<Fallback> {
        let fallback = match *action {
            Action::Link { from, to }
                if self.zone(from) == Zone::Outside
                    && self.zone(to) != Zone::Outside
                    && self.copies_if_link_fails(evidence) =>
            {
                Fallback::Copy
            }
            Action::Write {
                path,
                change: Change::Create | Change::CreateDirectory | Change::Content,
            } if self.zone(path) != Zone::Workspace && is_optional(path) => Fallback::DoWithout,
            Action::Connect { to, peer: Peer::Outside }
                if self.destinations.find("telemetry", &to).is_some() =>
            {
                Fallback::DoWithout
            }
            Action::Connect { to: Endpoint::Inet { address, .. }, peer: Peer::Outside }
                if is_build_daemon(address, evidence) =>
            {
                Fallback::StartOwn
            }
            Action::Read { path } if is_optional(path) && is_interactive_shell(evidence) => {
                Fallback::DoWithout
            }
            _ => return None,
        };
        let judgement = self.judge(action, evidence);
        // What the user's own rules stop is never passed over in silence.
        let is_default = judgement.reasons.first().is_some_and(|reason| match action {
            Action::Read { .. } => reason.source == "sensitive",
            Action::Connect { .. } => reason.source == "egress",
            _ => reason.source == "paths",
        });
        if judgement.verdict != Verdict::Allow && is_default { Some(fallback) } else { None }
    }

    /// Whether the caller is known to copy a file that it cannot link to.
    pub fn copies_if_link_fails(&self, evidence: &dyn Evidence) -> bool {
        // With `--local`, git gives up instead.
        let insists = evidence.arguments().iter().any(|word| word == "--local" || word == "-l");
        !insists && caller_names(evidence).iter().any(|name| is_named("copies", name))
    }
}

fn is_optional(path: &Path) -> bool {
    path.iter().rev().take(2).any(|name| is_named("optional", name))
}

/// Whether the caller is looking for a daemon from an earlier build, and can do without it.
fn is_build_daemon(address: SocketAddr, evidence: &dyn Evidence) -> bool {
    is_ephemeral_and_local(address) && has_argument("daemon-client", evidence)
}

/// Whether a build tool is asking a daemon outside the run to give up its lock on a shared cache.
/// Without that datagram, the build waits for the lock and fails.
pub(crate) fn is_request_for_lock(to: &Endpoint<'_>, evidence: &dyn Evidence) -> bool {
    let Endpoint::Inet { address, transport: Transport::Udp, .. } = *to else { return false };
    is_ephemeral_and_local(address)
        && evidence.principal().role != Role::InstallScript
        && (has_argument("daemon", evidence) || has_argument("daemon-client", evidence))
}

fn is_ephemeral_and_local(address: SocketAddr) -> bool {
    address.ip().to_canonical().is_loopback() && address.port() >= FIRST_EPHEMERAL_PORT
}

fn has_argument(class: &str, evidence: &dyn Evidence) -> bool {
    evidence.arguments().iter().any(|word| is_named(class, word))
}

/// Such a shell reads its history as it starts.
fn is_interactive_shell(evidence: &dyn Evidence) -> bool {
    let arguments = evidence.arguments();
    let words: Vec<_> = arguments.iter().skip(1).map(|word| word.to_string_lossy()).collect();
    let has_flag = words
        .iter()
        .any(|word| word.starts_with('-') && !word.starts_with("--") && word.contains('i'));
    let is_interactive = has_flag || words.iter().all(|word| word.starts_with('-'));
    is_interactive && caller_names(evidence).iter().any(|name| is_shell(name))
}

/// Every file of a folder such as `conf.d` is loaded, whatever its name.
fn is_in_glob_folder(path: &Path) -> bool {
    path.parent().is_some_and(|parent| parent.extension().is_some_and(|ending| ending == "d"))
}

fn is_lock(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default();
    is_named("lock", name) && !is_named("not-lock", name) && !is_loaded_file(name)
}
