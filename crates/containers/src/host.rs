//! What the proxy needs from whoever guards the run's files.

use std::io;
use std::path::{Path, PathBuf};

/// How a file or folder can be given to a container.
pub enum BindPlan {
    /// With these covers, it gives no more than the run has.
    Guarded(Vec<Cover>),
    /// It needs a person's yes, and then gets no guard. The phrase says why.
    Unguarded(&'static str),
}

/// One more mount, over a path at or beneath a bind's source.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cover {
    /// The path on the host.
    pub path: PathBuf,
    /// What the container finds there.
    pub kind: CoverKind,
}

/// What a container finds at a covered path.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CoverKind {
    /// This file or folder, such as a masked copy, in the place of the real one.
    Replaced(PathBuf),
    /// The real one, which it cannot change.
    ReadOnly,
    /// The real folder, which it cannot rename.
    Pinned,
}

/// The guarded files that one container has.
#[derive(Clone, Debug, Default)]
pub struct SharedFiles {
    /// The container's name.
    pub name: String,
    /// The source of each bind.
    pub sources: Vec<PathBuf>,
    /// Those that it can change.
    pub writable: Vec<PathBuf>,
    /// The files of which it sees a replacement.
    pub replaced: Vec<PathBuf>,
}

/// Whose files are handed back to the user.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Owners {
    /// Only root's, which a running container can use whoever owns them.
    Root,
    /// Everyone's.
    All,
}

/// What the run was doing since the containers' changes were last journalled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Period {
    /// It waited for a short command in a container, whose work the changes are.
    Command,
    /// Anything else. A person may have made the changes.
    Background,
}

/// What became of a running container that came to see a secret.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exposure {
    /// It was killed, and started again with the file masked.
    Restarted,
    /// It was killed. Its next start masks the file again.
    KilledUntilStarted,
    /// It was killed, and has no mask for that file.
    KilledUntilCreated,
    /// It still runs, since a container may have written the secret itself.
    GoesOn,
}

/// Makes the user the owner of some paths in a bind's source, and of what is beneath them.
pub type HandBack<'a> = &'a dyn Fn(&Path, &[PathBuf], Owners) -> io::Result<()>;

/// Guards the files, secrets and ports that containers share with the run.
pub trait Host: Send + Sync {
    /// `source` is free of symlinks, and may not exist yet.
    fn plan_bind(&self, source: &Path, is_writable: bool) -> io::Result<BindPlan>;

    /// Makes a guarded source that is missing, which the engine would make as root.
    fn create_folder(&self, path: &Path) -> io::Result<()>;

    /// Saves what the container with this id can change. An error is the reason for a refusal.
    fn share(&self, id: &str, files: &SharedFiles) -> Result<(), String>;

    /// Notes what the run itself has changed, before a container gets more to do.
    fn catch_up(&self);

    /// Journals what containers have changed. The one with the id `ended` can change no more.
    fn record_changes(&self, ended: Option<&str>, period: Period, hand_back: HandBack<'_>);

    /// Whether the files in this folder are looked into, as those of installed packages are not.
    fn is_searched_for_secrets(&self, folder: &Path) -> bool;

    /// What would need a mask at or beneath `path`, but for what the run has just written.
    fn new_secrets(&self, path: &Path) -> io::Result<Vec<PathBuf>>;

    /// Tells the user and the model that the container with this name has come to see a secret.
    fn report_exposure(&self, container: &str, secret: &Path, exposure: Exposure);

    /// Records that a container may have written to a volume, which undo cannot reach.
    fn record_volume_use(&self, volume: &str);

    /// Tells the user that a new volume may keep the placeholder that this variable holds.
    fn report_masked_password(&self, variable: &str, volume: &str);

    /// Whether a value stands in for a secret of a masked file.
    fn is_placeholder(&self, value: &str) -> bool;

    /// Calls `mount` while the run can rename nothing and make no link.
    fn with_names_fixed(&self, mount: &mut dyn FnMut());

    /// Says that `port` now leads the run to one of its containers, which is at the port `real` of
    /// loopback. With `None`, it no longer does.
    fn set_own_port(&self, port: u16, real: Option<u16>);

    /// Whether a port that the run asks for is its own, and stands for another.
    fn has_private_ports(&self) -> bool;

    /// `text` without the secrets that are known by their format or value.
    fn redact(&self, text: &str) -> String;

    /// The user's name and password at a registry, of which the run has only placeholders.
    fn login(&self, registry: &str) -> Option<(String, String)>;
}
