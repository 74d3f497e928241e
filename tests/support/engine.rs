//! A Docker engine of the test's own, in a private network, with the image `tiny`.

use rustix::process::geteuid;

use super::tools::require;
use super::world::{PLAIN_USER, World};

const PROGRAMS: &str = "/var/tmp/reins-test-docker/usr";
const PRELUDE: &str = r#"run() { reins exec "$@" -- bash -c "$(cat)" </dev/null; }"#;

impl World {
    /// Runs a bash script there and returns its output. In it, `run FLAGS... <<END` supervises.
    /// A server outside every run answers `outside` on port 80 of each address.
    pub fn with_engine(&self, script: &str) -> String {
        assert!(geteuid().is_root(), "this test starts a Docker engine, and so needs root");
        for tool in ["busybox", "curl", "dockerd", "ip", "iptables", "libdevmapper"] {
            require(tool);
        }
        let engine = self.put("~/engine.sh", include_str!("engine.sh"));
        self.put("~/script", format!("{PRELUDE}\n{script}\ntrue"));
        let command = format!(
            "PATH={PROGRAMS}/bin:{PROGRAMS}/sbin:$PATH exec \
             unshare --net --mount --ipc --pid --fork --kill-child --mount-proc bash {} {PLAIN_USER}",
            engine.display()
        );
        let result = self.as_root(&["bash", "-c", &command]);
        eprintln!("{}", result.stderr);
        assert_eq!(result.status, 0);
        result.stdout
    }
}
