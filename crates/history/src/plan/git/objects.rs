//! Tells whether a repository will have an object once undo has restored those that it can.
//! Someone may have pruned the commit that a ref is to go back to.

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};

use reins_git::{ObjectFormat, packs};

use crate::journal::Content;
use crate::plan::compare::{Comparison, Lineage};
use crate::saved::Source;

pub struct Objects {
    /// The repository's `objects` folder, and those of its alternates.
    stores: Vec<PathBuf>,
    /// The files that undo will put back.
    restored: HashSet<PathBuf>,
    pack_indexes: Vec<Source>,
    is_wholly_restored: bool,
    pub format: ObjectFormat,
}

impl Objects {
    pub fn new(
        common_dir: &Path,
        lineages: &[Lineage],
        comparison: &mut Comparison<'_>,
    ) -> io::Result<Self> {
        let own = common_dir.join("objects");
        let config = comparison.look(&common_dir.join("config"))?;
        let config =
            config.then.and_then(|state| comparison.contents.read(&state, 1 << 20).ok()?);
        let mut objects = Self {
            is_wholly_restored: !own.exists(),
            format: ObjectFormat::from_config(&config.unwrap_or_default()),
            stores: packs::stores(common_dir),
            restored: HashSet::new(),
            pack_indexes: Vec::new(),
        };
        let mut indexes = Vec::new();
        for lineage in
            lineages.iter().filter(|lineage| lineage.path.starts_with(&objects.stores[0]))
        {
            if let Some(then) = lineage.then.as_ref().filter(|then| !then.content.is_missing()) {
                objects.restored.insert(lineage.path.clone());
                indexes.push((lineage.path.clone(), then.content.clone()));
            }
        }
        for store in &objects.stores {
            let packs = store.join("pack").read_dir().into_iter().flatten().flatten();
            indexes.extend(packs.map(|entry| (entry.path(), Content::Live(entry.path()))));
        }
        for (path, content) in indexes {
            if path.extension() == Some("idx".as_ref())
                && objects.will_exist(&path.with_extension("pack"))
                && let Ok(Some(source)) = comparison.contents.open(&content)
            {
                objects.pack_indexes.push(source);
            }
        }
        Ok(objects)
    }

    /// Whether the run removed the whole store, so that nobody can have pruned it.
    pub fn is_wholly_restored(&self) -> bool {
        self.is_wholly_restored
    }

    pub fn contains(&self, id: &[u8]) -> bool {
        let is_in_pack = |index: &Source| {
            packs::index_contains(|buffer, offset| index.read_at(buffer, offset), id)
        };
        self.is_wholly_restored
            || self.pack_indexes.iter().any(|index| is_in_pack(index).unwrap_or(false))
            || self.stores.iter().any(|store| self.will_exist(&packs::loose_path(store, id)))
    }

    /// Also true for zeros and for whatever is no object's name, such as a symbolic ref.
    pub fn contains_hex(&self, digits: &[u8]) -> bool {
        match hex::decode(digits) {
            Ok(name) if name.iter().any(|byte| *byte != 0) => self.contains(&name),
            _ => true,
        }
    }

    fn will_exist(&self, path: &Path) -> bool {
        self.restored.contains(path) || path.exists()
    }
}
