//! The state folder: making runs and finding them.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use jiff::Timestamp;
use reins_audit::{Log, PUBLIC_KEY_FILE, PublicKey, random_hex, with_path};
use reins_git::Repository;
use reins_model::{Record, RecordKind, Retention, text};

use crate::details::{self, Details, FolderIdentity};
use crate::run_dir::{self, INFO_FILE, LIFELINE};
use crate::{Error, Result, RunDir, RunInfo, info};

const MAX_NAME_LENGTH: usize = 64;

/// What a run that is about to start is.
#[derive(Clone, Debug)]
pub struct NewRun<'a> {
    /// The directory that it begins in.
    pub directory: &'a Path,
    /// Its command line, without secrets.
    pub command: &'a str,
    /// The agent's profile.
    pub profile: &'a str,
    /// Its workspace.
    pub workspace: Option<&'a Path>,
    /// A name that will do in place of its id.
    pub name: Option<&'a str>,
    /// Whether its changes go to a stage.
    pub is_staged: bool,
    /// How much of its history is kept, and for how long.
    pub retention: Retention,
}

impl<'a> NewRun<'a> {
    /// A run with no workspace, no name and the default retention.
    pub fn new(directory: &'a Path, command: &'a str, profile: &'a str) -> Self {
        let retention = Retention::default();
        Self {
            directory,
            command,
            profile,
            workspace: None,
            name: None,
            is_staged: false,
            retention,
        }
    }
}

/// All of one user's runs.
#[derive(Clone, Debug)]
pub struct Runs {
    /// Usually `$XDG_STATE_HOME/reins`.
    pub root: PathBuf,
    /// The only workspace whose runs can be found.
    confinement: Option<PathBuf>,
    /// The current directory and those above it. One of them may be a renamed workspace.
    nearby: Vec<(PathBuf, FolderIdentity)>,
}

impl Runs {
    /// The runs under `root`.
    pub fn new(root: PathBuf) -> Self {
        Self { root, confinement: None, nearby: Vec::new() }
    }

    /// Recognises `directory`, and the folders above it, as workspaces that have been renamed.
    pub fn seen_from(mut self, directory: &Path) -> Self {
        let identify = |folder: &Path| Some((folder.to_owned(), FolderIdentity::of(folder)?));
        self.nearby = directory.ancestors().filter_map(identify).collect();
        self
    }

    /// Hides the runs of every other workspace.
    pub fn confined_to(self, workspace: &Path) -> Self {
        Self { confinement: Some(workspace.to_owned()), ..self }
    }

    pub(crate) fn unconfined(&self) -> Self {
        Self { confinement: None, ..self.clone() }
    }

    pub(crate) fn reveals(&self, run: &RunDir) -> bool {
        self.confinement.as_ref().is_none_or(|workspace| workspace == run.base())
    }

    /// Holds the folder of each run.
    pub fn folder(&self) -> PathBuf {
        self.root.join("runs")
    }

    /// The key that checks this user's logs.
    pub fn public_key(&self) -> io::Result<PublicKey> {
        PublicKey::read(&self.keys_folder().join(PUBLIC_KEY_FILE))
    }

    /// Makes a run's folder. The run is live for as long as the returned file is open.
    pub fn create(&self, new: &NewRun<'_>) -> Result<(RunDir, File)> {
        if let Some(name) = new.name {
            self.check_name(name)?;
        }
        let info = RunInfo {
            version: info::VERSION,
            id: random_hex::<6>()?,
            started: Timestamp::now(),
            workspace: new.workspace.map(|path| text::of_path(path).into_owned()),
            directory: text::of_path(new.directory).into_owned(),
            command: new.command.to_owned(),
            profile: new.profile.to_owned(),
            pid: std::process::id(),
        };
        let details = Details {
            version: details::VERSION,
            name: new.name.map(str::to_owned),
            workspace: new.workspace.map(Into::into),
            workspace_identity: new.workspace.and_then(FolderIdentity::of),
            repository: new.workspace.and_then(repository_of).map(|path| path.as_path().into()),
            directory: new.directory.into(),
            is_staged: new.is_staged,
            retention: Some(new.retention),
        };
        let folder = self.folder().join(&info.id);
        let lifeline = make_folder(&folder, &info, &details).map_err(with_path(&folder))?;
        Ok((RunDir::open(&folder)?, lifeline))
    }

