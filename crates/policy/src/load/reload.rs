//! Brings edits of the user's rules to a live run.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::schema::Layer;
use super::{Error, yaml};
use crate::Policy;
use crate::pattern::Anchors;
use crate::rule::CompiledRule;

/// Where a policy's rules come from.
pub struct RuleSources {
    user_file: PathBuf,
    /// `--policy`.
    given_file: Option<PathBuf>,
    /// Each place that relative patterns start from.
    pub anchors: Vec<Anchors>,
    /// The rules of the project and the command line, which do not change.
    pub fixed: Vec<CompiledRule>,
    /// The two files when they were last read, and when they were last looked at.
    loaded: [Option<Version>; 2],
    seen: [Option<Version>; 2],
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct Version {
    inode: u64,
    changed: (i64, i64),
}

impl Version {
    /// `None` also for a pipe, which can be read only once.
    fn of(path: &Path) -> Option<Self> {
        let metadata = path.metadata().ok().filter(|metadata| metadata.is_file())?;
        Some(Self { inode: metadata.ino(), changed: (metadata.ctime(), metadata.ctime_nsec()) })
    }
}

impl RuleSources {
    pub(super) fn new(user_file: PathBuf, given_file: Option<PathBuf>) -> Self {
        Self {
            user_file,
            given_file,
            anchors: Vec::new(),
            fixed: Vec::new(),
            loaded: [None; 2],
            seen: [None; 2],
        }
    }

    fn versions(&self) -> [Option<Version>; 2] {
        [Version::of(&self.user_file), self.given_file.as_deref().and_then(Version::of)]
    }

    /// The user's layer and that of `--policy`.
    pub(super) fn read_layers(&mut self) -> Result<(Option<Layer>, Option<Layer>), Error> {
        self.loaded = self.versions();
        let user = if self.user_file.exists() { Some(yaml::read(&self.user_file)?) } else { None };
        let given = self.given_file.as_deref().map(yaml::read).transpose()?;
        Ok((user, given))
    }

    pub(super) fn rules(
        &mut self,
        user: Option<&Layer>,
        given: Option<&Layer>,
    ) -> Result<Vec<CompiledRule>, Error> {
        let mut rules = self.rules_of(user)?;
        let given_rules = self.rules_of(given)?;
        if given.is_some_and(|layer| !layer.path.is_file()) {
            self.given_file = None;
            self.fixed.extend(given_rules);
        } else {
            rules.extend(given_rules);
        }
        rules.extend(self.fixed.iter().cloned());
        Ok(rules)
    }

    fn rules_of(&self, layer: Option<&Layer>) -> Result<Vec<CompiledRule>, Error> {
        let Some(layer) = layer else { return Ok(Vec::new()) };
        let mut rules = Vec::new();
        for anchors in &self.anchors {
            rules.extend(layer.rules(anchors)?);
        }
        Ok(rules)
    }
}

impl Policy {
    /// Reads the rules of the user's policy and of `--policy` again if either file has changed, and
    /// returns whether it did. After an error the old rules stay in force.
    ///
    /// Call this at intervals. A change counts once two calls have seen it, since an editor may
    /// empty a file before it writes it.
    pub fn reload_rules(&self) -> Result<bool, Error> {
        let mut sources = self.rule_sources.lock();
        let versions = sources.versions();
        let is_stable = std::mem::replace(&mut sources.seen, versions) == versions;
        if versions == sources.loaded || !is_stable {
            return Ok(false);
        }
        let (user, given) = sources.read_layers()?;
        let rules = sources.rules(user.as_ref(), given.as_ref())?;
        *self.rules.write() = rules;
        Ok(true)
    }
}
