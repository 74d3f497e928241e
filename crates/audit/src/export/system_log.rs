//! journald and syslog, which take one datagram for each record.

use std::io;
use std::os::unix::net::UnixDatagram;
use std::path::PathBuf;

use reins_model::text;

use super::sink::{Delivery, Entry, SEND_TIMEOUT, Sink};

/// Syslog's numbers for the levels of a refusal and of the rest.
const WARNING: u8 = 4;
const INFO: u8 = 6;
const USER_FACILITY: u8 = 8;

pub enum Format {
    Journald,
    Syslog,
}

pub struct SystemLog {
    pub socket: PathBuf,
    pub format: Format,
}

impl Sink for SystemLog {
    fn send(&self, run: &str, batch: &[Entry]) -> Delivery {
        match self.send_each(run, batch) {
            Ok(count) => Delivery::Sent(count),
            Err(error) => Delivery::Failed { why: error.to_string(), retry_after: None },
        }
    }
}

impl SystemLog {
    /// Returns how many were sent, which is at least one.
    fn send_each(&self, run: &str, batch: &[Entry]) -> io::Result<usize> {
        let sender = UnixDatagram::unbound()?;
        sender.set_write_timeout(Some(SEND_TIMEOUT))?;
        for (sent, entry) in batch.iter().enumerate() {
            if let Err(error) = sender.send_to(self.message(run, entry).as_bytes(), &self.socket) {
                return if sent == 0 { Err(error) } else { Ok(sent) };
            }
        }
        Ok(batch.len())
    }

    fn message(&self, run: &str, Entry { record, line }: &Entry) -> String {
        let level = if record.is_refusal() { WARNING } else { INFO };
        match self.format {
            Format::Syslog => {
                format!("<{}>reins[{}]: {run} {line}", USER_FACILITY + level, std::process::id())
            }
            Format::Journald => {
                let outcome = record.verdict.map_or("note", |verdict| verdict.as_str());
                let target = text::shown(&*record.target);
                let summary =
                    format!("{outcome} {} {}", record.action, text::shortened(&target, 1024));
                format!(
                    "SYSLOG_IDENTIFIER=reins\nPRIORITY={level}\nMESSAGE={summary}\n\
                     REINS_RUN={run}\nREINS_RECORD={line}\n"
                )
            }
        }
    }
}
