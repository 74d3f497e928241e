//! Starting, ending and inspecting processes.

use std::ffi::{CStr, CString, OsStr, c_void};
use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use rustix::io::{Errno, Result};
use rustix::process::Pid;

use crate::{checked, last_errno};

/// Runs `child` in a copy of this process, which exits with the status that it returns.
///
/// Fails with `EDEADLK` once there is a second thread, whose locks the copy would inherit.
pub fn fork(child: impl FnOnce() -> i32) -> Result<Pid> {
    fork_into(Namespaces::default(), child)
}

/// The new namespaces that a child can start in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Namespaces {
    /// Its own mounts.
    pub mounts: bool,
    /// Its own process ids, of which it has the first.
    pub pids: bool,
}

/// Like [`fork`]. Unsharing process ids instead would leave this process unable to start threads.
pub fn fork_into(new: Namespaces, child: impl FnOnce() -> i32) -> Result<Pid> {
    const LINKS_WITH_ONE_THREAD: u32 = 3;
    if rustix::fs::stat("/proc/self/task")?.st_nlink as u32 != LINKS_WITH_ONE_THREAD {
        return Err(Errno::DEADLK);
    }
    let flags =
        (i32::from(new.mounts) * libc::CLONE_NEWNS) | (i32::from(new.pids) * libc::CLONE_NEWPID);
    // SAFETY: this is the only thread, so the copy holds no lock that it cannot release. With no
    // stack and none of the sharing flags, `clone` makes the same copy as `fork`.
    let returned = unsafe {
        match flags {
            0 => libc::fork().into(),
            _ => libc::syscall(
                libc::SYS_clone,
                flags | libc::SIGCHLD,
                0usize,
                0usize,
                0usize,
                0usize,
            ),
        }
    };
    match Pid::from_raw(checked(returned)? as i32) {
        Some(pid) => Ok(pid),
        None => {
            exit_now(std::panic::catch_unwind(std::panic::AssertUnwindSafe(child)).unwrap_or(125))
        }
    }
}

/// Ends the process without running destructors or flushing buffers.
pub fn exit_now(status: i32) -> ! {
    // SAFETY: `_exit` has no preconditions.
    unsafe { libc::_exit(status) }
}

/// Replaces this process with `program`, looked up in `PATH`. Returns only why it could not.
pub fn exec(program: &CStr, argv: &[CString], environment: &[CString]) -> Errno {
    let pointers = |strings: &[CString]| -> Vec<_> {
        strings.iter().map(|string| string.as_ptr()).chain([std::ptr::null()]).collect()
    };
    let argv = pointers(argv);
    let environment = pointers(environment);
    // SAFETY: both arrays end in a null pointer, and their strings outlive the call.
    unsafe { libc::execvpe(program.as_ptr(), argv.as_ptr(), environment.as_ptr()) };
    last_errno()
}

/// The largest file that the thread may write, if it has a limit.
pub fn file_size_limit(tid: i32) -> Result<Option<u64>> {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: with no new limit given, the call only fills in `limit`.
    checked(unsafe { libc::prlimit(tid, libc::RLIMIT_FSIZE, std::ptr::null(), &mut limit) })?;
    Ok((limit.rlim_cur != libc::RLIM_INFINITY).then_some(limit.rlim_cur))
}

/// The descriptors above standard error that this process was started with.
///
/// Everything that Rust opens is closed on exec, which tells the two kinds apart.
pub fn inherited_descriptors() -> std::io::Result<Vec<BorrowedFd<'static>>> {
    let numbers = std::fs::read_dir("/proc/self/fd")?
        .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse::<i32>().ok())
        .filter(|&number| number > 2);
    // SAFETY: F_GETFD takes no pointer, and fails on a number that is not open.
    let inherited = numbers.filter(|&number| unsafe { libc::fcntl(number, libc::F_GETFD) } == 0);
    // SAFETY: no Rust value owns an inherited descriptor, so nothing ever closes it.
    Ok(inherited.map(|number| unsafe { BorrowedFd::borrow_raw(number) }).collect())
}

/// The shared libraries of this process, with their loader. A static program has none.
pub fn loaded_libraries() -> Vec<PathBuf> {
    extern "C" fn collect(info: *mut libc::dl_phdr_info, _: usize, list: *mut c_void) -> i32 {
        // SAFETY: the loader passes a valid entry, and `list` is the vector below.
        let (name, list) = unsafe { ((*info).dlpi_name, &mut *list.cast::<Vec<PathBuf>>()) };
        if !name.is_null() {
            // SAFETY: a name is a C string that outlives this call.
            list.push(OsStr::from_bytes(unsafe { CStr::from_ptr(name) }.to_bytes()).into());
        }
        0
    }
    let mut libraries = Vec::<PathBuf>::new();
    // SAFETY: only `collect` uses the pointer, and only during this call.
    unsafe { libc::dl_iterate_phdr(Some(collect), (&raw mut libraries).cast()) };
    // The program itself and the vDSO have no path.
    libraries.retain(|library| library.is_absolute());
    libraries
}

/// How a process ended, as `wait` gives it, though it is another's child. `None` until it has been
/// reaped. Before Linux 6.15 this fails, at the latest by then.
pub fn wait_status(pidfd: BorrowedFd<'_>) -> Result<Option<i32>> {
    const PIDFD_GET_INFO: u32 = 0xc040_ff0b;
    const PIDFD_INFO_EXIT: u64 = 1 << 3;
    #[repr(C)]
    struct Info {
        mask: u64,
        _ids: [u32; 13],
        exit_code: i32,
    }
    let mut info = Info { mask: PIDFD_INFO_EXIT, _ids: [0; 13], exit_code: 0 };
    // SAFETY: the request's number says that it writes at most 64 bytes, the size of `Info`.
    checked(unsafe { libc::ioctl(pidfd.as_raw_fd(), PIDFD_GET_INFO as _, &raw mut info) })?;
    Ok((info.mask & PIDFD_INFO_EXIT != 0).then_some(info.exit_code))
}

/// The hard limit on file locks of a process or thread. Linux keeps it, but does not apply it.
pub fn lock_limit(pid: i32) -> Result<u64> {
    let mut limit = libc::rlimit64 { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: with no new limit given, the call only writes to `limit`, which outlives it.
    let status = unsafe { libc::prlimit64(pid, libc::RLIMIT_LOCKS, std::ptr::null(), &mut limit) };
    checked(status).map(|_| limit.rlim_max)
}
