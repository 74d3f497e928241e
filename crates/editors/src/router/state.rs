//! The router's state, and the steps that messages in both directions share.

use std::collections::BTreeMap;
use std::io;

use reins_control::embedding::Secrets;
use reins_jsonrpc::{Kind, Message, code};
use serde_json::Value;
use tempfile::TempDir;

use super::agent::{Agent, Purpose};
use super::protocol::{Ending, Protocol};
use super::sessions::{Sessions, agents_id};
use crate::event::{Events, RunNumber};
use crate::launch::{Launch, Workspace};
use crate::questions::Questions;
use crate::run::Run;
use crate::text;

/// A request from an agent that the editor has not answered.
pub struct Forwarded {
    /// The id that the editor has. It is the agent's own, unless another agent is using that.
    pub id: Value,
    pub run: RunNumber,
    pub agents_id: Value,
}

pub struct Router<P> {
    pub protocol: P,
    pub launch: Launch,
    pub events: Events,
    pub agents: BTreeMap<RunNumber, Agent>,
    pub sessions: Sessions,
    pub forwarded: Vec<Forwarded>,
    /// The editor's handshake and login.
    pub handshake: Vec<Message>,
    /// How many `/reins-` commands are running.
    pub commands: usize,
    pub is_editor_gone: bool,
    /// The last number that was given to a run or a request.
    counter: usize,
    /// Where an agent answers the handshake if the relay was started in no project.
    empty_folder: Option<TempDir>,
}

impl<P: Protocol> Router<P> {
    pub fn new(protocol: P, launch: Launch) -> io::Result<Self> {
        Ok(Self {
            protocol,
            launch,
            events: Events::new()?,
            agents: BTreeMap::new(),
            sessions: Sessions::default(),
            forwarded: Vec::new(),
            handshake: Vec::new(),
            commands: 0,
            is_editor_gone: false,
            counter: 0,
            empty_folder: None,
        })
    }

    pub fn tell_editor(&mut self, messages: impl IntoIterator<Item = Message>) {
        for message in messages {
            if message.write_to(io::stdout().lock()).is_err() {
                self.is_editor_gone = true;
            }
        }
    }

    /// Answers a message of the editor's with an error, if it is a request.
    pub fn fail(&mut self, message: &Message, code: i64, why: &str) {
        text::log(why);
        if message.kind() == Kind::Request {
            self.tell_editor([Message::error(message.id(), code, &format!("reins: {why}"))]);
        }
    }

    pub fn fresh_id(&mut self) -> Value {
        self.counter += 1;
        format!("reins-{}", self.counter).into()
    }

    /// Sends a message of the editor's, or one like it, to an agent.
    pub fn send(&mut self, run: RunNumber, mut message: Message, purpose: Purpose) {
        let session = text::of(&message.params()[P::SESSION_KEY]).to_owned();
        if agents_id(&session) != session {
            message.edit()["params"][P::SESSION_KEY] = agents_id(&session).into();
        }
        let Some(agent) = self.agents.get_mut(&run) else {
            let why = "this session's agent has ended; open the session again";
            return self.fail(&message, code::INTERNAL_ERROR, why);
        };
        if let Some(at) = self.protocol.api_key_in(&message)
            && let Err(error) = mask_api_key(&mut agent.run, &mut message, at)
        {
            if !matches!(purpose, Purpose::Replay) {
                self.fail(&message, code::INTERNAL_ERROR, &error.to_string());
            }
            return;
        }
        agent.send(message, purpose);
    }

    fn find_agent(&self, fits: impl Fn(&Workspace) -> bool) -> Option<RunNumber> {
        let mut live = self.agents.values().filter(|agent| agent.retired.is_none());
        live.find(|agent| fits(&agent.run.workspace)).map(|agent| agent.run.number)
    }

    /// An agent for what belongs to no session. The editor names a folder only after the handshake.
    pub fn any_agent(&mut self) -> io::Result<RunNumber> {
        if let Some(run) = self.find_agent(|_| true) {
            return Ok(run);
        }
        let places = &self.launch.places;
        let folder = match (places.default_workspace(), &self.empty_folder) {
            (Some(_), _) => places.current.clone(),
            (None, Some(empty)) => empty.path().to_owned(),
            (None, None) => {
                self.empty_folder.insert(TempDir::with_prefix("editor-")?).path().into()
            }
        };
        self.start_agent(Workspace::at(&folder))
    }

    /// The agent for a session in `workspace`, which is started if need be.
    pub fn agent_for(&mut self, workspace: Workspace) -> io::Result<RunNumber> {
        if let Some(run) = self.find_agent(|running| running.can_serve(&workspace)) {
            return Ok(run);
        }
        self.start_agent(workspace)
    }

    fn start_agent(&mut self, workspace: Workspace) -> io::Result<RunNumber> {
        self.counter += 1;
        let number = self.counter;
        let run = Run::start(number, &self.launch, workspace, &self.events)?;
        let questions = Questions::new(&run.dir, &self.launch.places);
        self.agents.insert(number, Agent::new(run, questions));
        for message in self.handshake.clone() {
            self.replay(number, message);
        }
        Ok(number)
    }

    /// Sends an agent a message of the editor's that another agent answers.
    pub fn replay(&mut self, run: RunNumber, mut message: Message) {
        if message.kind() == Kind::Request {
            message.edit()["id"] = self.fresh_id();
        }
        self.send(run, message, Purpose::Replay);
    }

    /// The sessions of a run, starting with the one that is likeliest to have caused what it does.
    fn sessions_of(&self, run: RunNumber) -> impl Iterator<Item = &str> {
        let busy = self.agents.get(&run).and_then(Agent::busy_session);
        busy.into_iter().chain(self.sessions.open_in(run))
    }

    /// Shows a line in a run's conversation, as soon as it has one.
    pub fn note(&mut self, run: RunNumber, line: String) {
        let session = self.sessions_of(run).next().map(str::to_owned);
        if let Some(session) = session {
            let messages = self.protocol.note(&session, &line);
            self.tell_editor(messages);
        } else if let Some(agent) = self.agents.get_mut(&run) {
            agent.hold_note(line);
        }
    }

    pub fn update_questions(&mut self, run: RunNumber) -> io::Result<()> {
        let session = self.sessions_of(run).find(|session| self.protocol.can_ask(session));
        let session = session.map(str::to_owned);
        let Some(agent) = self.agents.get_mut(&run) else { return Ok(()) };
        let changes = agent.questions.update(session.as_deref())?;
        for shown in &changes.closed {
            self.tell_editor(self.protocol.end_question(shown, Ending::Withdrawn));
        }
        for shown in &changes.opened {
            self.tell_editor(self.protocol.ask(shown));
        }
        Ok(())
    }
}

fn mask_api_key(run: &mut Run, request: &mut Message, at: &str) -> io::Result<()> {
    if let Some(key) = request.edit().pointer_mut(at) {
        let secrets = Secrets { api_key: key.as_str().map(str::to_owned), ..Secrets::default() };
        *key = run.mask(&secrets)?.api_key.into();
    }
    Ok(())
}
