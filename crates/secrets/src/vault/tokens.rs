//! The tokens of one run, and the masked copies of the files that hold them.

use std::collections::HashSet;
use std::ops::Range;
use std::path::{Path, PathBuf};

use super::slots::{Owner, Settings, Slots, can_mask};
use crate::placeholder::{self, MARKER, MIN_WIRE_LENGTH};
use crate::syntax::Field;
use crate::{Credential, Detector, Error, Mask, Meant};

/// How tokens start, as far as agents go by it. The longest that fits is kept.
const PUBLIC_PREFIXES: &str = "sk-ant-api03- sk-ant-oat01- sk-ant-ort01- sk-ant- sk-proj- sk-or-v1- \
    sk-sp- sk- ya29. 1// AIza gho_ ghu_ ghp_ github_pat_ gsk_";
/// Base64 for the `{"` that starts a JWT.
pub(super) const JWT_START: &str = "eyJ";
/// Claude Code remembers an approved key by its last 20 characters.
const MIN_ENDING: usize = 20;
/// An agent may send a token behind a label, such as `workos:`.
const MAX_LABEL: usize = 8;

/// A secret and its placeholder.
#[derive(Clone)]
pub struct Token {
    /// The name of its variable or setting.
    pub name: String,
    /// Who may use it.
    pub owner: Owner,
    /// The secret.
    pub real: String,
    /// What the run has instead.
    pub placeholder: String,
    /// The file and key that hold it. `None` for a variable's, or until the agent has saved it.
    pub place: Option<(PathBuf, String)>,
    /// Whether a host has issued it during the run.
    pub(super) is_issued: bool,
}

impl Token {
    /// Whether it is exchanged for new tokens, and may be used up by that.
    pub fn is_for_refresh(&self) -> bool {
        self.owner == Owner::Agent && self.name.to_ascii_lowercase().contains("refresh")
    }

    /// The credential that it would be in a `.env` file, with the hosts that its name or form tells.
    pub fn as_credential(&self, detector: Detector<'_>) -> Option<Credential> {
        let mut mask = Mask::new(".env".as_ref(), Meant::ForSecrets);
        mask.hide(format!("{}={}\n", self.name, self.real).as_bytes(), detector).ok()?;
        let found = mask.credentials().find(|credential| credential.real == self.real)?;
        Some(Credential { placeholder: self.placeholder.clone(), ..found })
    }
}

/// The tokens that an agent and its MCP servers have placeholders for.
#[derive(Default)]
pub struct Vault {
    pub(super) slots: Slots,
    pub(super) tokens: Vec<Token>,
    /// The agent's own credentials that it has as they are.
    pub(super) unmasked: HashSet<String>,
    /// The words of the variables, arguments and project settings that the user has given it.
    given: HashSet<String>,
}

impl Vault {
    /// Knows no token yet.
    pub fn new(slots: Slots) -> Self {
        Self { slots, ..Self::default() }
    }

    /// From now on, masks the tokens in this MCP server's entry too.
    pub fn add_server(&mut self, name: &str) {
        self.slots.servers.push(name.to_owned());
    }

    /// In the order in which they were first seen.
    pub fn tokens(&self) -> &[Token] {
        &self.tokens
    }

    /// Whether it knows any credential of the agent's.
    pub fn knows_the_agent(&self) -> bool {
        !self.unmasked.is_empty() || self.tokens.iter().any(|token| token.owner == Owner::Agent)
    }

    /// Whether a credential in a request is the agent's own, masked or not.
    pub fn is_agents(&self, credential: &str) -> bool {
        let is_it = |known: &String| {
            credential.strip_suffix(known).is_some_and(|label| label.len() <= MAX_LABEL)
        };
        let mut own = self.tokens.iter().filter(|token| !matches!(token.owner, Owner::Server(_)));
        self.unmasked.contains(credential)
            || self.given.contains(credential)
            || own.any(|token| is_it(&token.placeholder) || is_it(&token.real))
    }

    /// Notes a value that the user has given the agent. Any word of it may be a key.
    pub fn add_given(&mut self, value: &str) {
        let words = value.split(|next: char| next.is_whitespace() || "\"',".contains(next));
        for word in words {
            self.given.insert(word.to_owned());
            self.given.extend(word.split_once(['=', ':']).map(|(_, rest)| rest.to_owned()));
        }
    }

