//! The Unix sockets in a run's folder. The policy keeps every run away from them.

use std::fs::{DirBuilder, File};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};

/// Binds a socket, in a folder that only its owner can enter.
pub fn listen(socket: &Path) -> io::Result<UnixListener> {
    DirBuilder::new().recursive(true).mode(0o700).create(socket.parent().unwrap_or(socket))?;
    with_short_path(socket, UnixListener::bind)
}

/// Connects to one.
pub fn connect(socket: &Path) -> io::Result<UnixStream> {
    with_short_path(socket, UnixStream::connect)
}

/// `sun_path` holds only 108 bytes.
fn with_short_path<T>(socket: &Path, act: impl FnOnce(PathBuf) -> io::Result<T>) -> io::Result<T> {
    let folder = File::open(socket.parent().unwrap_or(socket))?;
    act(reins_sys::file::fd_path(&folder).join(socket.file_name().unwrap_or_default()))
}
