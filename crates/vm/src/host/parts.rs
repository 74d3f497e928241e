//! Finding the programs and the kernel that a guest needs, and saying how to get those that are missing.

use std::env::consts::ARCH;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{fs, io};

use rustix::fs::Access;
use serde::{Deserialize, Serialize};

use super::kernel::Kernel;
use crate::attempt::Attempt;

const PACKAGES: &str = include_str!("../../data/packages.txt");
const SYSTEM_FOLDERS: [&str; 5] = ["/usr/bin", "/usr/sbin", "/bin", "/sbin", "/usr/local/bin"];
/// Where distributions put the current virtiofsd, and then the one that came with QEMU until 7.2.
const VIRTIOFSD_FOLDERS: [&str; 3] = ["/usr/libexec", "/usr/lib", "/usr/lib/qemu"];

/// All that a guest needs.
#[derive(Clone, Debug)]
pub struct Parts {
    /// QEMU's program for this architecture.
    pub qemu: PathBuf,
    /// Either virtiofsd.
    pub virtiofsd: PathBuf,
    /// The program that formats a disk.
    pub mke2fs: PathBuf,
    /// The guest's kernel.
    pub kernel: Kernel,
}

/// Which of the [`Parts`] this machine has.
#[derive(Debug)]
pub struct Survey {
    /// See [`Parts::qemu`].
    pub qemu: Option<PathBuf>,
    /// See [`Parts::virtiofsd`].
    pub virtiofsd: Option<PathBuf>,
    /// See [`Parts::mke2fs`].
    pub mke2fs: Option<PathBuf>,
    /// See [`Parts::kernel`].
    pub kernel: Option<Kernel>,
    /// What is wrong with a part that is there, or that the user named.
    faults: Vec<String>,
    missing: Vec<Part>,
}

#[derive(Clone, Copy, Debug)]
enum Part {
    Qemu,
    Virtiofsd,
    Kernel,
    Mke2fs,
}

impl Part {
    fn name(self) -> &'static str {
        match self {
            Self::Qemu => "QEMU",
            Self::Virtiofsd => "virtiofsd",
            Self::Kernel => "a kernel with its modules",
            Self::Mke2fs => "mke2fs",
        }
    }

    /// Its cell in packages.txt.
    fn column(self) -> usize {
        let offset = usize::from(ARCH == "aarch64");
        match self {
            Self::Qemu => 2 + offset,
            Self::Virtiofsd => 4,
            Self::Kernel => 5 + offset,
            Self::Mke2fs => 7,
        }
    }
}

impl Survey {
    /// Looks, and runs nothing.
    pub fn take(choice: &Choice) -> Self {
        let mut survey = Self {
            qemu: on_path(&format!("qemu-system-{ARCH}"), &SYSTEM_FOLDERS),
            virtiofsd: None,
            mke2fs: system_program("mke2fs"),
            kernel: None,
            faults: Vec::new(),
            missing: Vec::new(),
        };
        if survey.qemu.is_none() {
            survey.missing.push(Part::Qemu);
        }
        survey.find_virtiofsd(choice.virtiofsd.as_deref());
        match choice.kernel.as_deref().map(Kernel::at).or_else(Kernel::installed) {
            Some(Ok(kernel)) => survey.kernel = Some(kernel),
            Some(Err(fault)) => survey.faults.push(fault.to_string()),
            None => survey.missing.push(Part::Kernel),
        }
        if survey.mke2fs.is_none() {
            survey.missing.push(Part::Mke2fs);
        }
        survey
    }

    fn find_virtiofsd(&mut self, chosen: Option<&Path>) {
        match chosen {
            Some(path) if is_program(path) => self.virtiofsd = Some(path.to_owned()),
            Some(path) => self.faults.push(format!("{} is not a program", path.display())),
            None => {
                self.virtiofsd = on_path("virtiofsd", &VIRTIOFSD_FOLDERS);
                if self.virtiofsd.is_none() {
                    self.missing.push(Part::Virtiofsd);
                }
            }
        }
    }

