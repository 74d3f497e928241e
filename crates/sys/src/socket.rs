//! Socket calls that take an address as the bytes another process gave.

use std::os::fd::{AsRawFd, BorrowedFd};

use rustix::io::Result;

use crate::checked;

/// Connects to a raw `sockaddr`.
pub fn connect(socket: BorrowedFd<'_>, address: &[u8]) -> Result<i64> {
    // SAFETY: the kernel copies `address`, within its length, whatever its alignment.
    checked(unsafe {
        libc::connect(socket.as_raw_fd(), address.as_ptr().cast(), address.len() as u32)
    })
}

/// Binds to a raw `sockaddr`.
pub fn bind(socket: BorrowedFd<'_>, address: &[u8]) -> Result<i64> {
    // SAFETY: the kernel copies `address`, within its length, whatever its alignment.
    checked(unsafe {
        libc::bind(socket.as_raw_fd(), address.as_ptr().cast(), address.len() as u32)
    })
}

/// Sends one message. `address` and `control` are raw, and may be empty.
pub fn send(
    socket: BorrowedFd<'_>,
    address: &[u8],
    data: &[u8],
    control: &[u8],
    flags: i32,
) -> Result<i64> {
    let pointer = |bytes: &[u8]| match bytes {
        [] => std::ptr::null_mut(),
        _ => bytes.as_ptr().cast_mut().cast(),
    };
    let mut data = libc::iovec { iov_base: pointer(data), iov_len: data.len() };
    // SAFETY: all zeroes is a valid `msghdr`.
    let mut message: libc::msghdr = unsafe { std::mem::zeroed() };
    (message.msg_name, message.msg_namelen) = (pointer(address), address.len() as u32);
    (message.msg_iov, message.msg_iovlen) = (&mut data, 1);
    (message.msg_control, message.msg_controllen) = (pointer(control), control.len() as _);
    // With MSG_ZEROCOPY the kernel would go on reading `data` after the call.
    let flags = flags & !libc::MSG_ZEROCOPY;
    // SAFETY: the kernel only reads the three buffers, within their lengths, during the call.
    checked(unsafe { libc::sendmsg(socket.as_raw_fd(), &message, flags) })
}
