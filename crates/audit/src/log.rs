//! Writes a run's log. The kernel has each record when `append` returns, so killing the supervisor
//! loses none.

use std::collections::HashMap;
use std::fs::{File, OpenOptions};
use std::io;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use parking_lot::Mutex;
use reins_model::{Record, RecordKind};
use reins_sys::lines::LineFile;

use crate::chain::{self, FORMAT, Hash, LOG_FILE, SEAL_FILE, Seal};
use crate::keys::SecretKey;
use crate::with_path;

const RECORDS_PER_CHECKPOINT: u64 = 2048;
const TIME_PER_CHECKPOINT: Duration = Duration::from_secs(2);
const MAX_REPEATED: usize = 256;
/// The seal is padded to one size, so that a single write replaces it.
const SEAL_SIZE: usize = 384;

/// The latest record, whose hash stands for all of them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Head {
    /// Its number.
    pub seq: u64,
    /// Its hash, in hex.
    pub hash: String,
}

/// The log of a live run.
pub struct Log(Mutex<Writer>);

struct Writer {
    run: String,
    key: SecretKey,
    file: LineFile,
    seal: File,
    seq: u64,
    hash: Hash,
    /// The last record that is signed, and when it was.
    sealed_seq: u64,
    sealed_at: Instant,
    line: Vec<u8>,
    /// Refusals since the last checkpoint, each with a count of its repeats.
    repeated: HashMap<String, Record<'static>>,
    /// The latest command.
    command: String,
    is_finished: bool,
}

impl Log {
    /// Starts the log of the run with this id. The folder `keys` gets a key if it has none.
    pub fn create(folder: &Path, keys: &Path, run: &str, start: Record<'_>) -> io::Result<Self> {
        let create = |name, options: &mut OpenOptions| {
            let path = folder.join(name);
            options.create_new(true).mode(0o600).open(&path).map_err(with_path(&path))
        };
        let mut writer = Writer {
            run: run.to_owned(),
            key: SecretKey::load(keys)?,
            file: LineFile::new(create(LOG_FILE, File::options().read(true).append(true))?),
            seal: create(SEAL_FILE, File::options().write(true))?,
            seq: 0,
            hash: chain::first_hash(run),
            sealed_seq: 0,
            sealed_at: Instant::now(),
            line: Vec::new(),
            repeated: HashMap::new(),
            command: String::new(),
            is_finished: false,
        };
        writer.write(&mut Record { version: Some(FORMAT), ..start })?;
        writer.seal(None)?;
        Ok(Self(Mutex::new(writer)))
    }

    /// Gives the record its number and time, writes it, and returns the number.
    pub fn append(&self, record: &mut Record<'_>) -> io::Result<u64> {
        let mut writer = self.0.lock();
        if record.is_refusal() && writer.count_repeat(record)? {
            return Ok(writer.seq);
        }
        // A repeat is counted only for the same command, within one prompt.
        let is_other_command = record.command().is_some_and(|command| command != writer.command);
        if is_other_command || record.kind() == RecordKind::Prompt {
            writer.write_repeats()?;
            record.command().unwrap_or_default().clone_into(&mut writer.command);
        }
        if writer.seq - writer.sealed_seq >= RECORDS_PER_CHECKPOINT {
            writer.checkpoint()?;
        }
        writer.write(record)
    }

    /// Signs what is new, and ends any burst. To be called about once a second.
    pub fn sign_if_due(&self) -> io::Result<()> {
        let mut writer = self.0.lock();
        writer.file.end_burst()?;
        let has_unsigned = writer.seq > writer.sealed_seq || !writer.repeated.is_empty();
        if has_unsigned && writer.sealed_at.elapsed() >= TIME_PER_CHECKPOINT {
            writer.checkpoint()
        } else {
            Ok(())
        }
    }

    /// The latest record.
    pub fn head(&self) -> Head {
        let writer = self.0.lock();
        Head { seq: writer.seq, hash: hex::encode(writer.hash) }
    }

    /// Writes and signs the last record.
    pub fn finish(&self, status: i32) -> io::Result<()> {
        let mut writer = self.0.lock();
        writer.write_repeats()?;
        writer.write_signed(Record { status: Some(status), ..Record::note("end", "") })?;
        writer.is_finished = true;
        writer.file.end_burst()?;
        writer.seal(Some(status))
    }
}

impl Writer {
    fn write(&mut self, record: &mut Record<'_>) -> io::Result<u64> {
        if self.is_finished {
            return Err(io::Error::other("the run has ended"));
        }
        record.seq = self.seq + 1;
        record.time = Timestamp::now();
        self.line.clear();
        serde_json::to_writer(&mut self.line, record)?;
        let hash = chain::close_line(&self.hash, &mut self.line);
        self.file.append(&self.line)?;
        self.seq = record.seq;
        self.hash = hash;
        Ok(self.seq)
    }

    fn write_signed(&mut self, record: Record<'_>) -> io::Result<u64> {
        let signature = Some(self.key.sign(&chain::checkpoint_message(&self.hash)));
        self.write(&mut Record { signature, ..record })
    }

    /// Counts a refusal that repeats an earlier one, and returns whether it did.
    fn count_repeat(&mut self, record: &Record<'_>) -> io::Result<bool> {
        let key = format!(
            "{:?}",
            (
                &record.program,
                &record.action,
                &record.target,
                &record.from,
                record.answer,
                &record.answered_by
            )
        );
        if let Some(earlier) = self.repeated.get_mut(&key) {
            *earlier.count.get_or_insert(0) += 1;
            return Ok(true);
        }
        if self.repeated.len() >= MAX_REPEATED {
            self.write_repeats()?;
        }
        self.repeated.insert(key, record.to_owned_record());
        Ok(false)
    }

    fn write_repeats(&mut self) -> io::Result<()> {
        for mut record in std::mem::take(&mut self.repeated).into_values() {
            if record.count.is_some() {
                self.write(&mut record)?;
            }
        }
        Ok(())
    }

    fn checkpoint(&mut self) -> io::Result<()> {
        self.write_repeats()?;
        if self.seq > self.sealed_seq {
            self.write_signed(Record::note("checkpoint", ""))?;
            self.seal(None)?;
        }
        Ok(())
    }

    fn seal(&mut self, status: Option<i32>) -> io::Result<()> {
        let run = self.run.clone();
        let hash = hex::encode(self.hash);
        let mut seal =
            Seal { version: FORMAT, run, seq: self.seq, hash, status, signature: String::new() };
        seal.signature = self.key.sign(&seal.message());
        self.sealed_seq = self.seq;
        self.sealed_at = Instant::now();
        self.seal.write_all_at(
            format!("{:<1$}\n", serde_json::to_string(&seal)?, SEAL_SIZE - 1).as_bytes(),
            0,
        )
    }
}
