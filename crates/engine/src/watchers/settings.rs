//! Agents rewrite their own settings in place as they start, so asking first would nag. Such a
//! write goes ahead, and is taken back if it turns out to add a hook or a server.

use std::collections::HashMap;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use reins_audit::Record;
use reins_policy::Policy;
use reins_supervisor::facts;
use reins_sys::LogError;
use tempfile::NamedTempFile;

use super::{Shutdown, Watcher, in_background};
use crate::decide::{Background, Concern, Decider, GuardRequest};
use crate::describe;
use crate::report::Reporter;

const MAX_SETTINGS_BYTES: usize = 32 << 20;
const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// Long enough for a write that was permitted to have begun.
const MIN_WATCH_TIME: Duration = Duration::from_secs(2);

pub struct SettingsGuard {
    watches: Mutex<HashMap<PathBuf, Watch>>,
    policy: Arc<Policy>,
    decider: Arc<Decider>,
    reporter: Arc<Reporter>,
}

struct Watch {
    /// The last content that added no program.
    accepted: Vec<u8>,
    pid: i32,
    since: Instant,
}

/// A change that was taken back, and waits for an answer.
struct TakenBack {
    path: PathBuf,
    /// Where the changed file is now.
    kept_as: PathBuf,
    pid: i32,
    why: String,
    old: Vec<u8>,
    /// `None` if it is too large to read.
    new: Option<Vec<u8>>,
}

impl SettingsGuard {
    pub fn new(policy: Arc<Policy>, decider: Arc<Decider>, reporter: Arc<Reporter>) -> Self {
        Self { watches: Mutex::default(), policy, decider, reporter }
    }

    /// A file that is too large to read could not be put back, so it is asked about first.
    pub fn concern_beforehand(path: &Path) -> Option<Concern> {
        if facts::size(path)? <= MAX_SETTINGS_BYTES as u64 {
            return None;
        }
        Some(Concern {
            source: "sensitive",
            why: "these settings can name a program, and are too large to check".into(),
            topic: Some(format!("unchecked settings {}", path.display())),
        })
    }

    /// To be called before the write.
    pub fn watch(&self, path: &Path, pid: i32) {
        let mut watches = self.watches.lock();
        let known = watches.remove(path).map(|watch| watch.accepted);
        match known.or_else(|| facts::content(path, MAX_SETTINGS_BYTES)) {
            Some(accepted) => {
                watches.insert(path.to_owned(), Watch { accepted, pid, since: Instant::now() });
            }
            None => self.reporter.warn(format!("look at {}, which cannot be read", path.display())),
        }
    }

    /// Checks each file that is not being written, and returns the changes that it took back.
    fn check(&self, shutdown: &Shutdown) -> Vec<TakenBack> {
        let mut taken_back = Vec::new();
        self.watches.lock().retain(|path, watch| {
            let is_recent = watch.since.elapsed() < MIN_WATCH_TIME;
            let Some(file) = facts::open_regular(path) else { return is_recent };
            let has_writers = reins_sys::file::has_writers(file.as_fd());
            if has_writers == Ok(true) && !shutdown.has_begun() {
                return true;
            }
            // Through another name, the file can be written with no call to `watch`.
            let has_other_names = file.metadata().is_ok_and(|metadata| metadata.nlink() > 1);
            taken_back.extend(self.check_file(path, watch));
            is_recent || has_writers.is_err() || has_other_names
        });
        taken_back
    }

    fn check_file(&self, path: &Path, watch: &mut Watch) -> Option<TakenBack> {
        let new = facts::content(path, MAX_SETTINGS_BYTES);
        let Some(why) = self.policy.new_program_setting(path, &watch.accepted, new.as_deref())
        else {
            watch.accepted = new?;
            return None;
        };
        match take_back(path, &watch.accepted) {
            Ok(kept_as) => {
                let old = watch.accepted.clone();
                Some(TakenBack { path: path.to_owned(), kept_as, pid: watch.pid, why, old, new })
            }
            Err(error) => {
                let path = path.display();
                self.reporter.warn(format!("look at {path}: {why}; it was not put back: {error}"));
                None
            }
        }
    }

    /// Makes the change again if a person agrees.
    fn ask(&self, change: TakenBack, shutdown: &Shutdown) {
        let request = GuardRequest {
            concern: Concern { source: "sensitive", why: change.why.clone(), topic: None },
            record: Record {
                pid: change.pid,
                action: "write".into(),
                target: describe::path(&self.policy, &change.path),
                ..Record::default()
            },
            diff: change.new.as_ref().map(|new| describe::diff(&self.policy, &change.old, new)),
        };
        let is_approved = self.decider.permit(request, &Background(shutdown)).is_ok();
        if is_approved && self.restore(&change).log_error("restore approved settings").is_some() {
            return;
        }
        self.reporter.warn(format!(
            "took back a change to {}: {}; it is kept as {}",
            change.path.display(),
            change.why,
            change.kept_as.display()
        ));
    }

    fn restore(&self, change: &TakenBack) -> io::Result<()> {
        let mut watches = self.watches.lock();
        let Some(new) = &change.new else {
            watches.remove(&change.path);
            return std::fs::rename(&change.kept_as, &change.path);
        };
        // The run may have written to the kept file since, so use the content that was shown.
        replace(&change.path, new)?;
        if let Some(watch) = watches.get_mut(&change.path) {
            watch.accepted = new.clone();
        }
        std::fs::remove_file(&change.kept_as).log_error("remove the kept settings");
        Ok(())
    }
}

impl Watcher for SettingsGuard {
    const NAME: &'static str = "settings";

    fn run(&self, shutdown: &Shutdown) {
        std::thread::scope(|scope| {
            while shutdown.sleep(POLL_INTERVAL) {
                for change in self.check(shutdown) {
                    in_background(scope, || self.ask(change, shutdown));
                }
            }
        });
        for change in self.check(shutdown) {
            self.ask(change, shutdown);
        }
    }
}

/// Keeps the file under a free name beside it, and gives `path` its old content.
fn take_back(path: &Path, old: &[u8]) -> io::Result<PathBuf> {
    let mut kept_as = path.with_added_extension("refused");
    for number in 2.. {
        match std::fs::hard_link(path, &kept_as) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                kept_as = path.with_added_extension(format!("refused.{number}"));
            }
            // A filesystem without hard links.
            Err(_) => {
                std::fs::rename(path, &kept_as)?;
                break;
            }
            Ok(()) => break,
        }
    }
    replace(path, old)?;
    Ok(kept_as)
}

/// Gives the name a new inode, out of reach of any descriptor or other name that the run has.
fn replace(path: &Path, content: &[u8]) -> io::Result<()> {
    let mut file = NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    file.write_all(content)?;
    file.persist(path)?;
    Ok(())
}
