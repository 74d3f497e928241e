//! Serves the run's agent socket, over which hooks and commands inside the run reach reins.
//!
//! Whoever connects can make checkpoints, fetch messages and raise a question. Nothing here
//! answers one.

use std::io;
use std::os::fd::AsFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use reins_agents::socket::Reply;
use reins_agents::{Request, socket};
use reins_sys::LogError;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;

use super::undo::UndoRequests;
use super::undo_news::UndoNews;
use super::views;
use crate::decide::RunContext;
use crate::guards::tools::EditorTools;
use crate::guards::undo::Checkpoints;
use crate::support::{Background, Caller, Shutdown, Watcher, in_background};

/// Each client has a thread. One more than this is hung up on.
const MAX_CLIENTS: usize = 32;

pub struct AgentSocket {
    pub run: Arc<RunContext>,
    pub listener: UnixListener,
    pub checkpoints: Arc<Checkpoints>,
    pub undo_requests: UndoRequests,
    pub editor_tools: EditorTools,
    pub undo_news: Arc<UndoNews>,
}

impl Watcher for AgentSocket {
    const NAME: &'static str = "agent-socket";

    fn run(&self, shutdown: &Shutdown) {
        let clients = &AtomicUsize::new(0);
        std::thread::scope(|scope| {
            while shutdown.wait_for(self.listener.as_fd()) {
                let Some((client, _)) = self.listener.accept().log_error("accept a hook") else {
                    continue;
                };
                if clients.load(Ordering::Relaxed) >= MAX_CLIENTS {
                    continue;
                }
                clients.fetch_add(1, Ordering::Relaxed);
                in_background(scope, &self.run.reporter, move || {
                    self.serve(&client, shutdown).log_error("serve a hook");
                    clients.fetch_sub(1, Ordering::Relaxed);
                });
            }
        });
    }
}

impl AgentSocket {
    fn serve(&self, client: &UnixStream, shutdown: &Shutdown) -> io::Result<()> {
        // An abstract socket has no file mode to keep other users out.
        if rustix::net::sockopt::socket_peercred(client)?.uid != rustix::process::geteuid() {
            return Err(io::ErrorKind::PermissionDenied.into());
        }
        socket::serve(client, |request| self.handle(request, &Client { socket: client, shutdown }))
    }

    fn handle(&self, request: Request, client: &Client<'_>) -> Reply {
        match request {
            Request::Prompt(text) => {
                self.checkpoints.at_prompt(&text);
                Ok(self.messages_for_prompt())
            }
            Request::EditorPrompt { text, takes_messages } => {
                self.checkpoints.add_prompt(&text);
                let is_wanted = takes_messages && !self.checkpoints.has_prompt_hook();
                Ok(if is_wanted { self.messages_for_prompt() } else { Vec::new() })
            }
            Request::EditorTool { server, tool, arguments } => {
                let is_wanted = || client.keep_waiting().is_ok();
                self.editor_tools.permit(server, &tool, &arguments, &is_wanted)?;
                Ok(Vec::new())
            }
            Request::Session(id) => {
                self.run.reporter.session(id);
                Ok(Vec::new())
            }
            Request::Fetch(url) => {
                self.run.policy.observe_fetch(&url);
                Ok(Vec::new())
            }
            Request::Messages => Ok(self.messages()),
            Request::NextMessage => {
                Ok(self.run.reporter.messages().wait(|| client.keep_waiting().is_ok()))
            }
            Request::Checkpoint(label) => {
                self.checkpoints.by_hand(&label)?;
                Ok(Vec::new())
            }
            Request::View { arguments, directory } => {
                self.checkpoints.catch_up();
                views::view(&self.run, &arguments, directory.as_ref())
                    .map_err(|error| format!("cannot show that: {error}"))?
            }
            Request::Visibility(paths) => Ok(paths
                .iter()
                .map(|path| views::visibility(&self.run, path.as_ref()).into())
                .collect()),
            Request::Undo { extent, paths } => self.undo_requests.ask(extent, paths, client),
        }
    }

    fn messages_for_prompt(&self) -> Vec<String> {
        self.run.reporter.messages().begin_turn();
        [self.undo_news.of_earlier_runs(), self.messages()].concat()
    }

    fn messages(&self) -> Vec<String> {
        let mut messages = self.run.reporter.messages().take();
        if self.checkpoints.has_undone.swap(false, Ordering::SeqCst) {
            messages.extend(self.undo_news.of_this_run());
        }
        messages
    }
}

/// Waits for as long as the program that asked is still there.
struct Client<'a> {
    socket: &'a UnixStream,
    shutdown: &'a Shutdown,
}

impl Caller for Client<'_> {
    fn keep_waiting(&self) -> rustix::io::Result<()> {
        let mut polled = [PollFd::new(self.socket, PollFlags::RDHUP)];
        if poll(&mut polled, Some(&Timespec::default()))? > 0 {
            return Err(Errno::PIPE);
        }
        Background(self.shutdown).keep_waiting()
    }
}
