//! Caps on a whole run's processes, memory and time.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use reins_policy::Size;
use rustix::process::{Pid, Resource, Rlimit, Signal, prlimit};

use crate::run::warden::Warden;

/// How long a command has to end by itself once its time is up.
const GRACE: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Default)]
pub struct Caps {
    pub processes: Option<u32>,
    pub memory: Option<Size>,
    pub time: Option<Duration>,
}

/// A cgroup that is removed when this is dropped.
pub struct Group(PathBuf);

impl Group {
    /// A cgroup that has processes cannot have limited children, so the new one is a sibling.
    fn new(name: &str) -> io::Result<Self> {
        let own = fs::read_to_string("/proc/self/cgroup")?;
        let own = Path::new(
            own.lines()
                .find_map(|line| line.strip_prefix("0::/"))
                .ok_or(io::ErrorKind::Unsupported)?,
        );
        let folder = Path::new("/sys/fs/cgroup")
            .join(own.parent().unwrap_or(own))
            .join(format!("reins-{name}"));
        fs::create_dir(&folder).map(|()| Self(folder))
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        let _ = fs::remove_dir(&self.0);
    }
}

impl Caps {
    /// Applies them to the command before its first instruction, and says by what means.
    pub fn apply(
        self,
        run: &str,
        command: i32,
        notices: &mut Vec<String>,
    ) -> io::Result<Option<Group>> {
        if self.processes.is_none() && self.memory.is_none() {
            return Ok(None);
        }
        if let Ok(group) = self.in_cgroup(run, command) {
            notices.push(format!("caps hold for the whole run, through {}", group.0.display()));
            return Ok(Some(group));
        }
        let limit = |resource, most| {
            prlimit(
                Pid::from_raw(command),
                resource,
                Rlimit { current: Some(most), maximum: Some(most) },
            )
        };
        if let Some(memory) = self.memory {
            limit(Resource::Data, memory.0)?;
            notices.push(
                "no cgroup is delegated to you, so --max-memory holds for each process alone"
                    .into(),
            );
        }
        if let Some(processes) = self.processes {
            limit(Resource::Nproc, users_threads() + u64::from(processes))?;
            notices.push("no cgroup is delegated to you, so --max-processes counts all that you start from now on, and does not bind root".into());
        }
        Ok(None)
    }

    /// Whether both caps could hold for a whole run.
    pub fn has_cgroup() -> bool {
        let group = Group::new(&format!("probe-{}", std::process::id()));
        group.is_ok_and(|group| {
            ["pids.max", "memory.max"].iter().all(|name| group.0.join(name).exists())
        })
    }

    fn in_cgroup(self, run: &str, command: i32) -> io::Result<Group> {
        let group = Group::new(run)?;
        let set = |name: &str, value: u64| {
            io::Write::write_all(
                &mut fs::File::options().write(true).open(group.0.join(name))?,
                value.to_string().as_bytes(),
            )
        };
        self.processes.map_or(Ok(()), |most| set("pids.max", most.into()))?;
        self.memory.map_or(Ok(()), |most| {
            set("memory.max", most.0).inspect(|()| drop(set("memory.swap.max", 0)))
        })?;
        set("cgroup.procs", command as u64).map(|()| group)
    }

    pub fn keep_time(self, warden: &std::sync::Arc<Warden>) -> io::Result<()> {
        let Some(time) = self.time else { return Ok(()) };
        warden.spawn("time", move |warden| {
            std::thread::sleep(time);
            warden.announce(&format!("the run has had its {} s of --max-time", time.as_secs_f64()));
            warden.tree.signal(Signal::TERM);
            std::thread::sleep(GRACE);
            warden.tree.signal(Signal::KILL);
        })
    }
}

fn users_threads() -> u64 {
    use std::os::unix::fs::MetadataExt;
    let tasks = fs::read_dir("/proc")
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(|entry| entry.path().join("task").metadata().ok());
    tasks
        .filter(|task| task.uid() == rustix::process::getuid().as_raw())
        .map(|task| task.nlink().saturating_sub(2))
        .sum()
}
