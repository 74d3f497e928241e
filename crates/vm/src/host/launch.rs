//! Opens all that the runner needs. It is inside the run, and so cannot reach the state folder.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Seek};
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};

use rustix::fs::{MemfdFlags, Mode};
use rustix::io::FdFlags;
use rustix::process::{Resource, getegid, geteuid, getgroups, getrlimit, umask};

use super::home::Home;
use super::image::GuestImage;
use super::parts::Survey;
use super::private_files;
use crate::attempt::Attempt;
use crate::messages::{Setup, User};
use crate::plan::{Acceleration, Descriptors, Plan, ShareSocket};
use crate::runner;

/// The kernel, the initramfs and a shell fit in this.
const MIN_MEMORY: u64 = 384 << 20;
/// Pages are taken from the host only once the guest has used them.
const DEFAULT_MEMORY: u64 = 4 << 30;
/// The guest has its own of these.
const NEVER_SHARED: [&str; 3] = ["/dev", "/proc", "/sys"];

/// What a guest is asked to be.
pub struct Guest {
    /// The program to run in it, and its arguments.
    pub command: Vec<OsString>,
    /// The folder whose disk it uses.
    pub workspace: PathBuf,
    /// Further places where its changes go to the host, and not to its disk.
    pub shared: Vec<PathBuf>,
    /// Its memory, in bytes.
    pub memory: Option<u64>,
    /// The most processes and threads that its user may have.
    pub max_processes: Option<u32>,
    /// The abstract name of a socket that is to be reached from it.
    pub agent_socket: Option<String>,
    /// Each connection to this gets a session of its own in the guest.
    pub shells: Option<UnixListener>,
    /// What takes the place of the host's system.
    pub image: Option<GuestImage>,
}

impl Guest {
    /// A guest that shares only its workspace.
    pub fn new(command: Vec<OsString>, workspace: PathBuf) -> Self {
        Self {
            command,
            workspace,
            shared: Vec::new(),
            memory: None,
            max_processes: None,
            agent_socket: None,
            shells: None,
            image: None,
        }
    }
}

/// A guest that is ready to start. Keep this until `command` has been forked.
pub struct Launch {
    /// Boots the guest, and runs its command with the same environment and directory.
    pub command: Vec<OsString>,
    /// Where the guest's [`commands`](crate::commands) arrive. Each waits for its reply.
    pub reports: UnixStream,
    /// How it will run.
    pub acceleration: Acceleration,
    _inherited: Inherited,
}

impl Home {
    /// Does what `reins vm setup` does if need be, and takes the workspace's disk.
    pub fn prepare(&self, guest: Guest, warnings: &mut Vec<String>) -> io::Result<Launch> {
        let memory = memory(guest.memory)?;
        let parts = Survey::take(&self.choice()?).into_parts()?;
        let initramfs = self.initramfs(&parts.kernel)?;
        let disk = self.take_disk(&guest.workspace, &parts.mke2fs, warnings)?;
        let image_disk = guest.image.as_ref().map(|image| image.open_disk(&parts.mke2fs));
        let mut acceleration = Acceleration::Kvm;
        if let Some(obstacle) = self.kvm_obstacle(&parts.kernel.image) {
            warnings.push(format!("{obstacle}, so the guest is emulated, which is much slower"));
            acceleration = Acceleration::Emulation;
        }

        let mut inherited = Inherited::default();
        let (reports, guests_reports) = UnixStream::pair()?;
        let descriptors = Descriptors {
            kernel: inherited.add(copy_to_memory(File::open(&parts.kernel.image)?)?)?,
            initramfs: inherited.add(copy_to_memory(initramfs)?)?,
            disk: inherited.add(disk)?,
            image: image_disk.map(|disk| inherited.add(disk?)).transpose()?,
            reports: inherited.add(guests_reports)?,
            shares: [share_socket(&mut inherited)?, share_socket(&mut inherited)?],
            shells: guest.shells.map(|listener| inherited.add(listener)).transpose()?,
        };
        let setup = Setup {
            user: user()?,
            hostname: rustix::system::uname().nodename().to_string_lossy().into_owned(),
            directory: std::env::current_dir()?,
            // The runner fills in its own, from which the secrets have been taken.
            environment: Vec::new(),
            shared: outermost(guest.shared, guest.workspace)?,
            private: if guest.image.is_some() { Vec::new() } else { private_files::find() },
            modules: parts.kernel.modules,
            agent_socket: guest.agent_socket,
            max_processes: guest.max_processes,
            image: guest.image.map(|image| image.setup),
        };
        let plan = Plan {
            qemu: parts.qemu,
            virtiofsd: parts.virtiofsd,
            acceleration,
            memory,
            command: guest.command,
            descriptors,
            setup,
        };
        let json = serde_json::to_vec(&plan).attempt("describe the guest")?;
        let plan = inherited.add(copy_to_memory(&json[..])?)?;
        let command =
            vec![std::env::current_exe()?.into(), runner::FLAG.into(), plan.to_string().into()];
        Ok(Launch { command, reports, acceleration, _inherited: inherited })
    }
}

