//! Finds the settings in a git or agent configuration that make a program run.

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::Value;

use crate::layout::Class;
use crate::pattern::wildcard;
use crate::table;

const SETTINGS: &str = include_str!("../data/settings.txt");

/// Each such setting, as its key and value. `None` if the text cannot be understood.
pub fn find(class: Class, path: &Path, text: &[u8]) -> Option<BTreeSet<(String, String)>> {
    let text = std::str::from_utf8(text).ok()?.trim_start_matches('\u{feff}');
    if class == Class::GitConfig {
        return Some(
            crate::git::config::parse(text)?
                .into_iter()
                .map(|setting| {
                    (setting.key.to_ascii_lowercase(), setting.value.unwrap_or_default())
                })
                .filter(|(key, value)| git_runs(key, value))
                .collect(),
        );
    }
    let tree: Value = match path.extension()?.to_str()? {
        _ if text.trim().is_empty() => Value::Null,
        "toml" => toml::from_str(text).ok()?,
        "yml" => serde_saphyr::from_str(text).ok()?,
        _ => serde_json::from_str(text).ok()?,
    };
    let mut found = BTreeSet::new();
    collect(&tree, "", &table::list(SETTINGS, "agent"), &mut found);
    Some(found)
}

fn git_runs(key: &str, value: &str) -> bool {
    let is_switch = matches!(value, "" | "true" | "false") && !key.starts_with("protocol.");
    let is_lfs = key.starts_with("filter.lfs.")
        && ["git-lfs clean -- %f", "git-lfs smudge -- %f", "git-lfs filter-process"]
            .contains(&value);
    let mut rows = table::rows(SETTINGS).filter(|row| row.class() == "git");
    !is_switch
        && !is_lfs
        && rows.any(|row| {
            row.words(1).any(|pattern| wildcard(pattern, key))
                && (row.cell(2).is_empty() || row.words(2).any(|pattern| wildcard(pattern, value)))
        })
}

fn collect(tree: &Value, at: &str, keys: &[&str], found: &mut BTreeSet<(String, String)>) {
    for (key, value) in tree.as_object().into_iter().flatten() {
        let at = format!("{at}.{key}");
        let mut add =
            |name: String, value: &Value| found.insert((name[1..].to_owned(), value.to_string()));
        match value {
            _ if !keys.iter().any(|known| known.eq_ignore_ascii_case(key)) => {
                collect(value, &at, keys, found)
            }
            // One by one, so that removing a hook or a server is no news.
            Value::Object(entries) => {
                entries.iter().for_each(|(name, entry)| _ = add(format!("{at}.{name}"), entry))
            }
            Value::Array(entries) => entries.iter().for_each(|entry| _ = add(at.clone(), entry)),
            Value::Null | Value::Bool(false) => {}
            _ => _ = add(at, value),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn keys(class: Class, name: &str, text: &str) -> Vec<String> {
        find(class, Path::new(name), text.as_bytes())
            .unwrap()
            .into_iter()
            .map(|(key, _)| key)
            .collect()
    }

    #[test]
    fn git_settings_in_every_spelling() {
        for (text, key) in [
            ("[core]\n\tfsmonitor = ./x\n", "core.fsmonitor"),
            ("[CORE] SshCommand=x", "core.sshcommand"),
            ("[user]name=a # \\\n[core]\npager=\"x;y\"", "core.pager"),
            ("[filter \"a]b\"]\nclean = x", "filter.a]b.clean"),
            ("[diff.x]\ntextconv = \\\n x", "diff.x.textconv"),
            ("[alias]\nst = \"!sh\"", "alias.st"),
        ] {
            assert_eq!(keys(Class::GitConfig, "config", text), [key], "{text}");
        }
        let harmless =
            "[core]\nbare\nfsmonitor = true\n[alias]\nst = status\n[remote \"o\"]\nurl = x";
        assert!(keys(Class::GitConfig, "config", harmless).is_empty());
    }

    #[test]
    fn agent_hooks_and_servers() {
        let json = r#"{"theme": "dark", "projects": {"p": {"mcpServers": {}}, "q": {"mcpServers": {"x": {}}}}}"#;
        assert_eq!(keys(Class::Settings, "a.json", json), ["projects.q.mcpServers.x"]);
        assert_eq!(keys(Class::Settings, "a.toml", "notify = ['x']"), ["notify"]);
    }
}
