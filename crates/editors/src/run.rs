//! One run, as its relay sees it: a `reins exec` whose standard streams are the agent's.

use std::io::{self, Write};
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, ChildStdin, Stdio};
use std::sync::mpsc::{Receiver, SyncSender, TrySendError, channel, sync_channel};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use reins_agents::{Request, socket};
use reins_control::embedding::{self, Listener, Report, Secrets};
use reins_jsonrpc::{Message, Reader};
use reins_store::{RunDir, Runs};
use reins_sys::LogError;
use serde_json::{Map, Value};

use crate::event::{Event, Events, RunNumber};
use crate::launch::{Launch, Workspace, reins_in};
use crate::text;

/// Of the reports that wait for a conversation to be shown in, only the first are kept.
pub const MAX_HELD_NOTES: usize = 20;
/// An agent that leaves more messages than this unread is stopped.
const MAX_UNREAD: usize = 10_000;
/// How long a run has to end by itself, once the agent's output has closed.
const EXIT_TIMEOUT: Duration = Duration::from_secs(5);
const MASK_TIMEOUT: Duration = Duration::from_secs(30);

/// One of the editor's own tools, which the agent calls.
pub struct ToolCall {
    pub server: String,
    pub tool: String,
    pub arguments: Value,
}

impl ToolCall {
    /// The call that an MCP request makes, if it makes one.
    pub fn in_mcp(server: &Value, request: &Value) -> Option<Self> {
        (request["method"] == "tools/call").then(|| Self {
            server: text::of(server).to_owned(),
            tool: text::of(&request["params"]["name"]).to_owned(),
            arguments: request["params"]["arguments"].clone(),
        })
    }
}

pub struct Run {
    pub number: RunNumber,
    pub dir: RunDir,
    pub workspace: Workspace,
    /// The workspace's servers, with a placeholder for each secret.
    pub masked_servers: Map<String, Value>,
    /// Whether it stays in `reins runs` even if nothing happens in it.
    pub is_used: bool,
    /// Why reins has stopped it, if the agent was at fault.
    pub failure: Option<&'static str>,
    is_stopping: bool,
    output_closed_at: Option<Instant>,
    masking: Masking,
    supervisor: Child,
    input: Option<SyncSender<Message>>,
}

impl Run {
    /// Returns once the agent is about to begin. Its messages and the run's reports become `events`.
    pub fn start(
        number: RunNumber,
        launch: &Launch,
        workspace: Workspace,
        events: &Events,
    ) -> io::Result<Self> {
        let listener = Listener::bind()?;
        let mut reins = reins_in(&workspace.folder)?;
        reins.args(["exec", "--editor", "--report-to", &listener.name]).args(&launch.options);
        for folder in &workspace.added_folders {
            reins.arg("--add-dir").arg(folder);
        }
        reins.arg("--").args(&launch.command).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut supervisor = reins.spawn()?;
        let started = await_start(listener, &mut supervisor, &workspace, number, events);
        let Started { id, masked_servers, masking, reader } = started.inspect_err(|_| {
            supervisor.wait().log_error("wait for the supervisor");
        })?;
        let dir = Runs::new(launch.places.state.clone()).find(&id).map_err(io::Error::other)?;

        let streams = supervisor.stdin.take().zip(supervisor.stdout.take());
        let (input, output) = streams.ok_or(io::ErrorKind::BrokenPipe)?;
        let messages = Reader::new(output).map(move |line| Event::FromAgent(number, line));
        // The last report may say why the run has ended.
        let end = std::iter::once_with(move || {
            reader.join().ok();
            Event::AgentClosed(number)
        });
        events.add(move || messages.chain([Event::OutputClosed(number)]).chain(end))?;
        let input = Some(write_in_background(input)?);
        Ok(Self {
            number,
            dir,
            workspace,
            masked_servers,
            is_used: false,
            failure: None,
            is_stopping: false,
            output_closed_at: None,
            masking,
            supervisor,
            input,
        })
    }

    /// Never waits for the agent.
    pub fn send(&mut self, message: Message) {
        let Some(input) = &self.input else { return };
        if let Err(TrySendError::Full(_)) = input.try_send(message) {
            self.fail("it did not read its input");
        }
    }

    /// Has the run keep `secrets`, and returns them with placeholders.
    pub fn mask(&mut self, secrets: &Secrets) -> io::Result<Secrets> {
        writeln!(self.masking.requests, "{}", serde_json::json!(secrets))?;
        self.masking.replies.recv_timeout(MASK_TIMEOUT).map_err(|_| {
            // A late reply would be taken for that of the next request.
            self.stop();
            io::Error::other("the run did not mask the secrets in this message")
        })
    }

    pub fn on_output_closed(&mut self) {
        self.output_closed_at = Some(Instant::now());
    }

    /// Stops an agent that lives on after closing its output, since it can never answer.
    pub fn stop_if_silent(&mut self) {
        let is_overdue = self.output_closed_at.is_some_and(|at| at.elapsed() > EXIT_TIMEOUT);
        if is_overdue && !self.is_stopping {
            self.fail("it had closed its standard output");
        }
    }

