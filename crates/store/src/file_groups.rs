//! Tells source from build output, so that a list of changes can keep to what people wrote.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use foldhash::{HashMap, HashSet};
use reins_git::{Git, Repository};
use reins_history::Difference;
use reins_model::canonical;
use serde::Serialize;

use crate::RunDir;

const OUTPUT_FOLDERS: &str = include_str!("../data/build-output.txt");
const REPOSITORY_FOLDERS: [&str; 5] = [".git", ".hg", ".jj", ".sl", ".svn"];
const MAX_NAMED_PLACES: usize = 3;
const MAX_UNSAMPLED_FILES: usize = 500;
/// How many levels of folders tell the parts of a workspace apart.
const SAMPLED_DEPTH: usize = 2;

/// In the order in which they are listed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum FileGroup {
    /// What a person reviews.
    Source,
    /// Build output, installed packages, and whatever else git ignores.
    Output,
    /// The inside of a repository, be it git's or another tool's.
    Git,
}

/// Sorts a run's files into groups.
pub struct FileGroups<'a> {
    run: &'a RunDir,
    /// `None` if the workspace is in no repository.
    git: Option<Git>,
    folders: HashMap<OsString, FileGroup>,
    ignored: HashSet<OsString>,
    /// A folder whose path has more names than this is known by its name alone.
    max_inspected_depth: usize,
}

impl<'a> FileGroups<'a> {
    /// Goes by the folders that a file is in.
    pub fn new(run: &'a RunDir) -> Self {
        let repository = Repository::around(run.base(), &std::env::home_dir().unwrap_or_default());
        let git = repository.and_then(|_| Git::installed());
        Self {
            run,
            git,
            folders: HashMap::default(),
            ignored: HashSet::default(),
            max_inspected_depth: usize::MAX,
        }
    }

