//! `reins undo` from inside the run, and telling the model what any undo took back.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use reins_agents::socket::{Reply, UndoExtent};
use reins_git::is_inside_git_folder;
use reins_history::Recorder;
use reins_model::{Record, text};
use reins_store::{Moment, UndoRequest};

use crate::decide::{Concern, GuardRequest, RunContext};
use crate::support::{Caller, describe};

const MAX_NAMED_FOR_PERSON: usize = 6;
const MAX_NAMED_FOR_MODEL: usize = 40;

pub struct UndoRequests {
    pub run: Arc<RunContext>,
    pub recorder: Arc<Recorder>,
}

impl UndoRequests {
    /// Undoes if a person agrees. The request may be the model's.
    pub(super) fn ask(
        &self,
        extent: UndoExtent,
        paths: Vec<OsString>,
        client: &dyn Caller,
    ) -> Reply {
        let (moment, target) = match extent {
            UndoExtent::Run => (Moment::Start, "the whole run".to_owned()),
            UndoExtent::Prompt => (Moment::BeforeLastPrompt, "the last prompt".to_owned()),
            UndoExtent::Command => (Moment::BeforeLastCommand, "the last command".to_owned()),
            UndoExtent::Undo => (Moment::BeforeLastUndo, "the last undo".to_owned()),
            UndoExtent::Checkpoint(seq) => {
                (Moment::Checkpoint(seq), format!("the prompt at record {seq}"))
            }
            UndoExtent::After(seq) => (Moment::After(seq), format!("what came after record {seq}")),
        };
        let mut request = UndoRequest::default();
        request.moment = moment;
        request.paths = paths.into_iter().map(PathBuf::from).collect();

        let changes = self.run.dir.changes().map_err(|error| error.to_string())?;
        let preview = changes.preview(&request).map_err(|error| error.to_string())?;
        request.fingerprint = Some(preview.fingerprint);
        if preview.differences.is_empty() {
            return Ok(vec!["there is nothing to undo".into()]);
        }
        let files = preview.differences.into_iter().filter(|difference| !difference.is_directory());
        let files = Vec::from_iter(files.map(|difference| difference.path));
        let why = format!(
            "a program in the run asks to take back {}",
            self.describe(&files, MAX_NAMED_FOR_PERSON)
        );
        let question = GuardRequest {
            concern: Concern { source: "undo", why, topic: None },
            record: Record::note("undo", target),
        };
        self.run
            .decider
            .permit(question, client)
            .map_err(|why| format!("nothing was undone: {why}"))?;

        let undone = changes.undo(&request).map_err(|error| error.to_string())?;
        let mut lines =
            vec![format!("undid {}", describe::counted(undone.restored.len(), "change"))];
        for (path, why) in &undone.left {
            lines.push(format!("left {}: {why}", self.name(path)));
        }
        if undone.left.is_empty() { Ok(lines) } else { Err(lines.join("; ")) }
    }

    /// Says which files have gone back since the last call, if any have.
    pub(super) fn message_for_model(&self) -> Option<String> {
        let paths = self.recorder.take_undone();
        if paths.is_empty() {
            return None;
        }
        Some(format!(
            "reins: the user took back earlier changes to {}. Commits may have gone back too. Look \
             again before you rely on these, and do not repeat the changes unless asked to.",
            self.describe(&paths, MAX_NAMED_FOR_MODEL)
        ))
    }

    fn describe(&self, paths: &[PathBuf], max_named: usize) -> String {
        let (of_git, files): (Vec<_>, Vec<_>) =
            paths.iter().partition(|path| is_inside_git_folder(path));
        let mut parts = Vec::from_iter(files.iter().take(max_named).map(|path| self.name(path)));
        if files.len() > max_named {
            parts.push(describe::counted(files.len() - max_named, "more file"));
        }
        if !of_git.is_empty() {
            parts.push("git's index, branches or commits".into());
        }
        if parts.is_empty() { "some folders".into() } else { parts.join(", ") }
    }

    fn name(&self, path: &Path) -> String {
        let relative = path.strip_prefix(self.run.dir.base()).unwrap_or(path);
        text::shown(&*describe::path(&self.run.policy, relative)).into_owned()
    }
}
