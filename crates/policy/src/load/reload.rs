//! Brings edits of the user's rules to a live run.

use super::schema::Layer;
use crate::Error;
use crate::rules::{CompiledRule, RuleSources, Rules};

impl RuleSources {
    /// The user's layer and that of `--policy`.
    pub(super) fn read_layers(&mut self) -> Result<(Option<Layer>, Option<Layer>), Error> {
        self.loaded = self.versions();
        let user = if self.user_file.exists() { Some(Layer::read(&self.user_file)?) } else { None };
        let given = self.given_file.as_deref().map(Layer::read).transpose()?;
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

impl Rules {
    /// Reads the rules of the user's policy and of `--policy` again if either file has changed, and
    /// returns whether it did. After an error the old rules stay in force.
    ///
    /// Call this at intervals. A change counts once two calls have seen it, since an editor may
    /// empty a file before it writes it.
    pub fn reload(&self) -> Result<bool, Error> {
        let mut sources = self.sources.lock();
        let versions = sources.versions();
        let is_stable = std::mem::replace(&mut sources.seen, versions) == versions;
        if versions == sources.loaded || !is_stable {
            return Ok(false);
        }
        let (user, given) = sources.read_layers()?;
        let rules = sources.rules(user.as_ref(), given.as_ref())?;
        *self.written.write() = rules;
        Ok(true)
    }
}
