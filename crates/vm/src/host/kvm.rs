//! Whether a guest can boot on KVM. On some nested hosts its device opens, and then nothing runs.

use std::fs;
use std::io::{self, Seek};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use reins_sys::LogError;

use super::home::Home;
use super::parts::system_qemu;
use crate::plan::Acceleration;
use crate::runner::qemu;

/// KVM takes about a second, and emulation three.
const TRIAL_TIMEOUT: Duration = Duration::from_secs(8);
const POLL_INTERVAL: Duration = Duration::from_millis(20);
/// With no root file system, this is how a kernel's boot ends.
const END_OF_BOOT: &str = "Unable to mount root fs";
const BOOT_ID: &str = "/proc/sys/kernel/random/boot_id";
const DOES_NOT_BOOT: &str = "a guest does not boot on this machine's KVM";

impl Home {
    /// Why KVM cannot be used, if it cannot. This may boot `kernel` to find out.
    pub fn kvm_obstacle(&self, kernel: &Path) -> Option<&'static str> {
        if Acceleration::obstacle().is_none() && self.kvm_trial().is_none() {
            let does_boot = boots(qemu::trial(&system_qemu()?, kernel), TRIAL_TIMEOUT);
            let does_boot = does_boot.log_error("try KVM")?;
            fs::write(self.kvm_trial_file(), trial_record(does_boot)).log_error("note KVM's trial");
            return (!does_boot).then_some(DOES_NOT_BOOT);
        }
        self.known_kvm_obstacle()
    }

    /// The same, as far as it is known without booting anything.
    pub fn known_kvm_obstacle(&self) -> Option<&'static str> {
        Acceleration::obstacle().or((self.kvm_trial() == Some(false)).then_some(DOES_NOT_BOOT))
    }

    /// Whether the trial booted, if there has been one since the host itself did.
    fn kvm_trial(&self) -> Option<bool> {
        let record = fs::read_to_string(self.kvm_trial_file()).ok()?;
        [true, false].into_iter().find(|does_boot| record == trial_record(*does_boot))
    }

    pub(super) fn forget_kvm_trial(&self) {
        if self.kvm_trial_file().exists() {
            fs::remove_file(self.kvm_trial_file()).log_error("forget KVM's trial");
        }
    }

    /// Only a cache: any other content leads to a new trial.
    fn kvm_trial_file(&self) -> PathBuf {
        self.0.join("kvm-trial")
    }
}

fn trial_record(does_boot: bool) -> String {
    format!("{does_boot} {}", fs::read_to_string(BOOT_ID).unwrap_or_default())
}

fn boots(mut trial: Command, timeout: Duration) -> io::Result<bool> {
    let mut console = tempfile::tempfile()?;
    trial.stdin(Stdio::null()).stdout(console.try_clone()?).stderr(Stdio::null());
    let mut qemu = trial.spawn()?;
    let began = Instant::now();
    while qemu.try_wait()?.is_none() && began.elapsed() < timeout {
        std::thread::sleep(POLL_INTERVAL);
    }
    qemu.kill()?;
    qemu.wait()?;
    console.rewind()?;
    let mut output = Vec::new();
    io::copy(&mut console, &mut output)?;
    Ok(String::from_utf8_lossy(&output).contains(END_OF_BOOT))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_kernel_that_reaches_the_end_of_its_boot_passes() {
        for (script, seconds, expected) in [
            ("echo 'Kernel panic - not syncing: VFS: Unable to mount root fs'", 60.0, true),
            ("echo 'Kernel panic - not syncing: Fatal exception'", 60.0, false),
            ("exit 1", 60.0, false),
            ("exec sleep 600", 0.1, false),
        ] {
            let mut trial = Command::new("sh");
            trial.args(["-c", script]);
            assert_eq!(
                boots(trial, Duration::from_secs_f64(seconds)).unwrap(),
                expected,
                "{script}"
            );
        }
    }
}
