//! The names and shapes of release 0.1.0, forwarded to today's. Nothing else in the crate uses
//! them.

use std::ffi::OsString;
use std::fs::File;
use std::net::SocketAddr;
use std::os::fd::BorrowedFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use reins_model::{Action, Endpoint, Peer};
use rustix::io::Result;

use crate::{
    Affected, Call, Ending, Error, Hooks, Host, Launcher, Meter, MountAccess, MountPlan, Overlay,
    Permit, Pinned, Preview, Redirect, Refusal, Route, StagedFolder, Started,
};

#[doc(hidden)]
pub use crate::{BackendKind as Backend, evidence as facts};

/// Now [`Hooks`].
#[doc(hidden)]
pub trait Overseer: Send + Sync {
    fn preview(&self, action: &Action<'_>, call: &Call<'_>) -> Preview;

    fn permit<'a>(
        &'a self,
        action: &'a Action<'a>,
        affected: &'a [&'a Pinned],
        call: &'a Call<'a>,
    ) -> Result<Box<dyn Permit + 'a>>;

    fn opened_for_writing(&self, path: &Path, file: BorrowedFd<'_>, call: &Call<'_>);

    fn is_metered(&self, path: &Path) -> bool;

    fn meter<'a>(
        &'a self,
        path: &'a Path,
        bytes: u64,
        call: &'a Call<'a>,
    ) -> Result<Box<dyn Meter + 'a>>;

    fn divert(
        &self,
        to: Endpoint<'_>,
        peer: Option<Peer>,
        diversion: &dyn Diversion,
        call: &Call<'_>,
    ) -> Option<Result<()>>;

    fn refused(&self, refusal: &Refusal<'_>, call: &Call<'_>);
    fn has_open_questions(&self) -> bool {
        false
    }
}

/// Now [`Redirect`].
#[doc(hidden)]
pub trait Diversion {
    fn go(&self, to: SocketAddr) -> Result<u16>;
    fn go_to_resolver(&self, resolver: SocketAddr) -> Result<()>;
    fn go_to_abstract(&self, name: &[u8]) -> Result<()>;
    fn pinned(&self) -> Option<&Path>;
    fn put_off(&self, to: SocketAddr, is_stand_in: bool) -> Option<Result<()>>;
}

struct OverseerHooks(Arc<dyn Overseer>);

impl Hooks for OverseerHooks {
    fn preview(&self, action: &Action<'_>, call: &Call<'_>) -> Preview {
        self.0.preview(action, call)
    }

    fn permit<'a>(
        &'a self,
        action: &'a Action<'a>,
        affected: Affected<'a>,
        call: &'a Call<'a>,
    ) -> Result<Box<dyn Permit + 'a>> {
        self.0.permit(action, affected.files(), call)
    }

    fn opened_for_writing(&self, path: &Path, file: BorrowedFd<'_>, call: &Call<'_>) {
        self.0.opened_for_writing(path, file, call);
    }

    fn is_metered(&self, path: &Path) -> bool {
        self.0.is_metered(path)
    }

    fn meter<'a>(
        &'a self,
        path: &'a Path,
        bytes: u64,
        call: &'a Call<'a>,
    ) -> Result<Box<dyn Meter + 'a>> {
        self.0.meter(path, bytes, call)
    }

    fn route(
        &self,
        to: Endpoint<'_>,
        peer: Option<Peer>,
        redirect: &dyn Redirect,
        call: &Call<'_>,
    ) -> Result<Route> {
        match self.0.divert(to, peer, &RedirectDiversion(redirect), call) {
            Some(outcome) => outcome.map(|()| Route::Redirected),
            None => Ok(Route::Direct),
        }
    }

    fn refused(&self, refusal: &Refusal<'_>, call: &Call<'_>) {
        self.0.refused(refusal, call);
    }

    fn has_open_questions(&self) -> bool {
        self.0.has_open_questions()
    }
}

struct RedirectDiversion<'a>(&'a dyn Redirect);

impl Diversion for RedirectDiversion<'_> {
    fn go(&self, to: SocketAddr) -> Result<u16> {
        self.0.connect_to(to)
    }

    fn go_to_resolver(&self, resolver: SocketAddr) -> Result<()> {
        self.0.connect_to_resolver(resolver)
    }

    fn go_to_abstract(&self, name: &[u8]) -> Result<()> {
        self.0.connect_to_abstract(name)
    }

    fn pinned(&self) -> Option<&Path> {
        self.0.pinned_path()
    }

    fn put_off(&self, to: SocketAddr, is_stand_in: bool) -> Option<Result<()>> {
        if self.0.has_data() {
            return None;
        }
        Some(self.0.defer_connect(to, is_stand_in))
    }
}

impl Started {
    /// Now [`Started::supervise`].
    #[doc(hidden)]
    pub fn serve(
        self,
        overseer: Arc<dyn Overseer>,
        overlay: &mut dyn Overlay,
    ) -> std::result::Result<Ending, Error> {
        self.supervise(Arc::new(OverseerHooks(overseer)), overlay)
    }
}

/// Now [`Launcher`].
#[doc(hidden)]
pub struct Launch {
    pub host: Host,
    pub backend: Backend,
    pub view: Option<View>,
    pub command: Vec<OsString>,
    pub environment: Vec<(OsString, OsString)>,
    pub readable: Option<Vec<PathBuf>>,
    pub traps_writes: bool,
    pub lifeline: File,
}

impl Launch {
    pub fn start(self) -> std::result::Result<Started, Error> {
        let mut launcher = Launcher::new(self.host, self.backend, self.command, self.lifeline);
        launcher.mounts = self.view.as_ref().map(View::to_plan);
        launcher.environment = self.environment;
        launcher.readable = self.readable;
        launcher.traps_writes = self.traps_writes;
        launcher.start()
    }
}

/// Now [`MountPlan`].
#[doc(hidden)]
#[derive(Clone, Debug, Default)]
pub struct View {
    pub is_isolated: bool,
    pub staged: Vec<[PathBuf; 3]>,
    pub emptied: Vec<PathBuf>,
    pub kept: Vec<(PathBuf, bool)>,
    pub covered: Vec<PathBuf>,
}

impl View {
    pub fn is_private(&self, path: &Path) -> bool {
        self.to_plan().is_private(path)
    }

    fn to_plan(&self) -> MountPlan {
        let staged = self.staged.iter().cloned();
        let kept = self.kept.iter().map(|(path, is_writable)| {
            let access = if *is_writable { MountAccess::Writable } else { MountAccess::ReadOnly };
            (path.clone(), access)
        });
        MountPlan {
            replaced: Vec::new(),
            is_isolated: self.is_isolated,
            staged: staged.map(StagedFolder::from).collect(),
            emptied: self.emptied.clone(),
            kept: kept.collect(),
            covered: self.covered.clone(),
            symlinks: Vec::new(),
        }
    }
}
