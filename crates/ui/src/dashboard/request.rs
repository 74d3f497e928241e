//! The parts of a request: its query, its body, the paths in them and the page of a list.

use std::collections::HashMap;
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::reply::{Failure, Result};

/// A parameter with an empty value counts as absent.
pub struct Query(HashMap<String, String>);

impl Query {
    pub fn parse(query: &str) -> Self {
        Self(form_urlencoded::parse(query.as_bytes()).into_owned().collect())
    }

    pub fn text(&self, name: &str) -> &str {
        self.0.get(name).map_or("", String::as_str)
    }

    pub fn value<T: FromStr>(&self, name: &str) -> Result<Option<T>> {
        let text = self.text(name);
        if text.is_empty() {
            return Ok(None);
        }
        let invalid = |_| Failure::bad_request(format!("`{text}` is no value for `{name}`"));
        text.parse().map(Some).map_err(invalid)
    }

    /// Whether a text has every word of the parameter `search`, in any case.
    pub fn search(&self) -> impl Fn(&str) -> bool + use<> {
        let words = Vec::from_iter(self.text("search").split_whitespace().map(str::to_lowercase));
        move |text| {
            words.is_empty() || {
                let text = text.to_lowercase();
                words.iter().all(|word| text.contains(word))
            }
        }
    }
}

pub fn parse_body<T: DeserializeOwned>(body: &[u8]) -> Result<T> {
    serde_json::from_slice(body)
        .map_err(|error| Failure::bad_request(format!("the request is not understood: {error}")))
}

/// A path in hex, which loses no byte.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct PathKey(pub PathBuf);

impl From<&Path> for PathKey {
    fn from(path: &Path) -> Self {
        Self(path.to_owned())
    }
}

impl From<PathKey> for String {
    fn from(key: PathKey) -> Self {
        hex::encode(key.0.into_os_string().into_vec())
    }
}

impl FromStr for PathKey {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        // An empty path is a prefix of every other, and so would stand for the whole run.
        let bytes = hex::decode(text).ok().filter(|bytes| bytes.starts_with(b"/"));
        let bytes = bytes.ok_or("a file's key is its absolute path in hex")?;
        Ok(Self(OsString::from_vec(bytes).into()))
    }
}

impl TryFrom<String> for PathKey {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

/// A part of a list.
#[derive(Serialize)]
pub struct Page<T> {
    pub items: Vec<T>,
    /// The index of the first item.
    offset: usize,
    /// How many items a full page has.
    size: usize,
    total: usize,
}

impl<T> Page<T> {
    /// The page at the query's `offset`, or the last one if the list has become too short for that.
    pub fn of(all: Vec<T>, size: usize, query: &Query) -> Result<Self> {
        let total = all.len();
        let mut offset = query.value("offset")?.unwrap_or(0);
        if offset >= total {
            offset = total.saturating_sub(1) / size * size;
        }
        Ok(Self { items: all.into_iter().skip(offset).take(size).collect(), offset, size, total })
    }

    pub fn map<U>(self, convert: impl FnMut(T) -> U) -> Page<U> {
        let Self { items, offset, size, total } = self;
        Page { items: items.into_iter().map(convert).collect(), offset, size, total }
    }
}
