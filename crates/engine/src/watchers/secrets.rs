//! Where reads are not trapped, inotify still tells when a secret file of the workspace is opened.

use std::collections::HashMap;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use reins_model::Action;
use reins_net::Origin;
use reins_supervisor::evidence::Files;
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};

use super::{Shutdown, Watcher};
use crate::decide::{ActionRequest, Background, Decider, Judge};

pub struct SecretReads {
    inotify: OwnedFd,
    /// The file of each watch descriptor.
    files: HashMap<i32, PathBuf>,
    judge: Judge,
    decider: Arc<Decider>,
}

impl SecretReads {
    pub fn new(
        secret_files: Vec<PathBuf>,
        judge: Judge,
        decider: Arc<Decider>,
    ) -> io::Result<Self> {
        let inotify = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?;
        let mut files = HashMap::new();
        for path in secret_files {
            // Once is enough, and learning the secrets means opening the file again.
            match inotify::add_watch(&inotify, &path, WatchFlags::OPEN | WatchFlags::ONESHOT) {
                Ok(watch) => drop(files.insert(watch, path)),
                Err(error) => log::warn!("cannot watch {}: {error}", path.display()),
            }
        }
        Ok(Self { inotify, files, judge, decider })
    }

    fn record_opens(&self, shutdown: &Shutdown) {
        let mut buffer = [MaybeUninit::uninit(); 1024];
        let mut events = inotify::Reader::new(&self.inotify, &mut buffer);
        while let Ok(event) = events.next() {
            if event.events().contains(ReadFlags::OPEN)
                && let Some(path) = self.files.get(&event.wd())
            {
                self.record_open(path, shutdown);
            }
        }
    }

    fn record_open(&self, path: &Path, shutdown: &Shutdown) {
        // inotify does not say which process it was.
        let supervisor = Origin { pid: std::process::id() as i32, program: "reins".into() };
        let request = ActionRequest {
            judge: &self.judge,
            action: &Action::Read { path },
            evidence: &Files,
            actor: &supervisor,
        };
        self.decider.witness(&request, &Background(shutdown));
    }
}

impl Watcher for SecretReads {
    const NAME: &'static str = "secret-reads";

    fn run(&self, shutdown: &Shutdown) {
        while shutdown.wait_for(self.inotify.as_fd()) {
            self.record_opens(shutdown);
        }
        self.record_opens(shutdown);
    }
}
