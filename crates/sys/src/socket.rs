//! Socket calls that take an address as the bytes another process gave.

use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};

use rustix::io::Result;

use crate::{checked, new_descriptor};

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
    message.msg_name = pointer(address);
    message.msg_namelen = address.len() as u32;
    message.msg_iov = &mut data;
    message.msg_iovlen = 1;
    message.msg_control = pointer(control);
    message.msg_controllen = control.len() as _;
    // With MSG_ZEROCOPY the kernel would go on reading `data` after the call.
    let flags = flags & !libc::MSG_ZEROCOPY;
    // SAFETY: the kernel only reads the three buffers, within their lengths, during the call.
    checked(unsafe { libc::sendmsg(socket.as_raw_fd(), &message, flags) })
}

/// Makes a socket take only what arrives through the loopback interface (`SO_BINDTODEVICE`).
///
/// From Linux 5.7 anyone may set this once. Changing it afterwards takes `CAP_NET_RAW`.
pub fn bind_to_loopback_device(socket: BorrowedFd<'_>) -> Result<()> {
    let name = b"lo";
    // SAFETY: the kernel copies `name`, within its length.
    checked(unsafe {
        libc::setsockopt(
            socket.as_raw_fd(),
            libc::SOL_SOCKET,
            libc::SO_BINDTODEVICE,
            name.as_ptr().cast(),
            name.len() as u32,
        )
    })
    .map(drop)
}

/// Opens the network namespace that a socket belongs to (`SIOCGSKNS`).
///
/// It takes `CAP_NET_ADMIN` over that namespace, which a user has over those of nested user
/// namespaces that they created.
pub fn network_namespace(socket: BorrowedFd<'_>) -> Result<OwnedFd> {
    const SIOCGSKNS: u32 = 0x894c;
    // SAFETY: the request takes no argument and returns a new descriptor.
    unsafe { new_descriptor(libc::ioctl(socket.as_raw_fd(), SIOCGSKNS as _)) }
}

/// The name of the network interface that a socket is bound to. Empty for none.
pub fn bound_device(socket: BorrowedFd<'_>) -> Result<Vec<u8>> {
    let mut name = [0u8; libc::IFNAMSIZ];
    let mut length = name.len() as libc::socklen_t;
    // SAFETY: the kernel writes at most `length` bytes into `name`.
    checked(unsafe {
        libc::getsockopt(
            socket.as_raw_fd(),
            libc::SOL_SOCKET,
            libc::SO_BINDTODEVICE,
            name.as_mut_ptr().cast(),
            &mut length,
        )
    })?;
    Ok(name.into_iter().take_while(|&byte| byte != 0).collect())
}
