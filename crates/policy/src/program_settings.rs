//! Finds the settings in a git or agent configuration that make a program run. The keys are in
//! settings.txt.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::LazyLock;

use serde_json::Value;

use reins_model::table::{self, Lists, Row};
use reins_model::wildcard;

use crate::config::mark::Class;

const SETTINGS: &str = include_str!("../data/settings.txt");
static WORDS: LazyLock<Lists> = LazyLock::new(|| Lists::of(SETTINGS));
const GIT_LFS_FILTERS: [&str; 5] = [
    "git-lfs clean -- %f",
    "git-lfs smudge -- %f",
    "git-lfs smudge --skip -- %f",
    "git-lfs filter-process",
    "git-lfs filter-process --skip",
];

/// A setting that names a program.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ProgramSetting {
    pub key: String,
    pub value: String,
}

/// `None` if the text cannot be understood.
pub fn find(class: Class, path: &Path, content: &[u8]) -> Option<BTreeSet<ProgramSetting>> {
    if class == Class::GitConfig {
        return find_in_git_config(&String::from_utf8_lossy(content));
    }
    let tree = parse(path, str::from_utf8(content).ok()?)?;
    let mut found = BTreeSet::new();
    let applies = |row: &Row| {
        let path = path.to_string_lossy();
        let is_ending = |ending| wildcard(format!("*{ending}"), &*path);
        row.class() == "agent" && (row.cell(2).is_empty() || row.words(2).any(is_ending))
    };
    for key in table::rows(SETTINGS).filter(applies).flat_map(|row| row.words(1)) {
        collect(&tree, &key.split('.').collect::<Vec<_>>(), "", &mut found);
    }
    // That file is mostly Claude Code's own notes, under names that change with each version.
    if !path.ends_with(".claude.json") {
        collect_by_words(&tree, "", &mut found);
    }
    Some(found)
}

/// Adds each setting whose key has a word for a program, a host or a permission.
fn collect_by_words(tree: &Value, at: &str, found: &mut BTreeSet<ProgramSetting>) {
    if WORDS.has("harmless", at) || found.iter().any(|setting| setting.key == at) {
        return;
    }
    match tree {
        Value::Null | Value::Bool(false) => {}
        Value::Object(entries) => {
            for (name, value) in entries {
                collect_by_words(
                    value,
                    &if at.is_empty() { name.clone() } else { format!("{at}.{name}") },
                    found,
                );
            }
        }
        Value::Array(items) if !has_word("acts", at) && !is_permission(at) => {
            let mut inner = BTreeSet::new();
            for item in items {
                let mut of_item = BTreeSet::new();
                collect_by_words(item, at, &mut of_item);
                inner.extend(of_item);
            }
            found.extend(inner);
        }
        _ if is_permission(at) || !is_inert(tree) && has_word("acts", at) => {
            add_parts(tree, at, found)
        }
        _ => {}
    }
}

pub fn is_permission(key: &str) -> bool {
    has_word("permits", key)
}

/// A name that is a path or a pattern was chosen by the user, and says nothing.
fn has_word(list: &str, key: &str) -> bool {
    let names = key.split('.').filter(|name| !name.contains(['/', '*']));
    names.flat_map(reins_secrets::words).any(|word| WORDS.has(list, word))
}

pub fn parse(path: &Path, text: &str) -> Option<Value> {
    let text = text.trim_start_matches('\u{feff}');
    if text.trim().is_empty() {
        return Some(Value::Null);
    }
    match path.extension().and_then(|extension| extension.to_str()) {
        Some("toml") => toml::from_str(text).ok(),
        Some("yml" | "yaml") => serde_saphyr::from_str(text).ok(),
        // An agent that reads strict JSON runs nothing from a file with comments.
        _ => jsonc_parser::parse_to_serde_value(text, &Default::default()).ok(),
    }
}

fn find_in_git_config(text: &str) -> Option<BTreeSet<ProgramSetting>> {
    let mut found = BTreeSet::new();
    for setting in reins_git::config::parse(text)? {
        let value = setting.value.unwrap_or_default();
        if git_runs(&setting.key.to_ascii_lowercase(), &value) {
            found.insert(ProgramSetting { key: setting.key, value });
        }
    }
    Some(found)
}

fn git_runs(key: &str, value: &str) -> bool {
    // As programs, `true` and `false` do nothing. As paths, they are names like any other.
    let is_path = key.ends_with("path") || key.ends_with("dir");
    let is_switch = value.is_empty() || matches!(value, "true" | "false") && !is_path;
    let is_lfs = key.starts_with("filter.lfs.") && GIT_LFS_FILTERS.contains(&value);
    if is_lfs || is_switch && !key.starts_with("protocol.") {
        return false;
    }
    let is_listed = |class: &str| {
        table::rows(SETTINGS).filter(|row| row.class() == class).any(|row| {
            row.words(1).any(|pattern| wildcard(pattern, key))
                && (row.cell(2).is_empty() || row.words(2).any(|pattern| wildcard(pattern, value)))
        })
    };
    is_listed("git") && !is_listed("plain")
}

