//! Calls that put bytes into a file, trapped only for a throttle or `log_file`. The supervisor
//! writes the bytes itself, so that the hash is of exactly what reached the file.

use std::io::IoSlice;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};

use reins_sys::Sha256;
use reins_sys::file::Setting;
use rustix::fs::{self, AtFlags, FallocateFlags, FileType, OFlags, SeekFrom};
use rustix::io::{self, Errno, ReadWriteFlags, Result};

use crate::backend::Reply;
use crate::caller::{PAGE, Spans};
use crate::guard::Call;
use crate::permit::Written;
use crate::pinned::Pinned;

const CHUNK: usize = 1 << 20;
/// The most that one call transfers.
const MAX_BYTES: u64 = 0x7fff_f000;
/// An offset that means the file's own position.
pub const AT_POSITION: u64 = u64::MAX;
const BCACHEFS_MAGIC: i64 = 0xca45_1a4e;
const ZFS_MAGIC: i64 = 0x2fc1_2fc1;

/// The metered file that one of the caller's descriptors leads to. Most lead to pipes.
fn metered(call: &Call<'_>, number: i32) -> Result<Option<Pinned>> {
    let link = format!("{}/fd/{number}", call.caller.tid);
    match fs::statat(&call.context.proc, link, AtFlags::empty()) {
        Ok(stat) if FileType::from_raw_mode(stat.st_mode) != FileType::RegularFile => {
            return Ok(None);
        }
        _ => {}
    }
    let file = Pinned::of(call.context, call.caller.descriptor(call.context, number)?)?;
    if !file.metadata().is_file() || !call.guard.is_metered(&file.path) {
        return Ok(None);
    }
    if fs::fcntl_getfl(&file.file)?.intersects(OFlags::ACCMODE) {
        Ok(Some(file))
    } else {
        Err(Errno::BADF)
    }
}

/// How many bytes the caller's size limit leaves after `offset`, failing as the kernel would at
/// none.
pub fn room_below_limit(call: &Call<'_>, offset: u64) -> Result<u64> {
    match reins_sys::process::file_size_limit(call.caller.tid) {
        Ok(Some(limit)) if offset >= limit => {
            call.caller.raise(call.context, libc::SIGXFSZ);
            Err(Errno::FBIG)
        }
        Ok(Some(limit)) => Ok(limit - offset),
        _ => Ok(u64::MAX),
    }
}

struct Transfer<'a> {
    call: &'a Call<'a>,
    target: &'a Pinned,
    offset: u64,
    flags: ReadWriteFlags,
}

impl Transfer<'_> {
    /// Where in the file the bytes will land.
    fn start_offset(&self) -> Result<u64> {
        let appends = self.flags.contains(ReadWriteFlags::APPEND)
            || fs::fcntl_getfl(&self.target.file)?.contains(OFlags::APPEND);
        match self.offset {
            _ if appends => Ok(self.target.metadata().len()),
            AT_POSITION => fs::tell(&self.target.file),
            offset => Ok(offset),
        }
    }

    /// Writes up to `length` bytes that `fill` supplies piece by piece, and returns how many.
    fn run(&self, length: u64, fill: &mut dyn FnMut(&mut [u8]) -> Result<usize>) -> Result<u64> {
        if length == 0 {
            return Ok(0);
        }
        let length = length.min(MAX_BYTES).min(room_below_limit(self.call, self.start_offset()?)?);
        let mut meter = self.call.guard.meter(&self.target.path, length, self.call)?;
        // Aligned, for files opened with O_DIRECT.
        let size = CHUNK.min(length as usize);
        let mut storage = vec![0; size + PAGE];
        let skip = storage.as_ptr().align_offset(PAGE);
        let buffer = &mut storage[skip..skip + size];
        let mut hasher = Sha256::default();
        let mut total = 0;

        let mut filled = fill(buffer)?;
        self.call.check_waiting()?;
        let is_whole = filled < size || length == size as u64;
        meter.begin(
            is_whole
                .then(|| Written { sha256: Sha256::of(&buffer[..filled]), bytes: filled as u64 }),
        )?;
        let outcome = loop {
            let at = if self.offset == AT_POSITION { AT_POSITION } else { self.offset + total };
            let count = match self.call.as_caller(|| {
                io::pwritev2(&self.target.file, &[IoSlice::new(&buffer[..filled])], at, self.flags)
            }) {
                Ok(count) => count,
                Err(errno) => break if total == 0 { Err(errno) } else { Ok(total) },
            };
            hasher.update(&buffer[..count]);
            total += count as u64;
            let left = size.min((length - total) as usize);
            filled =
                if count == size && left > 0 { fill(&mut buffer[..left]).unwrap_or(0) } else { 0 };
            if filled == 0 {
                break Ok(total);
            }
        };
        meter.end(Written { sha256: hasher.finish(), bytes: total });
        outcome
    }
}

