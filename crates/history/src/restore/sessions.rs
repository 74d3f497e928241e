//! An undo or an apply, from taking the journal's lock to its last line.

use std::io;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use reins_sys::LogError;

use super::report::{Report, StalePreview};
use super::restorer::Restorer;
use crate::journal::{self, Bytes, Ending, Entry, JournalLock, Session, SessionKind};
use crate::plan::{
    Difference, History, Plan, RefMove, UndoPlan, UndoRequest, give_new_times, ref_moves,
};
use crate::record::{Recorder, remove_temporary_of};
use crate::saved::{Priority, note_new_inodes};

/// How long an undo waits for a change of the run's, or for another undo.
const LOCK_TIMEOUT: Duration = Duration::from_secs(30);

impl History {
    /// Undoes the run, or a part of it. Whatever that removes or overwrites is saved first. A live
    /// run's changes wait meanwhile.
    pub fn take_back(mut self, request: &UndoRequest) -> io::Result<Report> {
        let recorder = Recorder::new(self.location.folder.clone(), u64::MAX);
        // A run that changed nothing has no journal to lock.
        let _lock = if self.journal.end.position > 0 { Some(self.lock(&recorder)?) } else { None };
        let mut undo = self.plan_undo(request)?;
        if request.fingerprint.as_ref().is_some_and(|seen| *seen != undo.fingerprint()) {
            return Err(io::Error::other(StalePreview));
        }
        let Some(session) = undo.session.take() else { return Ok(Report::default()) };
        let session = Session {
            is_forced: request.force,
            has_paths: !request.paths.is_empty(),
            paths: stored(undo.with_earlier_names(undo.plan.paths.iter().cloned())),
            ..session
        };
        self.carry_out(&recorder, session, undo)
    }

    /// Carries out a stage's differences, saving what they replace as a run's changes are saved.
    pub fn bring_in(mut self, mut staged: Vec<Difference>) -> io::Result<Report> {
        let recorder = Recorder::new(self.location.folder.clone(), u64::MAX);
        let _lock = self.lock(&recorder)?;
        // The restorer makes each name as `then` says, so the two sides change places.
        staged.iter_mut().for_each(Difference::reverse);
        let mut apply = UndoPlan::default();
        apply.plan.refs = ref_moves(&staged, &mut self.contents());
        apply.plan.differences = staged;
        let session = Session::new(SessionKind::Apply, self.journal.end.position);
        let mut report = self.carry_out(&recorder, session, apply)?;
        report.restored.iter_mut().for_each(Difference::reverse);
        Ok(report)
    }

    /// The refs that [`History::bring_in`] would move.
    pub fn refs_brought_in(&self, staged: &[Difference]) -> Vec<RefMove> {
        let mut of_git = Vec::from_iter(staged.iter().filter(|file| file.is_gits_own()).cloned());
        of_git.iter_mut().for_each(Difference::reverse);
        ref_moves(&of_git, &mut self.contents())
    }

    fn carry_out(
        &self,
        recorder: &Recorder,
        session: Session,
        mut undo: UndoPlan,
    ) -> io::Result<Report> {
        let Plan { mut differences, anchors, refs, notes, .. } = std::mem::take(&mut undo.plan);
        if let Some(workspace) = &self.location.workspace {
            give_new_times(&mut differences, workspace);
        }
        let mut restorer = Restorer::new(recorder, self.contents(), anchors);
        restorer.leave_impossible(&differences, self.location.is_live);
        // With nothing left to do, a step is complete, and the next one goes further.
        let is_step = session.is_one_checkpoint || session.kind == SessionKind::Redo;
        let is_recorded = differences.iter().any(|difference| restorer.will_try(difference))
            || is_step && !session.has_paths && restorer.report.left.is_empty();
        if is_recorded {
            recorder.write(self.opening().into_iter().chain([Entry::Session(session)]))?;
            restorer.change_tree(&differences);
            note_new_inodes(&self.location.folder, &restorer.new_inodes)
                .log_error("note new inodes");
        }
        let mut report = restorer.finish(differences, refs);
        if is_recorded {
            let left =
                stored(undo.with_earlier_names(report.left.iter().map(|(path, _)| path.clone())));
            let is_complete = left.is_empty() && undo.damage.is_empty();
            let ending = Some(if is_complete { Ending::Complete } else { Ending::Partial });
            recorder.write([Entry::Settled { time: journal::now(), ending, left }])?;
            recorder.flush(Priority::Essential)?;
        }
        report.notes.extend(notes);
        Ok(Report { checkpoint: undo.checkpoint, damage: undo.damage, ..report })
    }

    /// Takes the journal's lock, and reads what has been added while waiting for it.
    fn lock(&mut self, recorder: &Recorder) -> io::Result<JournalLock> {
        let file = recorder.journal()?.file();
        let started = Instant::now();
        let lock = loop {
            if let Some(lock) = JournalLock::try_take(file.clone()) {
                break lock;
            }
            if started.elapsed() > LOCK_TIMEOUT {
                return Err(io::Error::other(
                    "another undo or apply of this run is in progress, or the run is suspended",
                ));
            }
            std::thread::sleep(Duration::from_micros(200));
        };
        // A live run may have been in the middle of a change.
        if !self.unperformed.is_empty() || file.metadata()?.len() != self.journal.end.offset {
            *self = Self::open(&self.location)?;
        }
        for (_, entry) in &self.unperformed {
            remove_temporary_of(entry);
        }
        Ok(lock)
    }

    /// The lines that close whatever came before a new session.
    fn opening(&self) -> Vec<Entry> {
        let timeline = &self.journal.timeline;
        let mut entries = Vec::new();
        if !self.unperformed.is_empty() {
            entries.push(Entry::Cancel { count: self.unperformed.len() });
        }
        if !timeline.is_settled {
            let is_after_run = timeline.first_settled.is_none() && !self.location.is_live;
            entries.push(Entry::settled(if is_after_run { self.run_end } else { journal::now() }));
        }
        if let (Some(from), Some(to)) = (&self.former_workspace, &self.location.workspace) {
            entries.push(Entry::Moved { from: from.as_path().into(), to: to.as_path().into() });
        }
        entries
    }
}

fn stored(paths: impl IntoIterator<Item = PathBuf>) -> Vec<Bytes> {
    paths.into_iter().map(|path| path.as_path().into()).collect()
}
