//! Whether a file that is named like a secret may hold one that the run has not seen.

use std::collections::HashSet;
use std::path::Path;

use reins_git::commits::Wanted;
use reins_model::{Action, Change, Evidence};
use reins_secrets::{Mask, Meant, is_pem};
use reins_sys::Sha256;

use crate::config::mark::{Class, Mark};
use crate::state::insert_bounded;
use crate::{Policy, Zone};

/// The most that is read to see whether a file holds a secret.
pub const MAX_CONFIG_BYTES: usize = 8 << 20;
const MAX_LINKED_SECRETS: usize = 10_000;

impl Policy {
    /// Whether the file holds secrets, so that its content must not be shown or committed.
    pub fn is_secret_file(&self, path: &Path, evidence: &dyn Evidence) -> bool {
        let mark = self.layout.store(path).or_else(|| self.secret_by_name(path));
        mark.is_some_and(|mark| mark.class != Class::TokenFile || self.holds_token(path, evidence))
            || self.masked_mark(path).is_some()
            || self.rules.has_mask_rule(path, evidence)
            || self.token_in_content(path, evidence).is_some()
    }

    /// Reports these lines of a file, which [`Config::lines_with_secrets`](crate::Config::lines_with_secrets)
    /// gave. Returns whether the file is guarded for them: what is committed is not.
    pub fn note_secret_lines(&self, path: &Path, lines: &[String]) -> bool {
        let lines = Vec::from_iter(lines.iter().map(String::as_str));
        let is_canary = self.canary_files.iter().any(|file| file == path);
        if lines.is_empty() || is_canary || self.was_committed(path, Wanted::RecentLines(&lines)) {
            return false;
        }
        self.state.write().found_secrets.insert(path.to_owned());
        true
    }

    /// Reports that a file has the content of `original`. Returns whether it is guarded for that.
    pub fn note_copy(&self, path: &Path, original: &Path, evidence: &dyn Evidence) -> bool {
        let Some(mark) = self.unseen_secret(original, evidence) else { return false };
        self.state
            .write()
            .linked_secrets
            .insert(path.to_owned(), Mark { class: Class::Secret, ..mark });
        true
    }

    /// Whether a file is guarded by its name or place while it holds a secret.
    pub fn is_named_like_secret(&self, path: &Path) -> bool {
        self.layout.store(path).is_some() || self.secret_by_name(path).is_some()
    }

    /// Whether a file that is harmless now is likely to be given a secret.
    pub fn may_gain_secret(&self, path: &Path) -> bool {
        self.layout.store(path).is_some_and(|mark| mark.class == Class::TokenFile)
            || self.secret_by_name(path).is_some_and(|mark| mark.class == Class::Dotenv)
    }

    /// What its name, or that of a symlink to it, says about reading a file that is in no store.
    pub(crate) fn secret_by_name(&self, path: &Path) -> Option<Mark> {
        let linked = || self.state.read().linked_secrets.get(path).copied();
        let mark = self.layout.read_guard(path).or_else(linked)?;
        if self.layout.stores.get(path).is_some() { None } else { Some(mark) }
    }

