//! One run's folder.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::SystemTime;

use reins_audit::{Intact, PublicKey, Reader};
use reins_history::{Recorder, Stage, StageNotes};
use reins_model::{CONTROL_SOCKET, Retention, text};
use reins_sys::LogError;

use crate::details::{self, Details, FolderIdentity};
use crate::{Error, Result, RunInfo, RunState, records};

pub const INFO_FILE: &str = "run.json";
/// Locked for as long as any process of the run lives, and written to when the last has gone.
pub const LIFELINE: &str = "lifeline";

/// A past or live run, and the names of its files.
#[derive(Clone, Debug)]
pub struct RunDir {
    /// What it is.
    pub info: RunInfo,
    /// Where its files are.
    pub folder: PathBuf,
    /// Why `run.json` could not be read, if `info` had to come from the log.
    pub damage: Option<String>,
    /// Read on first use: most callers want only a file name.
    details: OnceLock<Details>,
    /// Where the workspace is now, if it was found under another name.
    renamed_workspace: Option<PathBuf>,
}

pub fn is_live(folder: &Path) -> bool {
    File::open(folder.join(LIFELINE)).is_ok_and(|file| file.try_lock_shared().is_err())
}

pub fn ended(folder: &Path) -> Option<SystemTime> {
    let lifeline = folder.join(LIFELINE).metadata().ok()?;
    if lifeline.len() > 0 { lifeline.modified().ok() } else { None }
}

impl RunDir {
    /// Reads the run in `folder`.
    pub fn open(folder: &Path) -> Result<Self> {
        let (mut info, damage) = match RunInfo::read(&folder.join(INFO_FILE)) {
            Ok(info) => (info, None),
            Err(error) => match RunInfo::from_log(folder) {
                Some(info) => (info, Some(error.to_string())),
                None => return Err(error),
            },
        };
        info.id = folder.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let folder = folder.to_owned();
        Ok(Self { info, folder, damage, details: OnceLock::new(), renamed_workspace: None })
    }

    /// Its id.
    pub fn id(&self) -> &str {
        &self.info.id
    }

    /// The name that it was given with `--name`.
    pub fn name(&self) -> Option<&str> {
        self.details().name.as_deref()
    }

    /// Its id, followed by its name if it has one, for messages.
    pub fn title(&self) -> String {
        match self.name() {
            Some(name) => format!("{} ({name})", self.id()),
            None => self.id().to_owned(),
        }
    }

    /// Its workspace, if it has one.
    pub fn workspace(&self) -> Option<&Path> {
        self.renamed_workspace.as_deref().or(self.original_workspace())
    }

    /// The directory that it began in.
    pub fn directory(&self) -> &Path {
        self.details().directory.path()
    }

    /// The folder that its paths are shown relative to.
    pub fn base(&self) -> &Path {
        self.workspace().unwrap_or(self.directory())
    }

    /// Whether its supervisor or any of its processes is still there.
    pub fn is_live(&self) -> bool {
        is_live(&self.folder)
    }

    /// Whether it is over, and how.
    pub fn state(&self) -> RunState {
        // In this order, a run that ends meanwhile does not pass for killed.
        let is_live = self.is_live();
        match reins_audit::exit_status(&self.folder) {
            Some(status) => RunState::Finished(status),
            None if is_live => RunState::Live,
            None => RunState::Killed,
        }
    }

    /// When its last process went, by the filesystem's clock. Unknown after a crash.
    pub fn ended(&self) -> Option<SystemTime> {
        ended(&self.folder)
    }

    /// Whether its workspace holds `directory`, or it began there.
    pub fn is_at(&self, directory: &Path) -> bool {
        self.directory() == directory
            || self.workspace().is_some_and(|workspace| directory.starts_with(workspace))
    }

    /// A path relative to [`RunDir::base`], if it is beneath that.
    pub fn name_of(&self, path: &Path) -> String {
        let inner = path.strip_prefix(self.base()).ok().filter(|_| path != self.base());
        text::of_path(inner.unwrap_or(path)).into_owned()
    }

    /// The run as `reins runs --json` shows it.
    pub fn to_json(&self) -> serde_json::Value {
        let mut json = serde_json::json!(self.info);
        let state = self.state();
        json["state"] = state.as_str().into();
        if let RunState::Finished(status) = state {
            json["status"] = status.into();
        }
        if let Some(name) = self.name() {
            json["name"] = name.into();
        }
        let ports = self.ports();
        if !ports.is_empty() {
            json["ports"] = serde_json::json!(ports);
        }
        json
    }

    /// Its log, from the first record.
    pub fn log(&self) -> io::Result<Reader> {
        Reader::open(&self.folder)
    }

    /// Checks its log, and that the log is about this run. The error is a sentence.
    pub fn verify_log(&self, key: &PublicKey) -> Result<Intact, String> {
        let log = reins_audit::verify(&self.folder, key).map_err(|cause| cause.to_string())?;
        if log.run != self.id() {
            return Err(format!("from record 1 on, it is that of run {}", log.run));
        }
        let logged = RunInfo::from_log(&self.folder).map(|info| info.command);
        if self.damage.is_some() || logged.as_ref() != Some(&self.info.command) {
            return Err(format!("{INFO_FILE} does not agree with record 1"));
        }
        Ok(log)
    }

