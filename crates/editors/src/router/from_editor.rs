//! Takes each message of the editor's to its agent.

use std::io;

use reins_jsonrpc::{Invalid, Kind, Message, code};
use serde_json::{Value, json};

use super::agent::Purpose;
use super::protocol::{Ending, Intent, Protocol};
use super::state::Router;
use crate::event::RunNumber;
use crate::launch::Workspace;
use crate::{commands, text};

impl<P: Protocol> Router<P> {
    pub fn on_editors_line(&mut self, line: Result<Message, Invalid>) {
        match line {
            Ok(message) if message.kind() == Kind::Response => self.on_editors_response(message),
            Ok(message) if message.kind() == Kind::Other => {
                let why = "reins: a message has neither a method nor an id";
                self.tell_editor([Message::error(&Value::Null, code::INVALID_REQUEST, why)]);
            }
            Ok(message) => self.on_editors_call(message),
            Err(invalid) if invalid.kind() == Kind::Response => {
                self.on_editors_response(invalid.to_error());
            }
            Err(invalid) => self.tell_editor([invalid.to_error()]),
        }
    }

    /// Takes a request or a notification.
    pub fn on_editors_call(&mut self, mut message: Message) {
        // Enough to answer with, and no copy of a large prompt.
        let mut envelope = Message::notification(message.method(), Value::Null);
        if message.kind() == Kind::Request {
            envelope.edit()["id"] = message.id().clone();
        }
        match self.protocol.intent(&mut message) {
            Err(why) => self.fail(&envelope, code::INVALID_PARAMS, &why),
            Ok(intent) => {
                if let Err(error) = self.route(message, intent) {
                    self.fail(&envelope, code::INTERNAL_ERROR, &error.to_string());
                }
            }
        }
    }

    fn route(&mut self, message: Message, intent: Intent) -> io::Result<()> {
        let session = message.params()[P::SESSION_KEY].as_str().map(str::to_owned);
        if let Intent::Open(workspace) = intent {
            return self.open(message, session, workspace);
        }
        let run = match self.addressee(&message, session.as_deref()) {
            Some(run) if self.agents.contains_key(&run) => run,
            // Any agent would do the work in the wrong folder, or with no checkpoint.
            _ if matches!(intent, Intent::Prompt(_) | Intent::Work(_)) => {
                return Err(io::Error::other("this session has no agent; open the session again"));
            }
            _ => self.any_agent()?,
        };
        let session = session.unwrap_or_default();
        match intent {
            Intent::Prompt(key) => return self.prompt(run, session, message, key),
            Intent::Work(label) => {
                let agent = self.agents.get_mut(&run).ok_or(io::ErrorKind::NotFound)?;
                agent.run.checkpoint(&label, false)?;
                self.send(run, message, Purpose::Pass);
            }
            Intent::Prepare => {
                self.handshake.push(message.clone());
                self.send_to_all(run, message, Purpose::Prepare);
            }
            Intent::Revoke(methods) => {
                self.handshake.retain(|earlier| !methods.contains(&earlier.method()));
                self.send_to_all(run, message, Purpose::Pass);
            }
            Intent::OpenAfter(method, params) => {
                let request = Message::request(self.fresh_id(), method, params);
                self.send(run, request, Purpose::Locate(message));
            }
            Intent::Cancel => {
                self.send(run, message, Purpose::Pass);
                self.cancel_questions(run, &session);
            }
            Intent::Close => {
                self.send(run, message, Purpose::Close(session.clone()));
                self.cancel_questions(run, &session);
            }
            Intent::Open(_) | Intent::Other => self.send(run, message, Purpose::Pass),
        }
        Ok(())
    }

    /// The editor gets the response of `run`'s agent.
    fn send_to_all(&mut self, run: RunNumber, message: Message, purpose: Purpose) {
        for other in Vec::from_iter(self.agents.keys().copied().filter(|other| *other != run)) {
            self.replay(other, message.clone());
        }
        self.send(run, message, purpose);
    }

    /// The run that has the message's session, or the request that it names.
    fn addressee(&self, message: &Message, session: Option<&str>) -> Option<RunNumber> {
        if let Some(session) = session {
            return self.sessions.run_of(session);
        }
        let request = message.params().get("requestId")?;
        let mut agents = self.agents.values();
        let owing = agents.find(|agent| agent.pending.iter().any(|each| each.id == *request));
        owing.map(|agent| agent.run.number)
    }

    fn open(
        &mut self,
        mut request: Message,
        session: Option<String>,
        mut workspace: Workspace,
    ) -> io::Result<()> {
        let folder = &workspace.folder;
        if !folder.is_absolute() || !folder.is_dir() {
            let why = format!(
                "the session's folder `{}` is not the full path of a directory",
                folder.display()
            );
            self.fail(&request, code::INVALID_PARAMS, &why);
            return Ok(());
        }
        workspace.folder = folder.canonicalize()?;
        let run = self.agent_for(workspace)?;
        if let Some(agent) = self.agents.get(&run) {
            self.protocol.mask(&mut request, &agent.run.masked_servers);
        }
        // A fork leaves the session that it names where that is.
        if let Some(session) = session.as_ref().filter(|_| !request.method().ends_with("/fork")) {
            self.sessions.assign(session, run);
        }
        self.send(run, request, Purpose::Open(session));
        Ok(())
    }

    fn prompt(
        &mut self,
        run: RunNumber,
        session: String,
        mut prompt: Message,
        key: &str,
    ) -> io::Result<()> {
        let agent = self.agents.get_mut(&run).ok_or(io::ErrorKind::NotFound)?;
        let typed = text::typed(&prompt.params()[key]);
        self.sessions.open(&session, run);
        if commands::is_command(&typed) {
            commands::start(&typed, &agent.run, P::DIFF_FORM, prompt, &self.events)?;
            self.commands += 1;
            return Ok(());
        }
        if let Some(messages) = agent.run.begin_prompt(&typed)?
            && let Some(blocks) = prompt.edit()["params"][key].as_array_mut()
        {
            blocks.insert(0, json!({"type": "text", "text": messages}));
        }
        self.send(run, prompt, Purpose::Prompt(session));
        Ok(())
    }

    fn cancel_questions(&mut self, run: RunNumber, session: &str) {
        let Some(agent) = self.agents.get_mut(&run) else { return };
        for shown in agent.questions.cancel(session) {
            self.tell_editor(self.protocol.end_question(&shown, Ending::Withdrawn));
        }
    }

    fn on_editors_response(&mut self, mut response: Message) {
        if let Some(at) = self.forwarded.iter().position(|request| request.id == *response.id()) {
            let request = self.forwarded.remove(at);
            if request.agents_id != request.id {
                response.edit()["id"] = request.agents_id;
            }
            if let Some(agent) = self.agents.get_mut(&request.run) {
                agent.run.send(response);
            }
            return;
        }
        let key = text::of(response.id());
        let mut questions = self.agents.values_mut().map(|agent| &mut agent.questions);
        let Some((shown, questions)) = questions.find_map(|each| Some((each.take(key)?, each)))
        else {
            return;
        };
        let answer = self.protocol.answer_in(&shown, &response);
        let ending = if answer.allow { Ending::Allowed } else { Ending::Denied };
        let ending = if questions.answer(&shown, answer) { ending } else { Ending::Withdrawn };
        self.tell_editor(self.protocol.end_question(&shown, ending));
    }
}
