//! Copies records to journald, syslog or an OpenTelemetry collector. Each exporter follows the log
//! file at its own pace, so a slow destination neither slows the run nor uses memory.

use std::io;
use std::os::unix::net::UnixDatagram;
use std::path::PathBuf;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::time::Duration;

use serde_json::json;

use crate::{Reader, Record, Run, text};

const BATCH: usize = 256;
const IDLE: Duration = Duration::from_millis(250);
const PATIENCE: Duration = Duration::from_secs(10);
/// Syslog's numbers for the levels of a refusal and of the rest.
const WARNING: u8 = 4;
const INFO: u8 = 6;
const USER_FACILITY: u8 = 8;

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
            "http" | "https" if rest.is_some() => Ok(Self::Collector(format!(
                "{}/v1/logs",
                text.trim_end_matches('/').trim_end_matches("/v1/logs")
            ))),
            _ => Err(format!("export: `{text}` is not journald, syslog or a collector's URL")),
        }
    }
}

type Batch = [(Record<'static>, String)];

fn level(record: &Record<'_>) -> u8 {
    if record.is_refusal() { WARNING } else { INFO }
}

impl Destination {
    /// Returns how many of the batch were taken, at least one.
    fn send(&self, run: &str, batch: &Batch, agent: &ureq::Agent) -> io::Result<usize> {
        let socket = match self {
            Self::Collector(url) => {
                agent
                    .post(url)
                    .content_type("application/json")
                    .send(otlp(run, batch).to_string())
                    .map_err(io::Error::other)?;
                return Ok(batch.len());
            }
            Self::Journald(socket) | Self::Syslog(socket) => socket,
        };
        let sender = UnixDatagram::unbound()?;
        sender.set_write_timeout(Some(PATIENCE))?;
        for (sent, (record, line)) in batch.iter().enumerate() {
            let message = match self {
                Self::Syslog(_) => format!(
                    "<{}>reins[{}]: {run} {line}",
                    USER_FACILITY + level(record),
                    std::process::id()
                ),
                _ => {
                    let (outcome, target) = (
                        record.verdict.map_or("note", |verdict| verdict.as_str()),
                        text::shown(&*record.target),
                    );
                    let message =
                        format!("{outcome} {} {}", record.action, text::shortened(&target, 1024));
                    format!(
                        "SYSLOG_IDENTIFIER=reins\nPRIORITY={}\nMESSAGE={message}\nREINS_RUN={run}\nREINS_RECORD={line}\n",
                        level(record)
                    )
                }
            };
            if let Err(error) = sender.send_to(message.as_bytes(), socket) {
                return if sent == 0 { Err(error) } else { Ok(sent) };
            }
        }
        Ok(batch.len())
    }
}

fn otlp(run: &str, batch: &Batch) -> serde_json::Value {
    let attribute = |key: &str, value: &str| json!({"key": key, "value": {"stringValue": value}});
    let records = batch.iter().map(|(record, line)| {
        let (number, name) = if record.is_refusal() { (13, "WARN") } else { (9, "INFO") };
        let verdict = record.verdict.map_or("", |verdict| verdict.as_str());
        json!({
            "timeUnixNano": record.time.as_nanosecond().to_string(),
            "severityNumber": number,
            "severityText": name,
            "body": {"stringValue": line},
            "attributes": [attribute("reins.action", &record.action), attribute("reins.target", &record.target), attribute("reins.verdict", verdict)],
        })
    });
    json!({"resourceLogs": [{
        "resource": {"attributes": [attribute("service.name", "reins"), attribute("reins.run", run)]},
        "scopeLogs": [{"scope": {"name": "reins"}, "logRecords": records.collect::<Vec<_>>()}],
    }]})
}

/// A thread that sends one run's records to one destination.
pub struct Exporter {
    running: Sender<()>,
    outcome: Receiver<io::Result<()>>,
}

impl Exporter {
    /// Starts from the first record.
    pub fn start(run: &Run, destination: Destination) -> io::Result<Self> {
        let ((running, ending), (report, outcome)) = (channel(), channel());
        let (reader, id) = (Reader::open(run)?, run.info.id.clone());
        std::thread::Builder::new()
            .name("export".into())
            .spawn(move || report.send(follow(reader, &id, &destination, &ending)))?;
        Ok(Self { running, outcome })
    }

    /// Waits this long at most for the last records to be sent.
    pub fn finish(self, patience: Duration) -> io::Result<()> {
        drop(self.running);
        self.outcome
            .recv_timeout(patience)
            .unwrap_or_else(|_| Err(io::Error::other("it is too slow")))
    }
}

fn follow(
    mut reader: Reader,
    run: &str,
    destination: &Destination,
    ending: &Receiver<()>,
) -> io::Result<()> {
    let agent = ureq::Agent::config_builder().timeout_global(Some(PATIENCE)).build().new_agent();
    let (mut batch, mut has_ended) = (Vec::new(), false);
    loop {
        while batch.len() < BATCH
            && let Some((record, line)) = reader.next_record()?
        {
            batch.push((record, String::from_utf8_lossy(line.trim_ascii_end()).into_owned()));
        }
        let sent = if batch.is_empty() { Ok(0) } else { destination.send(run, &batch, &agent) };
        match sent {
            Ok(count @ 1..) => drop(batch.drain(..count)),
            _ if has_ended => return sent.map(drop),
            _ => has_ended = ending.recv_timeout(IDLE) == Err(RecvTimeoutError::Disconnected),
        }
    }
}
