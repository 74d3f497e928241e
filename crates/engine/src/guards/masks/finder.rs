//! Looks into each small file that the run opens, so that a secret is masked whatever its name.

use std::fs::Metadata;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use foldhash::{HashMap, HashSet};
use parking_lot::RwLock;
use reins_history::Recorder;
use reins_model::{Action, Evidence};
use reins_policy::Zone;
use reins_supervisor::{Call, Content};
use reins_sys::file::has_writers;
use rustix::fs::OFlags;

use super::inventory::Inventory;
use super::read_ahead::ReadAhead;
use super::stamp::{Identity, Stamp};
use crate::decide::RunContext;
use crate::support::{Shutdown, Watcher, open_quietly, reopen_to_read};

/// The largest file that is looked into.
const MAX_BYTES: u64 = 256 << 10;
/// Bounds each of the two sets. What is forgotten is looked into again.
const MAX_REMEMBERED: usize = 500_000;
/// A file that changed this recently can change again with no new change time.
const CLOCK_TICK: Duration = Duration::from_millis(20);
/// A closed file that changed longer than this after the run opened it may hold another's writes.
const WRITING_TIME: Duration = Duration::from_secs(2);
/// Programs, libraries and databases start so. None can be masked, and their programs need them.
const BINARY_FORMATS: [&[u8]; 5] =
    [b"\x7fELF", b"!<arch>", b"\xca\xfe\xba\xbe", b"\0asm", b"SQLite format 3"];

pub struct SecretFinder {
    run: Arc<RunContext>,
    recorder: Arc<Recorder>,
    inventory: Inventory,
    read_ahead: ReadAhead,
    /// The files that held no secret, each with its change time then.
    plain: RwLock<HashSet<(Identity, SystemTime)>>,
    /// The files that hold only what the run wrote, each with when it last opened them for that.
    own: RwLock<HashMap<Identity, SystemTime>>,
}

impl SecretFinder {
    pub fn new(run: Arc<RunContext>, recorder: Arc<Recorder>) -> io::Result<Self> {
        Ok(Self {
            inventory: Inventory::new(run.clone()),
            read_ahead: ReadAhead::new()?,
            plain: RwLock::default(),
            own: RwLock::default(),
            run,
            recorder,
        })
    }

    /// If the file holds a secret, the policy knows so when this returns.
    pub fn look_into(&self, path: &Path, file: BorrowedFd<'_>, call: &dyn Evidence) -> Content {
        let policy = &self.run.policy;
        // The policy reads those itself.
        if !policy.is_looked_into(path) || policy.is_named_like_secret(path) {
            return Content::Plain;
        }
        let Some(stamp) = Stamp::of(file).filter(|stamp| stamp.size > 0) else {
            return Content::Plain;
        };
        let zone = policy.zone(path);
        let is_tracked = || zone == Zone::Workspace && self.inventory.is_tracked(path, &stamp);
        if self.is_own(&stamp, file) || is_tracked() {
            return Content::Plain;
        }
        if zone != Zone::Scratch {
            // Git has no copy of it, so one that the run makes may come to be the last.
            self.recorder.note_read(path, stamp.size);
        }
        if !self.needs_a_look(&stamp) {
            return Content::Plain;
        }
        if zone == Zone::Workspace {
            self.read_ahead.note_miss(path);
        }
        match self.suspect_content(path, file, &stamp) {
            Some(content) if self.holds_secret(path, &stamp, &content, call) => Content::Secret,
            Some(_) => {
                self.remember_as_plain(&stamp);
                Content::Plain
            }
            None => Content::Plain,
        }
    }

    /// The same for a file that nobody has opened. Most are tracked, and so need not be.
    pub fn look_into_named(&self, path: &Path, call: &dyn Evidence) {
        let policy = &self.run.policy;
        let is_tracked = |stamp: Stamp| {
            policy.zone(path) == Zone::Workspace && self.inventory.is_tracked(path, &stamp)
        };
        if policy.is_looked_into(path)
            && !Stamp::at(path).is_some_and(is_tracked)
            && let Ok(file) = reins_sys::file::open_regular(path)
        {
            self.look_into(path, file.as_fd(), call);
        }
    }

    fn needs_a_look(&self, stamp: &Stamp) -> bool {
        stamp.size <= MAX_BYTES && !self.plain.read().contains(&(stamp.identity, stamp.changed))
    }

    fn remember_as_plain(&self, stamp: &Stamp) {
        if stamp.changed.elapsed().is_ok_and(|age| age > CLOCK_TICK) {
            let mut plain = self.plain.write();
            if plain.len() >= MAX_REMEMBERED {
                plain.clear();
            }
            plain.insert((stamp.identity, stamp.changed));
        }
    }

    /// The file's content, if that may be secret. Otherwise the file is remembered as plain.
    fn suspect_content(&self, path: &Path, file: BorrowedFd<'_>, stamp: &Stamp) -> Option<Vec<u8>> {
        let policy = &self.run.policy;
        let content = read(file, stamp.size)?;
        let is_binary = BINARY_FORMATS.iter().any(|start| content.starts_with(start));
        if !is_binary && is_like_dotenv(&content) && policy.zone(path) == Zone::Workspace {
            self.inventory.find_secret_links();
        }
        let is_suspect = !is_binary
            && (self.original_of(stamp, &content).is_some()
                || policy.is_named_like_secret(path)
                || !policy.lines_with_secrets(&content).is_empty());
        if !is_suspect {
            self.remember_as_plain(stamp);
        }
        is_suspect.then_some(content)
    }

