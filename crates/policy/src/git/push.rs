//! Settings that make a plain `git push` force or delete, as those of a mirror clone do.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use reins_model::Evidence;

use super::config;

const MAX_CONFIG_BYTES: usize = 1 << 20;

/// `operands` are `push`, then any remote and refspecs.
pub fn is_forced_by_settings(
    cwd: &Path,
    arguments: &[Cow<'_, str>],
    operands: &[&str],
    evidence: &dyn Evidence,
) -> bool {
    let remote = match operands {
        [_] => None,
        [_, remote] => Some(*remote),
        _ => return false,
    };
    let Some(text) = settings_around(&chosen_folder(cwd, arguments), evidence) else {
        return false;
    };
    let settings = config::parse(&String::from_utf8_lossy(&text)).unwrap_or_default();
    settings.iter().any(|setting| {
        let Some((name, key)) =
            setting.key.strip_prefix("remote.").and_then(|key| key.rsplit_once('.'))
        else {
            return false;
        };
        let value = setting.value.as_deref().unwrap_or("true").to_ascii_lowercase();
        let is_forcing = match key {
            "mirror" => matches!(&*value, "true" | "yes" | "on" | "1"),
            "push" => value.starts_with('+'),
            _ => false,
        };
        is_forcing && name.eq_ignore_ascii_case(remote.unwrap_or("origin"))
    })
}

/// Where git's `-C` and `--git-dir` lead.
fn chosen_folder(cwd: &Path, arguments: &[Cow<'_, str>]) -> PathBuf {
    let mut folder = cwd.to_owned();
    let mut words = arguments.iter().take_while(|word| *word != "push");
    while let Some(word) = words.next() {
        if word == "-C" || word == "--git-dir" {
            folder.extend(words.next().map(|next| &**next));
        } else if let Some(git_dir) = word.strip_prefix("--git-dir=") {
            folder.push(git_dir);
        }
    }
    folder
}

/// The settings of the nearest repository, which may be a bare one.
fn settings_around(folder: &Path, evidence: &dyn Evidence) -> Option<Vec<u8>> {
    let mut git_dirs = folder.ancestors().flat_map(|above| [above.join(".git"), above.to_owned()]);
    let git_dir = git_dirs.find(|git_dir| evidence.size(&git_dir.join("HEAD")).is_some())?;
    evidence.content(&git_dir.join("config"), MAX_CONFIG_BYTES)
}
