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

use crate::decide::{ActionRequest, RunContext};
use crate::support::{OrWarn, Shutdown, Watcher};

pub struct SecretReads {
    run: Arc<RunContext>,
    inotify: OwnedFd,
    /// The file of each watch descriptor.
    files: HashMap<i32, PathBuf>,
}

impl SecretReads {
    pub fn new(run: Arc<RunContext>, secret_files: Vec<PathBuf>) -> io::Result<Self> {
        let inotify = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?;
        let mut files = HashMap::new();
        for path in secret_files {
            // Once is enough, and learning the secrets means opening the file again.
            let watch = inotify::add_watch(&inotify, &path, WatchFlags::OPEN | WatchFlags::ONESHOT);
            let watch = watch.or_warn(&run.reporter, "notice reads of some secret files");
            files.extend(watch.map(|watch| (watch, path)));
        }
        Ok(Self { run, inotify, files })
    }

    fn record_opens(&self) {
        let mut buffer = [MaybeUninit::uninit(); 1024];
        let mut events = inotify::Reader::new(&self.inotify, &mut buffer);
        while let Ok(event) = events.next() {
            if event.events().contains(ReadFlags::OPEN)
                && let Some(path) = self.files.get(&event.wd())
            {
                self.record_open(path);
            }
        }
    }

    fn record_open(&self, path: &Path) {
        // inotify does not say which process it was.
        let supervisor =
            Origin { pid: std::process::id() as i32, program: "reins".into(), ..Origin::default() };
        let request = ActionRequest {
            judge: &self.run.judge,
            action: &Action::Read { path },
            evidence: &Files,
            actor: &supervisor,
        };
        self.run.decider.record_after_the_fact(&request, &self.run.background());
    }
}

impl Watcher for SecretReads {
    const NAME: &'static str = "secret-reads";

    fn run(&self, shutdown: &Shutdown) {
        while shutdown.wait_for(self.inotify.as_fd()) {
            self.record_opens();
        }
        self.record_opens();
    }
}
