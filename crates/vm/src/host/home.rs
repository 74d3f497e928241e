//! The user's folder for guests.

use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::parts::{Choice, Parts, Survey};
use crate::attempt::Attempt;

/// The version of `choice.json`.
const CHOICE_VERSION: u32 = 1;
#[derive(Serialize, Deserialize)]
struct StoredChoice {
    version: u32,
    #[serde(flatten)]
    choice: Choice,
}

/// The folder that holds the initramfs, the disks and the user's [`Choice`]. No run can reach it.
pub struct Home(pub(super) PathBuf);

impl Home {
    /// `state` is the user's state folder.
    pub fn new(state: &Path) -> Self {
        Self(state.join("vm"))
    }

    /// What the latest [`Home::set_up`] was given.
    pub fn choice(&self) -> io::Result<Choice> {
        let path = self.choice_file();
        let json = match fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Choice::default()),
            read => read.attempt(format_args!("read {}", path.display()))?,
        };
        match serde_json::from_slice(&json) {
            Ok(StoredChoice { version: CHOICE_VERSION, choice }) => Ok(choice),
            _ => Err(io::Error::other(format!(
                "{} is damaged or from a later reins; run `reins vm setup`",
                path.display()
            ))),
        }
    }

    /// Finds the parts, builds the initramfs, and remembers the choice for later runs.
    pub fn set_up(&self, choice: Choice) -> io::Result<Parts> {
        let parts = Survey::take(&choice).into_parts()?;
        self.initramfs(&parts.kernel)?;
        self.forget_kvm_trial();
        let json = serde_json::to_vec(&StoredChoice { version: CHOICE_VERSION, choice })?;
        fs::write(self.choice_file(), json).attempt("store the choice of parts")?;
        Ok(parts)
    }

    fn choice_file(&self) -> PathBuf {
        self.0.join("choice.json")
    }

    pub(super) fn create_folder(&self, name: &str) -> io::Result<PathBuf> {
        let folder = self.0.join(name);
        let created = DirBuilder::new().recursive(true).mode(0o700).create(&folder);
        created.attempt(format_args!("create {}", folder.display()))?;
        Ok(folder)
    }
}
