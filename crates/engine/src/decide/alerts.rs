//! Tells a person who is looking elsewhere that a question is open.

use std::io::{self, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use reins_model::Question;
use reins_policy::Policy;
use reins_sys::LogError;

use super::desktop;
use super::worker::Worker;
use crate::support::{OrWarn, Reporter};

/// A flood of questions makes one desktop notification in this time.
const DESKTOP_INTERVAL: Duration = Duration::from_secs(5);
const COMMAND_TIMEOUT: Duration = Duration::from_secs(30);

pub struct Alerts {
    policy: Arc<Policy>,
    reporter: Arc<Reporter>,
    worker: Worker,
}

impl Alerts {
    pub fn new(policy: Arc<Policy>, reporter: Arc<Reporter>) -> Self {
        Self { policy, reporter, worker: Worker::default() }
    }

    pub fn send(&self, question: Question) {
        let (policy, reporter) = (self.policy.clone(), self.reporter.clone());
        let serve = move |questions| deliver(&policy, &reporter, &questions);
        self.worker.send(question, "alerts", serve).or_warn(&self.reporter, "send alerts");
    }
}

fn deliver(policy: &Policy, reporter: &Reporter, questions: &Receiver<Question>) {
    // An editor's run has notifications that can be answered.
    let notify_send = if policy.is_in_editor { None } else { desktop::notify_send(policy) };
    let mut last_on_desktop: Option<Instant> = None;
    for question in questions {
        if let Some(notify_send) = &notify_send
            && last_on_desktop.is_none_or(|last| last.elapsed() > DESKTOP_INTERVAL)
        {
            last_on_desktop = Some(Instant::now());
            show_on_desktop(notify_send, &question).log_error("run notify-send");
        }
        if let Some(script) = &policy.settings.notify_command {
            let json = format!("{}\n", serde_json::json!(question));
            run(Command::new("/bin/sh").args(["-c", script]), json)
                .or_warn(reporter, "run notify_command");
        }
    }
}

fn show_on_desktop(notify_send: &Path, question: &Question) -> io::Result<()> {
    let mut command = Command::new(notify_send);
    command.args(desktop::arguments(question, ""));
    run(&mut command, String::new())
}

/// Runs a command in `/`, since the run could have planted what it names in the workspace.
fn run(command: &mut Command, input: String) -> io::Result<()> {
    command.current_dir("/").stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
    let mut child = command.spawn()?;
    let started = Instant::now();
    if let Some(mut stdin) = child.stdin.take() {
        // The command may never read its input.
        let write = move || stdin.write_all(input.as_bytes()).log_error("write an alert");
        std::thread::Builder::new().spawn(write).log_error("start a thread");
    }
    while child.try_wait()?.is_none() {
        if started.elapsed() > COMMAND_TIMEOUT {
            child.kill()?;
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    let status = child.wait()?;
    if status.success() { Ok(()) } else { Err(io::Error::other(status.to_string())) }
}
