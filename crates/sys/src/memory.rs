//! The memory of another process, and of this one.

use rustix::io::Result;

use crate::checked;

fn span(address: u64, length: usize) -> libc::iovec {
    libc::iovec { iov_base: address as *mut libc::c_void, iov_len: length }
}

/// Copies from the thread's memory, stopping at the first page that it cannot read.
pub fn read(tid: i32, address: u64, buffer: &mut [u8]) -> Result<usize> {
    let local = span(buffer.as_mut_ptr() as u64, buffer.len());
    let remote = span(address, buffer.len());
    // SAFETY: the kernel writes only within `buffer`, and checks the remote range itself.
    checked(unsafe { libc::process_vm_readv(tid, &local, 1, &remote, 1, 0) })
        .map(|count| count as usize)
}

/// Copies into the memory of a thread of another process.
pub fn write(tid: i32, address: u64, bytes: &[u8]) -> Result<usize> {
    if std::path::Path::new(&format!("/proc/self/task/{tid}")).exists() {
        return Err(rustix::io::Errno::PERM);
    }
    let local = span(bytes.as_ptr() as u64, bytes.len());
    let remote = span(address, bytes.len());
    // SAFETY: the kernel only reads `bytes`, and the memory that it changes is not this process's.
    checked(unsafe { libc::process_vm_writev(tid, &local, 1, &remote, 1, 0) })
        .map(|count| count as usize)
}

/// Returns this process's freed memory to the kernel. glibc would keep it, and musl does so itself.
pub fn release_unused() {
    // SAFETY: the call takes the allocator's own locks, and touches only memory that is free.
    #[cfg(target_env = "gnu")]
    unsafe {
        libc::malloc_trim(0);
    }
}
