//! What `--isolate` lets the run see.

use std::path::{Path, PathBuf};

use reins_model::{Action, Kind, Verdict};
use reins_policy::{Places, Policy, Zone};
use reins_supervisor::evidence::Files;
use reins_supervisor::{MountAccess, MountPlan};

use super::installations;
use crate::guards::MaskMode;
use crate::support::{Environment, Reads, secret_files};

const PRIVATE_FOLDERS: [&str; 4] = ["/tmp", "/var/tmp", "/run", "/dev/shm"];
/// Searching this many takes about a fifth of a second.
const MAX_SEARCHED_NAMES: usize = 100_000;

/// `own_files` are what reins gives the run, such as the certificates to trust.
pub fn isolated(policy: &Policy, places: &Places, own_files: &[PathBuf]) -> MountPlan {
    let mut emptied = Vec::from(PRIVATE_FOLDERS.map(PathBuf::from));
    emptied.push(normalised(&places.home));
    emptied.push(normalised(&std::env::temp_dir()));

    let writable = writable_places(policy, places, &emptied);
    let needs_a_mount =
        |path: &PathBuf| is_under(path, &emptied) && path.exists() && !is_under(path, &writable);
    let mut toolchains = places.toolchains();
    toolchains.retain(needs_a_mount);
    let mut readable = readable_places(policy, own_files, &emptied);
    readable.retain(|path| needs_a_mount(path) && !is_under(path, &toolchains));
    readable.sort();
    readable.dedup();

    let mut mounts = MountPlan { is_isolated: true, emptied, ..MountPlan::default() };
    for (paths, access) in [
        (toolchains, MountAccess::Temporary),
        (readable, MountAccess::ReadOnly),
        (writable, MountAccess::Writable),
    ] {
        mounts.kept.extend(paths.iter().map(|path| (normalised(path), access)));
    }
    mounts.symlinks = symlinks_to_workspace(policy, places, &mounts);
    mounts
}

/// Variables and rules may spell a path with extra slashes or dots.
fn normalised(path: &Path) -> PathBuf {
    path.components().collect()
}

fn writable_places(policy: &Policy, places: &Places, emptied: &[PathBuf]) -> Vec<PathBuf> {
    let mut writable = Vec::from_iter(policy.roots(Zone::Workspace).into_iter().map(PathBuf::from));
    writable.extend(policy.agent_state().iter().filter(|path| path.is_dir()).cloned());
    for allowed in policy.rules.allowed_places(Kind::Write) {
        // A rule for a file that is yet to be made needs the folder that it will be in.
        if let Some(existing) = allowed.ancestors().find(|above| above.exists())
            && (existing == allowed || is_safe_to_keep(existing, emptied))
        {
            writable.push(existing.to_owned());
        }
    }
    writable.extend(places.download_caches());
    writable
}

fn readable_places(policy: &Policy, own_files: &[PathBuf], emptied: &[PathBuf]) -> Vec<PathBuf> {
    let mut programs = Vec::new();
    for folder in std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()) {
        // Where a run may write, it may have planted symlinks that lead to the user's files.
        if is_under(&folder, emptied) && policy.zone(&folder) == Zone::Outside {
            programs.extend(installations::needed_by(&folder));
        } else {
            programs.extend(installations::around(&folder));
        }
    }
    programs.retain(|path| is_safe_to_keep(path, emptied));

    let mut readable = own_files.to_vec();
    readable.extend(Path::new("/etc/resolv.conf").canonicalize());
    readable.extend(programs);
    readable.extend(policy.rules.allowed_places(Kind::Read));
    readable.extend(policy.rules.allowed_sockets());
    if let Some(reins_model::Endpoint::Unix(bus)) = policy.keyring_bus() {
        readable.push(bus.to_owned());
    }
    readable
}

