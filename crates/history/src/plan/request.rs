//! What to show or take back.

use std::path::PathBuf;

/// What an undo goes back to, or a diff starts from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Target {
    /// Before the run.
    #[default]
    Start,
    /// Just after this record.
    After(u64),
    /// The prompt or command with this record, alone. An undo keeps what came later, and a diff
    /// shows what it did even if that has been undone.
    Checkpoint(u64),
    /// Before the last command that changed something and has not been undone.
    BeforeLastCommand,
    /// The same for prompts. An Enter and a checkpoint made by hand count as prompts.
    BeforeLastPrompt,
    /// Before the latest undo that has not been taken back.
    BeforeLastUndo,
}

/// What to take back. The default is the whole run.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct UndoRequest {
    /// What to go back to.
    pub moment: Target,
    /// Only what is at or under these absolute paths, if there are any.
    pub paths: Vec<PathBuf>,
    /// Whether to overwrite other people's edits to files too, after saving them.
    pub force: bool,
    /// That of a preview. If the undo would now do anything else, it does nothing.
    pub fingerprint: Option<String>,
}
