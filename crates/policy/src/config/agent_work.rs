//! Tells an agent's instructions, skills, memory, settings and worktrees from its caches and
//! transcripts. All may be changed freely, but only the first kind is recorded and saved for undo.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use reins_model::{table, wildcard};

use super::Config;

const AGENT_WORK: &str = include_str!("../../data/agent-work.txt");
const MAX_FILE_DEPTH: usize = 2;

impl Config {
    /// Whether a path in the agent's own folders is worth saving for undo.
    pub fn is_agent_work(&self, path: &Path) -> bool {
        self.within_agent_folder(path).is_some_and(is_work)
    }

    /// Whether a folder is one of the agent's own, or one of those that hold its work.
    pub fn holds_agent_work(&self, folder: &Path) -> bool {
        self.within_agent_folder(folder)
            .is_some_and(|inner| inner.as_os_str().is_empty() || is_work(&inner.join("any")))
    }

    /// Whether it is a file of settings in the agent's own folders, which may hold its logins.
    pub fn is_agents_settings(&self, path: &Path) -> bool {
        let endings = ["json", "jsonc", "toml", "yaml"].map(std::ffi::OsStr::new);
        let inner = self.within_agent_folder(path);
        inner.is_some_and(|inner| inner.iter().count() <= MAX_FILE_DEPTH)
            && path.extension().is_some_and(|ending| endings.contains(&ending))
    }

    fn within_agent_folder<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        self.agent_state.iter().find_map(|folder| path.strip_prefix(folder).ok())
    }
}

/// `inner` is relative to the agent's folder.
fn is_work(inner: &Path) -> bool {
    let (Some(folders), Some(name)) = (inner.parent(), inner.file_name()) else { return false };
    let decisive = table::rows(AGENT_WORK).find(|row| match row.class() {
        "file" | "login" => {
            inner.iter().count() <= MAX_FILE_DEPTH
                && row.words(1).any(|pattern| wildcard(pattern, name.as_bytes()))
        }
        _ => row.words(1).any(|listed| folders.iter().any(|folder| folder == listed)),
    });
    decisive.is_some_and(|row| matches!(row.class(), "keep" | "file"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn work_is_told_from_caches_and_transcripts() {
        for (path, expected) in [
            ("CLAUDE.md", true),
            ("agent/settings.json", true),
            ("projects/p/memory/notes.md", true),
            ("worktrees/w/bin/tool", true),
            ("projects/p/session.jsonl", false),
            ("agent/sessions/s.jsonl", false),
            ("skills/.system/a/SKILL.md", false),
            ("cache/changelog.md", false),
            ("skills", false),
            ("mcp-auth.json", false),
        ] {
            assert_eq!(is_work(Path::new(path)), expected, "{path}");
        }
    }
}
