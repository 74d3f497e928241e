//! What every handler can do with a trapped call.

use std::cell::{Cell, RefCell};
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use reins_model::{Action, Evidence, Intrusion, Principal, Role};
use reins_sys::file::fd_path;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{Errno, Result};
use rustix::termios::{LocalModes, tcgetattr};
use scopeguard::defer;

use crate::backend::{HeldCaller, RESTART, Reply, STALE};
use crate::caller::Caller;
use crate::guard::{Call, Guard};
use crate::permit::{Affected, Preview, Refusal};
use crate::pinned::Pinned;
use crate::resolve::Lookup;
use crate::state::Context;

pub type Handler = fn(&Call<'_>) -> Result<Reply>;

/// Handles one call, from the start again whenever the files changed under it.
pub fn handle(
    context: &Arc<Context>,
    guard: &Arc<dyn Guard>,
    handler: Handler,
    tid: i32,
    args: [u64; 6],
    held: &dyn HeldCaller,
) -> Result<Reply> {
    loop {
        let call = Call::new(context, guard, tid, args, held);
        // A fault in reins must fail the call, never hang or allow it.
        match catch_unwind(AssertUnwindSafe(|| handler(&call))).unwrap_or(Err(Errno::IO)) {
            Err(STALE) if held.is_waiting() => {}
            reply => return reply,
        }
    }
}

impl<'a> Call<'a> {
    pub(crate) fn new(
        context: &'a Arc<Context>,
        guard: &'a Arc<dyn Guard>,
        tid: i32,
        args: [u64; 6],
        held: &'a dyn HeldCaller,
    ) -> Self {
        Self {
            context,
            guard,
            caller: Caller::find(context, tid),
            args,
            epoch: context.changes.epoch(),
            rests_on_files: Cell::new(false),
            intent: Cell::new(None),
            has_waited: Cell::new(false),
            held,
            signals: RefCell::default(),
        }
    }

    /// The caller's process.
    pub fn pid(&self) -> i32 {
        self.caller.pid(self.context)
    }

    /// A sentence on what the call would do to its file, where its action does not say.
    pub fn effect(&self) -> Option<String> {
        self.intent.get().map(|intent| intent.to_string())
    }

    /// The file that the caller runs, for records.
    pub fn program_path(&self) -> &Path {
        self.caller.program(self.context)
    }

    /// A path that leads the supervisor to what the caller would find at `path`.
    pub fn as_seen<'p>(&self, path: &'p Path) -> std::borrow::Cow<'p, Path> {
        match &self.context.root {
            Some(root) => fd_path(root).join(path.strip_prefix("/").unwrap_or(path)).into(),
            None => path.into(),
        }
    }

    /// The caller's process and thread ids in its own pid namespace.
    pub(crate) fn own_ids(&self) -> Result<(i32, i32)> {
        if !self.context.traps.isolated {
            return Ok((self.pid(), self.caller.tid));
        }
        let status = self.caller.status(self.context)?;
        let inner = |name| status.numbers(name, 10).nth(1).map(|id| id as i32);
        inner("NStgid").zip(inner("NSpid")).ok_or(Errno::SRCH)
    }

    /// Whether a process that the caller names is in the run.
    pub(crate) fn is_in_run(&self, pid: i32) -> bool {
        const MONITOR: i32 = 1;
        if self.context.has_shells.load(Ordering::SeqCst) && self.is_another_reins(pid) {
            return false;
        }
        if self.context.traps.isolated {
            return pid != MONITOR;
        }
        pid == self.caller.tid || pid == self.pid() || self.context.tree.contains(pid)
    }

    /// The role of a process that the caller names, if the caller has too little authority to
    /// signal, trace or read it.
    pub(crate) fn superior(&self, pid: i32) -> Option<Arc<Principal>> {
        let marks = &self.context.tree.marks;
        if marks.are_unused() {
            return None;
        }
        let own = self.principal();
        if own.role == Role::Agent {
            return None;
        }
        let other = if self.context.traps.isolated {
            marks.principal_in(&self.as_seen(format!("/proc/{pid}/limits").as_ref()))?
        } else {
            marks.principal_of(pid)?
        };
        if own.may_reach(&other) { None } else { Some(other) }
    }

    /// Fails if a process of the run has more authority than the caller.
    pub(crate) fn check_authority(&self, pid: i32, how: Intrusion) -> Result<()> {
        let Some(other) = self.superior(pid) else { return Ok(()) };
        let action = Action::Intrude { pid, how }.name();
        Err(self.refuse(
            action,
            &format!("process {pid}, {other}"),
            "the caller's role has less authority",
        ))
    }

    /// A shell begins as a copy of the monitor, which is not confined and holds reins's secrets.
    fn is_another_reins(&self, pid: i32) -> bool {
        let identity = |path: &Path| path.metadata().map(|file| (file.dev(), file.ino())).ok();
        let program = identity(&self.as_seen(format!("/proc/{pid}/exe").as_ref()));
        program == identity("/proc/self/exe".as_ref())
            && !self.own_ids().is_ok_and(|(process, thread)| pid == process || pid == thread)
    }

    /// To be called every so often during a long wait. Fails when the caller has died, or must
    /// first handle a signal: that error is then the call's answer.
    pub fn keep_waiting(&self) -> Result<()> {
        self.has_waited.set(true);
        self.held.release_worker();
        self.check_waiting()?;
        if self.held.is_a_thread() && self.signals.borrow_mut().is_due(self.caller.tid) {
            Err(RESTART)
        } else {
            Ok(())
        }
    }

    /// Writes a line to the caller's standard error, unless that would block, go nowhere or be
    /// drawn over a full-screen program. Returns whether it did.
    pub fn tell(&self, line: &str) -> bool {
        let Ok(stream) = self.caller.descriptor(self.context, 2) else { return false };
        let is_visible = match tcgetattr(&stream) {
            Ok(modes) => modes.local_modes.contains(LocalModes::ICANON),
            Err(_) => rustix::fs::fstat(&stream).is_ok_and(|stat| stat.st_rdev == 0),
        };
        let mut ready = [PollFd::new(&stream, PollFlags::OUT)];
        let has_room = poll(&mut ready, Some(&Timespec::default())).is_ok()
            && ready[0].revents() == PollFlags::OUT;
        let line = format!("{}\n", &line[..line.floor_char_boundary(libc::PIPE_BUF - 1)]);
        is_visible && has_room && rustix::io::write(&stream, line.as_bytes()).is_ok()
    }

    /// A copy of one of the caller's descriptors.
    pub fn copy_fd(&self, number: i32) -> Result<OwnedFd> {
        self.caller.descriptor(self.context, number)
    }

    /// Puts `file` in the place of one of the caller's open descriptors.
    pub fn replace_fd(&self, number: i32, file: OwnedFd) -> Result<()> {
        self.held.replace_fd(number, file)
    }

    pub(crate) fn check_waiting(&self) -> Result<()> {
        if self.held.is_waiting() { Ok(()) } else { Err(Errno::SRCH) }
    }

    pub(crate) fn expect_blocking(&self) {
        self.held.expect_blocking();
    }

    /// Makes a system call that may block for long, as the caller, and as interruptible as its own.
    pub(crate) fn may_block<T>(&self, perform: impl FnOnce() -> Result<T>) -> Result<T> {
        self.expect_blocking();
        self.seldom_blocks(perform)
    }

    /// Like [`Call::may_block`], and cheaper. If it does block, other callers wait longer.
    pub(crate) fn seldom_blocks<T>(&self, perform: impl FnOnce() -> Result<T>) -> Result<T> {
        self.held.allow_interruption();
        defer!(self.held.forbid_interruption());
        self.as_caller(perform).map_err(|errno| if errno == Errno::INTR { RESTART } else { errno })
    }

    pub(crate) fn int(&self, index: usize) -> i32 {
        self.args[index] as i32
    }

    pub(crate) fn bits(&self, index: usize) -> u32 {
        self.args[index] as u32
    }

    /// The path in one argument, relative to the working directory.
    pub(crate) fn path(&'a self, index: usize) -> Result<Lookup<'a>> {
        Lookup::read(self, libc::AT_FDCWD, self.args[index])
    }

    /// The directory in one argument and the path in the next.
    pub(crate) fn path_at(&'a self, index: usize) -> Result<Lookup<'a>> {
        Lookup::read(self, self.int(index), self.args[index + 1])
    }

    pub(crate) fn descriptor(&self, index: usize) -> Result<OwnedFd> {
        self.caller.descriptor(self.context, self.int(index))
    }

    pub(crate) fn preview(&self, action: &Action<'_>) -> Preview {
        self.guard.preview(action, self)
    }

    /// Judges and records an action that changes no file, then performs it.
    pub(crate) fn judge_and_perform<T>(
        &self,
        action: &Action<'_>,
        perform: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let mut permit = self.guard.permit(action, Affected::default(), self)?;
        self.check_waiting()?;
        permit.begin()?;
        let outcome = perform();
        permit.end(outcome.as_ref().map(drop).map_err(|errno| *errno));
        outcome
    }

    /// Judges and records a read. Returns the masked copy, if that is all that was allowed.
    pub(crate) fn permit_read(&self, read: &Action<'_>, file: &Pinned) -> Result<Option<OwnedFd>> {
        let files = [file];
        let mut permit = self.guard.permit(read, Affected(&files), self)?;
        self.check_waiting()?;
        permit.begin()?;
        permit.end(Ok(()));
        Ok(permit.masked_copy())
    }

    /// Reports an attempt on a process outside the run. No verdict lets it through.
    pub(crate) fn refuse_intrusion(&self, pid: i32, how: Intrusion) -> Errno {
        self.judge_and_perform(&Action::Intrude { pid, how }, || Err::<(), _>(Errno::PERM))
            .err()
            .unwrap_or(Errno::PERM)
    }

    /// Reports something that cannot work inside a run, and returns the errno for it.
    pub(crate) fn refuse(&self, action: &'static str, target: &str, why: &'static str) -> Errno {
        self.guard.refused(&Refusal { action, target, why }, self);
        Errno::PERM
    }
}
