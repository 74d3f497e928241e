//! The hosts that a secret is for: those of its format, and those named beside it.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;

use crate::syntax::{Document, Field, SEPARATOR};
use reins_model::table;

use crate::names::has_ending;
use crate::{Secret, names, url};

pub const HOSTS: &str = include_str!("../data/hosts.txt");
/// The last word of a setting that says where a service is.
const ADDRESS_WORDS: [&str; 9] =
    ["url", "uri", "host", "endpoint", "server", "registry", "repository", "base", "addr"];

/// Whether the file's own programs work with a masked copy of it.
pub fn is_sent_over_http(path: &Path) -> bool {
    table::rows(HOSTS).any(|row| row.class() == "http" && has_ending(path, row.cell(1)))
}

/// The settings of one file, by the section that they are in.
pub struct Index<'a> {
    pub path: &'a Path,
    pub text: &'a str,
    scopes: HashMap<&'a str, Vec<&'a Field>>,
    /// The hosts that settings name, by the [`Index::group`] of the setting.
    addresses: HashMap<(String, Option<String>), BTreeSet<String>>,
}

impl<'a> Index<'a> {
    pub fn new(path: &'a Path, text: &'a str, document: &'a Document) -> Self {
        let mut index = Self { path, text, scopes: HashMap::new(), addresses: HashMap::new() };
        for field in document.fields.iter().filter(|field| !field.is_comment) {
            index.scopes.entry(field.scope.as_str()).or_default().push(field);
            let last_word = names::words(&field.name).pop().unwrap_or_default();
            if ADDRESS_WORDS.contains(&last_word.as_str()) {
                let value = &text[field.value.clone()];
                let host = url::host_in(value).or_else(|| url::as_host(value));
                index.addresses.entry(index.group(field)).or_default().extend(host);
            }
        }
        index
    }

    pub fn of(&self, secret: &Secret) -> Vec<String> {
        let mut hosts = self.named_beside(secret);
        let value = secret.value();
        for row in table::rows(HOSTS).filter(|row| row.class() == "prefix") {
            if row.words(1).any(|prefix| value.starts_with(prefix)) {
                hosts.extend(row.words(2).map(String::from));
            }
        }
        hosts.sort();
        hosts.dedup();
        hosts
    }

    fn named_beside(&self, secret: &Secret) -> Vec<String> {
        if secret.is_in_url {
            let start = self.text[..secret.range.start].rfind("://").unwrap_or(0);
            // A database's password must not become real in a request.
            if !self.text[..start].trim_end_matches('s').ends_with("http") {
                return Vec::new();
            }
            let end = self.text.ceil_char_boundary(secret.range.end + 512);
            return Vec::from_iter(url::host_in(&self.text[start..end]));
        }
        if secret.field.key.starts_with("users > user > ") {
            return self.kubernetes_servers(&secret.field);
        }
        if let Some(host) = self.host_in_key(&secret.field) {
            // The programs of code hosts name the site, and call its API.
            let api = self.path.ends_with("gh/hosts.yml").then(|| format!("api.{host}"));
            return api.into_iter().chain([host]).collect();
        }
        self.addresses.get(&self.group(&secret.field)).into_iter().flatten().cloned().collect()
    }

    /// As in `//HOST/:_authToken`, `machine HOST` and `[http "https://HOST"]`.
    fn host_in_key(&self, field: &Field) -> Option<String> {
        let is_netrc = has_ending(self.path, ".netrc _netrc");
        field.key.split(SEPARATOR).find_map(|name| match name.split_once("//") {
            Some((_, rest)) => url::as_host(rest.split(['/', '"']).next()?),
            None if name != field.name && (is_netrc || name.contains('.')) => url::as_host(name),
            None => None,
        })
    }

    /// A section's settings belong together. In a flat file, those whose names start alike do.
    fn group(&self, field: &Field) -> (String, Option<String>) {
        let is_flat = field.scope.is_empty() && !is_sent_over_http(self.path);
        let first_word = names::words(&field.name).into_iter().next();
        (field.scope.clone(), first_word.filter(|_| is_flat))
    }

    /// The names and values of the settings in its section whose names start as its own does.
    pub fn settings_beside(&self, field: &Field) -> Vec<(&'a str, &'a str)> {
        let start = |field: &Field| {
            let mut words = names::words(&field.name);
            // libpq's variables are one word each.
            let is_of_libpq = words.pop().is_some_and(|last| last.starts_with("pg"));
            (words, is_of_libpq)
        };
        let in_section = self.scopes.get(field.scope.as_str()).into_iter().flatten();
        let beside = in_section.filter(|other| start(other) == start(field));
        beside.map(|other| (other.name.as_str(), &self.text[other.value.clone()])).collect()
    }

    /// A kubeconfig's contexts pair each user with a cluster.
    fn kubernetes_servers(&self, field: &Field) -> Vec<String> {
        let items = |list: &'static str| {
            let scopes = (0..).map(move |index| format!("{list}{SEPARATOR}{index}"));
            scopes.take_while(|scope| self.scopes.contains_key(scope.as_str()))
        };
        let user = field.scope.rsplit_once(SEPARATOR).and_then(|(item, _)| self.get(item, "name"));
        let mut servers = Vec::new();
        for context in items("contexts").map(|item| format!("{item}{SEPARATOR}context")) {
            if self.get(&context, "user") != user {
                continue;
            }
            for cluster in items("clusters") {
                if self.get(&cluster, "name") == self.get(&context, "cluster") {
                    let server = self.get(&format!("{cluster}{SEPARATOR}cluster"), "server");
                    servers.extend(server.and_then(url::host_in));
                }
            }
        }
        servers
    }

    fn get(&self, scope: &str, name: &str) -> Option<&'a str> {
        let field = self.scopes.get(scope)?.iter().find(|field| field.name == name)?;
        Some(&self.text[field.value.clone()])
    }
}
