//! The write throttle, and the accounting of each trapped write.

use std::collections::HashMap;
use std::io;
use std::path::Path;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use reins_audit::{Disposition, Record};
use reins_policy::{Settings, Verdict};
use reins_supervisor::{Call, Meter, RESTART, Written};
use rustix::io::Result;
use sha2::{Digest, Sha256};

use super::Warden;

const MINUTE: f64 = 60.0;
/// How often a waiting caller is checked for signals.
const GLANCE: Duration = Duration::from_millis(40);

/// A token bucket, kept as the time at which all that it has handed out will have been earned.
/// Each caller is given its own time on arrival, so they are served in order.
#[derive(Clone, Copy)]
struct Bucket {
    seconds_per_token: f64,
    earned_at: f64,
}

impl Bucket {
    /// With no limit, tokens cost nothing.
    fn new(per_minute: Option<f64>) -> Self {
        Self {
            seconds_per_token: per_minute.map_or(0.0, |limit| MINUTE / limit),
            earned_at: -MINUTE,
        }
    }

    fn after(self, tokens: f64, now: f64) -> Self {
        Self {
            earned_at: self.earned_at.max(now - MINUTE) + tokens * self.seconds_per_token,
            ..self
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Delay {
    None,
    Waited(Duration),
    /// In audit mode.
    Waived,
}

impl Delay {
    pub fn disposition(self) -> Disposition {
        if matches!(self, Self::Waited(_)) { Disposition::Throttled } else { Disposition::Allowed }
    }
}

pub struct Throttle {
    started: Instant,
    only_audits: bool,
    state: Mutex<State>,
}

struct State {
    calls: Bucket,
    bytes: Bucket,
    /// The turns of processes that left to handle a signal.
    kept_turns: HashMap<i32, f64>,
    has_begun: bool,
}

impl Throttle {
    pub fn new(settings: &Settings) -> Self {
        let calls = Bucket::new(settings.max_writes_per_minute.map(|limit| limit.get().into()));
        let bytes = Bucket::new(settings.max_bytes_per_minute.map(|limit| limit.0 as f64));
        let state =
            Mutex::new(State { calls, bytes, kept_turns: HashMap::new(), has_begun: false });
        Self { started: Instant::now(), only_audits: settings.audit_mode, state }
    }

    fn now(&self) -> f64 {
        self.started.elapsed().as_secs_f64()
    }

    /// Spends one token and `bytes`, and waits until they are earned.
    pub fn wait(&self, warden: &Warden, bytes: u64, call: &Call<'_>) -> Result<Delay> {
        let (mut state, arrived, pid) = (self.state.lock(), self.now(), call.pid());
        let kept = state.kept_turns.remove(&pid);
        let (calls, bytes) =
            (state.calls.after(1.0, arrived), state.bytes.after(bytes as f64, arrived));
        let turn = kept.unwrap_or(calls.earned_at.max(bytes.earned_at));
        let is_late = kept.is_some() || turn > arrived + 1e-6;
        if is_late && self.only_audits {
            return Ok(Delay::Waived);
        }
        if kept.is_none() {
            (state.calls, state.bytes) = (calls, bytes);
        }
        if !is_late {
            return Ok(Delay::None);
        }
        let is_first = !std::mem::replace(&mut state.has_begun, true);
        drop(state);
        if is_first {
            warden.announce("writes to the workspace have reached the policy's limit, and are now being delayed");
        }
        while let Ok(left) = Duration::try_from_secs_f64(turn - self.now()) {
            call.keep_waiting().inspect_err(|errno| {
                _ = (*errno == RESTART).then(|| self.state.lock().kept_turns.insert(pid, turn))
            })?;
            std::thread::sleep(left.min(GLANCE));
        }
        Ok(Delay::Waited(Duration::from_secs_f64(self.now() - arrived)))
    }
}

pub fn nothing_written() -> Written {
    Written { sha256: Sha256::digest([]).into(), bytes: 0 }
}

pub fn annotate(record: &mut Record<'_>, delay: Delay, written: Option<Written>) {
    (record.sha256, record.bytes) =
        written.map(|written| (hex::encode(written.sha256), written.bytes)).unzip();
    match delay {
        Delay::None => {}
        Delay::Waited(time) => record.throttled_ms = Some(time.as_millis() as u64),
        Delay::Waived => record.would_throttle = Some(true),
    }
}

impl Warden {
    /// Adds a line to `log_file`, if there is one.
    pub fn log_line(
        &self,
        disposition: Disposition,
        path: &Path,
        written: Written,
    ) -> io::Result<()> {
        let Some(write_log) = &self.write_log else { return Ok(()) };
        let redacted = path.to_str().map(|text| self.policy.redact(text));
        let appended = write_log.append(
            disposition,
            redacted.as_deref().map_or(path, Path::new),
            &written.sha256,
            written.bytes,
        );
        appended.inspect_err(|error| {
            self.tally.lock().note_trouble(format!("log_file could not be written: {error}"))
        })
    }
}

pub struct MeteredWrite<'a> {
    warden: &'a Warden,
    call: &'a Call<'a>,
    path: &'a Path,
    delay: Delay,
    /// The record of the write, and what it said would be written.
    begun: Option<(u64, Option<Written>)>,
}

impl<'a> MeteredWrite<'a> {
    pub fn new(warden: &'a Warden, path: &'a Path, bytes: u64, call: &'a Call<'a>) -> Result<Self> {
        Ok(Self {
            warden,
            call,
            path,
            delay: warden.throttle.wait(warden, bytes, call)?,
            begun: None,
        })
    }

    fn record(&self, written: Option<Written>) -> Record<'a> {
        let mut record = Warden::record_of(self.call, "write", self.warden.shown_path(self.path));
        (record.change, record.verdict) = (Some("bytes".into()), Some(Verdict::Allow));
        annotate(&mut record, self.delay, written);
        record
    }
}

impl Meter for MeteredWrite<'_> {
    fn begin(&mut self, intended: Option<Written>) -> Result<()> {
        let warden = self.warden;
        let seq = warden
            .log
            .append(&mut self.record(intended))
            .map_err(|error| warden.unaccountable(self.call, "the run's log", &error))?;
        self.begun = Some((seq, intended));
        // Where the bytes are known, the line too comes before the effect.
        let line = intended.map_or(Ok(()), |intended| {
            warden.log_line(self.delay.disposition(), self.path, intended)
        });
        line.map_err(|error| warden.unaccountable(self.call, "log_file", &error))
    }

    fn end(&mut self, written: Written) {
        if let Some((seq, intended)) = self.begun.filter(|(_, intended)| *intended != Some(written))
        {
            let _ =
                self.warden.log.append(&mut Record { of: Some(seq), ..self.record(Some(written)) });
            let _ = (intended.is_none() || written.bytes > 0)
                .then(|| self.warden.log_line(self.delay.disposition(), self.path, written));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bucket_holds_a_minutes_allowance_and_refills_evenly() {
        let spend = |bucket: Bucket, count, now| {
            (0..count).fold(bucket, |bucket, _| bucket.after(1.0, now))
        };
        let bucket = spend(Bucket::new(Some(30.0)), 30, 0.0);
        assert_eq!(bucket.earned_at, 0.0);
        assert_eq!(spend(bucket, 3, 0.0).earned_at, 6.0);
        // An hour's rest earns no more than a minute's.
        assert_eq!(spend(bucket, 31, 3600.0).earned_at, 3602.0);
    }
}
