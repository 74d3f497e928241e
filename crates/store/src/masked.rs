//! The files that a run saw masked, whose secrets its diff must not show.

use std::borrow::Cow;
use std::collections::HashMap;
use std::io::{self, Write};
use std::path::Path;

use reins_history::{Difference, FileDiff, unified};
use reins_model::text;
use reins_secrets::{Mask, Meant};
use serde::{Deserialize, Serialize};

use crate::RunDir;

const FILE: &str = "masked.jsonl";
const VERSION: u32 = 1;

/// One line of the file.
#[derive(Serialize, Deserialize)]
struct Entry {
    version: u32,
    path: String,
    is_settings: bool,
}

impl RunDir {
    /// Notes that the run has been given a masked copy or a draft of `path`.
    pub fn note_masked(&self, path: &Path, meant: Meant) -> io::Result<()> {
        let entry = Entry {
            version: VERSION,
            path: text::of_path(path).into(),
            is_settings: meant == Meant::ForSettings,
        };
        let mut file =
            std::fs::File::options().append(true).create(true).open(self.folder.join(FILE))?;
        file.write_all((serde_json::to_string(&entry)? + "\n").as_bytes())
    }
}

pub struct MaskedPaths(HashMap<String, Meant>);

impl MaskedPaths {
    pub fn of(run: &RunDir) -> Self {
        let lines = std::fs::read_to_string(run.folder.join(FILE)).unwrap_or_default();
        let entries = lines.lines().filter_map(|line| serde_json::from_str::<Entry>(line).ok());
        let meant =
            |entry: &Entry| if entry.is_settings { Meant::ForSettings } else { Meant::ForSecrets };
        Self(entries.map(|entry| (entry.path.clone(), meant(&entry))).collect())
    }

    pub fn add(&mut self, path: &Path) {
        self.0.entry(text::of_path(path).into()).or_insert(Meant::ForSecrets);
    }

    /// Compares two contents, as masked copies if the file is masked. A changed secret then shows
    /// as a changed placeholder.
    pub fn compare(&self, difference: &Difference, old: &[u8], new: &[u8]) -> FileDiff {
        match self.hide(difference, old, new) {
            Some([old, new]) => unified(&old, &new),
            None => FileDiff { obstacle: Some("it holds secrets"), ..FileDiff::default() },
        }
    }

    /// The two contents as they may be shown. `None` if a masked file's cannot be masked.
    pub fn hide<'a>(
        &self,
        difference: &Difference,
        old: &'a [u8],
        new: &'a [u8],
    ) -> Option<[Cow<'a, [u8]>; 2]> {
        let mut paths = difference.renamed_from().into_iter().chain([difference.path.as_path()]);
        let Some(mut mask) =
            paths.find_map(|path| Some(Mask::new(path, *self.0.get(&*text::of_path(path))?)))
        else {
            return Some([old.into(), new.into()]);
        };
        let detector = &reins_secrets::known_spans;
        Some([mask.hide(old, detector).ok()?.into(), mask.hide(new, detector).ok()?.into()])
    }
}