/// Descriptors that stay open across `exec`.
#[derive(Default)]
struct Inherited(Vec<OwnedFd>);

impl Inherited {
    fn add(&mut self, file: impl Into<OwnedFd>) -> io::Result<RawFd> {
        let file = file.into();
        let number = file.as_raw_fd();
        rustix::io::fcntl_setfd(&file, FdFlags::empty())?;
        self.0.push(file);
        Ok(number)
    }
}

fn memory(wanted: Option<u64>) -> io::Result<u64> {
    let host = rustix::system::sysinfo();
    let half_of_host = host.totalram * u64::from(host.mem_unit) / 2;
    match wanted {
        Some(..MIN_MEMORY) => Err(io::Error::other(format!(
            "a guest needs a --max-memory of at least {}MiB",
            MIN_MEMORY >> 20
        ))),
        Some(bytes) => Ok(bytes),
        None => Ok(half_of_host.clamp(MIN_MEMORY, DEFAULT_MEMORY)),
    }
}

/// QEMU opens these files by a path, and that of a memfd leads to no protected place.
fn copy_to_memory(mut content: impl io::Read) -> io::Result<File> {
    let mut copy = File::from(rustix::fs::memfd_create("reins-vm", MemfdFlags::CLOEXEC)?);
    io::copy(&mut content, &mut copy).attempt("copy a file into memory")?;
    copy.rewind()?;
    Ok(copy)
}

/// virtiofsd serves whoever connects first, so QEMU's end is connected before anyone else can be.
fn share_socket(inherited: &mut Inherited) -> io::Result<ShareSocket> {
    let permissions = std::os::unix::fs::PermissionsExt::from_mode(0o700);
    let folder = tempfile::Builder::new().permissions(permissions).tempdir()?;
    let pinned = File::open(folder.path())?;
    let path = reins_sys::file::fd_path(&pinned).join("socket");
    let listener = UnixListener::bind(&path).attempt("make a socket for virtiofsd")?;
    let client = UnixStream::connect(&path)?;
    Ok(ShareSocket { listener: inherited.add(listener)?, client: inherited.add(client)? })
}

fn user() -> io::Result<User> {
    let mask = umask(Mode::empty());
    umask(mask);
    Ok(User {
        uid: geteuid().as_raw(),
        gid: getegid().as_raw(),
        groups: getgroups()?.iter().map(|group| group.as_raw()).collect(),
        umask: mask.bits(),
        max_open_files: getrlimit(Resource::Nofile).current,
    })
}

/// The places that exist, less those inside another.
fn outermost(mut places: Vec<PathBuf>, workspace: PathBuf) -> io::Result<Vec<PathBuf>> {
    let can_be_shared = |place: &Path| {
        place.parent().is_some() && !NEVER_SHARED.iter().any(|own| place == Path::new(own))
    };
    if !can_be_shared(&workspace) {
        return Err(io::Error::other(format!("a guest cannot share {}", workspace.display())));
    }
    places.retain(|place| can_be_shared(place) && (place.is_dir() || place.is_file()));
    places.retain(|place| !NEVER_SHARED.iter().any(|own| place.starts_with(own)));
    places.push(workspace);
    places.sort();
    places.dedup_by(|later, earlier| later.starts_with(earlier));
    Ok(places)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_outermost_places_are_mounted() {
        let places = ["/usr/lib", "/", "/proc/self", "/usr", "/no/such/place", "/etc/passwd"];
        let shared = outermost(places.map(PathBuf::from).to_vec(), "/usr/bin".into()).unwrap();
        assert_eq!(shared, [Path::new("/etc/passwd"), Path::new("/usr")]);
        assert!(outermost(Vec::new(), "/".into()).is_err());
    }
}
