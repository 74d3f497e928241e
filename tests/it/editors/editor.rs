//! The editor's end of a relay.

use std::io::{BufRead, BufReader};
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use serde_json::{Value, json};

use crate::world::{Running, World};

const TIMEOUT: Duration = Duration::from_secs(180);

/// A world in which the scripted agent has each of these names, on `PATH`.
pub fn with_agents(names: &[&str]) -> World {
    let mut world = World::new();
    for name in names {
        world.put(&format!("~/bin/{name}"), include_str!("agent.py"));
    }
    let path = world.unsupervised("chmod +x ~/bin/*; printf %s ~/bin:$PATH");
    world.set_env("PATH", &path);
    world
}

pub struct Editor {
    pub relay: Running,
    lines: Receiver<String>,
    /// Every line that has been taken.
    pub seen: Vec<String>,
    last_id: u64,
}

impl Editor {
    /// Starts `reins ARGUMENTS` in `folder`.
    pub fn start(world: &World, folder: &str, arguments: &[&str]) -> Self {
        let mut command = world.command(&[&["reins"], arguments].concat());
        let mut relay = Running(command.current_dir(world.path(folder)).spawn().unwrap());
        let output = BufReader::new(relay.0.stdout.take().unwrap());
        let (sender, lines) = channel();
        std::thread::spawn(move || output.lines().try_for_each(|line| sender.send(line.unwrap())));
        Self { relay, lines, seen: Vec::new(), last_id: 0 }
    }

    pub fn send(&mut self, message: Value) {
        self.relay.send(&format!("{message}\n"));
    }

    /// Skips to the next message that fits. Every line must be one.
    pub fn next(&mut self, fits: impl Fn(&Value) -> bool) -> Value {
        loop {
            let line = self.lines.recv_timeout(TIMEOUT);
            let line = line.unwrap_or_else(|why| panic!("{why}, after {:#?}", self.seen));
            let message = serde_json::from_str(&line).unwrap();
            self.seen.push(line);
            if fits(&message) {
                return message;
            }
        }
    }

    pub fn next_call(&mut self, method: &str) -> Value {
        self.next(|message| message["method"] == method)
    }

    /// Sends a request, and does not wait.
    pub fn begin(&mut self, method: &str, params: Value) {
        self.last_id += 1;
        self.send(
            json!({"jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params}),
        );
    }

    /// The response to the latest request.
    pub fn response(&mut self) -> Value {
        let id = self.last_id;
        self.next(|message| message["id"] == id && message["method"].is_null())
    }

    /// The result, which must be a success.
    pub fn request(&mut self, method: &str, params: Value) -> Value {
        self.begin(method, params);
        let mut response = self.response();
        assert!(response["error"].is_null(), "{response}");
        response["result"].take()
    }

    pub fn has_seen(&self, text: &str) -> bool {
        self.seen.iter().any(|line| line.contains(text))
    }
}