/// Adds what `tree`, which is at the key `at`, has under the rest of a key.
fn collect(tree: &Value, rest: &[&str], at: &str, found: &mut BTreeSet<ProgramSetting>) {
    let Some((pattern, rest)) = rest.split_first() else {
        add_parts(tree, at, found);
        return;
    };
    for (name, value) in tree.as_object().into_iter().flatten() {
        if *pattern != "*" && pattern != name {
            continue;
        }
        let at = if at.is_empty() { name.clone() } else { format!("{at}.{name}") };
        if !rest.is_empty() || *pattern != "*" {
            collect(value, rest, &at, found);
        } else if !is_inert(value) {
            // A server's command, arguments and variables make one program.
            found.insert(ProgramSetting { key: at, value: value.to_string() });
        }
    }
}

/// Adds the parts of a value one by one, so that removing a hook or a plugin adds nothing.
fn add_parts(value: &Value, at: &str, found: &mut BTreeSet<ProgramSetting>) {
    match value {
        Value::Null | Value::Bool(false) => {}
        Value::Object(entries) if !entries.contains_key("command") => {
            for (name, entry) in entries {
                add_parts(entry, &format!("{at}.{name}"), found);
            }
        }
        Value::Array(entries) if !is_command_line(at) => {
            for entry in entries {
                found.insert(ProgramSetting { key: at.to_owned(), value: entry.to_string() });
            }
        }
        _ => {
            found.insert(ProgramSetting { key: at.to_owned(), value: value.to_string() });
        }
    }
}

/// Whether a list at this key is one program's words, whose order matters.
fn is_command_line(key: &str) -> bool {
    WORDS.has("command-line", key)
}

/// Whether an entry is a switch or a number, or turns something off.
fn is_inert(value: &Value) -> bool {
    match value {
        Value::Null | Value::Bool(_) | Value::Number(_) => true,
        Value::String(text) => {
            matches!(text.as_str(), "true" | "false") || text.parse::<u64>().is_ok()
        }
        Value::Object(entries) => {
            let turns_off = |(name, value): (&String, &Value)| {
                name == "enabled" && *value == false || name == "disabled" && *value == true
            };
            entries.len() == 1 && entries.iter().all(turns_off)
        }
        Value::Array(_) => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn keys(class: Class, name: &str, text: &str) -> String {
        let found = find(class, Path::new(name), text.as_bytes()).unwrap();
        found.into_iter().map(|setting| setting.key).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn git_settings_in_every_spelling() {
        for (text, expected) in [
            ("[core]\n\tfsmonitor = ./x\n", "core.fsmonitor"),
            ("[CORE] SshCommand=x", "core.sshcommand"),
            ("[user]name=a # \\\n[core]\npager=\"x;y\"", "core.pager"),
            ("[filter \"a]b\"]\nclean = x", "filter.a]b.clean"),
            ("[diff.x]\ntextconv = \\\n x", "diff.x.textconv"),
            ("[alias]\nst = \"!sh\"", "alias.st"),
            ("[core]\npager = cat\neditor = \"vim -S x\"", "core.editor"),
            ("[core]\nhooksPath = true", "core.hookspath"),
            ("[core]\nbare\nfsmonitor = true\n[alias]\nst = status\n[remote \"o\"]\nurl = x", ""),
        ] {
            assert_eq!(keys(Class::GitConfig, "config", text), expected, "{text}");
        }
    }

    #[test]
    fn a_key_counts_only_at_its_place() {
        for (file, text, expected) in [
            (
                ".claude.json",
                r#"{"projects": {"p.q": {"mcpServers": {"x": {"command": "y"}}}}}"#,
                "projects.p.q.mcpServers.x",
            ),
            (
                ".claude.json",
                r#"{"tips": {"statusLine": {"command": 2}, "hooks": 1}, "mcpServers": {}}"#,
                "",
            ),
            (
                "settings.json",
                r#"{"statusLine": {"command": "x", "padding": 1}}"#,
                "statusLine.command",
            ),
            ("settings.json", r#"{"env": {"A": "1", "NODE_OPTIONS": "-r x"}}"#, "env.NODE_OPTIONS"),
            ("settings.json", r#"{"hooks": {}, "hooks": {"Stop": ["x"]}}"#, "hooks.Stop"),
            ("settings.json", r#"{"mcp": {"allowed": ["a"]}, "editor": "vim"}"#, "mcp.allowed"),
            (
                "settings.json",
                r#"{"newTool": [{"binaryPath": "x", "label": "y"}]}"#,
                "newTool.binaryPath",
            ),
            (
                "opencode.jsonc",
                "{\n// mine\n\"theme\": \"a\", /* b */ \"lsp\": {\"c\": {\"disabled\": true}},\n}",
                "",
            ),
            (
                "opencode.jsonc",
                "\u{feff}{ // mine\r\n\"mcp\": {\"x\": {\"command\": [\"y\"]},},}",
                "mcp.x",
            ),
            ("config.toml", "notify = ['x']\n[tui]\nnotify = true", "notify"),
            (".aider.conf.yml", "model: a\nlint-cmd:\n  - x", "lint-cmd"),
        ] {
            assert_eq!(keys(Class::Settings, file, text), expected, "{text}");
        }
    }

    #[test]
    fn deep_nesting_is_unreadable_and_no_crash() {
        for file in ["a.json", "a.toml", "a.yml"] {
            let start = if file == "a.toml" { "a = " } else { "" };
            let text = start.to_owned() + &"[".repeat(200_000);
            assert!(find(Class::Settings, Path::new(file), text.as_bytes()).is_none(), "{file}");
        }
    }
}
