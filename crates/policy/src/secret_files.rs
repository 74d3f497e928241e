//! Whether a file that is named like a secret may hold one that the run has not seen.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use reins_model::{Action, Change, Evidence, table};
use sha2::{Digest, Sha256};

use crate::Policy;
use crate::environment::is_secret_name;
use crate::git::history::Wanted;
use crate::layout::{Class, Mark, regular_target};
use crate::secrets::is_placeholder;
use crate::state::insert_bounded;

/// The most that is read to see whether a file holds a secret.
pub const MAX_CONFIG_BYTES: usize = 8 << 20;
/// A word this long, with letters and digits, is taken for a token whatever its key.
const MIN_TOKEN_LENGTH: usize = 12;

/// The secret files whose content came from the run itself.
#[derive(Default)]
pub struct OwnSecrets {
    /// Those that it still has open for writing.
    being_written: HashSet<PathBuf>,
    /// The SHA-256 of each once it was closed. What a person adds later makes another content.
    digests: HashSet<[u8; 32]>,
}

impl Policy {
    /// What kind of secret reading `path` would give the run, if any.
    pub(crate) fn unseen_secret(&self, path: &Path, evidence: &dyn Evidence) -> Option<Mark> {
        if let Some(mark) = self.masked_mark(path) {
            return Some(mark);
        }
        if let Some(mark) = self.layout.store(path) {
            let is_harmless = mark.class == Class::TokenFile && !self.holds_token(path, evidence);
            return if is_harmless { None } else { Some(mark) };
        }
        let Some(mark) = self.layout.secret_by_name(path) else {
            return self.token_in_settings(path, evidence);
        };
        // Each line of a dotenv file is scanned, which would take too long beyond what can be masked.
        let limit = if mark.class == Class::Dotenv {
            reins_secrets::MAX_FILE_BYTES
        } else {
            MAX_CONFIG_BYTES
        };
        let Some(content) = evidence.content(path, limit) else { return Some(mark) };
        if self.is_own_secret(path, &content) || self.is_harmless(path, mark, &content, evidence) {
            None
        } else {
            Some(mark)
        }
    }

    /// Hears that a caller has reached the regular file `target` by the name `link`.
    #[doc(hidden)]
    pub fn note_followed_link(&self, link: &Path, target: &Path) {
        self.layout.note_symlink(link, || Some(target.to_owned()));
    }

    /// The file that a symlink leads to, if the link's name makes that a secret file.
    #[doc(hidden)]
    pub fn secret_behind(&self, link: &Path) -> Option<PathBuf> {
        self.layout.note_symlink(link, || regular_target(link))
    }

    /// Whether a file that is secret only while it holds a token does, or cannot be read.
    pub(crate) fn holds_token(&self, path: &Path, evidence: &dyn Evidence) -> bool {
        let content = evidence.content(path, MAX_CONFIG_BYTES);
        content.is_none_or(|content| self.has_token(path, &content))
    }

    fn has_token(&self, path: &Path, content: &[u8]) -> bool {
        !self.secrets.values_in(&String::from_utf8_lossy(content)).is_empty()
            || !self.secret_readings(path, content).is_empty()
    }

    pub(crate) fn is_harmless(
        &self,
        path: &Path,
        mark: Mark,
        content: &[u8],
        evidence: &dyn Evidence,
    ) -> bool {
        let text = String::from_utf8_lossy(content);
        let text = text.trim_start_matches('\u{feff}');
        if text.trim().is_empty()
            || mark.class == Class::TokenFile && !self.has_token(path, content)
        {
            return true;
        }
        if mark.class != Class::Dotenv {
            return self.was_committed(path, Wanted::RecentContent(content));
        }
        let mut suspects: Vec<_> =
            text.lines().filter(|line| self.may_be_secret_line(line)).collect();
        // What the example beside it says is no secret, as anyone may read that.
        for name in [".env.example", ".env.sample", ".env.template", ".env.dist"] {
            if !suspects.is_empty()
                && let Some(example) =
                    evidence.content(&path.with_file_name(name), MAX_CONFIG_BYTES)
            {
                let example = String::from_utf8_lossy(&example);
                let lines: HashSet<_> = example.lines().collect();
                suspects.retain(|suspect| !lines.contains(suspect));
            }
        }
        suspects.is_empty() || self.was_committed(path, Wanted::RecentLines(&suspects))
    }

