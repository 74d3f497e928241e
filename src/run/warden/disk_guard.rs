//! Stops a run before it fills a disk. Free space is polled, so writes cost nothing.

use std::collections::VecDeque;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use parking_lot::Mutex;
use reins_audit::{Answer, Record, text};
use reins_policy::{Action, Change, Reason, Size, Verdict, Zone};
use reins_review::Scope;
use reins_supervisor::{Call, Tree};
use rustix::process::{Pid, Signal, kill_process};

use super::Warden;

const DEFAULT_FLOOR: u64 = 1 << 30;
const INODE_FLOOR: u64 = 10_000;
/// How fast space and inodes are assumed to go at most, which sets how soon to look again.
const BYTES_PER_SECOND: f64 = 4e9;
const INODES_PER_SECOND: f64 = 1e5;
/// A file or a change older than this is not what is filling the disk.
const RECENT: Duration = Duration::from_secs(2);

/// The last few files that the run created or opened. Short-lived writers are found by these.
#[derive(Default)]
pub struct RecentChanges(Mutex<VecDeque<(i32, PathBuf, Instant)>>);

impl RecentChanges {
    pub fn note(&self, action: &Action<'_>, call: &Call<'_>) {
        if let Action::Write {
            path,
            change:
                Change::Create
                | Change::CreateDirectory
                | Change::CreateSymlink { .. }
                | Change::Content,
        } = action
        {
            let mut changes = self.0.lock();
            changes.truncate(16);
            changes.push_front((call.pid(), path.into(), Instant::now()));
        }
    }
}

/// Bytes and inodes.
type Room = [u64; 2];

struct Filesystem {
    place: PathBuf,
    device: u64,
    floor: Room,
    /// Where the guard trips now: the floor, less after an answer, or 0 while it is off.
    trip: Room,
}

fn room_in(place: &Path) -> Option<(Room, Room)> {
    let stat = rustix::fs::statvfs(place).ok().filter(|stat| stat.f_blocks > 0)?;
    Some((
        [stat.f_bavail * stat.f_frsize, stat.f_favail],
        [stat.f_blocks * stat.f_frsize, stat.f_files],
    ))
}

fn filesystems(warden: &Warden) -> Vec<Filesystem> {
    let mut found: Vec<Filesystem> = Vec::new();
    let roots =
        [Zone::Workspace, Zone::Scratch].into_iter().flat_map(|zone| warden.policy.roots(zone));
    for place in roots.chain(warden.view.staged.first().map(|_| warden.asker.store.root.as_path()))
    {
        let Some(device) =
            place.metadata().ok().filter(|facts| facts.is_dir()).map(|facts| facts.dev())
        else {
            continue;
        };
        let Some((free, size)) =
            found.iter().all(|known| known.device != device).then(|| room_in(place)).flatten()
        else {
            continue;
        };
        // A small filesystem, such as a container's /dev/shm, is not full for lacking a gigabyte.
        let bytes = warden
            .policy
            .settings
            .min_free_space
            .map_or(DEFAULT_FLOOR.min(size[0] / 10), |floor| floor.0);
        let floor = [bytes, INODE_FLOOR.min(size[1] / 10)];
        let trip = [0, 1].map(|index| if free[index] < floor[index] { 0 } else { floor[index] });
        if trip != floor {
            warden.announce(&format!(
                "{} is nearly full already ({}), so the disk guard leaves it alone",
                place.display(),
                describe(free)
            ));
        }
        found.push(Filesystem { place: place.to_owned(), device, floor, trip });
    }
    found
}

fn describe([bytes, inodes]: Room) -> String {
    format!("{} and {inodes} inodes free", Size(bytes))
}

