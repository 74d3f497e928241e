//! What `--isolate` and `--stage` let the run see.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use reins_audit::{Run, Store};
use reins_history::Stage;
use reins_policy::{Action, Kind, Places, Policy, Verdict, Zone};
use reins_supervisor::View;
use reins_supervisor::facts::Files;

const PRIVATE: [&str; 4] = ["/tmp", "/var/tmp", "/run", "/dev/shm"];
/// How many names the search for the workspace's secret files looks at.
const SEARCH_LIMIT: usize = 4000;
const NOT_SEARCHED: [&str; 5] = [".git", "node_modules", "target", ".venv", "__pycache__"];

/// `bundle` holds the certificates that the run is to trust.
pub fn isolated_view(
    policy: &Policy,
    places: &Places,
    bundle: &Path,
    warnings: &mut Vec<String>,
) -> View {
    let emptied: Vec<_> = PRIVATE
        .iter()
        .map(PathBuf::from)
        .chain([places.home.clone(), std::env::temp_dir()])
        .collect();
    let is_hidden = |path: &PathBuf| emptied.iter().any(|place| path.starts_with(place));
    let is_safe_to_keep =
        |path: &PathBuf| path.is_absolute() && !emptied.iter().any(|place| place.starts_with(path));

    // A rule for a file that is yet to be made needs the folder that it will be in.
    let nearest = |path: PathBuf| {
        path.ancestors()
            .find(|above| above.exists())
            .map(Path::to_owned)
            .filter(|above| *above == path || is_safe_to_keep(above))
    };
    let own = policy
        .roots(Zone::Workspace)
        .into_iter()
        .map(Path::to_owned)
        .chain(policy.agent_state().iter().filter(|path| path.is_dir()).cloned());
    let writable: Vec<_> = own
        .chain(policy.allowed_places(Kind::Write).into_iter().filter_map(nearest))
        .chain(places.download_caches())
        .collect();

    let programs = std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default())
        .filter(is_safe_to_keep)
        .collect::<Vec<_>>();
    let needed = [bundle.to_owned()]
        .into_iter()
        .chain(Path::new("/etc/resolv.conf").canonicalize())
        .chain(programs)
        .chain(places.toolchains());
    let readable = needed.chain(policy.allowed_places(Kind::Read)).chain(policy.allowed_sockets());
    let readable = readable.filter(|path| {
        is_hidden(path) && path.exists() && !writable.iter().any(|place| path.starts_with(place))
    });
    let kept = readable
        .map(|path| (path, false))
        .chain(writable.iter().map(|path| (path.clone(), true)))
        .collect();

    let mut view = View { is_isolated: true, emptied, kept, ..View::default() };

    let is_guarded =
        |path: &Path| policy.judge(&Action::Read { path }, &Files).verdict != Verdict::Allow;
    let is_readable = |path: &PathBuf| {
        !path.starts_with("/proc")
            && !view.is_private(path)
            && rustix::fs::access(path, rustix::fs::Access::READ_OK).is_ok()
    };
    let stores = policy
        .read_guarded_places()
        .into_iter()
        .flat_map(super::kernel_reads::existing)
        .filter(|path| is_readable(path) && is_guarded(path));
    view.covered = stores.chain(workspace_secrets(policy, &is_guarded, warnings)).collect();
    let unenforced = policy.read_rules_beyond_places();
    if !unenforced.is_empty() {
        warnings.push(format!(
            "--isolate applies these rules only to the files that are in the workspace now: {}",
            unenforced.join("; ")
        ));
    }
    view
}

fn workspace_secrets(
    policy: &Policy,
    is_guarded: &dyn Fn(&Path) -> bool,
    warnings: &mut Vec<String>,
) -> Vec<PathBuf> {
    let (mut folders, mut secrets, mut seen) =
        (VecDeque::from_iter(policy.settings.workspace.clone()), Vec::new(), 0);
    while let Some(folder) = folders.pop_front() {
        for entry in folder.read_dir().into_iter().flatten().flatten() {
            seen += 1;
            match entry.file_type() {
                _ if seen > SEARCH_LIMIT => {
                    warnings.push(format!("--isolate stopped looking for secret files at {}, after {SEARCH_LIMIT} names; any others can be read", folder.display()));
                    return secrets;
                }
                Ok(kind)
                    if kind.is_dir()
                        && !NOT_SEARCHED.iter().any(|name| entry.file_name() == *name) =>
                {
                    folders.push_back(entry.path())
                }
                Ok(kind) if kind.is_file() && is_guarded(&entry.path()) => {
                    secrets.push(entry.path())
                }
                _ => {}
            }
        }
    }
    secrets
}

/// Makes the run's stage, or takes over that of the run `resumed`.
pub fn stage(policy: &Policy, store: &Store, run: &Run, resumed: Option<&str>) -> Result<Stage> {
    ensure!(policy.settings.workspace.is_some(), "--stage needs a workspace");
    let (folder, all) = (run.folder.join(Stage::FOLDER), policy.roots(Zone::Workspace));
    let roots: Vec<_> = all
        .iter()
        .copied()
        .filter(|root| !all.iter().any(|other| root != other && root.starts_with(other)))
        .collect();
    let Some(earlier) = resumed.map(|id| store.find(id)).transpose()? else {
        return Ok(Stage::create(&folder, &roots)?);
    };
    ensure!(!earlier.is_live(), "run {} is still going", earlier.info.id);
    ensure!(
        earlier.info.workspace == run.info.workspace,
        "run {} had another workspace",
        earlier.info.id
    );
    Stage::open(&earlier.folder.join(Stage::FOLDER))?
        .with_context(|| format!("run {} has no stage", earlier.info.id))
}
