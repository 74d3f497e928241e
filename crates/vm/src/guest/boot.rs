//! The first steps, in the initramfs: drivers, ports and the clock.

use std::ffi::CString;
use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::time::{Duration, Instant, SystemTime};

use rustix::mount::MountFlags;
use rustix::time::{ClockId, clock_settime};

use super::places::MODULES;
use crate::attempt::Attempt;

const DEVICE_TIMEOUT: Duration = Duration::from_secs(120);
const POLL_INTERVAL: Duration = Duration::from_millis(10);

pub fn start_devices() -> io::Result<()> {
    mount("devtmpfs", "devtmpfs", "/dev", "")?;
    mount("proc", "proc", "/proc", "")?;
    mount("sysfs", "sysfs", "/sys", "")?;
    let entries = fs::read_dir(MODULES).into_iter().flatten().flatten();
    let mut modules = Vec::from_iter(entries.map(|entry| entry.path()));
    modules.sort();
    for module in modules {
        let loaded = rustix::system::init_module(&fs::read(&module)?, c"");
        loaded.attempt(format_args!("load {}", module.display()))?;
    }
    Ok(())
}

/// Opens a virtio port, which appears a little after its driver has been loaded.
pub fn open_port(name: &str) -> io::Result<File> {
    let find = || {
        let mut ports = fs::read_dir("/sys/class/virtio-ports").ok()?.flatten();
        let port = ports.find(|port| {
            fs::read_to_string(port.path().join("name")).is_ok_and(|found| found.trim() == name)
        })?;
        File::options().read(true).write(true).open(Path::new("/dev").join(port.file_name())).ok()
    };
    wait_for(name, find)
}

pub fn wait_for<T>(what: &str, find: impl Fn() -> Option<T>) -> io::Result<T> {
    let began = Instant::now();
    while began.elapsed() < DEVICE_TIMEOUT {
        if let Some(found) = find() {
            return Ok(found);
        }
        std::thread::sleep(POLL_INTERVAL);
    }
    Err(io::Error::other(format!("{what} did not appear")))
}

/// The emulated clock chip counts whole seconds, so new files would seem to be from the future.
pub fn set_clock(now: SystemTime) -> io::Result<()> {
    let since_epoch = now.duration_since(SystemTime::UNIX_EPOCH).map_err(io::Error::other)?;
    Ok(clock_settime(ClockId::Realtime, since_epoch.try_into().map_err(io::Error::other)?)?)
}

pub fn mount(kind: &str, source: &str, place: impl AsRef<Path>, options: &str) -> io::Result<()> {
    let place = place.as_ref();
    let options = CString::new(options)?;
    fs::create_dir_all(place)
        .and_then(|()| {
            Ok(rustix::mount::mount(source, place, kind, MountFlags::empty(), &*options)?)
        })
        .attempt(format_args!("mount {source} on {}", place.display()))
}