    /// Also asks git which of these paths it ignores.
    pub fn about<'p>(run: &'a RunDir, paths: impl IntoIterator<Item = &'p Path>) -> Self {
        let mut groups = Self::new(run);
        let doubtful = groups.source_among(paths);
        groups.ask_git(doubtful);
        groups
    }

    /// Like [`FileGroups::about`], and quicker for very many files, where it may take some output for
    /// source. Of those with the same ending in the same part of the workspace, it asks git about
    /// the rest only if it ignores the first.
    pub fn about_samples(run: &'a RunDir, paths: Vec<&Path>) -> Self {
        if paths.len() <= MAX_UNSAMPLED_FILES {
            return Self::about(run, paths);
        }
        let depth = run.base().iter().count() + SAMPLED_DEPTH;
        let mut groups = Self { max_inspected_depth: depth, ..Self::new(run) };
        let mut kinds: HashMap<_, Vec<_>> = HashMap::default();
        for path in groups.source_among(paths) {
            let too_deep = canonical::names(path).count().saturating_sub(depth);
            let part = canonical::ancestors(path).nth(too_deep + 1).map(Path::as_os_str);
            kinds.entry((part, path.extension())).or_default().push(path);
        }
        groups.ask_git(kinds.values().map(|paths| paths[0]).collect());
        let ignored = kinds.into_values().filter(|paths| groups.is_ignored(paths[0]));
        groups.ask_git(ignored.flatten().collect());
        groups
    }

    fn source_among<'p>(&mut self, paths: impl IntoIterator<Item = &'p Path>) -> Vec<&'p Path> {
        let base = self.run.base();
        let source = paths.into_iter().filter(|path| self.of_path(path) == FileGroup::Source);
        source.filter(|path| canonical::is_within(path, base)).collect()
    }

    fn ask_git(&mut self, paths: Vec<&Path>) {
        if let Some(git) = &self.git {
            self.ignored.extend(git.ignored(paths).into_iter().map(PathBuf::into_os_string));
        }
    }

    fn is_ignored(&self, path: &Path) -> bool {
        self.ignored.contains(path.as_os_str())
    }

    /// The same, for each name of these differences.
    pub fn of_all<'d>(run: &'a RunDir, all: impl IntoIterator<Item = &'d Difference>) -> Self {
        Self::about(run, all.into_iter().flat_map(names_of))
    }

    /// The group of a changed file or folder.
    pub fn of(&mut self, difference: &Difference) -> FileGroup {
        let mut group = self.of_path(&difference.path);
        if difference.is_directory() {
            group = group.max(self.of_folder(&difference.path));
        }
        // Source that was moved among the output has gone from the source.
        difference.renamed_from().map_or(group, |old| group.min(self.of_path(old)))
    }

    /// The group of the file at an absolute path.
    pub fn of_path(&mut self, path: &Path) -> FileGroup {
        if self.is_ignored(path) {
            return FileGroup::Output;
        }
        canonical::parent(path).map_or(FileGroup::Source, |folder| self.of_folder(folder))
    }

    /// Where some files of [`FileGroup::Output`] are, such as `.venv/, dist/ and 2 more`.
    pub fn places<'p>(&mut self, paths: impl IntoIterator<Item = &'p Path>) -> String {
        let mut places = BTreeSet::new();
        let mut seen = HashSet::default();
        for path in paths {
            let parent = path.parent().unwrap_or(path);
            if !seen.insert(parent.as_os_str()) && parent != self.run.base() {
                continue;
            }
            let folders = path.ancestors().skip(1).take_while(|above| *above != self.run.base());
            let output = folders.clone().filter(|above| self.of_folder(above) == FileGroup::Output);
            let place = output.last().or(folders.last());
            places.insert(match place {
                Some(folder) => self.run.name_of(folder) + "/",
                None => self.run.name_of(path),
            });
        }
        some_of(&Vec::from_iter(places), MAX_NAMED_PLACES)
    }

    /// The group of all that is in a folder.
    pub fn of_folder(&mut self, folder: &Path) -> FileGroup {
        if self.is_ignored(folder) {
            return FileGroup::Output;
        }
        if let Some(group) = self.folders.get(folder.as_os_str()) {
            return *group;
        }
        let group = match folder.parent() {
            Some(parent) if !self.run.base().starts_with(folder) => match self.of_folder(parent) {
                FileGroup::Source => self.inspect(folder),
                inherited => inherited,
            },
            _ => FileGroup::Source,
        };
        self.folders.insert(folder.into(), group);
        group
    }

    fn inspect(&self, folder: &Path) -> FileGroup {
        let name = folder.file_name().unwrap_or_default();
        let is_inside = folder.starts_with(self.run.base());
        let may_look = !is_inside || folder.iter().count() <= self.max_inspected_depth;
        let is_bare_repository =
            may_look && folder.join("HEAD").is_file() && folder.join("objects").is_dir();
        if REPOSITORY_FOLDERS.iter().any(|known| name == *known) || is_bare_repository && !is_inside
        {
            return FileGroup::Git;
        }
        let is_generated = is_bare_repository
            || may_look && folder.join("CACHEDIR.TAG").exists()
            || reins_history::is_rebuildable_folder(name);
        let is_output = match &self.git {
            Some(git) => is_generated && !git.tracks_files_in(folder),
            None => is_generated || OUTPUT_FOLDERS.lines().any(|line| name == line),
        };
        if is_inside && is_output { FileGroup::Output } else { FileGroup::Source }
    }
}

/// A file's old name if it was moved, and its name.
pub fn names_of(file: &Difference) -> impl Iterator<Item = &Path> {
    file.renamed_from().into_iter().chain([&*file.path])
}

/// `a, b and 3 more`.
pub fn some_of(names: &[String], max_named: usize) -> String {
    match names.split_at_checked(max_named) {
        Some((named, rest @ [_, ..])) => format!("{} and {} more", named.join(", "), rest.len()),
        _ => names.join(", "),
    }
}
