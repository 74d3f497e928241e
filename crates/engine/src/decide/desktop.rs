//! Desktop notifications. In an editor's run, which has no terminal, their buttons answer.

use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::sync::Arc;
use std::time::Duration;

use reins_control::QuestionQueue;
use reins_model::text::{shortened, shown};
use reins_model::{Question, Response};
use reins_policy::Policy;
use reins_sys::LogError;
use rustix::process::{Pid, Signal, kill_process};

use super::worker::Worker;
use crate::support::programs;

const POLL_INTERVAL: Duration = Duration::from_millis(100);
const BUTTONS: [&str; 2] = ["--action=allow=Allow", "--action=deny=Deny"];

pub fn notify_send(policy: &Policy) -> Option<PathBuf> {
    std::env::var_os("DBUS_SESSION_BUS_ADDRESS")?;
    programs::trusted_program(policy, "notify-send")
}

/// For `notify-send`. `more` follows the question's title.
pub fn arguments(question: &Question, more: &str) -> [String; 4] {
    // The body is markup, in which notify-send also expands backslashes.
    let body = shown(&(shortened(&question.title(), 200).into_owned() + more))
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('\\', r"\\");
    ["--app-name=reins".into(), "--".into(), "reins has a question".into(), body]
}

/// Shows one question at a time.
pub struct DesktopPrompt {
    policy: Arc<Policy>,
    queue: Arc<QuestionQueue>,
    worker: Worker,
}

impl DesktopPrompt {
    pub fn new(policy: Arc<Policy>, queue: Arc<QuestionQueue>) -> Self {
        Self { policy, queue, worker: Worker::default() }
    }

    pub fn show(&self, question: Question) {
        let (policy, queue) = (self.policy.clone(), self.queue.clone());
        let serve = move |questions| {
            let Some(program) = notify_send(&policy) else { return };
            for question in questions {
                ask(&program, &question, &queue).log_error("run notify-send");
            }
        };
        self.worker.send(question, "desktop", serve).log_error("start a thread");
    }
}

fn ask(notify_send: &Path, question: &Question, queue: &QuestionQueue) -> io::Result<()> {
    let why = question.reasons.first().map_or("".into(), |reason| shortened(&reason.text, 200));
    let more = format!(": {why}. See `reins review`, or `reins approve {}`.", question.id);
    let notify = |buttons: &[&str]| {
        let mut command = Command::new(notify_send);
        command.args(buttons).args(arguments(question, &more));
        output_while(&mut command, || queue.open_questions().iter().any(|it| it.id == question.id))
    };
    let Some(output) = notify(&BUTTONS)? else { return Ok(()) };
    let response = match output.stdout.trim_ascii() {
        b"allow" => Response::allow(),
        b"deny" => Response::deny(),
        _ if output.status.success() => return Ok(()),
        // Before version 0.7.10, notify-send has no buttons.
        _ => return notify(&[]).map(drop),
    };
    queue
        .respond(&question.id, &response.given_at("a desktop notification"))
        .map_err(io::Error::other)
}

/// `None` if the command was no longer wanted. At SIGINT, notify-send takes its notification away.
fn output_while(command: &mut Command, is_wanted: impl Fn() -> bool) -> io::Result<Option<Output>> {
    if !is_wanted() {
        return Ok(None);
    }
    command.current_dir("/").stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut child = command.spawn()?;
    while child.try_wait()?.is_none() {
        if !is_wanted() {
            kill_process(Pid::from_child(&child), Signal::INT)?;
            std::thread::sleep(POLL_INTERVAL);
            child.kill()?;
            return child.wait().map(|_| None);
        }
        std::thread::sleep(POLL_INTERVAL);
    }
    child.wait_with_output().map(Some)
}