    /// Starts the log of a run that [`Runs::create`] made.
    pub fn start_log(&self, run: &RunDir) -> io::Result<Log> {
        let mut start = Record::note(RecordKind::Start.as_str(), &run.info.command);
        start.from = run.info.workspace.as_deref().map(Into::into);
        Log::create(&run.folder, &self.keys_folder(), run.id(), start)
    }

    /// The folder of each run, in no order.
    pub fn run_folders(&self) -> impl Iterator<Item = PathBuf> + use<> {
        fs::read_dir(self.folder()).into_iter().flatten().flatten().map(|entry| entry.path())
    }

    /// Every run, oldest first.
    pub fn all(&self) -> Vec<RunDir> {
        self.open_each(self.run_folders())
    }

    /// The runs that are still going, oldest first.
    pub fn live(&self) -> Vec<RunDir> {
        self.open_each(self.run_folders().filter(|folder| run_dir::is_live(folder)))
    }

    /// The run with this id, else the latest with this name, else the one whose id starts so.
    pub fn find(&self, wanted: &str) -> Result<RunDir> {
        let has_prefix = |folder: &PathBuf| {
            let id = folder.file_name().unwrap_or_default();
            id.as_encoded_bytes().starts_with(wanted.as_bytes())
        };
        let mut folders = Vec::from_iter(self.run_folders().filter(has_prefix));
        folders.retain(|folder| !matches!(self.open(folder), Err(Error::OtherWorkspace(_))));
        let is_whole_id = folders.iter().any(|folder| folder.ends_with(wanted));
        if !is_whole_id
            && let Some(named) = self.all().into_iter().rfind(|run| run.name() == Some(wanted))
        {
            return Ok(named);
        }
        match &folders[..] {
            [] => Err(Error::NoSuchRun(wanted.to_owned())),
            [folder] => self.open(folder),
            _ => Err(Error::AmbiguousPrefix(wanted.to_owned())),
        }
    }

    /// The runs at `directory`, and those in the other worktrees of its repository, oldest first.
    pub fn of_repository(&self, directory: &Path) -> Vec<RunDir> {
        let mut runs = self.all();
        let repository = repository_of(directory);
        let mut found = HashMap::new();
        runs.retain(|run| {
            let now =
                found.entry(run.base().to_owned()).or_insert_with(|| repository_of(run.base()));
            // A worktree may have been removed since.
            let theirs = now.as_deref().or(run.original_repository());
            run.is_at(directory) || repository.is_some() && theirs == repository.as_deref()
        });
        runs
    }

    /// The latest run whose workspace holds `directory`, or that began there.
    pub fn latest(&self, directory: &Path) -> Result<RunDir> {
        if let Some(run) = self.all().into_iter().rfind(|run| run.is_at(directory)) {
            return Ok(run);
        }
        if let Some(run) = self.of_repository(directory).pop() {
            let run_id = run.id().to_owned();
            return Err(Error::OnlyInOtherWorktree { run: run_id, worktree: run.base().into() });
        }
        // A run that cannot be read may be the one that is wanted.
        for folder in self.run_folders() {
            if let Err(damage @ Error::Damaged { .. }) = self.open(&folder) {
                return Err(damage);
            }
        }
        Err(Error::NothingRanIn(directory.to_owned()))
    }

    /// The other runs of the same workspace that were live at some time when `run` was.
    pub fn overlapping(&self, run: &RunDir) -> Vec<RunDir> {
        let span = |run: &RunDir| {
            let start = run.info.started.try_into().unwrap_or(SystemTime::UNIX_EPOCH);
            let end = if run.is_live() { SystemTime::now() } else { run.last_active() };
            start..end
        };
        let own = span(run);
        // This is asked as each run ends, so those that were over by then are not opened.
        let may_overlap =
            |folder: &PathBuf| run_dir::ended(folder).is_none_or(|end| end > own.start);
        let mut others = self.open_each(self.run_folders().filter(may_overlap));
        others.retain(|other| other.id() != run.id() && other.base() == run.base());
        others.retain(|other| {
            let theirs = span(other);
            theirs.start < own.end && own.start < theirs.end
        });
        others
    }

    fn keys_folder(&self) -> PathBuf {
        self.root.join("keys")
    }

