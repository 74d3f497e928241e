//! Looks into each small file that the run opens, so that a secret is masked whatever its name.

use std::fs::Metadata;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use foldhash::{HashMap, HashSet};
use parking_lot::RwLock;
use reins_history::Recorder;
use reins_model::{Action, Evidence};
use reins_policy::Zone;
use reins_supervisor::{Call, Content};
use reins_sys::file::has_writers;

use super::inventory::Inventory;
use super::stamp::{Identity, Stamp};
use crate::decide::RunContext;
use crate::support::reopen_to_read;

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
    /// The files that held no secret, each with its change time then.
    plain: RwLock<HashSet<(Identity, SystemTime)>>,
    /// The files that hold only what the run wrote, each with when it last opened them for that.
    own: RwLock<HashMap<Identity, SystemTime>>,
}

impl SecretFinder {
    pub fn new(run: Arc<RunContext>, recorder: Arc<Recorder>) -> Self {
        let inventory = Inventory::new(run.clone());
        Self { run, recorder, inventory, plain: RwLock::default(), own: RwLock::default() }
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
        let version = (stamp.identity, stamp.changed);
        if stamp.size > MAX_BYTES || self.plain.read().contains(&version) {
            return Content::Plain;
        }
        let content = read(file, stamp.size);
        if self.holds_secret(path, &stamp, &content, call) {
            return Content::Secret;
        }
        if stamp.changed.elapsed().is_ok_and(|age| age > CLOCK_TICK) {
            let mut plain = self.plain.write();
            if plain.len() >= MAX_REMEMBERED {
                plain.clear();
            }
            plain.insert(version);
        }
        Content::Plain
    }

    fn holds_secret(
        &self,
        path: &Path,
        stamp: &Stamp,
        content: &[u8],
        call: &dyn Evidence,
    ) -> bool {
        let policy = &self.run.policy;
        if BINARY_FORMATS.iter().any(|start| content.starts_with(start)) {
            return false;
        }
        if stamp.is_users
            && self
                .inventory
                .original_of(content)
                .is_some_and(|original| policy.note_copy(path, &original, call))
        {
            return true;
        }
        if policy.zone(path) == Zone::Workspace && is_like_dotenv(content) {
            self.inventory.find_secret_links();
            if policy.is_named_like_secret(path) {
                return true;
            }
        }
        policy.note_secret_lines(path, &policy.lines_with_secrets(content))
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

/// The descriptor may be one that cannot read, or that reads only whole blocks.
fn read(file: BorrowedFd<'_>, size: u64) -> Vec<u8> {
    let mut content = Vec::with_capacity(size as usize);
    let mut read_from = |file: BorrowedFd<'_>| {
        rustix::io::pread(file, rustix::buffer::spare_capacity(&mut content), 0).is_ok()
    };
    if !read_from(file)
        && let Ok(reopened) = reopen_to_read(file)
    {
        read_from(reopened.as_fd());
    }
    content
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
