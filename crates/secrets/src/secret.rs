//! A secret that was found in a file.

use std::ops::Range;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::harmless::looks_random;
use crate::syntax::{Field, Quote};

/// One secret, or one line of it.
#[derive(Clone)]
pub struct Secret {
    pub(crate) range: Range<usize>,
    /// The setting that it is in. Outside any, the key is empty.
    pub(crate) field: Field,
    /// As the file spells it.
    pub(crate) spelling: String,
    pub(crate) is_in_url: bool,
}

impl Secret {
    /// The name of its setting.
    pub fn name(&self) -> &str {
        &self.field.name
    }

    /// Whether its line is commented out.
    pub fn is_in_comment(&self) -> bool {
        self.field.is_comment
    }

    /// What a program that reads the file takes it to be.
    pub fn value(&self) -> String {
        let spelling = self.spelling.as_str();
        let unquoted = match self.field.quote {
            Quote::Double => serde_json::from_str(&format!("\"{spelling}\""))
                .unwrap_or_else(|_| without_backslashes(spelling)),
            Quote::Single => spelling.replace("''", "'"),
            _ => spelling.to_owned(),
        };
        if self.is_in_url {
            return percent_encoding::percent_decode_str(&unquoted)
                .decode_utf8_lossy()
                .into_owned();
        }
        unquoted
    }

    /// Every way to read it, since dialects differ about escapes and about where a comment starts.
    pub fn readings(&self) -> Vec<String> {
        let mut readings = vec![self.value(), self.spelling.clone()];
        readings.push(without_backslashes(&self.spelling));
        if self.field.quote == Quote::Bare {
            readings
                .extend(self.spelling.split(['#', ';']).next().map(|start| start.trim().into()));
            readings.extend(self.spelling.split_whitespace().next().map(String::from));
        }
        readings.extend(self.encoded_login().map(|(_, password)| password));
        readings.sort();
        readings.dedup();
        readings
    }

    /// Docker and npm keep `user:password`, or the password alone, in base64, and decode it.
    /// Returns the user with its colon, and the password.
    pub(crate) fn encoded_login(&self) -> Option<(String, String)> {
        if !matches!(self.name(), "auth" | "_auth" | "_password") {
            return None;
        }
        let login = String::from_utf8(STANDARD.decode(&self.spelling).ok()?).ok()?;
        let split = if self.name() == "_password" { 0 } else { login.find(':')? + 1 };
        let (user, password) = login.split_at(split);
        let is_usable = !password.is_empty() && !looks_random(user);
        is_usable.then(|| (user.to_owned(), password.to_owned()))
    }
}

fn without_backslashes(text: &str) -> String {
    let pieces: Vec<_> = text.split("\\\\").map(|piece| piece.replace('\\', "")).collect();
    pieces.join("\\")
}
