//! The callers' umasks. Reading one from `/proc` costs as much as creating a file, so it is kept
//! until the next `umask` call of the run.

use std::sync::atomic::Ordering;

use rustix::fs::Mode;
use rustix::io::Result;

use crate::backend::Reply;
use crate::caller::KnownUmask;
use crate::guard::Call;

const MAX_REQUESTS: usize = 256;

/// The `umask` call, which the kernel goes on to make.
pub fn note_request(call: &Call<'_>) -> Result<Reply> {
    let umasks = &call.context.umasks;
    let request = (call.pid(), Mode::from_raw_mode(call.bits(0) & 0o777));
    let mut requests = umasks.requests.lock();
    requests.truncate(MAX_REQUESTS);
    requests.push_front(request);
    umasks.calls.fetch_add(1, Ordering::SeqCst);
    Ok(Reply::Continue)
}

impl Call<'_> {
    pub(crate) fn umask(&self) -> Result<Mode> {
        let umasks = &self.context.umasks;
        let calls = umasks.calls.load(Ordering::SeqCst);
        if let Some(known) = self.caller.umask.get().filter(|known| known.calls == calls) {
            return Ok(known.mask);
        }
        let mask = self.caller.status(self.context)?.number("Umask", 8);
        let mask =
            mask.map_or(self.context.changes.own_umask, |mask| Mode::from_raw_mode(mask as u32));

        // Another thread's call may have been let through, and not have taken effect yet.
        let pid = self.pid();
        let latest = umasks.requests.lock().iter().find(|(by, _)| *by == pid).copied();
        if latest.is_none_or(|(_, requested)| requested == mask) {
            self.caller.umask.set(Some(KnownUmask { mask, calls }));
        }
        Ok(mask)
    }
}
