//! Where reads are not trapped, inotify still tells when a secret file of the workspace is opened.

use std::collections::{HashMap, VecDeque};
use std::mem::MaybeUninit;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use reins_audit::Record;
use reins_policy::{Action, Policy};
use reins_supervisor::facts::Files;
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};

use super::Warden;

/// How many names the search looks at.
const SEARCH_LIMIT: usize = 500;

fn secrets_near_the_top(policy: &Policy) -> Vec<PathBuf> {
    let mut folders = VecDeque::from_iter(policy.settings.workspace.clone());
    let (mut secrets, mut seen) = (Vec::new(), 0);
    while let Some(folder) = folders.pop_front().filter(|_| seen < SEARCH_LIMIT) {
        for entry in folder.read_dir().into_iter().flatten().flatten().take(SEARCH_LIMIT) {
            seen += 1;
            let (path, Ok(kind)) = (entry.path(), entry.file_type()) else { continue };
            if kind.is_dir() && entry.file_name() != ".git" {
                folders.push_back(path);
            } else if kind.is_file() && policy.is_secret_file(&path, &Files) {
                secrets.push(path);
            }
        }
    }
    secrets
}

impl Warden {
    /// Records the first open of each, and lets the policy know.
    pub fn watch_secrets(self: &Arc<Self>) -> std::io::Result<()> {
        let secrets = secrets_near_the_top(&self.policy);
        if secrets.is_empty() {
            return Ok(());
        }
        let watcher = inotify::init(CreateFlags::CLOEXEC)?;
        // Once is enough, and learning the secrets means opening the file again.
        let once = WatchFlags::OPEN | WatchFlags::ONESHOT;
        let watch = |path: PathBuf| Some((inotify::add_watch(&watcher, &path, once).ok()?, path));
        let mut watched: HashMap<_, _> = secrets.into_iter().filter_map(watch).collect();
        self.spawn("secrets", move |warden| {
            let mut buffer = [MaybeUninit::uninit(); 1024];
            let mut events = inotify::Reader::new(&watcher, &mut buffer);
            while let Ok(event) = events.next() {
                if let Some(path) = watched.remove(&event.wd())
                    && event.events().contains(ReadFlags::OPEN)
                {
                    warden.note_read(&path);
                }
            }
        })
    }

    fn note_read(&self, path: &Path) {
        let action = Action::Read { path };
        let judgement = self.policy.judge(&action, &Files);
        self.policy.observe(&action, &judgement, true, &Files);
        let _ = self.log.append(&mut Record {
            reasons: judgement.reasons.into(),
            ..Record::note("read", self.shown_path(path))
        });
    }
}
