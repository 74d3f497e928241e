//! The calls that open, change or write files, and how to read their arguments.

use linux_raw_sys::general::*;
use reins_sys::file::Setting;

use super::disposition::Disposition::{self, Fail, Pass, Trap};
use super::disposition::{Test, first, is, lacks, only_if};
use crate::call::Handler;
use crate::calls::metadata::{
    self, chmod, chown, opened, remove_attribute, set_attribute, utimensat,
};
use crate::calls::open::{self, CHANGING};
use crate::calls::write::{
    self, AT_POSITION, buffers, from_file, from_memory, given_offset, one_buffer,
};
use crate::calls::{names, terminals};
use crate::guard::Call;
use crate::resolve::Symlink;
use crate::state::Traps;

const TIOCSTI: u32 = 0x5412;
const TIOCLINUX: u32 = 0x541c;
const TIOCCONS: u32 = 0x541d;
const TIOCSETD: u32 = 0x5423;
const TIOCGPTPEER: u32 = 0x5441;
const FIOSETOWN: u32 = 0x8901;
const SIOCSPGRP: u32 = 0x8902;
const FS_IOC_SETFLAGS: u32 = 0x4008_6602;
const FS_IOC_FSSETXATTR: u32 = 0x401c_5820;
const FICLONE: u32 = 0x4004_9409;
const FICLONERANGE: u32 = 0x4020_940d;
const FS_IOC_FIEMAP: u32 = 0xc020_660b;

pub fn dispositions(traps: Traps) -> Vec<(u32, Disposition)> {
    let writing = |handler| only_if(traps.writes, Trap(handler));
    #[rustfmt::skip]
    let dispositions = vec![
        (__NR_openat, opening(traps, 2, |c| open::open(c, &c.path_at(0)?, c.bits(2), c.bits(3)))),
        (__NR_openat2, Trap(open::openat2)),
        (__NR_truncate, Trap(names::truncate)),

        (__NR_ftruncate, first([(Test::IsNull(1), only_if(traps.reads, Trap(crate::masks::empty_file)))], Pass)),
        (__NR_umask, Trap(crate::umask::note_request)),
        (__NR_mkdirat, Trap(|c| names::mkdir(c, &c.path_at(0)?, c.bits(2)))),
        (__NR_mknodat, Trap(|c| names::mknod(c, &c.path_at(0)?, c.bits(2)))),
        (__NR_symlinkat, Trap(|c| names::symlink(c, &c.path(0)?, &c.path_at(1)?))),
        (__NR_linkat, Trap(|c| names::link(c, &c.path_at(0)?, &c.path_at(2)?, c.bits(4)))),
        (__NR_unlinkat, Trap(|c| names::remove(c, &c.path_at(0)?, c.bits(2)))),
        (__NR_renameat, Trap(|c| names::rename(c, &c.path_at(0)?, &c.path_at(2)?, 0))),
        (__NR_renameat2, Trap(|c| names::rename(c, &c.path_at(0)?, &c.path_at(2)?, c.bits(4)))),

        (__NR_fchmod, Trap(|c| chmod(c, &opened(c)?, c.bits(1)))),
        (__NR_fchmodat, Trap(|c| chmod(c, &c.path_at(0)?.file(Symlink::Follow)?, c.bits(2)))),
        (__NR_fchmodat2, Trap(|c| chmod(c, &c.path_at(0)?.file_by_flags(c.bits(3))?, c.bits(2)))),
        (__NR_fchown, Trap(|c| chown(c, &opened(c)?, c.bits(1), c.bits(2)))),
        (__NR_fchownat, Trap(|c| chown(c, &c.path_at(0)?.file_by_flags(c.bits(4))?, c.bits(2), c.bits(3)))),
        (__NR_utimensat, Trap(utimensat)),
        (__NR_setxattr, Trap(|c| set_attribute(c, &c.path(0)?.file(Symlink::Follow)?))),
        (__NR_lsetxattr, Trap(|c| set_attribute(c, &c.path(0)?.file(Symlink::Keep)?))),
        (__NR_fsetxattr, Trap(|c| set_attribute(c, &opened(c)?))),
        (__NR_removexattr, Trap(|c| remove_attribute(c, &c.path(0)?.file(Symlink::Follow)?))),
        (__NR_lremovexattr, Trap(|c| remove_attribute(c, &c.path(0)?.file(Symlink::Keep)?))),
        (__NR_fremovexattr, Trap(|c| remove_attribute(c, &opened(c)?))),
        (__NR_ioctl, ioctl(traps)),

        (__NR_write, writing(|c| from_memory(c, one_buffer, AT_POSITION, 0))),
        (__NR_writev, writing(|c| from_memory(c, buffers, AT_POSITION, 0))),
        (__NR_pwrite64, writing(|c| from_memory(c, one_buffer, given_offset(c)?, 0))),
        (__NR_pwritev, writing(|c| from_memory(c, buffers, given_offset(c)?, 0))),
        (__NR_pwritev2, writing(|c| from_memory(c, buffers, c.args[3], c.bits(5)))),
        (__NR_sendfile, writing(|c| from_file(c, side(c, 1, c.args[2]), side(c, 0, 0), c.args[3], 0))),
        (__NR_splice, writing(|c| from_file(c, side(c, 0, c.args[1]), side(c, 2, c.args[3]), c.args[4], c.bits(5)))),
        (__NR_copy_file_range, writing(|c| from_file(c, side(c, 0, c.args[1]), side(c, 2, c.args[3]), c.args[4], 0))),
        (__NR_fallocate, writing(write::allocate)),
        // Asynchronous writes could be neither throttled nor hashed.
        (__NR_io_setup, only_if(traps.writes, Fail(libc::ENOSYS))),

        (__NR_name_to_handle_at, Fail(libc::EOPNOTSUPP)),
        (__NR_open_by_handle_at, Fail(libc::EPERM)),
    ];
    [dispositions, legacy(traps)].concat()
}

