//! A relay for protocols in which one agent serves sessions in many folders.
//!
//! The editor sees one agent. Behind the router there is one for each folder, in a run of its own.
//! Each is sent the editor's handshake again. The first must answer that before any folder is
//! known; if no session comes to it, it ends and leaves no run behind.

mod agent;
mod from_agent;
mod from_editor;
mod protocol;
mod sessions;
mod state;

use std::io;
use std::time::{Duration, Instant};

use reins_control::embedding::Report;
use reins_jsonrpc::{Message, code};

pub use self::protocol::{Access, Ending, Intent, Protocol};
use self::state::Router;
use crate::event::{Event, RunNumber, TICK};
use crate::launch::Launch;

/// How long an agent has to end by itself, once its input is closed.
const GRACE: Duration = Duration::from_secs(3);
/// The statuses of `reins exec` for an agent that never began.
const CANNOT_START: [u8; 3] = [125, 126, 127];

/// Relays until the editor has gone, or the last agent has died. Returns the status to exit with.
pub fn relay(protocol: impl Protocol, launch: Launch) -> io::Result<u8> {
    let mut router = Router::new(protocol, launch)?;
    let mut last_tick = Instant::now();
    loop {
        if let Some(event) = router.events.next()
            && let Some(status) = router.handle(event)?
        {
            return Ok(status);
        }
        router.retire_agents();
        if last_tick.elapsed() >= TICK {
            last_tick = Instant::now();
            for run in Vec::from_iter(router.agents.keys().copied()) {
                router.update_questions(run)?;
            }
        }
        if router.is_editor_gone && router.agents.is_empty() && router.commands == 0 {
            return Ok(0);
        }
    }
}

impl<P: Protocol> Router<P> {
    /// Returns the status to exit with, if it is time to.
    fn handle(&mut self, event: Event) -> io::Result<Option<u8>> {
        match event {
            Event::FromEditor(line) => self.on_editors_line(line),
            Event::EditorClosed => self.is_editor_gone = true,
            Event::FromAgent(run, line) => self.on_agents_line(run, line)?,
            Event::OutputClosed(run) => {
                if let Some(agent) = self.agents.get_mut(&run) {
                    agent.run.on_output_closed();
                }
            }
            Event::AgentClosed(run) => return Ok(self.on_agent_closed(run)),
            Event::Report(run, report) => self.on_report(run, report)?,
            Event::CommandDone(prompt, output) => {
                self.commands -= 1;
                let turn = self.protocol.answer_prompt(&prompt, output);
                self.tell_editor(turn);
            }
            Event::ToolJudged(run, call, Ok(())) => self.forward(run, call),
            Event::ToolJudged(run, call, Err(why)) => {
                self.refuse(run, &call, code::INTERNAL_ERROR, &why);
            }
        }
        Ok(None)
    }

    fn on_report(&mut self, run: RunNumber, report: Report) -> io::Result<()> {
        let Some(agent) = self.agents.get_mut(&run) else { return Ok(()) };
        match report {
            Report::Question(_) => {
                agent.questions.watch();
                self.update_questions(run)?;
            }
            Report::Message(line) | Report::Failed(_, line) => {
                agent.last_note = Some(line.clone());
                self.note(run, line);
            }
            _ => {}
        }
        Ok(())
    }

    /// Ends the agents that the editor has no more use for.
    fn retire_agents(&mut self) {
        let has_others = self.agents.len() > 1 && self.sessions.has_any_open();
        for (&run, agent) in &mut self.agents {
            let is_idle = agent.pending.is_empty() && self.sessions.open_in(run).next().is_none();
            if self.is_editor_gone || is_idle && (has_others || agent.run.is_used) {
                agent.retire();
            }
            if agent.retired.is_some_and(|since| since.elapsed() > GRACE) {
                agent.run.stop();
            }
            agent.run.stop_if_silent();
        }
    }

    /// An editor starts a new relay if this one exits, so that is the way to recover.
    fn on_agent_closed(&mut self, run: RunNumber) -> Option<u8> {
        let mut agent = self.agents.remove(&run)?;
        let failure = agent.run.failure.map(str::to_owned);
        let status = agent.run.finish();
        let cause = failure.or(agent.last_note.filter(|_| CANNOT_START.contains(&status)));
        let cause = cause.unwrap_or_else(|| "the editor's log may say why".into());
        let why = format!("reins: the agent ended with status {status}; {cause}");
        for shown in agent.questions.take_all() {
            self.tell_editor(self.protocol.end_question(&shown, Ending::Withdrawn));
        }
        let waiting = agent.pending.iter().filter_map(|pending| pending.editors_id());
        self.tell_editor(waiting.map(|id| Message::error(id, code::INTERNAL_ERROR, &why)));
        if agent.retired.is_some() {
            return None;
        }
        for session in Vec::from_iter(self.sessions.open_in(run).map(str::to_owned)) {
            let note =
                self.protocol.note(&session, &format!("the agent ended with status {status}"));
            self.tell_editor(note);
        }
        self.agents.is_empty().then_some(status)
    }
}
