//! Judges a change to a hook or to settings by the content that it leaves.
//!
//! Content passes if the file has it now, had it earlier in the run, or has it in a commit from
//! before the run. Settings also pass if they name no new program. A write in place cannot be seen
//! first, so it is allowed provisionally, and the engine calls [`Policy::judge_content`] afterwards.

use std::path::Path;

use reins_git::commits::Wanted;
use reins_model::table::{self, Row};
use reins_model::{Evidence, wildcard};
use reins_sys::Sha256;

use crate::command::caller_names;
use crate::config::mark::{Class, Mark, Scope};
use crate::state::files::Accepted;
use crate::{Policy, program_settings};

const STOCK_HOOKS: &str = include_str!("../../data/stock-hooks.txt");
/// The largest hook or settings file whose content is checked.
pub const MAX_CHECKED_BYTES: usize = 32 << 20;
const MAX_FILES: usize = 4_096;
const MAX_VERSIONS: usize = 256;

/// Why new content needs a person.
pub struct Objection {
    pub text: String,
    /// Identifies the change, so that an answer covers no other.
    pub change: Option<String>,
}

impl Objection {
    fn about(text: String, change: &[u8]) -> Self {
        Self { text, change: Some(hex::encode(&Sha256::of(change)[..16])) }
    }
}

impl Policy {
    /// Reports content that such a file held before a change, or that was allowed into it.
    pub fn accept_content(&self, path: &Path, content: &[u8]) {
        let Some(mark) = self.content_guard(path) else { return };
        let digest = Sha256::of(content);
        if self
            .state
            .read()
            .contents
            .accepted
            .get(path)
            .is_some_and(|known| known.digests.contains(&digest))
        {
            return;
        }
        let programs = match mark.class {
            Class::Hook => None,
            class => program_settings::find(class, path, content),
        };
        let contents = &mut self.state.write().contents;
        if contents.accepted.len() >= MAX_FILES {
            contents.accepted.clear();
        }
        let accepted = contents.accepted.entry(path.to_owned()).or_default();
        if accepted.digests.len() >= MAX_VERSIONS {
            *accepted = Accepted::default();
        }
        accepted.digests.insert(digest);
        accepted.programs.extend(programs.unwrap_or_default());
    }

    /// Whether it is a hook or a settings file, whose changes are judged by what they leave.
    pub fn is_judged_by_content(&self, path: &Path) -> bool {
        self.content_guard(path).is_some()
    }

    /// Reports that a provisional write has begun, so that the file's content proves nothing.
    pub fn mark_unchecked(&self, path: &Path) {
        self.state.write().contents.unchecked.insert(path.to_owned());
    }

    /// Reports that the file again holds only content that was accepted.
    pub fn mark_checked(&self, path: &Path) {
        self.state.write().contents.unchecked.remove(path);
    }

    pub(crate) fn is_unchecked(&self, path: &Path) -> bool {
        self.state.read().contents.unchecked.contains(path)
    }

    /// Whether the run has written or removed this hook or settings file.
    pub(crate) fn has_changed_content(&self, path: &Path) -> bool {
        let contents = &self.state.read().contents;
        contents.accepted.contains_key(path) || contents.unchecked.contains(path)
    }

    /// What is wrong with replacing a git or agent configuration's `old` content by `new`, if anything.
    pub fn new_program_setting(
        &self,
        path: &Path,
        old: &[u8],
        new: Option<&[u8]>,
    ) -> Option<String> {
        self.objection_to(path, Some(old), new).map(|objection| objection.text)
    }