/// The `write` family. `spans` reads the list of buffers, which is not needed for a pipe.
pub fn from_memory(
    call: &Call<'_>,
    spans: fn(&Call<'_>) -> Result<Spans>,
    offset: u64,
    flags: u32,
) -> Result<Reply> {
    let Some(target) = metered(call, call.int(0))? else { return Ok(Reply::Continue) };
    if (offset as i64) < -1 {
        return Err(Errno::INVAL);
    }
    let mut spans = spans(call)?;
    spans.reverse();
    let length = spans.iter().fold(0u64, |sum, (_, length)| sum.saturating_add(*length));
    let transfer =
        Transfer { call, target: &target, offset, flags: ReadWriteFlags::from_bits_retain(flags) };
    let written = transfer.run(length, &mut |buffer| {
        let mut filled = 0;
        while filled < buffer.len()
            && let Some((address, length)) = spans.pop()
        {
            let count = (buffer.len() - filled).min(length as usize);
            call.caller.read_into(address, &mut buffer[filled..filled + count])?;
            filled += count;
            if length > count as u64 {
                spans.push((address.wrapping_add(count as u64), length - count as u64));
            }
        }
        Ok(filled)
    });
    written.map(|count| Reply::Value(count as i64))
}

pub fn one_buffer(call: &Call<'_>) -> Result<Spans> {
    Ok(vec![(call.args[1], call.args[2])])
}

pub fn buffers(call: &Call<'_>) -> Result<Spans> {
    call.caller.read_spans(call.args[1], call.args[2])
}

/// `pwrite64` and `pwritev`, for which -1 is no offset.
pub fn given_offset(call: &Call<'_>) -> Result<u64> {
    if (call.args[3] as i64) < 0 { Err(Errno::INVAL) } else { Ok(call.args[3]) }
}

/// One side of a copy between descriptors.
pub struct Side {
    pub descriptor: i32,
    /// The address of the offset to use, or 0 for the file's own position.
    pub offset_at: u64,
}

/// `sendfile`, `splice` and `copy_file_range`. `flags` are those of `splice`.
pub fn from_file(call: &Call<'_>, from: Side, to: Side, length: u64, flags: u32) -> Result<Reply> {
    let Some(target) = metered(call, to.descriptor)? else { return Ok(Reply::Continue) };
    let source = call.caller.descriptor(call.context, from.descriptor)?;
    let offset_at = |address| match address {
        0 => Ok(None),
        _ => call.caller.read_words(address).and_then(|[offset]| {
            if (offset as i64) < 0 { Err(Errno::INVAL) } else { Ok(Some(offset)) }
        }),
    };
    let read_offset = offset_at(from.offset_at)?;
    let write_offset = offset_at(to.offset_at)?;
    let transfer = Transfer {
        call,
        target: &target,
        offset: write_offset.unwrap_or(AT_POSITION),
        flags: ReadWriteFlags::empty(),
    };
    let stat = fs::fstat(&source)?;
    let count = match FileType::from_raw_mode(stat.st_mode) {
        // The kernel refuses these too, and callers then read and write.
        _ if fs::fcntl_getfl(&target.file)?.contains(OFlags::APPEND) => return Err(Errno::INVAL),
        FileType::Fifo if read_offset.is_some() => return Err(Errno::SPIPE),
        FileType::Fifo => {
            let ready = wait_for_bytes(call, &source, flags)?;
            transfer.run(length.min(ready), &mut |buffer| {
                call.may_block(|| io::read(&source, buffer))
            })?
        }
        // Files in /proc have content but no size.
        FileType::RegularFile if fs::fstatfs(&source)?.f_type != fs::PROC_SUPER_MAGIC => {
            let start = read_offset.map_or_else(|| fs::tell(&source), Ok)?;
            let mut at = start;
            let length = length.min((stat.st_size as u64).saturating_sub(start));
            let count = transfer.run(length, &mut |buffer| {
                io::pread(&source, buffer, at).inspect(|count| at += *count as u64)
            })?;
            if read_offset.is_none() {
                fs::seek(&source, SeekFrom::Start(start + count))?;
            }
            count
        }
        _ => return Err(Errno::INVAL),
    };
    for (address, offset) in [(from.offset_at, read_offset), (to.offset_at, write_offset)] {
        if let Some(offset) = offset {
            call.caller.write(address, &(offset + count).to_ne_bytes())?;
        }
    }
    Ok(Reply::Value(count as i64))
}

fn wait_for_bytes(call: &Call<'_>, pipe: &OwnedFd, flags: u32) -> Result<u64> {
    use rustix::event::{PollFd, PollFlags, Timespec, poll};
    let is_nonblocking =
        flags & libc::SPLICE_F_NONBLOCK != 0 || fs::fcntl_getfl(pipe)?.contains(OFlags::NONBLOCK);
    let timeout = if is_nonblocking { Some(Timespec::default()) } else { None };
    match call.may_block(|| poll(&mut [PollFd::new(pipe, PollFlags::IN)], timeout.as_ref()))? {
        0 => Err(Errno::AGAIN),
        _ => io::ioctl_fionread(pipe),
    }
}

/// Spends a token on a call that takes no bytes from the caller. `written` tells what it put there.
fn meter_whole(
    call: &Call<'_>,
    target: &Pinned,
    length: u64,
    perform: impl FnOnce() -> Result<()>,
    written: impl FnOnce() -> Option<Written>,
) -> Result<Reply> {
    let mut meter = call.guard.meter(&target.path, length, call)?;
    call.check_waiting()?;
    meter.begin(None)?;
    let outcome = call.as_caller(perform);
    meter.end(
        outcome
            .ok()
            .and_then(|()| written())
            .unwrap_or_else(|| Written { sha256: Sha256::of(&[]), bytes: 0 }),
    );
    outcome.map(|()| Reply::Value(0))
}

pub fn allocate(call: &Call<'_>) -> Result<Reply> {
    let Some(target) = metered(call, call.int(0))? else { return Ok(Reply::Continue) };
    let mode = FallocateFlags::from_bits_retain(call.bits(1));
    let offset = call.args[2];
    let length = call.args[3];
    if (offset as i64) < 0 || length as i64 <= 0 {
        return Err(Errno::INVAL);
    }
    if !mode.contains(FallocateFlags::KEEP_SIZE) {
        room_below_limit(call, offset + length - 1)?;
    }
    meter_whole(
        call,
        &target,
        length,
        || fs::fallocate(&target.file, mode, offset, length),
        || None,
    )
}

/// `FICLONE`, or `FICLONERANGE` with its argument read as words.
pub fn clone_range(call: &Call<'_>, [source, from, length, to]: [u64; 4]) -> Result<Reply> {
    let Some(target) = metered(call, call.int(0))? else { return Ok(Reply::Continue) };
    // `cp` tries this first everywhere. Where it cannot work, it must not cost a token.
    let sharing = [libc::BTRFS_SUPER_MAGIC, libc::XFS_SUPER_MAGIC, BCACHEFS_MAGIC, ZFS_MAGIC];
    if !sharing.contains(&fs::fstatfs(&target.file)?.f_type) {
        return Err(Errno::OPNOTSUPP);
    }
    let source = call.caller.descriptor(call.context, source as i32)?;
    let mut range = [0; 32];
    range.copy_from_slice(
        [source.as_raw_fd() as u64, from, length, to].map(u64::to_ne_bytes).as_flattened(),
    );
    let length = if length == 0 {
        (fs::fstat(&source)?.st_size as u64).saturating_sub(from)
    } else {
        length
    };
    let perform =
        || reins_sys::file::set(target.file.as_fd(), &Setting::CloneRange(range)).map(drop);
    meter_whole(call, &target, length, perform, || {
        let mut hasher = Sha256::default();
        let mut bytes = 0;
        let mut buffer = vec![0; CHUNK];
        while let count @ 1.. =
            io::pread(&source, &mut buffer[..CHUNK.min((length - bytes) as usize)], from + bytes)
                .ok()?
        {
            hasher.update(&buffer[..count]);
            bytes += count as u64;
        }
        Some(Written { sha256: hasher.finish(), bytes })
    })
}

/// `FICLONE`
pub fn clone_file(call: &Call<'_>) -> Result<Reply> {
    match crate::masks::clone_file(call)? {
        Some(reply) => Ok(reply),
        None if call.context.traps.writes => clone_range(call, [call.args[2], 0, 0, 0]),
        None => Ok(Reply::Continue),
    }
}