    pub(super) fn add_unmasked(&mut self, credential: &str) {
        self.unmasked.insert(credential.to_owned());
    }

    /// Takes on a secret of another masked file, with the placeholder that it has there.
    pub fn adopt(&mut self, name: &str, owner: Owner, real: &str, placeholder: &str) {
        if self.tokens.iter().all(|token| token.placeholder != placeholder) {
            self.tokens.push(Token {
                name: name.to_owned(),
                owner,
                real: real.to_owned(),
                placeholder: placeholder.to_owned(),
                place: None,
                is_issued: false,
            });
        }
    }

    /// The placeholder of a variable, or `None` if its value is too plain to have one.
    pub fn hide_variable(&mut self, name: &str, owner: Owner, value: &str) -> Option<String> {
        // Any other variable is known to hold a secret, whatever its form.
        let is_masked = match owner {
            Owner::Agent => can_mask(value),
            _ => value.len() >= MIN_WIRE_LENGTH,
        };
        if !is_masked && owner == Owner::Agent {
            self.add_unmasked(value);
        }
        is_masked.then(|| self.token_for(name, owner, value, name).placeholder.clone())
    }

    /// Returns `content` with a placeholder for each secret.
    pub fn hide(
        &mut self,
        path: &Path,
        content: &[u8],
        detector: Detector<'_>,
    ) -> Result<Vec<u8>, Error> {
        let settings = Settings::parse(path, content)?;
        let mut found = self.slots.find(&settings, detector);
        // A key must be known before the ending by which it is remembered.
        found.sort_by_key(|secret| std::cmp::Reverse(secret.range.len()));
        let mut edits = Vec::new();
        for secret in found {
            let real = &settings.text[secret.range.clone()];
            if !real.contains(MARKER) {
                let place = (path.to_owned(), secret.field.key.clone());
                edits.push((
                    secret.range,
                    self.hide_at(place, &secret.field.name, secret.owner, real),
                ));
            }
        }
        for field in &settings.fields {
            let value = settings.value(field);
            if edits.iter().any(|(range, _)| field.value.contains(&range.start)) {
                continue;
            }
            // `restore` puts a token that has just been issued wherever the agent wants it.
            if let Some(token) =
                self.tokens.iter().find(|token| token.is_issued && token.real == value)
            {
                edits.push((field.value.clone(), token.placeholder.clone()));
            } else if self.slots.owner_of(field) == Some(Owner::Agent)
                || is_named_like_token(&field.name)
            {
                self.add_unmasked(value);
            }
        }
        Ok(edited(content, edits))
    }

    fn hide_at(
        &mut self,
        place: (PathBuf, String),
        name: &str,
        owner: Owner,
        real: &str,
    ) -> String {
        let place = Some(place);
        for token in &mut self.tokens {
            if token.is_for_refresh() && token.place == place {
                token.real = real.to_owned();
            }
        }
        let seed = format!("{place:?}");
        let token = self.token_for(name, owner, real, &seed);
        if token.place.is_none() {
            token.place = place;
        }
        token.placeholder.clone()
    }

    /// The latest token with this secret, or a new one. Its placeholder depends on `seed`, so that
    /// it is the same in every run.
    pub(super) fn token_for(
        &mut self,
        name: &str,
        owner: Owner,
        real: &str,
        seed: &str,
    ) -> &mut Token {
        let known =
            self.tokens.iter().rposition(|token| token.real == real && token.owner == owner);
        let index = known.unwrap_or_else(|| {
            let placeholder = self
                .related_placeholder(&owner, real)
                .unwrap_or_else(|| self.unused_placeholder(real, seed));
            self.tokens.push(Token {
                name: name.to_owned(),
                owner,
                real: real.to_owned(),
                placeholder,
                place: None,
                is_issued: false,
            });
            self.tokens.len() - 1
        });
        &mut self.tokens[index]
    }

    /// For the ending of a known key, the same ending of its placeholder.
    fn related_placeholder(&self, owner: &Owner, real: &str) -> Option<String> {
        let is_whole = |token: &&Token| token.owner == *owner && token.real.ends_with(real);
        let whole = self.tokens.iter().find(is_whole).filter(|_| real.len() >= MIN_ENDING)?;
        Some(whole.placeholder.get(whole.real.len() - real.len()..)?.to_owned())
    }