    /// `current` is what the file holds now, if that is known and was accepted. `new` is `None` if
    /// it cannot be read.
    pub(crate) fn objection_to(
        &self,
        path: &Path,
        current: Option<&[u8]>,
        new: Option<&[u8]>,
    ) -> Option<Objection> {
        let mark = self.content_guard(path)?;
        // Git would reject such a file, so it is some other `config`.
        if mark.scope == Scope::BareRepository
            && new.is_none_or(|new| program_settings::find(mark.class, path, new).is_none())
        {
            return None;
        }
        let Some(new) = new else {
            return Some(Objection { text: unreadable_text(mark), change: None });
        };
        let digest = Sha256::of(new);
        let was_accepted = self
            .state
            .read()
            .contents
            .accepted
            .get(path)
            .is_some_and(|known| known.digests.contains(&digest));
        // A missing file reads as empty, but even an empty `reins.yaml` is a new policy.
        if was_accepted || current == Some(new) && !new.is_empty() {
            return None;
        }
        let objection = match mark.class {
            Class::Hook if self.is_stock_hook(path, new) => return None,
            Class::Hook => Objection::about(hook_text(mark), new),
            _ => self.objection_to_settings(mark, path, current, new)?,
        };
        if self.was_committed(path, Wanted::Content(new)) { None } else { Some(objection) }
    }

    fn objection_to_settings(
        &self,
        mark: Mark,
        path: &Path,
        current: Option<&[u8]>,
        new: &[u8],
    ) -> Option<Objection> {
        let Some(mut added) = program_settings::find(mark.class, path, new) else {
            return Some(Objection::about(unreadable_text(mark), new));
        };
        if let Some(accepted) = self.state.read().contents.accepted.get(path) {
            added.retain(|setting| !accepted.programs.contains(setting));
        }
        if !added.is_empty()
            && let Some(known) =
                current.and_then(|current| program_settings::find(mark.class, path, current))
        {
            added.retain(|setting| !known.contains(setting));
        }
        let first = added.first()?;
        let is_url =
            ["\"http://", "\"https://"].iter().any(|scheme| first.value.starts_with(scheme));
        let effect = if is_url {
            "names a server for later runs"
        } else if program_settings::is_permission(&first.key) {
            "gives later runs a permission"
        } else {
            "runs a program after the run"
        };
        let text = format!("it sets `{}`, which {effect}", first.key);
        // Counters beside the new program change at each start, and must not make it a new change.
        let change = added.iter().map(|setting| [&setting.key, &setting.value]).collect::<Vec<_>>();
        Some(Objection::about(text, &serde_json::to_vec(&change).unwrap_or_default()))
    }

    /// Whether a write in place could leave a hook with content that passes. If not, it is better
    /// to ask first: a refusal then reaches the writer as an error.
    pub(crate) fn may_become_known_hook(&self, path: &Path, evidence: &dyn Evidence) -> bool {
        if self.has_changed_content(path) || evidence.size(path).is_some() {
            return true;
        }
        let names = caller_names(evidence);
        let is_caller = |program: &str| names.iter().any(|name| name == program);
        // Refused a file, git stops in the middle of a checkout.
        is_caller("git")
            || stock_rows(path).any(|row| row.words(1).any(is_caller))
            || self.was_committed(path, Wanted::AnyVersion)
    }

    /// Whether it is a hook manager's stub, or the copy of a hook in the user's git template.
    fn is_stock_hook(&self, path: &Path, content: &[u8]) -> bool {
        let digest = hex::encode(Sha256::of(content));
        let is_stub = stock_rows(path).any(|row| {
            let regex = || {
                regex::bytes::RegexBuilder::new(&format!(r"\A(?:{})\z", row.cell(3)))
                    .unicode(false)
                    .build()
            };
            row.cell(3) == digest || regex().is_ok_and(|regex| regex.is_match(content))
        });
        is_stub || self.probes.template_hook(self, path).is_some_and(|template| template == content)
    }
}

fn stock_rows(path: &Path) -> impl Iterator<Item = Row> {
    table::rows(STOCK_HOOKS)
        .filter(|row| wildcard(row.cell(2), path.as_os_str().as_encoded_bytes()))
}

pub fn hook_text(mark: Mark) -> String {
    format!("it is {}, which acts after the run", mark.what)
}

fn unreadable_text(mark: Mark) -> String {
    match mark.class {
        Class::Hook => hook_text(mark),
        _ => "these settings can name a program, and the new ones cannot be read".into(),
    }
}
