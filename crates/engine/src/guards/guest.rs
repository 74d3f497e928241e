//! Judges the commands that a guest reports. All that it says is untrusted.

use std::cell::RefCell;
use std::collections::HashMap;
use std::ffi::OsString;
use std::io;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use reins_model::{Action, Evidence, ProcessId, Record};
use reins_policy::Judgement;
use reins_session::frame;
use reins_supervisor::evidence::Files;
use reins_sys::LogError;
use reins_vm::commands::{Exec, MAX_WAITING, Reply, Report};
use rustix::io::Errno;

use super::undo::Checkpoints;
use crate::decide::{ActionRequest, Actor, Conclusion, Refused, Request, RunContext};
use crate::support::{Caller, Shutdown, Watcher, in_background};

pub struct GuestCommands {
    pub run: Arc<RunContext>,
    pub reports: UnixStream,
    pub checkpoints: Arc<Checkpoints>,
}

/// What is known about the guest's processes.
struct Guest<'a> {
    shutdown: &'a Shutdown,
    started: Instant,
    /// The process of the run's command, which is the first to be reported.
    first: OnceLock<i32>,
    /// For each report that has no reply yet, whether its process still waits.
    waiting: Mutex<HashMap<u64, bool>>,
}

impl Watcher for GuestCommands {
    const NAME: &'static str = "guest-commands";

    fn run(&self, shutdown: &Shutdown) {
        let guest = Guest {
            shutdown,
            started: Instant::now(),
            first: OnceLock::new(),
            waiting: Mutex::default(),
        };
        std::thread::scope(|scope| {
            in_background(scope, &self.run.reporter, || {
                if let Err(error) = self.serve(&guest)
                    && error.kind() == io::ErrorKind::InvalidData
                {
                    self.run
                        .reporter
                        .warn(format!("the guest can start no more commands: {error}"));
                }
            });
            while shutdown.sleep(Duration::MAX) {}
            self.reports.shutdown(std::net::Shutdown::Both).log_error("close the guest's reports");
        });
    }
}

impl GuestCommands {
    fn serve(&self, guest: &Guest<'_>) -> io::Result<()> {
        let (mut reports, replies) = frame::split(self.reports.try_clone()?)?;
        let replies = &replies;
        std::thread::scope(|scope| {
            loop {
                match reports.message()? {
                    Report::Withdrawn(id) => {
                        guest.waiting.lock().entry(id).and_modify(|waits| *waits = false);
                    }
                    Report::Exec(exec) => {
                        guest.admit(&exec)?;
                        in_background(scope, &self.run.reporter, move || {
                            let reply = self.reply_to(&exec, guest);
                            replies.message(&reply).log_error("reply to the guest");
                            guest.waiting.lock().remove(&exec.id);
                        });
                    }
                }
            }
        })
    }

    fn reply_to(&self, exec: &Exec, guest: &Guest<'_>) -> Reply {
        let caller = GuestCaller { exec, guest, lines: RefCell::default() };
        let refusal = self.decide(&caller).err().map(Errno::from);
        Reply {
            id: exec.id,
            errno: refusal.map(Errno::raw_os_error),
            lines: caller.lines.into_inner(),
        }
    }

    fn decide(&self, caller: &GuestCaller<'_>) -> Result<(), Refused> {
        let GuestCaller { exec, guest, .. } = caller;
        let program = Path::new(&exec.program);
        let argv = Vec::from_iter(exec.arguments.iter().map(OsString::from));
        let named = exec.named.as_ref();
        let action = &Action::Exec { program, named, argv: &argv, cwd: exec.directory.as_ref() };
        let request = GuestRequest {
            inner: ActionRequest {
                judge: &self.run.judge,
                action,
                evidence: caller,
                actor: caller,
            },
            parent: exec.lineage.get(1).map(|(pid, _)| *pid),
        };
        let first = *guest.first.get_or_init(|| caller.pid());
        let mut approval = self.run.decider.decide(request, caller)?;
        if let Some(record) = &mut approval.record
            && let Some(command) = self.checkpoints.commands.started_among(
                first,
                &|| caller.lineage(),
                record,
                program,
                &argv,
            )
        {
            record.set_command(command);
        }
        approval.begin()?;
        approval.succeeded();
        if let Some(record) = &approval.record {
            self.checkpoints.at_exec(record);
        }
        Ok(())
    }
}

impl Guest<'_> {
    fn admit(&self, exec: &Exec) -> io::Result<()> {
        let mut waiting = self.waiting.lock();
        // An honest guest's next report can overtake the removal of its last.
        if waiting.len() >= 2 * MAX_WAITING || waiting.insert(exec.id, true).is_some() {
            return Err(frame::invalid("it reported too many at once"));
        }
        Ok(())
    }
}

/// A process of the guest that waits in `execve`.
struct GuestCaller<'a> {
    exec: &'a Exec,
    guest: &'a Guest<'a>,
    lines: RefCell<Vec<String>>,
}

impl Caller for GuestCaller<'_> {
    fn keep_waiting(&self) -> rustix::io::Result<()> {
        let waits = self.guest.waiting.lock().get(&self.exec.id) == Some(&true);
        if waits && !self.guest.shutdown.has_begun() { Ok(()) } else { Err(Errno::SRCH) }
    }

    fn tell(&self, line: &str) -> bool {
        self.lines.borrow_mut().push(line.to_owned());
        true
    }
}

impl Actor for GuestCaller<'_> {
    fn acts_as(&self) -> std::sync::Arc<reins_model::Principal> {
        self.principal()
    }

    fn pid(&self) -> i32 {
        self.exec.lineage.first().map_or(0, |(pid, _)| *pid)
    }

    fn program_path(&self) -> &Path {
        self.exec.caller_program.as_ref()
    }
}

/// Files are taken to be the host's of the same name, which most are.
impl Evidence for GuestCaller<'_> {
    fn principal(&self) -> std::sync::Arc<reins_model::Principal> {
        reins_model::Principal::command()
    }

    fn elapsed(&self) -> Duration {
        self.guest.started.elapsed()
    }

    fn program(&self) -> Option<PathBuf> {
        Some(self.program_path().to_owned())
    }

    fn arguments(&self) -> Vec<OsString> {
        self.exec.caller_arguments.iter().map(OsString::from).collect()
    }

    fn lineage(&self) -> Vec<ProcessId> {
        self.exec.lineage.iter().map(|&(pid, started)| ProcessId { pid, started }).collect()
    }

    fn size(&self, path: &Path) -> Option<u64> {
        Files.size(path)
    }

    fn sha256(&self, path: &Path) -> Option<[u8; 32]> {
        Files.sha256(path)
    }
}

/// A command whose parent is the guest's process of that number, and not the host's.
struct GuestRequest<'a> {
    inner: ActionRequest<'a>,
    parent: Option<i32>,
}

impl<'a> Request<'a> for GuestRequest<'a> {
    fn judge(&self) -> Judgement {
        self.inner.judge()
    }

    fn describe(&self) -> Record<'a> {
        Record { parent: self.parent, ..self.inner.describe() }
    }

    fn observe(&self, judgement: &Judgement, conclusion: Conclusion) {
        self.inner.observe(judgement, conclusion);
    }
}
