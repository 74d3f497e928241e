//! What an undo is about to do to one name, in the words of every preview.

use reins_history::{Difference, Outcome};

/// The verb for a difference of an undo's plan, and what a person should know about it.
pub fn undo_step(difference: &Difference) -> (&'static str, Option<&str>) {
    match (difference.obstacle(), difference.outcome) {
        (Some(why), _) => ("leave", Some(why)),
        _ if difference.is_lost() => ("leave", Some("it was not saved")),
        _ if difference.is_merged() => ("merge", Some("someone else's edit stays")),
        (_, Outcome::Added) => ("remove", None),
        (_, Outcome::Removed) => ("restore", None),
        (_, Outcome::Modified | Outcome::Touched) => ("revert", None),
    }
}
