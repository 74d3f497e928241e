//! The last lines that the guest's console or a child has written, for when the guest fails.

use std::collections::VecDeque;
use std::io::{BufRead, BufReader, PipeReader, Read};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use reins_model::text::shown;
use reins_session::Client;

const MAX_LINES: usize = 40;
const MAX_LINE_BYTES: u64 = 4096;
const PANIC: &str = "Kernel panic - ";
const TIMEOUT: Duration = Duration::from_secs(5);
/// How the supervisor begins what it tells a caller, which is always virtiofsd or QEMU.
const SUPERVISORS_PREFIX: &str = "reins: ";

pub struct Tail(mpsc::Receiver<VecDeque<String>>);

impl Tail {
    /// Reads until the pipe closes. With `user`, the supervisor's lines are passed on at once.
    pub fn follow(pipe: PipeReader, user: Option<Arc<Client>>) -> Self {
        let (sender, receiver) = mpsc::channel();
        std::thread::spawn(move || {
            let mut pipe = BufReader::new(pipe);
            let mut lines = VecDeque::new();
            while let Some(line) = next_line(&mut pipe) {
                match &user {
                    Some(user) if line.starts_with(SUPERVISORS_PREFIX) => user.tell(&line),
                    _ if line.is_empty() => {}
                    _ => lines.push_back(line),
                }
                if lines.len() > MAX_LINES {
                    // A panic's cause comes before its long trace.
                    let oldest = if lines[0].contains(PANIC) { 1 } else { 0 };
                    lines.remove(oldest);
                }
            }
            sender.send(lines)
        });
        Self(receiver)
    }

    /// The lines under a heading, or nothing if there are none. The writers must have ended.
    pub fn finish(&self, source: &str) -> String {
        let lines = self.0.recv_timeout(TIMEOUT).unwrap_or_default();
        if lines.is_empty() {
            return String::new();
        }
        format!("\nthe last lines from {source}:\n  {}", Vec::from(lines).join("\n  "))
    }
}

fn next_line(pipe: &mut impl BufRead) -> Option<String> {
    let mut line = Vec::new();
    let length = pipe.take(MAX_LINE_BYTES).read_until(b'\n', &mut line).ok()?;
    (length > 0).then(|| shown(line.trim_ascii_end()).into_owned())
}
