//! The state folder: one folder for each run.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::chain::{LOG_FILE, SEAL_FILE, Seal};
use crate::{FORMAT, about, random_hex, text};

const INFO_FILE: &str = "run.json";
/// Locked for as long as any process of the run lives, and written to when the last has gone.
const LIFELINE: &str = "lifeline";

/// What a run is.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RunInfo {
    /// The stored format.
    pub version: u32,
    /// Twelve random hex digits.
    pub id: String,
    /// When it began.
    pub started: Timestamp,
    /// Its workspace, if it has one, as text: invalid UTF-8 is `\xNN`. `reins_store::RunDir` has
    /// the path itself.
    pub workspace: Option<String>,
    /// The directory that it began in.
    pub directory: String,
    /// Its command line, without secrets.
    pub command: String,
    /// The agent's profile.
    pub profile: String,
    /// Its supervisor.
    pub pid: u32,
}

/// Whether a run is over, and how.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RunState {
    /// It is still going.
    Live,
    /// It ended with this status.
    Finished(i32),
    /// Its supervisor died.
    Killed,
}

impl RunState {
    /// The `state` of `reins runs`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Live => "live",
            Self::Finished(_) => "finished",
            Self::Killed => "killed",
        }
    }
}

/// A past or live run.
#[derive(Clone, Debug)]
pub struct Run {
    /// What it is.
    pub info: RunInfo,
    /// Where its files are.
    pub folder: PathBuf,
}

fn is_live(folder: &Path) -> bool {
    File::open(folder.join(LIFELINE)).is_ok_and(|file| file.try_lock_shared().is_err())
}

impl Run {
    /// Reads the run in `folder`. A damaged description is [`io::ErrorKind::InvalidData`].
    #[doc(hidden)]
    pub fn open(folder: &Path) -> io::Result<Self> {
        let path = Self::info_file(folder);
        let json = fs::read(&path).map_err(about(&path))?;
        let mut info: RunInfo = serde_json::from_slice(&json)
            .map_err(|cause| io::Error::new(io::ErrorKind::InvalidData, cause))?;
        info.id = folder.file_name().unwrap_or_default().to_string_lossy().into_owned();
        Ok(Self { info, folder: folder.to_owned() })
    }

    /// The file that describes the run in `folder`.
    #[doc(hidden)]
    pub fn info_file(folder: &Path) -> PathBuf {
        folder.join(INFO_FILE)
    }

    /// Its log and the log's seal.
    #[doc(hidden)]
    pub fn log_files(&self) -> [PathBuf; 2] {
        [self.folder.join(LOG_FILE), self.folder.join(SEAL_FILE)]
    }

    fn read(folder: PathBuf) -> Option<Self> {
        Self::open(&folder).ok()
    }

    /// Whether its supervisor or any of its processes is still there.
    pub fn is_live(&self) -> bool {
        is_live(&self.folder)
    }

    /// Whether it is over, and how.
    pub fn state(&self) -> RunState {
        let is_live = self.is_live();
        match Seal::read(&self.folder).and_then(|seal| seal.status) {
            Some(status) => RunState::Finished(status),
            None if is_live => RunState::Live,
            None => RunState::Killed,
        }
    }

    /// When its last process went, by the filesystem's clock. Unknown after a crash.
    pub fn ended(&self) -> Option<SystemTime> {
        self.folder
            .join(LIFELINE)
            .metadata()
            .ok()
            .filter(|metadata| metadata.len() > 0)?
            .modified()
            .ok()
    }

    /// The run as `reins runs --json` shows it.
    pub fn to_json(&self) -> serde_json::Value {
        let mut json = serde_json::json!(self.info);
        let state = self.state();
        json["state"] = state.as_str().into();
        if let RunState::Finished(status) = state {
            json["status"] = status.into();
        }
        json
    }
}

/// All of one user's runs.
#[derive(Clone, Debug)]
pub struct Store {
    /// `$XDG_STATE_HOME/reins`.
    pub root: PathBuf,
}

impl Store {
    pub(crate) fn keys(&self) -> PathBuf {
        self.root.join("keys")
    }

    /// The file of the key that checks this user's logs.
    pub fn public_key(&self) -> PathBuf {
        self.keys().join(crate::keys::PUBLIC_FILE)
    }

    /// Holds the folder of each run.
    #[doc(hidden)]
    pub fn runs_folder(&self) -> PathBuf {
        self.root.join("runs")
    }

    /// Makes a run's folder. The run is live while the file that comes with it is open.
    pub fn create_run(
        &self,
        workspace: Option<&Path>,
        directory: &Path,
        command: &str,
        profile: &str,
    ) -> io::Result<(Run, File)> {
        let info = RunInfo {
            version: FORMAT,
            id: random_hex::<6>()?,
            started: Timestamp::now(),
            workspace: workspace.map(|path| text::of_path(path).into_owned()),
            directory: text::of_path(directory).into_owned(),
            command: command.to_owned(),
            profile: profile.to_owned(),
            pid: std::process::id(),
        };
        let folder = self.runs_folder().join(&info.id);
        fs::DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(&folder)
            .map_err(about(&folder))?;
        let lifeline = File::create_new(folder.join(LIFELINE)).map_err(about(&folder))?;
        lifeline.lock()?;
        fs::write(folder.join(INFO_FILE), serde_json::to_vec(&info)?).map_err(about(&folder))?;
        Ok((Run { info, folder }, lifeline))
    }

    fn folders(&self) -> impl Iterator<Item = PathBuf> + use<> {
        fs::read_dir(self.runs_folder()).into_iter().flatten().flatten().map(|entry| entry.path())
    }

    /// Oldest first.
    pub fn runs(&self) -> Vec<Run> {
        let mut runs: Vec<_> = self.folders().filter_map(Run::read).collect();
        runs.sort_by_key(|run| run.info.started);
        runs
    }

    /// The runs that are still going, oldest first.
    pub fn live_runs(&self) -> Vec<Run> {
        let mut runs: Vec<_> =
            self.folders().filter(|folder| is_live(folder)).filter_map(Run::read).collect();
        runs.sort_by_key(|run| run.info.started);
        runs
    }

    /// The folders of the runs whose ids start with `prefix`.
    #[doc(hidden)]
    pub fn folders_starting_with(&self, prefix: &str) -> Vec<PathBuf> {
        let has_prefix = |folder: &PathBuf| {
            let name = folder.file_name().unwrap_or_default();
            name.as_encoded_bytes().starts_with(prefix.as_bytes())
        };
        self.folders().filter(has_prefix).collect()
    }

    /// The run whose id starts with `prefix`.
    pub fn find(&self, prefix: &str) -> io::Result<Run> {
        let mut runs = self.folders_starting_with(prefix).into_iter().filter_map(Run::read);
        match (runs.next(), runs.next()) {
            (Some(run), None) => Ok(run),
            (None, _) => {
                Err(io::Error::other(format!("there is no run `{prefix}`; see `reins runs`")))
            }
            _ => Err(io::Error::other(format!("more than one run starts with `{prefix}`"))),
        }
    }

    /// The latest run whose workspace holds `directory`, or that began there.
    pub fn latest(&self, directory: &Path) -> io::Result<Run> {
        let here = text::of_path(directory);
        let fits = |run: &Run| {
            run.info.directory == here
                || run
                    .info
                    .workspace
                    .as_ref()
                    .is_some_and(|workspace| Path::new(&*here).starts_with(workspace))
        };
        self.runs().into_iter().rfind(fits).ok_or_else(|| {
            io::Error::other(format!("nothing has run in {here}; see `reins runs`, and use --run"))
        })
    }
}
