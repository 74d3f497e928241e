//! Turns what one run needed into rules that also fit the next.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use reins_model::{Kind, Rule, join_words};

/// This many rules for files in one folder become one for the folder.
const MIN_FILES_FOR_FOLDER_RULE: usize = 3;
/// Linux picks a port from here up for a socket that asks for none.
const FIRST_EPHEMERAL_PORT: u16 = 32_768;

const UUID: &str = "[0-9A-Fa-f]{8}(?:-[0-9A-Fa-f]{4}){3}-[0-9A-Fa-f]{12}";
const TIMESTAMP: &str = "[0-9]{4}-[0-9]{2}-[0-9]{2}[T_-][0-9]{2}(?:[.:_-][0-9]+)+Z?";

/// A rule that would have let a run go on.
#[derive(Clone, Debug)]
pub struct Proposal {
    /// What to allow.
    pub rule: Rule,
    /// Why the run was stopped.
    pub why: String,
    /// Whether the policy or a person refused it on purpose.
    pub was_denied: bool,
}

/// The rules that a run's records name.
#[derive(Default)]
pub struct Proposals(BTreeMap<Rule, Proposal>);

impl Proposals {
    /// Adds a rule for something that was asked about and not refused on purpose.
    pub fn add_needed(&mut self, rule: &Rule, why: &str) {
        let rule = generalised(rule);
        self.0.entry(rule.clone()).or_insert(Proposal {
            rule,
            why: why.to_owned(),
            was_denied: false,
        });
    }

    /// Adds a rule for something that the policy or a person denied.
    pub fn add_denied(&mut self, rule: &Rule, why: &str) {
        let rule = generalised(rule);
        self.0.insert(rule.clone(), Proposal { rule, why: why.to_owned(), was_denied: true });
    }

    /// The rules in order, with many for one folder replaced by one for the folder.
    pub fn condensed(&self) -> Vec<Proposal> {
        let mut by_folder: BTreeMap<Rule, Vec<&Proposal>> = BTreeMap::new();
        for proposal in self.0.values().filter(|proposal| !proposal.was_denied) {
            if let Some(folder) = folder_rule(&proposal.rule) {
                by_folder.entry(folder).or_default().push(proposal);
            }
        }
        // A rule for the folder would also allow what was denied in it.
        let holds_denied = |folder: &Rule| {
            self.0.values().any(|other| other.was_denied && lies_in(folder, &other.rule))
        };
        by_folder.retain(|folder, files| {
            files.len() >= MIN_FILES_FOR_FOLDER_RULE && !holds_denied(folder)
        });

        let mut all = self.0.clone();
        for (folder, files) in &by_folder {
            all.insert(folder.clone(), Proposal { rule: folder.clone(), ..files[0].clone() });
        }
        all.retain(|rule, _| {
            !by_folder.keys().any(|folder| folder != rule && covers(folder, rule))
        });
        all.into_values().collect()
    }
}

/// The rule for the folder that a path rule is in, unless that is a whole home or workspace.
fn folder_rule(rule: &Rule) -> Option<Rule> {
    if !matches!(rule.kind, Kind::Read | Kind::Write) || rule.qualifier.is_some() {
        return None;
    }
    let (folder, _) = rule.pattern.rsplit_once('/')?;
    let is_top_level = folder.strip_prefix('/').is_some_and(|rest| !rest.contains('/'));
    if is_top_level || matches!(folder, "" | "~" | "~/.config" | "~/.local" | "~/.local/share") {
        return None;
    }
    Some(Rule { pattern: format!("{folder}/**"), ..rule.clone() })
}

fn covers(folder_rule: &Rule, rule: &Rule) -> bool {
    lies_in(folder_rule, rule)
        && folder_rule.program == rule.program
        && folder_rule.package == rule.package
}

fn lies_in(folder_rule: &Rule, rule: &Rule) -> bool {
    let folder = folder_rule.pattern.trim_end_matches('*');
    folder_rule.kind == rule.kind && rule.pattern.starts_with(folder)
}

/// The flag that allows `rule` in another run, quoted for a shell.
pub fn allow_flag(rule: &Rule) -> String {
    format!("--allow {}", join_words([generalised(rule).to_string()]))
}

/// The rule with wildcards for what will differ in the next run: process ids, hashes, times and the
/// random part of temporary names, and ephemeral ports on this machine.
fn generalised(rule: &Rule) -> Rule {
    let pattern = match rule.kind {
        // The name of a secret is what tells it from its neighbours.
        Kind::Read | Kind::Exec | Kind::Sql | Kind::Tool | Kind::Container => return rule.clone(),
        _ if rule.qualifier.is_some() => return rule.clone(),
        Kind::Write => generalise_path(&rule.pattern),
        _ if rule.pattern.starts_with("unix:") => generalise_path(&rule.pattern),
        _ => with_any_ephemeral_port(rule).unwrap_or_else(|| rule.pattern.clone()),
    };
    Rule { pattern, ..rule.clone() }
}

fn with_any_ephemeral_port(rule: &Rule) -> Option<String> {
    let (host, port) = rule.pattern.rsplit_once(':')?;
    let is_local = rule.kind == Kind::Listen || matches!(host, "localhost" | "127.0.0.1" | "[::1]");
    if !is_local || port.parse::<u16>().ok()? < FIRST_EPHEMERAL_PORT {
        return None;
    }
    Some(format!("{host}:{FIRST_EPHEMERAL_PORT}-{}", u16::MAX))
}