    /// What stands in the way of a guest, and what to do about it.
    pub fn remedy(&self) -> Option<String> {
        let mut sentences = self.faults.clone();
        if !self.missing.is_empty() {
            let names = Vec::from_iter(self.missing.iter().map(|part| part.name())).join(", ");
            let system = fs::read_to_string("/etc/os-release").unwrap_or_default();
            sentences.push(match install_command(&system, &self.missing) {
                Some(command) => format!("--vm needs {names}; run: {command}"),
                None => format!("--vm needs {names}; install them with your package manager"),
            });
        }
        if sentences.is_empty() { None } else { Some(sentences.join("; also, ")) }
    }

    pub(super) fn into_parts(self) -> io::Result<Parts> {
        let remedy = self.remedy().unwrap_or_default();
        match (self.qemu, self.virtiofsd, self.mke2fs, self.kernel) {
            (Some(qemu), Some(virtiofsd), Some(mke2fs), Some(kernel)) => {
                Ok(Parts { qemu, virtiofsd, mke2fs, kernel })
            }
            _ => Err(io::Error::other(remedy)),
        }
    }
}

/// For a program that runs unsupervised, and so must not come from a folder that a run can change.
pub fn system_program(name: &str) -> Option<PathBuf> {
    SYSTEM_FOLDERS.iter().map(|folder| Path::new(folder).join(name)).find(|path| is_program(path))
}

/// The system's own QEMU, which may be run unsupervised.
pub fn system_qemu() -> Option<PathBuf> {
    system_program(&format!("qemu-system-{ARCH}"))
}

fn on_path(name: &str, more_folders: &[&str]) -> Option<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let folders = std::env::split_paths(&path).filter(|folder| folder.is_absolute());
    let folders = folders.chain(more_folders.iter().map(PathBuf::from));
    folders.map(|folder| folder.join(name)).find(|path| is_program(path))
}

fn is_program(path: &Path) -> bool {
    path.is_file() && rustix::fs::access(path, Access::EXEC_OK).is_ok()
}

fn install_command(os_release: &str, missing: &[Part]) -> Option<String> {
    let value = |key: &str| {
        let found = os_release.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix('='));
        found.unwrap_or_default().trim().trim_matches(['"', '\''])
    };
    let release = format!("{}-{}", value("ID"), value("VERSION_ID"));
    let mut names = [&*release, value("ID")].into_iter().chain(value("ID_LIKE").split(' '));
    let rows = PACKAGES.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
    let rows = Vec::from_iter(rows.map(|row| Vec::from_iter(row.split(" | "))));
    let row_for = |name| rows.iter().find(|row| row[0].split(' ').any(|system| system == name));
    let row = names.find_map(row_for)?;
    let packages = Vec::from_iter(missing.iter().map(|part| row[part.column()]));
    Some(format!("{} {}", row[1], packages.join(" ")))
}

/// What the user has named, in place of what would be found.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Choice {
    /// A kernel's image.
    pub kernel: Option<PathBuf>,
    /// The virtiofsd program.
    pub virtiofsd: Option<PathBuf>,
}

/// Runs one of the system's tools, and returns its output.
pub fn output_of(command: &mut Command) -> io::Result<Vec<u8>> {
    let name = command.get_program().display().to_string();
    let output = command.stdin(Stdio::null()).output().attempt(format_args!("run {name}"))?;
    if !output.status.success() {
        let complaint = String::from_utf8_lossy(&output.stderr);
        return Err(io::Error::other(format!("{name} failed: {}", complaint.trim())));
    }
    Ok(output.stdout)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_system_gets_its_own_command() {
        let cases = [
            ("ID=debian\nVERSION_ID=\"12\"", Some("sudo apt install qemu-system-common e2fsprogs")),
            ("ID=debian\nVERSION_ID=\"13\"", Some("sudo apt install virtiofsd e2fsprogs")),
            ("ID_LIKE=\"ubuntu debian\"\nID=pop", Some("sudo apt install virtiofsd e2fsprogs")),
            ("ID='fedora'\r\nVERSION_ID=42\r\n", Some("sudo dnf install virtiofsd e2fsprogs")),
            ("ID=manjaro\nID_LIKE=arch", Some("sudo pacman -S virtiofsd e2fsprogs")),
            ("ID=nixos", None),
            ("", None),
        ];
        for (system, expected) in cases {
            let command = install_command(system, &[Part::Virtiofsd, Part::Mke2fs]);
            assert_eq!(command.as_deref(), expected, "{system}");
        }
    }
}
