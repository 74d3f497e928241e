//! Joins the prompt to the supervisor's terminal relay, neither of which knows the other.

use std::os::fd::BorrowedFd;
use std::sync::Arc;

use reins_supervisor::{Overlay, Update};
use reins_ui::{Drawing, Prompt};

use crate::guards::Checkpoints;
use crate::support::Prompting;

pub struct TerminalPrompt {
    pub prompt: Prompt,
    pub prompting: Prompting,
    pub checkpoints: Arc<Checkpoints>,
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
        // The checkpoint is made before the agent is given the Enter.
        for line in self.prompt.take_sent_lines() {
            self.checkpoints.at_enter(&line);
        }
        to_update(drawing)
    }

    fn withdraw(&mut self) -> Update {
        to_update(self.prompt.withdraw())
    }
}

fn to_update(Drawing { draw, pass_on, again_in }: Drawing) -> Update {
    Update { draw, pass_on, again_in }
}
