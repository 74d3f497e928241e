//! Variables that keep a tool working where a mode or a backend would otherwise break it. None
//! overrides a choice of the user's.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use reins_policy::Places;

use crate::support::{Environment, set_variable, variable};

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

/// Gradle takes a daemon that it cannot reach off its list, and that daemon then exits. So the run
/// gets a list of its own, in the folder `name`. Returns that folder, which is made when it is used.
pub fn separate_gradle_daemons(
    name: &str,
    places: &Places,
    environment: &mut Environment,
) -> Option<PathBuf> {
    const PROPERTY: &str = "org.gradle.daemon.registry.base";
    let home = variable(environment, "GRADLE_USER_HOME").map(PathBuf::from);
    let daemons = home.unwrap_or_else(|| places.home.join(".gradle")).join("daemon");
    let mut options = variable(environment, "GRADLE_OPTS").unwrap_or_default().to_owned();
    let folder = daemons.join(name);
    // Gradle's start scripts split the variable as a shell would.
    let path = folder.to_str().filter(|path| !path.contains([' ', '"', '\'', '$', '`', '\\']))?;
    if !daemons.is_dir() || mentions(options.as_encoded_bytes(), PROPERTY) {
        return None;
    }
    options.push(format!(" -D{PROPERTY}={path}"));
    set_variable(environment, "GRADLE_OPTS".into(), options);
    Some(folder)
}

/// Keeps the clients of a container engine to what its proxy can judge. `buildx` is a temporary name.
pub fn adapt_container_clients(buildx: &Path, environment: &mut Environment) {
    let mut settings = vec![
        // The reaper would need the engine's own socket, and reins does its job.
        ("TESTCONTAINERS_RYUK_DISABLED", "true".as_ref()),
        // The client would fetch a registry's token itself, with only a placeholder for the login.
        ("BUILDKIT_NO_CLIENT_TOKEN", "true".as_ref()),
        // The user's own builders are privileged containers, and their settings outlast the run.
        ("BUILDX_CONFIG", buildx.as_os_str()),
    ];
    // Inside a container, Testcontainers would look for ports at the gateway, and not on loopback.
    let has_local_engine = variable(environment, "DOCKER_HOST")
        .is_none_or(|url| url.as_encoded_bytes().starts_with(b"unix:"));
    if has_local_engine && Path::new("/.dockerenv").exists() {
        settings.push(("TESTCONTAINERS_HOST_OVERRIDE", "localhost".as_ref()));
        settings.push(("TESTCONTAINERS_CONNECTION_MODE", "docker_host".as_ref()));
    }
    for (name, value) in settings {
        if variable(environment, name).is_none() {
            environment.push((name.into(), value.into()));
        }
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
