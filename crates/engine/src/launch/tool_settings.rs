//! Variables that keep a tool working where a mode or a backend would otherwise break it. None
//! overrides a choice of the user's.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use reins_policy::Places;

use crate::support::{Environment, variable};

/// LeakSanitizer traces its own process at exit, which fails under the ptrace backend and would
/// make every program that is built with AddressSanitizer exit with an error.
pub fn turn_off_leak_checks(environment: &mut Environment) {
    let is_chosen = |name| {
        variable(environment, name)
            .is_some_and(|value| mentions(value.as_encoded_bytes(), "detect_leaks"))
    };
    if !is_chosen("ASAN_OPTIONS") && variable(environment, "LSAN_OPTIONS").is_none() {
        environment.push(("LSAN_OPTIONS".into(), "detect_leaks=0".into()));
    }
}

/// When the workspace is a mount of its own, no hard link leads from it to pnpm's store. pnpm would
/// then start another store in the project, which the user's own pnpm refuses to work with.
pub fn keep_pnpm_store(workspace: &Path, places: &Places, environment: &mut Environment) {
    const VARIABLE: &str = "npm_config_store_dir";
    let search_path = variable(environment, "PATH").unwrap_or_default();
    let is_installed =
        std::env::split_paths(search_path).any(|folder| folder.join("pnpm").exists());
    // npm warns of a setting that it does not know.
    let may_be_used = is_installed && !workspace.join("package-lock.json").exists();
    let device = |path: &Path| path.metadata().map(|found| found.dev()).ok();
    if !may_be_used || device(workspace) != device(&places.home) {
        return;
    }
    let settings = [
        workspace.join(".npmrc"),
        workspace.join("pnpm-workspace.yaml"),
        places.home.join(".npmrc"),
        places.home.join(".config/pnpm/rc"),
    ];
    let is_chosen = environment.iter().any(|(name, _)| name.eq_ignore_ascii_case(VARIABLE))
        || settings.iter().any(|file| names_a_store(file));
    let store = places.download_caches().into_iter().rfind(|cache| cache.ends_with("store"));
    if let Some(store) = store
        && !is_chosen
    {
        environment.push((VARIABLE.into(), store.into()));
    }
}

fn names_a_store(file: &Path) -> bool {
    let content = reins_supervisor::evidence::content(file, 1 << 20).unwrap_or_default();
    mentions(&content, "store-dir") || mentions(&content, "storeDir")
}

fn mentions(text: &[u8], word: &str) -> bool {
    String::from_utf8_lossy(text).contains(word)
}
