//! The rules that would settle an access.

use std::path::Path;

use reins_model::{Cause, Endpoint, Evidence, Kind, Peer, Rule, ToolCall, escape_word, join_words};
use reins_secrets::REDACTED;

use crate::access::{Access, Edit};
use crate::command::Command;
use crate::pattern::database::ALL;
use crate::{Policy, Zone};

struct Patterns {
    exact: String,
    wider: Option<String>,
}

impl Policy {
    /// The rule that covers just this access, and one that covers its folder, family or domain.
    pub(crate) fn rules_for(&self, access: &Access<'_>, evidence: &dyn Evidence) -> Option<Cause> {
        let patterns = match access {
            Access::Write(path, edit) => self.write_patterns(path, *edit, evidence),
            Access::Read(path) | Access::MoveUnlisted(path) => self.path_patterns(path),
            Access::Exec(command) => self.command_patterns(command),
            Access::Connect(to, _) | Access::Listen(to) => self.endpoint_patterns(to),
            Access::Tool(call) => self.tool_patterns(call),
            Access::Intrude(_) | Access::Grant(_) | Access::Send { .. } | Access::ToolInput(_) => {
                return None;
            }
        };
        let kind = access.kind()?;
        let rule = |pattern| rule_of_caller(Rule::new(kind, pattern), evidence);
        Some(Cause { exact: rule(patterns.exact), wider: patterns.wider.map(rule) })
    }

    /// The `sql` rules that would mark a database as disposable.
    pub fn rules_for_database(
        &self,
        to: Endpoint<'_>,
        database: &str,
        evidence: &dyn Evidence,
    ) -> Option<Cause> {
        let server = self.rules_for(&Access::Connect(to, Peer::Outside), evidence)?.exact.pattern;
        let rule = |database: &str| {
            rule_of_caller(Rule::new(Kind::Sql, format!("{server}/{database}")), evidence)
        };
        if database == ALL || database.is_empty() {
            return Some(Cause { exact: rule(ALL), wider: None });
        }
        // A database must not be able to widen the pattern by its name.
        let exact = rule(&database.replace(['*', '/', '#'], "?"));
        Some(Cause { exact, wider: Some(rule(ALL)) })
    }

    fn path_patterns(&self, path: &Path) -> Patterns {
        let exact = self.anchors.pattern_for(path);
        let folder = path.parent().unwrap_or(path);
        if self.anchors.home.starts_with(folder) || folder == self.anchors.base {
            return Patterns { exact, wider: None };
        }
        Patterns { exact, wider: Some(self.anchors.pattern_for(folder) + "/**") }
    }

    fn write_patterns(&self, path: &Path, edit: Edit<'_>, evidence: &dyn Evidence) -> Patterns {
        let mut patterns = self.path_patterns(path);
        if let Some(exact) = self.folder_pattern(path, edit, evidence) {
            // A new folder still widens to the one that holds it.
            let is_new_folder = exact.strip_suffix("/**") == Some(&patterns.exact);
            return Patterns { exact, wider: patterns.wider.filter(|_| is_new_folder) };
        }
        if self.zone(path) == Zone::Outside
            && let Some(project) = self.working_tree_above(path, evidence)
        {
            patterns.wider = Some(self.anchors.pattern_for(project) + "/**");
        }
        patterns
    }

    fn command_patterns(&self, command: &Command<'_>) -> Patterns {
        let pattern_for = |word: &str| escape_word(&self.redact(word)).replace(REDACTED, "?*");
        let mut words = vec![pattern_for(command.name())];
        words.extend(command.arguments.iter().map(|word| pattern_for(word)));
        let has_subcommand = words.get(1).is_some_and(|word| {
            word.starts_with(char::is_alphabetic) && !word.contains(['/', '.', ' '])
        });
        let family = if has_subcommand { &words[..2] } else { &words[..1] };
        Patterns { exact: join_words(&words), wider: Some(join_words(family) + " *") }
    }

    fn tool_patterns(&self, call: &ToolCall<'_>) -> Patterns {
        // A `#` could pass for the start of a qualifier.
        let pattern_for =
            |name: &str| escape_word(&self.redact(name)).replace(REDACTED, "?*").replace('#', "?");
        let server = pattern_for(call.server);
        let exact = format!("{server}/{}", pattern_for(call.tool));
        Patterns { exact, wider: Some(server + "/*") }
    }

    fn endpoint_patterns(&self, endpoint: &Endpoint<'_>) -> Patterns {
        match endpoint {
            Endpoint::Unix(path) => {
                Patterns { exact: format!("unix:{}", self.anchors.pattern_for(path)), wider: None }
            }
            Endpoint::Abstract(name) => {
                let name = escape_word(&String::from_utf8_lossy(name));
                Patterns { exact: format!("unix:@{name}"), wider: None }
            }
            Endpoint::Inet { .. } => {
                let exact = self.redact(&endpoint.to_string()).replace(REDACTED, "*");
                let wider = exact.rsplit_once(':').map(|(host, _)| host.to_owned());
                Patterns { exact, wider }
            }
        }
    }
}

/// An answer about an install script covers that package alone.
pub(super) fn rule_of_caller(rule: Rule, evidence: &dyn Evidence) -> Rule {
    match evidence.principal().package() {
        Some(package) => rule.for_package(package),
        None => rule,
    }
}