    fn open(&self, folder: &Path) -> Result<RunDir> {
        let mut run = RunDir::open(folder)?;
        if !self.nearby.is_empty() {
            run.follow_rename(&self.nearby);
        }
        if self.reveals(&run) { Ok(run) } else { Err(Error::OtherWorkspace(run.id().into())) }
    }

    fn open_each(&self, folders: impl Iterator<Item = PathBuf>) -> Vec<RunDir> {
        let mut runs = Vec::from_iter(folders.filter_map(|folder| self.open(&folder).ok()));
        runs.sort_by_key(|run| run.info.started);
        runs
    }

    fn check_name(&self, name: &str) -> Result<()> {
        let is_allowed = |character: char| character.is_alphanumeric() || "._-".contains(character);
        let has_valid_length = (1..=MAX_NAME_LENGTH).contains(&name.chars().count());
        if !has_valid_length || name.starts_with('-') || !name.chars().all(is_allowed) {
            return Err(Error::InvalidName(name.to_owned()));
        }
        match self.live().iter().find(|run| run.name() == Some(name)) {
            Some(run) => Err(Error::NameInUse { name: name.to_owned(), id: run.id().to_owned() }),
            None => Ok(()),
        }
    }
}

fn repository_of(folder: &Path) -> Option<PathBuf> {
    Some(Repository::around(folder, &std::env::home_dir().unwrap_or_default())?.common_dir)
}

/// Returns the locked lifeline. `run.json` comes last, since it is what makes the folder a run.
fn make_folder(folder: &Path, info: &RunInfo, details: &Details) -> io::Result<File> {
    fs::DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    let lifeline = File::create_new(folder.join(LIFELINE))?;
    lifeline.lock()?;
    fs::write(folder.join(details::FILE), serde_json::to_vec(details)?)?;
    fs::write(folder.join(INFO_FILE), serde_json::to_vec(info)?)?;
    Ok(lifeline)
}

#[cfg(test)]
mod tests {
    use std::ffi::OsStr;
    use std::os::unix::ffi::OsStrExt;

    use super::*;

    fn create(runs: &Runs, workspace: &Path, name: Option<&str>) -> Result<(RunDir, File)> {
        let new = NewRun::new(workspace, "true", "generic");
        runs.create(&NewRun { workspace: Some(workspace), name, ..new })
    }

    #[test]
    fn a_run_is_found_by_id_prefix_or_name() {
        let state = tempfile::tempdir().unwrap();
        let runs = Runs::new(state.path().to_owned());
        let (first, _) = create(&runs, state.path(), Some("docs")).unwrap();
        let (second, _lifeline) = create(&runs, state.path(), Some("docs")).unwrap();
        assert_eq!(runs.find(&first.id()[..8]).unwrap().id(), first.id());
        assert_eq!(runs.find("docs").unwrap().id(), second.id());
        assert!(matches!(runs.find("other"), Err(Error::NoSuchRun(_))));
        assert!(matches!(runs.find(""), Err(Error::AmbiguousPrefix(_))));
        assert!(matches!(create(&runs, state.path(), Some("docs")), Err(Error::NameInUse { .. })));
        assert!(matches!(create(&runs, state.path(), Some("a b")), Err(Error::InvalidName(_))));
    }

    #[test]
    fn a_workspace_keeps_its_bytes_with_or_without_details() {
        let state = tempfile::tempdir().unwrap();
        let runs = Runs::new(state.path().to_owned());
        let workspace = state.path().join(OsStr::from_bytes(b"caf\xe9"));
        let (run, _) = create(&runs, &workspace, None).unwrap();
        assert_eq!(runs.latest(&workspace).unwrap().workspace(), Some(&*workspace));
        std::fs::remove_file(run.folder.join(details::FILE)).unwrap();
        assert_eq!(runs.latest(&workspace).unwrap().workspace(), Some(&*workspace));
    }

    #[test]
    fn a_damaged_description_is_named() {
        let state = tempfile::tempdir().unwrap();
        let runs = Runs::new(state.path().to_owned());
        let (run, _) = create(&runs, state.path(), None).unwrap();
        std::fs::write(run.folder.join("run.json"), "{\"vers").unwrap();
        for result in [runs.find(run.id()), runs.latest(state.path())] {
            assert!(result.unwrap_err().to_string().contains("run.json is damaged"));
        }
    }
}
