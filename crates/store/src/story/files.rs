//! Gives each turn of a story its files.

use std::collections::HashMap;

use reins_audit::Reader;
use reins_history::{CheckpointKind, Difference, Outcome, Target as Moment};
use reins_model::text;

use super::event::Event;
use super::fold::Story;
use super::turn::{MAX_LISTED, Turn, TurnFile};
use crate::{Changes, ChangesKind, Result, RunDir};

impl RunDir {
    /// The turns that `log` tells of, oldest first, with their files.
    pub fn turns(&self, mut log: Reader) -> Result<Vec<Turn>> {
        let mut story = Story::default();
        story.read(&mut log, u64::MAX)?;
        let changes = self.changes()?;
        let mut files = Files { run: self, changes: &changes, turns: &mut story.turns };
        match changes.kind() {
            ChangesKind::Collected => {}
            ChangesKind::Journalled if files.turns.len() > 1 => files.add_by_checkpoint()?,
            ChangesKind::Journalled => files.add_by_record(&HashMap::new())?,
            ChangesKind::Staged => files.add_by_record(&last_changes(log)?)?,
        }
        story.turns.retain(Turn::is_worth_telling);
        Ok(story.turns)
    }
}

/// The record of each file's last change. A stage keeps no history, so only the log tells.
fn last_changes(mut log: Reader) -> Result<HashMap<String, u64>> {
    let mut last = HashMap::new();
    log.seek(0)?;
    while let Some((record, _)) = log.next_record()? {
        if Event::of(&record) == Some(Event::Change) {
            last.insert(record.target.into_owned(), record.seq);
        }
    }
    Ok(last)
}

struct Files<'a> {
    run: &'a RunDir,
    changes: &'a Changes,
    turns: &'a mut [Turn],
}

impl Files<'_> {
    fn add_by_checkpoint(&mut self) -> Result<()> {
        let mut is_under_prompt = false;
        for checkpoint in self.changes.checkpoints()? {
            // A prompt's files include those of its commands.
            if checkpoint.kind != CheckpointKind::Command {
                is_under_prompt = true;
            } else if is_under_prompt {
                continue;
            }
            for difference in &checkpoint.files {
                self.add(checkpoint.seq, difference);
            }
            if let Some(turn) = self.turn_at(checkpoint.seq) {
                turn.changes_git |= checkpoint.changes_git;
                turn.is_undone = checkpoint.is_undone;
            }
        }
        Ok(())
    }

    fn add_by_record(&mut self, last_touched: &HashMap<String, u64>) -> Result<()> {
        let mut listing = self.changes.listing(Moment::Start, &[], |file| !file.is_gits_own())?;
        self.run.sort_source_first(&mut listing.differences);
        for difference in &listing.differences {
            let seq = last_touched.get(&*text::of_path(&difference.path));
            self.add(seq.copied().unwrap_or(u64::MAX), difference);
        }
        Ok(())
    }

    fn add(&mut self, seq: u64, difference: &Difference) {
        let Self { run, changes, .. } = *self;
        let Some(turn) = self.turn_at(seq) else { return };
        turn.file_count += 1;
        if turn.files.len() >= MAX_LISTED {
            return;
        }
        let path = difference.path.strip_prefix(run.base()).unwrap_or(&difference.path);
        let diff = changes.diff(difference).ok().filter(|diff| diff.obstacle.is_none());
        turn.files.push(TurnFile {
            path: text::of_path(path).into_owned(),
            outcome: match difference.outcome {
                _ if difference.renamed_from().is_some() => "renamed",
                Outcome::Added => "added",
                Outcome::Removed => "removed",
                Outcome::Modified | Outcome::Touched => "modified",
            },
            added: diff.as_ref().map(|diff| diff.added),
            removed: diff.as_ref().map(|diff| diff.removed),
            is_build_output: run.is_build_output(difference),
        });
    }

    fn turn_at(&mut self, seq: u64) -> Option<&mut Turn> {
        self.turns.iter_mut().rfind(|turn| turn.seq <= seq)
    }
}
