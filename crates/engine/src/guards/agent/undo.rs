//! `reins undo` from inside the run.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;

use reins_agents::socket::{Reply, UndoExtent};
use reins_model::Record;
use reins_store::{Moment, UndoRequest};

use crate::decide::{Concern, GuardRequest, RunContext};
use crate::guards::undo::Checkpoints;
use crate::support::{Caller, describe};

const MAX_NAMED_FILES: usize = 6;

pub struct UndoRequests {
    pub run: Arc<RunContext>,
    pub checkpoints: Arc<Checkpoints>,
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

        self.checkpoints.catch_up();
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
            describe::files(&self.run.policy, self.run.dir.base(), &files, MAX_NAMED_FILES)
        );
        let question = GuardRequest {
            concern: Concern { source: "undo", why, topic: None },
            record: Record::note("undo", target),
        };
        self.run
            .decider
            .permit(question, client)
            .map_err(|why| format!("nothing was undone: {why}"))?;

        let undone = self.checkpoints.during_undo(|| changes.undo(&request));
        let undone = undone.map_err(|error| error.to_string())?;
        let mut lines =
            vec![format!("undid {}", describe::counted(undone.restored.len(), "change"))];
        for (path, why) in &undone.left {
            lines.push(format!("left {}: {why}", self.run.dir.name_of(path)));
        }
        if undone.left.is_empty() { Ok(lines) } else { Err(lines.join("; ")) }
    }
}
