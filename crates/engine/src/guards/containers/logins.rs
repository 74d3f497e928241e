//! The user's logins at registries, of which the run's `docker` reads only a masked copy.

use std::path::PathBuf;

use reins_policy::{Masking, Places, Policy};
use reins_supervisor::evidence::Files;
use serde_json::Value;

const MAX_BYTES: usize = 1 << 20;

pub fn settings_folder(places: &Places) -> PathBuf {
    places.variable("DOCKER_CONFIG").map_or_else(|| places.home.join(".docker"), PathBuf::from)
}

/// The name and the password. A rule that keeps the run from the file keeps it from these too.
pub fn find(policy: &Policy, registry: &str) -> Option<(String, String)> {
    let file = settings_folder(&policy.places).join("config.json").canonicalize().ok()?;
    if policy.masking(&file, &Files) != Some(Masking::Applied) {
        return None;
    }
    let settings: Value =
        serde_json::from_slice(&reins_sys::file::read_small(&file, MAX_BYTES).ok()?).ok()?;
    reins_containers::login_in(&settings, registry)
}
