//! Background threads, which end when the run does. If one panics, the run is stopped.

use std::io;
use std::sync::Arc;
use std::thread::JoinHandle;

use super::report::Reporter;
use super::shutdown::Shutdown;

/// A job that has a thread of its own.
pub trait Watcher: Send + Sync + 'static {
    /// The thread's name.
    const NAME: &'static str;

    /// Works until `shutdown` begins, and then finishes what is left.
    fn run(&self, shutdown: &Shutdown);
}

/// The threads of one run. Dropping this stops them and waits for them.
pub struct Watchers {
    shutdown: Arc<Shutdown>,
    reporter: Arc<Reporter>,
    threads: Vec<JoinHandle<()>>,
}

impl Watchers {
    pub fn new(shutdown: Arc<Shutdown>, reporter: Arc<Reporter>) -> Self {
        Self { shutdown, reporter, threads: Vec::new() }
    }

    pub fn start<W: Watcher>(&mut self, watcher: Arc<W>) -> io::Result<()> {
        let shutdown = self.shutdown.clone();
        let reporter = self.reporter.clone();
        let work = move || stop_run_on_panic(&reporter, || watcher.run(&shutdown));
        self.threads.push(std::thread::Builder::new().name(W::NAME.into()).spawn(work)?);
        Ok(())
    }
}

impl Drop for Watchers {
    fn drop(&mut self) {
        self.shutdown.begin();
        for thread in self.threads.drain(..) {
            thread.join().expect("a watcher's panic is caught on its own thread");
        }
    }
}

/// Runs `work` on a thread of its own, so that the watcher goes on while a question is open.
pub fn in_background<'scope>(
    scope: &'scope std::thread::Scope<'scope, '_>,
    reporter: &'scope Reporter,
    work: impl FnOnce() + Send + 'scope,
) {
    let builder = std::thread::Builder::new().name("question".into());
    if let Err(error) = builder.spawn_scoped(scope, || stop_run_on_panic(reporter, work)) {
        reporter.stop_run(&format!("a guard cannot start a thread: {error}"));
    }
}

fn stop_run_on_panic(reporter: &Reporter, work: impl FnOnce()) {
    if std::panic::catch_unwind(std::panic::AssertUnwindSafe(work)).is_err() {
        let thread = std::thread::current();
        reporter.stop_run(&format!("its thread `{}` has failed", thread.name().unwrap_or("?")));
    }
}
