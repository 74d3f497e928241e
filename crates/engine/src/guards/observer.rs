//! How guards learn of the actions that have been performed.

use reins_model::{Action, Record};
use reins_supervisor::{Affected, Call};

use crate::decide::RunContext;

/// An action that has just succeeded.
pub struct Performed<'a> {
    pub action: &'a Action<'a>,
    /// The files as they were beforehand.
    pub affected: Affected<'a>,
    pub call: &'a Call<'a>,
    /// `None` for a routine action, such as an ordinary read.
    pub record: Option<&'a Record<'a>>,
    /// Whether undo can take it back.
    pub is_journalled: bool,
}

pub trait Observer: Send + Sync {
    /// For a change, this is called under the supervisor's lock on changes, and must not wait.
    fn performed(&self, performed: &Performed<'_>);
}

/// Counts the changed files for the summary.
impl Observer for RunContext {
    fn performed(&self, &Performed { action, record, is_journalled, .. }: &Performed<'_>) {
        let is_change =
            record.is_some() && !matches!(action, Action::Read { .. } | Action::Exec { .. });
        let is_staged = || action.path().is_some_and(|path| self.locations.is_staged(path));
        if is_change && (is_journalled || is_staged()) {
            self.reporter.changed_files().add(action);
        }
    }
}
