//! A trapped [`Call`], and the traits that it is put to. Each is given the call, and the call holds them.

use std::cell::{Cell, RefCell};
use std::ffi::OsString;
use std::fs::File;
use std::net::SocketAddr;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;

use reins_model::{Action, Endpoint, Peer, Principal};
use rustix::fs::OFlags;
use rustix::io::Result;

use crate::backend::HeldCaller;
use crate::caller::{Caller, SignalWatch};
use crate::intent::Intent;
use crate::permit::{
    Affected, Content, Exposure, Meter, Moved, Permit, Preview, Redirect, Refusal, Route,
};
use crate::pinned::Pinned;
use crate::state::{Context, Epoch};

/// Decides what a run may do. Every method may be called from many threads at once.
pub trait Guard: Send + Sync {
    /// What [`Guard::permit`] would do, with no question and no record.
    fn preview(&self, action: &Action<'_>, call: &Call<'_>) -> Preview;

    /// The role of the program that `exec` starts, if that has less authority than the caller.
    /// `variable` looks a name up in the program's environment.
    fn principal_for(
        &self,
        exec: &Action<'_>,
        variable: &dyn Fn(&str) -> Option<String>,
        call: &Call<'_>,
    ) -> Option<Principal>;

    /// Called when the caller has been given a role, before the start of its program is judged.
    fn role_changed(&self, call: &Call<'_>) -> Result<()>;

    /// The secrets that some program has been started with. No other may inherit them.
    fn given_secrets(&self) -> Vec<Swap>;

    /// The secrets for a program that has just been given its role, and may start.
    fn secrets_for(&self, argv: &[OsString], call: &Call<'_>) -> Vec<Swap>;

    /// Judges an action, waiting for a person if need be.
    fn permit<'a>(
        &'a self,
        action: &'a Action<'a>,
        affected: Affected<'a>,
        call: &'a Call<'a>,
    ) -> Result<Box<dyn Permit + 'a>>;

    /// Called when the caller has been given `file`, a regular file that is open for writing.
    fn opened_for_writing(&self, path: &Path, file: &File, call: &Call<'_>);

    /// Called before the caller may read `file`, which can be of any kind.
    fn look_into(&self, path: &Path, file: BorrowedFd<'_>, call: &Call<'_>) -> Content;

    /// What a caller that may read `file` gets in its place, so that it cannot read a secret which
    /// is added later.
    fn snapshot_of(&self, path: &Path, file: BorrowedFd<'_>, call: &Call<'_>) -> Option<OwnedFd>;

    /// Called before judging a regular file that the caller opens through a symlink of another name.
    fn followed_link(&self, link: &Path, target: &Path);

    /// The masked files. `None` if no file can be masked in this run.
    fn masks(&self) -> Option<&dyn Masks>;

    /// Whether changes there are collected in a stage.
    fn is_staged(&self, path: &Path) -> bool;

    /// Whether the run opens files for a guest, which must not reach the run's own processes.
    fn serves_guest(&self) -> bool;

    /// Whether a trapped write to this file is to be throttled and hashed.
    fn is_metered(&self, path: &Path) -> bool;

    /// Waits until the caller may write this many bytes.
    fn meter<'a>(
        &'a self,
        path: &'a Path,
        bytes: u64,
        call: &'a Call<'a>,
    ) -> Result<Box<dyn Meter + 'a>>;

    /// Chooses the route of a connection or a datagram. To redirect it, judge it and call one of
    /// `redirect`'s methods. `peer` is `None` for a port of this machine on which nobody listens.
    fn route(
        &self,
        to: Endpoint<'_>,
        peer: Option<Peer>,
        redirect: &dyn Redirect,
        call: &Call<'_>,
    ) -> Result<Route>;

    /// Who may reach a TCP server that listens on every address.
    fn exposure(&self, address: SocketAddr, call: &Call<'_>) -> Exposure;

    /// Whether the caller's servers keep the ports that they ask for, even with private ports.
    fn needs_real_ports(&self, call: &Call<'_>) -> bool;

    /// Called when the run first listens on the private port `asked`, which is `real` outside.
    fn mapped_port(&self, asked: u16, real: u16, call: &Call<'_>);

    /// Called when the caller tries something that no policy can make work inside a run.
    fn refused(&self, refusal: &Refusal<'_>, call: &Call<'_>);

    /// Asked once the run's processes are gone. While it is true, the terminal is kept for a prompt.
    fn has_open_questions(&self) -> bool;

    /// Must call `suspend`, which stops this process until `fg`.
    fn while_suspended(&self, suspend: &dyn Fn());

    /// Called with a line that explains why a call may behave differently inside a run.
    fn explain(&self, line: &str, call: &Call<'_>);
}

/// A secret and its placeholder, which are of the same length.
#[derive(Clone, PartialEq, Eq)]
pub struct Swap {
    /// What the run has.
    pub placeholder: String,
    /// What it stands for.
    pub real: String,
}

/// Keeps the real content of some files from the run, which never gets a descriptor for them.
pub trait Masks: Send + Sync {
    /// Whether what the caller writes to `path` must pass through a draft.
    fn is_masked(&self, path: &Path, call: &Call<'_>) -> bool;

    /// Returns a draft, opened with `flags`, that will be saved to `real` once it is closed.
    fn open_draft(
        &self,
        path: &Path,
        real: OwnedFd,
        flags: OFlags,
        call: &Call<'_>,
    ) -> Result<OwnedFd>;

    /// Whether the caller checks that it has opened the very file that it looked up, and only then
    /// empties it.
    fn checks_inode(&self, call: &Call<'_>) -> bool;

    /// What `to` must hold once `moved` has taken its place. With `None`, it is a plain rename.
    fn content_after_move(
        &self,
        moved: &Pinned,
        to: &Path,
        call: &Call<'_>,
    ) -> Result<Option<Moved>>;

    /// Called when `real`, the file at `to`, has been given that content.
    fn after_move(&self, moved: &Pinned, to: &Path, real: BorrowedFd<'_>);

    /// What a clone of `source` must hold, if that is a masked file.
    fn content_of_clone(&self, source: BorrowedFd<'_>) -> Option<Vec<u8>>;
}

/// A system call whose thread is waiting.
pub struct Call<'a> {
    pub(crate) context: &'a Arc<Context>,
    pub(crate) guard: &'a Arc<dyn Guard>,
    pub(crate) caller: Rc<Caller>,
    pub(crate) args: [u64; 6],
    pub(crate) epoch: Epoch,
    /// Whether the verdict was based on files that the run could change before the effect.
    pub(crate) rests_on_files: Cell<bool>,
    pub(crate) has_waited: Cell<bool>,
    pub(crate) intent: Cell<Option<Intent>>,
    pub(crate) held: &'a dyn HeldCaller,
    pub(crate) signals: RefCell<SignalWatch>,
}
