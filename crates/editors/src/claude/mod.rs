//! Claude Code's `stream-json`, which its extension speaks. One process has one session.

mod messages;
mod requests;

use std::io;
use std::time::Instant;

use reins_control::embedding::{Report, Secrets};
use reins_jsonrpc::{Invalid, Message};
use reins_sys::LogError;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use serde_json::{Value, json};

use self::requests::OpenRequests;
use crate::commands;
use crate::event::{Event, Events, TICK};
use crate::launch::{Launch, Workspace, value_of};
use crate::output::DiffForm;
use crate::questions::Questions;
use crate::run::{MAX_HELD_NOTES, Run, ToolCall};
use crate::text;

/// Speaks `stream-json` on the standard streams. Returns the agent's status.
pub fn relay_claude(launch: Launch) -> io::Result<u8> {
    let events = Events::new()?;
    let run = Run::start(0, &launch, Workspace::at(&launch.places.current), &events)?;
    let mut relay = Relay {
        questions: Questions::new(&run.dir, &launch.places),
        can_ask: value_of(&launch.command, "--permission-prompt-tool") == Some("stdio"),
        run,
        events,
        editors_requests: OpenRequests::default(),
        agents_requests: OpenRequests::default(),
        session: String::new(),
        is_in_turn: false,
        held_notes: Vec::new(),
        commands: 0,
        is_input_closed: false,
    };
    let mut last_tick = Instant::now();
    loop {
        match relay.events.next() {
            Some(Event::AgentClosed(_)) => return Ok(relay.finish()),
            Some(event) => relay.handle(event)?,
            None => {}
        }
        relay.run.stop_if_silent();
        if last_tick.elapsed() >= TICK {
            last_tick = Instant::now();
            relay.update_questions()?;
        }
        // A script closes the input and then waits for the turn. An editor that has gone does not.
        if relay.is_input_closed && relay.commands == 0 {
            relay.run.close_input();
            if has_no_reader() {
                relay.run.stop();
            }
        }
    }
}

fn has_no_reader() -> bool {
    let stdout = io::stdout();
    let mut polled = [PollFd::new(&stdout, PollFlags::empty())];
    poll(&mut polled, Some(&Timespec::default())).is_ok_and(|ready| ready > 0)
}

struct Relay {
    run: Run,
    events: Events,
    questions: Questions,
    editors_requests: OpenRequests,
    agents_requests: OpenRequests,
    /// Whether the editor has said that it answers permission requests.
    can_ask: bool,
    /// The agent's id for its session, once it has given that.
    session: String,
    is_in_turn: bool,
    /// What the run has reported between turns, for the next one.
    held_notes: Vec<String>,
    /// How many `/reins-` commands are running.
    commands: usize,
    is_input_closed: bool,
}

impl Relay {
    fn handle(&mut self, event: Event) -> io::Result<()> {
        match event {
            Event::FromEditor(Ok(message)) => self.on_editors_message(message),
            Event::FromEditor(Err(invalid)) => self.on_editors_invalid(&invalid),
            Event::FromAgent(_, Ok(message)) => self.on_agents_message(message)?,
            Event::FromAgent(_, Err(invalid)) => self.on_agents_invalid(&invalid),
            Event::OutputClosed(_) => self.run.on_output_closed(),
            Event::EditorClosed => {
                self.is_input_closed = true;
                self.can_ask = false;
                self.cancel_questions();
            }
            Event::Report(_, Report::Question(_)) => {
                self.questions.watch();
                self.update_questions()?;
            }
            // Outside a turn, the editor's log has the line.
            Event::Report(_, Report::Message(line)) if self.is_in_turn => {
                self.tell_editor(&messages::note(&self.session, &line));
            }
            Event::Report(_, Report::Message(line)) if self.held_notes.len() < MAX_HELD_NOTES => {
                self.held_notes.push(line);
            }
            Event::CommandDone(_, output) => {
                self.commands -= 1;
                self.tell_editor(&messages::reply(&self.session, &output.markdown));
                if !self.is_in_turn {
                    self.tell_editor(&messages::result(&self.session, Ok(&output.markdown)));
                }
            }
            Event::ToolJudged(_, call, Ok(())) => self.tell_editor(&call),
            Event::ToolJudged(_, call, Err(why)) => {
                self.tell_agent(messages::control_error(&call.value()["request_id"], &why));
            }
            Event::Report(..) | Event::AgentClosed(_) => {}
        }
        Ok(())
    }

    fn tell_agent(&mut self, message: Message) {
        self.editors_requests.on_sent(&message);
        self.agents_requests.on_received(&message);
        self.run.send(message);
    }

    fn tell_editor(&mut self, message: &Message) {
        self.editors_requests.on_received(message);
        if message.write_to(io::stdout().lock()).is_err() {
            self.run.stop();
        }
    }

