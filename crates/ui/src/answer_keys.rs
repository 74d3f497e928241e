//! The keys that answer a question, at the prompt and in the review.

use std::time::Duration;

use reins_model::{Question, Response, Scope};

/// Keys count only after this long with no typing, so that nothing meant for the agent answers.
pub const TYPING_PAUSE: Duration = Duration::from_millis(500);

pub fn response_for(key: char, question: &Question, widen: bool) -> Option<Response> {
    let response = match key {
        // The copy gives nothing away, so there is no need to ask again.
        'm' if question.can_mask => return Some(Response::masked().lasting(Scope::Run)),
        'y' => Response::allow(),
        'r' => Response::allow().lasting(Scope::Run),
        'a' => Response::allow().lasting(Scope::Always),
        'n' if widen => Response::deny().lasting(Scope::Run),
        'n' => Response::deny(),
        'k' => Response { kill: true, ..Response::deny() },
        _ => return None,
    };
    Some(Response { widen, ..response })
}
