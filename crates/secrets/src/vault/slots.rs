//! Finds the values to mask in one of the agent's files, and whose each is.

use std::ops::Range;
use std::path::Path;

use reins_model::wildcard;

use crate::syntax::{self, Document, Field, Quote, SEPARATOR, Syntax};
use crate::{Detector, Error, Finder, Meant, is_secret_name, looks_random};

/// The names under which agents list their MCP servers.
const SERVER_LISTS: [&str; 3] = ["mcpServers", "mcp_servers", "mcp"];
/// The parts of a server's entry that it is given as they are. The agent itself uses the rest.
const SERVER_PARTS: [&str; 7] =
    ["env", "environment", "args", "command", "headers", "http_headers", "bearer_token"];
const URL_PARTS: [&str; 2] = ["url", "httpUrl"];

/// Who may use a token.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Owner {
    /// The agent, at its model hosts.
    Agent,
    /// The MCP server of this name.
    Server(String),
    /// Nobody in particular: it is a variable that the agent passes on.
    Run,
}

/// Where an agent keeps its keys and logins.
#[derive(Clone, Debug, Default)]
pub struct Slots {
    /// Dotted paths from the top of a file. Each name may hold wildcards.
    pub keys: Vec<String>,
    /// Names of variables. A setting of such a name counts too, wherever it is.
    pub variables: Vec<String>,
    /// Patterns for the variables under `env` that stay as they are.
    pub unmasked: Vec<String>,
    /// The MCP servers that can be given their tokens. Those of any other stay as they are.
    pub servers: Vec<String>,
}

/// One of the agent's files, split into settings.
pub struct Settings {
    pub text: String,
    pub fields: Vec<Field>,
}

/// A secret in [`Settings`].
pub struct Found<'a> {
    pub range: Range<usize>,
    pub field: &'a Field,
    pub owner: Owner,
}

impl Settings {
    pub fn parse(path: &Path, content: &[u8]) -> Result<Self, Error> {
        let text = syntax::with_same_offsets(content);
        let mut fields = Vec::new();
        if !text.trim().is_empty() {
            let syntax = Syntax::by_name(path).or_else(|| Syntax::by_content(&text));
            fields = syntax.ok_or(Error::UnknownSyntax)?.parse(&text)?.fields;
        }
        fields.retain(|field| !field.is_comment && field.quote != Quote::Number);
        Ok(Self { text, fields })
    }

    pub fn value(&self, field: &Field) -> &str {
        &self.text[field.value.clone()]
    }
}

/// Each setting of a file, as its dotted key and its value.
pub fn settings_in(path: &Path, content: &[u8]) -> Vec<(String, String)> {
    let Ok(settings) = Settings::parse(path, content) else { return Vec::new() };
    let setting =
        |field: &Field| (field.key.replace(SEPARATOR, "."), settings.value(field).to_owned());
    settings.fields.iter().map(setting).collect()
}

impl Slots {
    /// Whose a secret in this setting would be. `None` for a setting that is never masked.
    pub(super) fn owner_of(&self, field: &Field) -> Option<Owner> {
        let names = Vec::from_iter(field.key.split(SEPARATOR));
        if let Some(entry) = names.windows(3).find(|names| SERVER_LISTS.contains(&names[0])) {
            let is_given = SERVER_PARTS.contains(&entry[2]) || URL_PARTS.contains(&entry[2]);
            return (is_given && self.servers.iter().any(|name| name == entry[1]))
                .then(|| Owner::Server(entry[1].to_owned()));
        }
        let is_at = |key: &String| {
            key.split('.').count() == names.len()
                && key.split('.').zip(&names).all(|(pattern, name)| wildcard(pattern, name))
        };
        if self.variables.contains(&field.name) || self.keys.iter().any(is_at) {
            return Some(Owner::Agent);
        }
        let is_masked = !self.unmasked.iter().any(|pattern| wildcard(pattern, &field.name));
        (matches!(names[..], ["env", _]) && is_masked).then_some(Owner::Run)
    }

    pub(super) fn find<'a>(
        &self,
        settings: &'a Settings,
        detector: Detector<'_>,
    ) -> Vec<Found<'a>> {
        let mut found = Vec::new();
        let mut previous = "";
        for field in &settings.fields {
            let value = settings.value(field);
            let follows_secret_flag = previous.starts_with("--") && is_secret_name(previous);
            previous = value;
            let Some(owner) = self.owner_of(field) else { continue };
            let ranges = if owner == Owner::Agent || follows_secret_flag {
                Vec::from_iter(std::iter::once(0..value.len()))
            } else {
                secrets_in(field, value, detector)
            };
            for range in ranges.into_iter().filter(|range| can_mask(&value[range.clone()])) {
                let range = field.value.start + range.start..field.value.start + range.end;
                found.push(Found { range, field, owner: owner.clone() });
            }
        }
        found
    }
}

/// Where one value has secrets.
fn secrets_in(field: &Field, value: &str, detector: Detector<'_>) -> Vec<Range<usize>> {
    let alone = Document {
        fields: vec![Field { value: 0..value.len(), ..field.clone() }],
        ..Document::default()
    };
    let secrets = Finder::new("".as_ref(), Meant::ForSettings).search(value, &alone, detector, &[]);
    let mut ranges = Vec::from_iter(secrets.into_iter().map(|secret| secret.range));
    if URL_PARTS.contains(&field.name.as_str()) {
        // On the wire, only a URL's query gets real values.
        ranges.retain(|range| value[..range.start].ends_with('='));
    } else if ranges.is_empty() && field.key.contains("headers") && looks_random(value) {
        ranges.push(0..value.len());
    }
    ranges
}

/// A word such as `not-needed` is no secret, and would be replaced in what the model writes. A value
/// with escapes, or that names a variable or a command, is not what the agent will send.
pub fn can_mask(value: &str) -> bool {
    let is_literal = |byte: u8| byte.is_ascii_graphic() && !b"\\\"'`$%{}".contains(&byte);
    let is_distinct = value.contains(|next: char| next.is_ascii_digit()) || value.len() >= 24;
    let is_variable = value.contains('_') && !value.contains(char::is_lowercase);
    let is_reference = is_variable || value.starts_with('!');
    value.len() >= crate::MIN_WIRE_LENGTH
        && is_distinct
        && value.bytes().all(is_literal)
        && !is_reference
}
