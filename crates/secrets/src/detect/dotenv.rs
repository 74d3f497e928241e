//! Whether a line of a dotenv file may hold a secret.

use reins_model::table;

use super::assignments::is_template;
use super::scanner::Scanner;
use crate::names::{WORDS, is_likely_secret_name};

/// A word this long, with letters and digits, is taken for a token whatever its key.
const MIN_TOKEN_LENGTH: usize = 12;

impl Scanner {
    /// In a dotenv file, a line is suspect unless it is plainly harmless.
    pub fn may_be_secret_line(&self, line: &str) -> bool {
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
                    || self.first(line).is_some()
            }
            _ if is_comment => looks_like_token(line) || !self.values_in(line).is_empty(),
            _ => !line.is_empty(),
        }
    }
}

/// Wider than for variables, since this file is meant for secrets.
fn names_secret(key: &str) -> bool {
    let upper = key.to_ascii_uppercase();
    let is_suspect = |word: &&str| upper.split(['_', '.', '-']).any(|part| part.ends_with(word));
    let is_about_one = table::list(WORDS, "describes").iter().any(|ending| upper.ends_with(ending));
    !is_about_one
        && (is_likely_secret_name(key) || table::list(WORDS, "suspect").iter().any(is_suspect))
}

/// Whether a value is empty, a placeholder, or a default that everyone knows.
fn is_stock_value(value: &str) -> bool {
    let is_default =
        table::list(WORDS, "stock").iter().any(|default| default.eq_ignore_ascii_case(value));
    // A password may start as a template does.
    let is_unclosed =
        [('<', ">"), ('{', "}"), ('[', "]"), ('%', "%)")].iter().any(|(start, ends)| {
            value.starts_with(*start) && !value[1..].contains(|next| ends.contains(next))
        });
    let is_template = is_template(value) && !is_unclosed;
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
    use super::*;

    #[test]
    fn a_dotenv_line_is_suspect_unless_plainly_harmless() {
        let scanner = Scanner::new(Vec::new());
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
            assert!(!scanner.may_be_secret_line(line), "{line}");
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
            assert!(scanner.may_be_secret_line(line), "{line}");
        }
    }
}
