//! What the host hands to the runner.

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::fd::RawFd;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::messages::Setup;

/// How the guest's instructions are run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Acceleration {
    /// By the processor.
    Kvm,
    /// By QEMU, many times more slowly.
    Emulation,
}

impl Acceleration {
    /// KVM's device.
    pub const DEVICE: &str = "/dev/kvm";

    /// Why KVM cannot be used, if it cannot.
    pub fn obstacle() -> Option<&'static str> {
        match File::options().read(true).write(true).open(Self::DEVICE).map_err(|e| e.kind()) {
            Ok(_) => None,
            Err(io::ErrorKind::PermissionDenied) => Some("you may not open /dev/kvm"),
            Err(_) => Some("this machine has no KVM"),
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Plan {
    pub qemu: PathBuf,
    pub virtiofsd: PathBuf,
    pub acceleration: Acceleration,
    pub memory: u64,
    pub command: Vec<OsString>,
    pub descriptors: Descriptors,
    pub setup: Setup,
}

/// What the runner inherits.
#[derive(Serialize, Deserialize)]
pub struct Descriptors {
    pub kernel: RawFd,
    pub initramfs: RawFd,
    pub disk: RawFd,
    /// The disk of a container image.
    pub image: Option<RawFd>,
    pub reports: RawFd,
    /// In the order of [`Share::ALL`].
    pub shares: [ShareSocket; 2],
    pub shells: Option<RawFd>,
}

#[derive(Serialize, Deserialize)]
pub struct ShareSocket {
    pub listener: RawFd,
    pub client: RawFd,
}
