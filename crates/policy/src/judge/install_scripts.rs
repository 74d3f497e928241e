//! Recognises the start of a dependency's install script. The names are in roles.txt.
//!
//! Where it runs tells it from the project's own scripts, which managers start in the same way.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use reins_model::{Evidence, Principal, Role};

use crate::command::caller_names;
use crate::config::roles::is_listed;
use crate::{Config, Zone};

const MAX_METADATA_BYTES: usize = 1 << 20;
const MAX_NAME_LENGTH: usize = 214;

/// A program that is about to start.
pub struct Start<'a> {
    pub program: &'a Path,
    pub named: &'a Path,
    pub argv: &'a [OsString],
    pub cwd: &'a Path,
    /// Looks a name up in its environment. The first call is costly.
    pub variable: &'a dyn Fn(&str) -> Option<String>,
    pub caller: &'a dyn Evidence,
}

impl Config {
    pub(crate) fn install_script(&self, start: &Start<'_>) -> Option<Principal> {
        let (name, folders) = self
            .node_package(start)
            .or_else(|| self.node_checkout(start))
            .or_else(|| self.python_package(start))
            .or_else(|| self.crate_build(start))?;
        // A package chooses its name, which must not widen a rule or pass for a marker.
        let is_plain = |next: char| next.is_alphanumeric() || "@/._-".contains(next);
        let name =
            name.replace(|next| !is_plain(next), "-").chars().take(MAX_NAME_LENGTH).collect();
        let folders = folders.into_iter().filter(|folder| !self.holds_own_files(folder)).collect();
        Some(Principal { role: Role::InstallScript, name: Some(name), folders })
    }

    /// Whether the workspace or the home is at or under `folder`.
    fn holds_own_files(&self, folder: &Path) -> bool {
        self.anchors.base.starts_with(folder) || self.anchors.home.starts_with(folder)
    }

    /// npm, pnpm, yarn and bun run the script in the package's folder under `node_modules`.
    fn node_package(&self, start: &Start<'_>) -> Option<(String, Vec<PathBuf>)> {
        let mut installed = start.cwd.ancestors().filter(|above| above.ends_with("node_modules"));
        let nearest = installed.next()?;
        let mut names = start.cwd.strip_prefix(nearest).ok()?.iter().map(OsStr::to_string_lossy);
        let mut name = names.next()?.into_owned();
        if name.starts_with('@') {
            name = format!("{name}/{}", names.next()?);
        }
        if self.holds_own_files(&nearest.join(&name)) {
            return None;
        }
        let is_by_manager =
            caller_names(start.caller).iter().any(|name| is_listed("manager", name));
        let is_announced =
            || is_installing(start) && (start.variable)("npm_package_name").as_ref() == Some(&name);
        if !is_by_manager && !is_announced() {
            return None;
        }
        Some((name, vec![installed.last().unwrap_or(nearest).to_owned()]))
    }

    /// They build a dependency from git in a temporary clone, which git itself must be free to fetch.
    fn node_checkout(&self, start: &Start<'_>) -> Option<(String, Vec<PathBuf>)> {
        let is_checkout =
            |folder: &&Path| folder.file_name().is_some_and(|name| is_listed("checkout", name));
        if self.zone(start.cwd) != Zone::Scratch || start.program.ends_with("git") {
            return None;
        }
        let checkout = start.cwd.ancestors().find(is_checkout)?;
        if !is_installing(start) {
            return None;
        }
        Some(((start.variable)("npm_package_name")?, vec![checkout.to_owned()]))
    }

    /// pip, poetry and uv call a build backend in the unpacked source.
    fn python_package(&self, start: &Start<'_>) -> Option<(String, Vec<PathBuf>)> {
        if !start.program.file_name()?.as_encoded_bytes().starts_with(b"py")
            || !calls_backend(start)
        {
            return None;
        }
        let is_vendored = start.cwd.iter().any(|name| is_listed("installed", name));
        let words = start.caller.arguments();
        let is_own_build = words
            .iter()
            .take(4)
            .filter_map(|word| Path::new(word).file_name())
            .any(|name| is_listed("own-build", name));
        if self.zone(start.cwd) == Zone::Workspace && !is_vendored || is_own_build {
            return None;
        }
        Some((python_package_name(start), vec![start.cwd.to_owned()]))
    }

    /// cargo runs a build script in its crate's source.
    fn crate_build(&self, start: &Start<'_>) -> Option<(String, Vec<PathBuf>)> {
        if !start.named.file_name()?.as_encoded_bytes().starts_with(b"build-script-") {
            return None;
        }
        let is_vendored = start.caller.size(&start.cwd.join(".cargo-checksum.json")).is_some();
        if self.zone(start.cwd) == Zone::Workspace && !is_vendored {
            return None;
        }
        let output = PathBuf::from((start.variable)("OUT_DIR")?);
        // Some scripts also write beside `PROFILE/build/CRATE/out`. cargo tags that folder.
        let is_target = |folder: &&Path| start.caller.size(&folder.join("CACHEDIR.TAG")).is_some();
        let target = output.ancestors().nth(4).filter(is_target).map(Path::to_owned);
        let built = start.program.ancestors().nth(2).map(Path::to_owned);
        let folders = [output].into_iter().chain(target).chain(built).collect();
        Some(((start.variable)("CARGO_PKG_NAME")?, folders))
    }
}

fn is_installing(start: &Start<'_>) -> bool {
    (start.variable)("npm_lifecycle_event").is_some_and(|event| is_listed("event", event))
}

fn calls_backend(start: &Start<'_>) -> bool {
    let mut arguments = start.argv.iter().skip(1).map(|word| word.to_string_lossy());
    let Some(script) = arguments.find(|word| !word.starts_with('-')) else { return false };
    script.ends_with("/_in_process.py")
        || script.contains("<pip-setuptools-caller>")
        || script.contains(" as backend") && script.contains("sys.path")
}

/// The name under which it was fetched, where its folder shows that, or else the one that it claims.
fn python_package_name(start: &Start<'_>) -> String {
    let names = Vec::from_iter(start.cwd.iter().map(OsStr::to_string_lossy));
    for (at, name) in names.iter().enumerate() {
        let below = |steps: usize| names.get(at + steps).map(|name| &**name);
        // `pip-install-RANDOM/NAME_RANDOM`
        if name.starts_with("pip-install-")
            && let Some((package, _)) = below(1).and_then(|name| name.rsplit_once('_'))
        {
            return package.to_owned();
        }
        // `sdists-vN/pypi/NAME` or `sdists-vN/index/HASH/NAME`
        match (name.starts_with("sdists-v"), below(1), below(2), below(3)) {
            (true, Some("pypi"), Some(package), _) | (true, Some("index"), _, Some(package)) => {
                return package.to_owned();
            }
            _ => {}
        }
    }
    let metadata =
        start.caller.content(&start.cwd.join("PKG-INFO"), MAX_METADATA_BYTES).unwrap_or_default();
    let metadata = String::from_utf8_lossy(&metadata);
    let claimed = metadata.lines().find_map(|line| line.strip_prefix("Name:"));
    claimed.or(names.last().map(|name| &**name)).unwrap_or_default().trim().to_owned()
}
