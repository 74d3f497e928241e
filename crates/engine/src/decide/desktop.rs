//! Desktop notifications. In an editor's run, which has no terminal, their buttons answer.

use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::sync::mpsc::{SyncSender, sync_channel};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use reins_control::{MAX_OPEN_QUESTIONS, QuestionQueue};
use reins_model::text::{shortened, shown};
use reins_model::{Question, Response};
use reins_policy::Policy;
use reins_sys::LogError;
use rustix::process::{Pid, Signal, kill_process};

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

/// Shows one question at a time. Its thread starts at the first, and ends when this is dropped.
pub struct DesktopPrompt {
    policy: Arc<Policy>,
    queue: Arc<QuestionQueue>,
    sender: OnceLock<SyncSender<Question>>,
}

impl DesktopPrompt {
    pub fn new(policy: Arc<Policy>, queue: Arc<QuestionQueue>) -> Self {
        Self { policy, queue, sender: OnceLock::new() }
    }

    pub fn show(&self, question: Question) {
        let sender = self.sender.get_or_init(|| {
            let (sender, questions) = sync_channel(MAX_OPEN_QUESTIONS);
            let (policy, queue) = (self.policy.clone(), self.queue.clone());
            let serve = move || {
                let Some(program) = notify_send(&policy) else { return };
                for question in questions {
                    ask(&program, &question, &queue).log_error("run notify-send");
                }
            };
            std::thread::Builder::new()
                .name("desktop".into())
                .spawn(serve)
                .log_error("start a thread");
            sender
        });
        sender.try_send(question).log_error("queue a notification");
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
