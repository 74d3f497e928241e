//! `--reads kernel`: Landlock hides the credential stores, and no read is trapped.

use std::collections::BTreeSet;
use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use reins_model::{Action, Verdict};
use reins_policy::{Places, Policy, Zone};
use reins_supervisor::evidence::Files;
use reins_sys::LogError;

use crate::support::{Environment, RemoveIfEmpty, secret_files, set_variable};

/// Folders in the home that tools create on first use, besides their download caches.
const TOOL_FOLDERS: [&str; 2] = [".config", ".local/share/uv"];

/// Landlock and mounts bind to inodes, so what the agent will need must exist now, and stay.
pub fn prepare_agent_state(
    policy: &Policy,
    places: &Places,
    environment: &mut Environment,
    warnings: &mut Vec<String>,
) {
    let mut folders = policy.agent_state().to_vec();
    folders.retain(|path| path.extension().is_none() && !path.to_string_lossy().contains('*'));
    folders.push(places.home.join(".cache"));
    folders.push(places.state.clone());
    for folder in folders {
        DirBuilder::new().recursive(true).mode(0o700).create(folder).log_error("make a folder");
    }

    let Some((variable, folder)) = policy.relocation() else { return };
    if environment.iter().any(|(name, _)| name == variable) {
        return;
    }
    copy_loose_files(policy, &folder);
    warnings.push(format!(
        "set {variable}={}, where the agent's files stay readable",
        folder.display()
    ));
    environment.push((variable.into(), folder.into()));
}

/// Makes the top of each folder that a package manager would create on first use. Made during the
/// run, it could lie beside a credential store, where nothing new can be read.
pub fn prepare_tool_folders(places: &Places) -> Vec<RemoveIfEmpty> {
    let mut wanted = places.download_caches();
    wanted.extend(TOOL_FOLDERS.map(|folder| places.home.join(folder)));
    let mut prepared: Vec<RemoveIfEmpty> = Vec::new();
    for folder in wanted {
        let Some(top) = folder.ancestors().take_while(|above| !above.exists()).last() else {
            continue;
        };
        let is_covered = prepared.iter().any(|made| top.starts_with(&made.0));
        if !is_covered && std::fs::create_dir(top).log_error("make a folder").is_some() {
            prepared.push(RemoveIfEmpty(top.to_owned()));
        }
    }
    prepared
}

/// Copies the agent's files from the home folder itself into its own folder, the first time.
fn copy_loose_files(policy: &Policy, folder: &Path) {
    for pattern in policy.agent_state() {
        let file = PathBuf::from(pattern.to_string_lossy().trim_end_matches('*'));
        let copy = folder.join(file.file_name().unwrap_or_default());
        if file.is_file() && !copy.exists() {
            std::fs::copy(&file, copy).log_error("copy the agent's settings");
        }
    }
}

/// The trees that the run may read. Landlock can only allow, so these are all the siblings of the
/// hidden paths and of their ancestors. `spare_temp` is made if the usual folder will not do.
pub fn readable_trees(
    policy: &Policy,
    spare_temp: &Path,
    environment: &mut Environment,
    warnings: &mut Vec<String>,
) -> Vec<PathBuf> {
    // Hiding a path makes new files beside it unreadable, which a workspace cannot afford.
    let (in_workspace, guarded): (Vec<_>, Vec<_>) = policy
        .read_guarded_places()
        .into_iter()
        .partition(|place| policy.zone(place) == Zone::Workspace);
    warnings.push(unenforced_rules(policy, &in_workspace));

    let is_hidden =
        |path: &Path| policy.judge(&Action::Read { path }, &Files).verdict == Verdict::Deny;
    let mut hidden_and_ancestors = BTreeSet::new();
    for path in guarded.into_iter().flat_map(secret_files::expand) {
        if secret_files::is_readable(&path) && is_hidden(&path) {
            hidden_and_ancestors.extend(path.ancestors().map(Path::to_owned));
        }
    }
    if hidden_and_ancestors.is_empty() {
        return vec!["/".into()];
    }
    if hidden_and_ancestors.contains(&std::env::temp_dir()) {
        use_spare_temp(spare_temp, environment, warnings);
    }

    let mut trees = Vec::new();
    for folder in hidden_and_ancestors.iter().filter(|folder| !folder.is_symlink()) {
        let Ok(entries) = folder.read_dir() else { continue };
        for entry in entries.flatten() {
            let path = entry.path();
            let is_symlink = entry.file_type().map_or(true, |kind| kind.is_symlink());
            if !is_symlink && !hidden_and_ancestors.contains(&path) && !is_hidden(&path) {
                trees.push(path);
            }
        }
    }
    trees
}

fn unenforced_rules(policy: &Policy, in_workspace: &[&Path]) -> String {
    let mut rules = vec!["secret files in the workspace".to_owned()];
    let existing = in_workspace.iter().filter(|place| place.exists());
    rules.extend(existing.map(|place| format!("deny read:{}", place.display())));
    rules.extend(policy.rules.read_rules_beyond_places());
    format!("--reads kernel cannot guard against reading: {}", rules.join("; "))
}

fn use_spare_temp(folder: &Path, environment: &mut Environment, warnings: &mut Vec<String>) {
    if DirBuilder::new().mode(0o700).create(folder).log_error("make a TMPDIR").is_none() {
        return;
    }
    warnings.push(format!(
        "--reads kernel: set TMPDIR={}, since new files beside it cannot be read",
        folder.display()
    ));
    set_variable(environment, "TMPDIR".into(), folder.into());
}