    /// The writer of its history, for the run's own supervisor.
    pub fn recorder(&self) -> Recorder {
        let retention = self.retention().unwrap_or_default();
        Recorder::new(self.history_folder(), retention.max_saved_size)
            .with_workspace(self.workspace())
    }

    /// The number of its latest record, unless its log is damaged.
    pub fn last_seq(&self) -> Option<u64> {
        records::last_seq(&self.folder).log_error("read a run's log").flatten()
    }

    /// Its stage, if it has one that is neither applied nor discarded.
    pub fn stage(&self) -> Result<Option<Stage>> {
        let Some(mut stage) = Stage::open(&self.stage_folder())? else { return Ok(None) };
        let notes = records::stage_notes(&self.folder).log_error("read a run's log");
        stage.add_notes(notes.unwrap_or_else(StageNotes::incomplete));
        if let (Some(from), Some(to)) = (self.original_workspace(), self.workspace()) {
            stage.relocate(from, to);
        }
        Ok(Some(stage))
    }

    /// Whether it was started with a stage.
    pub fn was_staged(&self) -> bool {
        self.details().is_staged
    }

    /// The stage of the ended run `earlier`, for this run to go on with. It stays in that run's
    /// folder until it is moved to [`RunDir::stage_folder`].
    pub fn resume_stage(&self, earlier: &Self) -> Result<Stage> {
        if earlier.is_live() {
            return Err(Error::StillLive(earlier.title()));
        }
        if earlier.workspace() != self.workspace() {
            return Err(Error::OtherWorkspace(earlier.title()));
        }
        let mut stage = earlier.stage()?.ok_or_else(|| Error::NoStage(earlier.title()))?;
        stage.save(earlier.history_folder())?;
        Ok(stage)
    }

    /// Holds its journal and saved contents.
    pub fn history_folder(&self) -> PathBuf {
        self.folder.join(reins_history::FOLDER)
    }

    /// When the run, an undo or an apply last added to its journal.
    pub fn journal_changed(&self) -> Option<SystemTime> {
        self.history_folder().join(reins_history::JOURNAL_FILE).metadata().ok()?.modified().ok()
    }

    /// Holds its stage.
    pub fn stage_folder(&self) -> PathBuf {
        self.folder.join(Stage::FOLDER)
    }

    /// The private `GIT_DIR` through which its commits are made.
    pub fn git_folder(&self) -> PathBuf {
        self.folder.join("git")
    }

    /// The socket on which it takes answers.
    pub fn control_socket(&self) -> PathBuf {
        self.folder.join(CONTROL_SOCKET)
    }

    /// The socket of a detached run's terminal. It is in a folder of its own, so that it can have
    /// the one name that the policy keeps every run away from.
    pub fn terminal_socket(&self) -> PathBuf {
        self.folder.join("terminal").join(CONTROL_SOCKET)
    }

    /// The socket for `reins shell`, in a folder of its own for the same reason.
    pub fn shell_socket(&self) -> PathBuf {
        self.folder.join("shell").join(CONTROL_SOCKET)
    }

    /// The text of a detached run's screen when it ended.
    pub fn last_screen(&self) -> PathBuf {
        self.folder.join("last-screen.txt")
    }

    /// Its time is when the run's model was last told what had been undone.
    pub fn model_told_marker(&self) -> PathBuf {
        self.folder.join("told")
    }

    /// Exists once `reins apply --commit` has moved a branch.
    pub fn applied_commit_marker(&self) -> PathBuf {
        self.folder.join("committed")
    }

    /// Left in place of a history that has been removed.
    pub(crate) fn collected_marker(&self) -> PathBuf {
        self.folder.join("history-removed")
    }

    pub(crate) fn original_workspace(&self) -> Option<&Path> {
        self.details().workspace.as_ref().map(|workspace| workspace.path())
    }

    /// The git folder that its worktree shared with the others, when it began.
    pub(crate) fn original_repository(&self) -> Option<&Path> {
        self.details().repository.as_ref().map(|repository| repository.path())
    }

    pub(crate) fn retention(&self) -> Option<Retention> {
        self.details().retention
    }

    /// When it ended or, if that is unknown, when it began.
    pub(crate) fn last_active(&self) -> SystemTime {
        let started = self.info.started.try_into().unwrap_or(SystemTime::UNIX_EPOCH);
        self.ended().unwrap_or(started)
    }

    /// Notes where the workspace is now, if it is one of `folders` under another name.
    pub(crate) fn follow_rename(&mut self, folders: &[(PathBuf, FolderIdentity)]) {
        let identity = self.details().workspace_identity;
        if let Some((folder, _)) = folders.iter().find(|(_, other)| Some(*other) == identity) {
            self.renamed_workspace = Some(folder.clone());
        }
    }

    fn details(&self) -> &Details {
        self.details.get_or_init(|| {
            let stored = std::fs::read(self.folder.join(details::FILE)).ok();
            stored
                .and_then(|json| serde_json::from_slice(&json).log_error("read a run's details"))
                .unwrap_or_else(|| Details::from_info(&self.info))
        })
    }
}
