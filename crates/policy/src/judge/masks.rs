//! Which reads get a masked copy.
//!
//! [`Policy::judge`] speaks of the real content, so it never allows such a read. The engine then
//! asks [`Policy::masking`] whether the copy can take its place.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::LazyLock;

use reins_git::command_line::CommandLine;
use reins_model::{Evidence, Role, Verdict, table, wildcard};
use reins_secrets::{
    Finder, Meant, has_known_syntax, is_secret_name, is_sent_over_http, looks_random,
};
use reins_sys::Sha256;

use super::secret_files::MAX_CONFIG_BYTES;
use crate::access::Access;
use crate::command::caller_names;
use crate::config::MASKS;
use crate::config::mark::{Class, Mark, Scope};
use crate::state::insert_bounded;
use crate::{Policy, Zone};

/// As in `~/.config/NAME/FOLDER/settings.json`. Deeper files are a program's data or code.
const MAX_SETTINGS_DEPTH: usize = 4;

static SETTINGS: LazyLock<Vec<&str>> = LazyLock::new(|| table::list(MASKS, "settings"));

const SETTINGS_MARK: Mark = Mark::new(Class::TokenFile, "a settings file that holds a token");
const TOKEN_MARK: Mark = Mark::new(Class::TokenFile, "a file that holds a token or a key");
const MASKED_MARK: Mark = Mark::new(Class::Secret, "a file of secrets");

/// When a read gets the masked copy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Masking {
    /// Always, with no question.
    Applied,
    /// If a person chooses it, or if there is nobody to ask.
    Suggested,
    /// Only if a person chooses it.
    Offered,
}

impl Policy {
    /// Whether a read that is not allowed may have a masked copy of the file instead.
    pub fn masking(&self, path: &Path, evidence: &dyn Evidence) -> Option<Masking> {
        let access = Access::Read(path);
        if self.protection.violation(&access).is_some() {
            return None;
        }
        if let Some(masking) = self.masking_by_rule(&access, evidence) {
            return masking;
        }
        let mark = self.unseen_secret(path, evidence)?;
        let principal = evidence.principal();
        if principal.role == Role::InstallScript {
            let is_of_settings = self.layout.store(path).is_none_or(is_settings_store);
            return (is_of_settings && !self.is_document(&principal, path))
                .then_some(Masking::Applied);
        }
        if self.layout.store(path).is_none() {
            let is_settings = self.meant(path) == Meant::ForSettings;
            let is_applied =
                is_settings || self.only_looks(evidence) && !self.sets_password(path, evidence);
            return Some(if is_applied { Masking::Applied } else { Masking::Suggested });
        }
        let names = caller_names(evidence);
        let mut owners = mark.owners.split_whitespace();
        match owners.find(|owner| names.iter().any(|name| name == owner)) {
            Some(owner) if is_brokered(owner) => Some(Masking::Applied),
            // It would fail with a placeholder, so a person may give it the real secret.
            Some(_) if self.judge_part(access, evidence).verdict == Verdict::Ask => {
                Some(Masking::Offered)
            }
            _ if is_settings_store(mark) => Some(Masking::Applied),
            _ => None,
        }
    }

    /// Whether the caller has no use for real values: a search, an archiver or the agent's file tool.
    /// What an agent reads before its first prompt, it loads.
    fn only_looks(&self, evidence: &dyn Evidence) -> bool {
        let searches = table::list(MASKS, "searches");
        let is_file_tool = evidence.principal().role == Role::Agent
            && self.state.read().has_begun_work
            && !self.settings.vm;
        is_file_tool || caller_names(evidence).iter().any(|name| searches.contains(&name.as_str()))
    }

    /// Whether Compose reads a password. A database that it sets up would keep the placeholder for
    /// good, and it would make the user's own containers anew for the difference.
    pub fn sets_password(&self, path: &Path, evidence: &dyn Evidence) -> bool {
        if !caller_names(evidence).iter().any(|name| name == "docker-compose") {
            return false;
        }
        let content = evidence.content(path, MAX_CONFIG_BYTES).unwrap_or_default();
        let secrets = self.secrets_in(path, &content, Meant::ForSecrets).unwrap_or_default();
        secrets.iter().any(reins_secrets::Secret::is_password)
    }

    /// How much of the file is taken for secret.
    pub fn meant(&self, path: &Path) -> Meant {
        let is_settings = match self.layout.store(path) {
            Some(mark) => is_settings_store(mark),
            None if self.secret_by_name(path).is_some() => is_sent_over_http(path),
            None => self.is_users_settings(path) || self.state.read().found_secrets.contains(path),
        };
        if is_settings { Meant::ForSettings } else { Meant::ForSecrets }
    }

