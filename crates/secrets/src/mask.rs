//! The secrets of one file, and their placeholders.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use crate::placeholder::{self, MIN_WIRE_LENGTH, Placeholder};
use crate::syntax::{self, Field, Quote};
use crate::{Detector, Error, Finder, Meant, Secret, databases, hosts};

/// Very short secrets have few placeholders to choose from.
const MAX_ATTEMPTS: usize = 200;

/// A secret that the file has held.
#[derive(Clone)]
pub(crate) struct Entry {
    pub field: Field,
    /// The bytes in the file.
    pub real: Vec<u8>,
    /// With its quotes, if it is the whole of its value.
    pub quoted: Option<Vec<u8>>,
    pub placeholder: Placeholder,
    /// Those that the file named when it was first seen. No edit adds one.
    hosts: Vec<String>,
    databases: Vec<String>,
}

/// A placeholder that may become real on its way to some hosts.
#[derive(Clone)]
#[non_exhaustive]
pub struct Credential {
    /// The name of its setting.
    pub name: String,
    /// What the run will send.
    pub placeholder: String,
    /// What its hosts are to get.
    pub real: String,
    /// Each is `HOST` or `HOST:PORT`, and may start with `*.`. There may be none.
    pub hosts: Vec<String>,
    /// The servers at which it is a password, each as `HOST:PORT`. There may be none.
    pub databases: Vec<String>,
}

/// Makes the masked copies of one file, and remembers every secret that it has hidden.
#[derive(Clone)]
pub struct Mask {
    path: PathBuf,
    pub(crate) finder: Finder,
    pub(crate) entries: Vec<Entry>,
    /// The index of the entry for each key and secret.
    by_secret: HashMap<(String, Vec<u8>), usize>,
    /// The index of the entry for each placeholder.
    pub(crate) by_placeholder: HashMap<String, usize>,
    real_values: HashSet<Vec<u8>>,
    /// How many placeholders each key has been offered.
    offered: HashMap<String, usize>,
    /// The keys and values that the run wrote itself, and so need not be hidden from it.
    pub(crate) written: HashSet<(String, String)>,
}

impl Mask {
    /// Knows no secret yet.
    pub fn new(path: &Path, meant: Meant) -> Self {
        Self {
            path: path.to_owned(),
            finder: Finder::new(path, meant),
            entries: Vec::new(),
            by_secret: HashMap::new(),
            by_placeholder: HashMap::new(),
            real_values: HashSet::new(),
            offered: HashMap::new(),
            written: HashSet::new(),
        }
    }

    /// Returns `content` with a placeholder of the same length for each secret.
    pub fn hide(&mut self, content: &[u8], detector: Detector<'_>) -> Result<Vec<u8>, Error> {
        let text = syntax::as_text(content)?;
        let document = self.finder.parse(&text)?;
        let known: Vec<_> =
            self.entries.iter().filter_map(|entry| str::from_utf8(&entry.real).ok()).collect();
        let secrets = self.finder.search(&text, &document, detector, &known);
        let path = self.path.clone();
        let hosts = hosts::Index::new(&path, &text, &document);
        let mut copy = content.to_vec();
        for secret in secrets {
            let identity = (secret.field.key.clone(), content[secret.range.clone()].to_vec());
            let index = match self.by_secret.get(&identity) {
                Some(&index) => index,
                None if self.is_known_to_run(&secret) => continue,
                None => {
                    let is_whole = secret.range == secret.field.value;
                    let entry = Entry {
                        real: identity.1,
                        quoted: is_whole.then(|| content[secret.field.quoted()].to_vec()),
                        placeholder: self.unused_placeholder(&secret)?,
                        hosts: hosts.of(&secret),
                        databases: databases::servers_of(&secret, &hosts),
                        field: secret.field,
                    };
                    self.add(entry)
                }
            };
            let placeholder = self.entries[index].placeholder.spelling.as_bytes();
            if placeholder.len() != secret.range.len() {
                return Err(Error::UnknownSyntax);
            }
            copy[secret.range].copy_from_slice(placeholder);
        }
        Ok(copy)
    }

    fn is_known_to_run(&self, secret: &Secret) -> bool {
        self.written.contains(&(secret.field.key.clone(), secret.spelling.clone()))
            && !self.real_values.contains(secret.spelling.as_bytes())
    }

    fn unused_placeholder(&mut self, secret: &Secret) -> Result<Placeholder, Error> {
        let key = &secret.field.key;
        let offered = self.offered.entry(key.clone()).or_default();
        for _ in 0..MAX_ATTEMPTS {
            *offered += 1;
            let seed = format!("{}\0{key}\0{offered}", self.path.display());
            let placeholder = placeholder::new(secret, seed.as_bytes());
            if !self.by_placeholder.contains_key(&placeholder.spelling) {
                return Ok(placeholder);
            }
        }
        Err(Error::UnknownSyntax)
    }

    fn add(&mut self, entry: Entry) -> usize {
        let index = self.entries.len();
        self.by_secret.entry((entry.field.key.clone(), entry.real.clone())).or_insert(index);
        self.by_placeholder.entry(entry.placeholder.spelling.clone()).or_insert(index);
        self.real_values.insert(entry.real.clone());
        self.entries.push(entry);
        index
    }

    /// Takes on the secrets of a file that is being moved here, with their placeholders.
    pub fn adopt(&mut self, moved: &Self) {
        for entry in &moved.entries {
            if !self.by_placeholder.contains_key(&entry.placeholder.spelling) {
                self.add(entry.clone());
            }
        }
    }

    /// Leaves this setting as it is, since the run has its value already.
    pub fn reveal(&mut self, key: &str, value: &str) {
        self.written.insert((key.to_owned(), value.to_owned()));
    }

    /// Every secret that it has hidden, in the order in which they were first seen.
    pub fn credentials(&self) -> impl Iterator<Item = Credential> {
        let is_distinct = |entry: &Entry| {
            entry.placeholder.sent.len() >= MIN_WIRE_LENGTH && entry.field.quote != Quote::Number
        };
        // In a login the password stands alone, so even a short one cannot turn up by chance.
        let is_usable = move |entry: &&Entry| {
            !entry.field.is_comment && (is_distinct(entry) || !entry.databases.is_empty())
        };
        self.entries.iter().filter(is_usable).map(move |entry| Credential {
            name: entry.field.name.clone(),
            placeholder: entry.placeholder.sent.clone(),
            real: entry.placeholder.real.clone(),
            hosts: if is_distinct(entry) { entry.hosts.clone() } else { Vec::new() },
            databases: entry.databases.clone(),
        })
    }
}