pub fn watch(warden: &Warden) {
    if warden.policy.settings.min_free_space == Some(Size(0)) {
        return;
    }
    let mut filesystems = filesystems(warden);
    loop {
        let mut pause = 0.5f64;
        for filesystem in &mut filesystems {
            let Some((free, _)) = room_in(&filesystem.place) else { continue };
            for (index, speed) in [BYTES_PER_SECOND, INODES_PER_SECOND].into_iter().enumerate() {
                if free[index] >= filesystem.floor[index] {
                    filesystem.trip[index] = filesystem.floor[index];
                }
                if free[index] < filesystem.trip[index] {
                    let share = intervene(warden, filesystem, free);
                    filesystem.trip[index] = (free[index] as f64 * share) as u64;
                } else if filesystem.trip[index] > 0 {
                    pause = pause.min((free[index] - filesystem.trip[index]) as f64 / speed);
                }
            }
        }
        std::thread::sleep(Duration::from_secs_f64(pause.max(0.002)));
    }
}

/// The processes that are writing to a device and their files, the largest first.
fn writers(warden: &Warden, device: u64) -> Vec<(i32, PathBuf)> {
    let is_growing = |facts: &std::fs::Metadata| {
        facts.modified().is_ok_and(|time| time + RECENT > SystemTime::now())
    };
    let open = warden.tree.members().into_iter().flat_map(|pid| {
        Tree::files_open_for_writing(pid).into_iter().map(move |(path, facts)| (pid, path, facts))
    });
    // A staged file reports overlayfs's device, but lies in the state folder.
    let holds_stage = warden.asker.store.root.metadata().is_ok_and(|facts| facts.dev() == device);
    let is_staged_there = |path: &Path| holds_stage && warden.is_staged(path);
    let mut open: Vec<_> = open
        .filter(|(_, path, facts)| {
            (facts.dev() == device || is_staged_there(path)) && is_growing(facts)
        })
        .collect();
    open.sort_by_key(|(_, _, facts)| std::cmp::Reverse(facts.blocks()));
    let changes = warden.recent_changes.0.lock().clone();
    let is_there = |path: &Path| {
        path.parent()
            .and_then(|folder| folder.metadata().ok())
            .is_some_and(|facts| facts.dev() == device)
    };
    let recent = changes
        .into_iter()
        .filter(|(_, path, at)| at.elapsed() < RECENT && (is_there(path) || is_staged_there(path)))
        .map(|(pid, path, _)| (pid, path));
    open.into_iter().map(|(pid, path, _)| (pid, path)).chain(recent).collect()
}

/// Stops the writers and asks. Returns the share of what is free at which to trip next.
fn intervene(warden: &Warden, filesystem: &Filesystem, free: Room) -> f64 {
    const SOON: f64 = 0.8;
    let writers = writers(warden, filesystem.device);
    // Otherwise it is someone else who is filling the disk.
    let Some((pid, path)) = writers.first() else { return SOON };
    // Writers that come and go can be stopped only by stopping all that might start them.
    let is_there = warden.tree.contains(*pid);
    let held = if is_there {
        writers.iter().map(|(pid, _)| *pid).collect()
    } else {
        warden.tree.members()
    };
    let program = std::fs::read_link(format!("/proc/{pid}/exe"))
        .unwrap_or_else(|_| "a short-lived process".into());
    let text = format!(
        "{} (pid {pid}) is filling the disk of {}: {}",
        text::of_path(&program),
        filesystem.place.display(),
        describe(free)
    );
    let mut record = Record {
        pid: *pid,
        program: text::of_path(&program),
        action: "fill".into(),
        target: warden.shown_path(path),
        verdict: Some(Verdict::Ask),
        reasons: vec![Reason { source: "disk-guard".into(), score: 0.0, text: text.clone() }]
            .into(),
        ..Record::default()
    };
    warden.tree.hold(&held, || {
        let Ok(reply) = warden.asker.ask_about(&mut record, None, &|| Ok(())) else { return SOON };
        let _ = warden.log.append(&mut record);
        if reply.answer == Answer::Approved {
            return if reply.scope == Scope::Once { 0.5 } else { 0.0 };
        }
        warden.announce(&format!(
            "ended the writer of {}: {text}; see min_free_space",
            record.target
        ));
        match Pid::from_raw(*pid).filter(|_| is_there) {
            Some(pid) => drop(kill_process(pid, Signal::KILL)),
            None => warden.tree.signal(Signal::KILL),
        }
        SOON
    })
}
