//! `invocation.json`: how a detached run was started, for `reins restart`.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::{fs, io};

use reins_history::Bytes;
use serde::{Deserialize, Serialize};

use crate::{Error, Result, RunDir};

const FILE: &str = "invocation.json";
const VERSION: u32 = 1;

/// The arguments of `reins`, as the user typed them.
#[derive(Clone, Debug)]
pub struct Invocation {
    /// Those before the command, such as `exec --detach --`.
    pub options: Vec<OsString>,
    /// The supervised program and its arguments.
    pub command: Vec<OsString>,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u32,
    /// The options and the command. `None` if they held a secret.
    words: Option<(Vec<Bytes>, Vec<Bytes>)>,
}

impl RunDir {
    /// Marks the run as detached. `None` stands for arguments that must not be written down.
    pub fn save_invocation(&self, invocation: Option<&Invocation>) -> io::Result<()> {
        let to_bytes =
            |words: &[OsString]| words.iter().map(|word| Bytes(word.as_bytes().to_vec())).collect();
        let words = invocation.map(|typed| (to_bytes(&typed.options), to_bytes(&typed.command)));
        fs::write(self.folder.join(FILE), serde_json::to_vec(&Stored { version: VERSION, words })?)
    }

    /// Whether it was started with `--detach`.
    pub fn was_detached(&self) -> bool {
        self.folder.join(FILE).exists()
    }

    /// How it was started, if that was with `--detach`.
    pub fn invocation(&self) -> Result<Invocation> {
        if !self.was_detached() {
            return Err(Error::NotDetached(self.title()));
        }
        let path = self.folder.join(FILE);
        let stored: Stored = serde_json::from_slice(&fs::read(&path)?)
            .map_err(|cause| Error::Damaged { path, cause: cause.to_string() })?;
        let (options, command) =
            stored.words.ok_or_else(|| Error::SecretArguments(self.title()))?;
        let to_words =
            |words: Vec<Bytes>| words.into_iter().map(|word| OsString::from_vec(word.0)).collect();
        Ok(Invocation { options: to_words(options), command: to_words(command) })
    }
}
