//! The tokens that a host issues at a login or a refresh (RFC 6749, section 5.1).

use std::path::Path;

use super::slots::{Owner, Settings, can_mask};
use super::tokens::{JWT_START, Vault, edited, is_named_like_token};
use crate::syntax::Field;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Access,
    Refresh,
    Identity,
    ApiKey,
}

impl Kind {
    /// Hosts and agents each have their own spelling.
    fn of(field: &Field) -> Option<Self> {
        match field.name.to_ascii_lowercase().replace('_', "").as_str() {
            "accesstoken" | "access" => Some(Self::Access),
            "refreshtoken" | "refresh" => Some(Self::Refresh),
            "idtoken" => Some(Self::Identity),
            "rawkey" | "apikey" | "key" => Some(Self::ApiKey),
            _ => None,
        }
    }
}

fn parse_response(response: &[u8]) -> Option<Settings> {
    Settings::parse("response.json".as_ref(), response).ok()
}

impl Vault {
    /// Returns `response` with a placeholder for each token.
    pub fn hide_issued(&mut self, response: &[u8]) -> Vec<u8> {
        let Some(settings) = parse_response(response) else { return response.to_vec() };
        let mut edits = Vec::new();
        for field in &settings.fields {
            let real = settings.value(field).replace("\\/", "/");
            if Kind::of(field).is_some() && can_mask(&real) {
                let token = self.token_for(&field.name, Owner::Agent, &real, "issued");
                token.is_issued = true;
                edits.push((field.value.clone(), token.placeholder.clone()));
            } else if is_named_like_token(&field.name) {
                self.add_unmasked(&real);
            }
        }
        edited(response, edits)
    }

    /// Notes the tokens of a response that the agent gets as it is.
    pub fn note_issued(&mut self, response: &[u8]) {
        let Some(settings) = parse_response(response) else { return };
        for field in settings.fields.iter().filter(|field| is_named_like_token(&field.name)) {
            self.add_unmasked(&settings.value(field).replace("\\/", "/"));
        }
    }

    /// Whether the run has had placeholders for a new login, and has saved none of them.
    pub fn has_unsaved_login(&self) -> bool {
        let mut issued = self.tokens.iter().filter(|token| token.is_issued).peekable();
        issued.peek().is_some() && issued.all(|token| token.place.is_none())
    }

    /// A login file with the tokens of `response` in the place of the refresh token at `key`, and of
    /// the tokens beside it. `None` if the file no longer has that key.
    pub fn with_refreshed(
        path: &Path,
        content: &[u8],
        key: &str,
        response: &[u8],
    ) -> Option<Vec<u8>> {
        let file = Settings::parse(path, content).ok()?;
        let response = parse_response(response)?;
        let scope = &file.fields.iter().find(|field| field.key == key)?.scope;
        let mut edits = Vec::new();
        for field in file.fields.iter().filter(|field| field.scope == *scope) {
            let kind = Kind::of(field).filter(|kind| *kind != Kind::ApiKey);
            let Some(new) =
                response.fields.iter().find(|new| kind.is_some() && Kind::of(new) == kind)
            else {
                continue;
            };
            let new = response.value(new).replace("\\/", "/");
            if can_mask(&new) && field.quoted() != field.value {
                edits.push((field.value.clone(), with_same_label(file.value(field), new)));
            }
        }
        Some(edited(content, edits))
    }
}

/// An agent may keep a JWT behind a label of its own, such as `workos:`.
fn with_same_label(old: &str, new: String) -> String {
    match old.split_inclusive(':').collect::<Vec<_>>()[..] {
        [label, jwt] if jwt.starts_with(JWT_START) && new.starts_with(JWT_START) => {
            format!("{label}{new}")
        }
        _ => new,
    }
}
