//! What a container may be given.

use reins_model::{Grant, Verdict, wildcard};

use super::{Anchors, PathPattern};

#[derive(Clone, Debug)]
pub enum GrantPattern {
    /// `*`.
    Any,
    /// The grant's word, and its paths.
    Path(&'static str, PathPattern),
    /// A grant whose name, if it has one, may hold wildcards.
    Name(String),
}

impl GrantPattern {
    pub fn parse(text: &str, anchors: &Anchors, verdict: Verdict) -> Result<Self, String> {
        if text.trim() == "*" {
            return Ok(Self::Any);
        }
        let grant: Grant = text.parse()?;
        Ok(match &grant {
            Grant::Bind(path) | Grant::Device(path) => {
                let paths = PathPattern::parse(&path.to_string_lossy(), anchors, verdict)?;
                Self::Path(grant.word(), paths)
            }
            _ => Self::Name(grant.to_string()),
        })
    }

    pub fn matches(&self, grant: &Grant, verdict: Verdict) -> bool {
        match (self, grant) {
            (Self::Any, _) => true,
            (Self::Path(word, paths), Grant::Bind(path) | Grant::Device(path)) => {
                // A folder gives all that is in it.
                let holds_one = || paths.roots().iter().any(|root| root.starts_with(path));
                *word == grant.word()
                    && (paths.matches(path) || verdict != Verdict::Allow && holds_one())
            }
            (Self::Path(..), _) => false,
            (Self::Name(pattern), _) => wildcard(pattern, grant.to_string()),
        }
    }
}
