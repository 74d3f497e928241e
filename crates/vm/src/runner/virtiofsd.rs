//! virtiofsd's command line. It shares `/` and confines nothing: the supervisor judges its calls.

use std::io;
use std::os::fd::RawFd;
use std::path::Path;
use std::process::{Command, Stdio};

use reins_sys::seccomp::Instruction;

use crate::attempt::Attempt;
use crate::filter;
use crate::messages::Share;

/// A call that waits for an answer holds one of these, and the others go on.
const THREADS: &str = "--thread-pool-size=16";
const NO_CAPABILITIES: &str =
    "modcaps=-chown:-dac_override:-fowner:-fsetid:-setgid:-setuid:-mknod:-setfcap";
/// The overlay cannot see into submounts. Only versions that announce them by default have this.
const NO_SUBMOUNTS: &str = "--no-announce-submounts";

#[derive(Clone, Copy)]
pub enum Generation {
    /// The C program that came with QEMU until 7.2.
    Bundled,
    /// The crate `virtiofsd`.
    Standalone { announces_submounts: bool },
}

impl Generation {
    pub fn of(program: &Path) -> io::Result<Self> {
        let output = Command::new(program).arg("--help").stdin(Stdio::null()).output();
        let help = output.attempt(format_args!("run {}", program.display()))?.stdout;
        let help = String::from_utf8_lossy(&help);
        if !help.contains("--shared-dir") {
            return Ok(Self::Bundled);
        }
        Ok(Self::Standalone { announces_submounts: help.contains(NO_SUBMOUNTS) })
    }

    pub fn command(self, program: &Path, share: Share, listener: RawFd) -> Command {
        let cache = match share {
            Share::System => "always",
            Share::Live => "auto",
        };
        let mut command = Command::new(program);
        command.arg(format!("--fd={listener}")).args([THREADS, "--rlimit-nofile=0"]);
        command.stdout(Stdio::null());
        match self {
            Self::Bundled => {
                let options = format!("source=/,sandbox=chroot,log_level=err,cache={cache}");
                command.args(["-o", &options, "-o", NO_CAPABILITIES]);
            }
            Self::Standalone { announces_submounts } => {
                command.args(["--shared-dir=/", "--sandbox=none", "--seccomp=none"]);
                command.args(["--inode-file-handles=never", "--log-level=error"]);
                command.arg(format!("--cache={cache}"));
                if announces_submounts {
                    command.arg(NO_SUBMOUNTS);
                }
            }
        }
        command
    }
}

/// Lets virtiofsd run as a plain user. The calls that take root do nothing and seem to succeed, so
/// whatever any user of the guest creates belongs to the host's user.
pub fn filters() -> [Vec<Instruction>; 2] {
    let feigned = [
        libc::SYS_chroot,
        libc::SYS_capset,
        libc::SYS_setgroups,
        libc::SYS_setresuid,
        libc::SYS_setresgid,
        libc::SYS_fchownat,
    ];
    // The supervisor cannot hand over the O_PATH descriptors that it asks `openat2` for.
    let hidden = (libc::SYS_openat2, libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32);
    let feigned = feigned.map(|number| (number, libc::SECCOMP_RET_ERRNO));
    // The bundled one has no option to go without its own filter, which kills it as a plain user.
    [filter::compile(feigned.into_iter().chain([hidden])), filter::feign_later_filters()]
}