    fn holds_secret(
        &self,
        path: &Path,
        stamp: &Stamp,
        content: &[u8],
        call: &dyn Evidence,
    ) -> bool {
        let policy = &self.run.policy;
        let original = self.original_of(stamp, content);
        original.is_some_and(|original| policy.note_copy(path, &original, call))
            || policy.is_named_like_secret(path)
            || policy.note_secret_lines(path, &policy.lines_with_secrets(content))
    }

    /// The guarded file that one of the user's own is a copy of.
    fn original_of(&self, stamp: &Stamp, content: &[u8]) -> Option<PathBuf> {
        if stamp.is_users { self.inventory.original_of(content) } else { None }
    }

    /// Looks into a file that the run has not opened yet. A suspect one is left for its open.
    fn look_ahead_into(&self, path: &Path) {
        let is_due = |stamp: &Stamp| {
            stamp.size > 0
                && self.needs_a_look(stamp)
                && !self.own.read().contains_key(&stamp.identity)
                && !self.inventory.is_tracked(path, stamp)
        };
        // Opening a file that the run is writing would pass for someone else's open.
        if !self.run.policy.is_named_like_secret(path)
            && Stamp::at(path).is_some_and(|stamp| is_due(&stamp))
            && let Ok(file) = open_quietly(path, OFlags::NOFOLLOW)
            && let Some(stamp) = Stamp::of(file.as_fd()).filter(|stamp| stamp.size <= MAX_BYTES)
        {
            self.suspect_content(path, file.as_fd(), &stamp);
        }
    }

    /// Tells the policy of each file that a symlink's name makes a secret one.
    pub fn find_secret_links(&self) {
        self.inventory.find_secret_links();
    }

    /// Looks into what a rename or a link takes to where files are not looked into.
    pub fn before_move(&self, action: &Action<'_>, call: &Call<'_>) {
        let (Action::Rename { from, to, .. } | Action::Link { from, to }) = *action else { return };
        let policy = &self.run.policy;
        if policy.is_looked_into(to) || !policy.is_looked_into(from) {
            return;
        }
        let seen = call.as_seen(from);
        let walk = walkdir::WalkDir::new(&seen).follow_root_links(false).into_iter().flatten();
        for entry in walk.filter(|entry| entry.file_type().is_file()) {
            let inner = entry.path().strip_prefix(&seen).unwrap_or(entry.path());
            let path = if entry.depth() == 0 { from.to_owned() } else { from.join(inner) };
            if policy.is_looked_into(&path)
                && let Ok(file) = reins_sys::file::open_regular(entry.path())
            {
                self.look_into(&path, file.as_fd(), call);
            }
        }
    }

    /// A file that is empty when the run opens it will hold only what the run could see anyway.
    pub fn opened_for_writing(&self, metadata: &Metadata) {
        let identity = Identity::of(metadata);
        let is_own = metadata.len() == 0
            || metadata.modified().is_ok_and(|time| self.was_written_in_time(&identity, time));
        let mut own = self.own.write();
        if !is_own {
            own.remove(&identity);
            return;
        }
        if own.len() >= MAX_REMEMBERED {
            own.clear();
        }
        own.insert(identity, SystemTime::now());
    }

    fn was_written_in_time(&self, identity: &Identity, modified: SystemTime) -> bool {
        self.own.read().get(identity).is_some_and(|opened| modified <= *opened + WRITING_TIME)
    }

    fn is_own(&self, stamp: &Stamp, file: BorrowedFd<'_>) -> bool {
        let is_still_open =
            || reopen_to_read(file).is_ok_and(|file| has_writers(file.as_fd()) == Ok(true));
        self.was_written_in_time(&stamp.identity, stamp.modified)
            || self.own.read().contains_key(&stamp.identity) && is_still_open()
    }
}

/// Uses an idle CPU for the files that a search or a build is about to open.
impl Watcher for SecretFinder {
    const NAME: &'static str = "read-ahead";

    fn run(&self, shutdown: &Shutdown) {
        let policy = &self.run.policy;
        let is_wanted =
            |path: &Path| policy.zone(path) == Zone::Workspace && policy.is_looked_into(path);
        self.read_ahead.serve(shutdown, &is_wanted, |path| self.look_ahead_into(path));
    }
}

/// The descriptor may be one that cannot read, or that reads only whole blocks.
fn read(file: BorrowedFd<'_>, size: u64) -> Option<Vec<u8>> {
    let mut content = Vec::with_capacity(size as usize);
    let mut read_from = |file: BorrowedFd<'_>| {
        rustix::io::pread(file, rustix::buffer::spare_capacity(&mut content), 0).ok()
    };
    read_from(file).or_else(|| read_from(reopen_to_read(file).ok()?.as_fd()))?;
    Some(content)
}

/// Whether some line starts as `NAME=` does.
fn is_like_dotenv(content: &[u8]) -> bool {
    content.split(|&byte| byte == b'\n').take(100).any(|line| {
        let line = line.strip_prefix(b"export ").unwrap_or(line);
        let length = line
            .iter()
            .take_while(|byte| byte.is_ascii_uppercase() || byte.is_ascii_digit() || **byte == b'_')
            .count();
        length > 1 && line.get(length) == Some(&b'=')
    })
}
