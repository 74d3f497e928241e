//! Runs that nobody will look for, such as an editor's query for its agent's version.

use reins_model::{RecordKind, Verdict};

use crate::{Difference, Moment, Outcome, Result, RunDir};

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
    /// changed its workspace or any file that was there before.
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
        // What it adds elsewhere with no question is the agent's own, as at a first start.
        let is_trifle =
            |it: &Difference| it.outcome == Outcome::Added && !it.path.starts_with(self.base());
        if self.changes()?.differences(Moment::Start, &[])?.iter().all(is_trifle) {
            if self.stage_folder().exists() {
                self.discard_stage()?;
            }
            self.remove()?;
        }
        Ok(())
    }
}
