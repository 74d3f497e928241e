//! What `--isolate` lets the run see.

use std::path::{Path, PathBuf};

use reins_policy::{Action, Kind, Places, Policy, Verdict, Zone};
use reins_supervisor::View;
use reins_supervisor::facts::Files;

use super::secret_files;

const PRIVATE_FOLDERS: [&str; 4] = ["/tmp", "/var/tmp", "/run", "/dev/shm"];

/// `ca_bundle` holds the certificates that the run is to trust.
pub fn isolated(
    policy: &Policy,
    places: &Places,
    ca_bundle: &Path,
    warnings: &mut Vec<String>,
) -> View {
    let mut emptied = Vec::from(PRIVATE_FOLDERS.map(PathBuf::from));
    emptied.push(places.home.clone());
    emptied.push(std::env::temp_dir());

    let writable = writable_places(policy, places, &emptied);
    let mut readable = readable_places(policy, places, ca_bundle, &emptied);
    readable.retain(|path| is_under(path, &emptied) && path.exists() && !is_under(path, &writable));
    let mut kept = Vec::from_iter(readable.into_iter().map(|path| (path, false)));
    kept.extend(writable.into_iter().map(|path| (path, true)));

    let mut mounts = View { is_isolated: true, emptied, kept, ..View::default() };
    mounts.covered = guarded_files(policy, &mounts, warnings);
    mounts
}

fn writable_places(policy: &Policy, places: &Places, emptied: &[PathBuf]) -> Vec<PathBuf> {
    let mut writable = Vec::from_iter(policy.roots(Zone::Workspace).into_iter().map(PathBuf::from));
    writable.extend(policy.agent_state().iter().filter(|path| path.is_dir()).cloned());
    for allowed in policy.allowed_places(Kind::Write) {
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

fn readable_places(
    policy: &Policy,
    places: &Places,
    ca_bundle: &Path,
    emptied: &[PathBuf],
) -> Vec<PathBuf> {
    let search_path = std::env::var_os("PATH").unwrap_or_default();
    let mut readable = vec![ca_bundle.to_owned()];
    readable.extend(Path::new("/etc/resolv.conf").canonicalize());
    readable
        .extend(std::env::split_paths(&search_path).filter(|path| is_safe_to_keep(path, emptied)));
    readable.extend(places.toolchains());
    readable.extend(policy.allowed_places(Kind::Read));
    readable.extend(policy.allowed_sockets());
    readable
}

/// What stays in view, but may not be read without a question.
fn guarded_files(policy: &Policy, mounts: &View, warnings: &mut Vec<String>) -> Vec<PathBuf> {
    let is_guarded =
        |path: &Path| policy.judge(&Action::Read { path }, &Files).verdict != Verdict::Allow;
    let stores = policy.read_guarded_places().into_iter().flat_map(secret_files::expand);
    let mut guarded: Vec<_> = stores
        .filter(|path| !mounts.is_private(path) && secret_files::is_readable(path))
        .filter(|path| is_guarded(path))
        .collect();
    guarded.extend(secret_files::find_in_workspace(policy, is_guarded, warnings));

    let unenforced = policy.read_rules_beyond_places();
    if !unenforced.is_empty() {
        warnings.push(format!(
            "--isolate applies these rules only to the files that are in the workspace now: {}",
            unenforced.join("; ")
        ));
    }
    guarded
}

fn is_under(path: &Path, folders: &[PathBuf]) -> bool {
    folders.iter().any(|folder| path.starts_with(folder))
}

/// Whether mounting `path` leaves every emptied folder empty.
fn is_safe_to_keep(path: &Path, emptied: &[PathBuf]) -> bool {
    path.is_absolute() && !emptied.iter().any(|folder| folder.starts_with(path))
}