#[cfg(target_arch = "x86_64")]
#[rustfmt::skip]
fn legacy(traps: Traps) -> Vec<(u32, Disposition)> {
    use metadata::{Times, set_times, timed_file};
    vec![
        (__NR_open, opening(traps, 1, |c| open::open(c, &c.path(0)?, c.bits(1), c.bits(2)))),
        (__NR_creat, Trap(|c| open::open(c, &c.path(0)?, O_CREAT | O_WRONLY | O_TRUNC, c.bits(1)))),
        (__NR_mkdir, Trap(|c| names::mkdir(c, &c.path(0)?, c.bits(1)))),
        (__NR_mknod, Trap(|c| names::mknod(c, &c.path(0)?, c.bits(1)))),
        (__NR_symlink, Trap(|c| names::symlink(c, &c.path(0)?, &c.path(1)?))),
        (__NR_link, Trap(|c| names::link(c, &c.path(0)?, &c.path(1)?, 0))),
        (__NR_unlink, Trap(|c| names::remove(c, &c.path(0)?, 0))),
        (__NR_rmdir, Trap(|c| names::remove(c, &c.path(0)?, AT_REMOVEDIR))),
        (__NR_rename, Trap(|c| names::rename(c, &c.path(0)?, &c.path(1)?, 0))),
        (__NR_chmod, Trap(|c| chmod(c, &c.path(0)?.file(Symlink::Follow)?, c.bits(1)))),
        (__NR_chown, Trap(|c| chown(c, &c.path(0)?.file(Symlink::Follow)?, c.bits(1), c.bits(2)))),
        (__NR_lchown, Trap(|c| chown(c, &c.path(0)?.file(Symlink::Keep)?, c.bits(1), c.bits(2)))),
        (__NR_utime, Trap(|c| set_times(c, &c.path(0)?.file(Symlink::Follow)?, c.args[1], Times::Seconds))),
        (__NR_utimes, Trap(|c| set_times(c, &c.path(0)?.file(Symlink::Follow)?, c.args[1], Times::Microseconds))),
        (__NR_futimesat, Trap(|c| set_times(c, &timed_file(c, 0)?, c.args[2], Times::Microseconds))),
    ]
}

#[cfg(not(target_arch = "x86_64"))]
fn legacy(_: Traps) -> Vec<(u32, Disposition)> {
    Vec::new()
}

fn side(call: &Call<'_>, descriptor_index: usize, offset_at: u64) -> write::Side {
    write::Side { descriptor: call.int(descriptor_index), offset_at }
}

/// Opens that can neither change a file nor read its content stay in the kernel.
fn opening(traps: Traps, index: usize, handler: Handler) -> Disposition {
    let reading = first([(lacks(index, O_DIRECTORY), only_if(traps.reads, Trap(handler)))], Pass);
    first(
        [
            (Test::Masked { index, mask: O_PATH, value: O_PATH }, Pass),
            (lacks(index, CHANGING), reading),
        ],
        Trap(handler),
    )
}

fn ioctl(traps: Traps) -> Disposition {
    let request = |request: u32| is(1, request);
    // A request's type, where it also passes data in.
    let sets =
        |kind: u32| Test::Masked { index: 1, mask: 0x4000_ff00, value: 0x4000_0000 | kind << 8 };
    let redirects_signals = only_if(!traps.landlock_scopes_signals(), Fail(libc::EPERM));
    let cases = [
        (request(TIOCSTI), Fail(libc::EPERM)),
        (request(TIOCLINUX), Fail(libc::EPERM)),
        (request(TIOCCONS), Fail(libc::EPERM)),
        (request(TIOCSETD), Fail(libc::EPERM)),
        (request(TIOCGPTPEER), Trap(terminals::open_pty_peer)),
        (request(FIOSETOWN), redirects_signals.clone()),
        (request(SIOCSPGRP), redirects_signals),
        (
            request(FS_IOC_SETFLAGS),
            Trap(|c| metadata::set_flags(c, Setting::Flags(c.caller.read_array(c.args[2])?))),
        ),
        (
            request(FS_IOC_FSSETXATTR),
            Trap(|c| metadata::set_flags(c, Setting::Extended(c.caller.read_array(c.args[2])?))),
        ),
        (request(FICLONE), only_if(traps.writes || traps.reads, Trap(write::clone_file))),
        (
            request(FICLONERANGE),
            only_if(traps.writes, Trap(|c| write::clone_range(c, c.caller.read_words(c.args[2])?))),
        ),
        (request(FS_IOC_FIEMAP), Pass),
        // Filesystems' own requests can change files that are open only for reading:
        // ext4 and encryption, generations, XFS, btrfs, f2fs.
        (sets(b'f'.into()), Fail(libc::ENOTTY)),
        (sets(b'v'.into()), Fail(libc::ENOTTY)),
        (sets(b'X'.into()), Fail(libc::ENOTTY)),
        (sets(0x94), Fail(libc::ENOTTY)),
        (sets(0xf5), Fail(libc::ENOTTY)),
    ];
    first(cases, Pass)
}