    /// In a dotenv file, a line is suspect unless it is plainly harmless.
    fn may_be_secret_line(&self, line: &str) -> bool {
        let is_comment = line.trim_start().starts_with('#');
        let line = line.trim().trim_start_matches(['#', ' ']);
        let line = line.strip_prefix("export ").unwrap_or(line);
        let is_key = |key: &str| {
            key.trim().bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.-".contains(&byte))
        };
        match line.split_once('=') {
            Some((key, value)) if is_key(key) && !looks_like_token(key) => {
                let quoted = value.split(" #").next().unwrap_or(value).trim();
                let value = quoted.trim_matches(['"', '\'']);
                let key = key.trim();
                // Single quotes keep `$name` from being a reference.
                let is_literal = quoted.starts_with("'$") && !value.contains('{');
                if is_stock_value(value) && !is_literal {
                    return line
                        .split_once(" #")
                        .is_some_and(|(_, comment)| looks_like_token(comment));
                }
                if let Some((password, rest)) = url_password(value) {
                    return !is_stock_value(password) || looks_like_token(rest);
                }
                let is_public = key.contains("PUBLIC") || key.contains("PUBLISHABLE");
                names_secret(key)
                    || !is_public && looks_like_token(line)
                    || self.secrets.first(line).is_some()
            }
            _ if is_comment => looks_like_token(line) || !self.secrets.values_in(line).is_empty(),
            _ => !line.is_empty(),
        }
    }

    fn is_own_secret(&self, path: &Path, content: &[u8]) -> bool {
        let own = &self.state.read().own_secrets;
        own.being_written.contains(path)
            || !own.digests.is_empty() && own.digests.contains(&Sha256::digest(content).0)
    }

    /// Whether a file under a `mask` rule holds only what the run wrote, as an editor's new copy does.
    pub(crate) fn has_nothing_to_mask(&self, path: &Path, evidence: &dyn Evidence) -> bool {
        if self.masked_mark(path).is_some() {
            return false;
        }
        // Someone may have put another file under that name since.
        if self.is_being_written(path) && evidence.outputs().iter().any(|output| output == path) {
            return true;
        }
        let has_written_any = !self.state.read().own_secrets.digests.is_empty();
        let is_own = |content: Vec<u8>| {
            self.state.read().own_secrets.digests.contains(&Sha256::digest(content).0)
        };
        has_written_any && evidence.content(path, reins_secrets::MAX_FILE_BYTES).is_some_and(is_own)
    }

    /// Notes an open after which a file under a `mask` rule will hold only what the run wrote.
    fn observe_masked_file(&self, action: &Action<'_>, path: &Path, evidence: &dyn Evidence) {
        let opens =
            matches!(action, Action::Write { change: Change::Create | Change::Content, .. });
        if !opens || !self.has_mask_rule(path, evidence) || self.masked_mark(path).is_some() {
            return;
        }
        if evidence.size(path) == Some(0) || self.has_nothing_to_mask(path, evidence) {
            insert_bounded(&mut self.state.write().own_secrets.being_written, path.to_owned());
        }
    }

    /// Notes a change after which a secret file holds only what the run could see anyway.
    pub(crate) fn observe_secret_file(
        &self,
        action: &Action<'_>,
        path: &Path,
        evidence: &dyn Evidence,
    ) {
        if self.layout.secret_by_name(path).is_none() {
            return self.observe_masked_file(action, path, evidence);
        }
        if let Some(from) = action.source() {
            let is_from_plain_file =
                self.layout.store(from).or_else(|| self.layout.secret_by_name(from)).is_none();
            if (is_from_plain_file || self.is_being_written(from))
                && let Some(content) = evidence.content(path, MAX_CONFIG_BYTES)
            {
                self.finish_secret_file(from, Some(&content));
                insert_bounded(
                    &mut self.state.write().own_secrets.digests,
                    Sha256::digest(content).0,
                );
            }
        } else if matches!(action, Action::Write { change: Change::Create | Change::Content, .. })
            && self.unseen_secret(path, evidence).is_none()
        {
            insert_bounded(&mut self.state.write().own_secrets.being_written, path.to_owned());
        }
    }

    /// Whether the run has opened a secret file that will hold only what it writes. The engine
    /// calls [`Policy::finish_secret_file`] when that is closed.
    #[doc(hidden)]
    pub fn is_being_written(&self, path: &Path) -> bool {
        self.state.read().own_secrets.being_written.contains(path)
    }

