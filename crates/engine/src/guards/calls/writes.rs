//! Throttles and accounts for each write, when the policy sets a limit or a `log_file`.

use std::io;
use std::path::Path;
use std::sync::Arc;

use reins_audit::{Disposition, WriteLog};
use reins_model::{Action, Record, Verdict};
use reins_policy::Zone;
use reins_supervisor::{Affected, Call, Meter, Pinned, Written, evidence};
use reins_sys::Sha256;
use rustix::io::Result;

use super::throttle::{Delay, Throttle};
use crate::decide::{Refused, RunContext, record_of};
use crate::guards::observer::{Observer, Performed};
use crate::support::{OrWarn, describe, reopen_to_read, traps_writes};

const WRITE_LOG_FILE: &str = "write to log_file";

pub struct Writes {
    run: Arc<RunContext>,
    throttle: Throttle,
    log_file: Option<WriteLog>,
}

impl Writes {
    pub fn new(run: Arc<RunContext>, log_file: Option<WriteLog>) -> Self {
        let throttle = Throttle::new(&run.policy.settings, run.reporter.clone());
        Self { run, throttle, log_file }
    }

    pub fn is_metered(&self, path: &Path) -> bool {
        self.run.policy.zone(path) == Zone::Workspace
    }

    /// Waits until the caller may write this many bytes.
    pub fn meter<'a>(
        &'a self,
        path: &'a Path,
        bytes: u64,
        call: &'a Call<'a>,
    ) -> Result<MeteredWrite<'a>> {
        let delay = self.wait(path, bytes, call)?;
        Ok(MeteredWrite { writes: self, call, path, delay, seq: None, intended: None })
    }

    fn wait(&self, path: &Path, bytes: u64, call: &Call<'_>) -> Result<Delay> {
        if self.run.policy.is_throttle_exempt(path) {
            Ok(Delay::None)
        } else {
            self.throttle.wait(bytes, call)
        }
    }

    /// A rename into the workspace counts as a write of the whole file. Waits until the caller may
    /// make it, and adds the file's hash to its record.
    pub fn meter_rename(
        &self,
        action: &Action<'_>,
        affected: Affected<'_>,
        call: &Call<'_>,
        record: &mut Record<'_>,
    ) -> std::result::Result<(), Refused> {
        let Action::Rename { to, .. } = action else { return Ok(()) };
        if !traps_writes(&self.run.policy.settings) || !self.is_metered(to) {
            return Ok(());
        }
        let delay = self.wait(to, 0, call).map_err(Refused::Interrupted)?;
        let written = affected.changed().and_then(hash).unwrap_or_else(nothing);
        annotate(record, delay, Some(written));
        Ok(())
    }

    pub fn log_denial(&self, action: &Action<'_>) {
        if let Action::Write { path, .. } | Action::Rename { to: path, .. } = action
            && self.is_metered(path)
        {
            self.log_line(Disposition::Denied, path, nothing())
                .or_warn(&self.run.reporter, WRITE_LOG_FILE);
        }
    }

    /// Adds a line to `log_file`, if there is one.
    fn log_line(&self, disposition: Disposition, path: &Path, written: Written) -> io::Result<()> {
        let Some(log_file) = &self.log_file else { return Ok(()) };
        let redacted = path.to_str().map(|text| self.run.policy.redact(text));
        let path = redacted.as_deref().map_or(path, Path::new);
        log_file.append(disposition, path, &written.sha256, written.bytes)
    }
}

impl Observer for Writes {
    fn performed(&self, &Performed { action, record, .. }: &Performed<'_>) {
        if let (Action::Rename { to, .. }, Some(record)) = (action, record)
            && let (Some(sha256), Some(bytes)) = (&record.sha256, record.bytes)
            && let Ok(sha256) = hex::FromHex::from_hex(sha256)
        {
            let is_throttled = record.throttled_ms.is_some();
            let disposition =
                if is_throttled { Disposition::Throttled } else { Disposition::Allowed };
            self.log_line(disposition, to, Written { sha256, bytes })
                .or_warn(&self.run.reporter, WRITE_LOG_FILE);
        }
    }
}

pub struct MeteredWrite<'a> {
    writes: &'a Writes,
    call: &'a Call<'a>,
    path: &'a Path,
    delay: Delay,
    /// The number of the write's record, once it has begun.
    seq: Option<u64>,
    /// What that record said would be written.
    intended: Option<Written>,
}

impl<'a> MeteredWrite<'a> {
    fn record(&self, written: Option<Written>) -> Record<'a> {
        let target = describe::path(&self.writes.run.policy, self.path);
        let mut record = record_of(self.call, "write", target);
        record.change = Some("bytes".into());
        record.verdict = Some(Verdict::Allow);
        annotate(&mut record, self.delay, written);
        record
    }

    fn log_line(&self, written: Written) -> io::Result<()> {
        self.writes.log_line(disposition(self.delay), self.path, written)
    }
}

impl Meter for MeteredWrite<'_> {
    fn begin(&mut self, intended: Option<Written>) -> Result<()> {
        let decider = &self.writes.run.decider;
        self.seq = Some(decider.record(&mut self.record(intended), self.call)?);
        self.intended = intended;
        // Where the bytes are known, the line too comes before the effect.
        if let Some(intended) = intended {
            self.log_line(intended)
                .map_err(|error| decider.unrecorded("log_file", error, self.call))?;
        }
        Ok(())
    }

    fn end(&mut self, written: Written) {
        if self.seq.is_none() || self.intended == Some(written) {
            return;
        }
        self.writes.run.decider.note(&mut Record { of: self.seq, ..self.record(Some(written)) });
        if self.intended.is_none() || written.bytes > 0 {
            self.log_line(written).or_warn(&self.writes.run.reporter, WRITE_LOG_FILE);
        }
    }
}

fn hash(file: &Pinned) -> Option<Written> {
    if !file.metadata().is_file() {
        return None;
    }
    evidence::hash(&reopen_to_read(&file.file).ok()?).ok()
}

fn nothing() -> Written {
    Written { sha256: Sha256::of(&[]), bytes: 0 }
}

fn disposition(delay: Delay) -> Disposition {
    match delay {
        Delay::Waited(_) => Disposition::Throttled,
        Delay::None | Delay::Waived => Disposition::Allowed,
    }
}

fn annotate(record: &mut Record<'_>, delay: Delay, written: Option<Written>) {
    record.sha256 = written.map(|written| hex::encode(written.sha256));
    record.bytes = written.map(|written| written.bytes);
    match delay {
        Delay::None => {}
        Delay::Waited(time) => record.throttled_ms = Some(time.as_millis() as u64),
        Delay::Waived => record.would_throttle = Some(true),
    }
}
