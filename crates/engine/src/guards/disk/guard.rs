//! Polls free space, and stops the writers when the run is to blame.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use reins_model::{Record, text};
use reins_policy::{Size, Zone};
use rustix::process::{Pid, Signal, kill_process};

use super::gauge::{Gauge, Room};
use super::recent_writes::{GrownFile, Growth, RecentWrites};
use crate::decide::{Concern, GuardRequest, Refused, RunContext};
use crate::support::{OrWarn, Shutdown, Watcher, describe, in_background};

const DEFAULT_FLOOR: Room = Room { bytes: 1 << 30, inodes: 10_000 };
const MIN_POLL_INTERVAL: Duration = Duration::from_millis(2);
const MAX_POLL_INTERVAL: Duration = Duration::from_millis(500);

pub struct DiskGuard {
    pub run: Arc<RunContext>,
    /// Where a stage's files really are.
    pub state_folder: PathBuf,
    pub recent_writes: Arc<RecentWrites>,
}

struct Filesystem {
    place: PathBuf,
    device: u64,
    gauge: Mutex<Gauge>,
}

impl Watcher for DiskGuard {
    const NAME: &'static str = "disk-guard";

    fn run(&self, shutdown: &Shutdown) {
        let filesystems = self.filesystems();
        std::thread::scope(|scope| {
            loop {
                let mut interval = MAX_POLL_INTERVAL;
                for filesystem in &filesystems {
                    let Some(free) = Room::free_in(&filesystem.place) else { continue };
                    if let Some(growth) = self.check(filesystem, free) {
                        let intervene = move || self.intervene(filesystem, free, &growth);
                        in_background(scope, &self.run.reporter, intervene);
                    }
                    interval = interval.min(filesystem.gauge.lock().safe_interval(free));
                }
                if !shutdown.sleep(interval.max(MIN_POLL_INTERVAL)) {
                    return;
                }
            }
        });
    }
}

impl DiskGuard {
    /// The filesystems that the run may write to freely.
    fn filesystems(&self) -> Vec<Filesystem> {
        let mut places = self.run.policy.roots(Zone::Workspace);
        places.extend(self.run.policy.roots(Zone::Scratch));
        if self.run.locations.has_stage() {
            places.push(&self.state_folder);
        }
        let mut filesystems: Vec<Filesystem> = Vec::new();
        for place in places {
            let Some(metadata) = place.metadata().ok().filter(Metadata::is_dir) else { continue };
            if filesystems.iter().all(|known| known.device != metadata.dev()) {
                filesystems.extend(self.filesystem(place, metadata.dev()));
            }
        }
        filesystems
    }

    fn filesystem(&self, place: &Path, device: u64) -> Option<Filesystem> {
        let free = Room::free_in(place)?;
        let size = Room::size_of(place)?;
        // A small filesystem, such as a container's /dev/shm, is not full for lacking a gigabyte.
        let mut floor = Room {
            bytes: DEFAULT_FLOOR.bytes.min(size.bytes / 10),
            inodes: DEFAULT_FLOOR.inodes.min(size.inodes / 10),
        };
        if let Some(Size(bytes)) = self.run.policy.settings.min_free_space {
            floor.bytes = bytes;
        }
        if free.bytes < floor.bytes || free.inodes < floor.inodes {
            self.run.reporter.warn(format!(
                "{} is nearly full already ({free}), so the disk guard leaves it alone",
                place.display()
            ));
        }
        let gauge = Mutex::new(Gauge::new(floor, free));
        Some(Filesystem { place: place.to_owned(), device, gauge })
    }

    /// Returns the run's growth if that has driven the filesystem below its floor.
    fn check(&self, filesystem: &Filesystem, free: Room) -> Option<Growth> {
        let mut gauge = filesystem.gauge.lock();
        if !gauge.has_crossed(free) {
            return None;
        }
        let growth = self.measure(filesystem.device);
        let used = Room { bytes: growth.bytes, inodes: growth.inodes };
        if gauge.is_to_blame(free, used) { Some(growth) } else { None }
    }

    fn measure(&self, device: u64) -> Growth {
        // A staged file reports overlayfs's device, but lies in the state folder.
        let holds_stage = self.state_folder.metadata().is_ok_and(|state| state.dev() == device);
        self.recent_writes.measure(|path, metadata| {
            metadata.dev() == device || (holds_stage && self.run.locations.is_staged(path))
        })
    }

    /// Stops the writers while a person is asked, and kills the main one after a refusal.
    fn intervene(&self, filesystem: &Filesystem, free: Room, growth: &Growth) {
        let Some(main) = growth.files.first() else { return };
        let is_alive = self.run.tree.contains(main.pid);
        // Writers that come and go can be stopped only by stopping all that might start them.
        let mut held = growth.files.iter().map(|file| file.pid).collect::<Vec<_>>();
        if !is_alive {
            held = self.run.tree.members();
        }
        held.sort_unstable();
        held.dedup();
        self.run.tree.hold(&held, || {
            let request = self.request(main, filesystem, free);
            let why = request.concern.why.clone();
            let target = request.record.target.clone();
            match self.run.decider.permit(request, &self.run.background()) {
                Ok(scope) => filesystem.gauge.lock().allow(free, scope),
                Err(Refused::Interrupted(_)) => {}
                Err(_) => {
                    let line = format!("ended the writer of {target}: {why}; see min_free_space");
                    self.run.reporter.warn(line);
                    self.kill(main.pid);
                }
            }
        });
    }

    fn request<'a>(
        &self,
        file: &'a GrownFile,
        filesystem: &Filesystem,
        free: Room,
    ) -> GuardRequest<'a> {
        let pid = file.pid;
        let program = match procfs::process::Process::new(pid).and_then(|writer| writer.exe()) {
            Ok(program) => text::of_path(&program).into_owned(),
            Err(_) => "a short-lived process".to_owned(),
        };
        let place = filesystem.place.display();
        GuardRequest {
            concern: Concern {
                source: "disk-guard",
                why: format!("{program} (pid {pid}) is filling the disk of {place}: {free}"),
                topic: Some(format!("filling {place}")),
            },
            record: Record {
                pid,
                program: program.into(),
                action: "fill".into(),
                target: describe::path(&self.run.policy, &file.path),
                ..Record::default()
            },
        }
    }

    fn kill(&self, writer: i32) {
        match Pid::from_raw(writer) {
            Some(pid) if self.run.tree.contains(writer) => {
                kill_process(pid, Signal::KILL).or_warn(&self.run.reporter, "end a writer");
            }
            _ => self.run.tree.signal(Signal::KILL),
        }
    }
}
