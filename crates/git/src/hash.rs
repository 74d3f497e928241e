//! The hash by which a repository names its objects.

use ring::digest::{Context, SHA1_FOR_LEGACY_USE_ONLY, SHA256};

use crate::config;

/// The value of `extensions.objectFormat`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ObjectFormat {
    /// The default.
    Sha1,
    /// From `git init --object-format=sha256`.
    Sha256,
}

impl ObjectFormat {
    /// The format that a repository's `config` file gives.
    pub fn from_config(text: &[u8]) -> Self {
        let settings = config::parse(&String::from_utf8_lossy(text)).unwrap_or_default();
        let format = settings.into_iter().rfind(|setting| setting.key == "extensions.objectformat");
        match format.and_then(|setting| setting.value).as_deref() {
            Some("sha256") => Self::Sha256,
            _ => Self::Sha1,
        }
    }

    /// The length of an object's id, in bytes.
    pub fn id_length(self) -> usize {
        match self {
            Self::Sha1 => 20,
            Self::Sha256 => 32,
        }
    }

    pub(crate) fn of_id(id: &[u8]) -> Self {
        if id.len() == Self::Sha1.id_length() { Self::Sha1 } else { Self::Sha256 }
    }

    pub(crate) fn hash(self, parts: &[&[u8]]) -> Vec<u8> {
        let mut hasher = Context::new(match self {
            Self::Sha1 => &SHA1_FOR_LEGACY_USE_ONLY,
            Self::Sha256 => &SHA256,
        });
        for part in parts {
            hasher.update(part);
        }
        hasher.finish().as_ref().to_vec()
    }
}