    /// Whether `content`, if it were moved to `path`, would be guarded there, also in later runs.
    pub fn would_guard(&self, path: &Path, content: &[u8], evidence: &dyn Evidence) -> bool {
        struct Moved<'a>(&'a Path, &'a [u8]);
        impl Evidence for Moved<'_> {
            fn principal(&self) -> std::sync::Arc<reins_model::Principal> {
                reins_model::Principal::command()
            }

            fn content(&self, path: &Path, _: usize) -> Option<Vec<u8>> {
                (path == self.0).then(|| self.1.to_vec())
            }
        }
        let is_guarded_by_name =
            |mark| !self.is_harmless(path, mark, content, &Moved(path, content));
        self.rules.has_mask_rule(path, evidence)
            || self.is_looked_into(path)
                && self.meant(path) == Meant::ForSettings
                && !self.lines_with_secrets(content).is_empty()
            || self.secret_by_name(path).is_some_and(is_guarded_by_name)
    }

    /// Whether the caller is git, about to store what it reads from `path`.
    pub fn would_commit(&self, path: &Path, evidence: &dyn Evidence) -> bool {
        if !evidence.program().is_some_and(|program| program.ends_with("git")) {
            return false;
        }
        let is_gits_own =
            self.layout.write_guard(path).is_some_and(|mark| {
                mark.class == Class::GitConfig && mark.scope == Scope::Everywhere
            }) || self.layout.store(path).is_some_and(|mark| mark.owners.starts_with("git"));
        let arguments = evidence.arguments();
        let words = arguments.iter().skip(1).map(|word| word.to_string_lossy());
        let subcommand = CommandLine::parse(Path::new("/"), words).subcommand.unwrap_or_default();
        let only_reads = table::list(MASKS, "git-reads").contains(&subcommand.as_str());
        !is_gits_own && !only_reads
    }

    /// From now on `path` counts as secret whatever it holds, since real values may be put back.
    pub fn keep_masked(&self, path: &Path) {
        self.state.write().masked_files.insert(path.to_owned());
    }

    /// Whether [`Policy::keep_masked`] was called for `path`.
    pub fn is_kept_masked(&self, path: &Path) -> bool {
        self.state.read().masked_files.contains(path)
    }

    /// The mark of a file that has been masked in this run.
    pub(crate) fn masked_mark(&self, path: &Path) -> Option<Mark> {
        if !self.state.read().masked_files.contains(path) {
            return None;
        }
        let mark = self.layout.store(path).or_else(|| self.secret_by_name(path));
        Some(mark.unwrap_or(if self.is_users_settings(path) { SETTINGS_MARK } else { MASKED_MARK }))
    }

    /// The mark of a file that holds a token, though its name does not say so.
    pub(crate) fn token_in_content(&self, path: &Path, evidence: &dyn Evidence) -> Option<Mark> {
        if self.state.read().found_secrets.contains(path) {
            return Some(TOKEN_MARK);
        }
        if !self.is_users_settings(path) {
            return None;
        }
        let content = evidence.content(path, MAX_CONFIG_BYTES)?;
        // Every git command reads its settings several times.
        let version = (path.to_owned(), Sha256::of(&content));
        if self.state.read().settings_without_token.contains(&version) {
            return None;
        }
        let holds_token = match self.secrets_in(path, &content, Meant::ForSettings) {
            Ok(secrets) => !secrets.is_empty(),
            Err(_) => str::from_utf8(&content).is_ok_and(|text| self.secrets.first(text).is_some()),
        };
        if !holds_token {
            insert_bounded(&mut self.state.write().settings_without_token, version);
        }
        holds_token.then_some(SETTINGS_MARK)
    }

    /// This runs for every read, so it looks at nothing but the path.
    fn is_users_settings(&self, path: &Path) -> bool {
        let is_named = self.is_named_like_settings(path)
            || path.as_os_str().as_bytes().ends_with(b"/.git/config")
            || self.layout.startup.get(path).is_some_and(|mark| mark.class != Class::Hook);
        // The agent's own state is scratch, and it needs its login as it is.
        is_named
            && self.zone(path) != Zone::Scratch
            && self.layout.stores.get(path).is_none()
            && !self.canary_files.iter().any(|file| file == path)
    }

    /// Any hidden file of the home, and in its hidden folders what is named like settings.
    fn is_named_like_settings(&self, path: &Path) -> bool {
        let home = self.anchors.home.as_os_str().as_bytes();
        let Some(hidden) = path
            .as_os_str()
            .as_bytes()
            .strip_prefix(home)
            .and_then(|rest| rest.strip_prefix(b"/."))
        else {
            return false;
        };
        let name = path.file_name().unwrap_or_default().as_bytes();
        let is_listed = || SETTINGS.iter().any(|pattern| wildcard(pattern, name));
        let depth = hidden.split(|&byte| byte == b'/').count();
        depth <= MAX_SETTINGS_DEPTH
            && !hidden.starts_with(self.profile.name.as_bytes())
            && self.zone(path) == Zone::Outside
            && (depth == 1 || is_listed() || has_known_syntax(path))
    }

    fn secrets_in(
        &self,
        path: &Path,
        content: &[u8],
        meant: Meant,
    ) -> Result<Vec<reins_secrets::Secret>, reins_secrets::Error> {
        Finder::new(path, meant).secrets(content, &|text| self.secrets.spans(text))
    }

    /// The secrets in a file, as each program that reads its syntax would take them.
    pub(crate) fn secret_readings(&self, path: &Path, content: &[u8]) -> Vec<String> {
        let mut secrets = self.secrets_in(path, content, Meant::ForSettings).unwrap_or_default();
        // Much else is masked only for caution, and would be a false alarm on its way out.
        let cautious = self.secrets_in(path, content, self.meant(path)).unwrap_or_default();
        let is_surely_secret = |secret: &reins_secrets::Secret| {
            is_secret_name(secret.name()) || looks_random(&secret.value())
        };
        secrets.extend(cautious.into_iter().filter(is_surely_secret));
        let readings = secrets.iter().flat_map(reins_secrets::Secret::readings);
        readings.flat_map(|reading| [reading.replace(' ', "+"), reading]).collect()
    }
}

fn is_brokered(program: &str) -> bool {
    table::list(MASKS, "brokered").contains(&program)
}

/// Whether a store is a program's settings with tokens among them, and not secret throughout.
fn is_settings_store(mark: Mark) -> bool {
    mark.class == Class::TokenFile || mark.owners.split_whitespace().next().is_some_and(is_brokered)
}