    fn on_editors_message(&mut self, mut message: Message) {
        let value = message.value();
        match text::of(&value["type"]) {
            "user" => {
                if let Err(error) = self.on_prompt(message) {
                    let why = format!("reins: the prompt was not sent: {error}");
                    self.tell_editor(&messages::result(&self.session, Err(&why)));
                }
                return;
            }
            "control_response" => {
                let response = &value["response"];
                let key = text::of(&response["request_id"]);
                if let Some(shown) = self.questions.take(key) {
                    self.questions.answer(&shown, messages::answer_in(response));
                }
                if key.starts_with("reins-") {
                    return;
                }
            }
            "control_request" if value["request"]["subtype"] == "interrupt" => {
                self.tell_agent(message);
                self.cancel_questions();
                return;
            }
            "control_request" if value["request"]["subtype"] == "mcp_set_servers" => {
                if let Err(error) = self.mask_servers(&mut message) {
                    let why = format!("reins: {error}");
                    self.tell_editor(&messages::control_error(
                        &message.value()["request_id"],
                        &why,
                    ));
                    return;
                }
            }
            _ => {}
        }
        self.tell_agent(message);
    }

    fn mask_servers(&mut self, request: &mut Message) -> io::Result<()> {
        if let Some(Value::Object(servers)) = request.edit().pointer_mut("/request/servers") {
            let secrets = Secrets { servers: std::mem::take(servers), api_key: None };
            *servers = self.run.mask(&secrets)?.servers;
        }
        Ok(())
    }

    fn on_prompt(&mut self, mut prompt: Message) -> io::Result<()> {
        let content = &prompt.value()["message"]["content"];
        let typed = text::typed(content);
        if commands::is_command(&typed) {
            commands::start(&typed, &self.run, DiffForm::Patch, prompt, &self.events)?;
            self.commands += 1;
            return Ok(());
        }
        if let Some(news) = self.run.begin_prompt(&typed)?
            && let Some(content) = prompt.edit().pointer_mut("/message/content")
        {
            match content {
                Value::Array(blocks) => blocks.insert(0, json!({"type": "text", "text": news})),
                Value::String(text) => text.insert_str(0, &news),
                _ => {}
            }
        }
        self.is_in_turn = true;
        for line in std::mem::take(&mut self.held_notes) {
            self.tell_editor(&messages::note(&self.session, &line));
        }
        self.tell_agent(prompt);
        Ok(())
    }

    fn on_agents_message(&mut self, mut message: Message) -> io::Result<()> {
        self.agents_requests.on_sent(&message);
        let value = message.value();
        if let Some(session) = value["session_id"].as_str() {
            session.clone_into(&mut self.session);
        }
        let request = &value["request"];
        match text::of(&value["type"]) {
            "result" => self.is_in_turn = false,
            "assistant" => self.is_in_turn = true,
            "control_request" if request["subtype"] == "mcp_message" => {
                if request["message"].is_array() {
                    let why = "reins: send MCP messages one at a time";
                    self.tell_agent(messages::control_error(&value["request_id"], why));
                    return Ok(());
                }
                if let Some(call) = ToolCall::in_mcp(&request["server_name"], &request["message"]) {
                    return self.run.judge(call, message, &self.events);
                }
            }
            "control_response" if value["response"]["response"]["commands"].is_array() => {
                let list = message.edit().pointer_mut("/response/response/commands");
                if let Some(Value::Array(list)) = list {
                    list.extend(messages::commands());
                }
            }
            _ => {}
        }
        self.tell_editor(&message);
        Ok(())
    }

    fn on_editors_invalid(&mut self, invalid: &Invalid) {
        let why = format!("reins: {invalid}");
        if invalid.outline["type"] == "control_request" {
            self.tell_editor(&messages::control_error(&invalid.outline["request_id"], &why));
        } else if invalid.outline["type"] == "control_response" {
            for error in self.agents_requests.fail_all(&why) {
                self.tell_agent(error);
            }
            self.cancel_questions();
        } else if self.is_in_turn {
            self.tell_editor(&messages::note(&self.session, &invalid.to_string()));
        } else {
            self.tell_editor(&messages::result(&self.session, Err(&why)));
        }
    }

    fn on_agents_invalid(&mut self, invalid: &Invalid) {
        let why = format!("reins: {invalid}");
        match text::of(&invalid.outline["type"]) {
            "control_request" => {
                self.tell_agent(messages::control_error(&invalid.outline["request_id"], &why));
            }
            "control_response" => {
                for error in self.editors_requests.fail_all(&why) {
                    self.tell_editor(&error);
                }
            }
            "result" => {
                self.is_in_turn = false;
                self.tell_editor(&messages::result(&self.session, Err(&why)));
            }
            "" => text::log(&format!("dropped a line of the agent's: {invalid}")),
            _ => self.tell_editor(&messages::note(&self.session, &invalid.to_string())),
        }
    }

    fn update_questions(&mut self) -> io::Result<()> {
        let changes = self.questions.update(self.can_ask.then_some(""))?;
        for shown in &changes.closed {
            self.tell_editor(&messages::withdraw(shown));
        }
        for shown in &changes.opened {
            self.tell_editor(&messages::ask(shown));
        }
        Ok(())
    }

    fn cancel_questions(&mut self) {
        for shown in self.questions.cancel("") {
            self.tell_editor(&messages::withdraw(&shown));
        }
    }

    fn finish(mut self) -> u8 {
        let cause = self.run.failure.map(|why| format!("; {why}")).unwrap_or_default();
        let status = self.run.finish();
        let why = format!("reins: the agent ended with status {status}{cause}");
        let mut errors = self.editors_requests.fail_all(&why);
        if self.is_in_turn {
            errors.push(messages::result(&self.session, Err(&why)));
        }
        for error in errors {
            error.write_to(io::stdout()).log_error("tell the editor");
        }
        status
    }
}
