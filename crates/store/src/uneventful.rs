//! Runs that nobody will look for, such as an editor's query for its agent's version.

use reins_model::{RecordKind, Verdict};

use crate::{Moment, Result, RunDir};

impl RunDir {
    /// Whether it has been given a prompt.
    pub fn has_prompts(&self) -> bool {
        let Ok(mut log) = self.log() else { return false };
        while let Ok(Some((record, _))) = log.next_record() {
            if record.kind() == RecordKind::Prompt {
                return true;
            }
        }
        false
    }

    /// Removes a run that has ended, unless it had a prompt, a question, a refusal or an effect, or
    /// has something to undo.
    pub fn remove_if_uneventful(&self) -> Result<()> {
        let mut log = self.log()?;
        while let Some((record, _)) = log.next_record()? {
            let was_stopped = matches!(record.verdict, Some(Verdict::Ask | Verdict::Deny));
            if was_stopped && !record.is_housekeeping()
                || matches!(record.kind(), RecordKind::Prompt | RecordKind::Effect)
            {
                return Ok(());
            }
        }
        if self.changes()?.differences(Moment::Start, &[])?.is_empty() {
            if self.stage_folder().exists() {
                self.discard_stage()?;
            }
            self.remove()?;
        }
        Ok(())
    }
}
