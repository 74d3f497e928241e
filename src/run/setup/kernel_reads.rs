//! `--reads kernel`: Landlock hides the credential stores, and no read is trapped.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use reins_policy::{Action, Places, Policy, Verdict, Zone};
use reins_supervisor::facts::Files;
use rustix::fs::Access;

/// Landlock and mounts bind to inodes, so what the agent will need must exist now, and stay.
pub fn settle_agent(
    policy: &Policy,
    places: &Places,
    environment: &mut Vec<(OsString, OsString)>,
    warnings: &mut Vec<String>,
) {
    let is_folder =
        |path: &&PathBuf| path.extension().is_none() && !path.to_string_lossy().contains('*');
    for folder in policy
        .agent_state()
        .iter()
        .filter(is_folder)
        .chain([&places.home.join(".cache"), &places.state])
    {
        let _ = DirBuilder::new().recursive(true).mode(0o700).create(folder);
    }
    if let Some((variable, folder)) = policy
        .relocation()
        .filter(|(variable, _)| environment.iter().all(|(name, _)| name != variable))
    {
        relocate(policy, &folder);
        warnings.push(format!(
            "set {variable}={}, where the agent's files stay readable",
            folder.display()
        ));
        environment.push((variable.into(), folder.into()));
    }
}

/// The trees that the run may read. `spare_temp` is made if the usual folder will not do.
pub fn readable_trees(
    policy: &Policy,
    spare_temp: &Path,
    environment: &mut Vec<(OsString, OsString)>,
    warnings: &mut Vec<String>,
) -> Vec<PathBuf> {
    // Hiding a path makes new files beside it unreadable, which a workspace cannot afford.
    let (inside, guarded): (Vec<_>, Vec<_>) = policy
        .read_guarded_places()
        .into_iter()
        .partition(|place| policy.zone(place) == Zone::Workspace);
    let inside = inside
        .iter()
        .filter(|place| place.exists())
        .map(|place| format!("deny read:{}", place.display()));
    let unenforced: Vec<_> = ["secret files in the workspace".to_owned()]
        .into_iter()
        .chain(inside)
        .chain(policy.read_rules_beyond_places())
        .collect();
    warnings
        .push(format!("--reads kernel cannot guard against reading: {}", unenforced.join("; ")));

    let is_hidden =
        |path: &Path| policy.judge(&Action::Read { path }, &Files).verdict == Verdict::Deny;
    let hidden = guarded.into_iter().flat_map(existing).filter(|path| {
        !path.starts_with("/proc")
            && rustix::fs::access(path, Access::READ_OK).is_ok()
            && is_hidden(path)
    });
    let split: BTreeSet<PathBuf> =
        hidden.flat_map(|path| path.ancestors().map(Path::to_owned).collect::<Vec<_>>()).collect();
    if split.is_empty() {
        return vec!["/".into()];
    }
    if split.contains(&std::env::temp_dir())
        && DirBuilder::new().mode(0o700).create(spare_temp).is_ok()
    {
        warnings.push(format!(
            "--reads kernel: set TMPDIR={}, since new files beside it cannot be read",
            spare_temp.display()
        ));
        environment.retain(|(name, _)| name != "TMPDIR");
        environment.push(("TMPDIR".into(), spare_temp.into()));
    }
    let entries = split
        .iter()
        .filter(|folder| !folder.is_symlink())
        .flat_map(|folder| folder.read_dir().into_iter().flatten().flatten());
    let entries = entries
        .filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_symlink()))
        .map(|entry| entry.path());
    entries.filter(|path| !split.contains(path) && !is_hidden(path)).collect()
}

/// The paths that a place stands for. Its last name may be a wildcard, which the policy matches.
pub fn existing(place: &Path) -> Vec<PathBuf> {
    let name = place.file_name().unwrap_or_default().to_string_lossy();
    let Some((start, _)) = name.split_once(['*', '?']) else { return vec![place.to_owned()] };
    let siblings =
        place.parent().and_then(|folder| folder.read_dir().ok()).into_iter().flatten().flatten();
    siblings
        .filter(|entry| entry.file_name().as_encoded_bytes().starts_with(start.as_bytes()))
        .map(|entry| entry.path())
        .collect()
}

/// Copies the agent's loose files into its folder, the first time.
fn relocate(policy: &Policy, folder: &Path) {
    let loose = policy
        .agent_state()
        .iter()
        .map(|path| PathBuf::from(path.to_string_lossy().trim_end_matches('*')));
    for file in loose.filter(|path| path.is_file()) {
        let copy = folder.join(file.file_name().unwrap_or_default());
        let _ = (!copy.exists()).then(|| std::fs::copy(&file, copy));
    }
}
