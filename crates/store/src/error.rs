//! What can go wrong with a stored run.

use std::path::PathBuf;

/// The result of this crate's functions.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure to find, read or change a stored run. A `String` is the run's id, or what was typed
/// for it.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum Error {
    #[error("there is no run `{0}`; see `reins runs --all`")]
    NoSuchRun(String),
    #[error("more than one run starts with `{0}`")]
    AmbiguousPrefix(String),
    #[error("nothing has run in {}; see `reins runs`, and use --run", .0.display())]
    NothingRanIn(PathBuf),
    #[error("the repository's latest run is {run}, in {}; to use it, add --run {run}", .worktree.display())]
    OnlyInOtherWorktree { run: String, worktree: PathBuf },
    #[error("there is no prompt {0}; see `reins show`")]
    NoSuchPrompt(usize),
    #[error("`{0}` cannot name a run: use up to 64 letters, digits, `.`, `_` and `-`")]
    InvalidName(String),
    #[error("run {id} is still going under the name `{name}`; choose another")]
    NameInUse { name: String, id: String },
    #[error("run {0} is still going")]
    StillLive(String),
    #[error("run {0} has no stage")]
    NoStage(String),
    #[error("run {0} was not started with --detach")]
    NotDetached(String),
    #[error(
        "the command line of run {0} held a secret, so it was not kept; start it again by hand"
    )]
    SecretArguments(String),
    #[error("run {0} had another workspace")]
    OtherWorkspace(String),
    #[error("run {0} has a stage; use `reins apply` or `reins discard` first")]
    HasStage(String),
    #[error("a stage keeps only its latest state, so there is no earlier one to compare with")]
    StageHasNoPast,
    #[error(
        "what run {0} saved has been removed, by `reins gc` or for keep_saved_days or max_saved_size"
    )]
    Collected(String),
    #[error("{} files have changed since the stage began, so nothing was applied", .0.len())]
    Conflicts(Vec<PathBuf>),
    #[error("{}", reins_history::StalePreview)]
    Stale,
    #[error("{} is damaged: {cause}", .path.display())]
    Damaged { path: PathBuf, cause: String },
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

impl From<Error> for std::io::Error {
    fn from(error: Error) -> Self {
        match error {
            Error::Io(error) => error,
            other => Self::other(other),
        }
    }
}