    fn unused_placeholder(&self, real: &str, seed: &str) -> String {
        let public = public_part(real);
        // A JWT may have a short signature, or none.
        let length = (real.len() - public.len()).max(MIN_WIRE_LENGTH);
        // The length is in the seed, so that no placeholder is the start of another.
        let mut attempt = 0;
        loop {
            let letters =
                placeholder::letters(format!("{seed}\0{length}\0{attempt}").as_bytes(), length);
            let placeholder = format!("{public}{letters}");
            if self.tokens.iter().all(|token| token.placeholder != placeholder) {
                return placeholder;
            }
            attempt += 1;
        }
    }

    /// Returns `edit` with the secret for each placeholder that stands where it stays masked.
    /// `current` is what the file holds now.
    ///
    /// Fails if a placeholder would be all that is left of one of the file's secrets.
    pub fn restore(
        &mut self,
        path: &Path,
        edit: &[u8],
        current: &[u8],
        detector: Detector<'_>,
    ) -> Result<Vec<u8>, Error> {
        // A file that has lost its syntax has no secrets to follow.
        self.hide(path, current, detector).ok();
        let mut edits = Vec::new();
        if let Ok(settings) = Settings::parse(path, edit) {
            for field in &settings.fields {
                edits.extend(self.restorable_in(&settings, field));
            }
        }
        let restored = edited(edit, edits);
        let before = String::from_utf8_lossy(current);
        let after = String::from_utf8_lossy(&restored);
        let is_lost = |token: &&Token| {
            after.contains(&token.placeholder)
                && before.contains(&token.real)
                && !after.contains(&token.real)
        };
        if let Some(token) = self.tokens.iter().find(is_lost) {
            return Err(Error::WouldLose(format!("`{}`", token.name)));
        }
        Ok(restored)
    }

    fn restorable_in(&self, settings: &Settings, field: &Field) -> Vec<(Range<usize>, String)> {
        let value = settings.value(field);
        let owner = self.slots.owner_of(field);
        let mut edits = Vec::new();
        for token in &self.tokens {
            let may_stand_here = match (&token.owner, &owner) {
                (Owner::Agent, Some(Owner::Agent)) => true,
                (Owner::Agent, None) => {
                    token.is_issued && token.place.is_none() && token.placeholder == value
                }
                (Owner::Server(_) | Owner::Run, Some(Owner::Server(_) | Owner::Run)) => {
                    token.name == field.name
                }
                _ => false,
            };
            if !may_stand_here {
                continue;
            }
            if let Some(at) = value.find(&token.placeholder) {
                let start = field.value.start + at;
                edits.push((start..start + token.placeholder.len(), token.real.clone()));
            } else if value.len() >= MIN_ENDING
                && token.placeholder.ends_with(value)
                && let Some(ending) = token.real.get(token.placeholder.len() - value.len()..)
            {
                edits.push((field.value.clone(), ending.to_owned()));
            }
        }
        edits
    }
}

/// Whether a setting or a field of a response may hold what the agent will send as its credential.
pub(super) fn is_named_like_token(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    ["token", "key", "access", "refresh", "jwt"].iter().any(|ending| name.ends_with(ending))
}

/// The start of a token that is no secret: a known prefix, or a JWT's header and claims.
fn public_part(token: &str) -> &str {
    let is_jwt = token.contains(JWT_START) && token.matches('.').count() == 2;
    if is_jwt && let Some((claims, _signature)) = token.rsplit_once('.') {
        return &token[..=claims.len()];
    }
    let prefixes = PUBLIC_PREFIXES.split_whitespace().filter(|prefix| token.starts_with(prefix));
    let leaves_room = |length: &usize| token.len() - length >= MIN_WIRE_LENGTH;
    &token[..prefixes.map(str::len).filter(leaves_room).max().unwrap_or(0)]
}

/// `content` with each range replaced. Of those that overlap, the one that starts first counts.
pub(super) fn edited(content: &[u8], mut edits: Vec<(Range<usize>, String)>) -> Vec<u8> {
    edits.sort_by_key(|(range, _)| range.start);
    let mut result = Vec::new();
    let mut done = 0;
    for (range, text) in edits {
        if range.start >= done {
            result.extend(&content[done..range.start]);
            result.extend(text.as_bytes());
            done = range.end;
        }
    }
    result.extend(&content[done..]);
    result
}