/// The hidden symlinks by which the user reaches the workspace, each with its target: those in the
/// shell's spelling of the current directory, and those at the top of the home.
fn symlinks_to_workspace(
    policy: &Policy,
    places: &Places,
    mounts: &MountPlan,
) -> Vec<(PathBuf, PathBuf)> {
    let Some(workspace) = &policy.settings.workspace else { return Vec::new() };
    let spelled = PathBuf::from(std::env::var_os("PWD").unwrap_or_default());
    let in_home = places.home.read_dir().into_iter().flatten().flatten();
    let in_home = in_home.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink()));
    let mut links: Vec<_> = spelled.ancestors().map(Path::to_owned).collect();
    links.extend(in_home.map(|entry| entry.path()));
    // Outermost first, so that a link beneath another is made through it.
    links.sort();
    links.dedup();

    let mut symlinks = Vec::new();
    for link in links.into_iter().filter(|link| link.is_symlink() && mounts.is_hidden(link)) {
        if let Ok(target) = link.canonicalize()
            && (workspace.starts_with(&target) || target.starts_with(workspace))
        {
            symlinks.push((link, target));
        }
    }
    symlinks
}

/// Keeps the run from what stays in view but may not be read without a question. Reads are
/// trapped for that, unless they are left to the kernel and mounts can do it.
pub fn guard_secrets(
    policy: &Policy,
    reads: Reads,
    mounts: &mut MountPlan,
    environment: &Environment,
    warnings: &mut Vec<String>,
) -> MaskMode {
    // A mount looks the same to every program, and only the agent may read all of its own state.
    if reads == Reads::Watch || policy.rules.reads_depend_on_program() || policy.profile.is_agent()
    {
        mounts.covered = guarded_places(policy, mounts);
        return MaskMode::trapped(policy, mounts, environment);
    }
    let search = secret_files::find_in_workspace(policy, MAX_SEARCHED_NAMES, |path| {
        is_guarded(policy, path)
    });
    mounts.covered = guarded_places(policy, mounts);
    if search.stopped_at.is_some() {
        warnings.push(format!(
            "the workspace has over {MAX_SEARCHED_NAMES} names, too many to search for secret \
             files, so reads are trapped as they are without --isolate"
        ));
        return MaskMode::trapped(policy, mounts, environment);
    }
    // A symlink may lead out of view, or to a file that was found by its own name too.
    let mut found = search.files;
    found.retain(|path| !mounts.is_hidden(path));
    mounts.covered.extend(found);
    mounts.covered.sort();
    mounts.covered.dedup();

    let delivery = MaskMode::for_isolation(policy, mounts, environment, warnings);
    let unenforced = policy.rules.read_rules_beyond_places();
    if !unenforced.is_empty() && !delivery.traps_reads() {
        warnings.push(format!(
            "--isolate applies these rules only to the files that are in the workspace now: {}",
            unenforced.join("; ")
        ));
    }
    delivery
}

/// The credential stores and settings files in view that may not be read without a question.
fn guarded_places(policy: &Policy, mounts: &MountPlan) -> Vec<PathBuf> {
    let stores = policy.read_guarded_places().into_iter().flat_map(secret_files::expand);
    let stores = stores.filter(|path| !mounts.is_hidden(path) && secret_files::is_readable(path));
    // The user's settings may hold tokens too.
    let git_settings = policy.settings.workspace.iter().map(|folder| folder.join(".git/config"));
    let settings = mounts.kept.iter().map(|(path, _)| path.clone()).chain(git_settings);
    let settings = settings.filter(|path| path.is_file());
    stores.chain(settings).filter(|path| is_guarded(policy, path)).collect()
}

fn is_guarded(policy: &Policy, path: &Path) -> bool {
    policy.judge(&Action::Read { path }, &Files).verdict != Verdict::Allow
}

fn is_under(path: &Path, folders: &[PathBuf]) -> bool {
    folders.iter().any(|folder| path.starts_with(folder))
}

/// Whether mounting `path` leaves every emptied folder empty.
fn is_safe_to_keep(path: &Path, emptied: &[PathBuf]) -> bool {
    path.is_absolute() && !emptied.iter().any(|folder| folder.starts_with(path))
}
