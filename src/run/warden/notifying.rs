//! Tells a person who is looking elsewhere that a question is open.

use std::io::Write;
use std::process::{Command, Stdio};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use reins_audit::text::{shortened, shown};
use reins_policy::Policy;
use reins_review::Question;

const MOST_QUEUED: usize = 64;
/// A flood of questions makes one desktop notification.
const DESKTOP_GAP: Duration = Duration::from_secs(5);
const PATIENCE: Duration = Duration::from_secs(30);

pub struct Notifier {
    policy: Arc<Policy>,
    queue: OnceLock<SyncSender<Question>>,
}

impl Notifier {
    pub fn new(policy: Arc<Policy>) -> Self {
        Self { policy, queue: OnceLock::new() }
    }

    pub fn announce(&self, question: Question) {
        let queue = self.queue.get_or_init(|| {
            let ((queue, questions), policy) = (sync_channel(MOST_QUEUED), self.policy.clone());
            let _ = std::thread::Builder::new()
                .name("notify".into())
                .spawn(move || deliver(&policy, &questions));
            queue
        });
        let _ = queue.try_send(question);
    }
}

fn deliver(policy: &Policy, questions: &Receiver<Question>) {
    let has_desktop = std::env::var_os("DBUS_SESSION_BUS_ADDRESS").is_some();
    let desktop =
        has_desktop.then(|| crate::run::installed_program(policy, "notify-send")).flatten();
    let mut last_on_desktop: Option<Instant> = None;
    for question in questions {
        if let Some(program) = desktop
            .as_ref()
            .filter(|_| last_on_desktop.is_none_or(|last| last.elapsed() > DESKTOP_GAP))
        {
            last_on_desktop = Some(Instant::now());
            // The body is markup, in which notify-send also expands backslashes.
            let body = shown(&*shortened(&question.title(), 200))
                .replace('&', "&amp;")
                .replace('<', "&lt;")
                .replace('\\', r"\\");
            run(
                Command::new(program).args([
                    "--app-name=reins",
                    "--",
                    "reins has a question",
                    &body,
                ]),
                Vec::new(),
            );
        }
        if let Some(script) = &policy.settings.notify_command {
            run(
                Command::new("/bin/sh").args(["-c", script]),
                format!("{}\n", serde_json::json!(question)).into_bytes(),
            );
        }
    }
}

/// Runs it away from the workspace, where the run could have planted what it names.
fn run(command: &mut Command, input: Vec<u8>) {
    let Ok(mut child) = command
        .current_dir("/")
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
    else {
        return;
    };
    let (started, stdin) = (Instant::now(), child.stdin.take());
    let _ =
        std::thread::Builder::new().spawn(move || stdin.map(|mut stdin| stdin.write_all(&input)));
    while matches!(child.try_wait(), Ok(None)) && started.elapsed() < PATIENCE {
        std::thread::sleep(Duration::from_millis(10));
    }
    let _ = (child.kill(), child.wait());
}
