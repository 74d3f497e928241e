//! Agents rewrite their own settings in place as they start, so asking first would nag. Such a
//! write goes ahead, and is taken back if it turns out to add a hook or a server.

use std::collections::HashMap;
use std::os::fd::AsFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use reins_audit::{Answer, Record};
use reins_policy::{Reason, Verdict};
use reins_supervisor::facts;

use super::Warden;

const LARGEST: usize = 32 << 20;
/// Long enough for a write that was permitted to have begun.
const SETTLING: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct OwnSettings(Mutex<HashMap<PathBuf, Watch>>);

struct Watch {
    accepted: Vec<u8>,
    pid: i32,
    since: Instant,
}

struct TakenBack {
    path: PathBuf,
    pid: i32,
    why: String,
    old: Vec<u8>,
    new: Vec<u8>,
}

/// Gives the name a new file, out of reach of any descriptor or other name that the run has.
fn replace(path: &Path, content: &[u8]) -> std::io::Result<()> {
    let fresh = path.with_added_extension(reins_audit::random_hex::<4>()?);
    std::io::Write::write_all(
        &mut std::fs::File::options().write(true).create_new(true).mode(0o600).open(&fresh)?,
        content,
    )?;
    std::fs::rename(fresh, path)
}

/// Such a file could not be put back, so a change to it must be asked about beforehand.
pub fn is_too_large(path: &Path) -> bool {
    facts::size(path).is_some_and(|size| size > LARGEST as u64)
}

impl OwnSettings {
    /// To be called before the write.
    pub fn watch(&self, path: &Path, pid: i32) {
        let mut watches = self.0.lock();
        let accepted = watches.remove(path).map_or_else(
            || facts::content(path, LARGEST).unwrap_or_default(),
            |watch| watch.accepted,
        );
        watches.insert(path.to_owned(), Watch { accepted, pid, since: Instant::now() });
    }

    /// Looks at each file that is not being written. With `is_over`, there is nobody left to ask.
    pub fn check(&self, warden: &Warden, is_over: bool) {
        let mut doubtful = Vec::new();
        self.0.lock().retain(|path, watch| {
            let Some(file) = facts::open_regular(path) else {
                return watch.since.elapsed() < SETTLING;
            };
            let has_writers = reins_sys::file::has_writers(file.as_fd());
            if has_writers == Ok(true) && !is_over {
                return true;
            }
            let content = facts::content(path, LARGEST);
            match warden.policy.new_program_setting(path, &watch.accepted, content.as_deref()) {
                None => watch.accepted = content.unwrap_or_default(),
                Some(why) if replace(path, &watch.accepted).is_ok() => doubtful.push(TakenBack {
                    path: path.clone(),
                    pid: watch.pid,
                    why,
                    old: watch.accepted.clone(),
                    new: content.unwrap_or_default(),
                }),
                Some(why) => warden.announce(&format!(
                    "look at {}, which could not be put back: {why}",
                    path.display()
                )),
            }
            has_writers.is_err()
                || watch.since.elapsed() < SETTLING
                || file.metadata().is_ok_and(|facts| facts.nlink() > 1)
        });
        doubtful.into_iter().for_each(|change| self.settle(warden, change, is_over));
    }

    /// Makes the change again if a person agrees, and else keeps it beside the file.
    fn settle(&self, warden: &Warden, change: TakenBack, is_over: bool) {
        let TakenBack { path, pid, why, old, new } = change;
        let mut record = Record {
            pid,
            action: "write".into(),
            target: warden.shown_path(&path),
            verdict: Some(Verdict::Ask),
            answer: Some(Answer::Unattended),
            reasons: vec![Reason { source: "sensitive".into(), score: 0.0, text: why.clone() }]
                .into(),
            ..Record::default()
        };
        if !is_over {
            let _ = warden.asker.ask_about(
                &mut record,
                Some(warden.shown_diff(&old, &new)),
                &|| Ok(()),
            );
        }
        let _ = warden.log.append(&mut record);
        if record.is_refusal() {
            let kept = path.with_added_extension("refused");
            let _ = replace(&kept, &new);
            let (path, kept) = (path.display(), kept.display());
            return warden
                .announce(&format!("took back a change to {path}: {why}; it is kept as {kept}"));
        }
        let mut watches = self.0.lock();
        let _ = replace(&path, &new);
        if let Some(watch) = watches.get_mut(&path) {
            watch.accepted = new;
        }
    }

    pub fn work(&self, warden: &Warden) {
        loop {
            std::thread::sleep(Duration::from_millis(100));
            self.check(warden, false);
        }
    }
}
