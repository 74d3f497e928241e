//! Finding the programs that tests use, and failing at once when one is missing.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use rustix::process::geteuid;

const TOOLS: &str = include_str!("tools.txt");
const SYSTEM_FOLDERS: [&str; 4] = ["/usr/bin", "/bin", "/usr/sbin", "/usr/local/bin"];

/// Fails the test unless the tool is installed. `name` is a row of `tools.txt`.
pub fn require(name: &str) {
    let row = TOOLS
        .lines()
        .map(|line| line.split_whitespace().collect::<Vec<_>>())
        .find(|columns| columns.first() == Some(&name))
        .unwrap_or_else(|| panic!("add a row for {name} to tests/support/tools.txt"));
    let is_installed = match row.get(2) {
        Some(path) => Path::new(path).exists(),
        None => search_path().iter().any(|folder| folder.join(name).is_file()),
    };
    let package = row[1];
    assert!(
        is_installed,
        "this test needs {name}: install the package {package}, or run scripts/test"
    );
}

/// Fails the test unless a plain user may create a user namespace and mount in it.
pub fn require_user_namespaces() {
    let mut probe = Command::new("unshare");
    probe.args(["--map-root-user", "--mount", "true"]);
    super::world::drop_root(&mut probe);
    assert!(
        probe.output().unwrap().status.success(),
        "this test needs unprivileged user namespaces; on Ubuntu, run \
         `sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0`"
    );
}

/// The system's folders, then those of the developer's own PATH, which is where nvm puts node.
pub fn search_path() -> Vec<PathBuf> {
    let mut folders = SYSTEM_FOLDERS.map(PathBuf::from).to_vec();
    for folder in std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()) {
        if folder.is_absolute() && !folders.contains(&folder) && is_reachable(&folder) {
            folders.push(folder);
        }
    }
    folders
}

/// Tests that start as root become a plain user, who cannot enter root's home.
fn is_reachable(folder: &Path) -> bool {
    let is_open_to_all =
        |path: &Path| path.metadata().is_ok_and(|found| found.permissions().mode() & 0o001 != 0);
    !geteuid().is_root() || folder.ancestors().all(is_open_to_all)
}
