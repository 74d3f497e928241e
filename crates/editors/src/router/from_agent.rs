//! Takes each message of an agent's to the editor, if it may go there.

use std::io;

use reins_jsonrpc::{Invalid, Kind, Message, code};

use super::agent::Purpose;
use super::protocol::{Access, Protocol};
use super::state::{Forwarded, Router};
use crate::event::RunNumber;
use crate::text;

/// How many requests the agents may have open at the editor.
const MAX_FORWARDED: usize = 10_000;

impl<P: Protocol> Router<P> {
    pub fn on_agents_line(
        &mut self,
        run: RunNumber,
        line: Result<Message, Invalid>,
    ) -> io::Result<()> {
        match line {
            Ok(message) => match message.kind() {
                Kind::Response => self.on_agents_response(run, message),
                Kind::Request | Kind::Notification => return self.on_agents_call(run, message),
                Kind::Other => text::log("dropped a line of the agent's, which is no message"),
            },
            Err(invalid) => match invalid.kind() {
                Kind::Response => self.on_agents_response(run, invalid.to_error()),
                Kind::Request => self.reply(run, invalid.to_error()),
                Kind::Notification => self.note(run, format!("dropped an update: {invalid}")),
                Kind::Other => text::log(&format!("dropped a line of the agent's: {invalid}")),
            },
        }
        Ok(())
    }

    fn reply(&mut self, run: RunNumber, response: Message) {
        if let Some(agent) = self.agents.get_mut(&run) {
            agent.run.send(response);
        }
    }

    pub fn refuse(&mut self, run: RunNumber, message: &Message, code: i64, why: &str) {
        if message.kind() == Kind::Request {
            self.reply(run, Message::error(message.id(), code, why));
        }
    }

    /// Puts the editor's id for a session in the place of the agent's, and returns it.
    fn rename_session(
        &mut self,
        run: RunNumber,
        message: &mut Message,
        at: &str,
    ) -> Option<String> {
        let named = message.value().pointer(at)?.as_str()?;
        let id = self.sessions.editors_id(run, named);
        if id != named {
            *message.edit().pointer_mut(at)? = id.as_str().into();
        }
        Some(id)
    }

    fn on_agents_call(&mut self, run: RunNumber, mut message: Message) -> io::Result<()> {
        self.rename_session(run, &mut message, &format!("/params/{}", P::SESSION_KEY));
        match self.protocol.access(&mut message) {
            Access::Pass => self.forward(run, message),
            Access::Answer(result) => self.reply(run, Message::result(message.id(), result)),
            Access::Refuse => {
                let method = message.method();
                let why = "the editor would act outside the run";
                let advice = format!("reins: {method} is not available, since {why}");
                self.refuse(run, &message, code::METHOD_NOT_FOUND, &advice);
                self.note(run, format!("refused the agent's {method}: {why}"));
            }
            Access::Judge(call) => {
                if let Some(agent) = self.agents.get(&run) {
                    agent.run.judge(call, message, &self.events)?;
                }
            }
        }
        Ok(())
    }

    pub fn forward(&mut self, run: RunNumber, mut message: Message) {
        if message.kind() == Kind::Request {
            if self.forwarded.len() >= MAX_FORWARDED {
                let why = "reins: too many requests wait for the editor";
                return self.refuse(run, &message, code::INTERNAL_ERROR, why);
            }
            let agents_id = message.id().clone();
            let is_reserved = text::of(&agents_id).starts_with("reins-");
            if is_reserved || self.forwarded.iter().any(|request| request.id == agents_id) {
                message.edit()["id"] = self.fresh_id();
            }
            self.forwarded.push(Forwarded { id: message.id().clone(), run, agents_id });
        } else if message.method() == P::CANCEL_METHOD {
            let named = &message.params()["requestId"];
            let mut requests = self.forwarded.iter();
            let request = requests.find(|each| each.run == run && each.agents_id == *named);
            match request {
                Some(request) if request.id != *named => {
                    if let Some(id) = message.edit().pointer_mut("/params/requestId") {
                        *id = request.id.clone();
                    }
                }
                // The editor may have this id from another agent.
                None if self.forwarded.iter().any(|other| other.id == *named) => return,
                _ => {}
            }
        }
        self.tell_editor([message]);
    }

    fn on_agents_response(&mut self, run: RunNumber, mut response: Message) {
        let agent = self.agents.get_mut(&run);
        let Some(pending) = agent.and_then(|agent| agent.settle(response.id())) else {
            return text::log("dropped a response of the agent's, which nobody had asked for");
        };
        self.protocol.inspect_response(&mut response);
        let has_succeeded = response.value()["error"].is_null();
        match pending.purpose {
            Purpose::Open(named) if has_succeeded => return self.on_opened(run, response, named),
            Purpose::Prepare if !has_succeeded => {
                self.handshake.retain(|it| *it.id() != pending.id)
            }
            Purpose::Close(session) if has_succeeded => self.sessions.close(&session),
            Purpose::Confirm(news) if has_succeeded => return self.tell_editor([news]),
            Purpose::Replay | Purpose::Confirm(_) => return,
            Purpose::Locate(mut request) => match self.protocol.folder_in(&response) {
                Some(folder) => {
                    request.edit()["params"]["cwd"] = folder.to_string_lossy().into();
                    return self.on_editors_call(request);
                }
                None if has_succeeded => {
                    return self.fail(&request, code::INVALID_PARAMS, "the session has no folder");
                }
                None => response.edit()["id"] = request.id().clone(),
            },
            _ => {}
        }
        self.tell_editor([response]);
    }

    fn on_opened(&mut self, run: RunNumber, mut response: Message, named: Option<String>) {
        let Some(session) = self.rename_session(run, &mut response, P::OPENED_SESSION).or(named)
        else {
            return self.tell_editor([response]);
        };
        if self.protocol.is_side_session(&session) {
            self.sessions.open_in_background(&session, run);
            return self.tell_editor([response]);
        }
        self.sessions.open(&session, run);
        if let Some((mut request, news)) = self.protocol.turn_prompts_off(&session, &response) {
            request.edit()["id"] = self.fresh_id();
            self.send(run, request, Purpose::Confirm(news));
        }
        self.tell_editor([response]);
        let announcement = self.protocol.announce(&session);
        self.tell_editor(announcement);
        let Some(agent) = self.agents.get_mut(&run) else { return };
        agent.run.is_used = true;
        for line in std::mem::take(&mut agent.held_notes) {
            self.note(run, line);
        }
    }
}
