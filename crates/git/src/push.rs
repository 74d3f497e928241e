//! What a `git push` would do, beyond what its arguments say.

use std::io;
use std::path::{Path, PathBuf};

use crate::config::Setting;
use crate::program::{Git, query};

/// Older commits of a first push are not looked at.
const MAX_COMMITS: &str = "--max-count=1000";

/// Whether these settings make a push that names no refs force or delete, as a mirror clone's do.
pub fn is_forced_by(settings: &[Setting], remote: Option<&str>) -> bool {
    let is_default = |name: &str| {
        let chooses = |key: &str| {
            [".remote", ".pushremote", ".pushdefault"].iter().any(|end| key.ends_with(end))
        };
        name == "origin"
            || settings
                .iter()
                .any(|setting| chooses(&setting.key) && setting.value.as_deref() == Some(name))
    };
    settings.iter().any(|setting| {
        let of_remote = setting.key.strip_prefix("remote.").and_then(|key| key.rsplit_once('.'));
        let Some((name, key)) = of_remote else { return false };
        let value = setting.value.as_deref().unwrap_or("true").to_ascii_lowercase();
        let is_forcing = match &*key.to_ascii_lowercase() {
            "mirror" => matches!(&*value, "true" | "yes" | "on" | "1"),
            "push" => value.starts_with('+'),
            _ => false,
        };
        is_forcing
            && remote.map_or_else(|| is_default(name), |remote| remote.eq_ignore_ascii_case(name))
    })
}

/// Every URL that a push to `remote`, or to the default one, could go to. Empty if the settings
/// leave that in doubt.
pub fn destinations<'a>(settings: &'a [Setting], remote: Option<&'a str>) -> Vec<&'a str> {
    let has_key = |ending: &str| settings.iter().any(|setting| setting.key.ends_with(ending));
    if settings.is_empty() || has_key("insteadof") || has_key(".receivepack") || has_key(".vcs") {
        return Vec::new();
    }
    let urls_of = |name: &'a str| {
        let keys = [format!("remote.{name}.url"), format!("remote.{name}.pushurl")];
        let found = settings.iter().filter(|setting| keys.contains(&setting.key));
        let urls = Vec::from_iter(found.filter_map(|setting| setting.value.as_deref()));
        if urls.is_empty() { vec![name] } else { urls }
    };
    if let Some(remote) = remote {
        return urls_of(remote);
    }
    let chooses = |setting: &&Setting| {
        [".remote", ".pushremote", ".pushdefault"].iter().any(|end| setting.key.ends_with(end))
    };
    let chosen = settings.iter().filter(chooses).filter_map(|setting| setting.value.as_deref());
    chosen.chain(["origin"]).flat_map(urls_of).collect()
}

impl Git {
    /// Every setting that counts in `folder`: the user's, the repository's, and what those include.
    pub fn settings(&self, folder: &Path) -> io::Result<Vec<Setting>> {
        let mut command = self.command();
        command.envs(std::env::vars_os().filter(|(name, _)| name == "GIT_CONFIG_GLOBAL"));
        command.current_dir(folder).args(["config", "--list", "--null"]);
        let listing = query(command, b"")?;
        let setting = |entry: &str| match entry.split_once('\n') {
            Some((key, value)) => Setting { key: key.into(), value: Some(value.into()) },
            None => Setting { key: entry.into(), value: None },
        };
        Ok(String::from_utf8_lossy(&listing).split_terminator('\0').map(setting).collect())
    }

    /// The text that commits add to each file, for those commits under `revisions` that no remote
    /// is known to have. With no revisions, that is every branch and tag.
    pub fn unpushed_text(
        &self,
        folder: &Path,
        revisions: &[&str],
    ) -> io::Result<Vec<(PathBuf, String)>> {
        let mut list = self.command();
        list.current_dir(folder).args(["rev-list", MAX_COMMITS, "--ignore-missing", "--stdin"]);
        if revisions.is_empty() {
            list.args(["--branches", "--tags"]);
        }
        list.args(["--not", "--remotes"]);
        let names =
            revisions.iter().filter(|name| !name.starts_with(['-', '^']) && !name.contains('\n'));
        let commits =
            query(list, String::from_iter(names.map(|name| format!("{name}\n"))).as_bytes())?;
        let mut diff = self.command();
        diff.current_dir(folder).args(["diff-tree", "--stdin", "--root", "-r", "-p", "-U0"]);
        diff.args(["--no-commit-id", "--no-ext-diff", "--no-textconv", "--no-prefix", "-M"]);
        Ok(added_text(&String::from_utf8_lossy(&query(diff, &commits)?)))
    }
}

fn added_text(patch: &str) -> Vec<(PathBuf, String)> {
    let mut files: Vec<(PathBuf, String)> = Vec::new();
    let mut is_in_header = false;
    for line in patch.lines() {
        if line.starts_with("diff --git ") || line.starts_with("@@") {
            is_in_header = line.starts_with("diff");
        } else if is_in_header {
            let name = line.strip_prefix("+++ ").map(|name| name.trim_matches(['"', '\t']));
            files.extend(name.map(|name| (name.into(), String::new())));
        } else if let Some((added, (_, text))) = line.strip_prefix('+').zip(files.last_mut()) {
            text.extend([added, "\n"]);
        }
    }
    files
}
