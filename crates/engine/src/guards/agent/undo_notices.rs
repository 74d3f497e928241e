//! Tells a model of undos where its agent runs no hooks: on the standard error of its next command.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use parking_lot::Mutex;
use reins_model::{Record, Role, text};

use super::undo_news::UndoNews;
use crate::guards::observer::{Observer, Performed};
use crate::guards::undo::Checkpoints;

pub struct UndoNotices {
    news: Arc<UndoNews>,
    checkpoints: Arc<Checkpoints>,
    /// The lines that no command has taken yet. `None` until the first command.
    untold: Mutex<Option<Vec<String>>>,
}

impl UndoNotices {
    pub fn new(news: Arc<UndoNews>, checkpoints: Arc<Checkpoints>) -> Self {
        Self { news, checkpoints, untold: Mutex::default() }
    }
}

impl Observer for UndoNotices {
    fn performed(&self, &Performed { call, record, .. }: &Performed<'_>) {
        let is_command =
            |exec: &Record<'_>| exec.command().is_some() && exec.role == Some(Role::Command);
        if !record.is_some_and(is_command) || self.checkpoints.has_prompt_hook() {
            return;
        }
        let mut untold = self.untold.lock();
        let untold = untold.get_or_insert_with(|| self.news.of_earlier_runs());
        if self.checkpoints.has_undone.swap(false, Ordering::SeqCst) {
            untold.extend(self.news.of_this_run());
        }
        untold.retain(|line| !call.tell(&text::shown(line)));
    }
}
