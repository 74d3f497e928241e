//! Limits on a whole run's processes, memory and time.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use reins_policy::Size;
use reins_sys::LogError;
use rustix::process::{Pid, Resource, Rlimit, prlimit};

use crate::support::Limits;

/// Whether this user can make a cgroup, in which the limits hold for a whole run.
pub fn has_cgroup() -> bool {
    let Ok(cgroup) = Cgroup::new(&format!("probe-{}", std::process::id())) else { return false };
    ["pids.max", "memory.max"].iter().all(|name| cgroup.folder.join(name).exists())
}

impl Limits {
    /// Applies them to the command before its first instruction, and says by what means.
    pub(crate) fn apply(
        self,
        run: &str,
        command: i32,
        warnings: &mut Vec<String>,
    ) -> io::Result<Option<Cgroup>> {
        if self.processes.is_none() && self.memory.is_none() {
            return Ok(None);
        }
        let cgroup = self.apply_by_cgroup(run, command).log_error("use a cgroup");
        match &cgroup {
            Some(Cgroup { folder }) => {
                warnings.push(format!("caps hold for the whole run, through {}", folder.display()));
            }
            None => self.apply_by_rlimit(command, warnings)?,
        }
        Ok(cgroup)
    }

    fn apply_by_cgroup(self, run: &str, command: i32) -> io::Result<Cgroup> {
        let cgroup = Cgroup::new(run)?;
        if let Some(processes) = self.processes {
            cgroup.set("pids.max", processes.into())?;
        }
        if let Some(Size(bytes)) = self.memory {
            cgroup.set("memory.max", bytes)?;
            // The file is missing where swap is not accounted for.
            cgroup.set("memory.swap.max", 0).log_error("limit swap");
        }
        cgroup.set("cgroup.procs", command as u64)?;
        Ok(cgroup)
    }

    fn apply_by_rlimit(self, command: i32, warnings: &mut Vec<String>) -> io::Result<()> {
        const WHY: &str = "no cgroup is delegated to you";
        let set = |resource, limit| {
            let limit = Rlimit { current: Some(limit), maximum: Some(limit) };
            prlimit(Pid::from_raw(command), resource, limit)
        };
        if let Some(Size(bytes)) = self.memory {
            set(Resource::Data, bytes)?;
            warnings.push(format!("{WHY}, so --max-memory holds for each process alone"));
        }
        if let Some(processes) = self.processes {
            set(Resource::Nproc, threads_of_this_user() + u64::from(processes))?;
            warnings.push(format!(
                "{WHY}, so --max-processes counts all that you start from now on, and does not bind root"
            ));
        }
        Ok(())
    }
}

/// A cgroup that is removed when this is dropped.
pub(crate) struct Cgroup {
    folder: PathBuf,
}

impl Cgroup {
    /// A cgroup that has processes cannot have limited children, so the new one is a sibling.
    fn new(name: &str) -> io::Result<Self> {
        let memberships = procfs::process::Process::myself().and_then(|own| own.cgroups());
        let mut memberships = memberships.map_err(io::Error::other)?.into_iter();
        let unified = memberships.find(|cgroup| cgroup.hierarchy == 0);
        let own = unified.ok_or(io::ErrorKind::Unsupported)?.pathname;
        let own = Path::new(own.trim_start_matches('/'));
        let parent = Path::new("/sys/fs/cgroup").join(own.parent().unwrap_or(own));
        let folder = parent.join(format!("reins-{name}"));
        fs::create_dir(&folder)?;
        Ok(Self { folder })
    }

    fn set(&self, name: &str, value: u64) -> io::Result<()> {
        let mut file = fs::File::options().write(true).open(self.folder.join(name))?;
        file.write_all(value.to_string().as_bytes())
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        fs::remove_dir(&self.folder).log_error("remove the run's cgroup");
    }
}

/// What `RLIMIT_NPROC` counts already.
fn threads_of_this_user() -> u64 {
    let user = rustix::process::getuid().as_raw();
    let processes = procfs::process::all_processes().into_iter().flatten().flatten();
    let own = processes.filter(|process| process.uid().is_ok_and(|uid| uid == user));
    own.flat_map(|process| process.stat()).map(|stat| stat.num_threads as u64).sum()
}