    /// What kind of secret reading `path` would give the run, if any.
    pub(crate) fn unseen_secret(&self, path: &Path, evidence: &dyn Evidence) -> Option<Mark> {
        if let Some(mark) = self.masked_mark(path) {
            return Some(mark);
        }
        if let Some(mark) = self.layout.store(path) {
            let is_harmless = mark.class == Class::TokenFile && !self.holds_token(path, evidence);
            return if is_harmless { None } else { Some(mark) };
        }
        let Some(mark) = self.secret_by_name(path) else {
            return self.token_in_content(path, evidence);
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

    /// Whether a symlink here makes its target a secret file.
    pub fn is_secret_link(&self, link: &Path) -> bool {
        self.layout.read_guard(link).is_some() && self.zone(link) == Zone::Workspace
    }

    /// Reports that the symlink `link` leads to the regular file `target`.
    pub fn note_followed_link(&self, link: &Path, target: &Path) {
        if !self.is_secret_link(link) {
            return;
        }
        let linked = &mut self.state.write().linked_secrets;
        if let Some(mark) = self.layout.read_guard(link)
            && linked.len() < MAX_LINKED_SECRETS
        {
            linked.entry(target.to_owned()).or_insert(mark);
        }
    }

    /// Whether a file that is secret only while it holds a token does, or cannot be read.
    pub(crate) fn holds_token(&self, path: &Path, evidence: &dyn Evidence) -> bool {
        let content = evidence.content(path, MAX_CONFIG_BYTES);
        content.is_none_or(|content| self.has_token(path, &content))
    }

    fn has_token(&self, path: &Path, content: &[u8]) -> bool {
        // Among certificates and their comments, a word such as `Key` names no setting.
        if is_pem(path, content) {
            return !self.lines_with_secrets(content).is_empty();
        }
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
        let mut suspects = self.secret_lines_of_dotenv(path, text);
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

    /// The lines that its masked copy would change. If there can be no copy, that is all of them.
    pub(crate) fn secret_lines_of_dotenv<'a>(&self, path: &Path, text: &'a str) -> Vec<&'a str> {
        let copy = Mask::new(path, Meant::ForSecrets)
            .hide(text.as_bytes(), &|text| self.secrets.spans(text));
        let copy = copy.unwrap_or_default();
        let copy = String::from_utf8_lossy(&copy);
        let unchanged: HashSet<_> = copy.lines().collect();
        text.lines().filter(|line| !line.trim().is_empty() && !unchanged.contains(line)).collect()
    }

    fn is_own_secret(&self, path: &Path, content: &[u8]) -> bool {
        let own = &self.state.read().own_secrets;
        own.being_written.contains(path)
            || !own.digests.is_empty() && own.digests.contains(&Sha256::of(content))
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
            self.state.read().own_secrets.digests.contains(&Sha256::of(&content))
        };
        has_written_any && evidence.content(path, reins_secrets::MAX_FILE_BYTES).is_some_and(is_own)
    }

    /// Notes an open after which a file under a `mask` rule will hold only what the run wrote.
    fn observe_masked_file(&self, action: &Action<'_>, path: &Path, evidence: &dyn Evidence) {
        let opens =
            matches!(action, Action::Write { change: Change::Create | Change::Content, .. });
        if !opens || !self.rules.has_mask_rule(path, evidence) || self.masked_mark(path).is_some() {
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
        if self.secret_by_name(path).is_none() {
            return self.observe_masked_file(action, path, evidence);
        }
        if let Some(from) = action.source() {
            let is_from_plain_file =
                self.layout.store(from).or_else(|| self.secret_by_name(from)).is_none();
            if (is_from_plain_file || self.is_being_written(from))
                && let Some(content) = evidence.content(path, MAX_CONFIG_BYTES)
            {
                self.finish_secret_file(from, Some(&content));
                insert_bounded(&mut self.state.write().own_secrets.digests, Sha256::of(&content));
            }
        } else if matches!(action, Action::Write { change: Change::Create | Change::Content, .. })
            && self.unseen_secret(path, evidence).is_none()
        {
            insert_bounded(&mut self.state.write().own_secrets.being_written, path.to_owned());
        }
    }

    /// Whether the run has opened a secret file that will hold only what it writes. The engine
    /// calls [`Policy::finish_secret_file`] when that is closed.
    pub fn is_being_written(&self, path: &Path) -> bool {
        self.state.read().own_secrets.being_written.contains(path)
    }

    /// Reports what such a file held when it was closed.
    pub fn finish_secret_file(&self, path: &Path, content: Option<&[u8]>) {
        let own = &mut self.state.write().own_secrets;
        if own.being_written.remove(path)
            && let Some(content) = content
        {
            insert_bounded(&mut own.digests, Sha256::of(content));
        }
    }
}
