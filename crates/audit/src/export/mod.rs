//! Copies records to journald, syslog or an OpenTelemetry collector. Each exporter follows the log
//! file at its own pace, so a slow destination neither slows the run nor uses memory.

mod otlp;
mod sink;
mod system_log;

use std::io;
use std::path::PathBuf;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::time::{Duration, Instant};

use self::otlp::Collector;
use self::sink::{Delivery, Entry, Sink};
use self::system_log::{Format, SystemLog};
use crate::Reader;

const MAX_BATCH: usize = 256;
const POLL_INTERVAL: Duration = Duration::from_millis(250);
const FIRST_BACKOFF: Duration = Duration::from_millis(500);
const MAX_BACKOFF: Duration = Duration::from_secs(30);
/// How long to go on retrying once the run has ended.
const FINAL_RETRY_TIMEOUT: Duration = Duration::from_secs(1);

/// Where records go.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Destination {
    /// `journald` or `journald:SOCKET`.
    Journald(PathBuf),
    /// `syslog` or `syslog:SOCKET`.
    Syslog(PathBuf),
    /// The URL of a collector that speaks OTLP over HTTP.
    Collector(String),
}

impl std::str::FromStr for Destination {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (kind, rest) =
            text.split_once(':').map_or((text, None), |(kind, rest)| (kind, Some(rest)));
        match kind {
            "journald" => Ok(Self::Journald(rest.unwrap_or("/run/systemd/journal/socket").into())),
            "syslog" => Ok(Self::Syslog(rest.unwrap_or("/dev/log").into())),
            "http" | "https" if rest.is_some() => {
                let base = text.trim_end_matches('/').trim_end_matches("/v1/logs");
                Ok(Self::Collector(format!("{base}/v1/logs")))
            }
            _ => Err(format!("export: `{text}` is not journald, syslog or a collector's URL")),
        }
    }
}

/// A thread that sends one run's records to one destination.
pub struct Exporter {
    /// Dropped to tell the thread that the run has ended.
    running: Sender<()>,
    outcome: Receiver<io::Result<()>>,
}

impl Exporter {
    /// Sends what `reader` gives, as the records of the run with this id.
    pub fn start(reader: Reader, run: &str, destination: Destination) -> io::Result<Self> {
        let sink: Box<dyn Sink> = match destination {
            Destination::Journald(socket) => {
                Box::new(SystemLog { socket, format: Format::Journald })
            }
            Destination::Syslog(socket) => Box::new(SystemLog { socket, format: Format::Syslog }),
            Destination::Collector(url) => Box::new(Collector::new(url)?),
        };
        let (running, ending) = channel();
        let (report, outcome) = channel();
        let follower = Follower { reader, run: run.to_owned(), sink, ending, ended_at: None };
        std::thread::Builder::new()
            .name("export".into())
            .spawn(move || report.send(follower.run()))?;
        Ok(Self { running, outcome })
    }

    /// Waits at most `timeout` for the last records to be sent. Fails if any record was not.
    pub fn finish(self, timeout: Duration) -> io::Result<()> {
        drop(self.running);
        self.outcome
            .recv_timeout(timeout)
            .unwrap_or_else(|_| Err(io::Error::other("it is too slow")))
    }
}

struct Follower {
    reader: Reader,
    run: String,
    sink: Box<dyn Sink>,
    ending: Receiver<()>,
    ended_at: Option<Instant>,
}

impl Follower {
    fn run(mut self) -> io::Result<()> {
        let mut batch = Vec::new();
        let mut backoff = FIRST_BACKOFF;
        let mut rejected = 0;
        let mut last_rejection = String::new();
        loop {
            self.fill(&mut batch)?;
            if batch.is_empty() {
                if self.ended_at.is_some() {
                    break;
                }
                self.wait_for_end(POLL_INTERVAL);
                continue;
            }
            match self.sink.send(&self.run, &batch) {
                Delivery::Sent(count) => {
                    batch.drain(..count);
                    backoff = FIRST_BACKOFF;
                }
                Delivery::Rejected { count, why } => {
                    log::warn!("{count} exported records were rejected: {why}");
                    batch.clear();
                    rejected += count;
                    last_rejection = why;
                }
                Delivery::Failed { why, retry_after } => {
                    log::debug!("cannot export: {why}");
                    if !self.wait_to_retry(with_jitter(backoff), retry_after.unwrap_or_default()) {
                        return Err(io::Error::other(why));
                    }
                    backoff = MAX_BACKOFF.min(backoff * 2);
                }
            }
        }
        if rejected > 0 {
            return Err(io::Error::other(format!("{rejected} were rejected: {last_rejection}")));
        }
        Ok(())
    }

    fn fill(&mut self, batch: &mut Vec<Entry>) -> io::Result<()> {
        while batch.len() < MAX_BATCH
            && let Some((record, line)) = self.reader.next_record()?
        {
            let line = String::from_utf8_lossy(line.trim_ascii_end()).into_owned();
            batch.push(Entry { record, line });
        }
        Ok(())
    }

    fn wait_for_end(&mut self, timeout: Duration) {
        if self.ending.recv_timeout(timeout) == Err(RecvTimeoutError::Disconnected) {
            self.ended_at.get_or_insert_with(Instant::now);
        }
    }

    /// Returns false if the run has ended and waiting would hold it up too long.
    fn wait_to_retry(&mut self, backoff: Duration, retry_after: Duration) -> bool {
        let started = Instant::now();
        self.wait_for_end(backoff.max(retry_after));
        let Some(ended_at) = self.ended_at else { return true };
        let remaining = retry_after.max(POLL_INTERVAL).saturating_sub(started.elapsed());
        if remaining > FINAL_RETRY_TIMEOUT.saturating_sub(ended_at.elapsed()) {
            return false;
        }
        std::thread::sleep(remaining);
        true
    }
}

/// Between a half and all of `delay`, so that a fleet does not retry in step.
fn with_jitter(delay: Duration) -> Duration {
    let fraction = f64::from(jiff::Timestamp::now().subsec_microsecond() % 1000) / 2000.0;
    delay.mul_f64(0.5 + fraction)
}
