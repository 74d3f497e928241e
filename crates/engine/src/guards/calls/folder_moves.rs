//! The verdict on moving a folder takes a walk of all that is in it. Every other change would wait
//! for a second walk, so there is none unless the run has changed something in the folder since.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use reins_model::Action;

use crate::guards::observer::{Observer, Performed};

#[derive(Default)]
pub struct FolderMoves(Mutex<Vec<Weak<FolderMove>>>);

/// A move that has been judged, and not yet performed.
pub struct FolderMove {
    ends: [PathBuf; 2],
    is_disturbed: AtomicBool,
}

impl FolderMoves {
    /// To be called before the action is judged.
    pub fn watch(&self, action: &Action<'_>) -> Option<Arc<FolderMove>> {
        let Action::Rename { from, to, is_directory: true, .. } = *action else { return None };
        let ends = [from.into(), to.into()];
        let folder_move = Arc::new(FolderMove { ends, is_disturbed: AtomicBool::new(false) });
        self.0.lock().push(Arc::downgrade(&folder_move));
        Some(folder_move)
    }
}

impl FolderMove {
    pub fn is_disturbed(&self) -> bool {
        self.is_disturbed.load(Ordering::SeqCst)
    }
}

impl Observer for FolderMoves {
    fn performed(&self, &Performed { action, .. }: &Performed<'_>) {
        let mut moves = self.0.lock();
        moves.retain(|folder_move| folder_move.strong_count() > 0);
        for folder_move in moves.iter().filter_map(Weak::upgrade) {
            let is_inside = |path: &Path| folder_move.ends.iter().any(|end| path.starts_with(end));
            if action.path().into_iter().chain(action.source()).any(is_inside) {
                folder_move.is_disturbed.store(true, Ordering::SeqCst);
            }
        }
    }
}
