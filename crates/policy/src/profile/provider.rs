//! The credential files of a cloud provider that the user has chosen for the agent.

use std::path::PathBuf;

use reins_model::Kind;

use super::Profile;
use super::variables::Variables;
use crate::Places;

impl Profile {
    /// What the agent's own process may do with those files.
    pub(crate) fn provider_files(&self, places: &Places) -> Vec<(Kind, PathBuf)> {
        let variables = Variables::new(&self.variable_settings, places);
        let paths = |name: &String| match name.strip_prefix('$') {
            Some(variable) => {
                let named =
                    variables.like(variable).into_iter().map(|path| places.expand(path.as_ref()));
                named.filter(|path| path.is_file()).collect()
            }
            None => places.spellings(name),
        };
        let mut files = Vec::new();
        for (switch, credentials) in &self.credentials_if_set {
            if variables.is_on(switch) {
                files
                    .extend(credentials.read.iter().flat_map(paths).map(|path| (Kind::Read, path)));
                files.extend(
                    credentials.write.iter().flat_map(paths).map(|path| (Kind::Write, path)),
                );
            }
        }
        files
    }

    /// The variables that name such a file, and so are no secret themselves.
    pub(crate) fn names_provider_file(&self, variable: &str) -> bool {
        let mut names = self.credentials_if_set.values().flat_map(|credentials| &credentials.read);
        names.any(|name| name.strip_prefix('$') == Some(variable))
    }
}
