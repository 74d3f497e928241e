//! Joins the prompt to the supervisor's terminal relay, neither of which knows the other.

use std::os::fd::BorrowedFd;
use std::sync::Arc;

use reins_review::{Drawing, Prompt, QuestionQueue};
use reins_supervisor::{Overlay, Update};

use crate::Prompting;

pub struct TerminalPrompt {
    prompt: Prompt,
    prompting: Prompting,
}

impl TerminalPrompt {
    pub fn new(queue: Arc<QuestionQueue>, prompting: Prompting) -> Self {
        Self { prompt: Prompt::new(queue), prompting }
    }
}

impl Overlay for TerminalPrompt {
    fn waker(&self) -> BorrowedFd<'_> {
        self.prompt.queue().waker()
    }

    fn is_showing(&self) -> bool {
        self.prompt.is_showing()
    }

    fn saw_output(&mut self, bytes: &[u8]) {
        self.prompt.saw_output(bytes);
    }

    fn update(&mut self, typed: &[u8], size: (u16, u16)) -> Update {
        if self.prompting == Prompting::ControlSocket {
            self.prompt.queue().reset_waker();
            return Update { pass_on: typed.to_vec(), ..Update::default() };
        }
        let drawing = self.prompt.update(typed, size);
        self.prompt.take_sent_lines();
        to_update(drawing)
    }

    fn withdraw(&mut self) -> Update {
        to_update(self.prompt.withdraw())
    }
}

fn to_update(Drawing { draw, pass_on, again_in }: Drawing) -> Update {
    Update { draw, pass_on, again_in }
}
