//! Throttles and accounts for each write, when the policy sets a limit or a `log_file`.

use std::io;
use std::path::Path;
use std::sync::Arc;

use reins_audit::{Disposition, WriteLog};
use reins_model::{Action, Record, Verdict};
use reins_policy::{Policy, Settings, Zone};
use reins_supervisor::{Affected, Call, Meter, Pinned, Written, evidence};
use reins_sys::{LogError, Sha256};
use rustix::io::Result;

use super::throttle::{Delay, Throttle};
use crate::decide::{Decider, Refused, record_of};
use crate::describe;
use crate::report::Reporter;
use crate::watchers::reopen_to_read;

pub struct Writes {
    policy: Arc<Policy>,
    throttle: Throttle,
    log_file: Option<WriteLog>,
    decider: Arc<Decider>,
    reporter: Arc<Reporter>,
}

/// A rename into the workspace, which counts as a write of the whole file.
#[derive(Clone, Copy)]
pub struct MeteredRename {
    delay: Delay,
    written: Written,
}

impl Writes {
    /// Whether the policy needs the calls that put bytes into files to be trapped.
    pub fn are_trapped(settings: &Settings) -> bool {
        settings.log_file.is_some()
            || settings.max_writes_per_minute.is_some()
            || settings.max_bytes_per_minute.is_some()
    }

    pub fn new(
        policy: Arc<Policy>,
        log_file: Option<WriteLog>,
        decider: Arc<Decider>,
        reporter: Arc<Reporter>,
    ) -> Self {
        let throttle = Throttle::new(&policy.settings, reporter.clone());
        Self { policy, throttle, log_file, decider, reporter }
    }

    pub fn is_metered(&self, path: &Path) -> bool {
        self.policy.zone(path) == Zone::Workspace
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
        if self.policy.is_throttle_exempt(path) {
            Ok(Delay::None)
        } else {
            self.throttle.wait(bytes, call)
        }
    }

    /// Waits until the caller may rename, and adds the file's hash to the rename's record.
    pub fn meter_rename(
        &self,
        action: &Action<'_>,
        affected: Affected<'_>,
        call: &Call<'_>,
        record: &mut Record<'_>,
    ) -> std::result::Result<Option<MeteredRename>, Refused> {
        let Action::Rename { to, .. } = action else { return Ok(None) };
        if !Self::are_trapped(&self.policy.settings) || !self.is_metered(to) {
            return Ok(None);
        }
        let delay = self.wait(to, 0, call).map_err(Refused::Interrupted)?;
        let written = affected.changed().and_then(hash).unwrap_or_else(nothing);
        annotate(record, delay, Some(written));
        Ok(Some(MeteredRename { delay, written }))
    }

    pub fn log_rename(&self, to: &Path, MeteredRename { delay, written }: MeteredRename) {
        self.log_line(disposition(delay), to, written).log_error("log a rename");
    }

    pub fn log_denial(&self, action: &Action<'_>) {
        if let Action::Write { path, .. } | Action::Rename { to: path, .. } = action
            && self.is_metered(path)
        {
            self.log_line(Disposition::Denied, path, nothing()).log_error("log a denial");
        }
    }

    /// Adds a line to `log_file`, if there is one.
    fn log_line(&self, disposition: Disposition, path: &Path, written: Written) -> io::Result<()> {
        let Some(log_file) = &self.log_file else { return Ok(()) };
        let redacted = path.to_str().map(|text| self.policy.redact(text));
        let path = redacted.as_deref().map_or(path, Path::new);
        let outcome = log_file.append(disposition, path, &written.sha256, written.bytes);
        if let Err(error) = &outcome {
            self.reporter.warn_at_end(format!("log_file could not be written: {error}"));
        }
        outcome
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
        let target = describe::path(&self.writes.policy, self.path);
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
        let decider = &self.writes.decider;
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
        self.writes.decider.note(&mut Record { of: self.seq, ..self.record(Some(written)) });
        if self.intended.is_none() || written.bytes > 0 {
            self.log_line(written).log_error("log a write");
        }
    }
}

fn hash(file: &Pinned) -> Option<Written> {
    if !file.metadata().is_file() {
        return None;
    }
    evidence::hash(&reopen_to_read(&file.file)?).ok()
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
