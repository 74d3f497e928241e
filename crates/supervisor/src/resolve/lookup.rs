//! A path argument of a call.

use std::cell::Cell;
use std::os::fd::OwnedFd;

use rustix::fs::{OFlags, ResolveFlags};
use rustix::io::Result;

use crate::guard::Call;
use crate::pinned::PATH_MAX;

/// A path as a caller gave it, copied once.
pub struct Lookup<'a> {
    pub(super) call: &'a Call<'a>,
    pub(super) directory: i32,
    pub text: Vec<u8>,
    /// The restrictions of `openat2`.
    pub limits: ResolveFlags,
    /// Set once a plain open has failed, which spares the next try.
    pub(super) needs_walk: Cell<bool>,
}

impl<'a> Lookup<'a> {
    pub fn new(call: &'a Call<'a>, directory: i32, text: Vec<u8>) -> Self {
        Self { call, directory, text, limits: ResolveFlags::empty(), needs_walk: Cell::new(false) }
    }

    pub fn read(call: &'a Call<'a>, directory: i32, address: u64) -> Result<Self> {
        Ok(Self::new(call, directory, call.caller.read_string(address, PATH_MAX)?))
    }

    pub(super) fn base(&self) -> Result<OwnedFd> {
        match self.directory {
            libc::AT_FDCWD => self.call.caller.open(self.call.context, "cwd", OFlags::PATH),
            number => self.call.caller.descriptor(self.call.context, number),
        }
    }
}