    /// Reports what such a file held when it was closed.
    #[doc(hidden)]
    pub fn finish_secret_file(&self, path: &Path, content: Option<&[u8]>) {
        let own = &mut self.state.write().own_secrets;
        if own.being_written.remove(path)
            && let Some(content) = content
        {
            insert_bounded(&mut own.digests, Sha256::digest(content).0);
        }
    }
}

fn variable_list(class: &str) -> Vec<&'static str> {
    table::list(include_str!("../data/variables.txt"), class)
}

/// Wider than for variables, since this file is meant for secrets.
fn names_secret(key: &str) -> bool {
    let upper = key.to_ascii_uppercase();
    let is_suspect = |word: &&str| upper.split(['_', '.', '-']).any(|part| part.ends_with(word));
    let is_about_one = variable_list("about").iter().any(|ending| upper.ends_with(ending));
    !is_about_one && (is_secret_name(key) || variable_list("suspect").iter().any(is_suspect))
}

/// Whether a value is empty, a placeholder, or a default that everyone knows.
fn is_stock_value(value: &str) -> bool {
    let is_default =
        variable_list("default").iter().any(|default| default.eq_ignore_ascii_case(value));
    // A password may start as a template does.
    let is_unclosed =
        [('<', ">"), ('{', "}"), ('[', "]"), ('%', "%)")].iter().any(|(start, ends)| {
            value.starts_with(*start) && !value[1..].contains(|next| ends.contains(next))
        });
    let is_template = is_placeholder(value) && !is_unclosed;
    value.is_empty()
        || is_default
        || is_template && !looks_like_token(value) && url_password(value).is_none()
}

/// The password of a URL, and what follows it.
fn url_password(value: &str) -> Option<(&str, &str)> {
    let (login, rest) = value.split_once("://")?.1.rsplit_once('@')?;
    Some((login.split_once(':').map_or(login, |(_, password)| password), rest))
}

fn looks_like_token(text: &str) -> bool {
    let is_uuid = |word: &str| {
        word.len() == 36 && word.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-')
    };
    let has_uuid =
        text.split(|next: char| !next.is_ascii_alphanumeric() && next != '-').any(is_uuid);
    let is_random = |word: &str| {
        let digits = word.bytes().filter(u8::is_ascii_digit).count();
        let is_mixed = digits > 0 && digits < word.len();
        word.len() >= MIN_TOKEN_LENGTH && is_mixed || word.len() >= 2 * MIN_TOKEN_LENGTH
    };
    has_uuid || text.split(|next: char| !next.is_ascii_alphanumeric()).any(is_random)
}

#[cfg(test)]
mod tests {
    use crate::{Options, Places};

    #[test]
    fn a_dotenv_line_is_suspect_unless_plainly_harmless() {
        let home = tempfile::tempdir().unwrap();
        let places = Places::new(home.path().into(), [("HOME".into(), home.path().into())].into());
        let policy = Options::default().load(&places.unwrap()).unwrap();
        for line in [
            "",
            "# The port of the development server",
            "PORT=3000",
            "export VITE_TITLE=\"My app\" # shown in the tab",
            "APP_SECRET=",
            "DB_PASSWORD=postgres",
            "API_KEY=changeme",
            "TOKEN_TTL=3600",
            "AUTH_URL=http://localhost:3000/api/auth",
            "DATABASE_URL=postgres://postgres:postgres@localhost:5432/app",
            "GITHUB_TOKEN=${CI_TOKEN}",
        ] {
            assert!(!policy.may_be_secret_line(line), "{line}");
        }
        for line in [
            "DB_PASSWORD=hunter2",
            "DBPW = 'x y'",
            "PIN=1234",
            "A=51c0e9b7a3d84f26",
            "HOOK=https://example.test/550e8400-e29b-41d4-a716-446655440000",
            "# OLD_TOKEN=abcdef",
            "PORT=1 # was 51c0e9b7a3d84f26",
            "DATABASE_URL=postgres://app:hunter2@db.example.test/app",
            "PASSWORD=$2b$12$51c0e9b7a3d84f26",
            "a line of a value in quotes",
            "MIIEvQIBADANBgkqhkiG9w0BAQ==",
        ] {
            assert!(policy.may_be_secret_line(line), "{line}");
        }
    }
}
