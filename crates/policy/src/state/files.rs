//! What the run has written into secret files, hooks and settings.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::PathBuf;

use crate::program_settings::ProgramSetting;

/// The secret files whose content came from the run itself.
#[derive(Default)]
pub struct OwnSecrets {
    /// Those that it still has open for writing.
    pub being_written: HashSet<PathBuf>,
    /// The SHA-256 of each once it was closed. What a person adds later makes another content.
    pub digests: HashSet<[u8; 32]>,
}

/// What the guarded files have held during the run.
#[derive(Default)]
pub struct Contents {
    pub accepted: HashMap<PathBuf, Accepted>,
    /// The files whose content on disk has not been judged yet.
    pub unchecked: HashSet<PathBuf>,
}

#[derive(Default)]
pub struct Accepted {
    pub digests: HashSet<[u8; 32]>,
    pub programs: BTreeSet<ProgramSetting>,
}
