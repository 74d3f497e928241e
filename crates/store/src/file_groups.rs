//! Tells source from build output, so that a list of changes can keep to what people wrote.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use reins_git::{Git, Repository};
use reins_history::Difference;
use serde::Serialize;

use crate::RunDir;

const OUTPUT_FOLDERS: &str = include_str!("../data/build-output.txt");
const REPOSITORY_FOLDERS: [&str; 5] = [".git", ".hg", ".jj", ".sl", ".svn"];
const MAX_NAMED_PLACES: usize = 3;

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
    folders: HashMap<PathBuf, FileGroup>,
    ignored: BTreeSet<PathBuf>,
}

impl<'a> FileGroups<'a> {
    /// Goes by the folders that a file is in.
    pub fn new(run: &'a RunDir) -> Self {
        let repository = Repository::around(run.base(), &std::env::home_dir().unwrap_or_default());
        let git = repository.and_then(|_| Git::installed());
        Self { run, git, folders: HashMap::new(), ignored: BTreeSet::new() }
    }

    /// Also asks git which of these paths it ignores.
    pub fn about<'p>(run: &'a RunDir, paths: impl IntoIterator<Item = &'p Path>) -> Self {
        let mut groups = Self::new(run);
        let inside = paths.into_iter().filter(|path| path.starts_with(run.base()));
        let doubtful =
            Vec::from_iter(inside.filter(|path| groups.of_path(path) == FileGroup::Source));
        groups.ignored.extend(groups.git.iter().flat_map(|git| git.ignored(doubtful.clone())));
        groups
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
        if self.ignored.contains(path) {
            return FileGroup::Output;
        }
        path.parent().map_or(FileGroup::Source, |folder| self.of_folder(folder))
    }

    /// Where some files of [`FileGroup::Output`] are, such as `.venv/, dist/ and 2 more`.
    pub fn places<'p>(&mut self, paths: impl IntoIterator<Item = &'p Path>) -> String {
        let mut places = BTreeSet::new();
        for path in paths {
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
        if self.ignored.contains(folder) {
            return FileGroup::Output;
        }
        if let Some(group) = self.folders.get(folder) {
            return *group;
        }
        let group = match folder.parent() {
            Some(parent) if !self.run.base().starts_with(folder) => match self.of_folder(parent) {
                FileGroup::Source => self.inspect(folder),
                inherited => inherited,
            },
            _ => FileGroup::Source,
        };
        self.folders.insert(folder.to_owned(), group);
        group
    }

    fn inspect(&self, folder: &Path) -> FileGroup {
        let name = folder.file_name().unwrap_or_default();
        let is_inside = folder.starts_with(self.run.base());
        let is_bare_repository = folder.join("HEAD").is_file() && folder.join("objects").is_dir();
        if REPOSITORY_FOLDERS.iter().any(|known| name == *known) || is_bare_repository && !is_inside
        {
            return FileGroup::Git;
        }
        let is_generated = is_bare_repository
            || folder.join("CACHEDIR.TAG").exists()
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