    fn fail(&mut self, why: &'static str) {
        text::log(&format!("stopping the agent: {why}"));
        self.failure = Some(why);
        self.stop();
    }

    /// Closes the agent's input, once all that was sent has been written.
    pub fn close_input(&mut self) {
        self.input = None;
    }

    /// Asks the run to end, and has it killed if it does not. This does not wait.
    pub fn stop(&mut self) {
        self.close_input();
        if std::mem::replace(&mut self.is_stopping, true) {
            return;
        }
        let dir = self.dir.clone();
        let stop = move || reins_control::stop(&dir).log_error("stop the run");
        std::thread::Builder::new().spawn(stop).log_error("start a thread");
    }

    /// Makes the checkpoint for a prompt. Returns what the model should hear with it, if no hook
    /// will tell it.
    pub fn begin_prompt(&mut self, prompt: &str) -> io::Result<Option<String>> {
        // An agent knows its own commands only at the start of a prompt.
        let messages = self.checkpoint(prompt, !prompt.starts_with('/'))?;
        Ok((!messages.is_empty()).then(|| messages.join("\n") + "\n\n"))
    }

    /// Returns the messages for the model, if they are to be taken.
    pub fn checkpoint(&mut self, label: &str, takes_messages: bool) -> io::Result<Vec<String>> {
        self.is_used = true;
        let request = Request::EditorPrompt { text: socket::bounded(label), takes_messages };
        socket::send(self.dir.id(), &request)
    }

    /// Has the run judge `call`, which may take a person's answer. `message` comes back as an event.
    pub fn judge(&self, call: ToolCall, message: Message, events: &Events) -> io::Result<()> {
        let (id, number) = (self.dir.id().to_owned(), self.number);
        let ToolCall { server, tool, arguments } = call;
        events.add(move || {
            let reply = socket::send(&id, &Request::EditorTool { server, tool, arguments });
            let verdict = reply.map(drop).map_err(|why| why.to_string());
            [Event::ToolJudged(number, message, verdict)]
        })?;
        Ok(())
    }

    /// Waits for the run to end, and returns the status that a shell would give.
    pub fn finish(mut self) -> u8 {
        self.close_input();
        let status = self.supervisor.wait().log_error("wait for the supervisor");
        if !self.is_used {
            self.dir.remove_if_uneventful().log_error("remove an unused run");
        }
        let code = status.and_then(|status| status.code().or(status.signal().map(|it| 128 + it)));
        code.unwrap_or(1) as u8
    }
}

/// The way to the supervisor for secrets, and back for their placeholders.
struct Masking {
    requests: UnixStream,
    replies: Receiver<Secrets>,
}

struct Started {
    masking: Masking,
    id: String,
    masked_servers: Map<String, Value>,
    /// Turns the later reports into events.
    reader: JoinHandle<()>,
}

fn await_start(
    listener: Listener,
    supervisor: &mut Child,
    workspace: &Workspace,
    number: RunNumber,
    events: &Events,
) -> io::Result<Started> {
    let Some(mut stream) = listener.accept_stream(supervisor)? else {
        return Err(io::Error::other(
            "reins did not accept its options; the editor's log says why",
        ));
    };
    // These hold secrets, and so are in no argument, variable or file.
    writeln!(stream, "{}", Value::Object(workspace.servers.clone()))?;
    let requests = stream.try_clone()?;
    let mut reports = embedding::reports(stream);
    let mut masked_servers = Map::new();
    while let Some(report) = reports.next() {
        match report {
            Report::MaskedServers(masked) => masked_servers = masked,
            Report::Failed(_, why) => return Err(io::Error::other(why)),
            Report::Started(id) => {
                let (replies, others) = split_in_background(reports)?;
                let later = others.into_iter().map(move |report| Event::Report(number, report));
                let masking = Masking { requests, replies };
                return Ok(Started { id, masked_servers, masking, reader: events.add(|| later)? });
            }
            _ => {}
        }
    }
    Err(io::Error::other("reins ended before the agent began"))
}

/// Takes the replies out of the reports. The relay waits for one while it handles no events.
fn split_in_background(
    reports: impl Iterator<Item = Report> + Send + 'static,
) -> io::Result<(Receiver<Secrets>, Receiver<Report>)> {
    let (reply_sender, replies) = channel();
    let (other_sender, others) = channel();
    std::thread::Builder::new().spawn(move || {
        for report in reports {
            match report {
                Report::Masked(secrets) => reply_sender.send(secrets).ok(),
                other => other_sender.send(other).ok(),
            };
        }
    })?;
    Ok((replies, others))
}

fn write_in_background(mut input: ChildStdin) -> io::Result<SyncSender<Message>> {
    let (sender, messages) = sync_channel::<Message>(MAX_UNREAD);
    let write = move || messages.iter().try_for_each(|message| message.write_to(&mut input));
    std::thread::Builder::new().spawn(write)?;
    Ok(sender)
}
