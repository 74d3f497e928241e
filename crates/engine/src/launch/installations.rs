//! Finds the files that the programs on `PATH` need, so that `--isolate` can keep them in view.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

/// Bounds the time that the start can take.
const MAX_PROGRAMS: usize = 500;
/// The folders beside a `bin` that hold the rest of its programs.
const SIBLINGS: [&str; 3] = ["lib", "lib64", "libexec"];

/// A folder of `PATH`, and the folders around it that its programs need. Some may not exist.
pub fn around(folder: &Path) -> Vec<PathBuf> {
    let mut needed = vec![folder.to_owned()];
    if let Some(installation) = installation_around(folder) {
        needed.push(installation.to_owned());
    } else if folder.ends_with("bin") {
        needed.extend(SIBLINGS.map(|name| folder.with_file_name(name)));
    }
    needed.retain(|path| path == folder || !path.is_symlink());
    needed
}

/// Like [`around`], and also what the folder's symlinks lead to.
pub fn needed_by(folder: &Path) -> Vec<PathBuf> {
    let mut needed = around(folder);
    // pipx, uv and `npm install --global` leave symlinks to programs that are installed elsewhere.
    for entry in folder.read_dir().into_iter().flatten().flatten().take(MAX_PROGRAMS) {
        if entry.file_type().is_ok_and(|kind| kind.is_symlink())
            && let Ok(program) = entry.path().canonicalize()
            && is_program(&program)
        {
            needed.push(installation_around(&program).unwrap_or(&program).to_owned());
        }
    }
    needed
}

/// The outermost Python environment or `node_modules` that holds `path`.
fn installation_around(path: &Path) -> Option<&Path> {
    let is_installation =
        |folder: &&Path| folder.ends_with("node_modules") || folder.join("pyvenv.cfg").exists();
    path.ancestors().filter(is_installation).last()
}

fn is_program(path: &Path) -> bool {
    path.metadata().is_ok_and(|found| found.is_file() && found.permissions().mode() & 0o111 != 0)
}
