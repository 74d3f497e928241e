//! Writes policy files for `reins init` and `reins learn --write`.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use reins_model::{Rule, Verdict};

use super::schema::Layer;
use super::stored::{self, trust};
use crate::config::places::PROJECT_FILE;
use crate::pattern::Anchors;
use crate::rules::rule_as_yaml;
use crate::{Error, Places, yaml};

const STARTER: &str = include_str!("../../data/starter.yaml");

/// The user's policy file, or a workspace's own.
pub struct PolicyFile<'a> {
    places: &'a Places,
    path: PathBuf,
    /// The workspace whose own file this is.
    workspace: Option<&'a Path>,
}

impl<'a> PolicyFile<'a> {
    /// The file that counts for every run of the user.
    pub fn of_user(places: &'a Places) -> Self {
        Self { places, path: places.user_policy(), workspace: None }
    }

    /// A workspace's `reins.yaml`.
    pub fn of_workspace(places: &'a Places, workspace: &'a Path) -> Self {
        Self { places, path: workspace.join(PROJECT_FILE), workspace: Some(workspace) }
    }

    /// Where it is, or would be.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Writes a starter and trusts it. The rules that would open `registries` to uploads are
    /// commented out in it. Fails if the file exists.
    pub fn create(&self, registries: &[(Rule, String)]) -> Result<(), Error> {
        let failed = |cause| Error(format!("cannot write {}: {cause}", self.path.display()));
        fs::create_dir_all(&self.places.config).map_err(failed)?;
        let mut text = STARTER.to_owned();
        if !registries.is_empty() {
            text += "\n  # Downloads from these registries pass already. A rule lets uploads pass too.\n";
            text += &items(registries, "  # ", "\n");
        }
        fs::File::create_new(&self.path)
            .and_then(|mut file| file.write_all(text.as_bytes()))
            .map_err(failed)?;
        self.trust()
    }

    /// Adds the `allow` rules that the file lacks, keeps the rest of its text, and returns how many
    /// it added. A workspace's file must be trusted already, and stays so.
    pub fn add_rules(&self, rules: &[(Rule, String)]) -> Result<usize, Error> {
        if self.path.symlink_metadata().is_err() {
            self.create(&[])?;
        }
        let old_text = yaml::read_text(&self.path)?;
        if let Some(workspace) = self.workspace
            && !stored::is_trusted(self.places, workspace, &old_text)
        {
            return Err(Error::in_file(
                &self.path,
                "it is new or has changed; read it, then run `reins trust`",
            ));
        }
        let old_rules = self.rules_in(&old_text)?;
        let is_new = |(rule, _): &&(Rule, String)| {
            !old_rules.contains(&(Verdict::Allow, rule.clone(), None))
        };
        let added: Vec<_> = rules.iter().filter(is_new).cloned().collect();
        if added.is_empty() {
            return Ok(0);
        }
        let text = with_rules(&old_text, &added);
        if !self.rules_in(&text).is_ok_and(|rules| rules.len() == old_rules.len() + added.len()) {
            let cause =
                "rules can be added only to a `rules:` list with one item a line; add them by hand";
            return Err(Error::in_file(&self.path, cause));
        }
        self.replace(&text).map_err(|cause| Error::in_file(&self.path, cause))?;
        self.trust()?;
        Ok(added.len())
    }

    fn rules_in(&self, text: &str) -> Result<Vec<(Verdict, Rule, Option<String>)>, Error> {
        let base = self.workspace.unwrap_or(&self.places.current).to_owned();
        let anchors = Anchors { home: self.places.home.clone(), base };
        let rules = Layer::parse(&self.path, text)?.rules(&anchors)?;
        Ok(rules.into_iter().map(|rule| (rule.verdict, rule.text, rule.program)).collect())
    }

    /// Replaces the content whole or not at all, through a symlink if the file is one.
    fn replace(&self, text: &str) -> std::io::Result<()> {
        let path = self.path.canonicalize()?;
        let mut fresh = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&path))?;
        fresh.write_all(text.as_bytes())?;
        fresh.as_file().set_permissions(path.metadata()?.permissions())?;
        fresh.persist(path)?;
        Ok(())
    }

    fn trust(&self) -> Result<(), Error> {
        if let Some(workspace) = self.workspace {
            trust(self.places, workspace, true)?;
        }
        Ok(())
    }
}

fn items(rules: &[(Rule, String)], indent: &str, line_end: &str) -> String {
    let item = |(rule, comment): &(Rule, String)| {
        // A line break in the comment would start a rule of its own.
        let comment = comment.replace(|next: char| next.is_control() || next.is_whitespace(), " ");
        format!("{indent}{}  # {comment}{line_end}", rule_as_yaml(Verdict::Allow, rule))
    };
    rules.iter().map(item).collect()
}

/// `text` with more items at the start of its `rules` list.
fn with_rules(text: &str, rules: &[(Rule, String)]) -> String {
    let line_end = if text.contains("\r\n") { "\r\n" } else { "\n" };
    let mut lines = text.lines();
    let mut result = String::new();
    let mut heading = "rules:".to_owned();
    for line in lines.by_ref() {
        if line.starts_with("rules:") {
            heading = line.replacen(" []", "", 1);
            break;
        }
        result = result + line + line_end;
    }
    let first_item =
        lines.clone().find(|line| !line.trim().is_empty() && !line.trim().starts_with('#'));
    let indent = match first_item.and_then(|line| line.split_once('-')) {
        Some((indent, _)) if indent.trim().is_empty() => indent,
        _ => "  ",
    };
    result = result + &heading + line_end + &items(rules, indent, line_end);
    for line in lines {
        result = result + line + line_end;
    }
    result
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rules_join_the_list_however_it_is_written() {
        let rules = [("read:a".parse().unwrap(), "one\ntwo".to_owned())];
        for (old, expected) in [
            ("", "rules:\n  ITEM\n"),
            ("audit_mode: true", "audit_mode: true\nrules:\n  ITEM\n"),
            ("rules: []\nenv: [A]\n", "rules:\n  ITEM\nenv: [A]\n"),
            (
                "rules: # mine\r\n- deny: {read: b}\r\n",
                "rules: # mine\r\nITEM\r\n- deny: {read: b}\r\n",
            ),
        ] {
            let expected = expected.replace("ITEM", r#"- allow: {read: "a"}  # one two"#);
            assert_eq!(with_rules(old, &rules), expected);
        }
    }
}
