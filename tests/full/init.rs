//! `reins init` with real package managers.

use crate::tools::require;
use crate::world::World;

#[test]
fn init_allows_the_users_own_registries() {
    require("npm");
    let world = World::new();
    world.put("~/.npmrc", "registry=https://me:hunter2@npm.example.test/\n");
    world.put(
        "~/.cargo/config.toml",
        "[source.m]\nregistry = \"sparse+http://crates.example.test:8080/\"\n",
    );
    world.unsupervised("reins init");
    assert!(!world.read("reins.yaml").contains("hunter2"));
    for (host, status) in
        [("npm.example.test:443", 0), ("crates.example.test:8080", 0), ("other.example.test", 3)]
    {
        assert_eq!(world.reins(&["check", "connect", host]).status, status, "{host}");
    }
    assert_eq!(world.reins(&["init"]).status, 1);
}

#[test]
fn init_allows_the_host_of_pips_files() {
    require("venv");
    let world = World::new();
    let host = "from pip._internal.models.index import PyPI; print(PyPI.file_storage_domain)";
    let host = crate::world::python(host);
    let script = format!(
        "python3 -m venv ~/v; . ~/v/bin/activate; reins init; reins check connect $({host}):443"
    );
    assert!(world.unsupervised(&script).contains("allow"));
}
