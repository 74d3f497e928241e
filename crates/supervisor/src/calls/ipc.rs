//! System V objects and POSIX queues. A run may use only the System V objects that it made.

use std::ffi::{CString, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use reins_model::{Action, Change};
use reins_sys::ipc::{self, Kind};
use rustix::io::{Errno, Result};

use crate::backend::{Handover, Reply};
use crate::guard::Call;

const OUTSIDE: &str = "it belongs to a process outside the run";

pub fn get(call: &Call<'_>, kind: Kind, size: u64, flags: i32) -> Result<Reply> {
    let get = |flags| call.as_caller(|| ipc::get(kind, call.int(0), size, flags));
    let mut own = call.context.ipc_objects.lock();
    if flags & libc::IPC_CREAT != 0 || call.int(0) == libc::IPC_PRIVATE {
        match get(flags | libc::IPC_EXCL) {
            Ok(id) => {
                own.insert((kind, id as i32));
                return Ok(Reply::Value(id));
            }
            Err(Errno::EXIST) if flags & libc::IPC_EXCL == 0 => {}
            Err(errno) => return Err(errno),
        }
    }
    get(flags & !libc::IPC_CREAT).map(Reply::Value)
}

pub fn use_object(call: &Call<'_>, kind: Kind) -> Result<Reply> {
    let id = call.int(0);
    if call.context.ipc_objects.lock().contains(&(kind, id)) {
        return Ok(Reply::Continue);
    }
    let table = match kind {
        Kind::Memory => "shm",
        Kind::Semaphores => "sem",
        Kind::Queue => "msg",
    };
    let rows = std::fs::read_to_string(format!("/proc/sysvipc/{table}")).unwrap_or_default();
    let id = id.to_string();
    if rows.lines().any(|row| row.split_ascii_whitespace().nth(1) == Some(&id)) {
        return Err(call.refuse("ipc", &format!("{table} {id}"), OUTSIDE));
    }
    Err(Errno::INVAL)
}

/// `mq_open`, which Landlock sees as an open for writing.
pub fn open_queue(call: &Call<'_>) -> Result<Reply> {
    let name = CString::new(call.path(0)?.text).map_err(|_| Errno::INVAL)?;
    let attributes = match call.args[3] {
        0 => None,
        address => Some(call.caller.read_array(address)?),
    };
    if name.as_bytes().contains(&b'/') {
        return Err(Errno::ACCESS);
    }
    let path = Path::new("/dev/mqueue").join(OsStr::from_bytes(name.as_bytes()));
    let action = Action::Write { path: &path, change: Change::Create };
    let file = call.create(&action, &[], call.bits(2), |mode| {
        ipc::open_queue(&name, call.int(1), mode.bits(), attributes.as_ref())
    })?;
    Ok(Reply::Descriptor(Handover {
        file,
        close_on_exec: true,
        must_close_first: true,
        created: None,
    }))
}