fn generalise_path(pattern: &str) -> String {
    pattern.split('/').map(generalise_name).collect::<Vec<_>>().join("/")
}

fn generalise_name(name: &str) -> String {
    static WORD: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(&format!("({UUID}|{TIMESTAMP})|[0-9A-Za-z]+")).ok());
    static WILDCARDS: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"\*([._-]?\*)+").ok());
    let (Some(word), Some(wildcards)) = (&*WORD, &*WILDCARDS) else { return name.to_owned() };
    if name.contains(['[', '{', '\\', '*']) {
        return name.to_owned();
    }
    // Python's temporary names may hold `_`, which would split them.
    if name.starts_with("tmp")
        && name.split('.').next().is_some_and(|stem| stem.len() == "tmpXXXXXXXX".len())
    {
        return "tmp*".to_owned();
    }
    let lower = name.to_ascii_lowercase();
    let is_temporary = lower.contains("tmp") || lower.contains("temp");
    let replaced = word.replace_all(name, |found: &Captures<'_>| {
        let word = &found[0];
        let is_number = word.bytes().all(|byte| byte.is_ascii_digit());
        if found.get(1).is_some() || is_temporary && is_number {
            return "*".to_owned();
        }
        // `mkstemp` puts random characters right after a prefix.
        match ["tmp", "sed"].into_iter().find(|prefix| word.starts_with(prefix)) {
            Some("tmp") if word.len() >= 9 => "tmp*".to_owned(),
            Some("sed") if word.len() == "sedXXXXXX".len() && word.contains(char::is_uppercase) => {
                "sed*".to_owned()
            }
            Some(prefix) if is_random(&word[3..]) => format!("{prefix}*"),
            _ if is_random(word) => "*".to_owned(),
            _ => word.to_owned(),
        }
    });
    let replaced = wildcards.replace_all(&replaced, "*");
    // A bare `*` would cover everything beside it.
    if replaced.chars().any(char::is_alphanumeric) {
        replaced.into_owned()
    } else {
        name.replace(char::is_alphanumeric, "?")
    }
}

/// Whether a word looks like a process id, a hash or the output of `mkstemp`.
fn is_random(word: &str) -> bool {
    let bytes = word.as_bytes();
    if bytes.iter().all(u8::is_ascii_digit) {
        return bytes.len() >= 5;
    }
    let hex = word.trim_start_matches("0x");
    if hex.bytes().all(|byte| byte.is_ascii_hexdigit()) && hex.contains(char::is_numeric) {
        return hex.len() >= 8;
    }
    // A word such as `Python3` or `myFile` changes between cases and digits once or twice.
    let class = |byte: u8| (byte.is_ascii_digit(), byte.is_ascii_uppercase());
    let changes = bytes.windows(2).filter(|pair| class(pair[0]) != class(pair[1])).count();
    bytes.len() >= 6 && changes >= 3 && changes * 2 >= bytes.len()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_differs_between_runs_becomes_a_wildcard() {
        for (rule, expected) in [
            ("write:~/x/_tmp_866_b079a1c3d2e4f5", "write:~/x/_tmp_*"),
            ("write:~/x/.a.json.tmp.1234.1766678400", "write:~/x/.a.json.tmp.*"),
            ("write:~/x/sedA3xQz9", "write:~/x/sed*"),
            ("write:~/x/tmpab_cdefg", "write:~/x/tmp*"),
            ("write:~/x/job-550e8400-e29b-41d4-a716-446655440000/log", "write:~/x/job-*/log"),
            ("write:~/x/cmd_2026-12-25_16.43.39.log", "write:~/x/cmd_*.log"),
            ("write:~/x/0123abcd", "write:~/x/????????"),
            ("connect:unix:/tmp/ssh-Xk3fP9qLm2Zw/agent.41234", "connect:unix:/tmp/ssh-*/agent.*"),
            ("write:~/sedyqSDLS", "write:~/sed*"),
            ("listen:0.0.0.0:40001", "listen:0.0.0.0:32768-65535"),
            ("connect:127.0.0.1:45678", "connect:127.0.0.1:32768-65535"),
        ] {
            assert_eq!(generalised(&rule.parse().unwrap()).to_string(), expected);
        }
        for rule in [
            "write:~/Documents/myNotes2024.txt",
            "write:~/x/python3.11/template.html",
            "read:~/keys/0123456789abcdef.pem",
            "listen:0.0.0.0:8080",
            "connect:example.test:45678",
        ] {
            assert_eq!(generalised(&rule.parse().unwrap()).to_string(), rule);
        }
    }

    #[test]
    fn a_folder_rule_never_covers_what_was_denied() {
        let mut proposals = Proposals::default();
        for name in ["a/1", "a/2", "a/3", "b/1", "b/2", "b/3"] {
            proposals.add_needed(&format!("write:~/{name}").parse().unwrap(), "");
        }
        proposals.add_denied(&"write:~/b/4".parse().unwrap(), "");
        let patterns: Vec<_> =
            proposals.condensed().into_iter().map(|proposal| proposal.rule.pattern).collect();
        assert_eq!(patterns, ["~/a/**", "~/b/1", "~/b/2", "~/b/3", "~/b/4"]);
    }
}
