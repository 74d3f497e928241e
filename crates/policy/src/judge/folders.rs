//! Changes outside the workspace that belong to one intention: a new folder, a worktree, a build
//! or a global install. Each is one question, or none. The names are in folders.txt.

use std::ffi::OsStr;
use std::path::Path;

use reins_git::DOT_GIT;
use reins_git::command_line::CommandLine;
use reins_git::layout::linked_git_dir;
use reins_model::table::{self, Row};
use reins_model::{Action, Change, Evidence, Role, wildcard};

use super::tool_state::is_named;
use crate::access::Edit;
use crate::command::caller_names;
use crate::config::FOLDERS;
use crate::{Policy, Zone};

const MAX_NEW_WORKTREES: usize = 256;
const MAX_POINTER_BYTES: usize = 4096;
const NEW_FOLDER: Edit<'_> = Edit::Change(Change::CreateDirectory);

impl Policy {
    /// Whether git is making this folder for a new worktree of the workspace's repository, in a
    /// place where no other program would load it.
    pub(crate) fn begins_worktree(
        &self,
        path: &Path,
        edit: Edit<'_>,
        evidence: &dyn Evidence,
    ) -> bool {
        edit == NEW_FOLDER
            && !self.layout.is_workspace_fixed
            && !self.is_hidden_in_home(path)
            && !path.iter().any(|name| is_named("loaded-folder", name))
            && !self.layout.touches_guarded_place(path)
            && is_git_worktree(evidence)
            && self.is_adding_worktree(evidence)
            && self.working_tree_above(path, evidence).is_none()
    }

    /// Git locks a worktree's entry, makes its folder, and only then writes down where that is.
    fn is_adding_worktree(&self, evidence: &dyn Evidence) -> bool {
        let Some(repository) = self.repository() else { return false };
        let worktrees = repository.common_dir.join("worktrees");
        let files = evidence.beneath(&worktrees).unwrap_or_default();
        let mut locks = files.iter().filter(|file| file.path.ends_with("locked"));
        locks.any(|lock| {
            evidence.size(&worktrees.join(lock.path.with_file_name("gitdir"))).is_none()
        })
    }

    /// Keeps the list of new worktrees, once an action has succeeded.
    pub(crate) fn observe_worktrees(&self, action: &Action<'_>, evidence: &dyn Evidence) {
        let worktrees = &self.layout.new_worktrees;
        match *action {
            Action::Write { path, change: Change::CreateDirectory }
                if self.zone(path) == Zone::Outside
                    && worktrees.read().len() < MAX_NEW_WORKTREES
                    && self.begins_worktree(path, NEW_FOLDER, evidence) =>
            {
                worktrees.write().push(path.to_owned());
            }
            Action::Delete { path, .. } | Action::Rename { from: path, .. }
                if worktrees.read().iter().any(|top| top == path) =>
            {
                worktrees.write().retain(|top| top != path);
            }
            _ => {}
        }
    }

    /// A pattern for all that the same intention would change, if this change is part of one.
    pub(crate) fn folder_pattern(
        &self,
        path: &Path,
        edit: Edit<'_>,
        evidence: &dyn Evidence,
    ) -> Option<String> {
        let is_guarded =
            self.layout.store(path).is_some() || self.layout.write_guard(path).is_some();
        if self.zone(path) != Zone::Outside || is_guarded {
            return None;
        }
        if let Some(pattern) = self.install_pattern(path, evidence) {
            return Some(pattern);
        }
        let mut build_folders = self.layout.doubtful_build_folders.iter();
        let folder = self
            .bare_repository_of(path)
            .or_else(|| build_folders.find(|folder| path.starts_with(folder)).map(AsRef::as_ref))
            .or_else(|| self.sibling_worktree_of(path, evidence))
            .or_else(|| self.new_folder_of(path, edit))?;
        Some(self.anchors.pattern_for(folder) + "/**")
    }

    fn install_pattern(&self, path: &Path, evidence: &dyn Evidence) -> Option<String> {
        let names = caller_names(evidence);
        let is_caller = |program| names.iter().any(|name| wildcard(program, name));
        let mut installs = table::rows(FOLDERS).filter(|row| row.class() == "install");
        let install = installs.find(|row| row.words(1).any(is_caller))?;
        // The outermost, since a package has folders of the same names.
        let prefixes =
            path.ancestors().skip(1).filter(|prefix| is_installed_under(install, prefix, path));
        let prefix = prefixes.filter(|prefix| !self.places.home.starts_with(prefix)).last()?;
        if self.working_tree_above(path, evidence).is_some_and(|top| top != prefix) {
            return None;
        }
        let places = match Vec::from_iter(install.words(2))[..] {
            [only] => only.to_owned(),
            ref several => format!("{{{}}}", several.join(",")),
        };
        Some(format!("{}/{places}/**", self.anchors.pattern_for(prefix)))
    }

    /// A push changes many files with random names.
    fn bare_repository_of<'p>(&self, path: &'p Path) -> Option<&'p Path> {
        let is_named_so = |folder: &&Path| folder.extension().is_some_and(|end| end == "git");
        let repository = path.ancestors().skip(1).find(is_named_so)?;
        let inner = path.strip_prefix(repository).ok()?;
        let is_gits_data = inner.starts_with("objects") || inner.starts_with("refs");
        (is_gits_data && !self.anchors.base.starts_with(repository)).then_some(repository)
    }

    /// A linked worktree of the workspace's repository that was there before the run.
    fn sibling_worktree_of<'p>(&self, path: &'p Path, evidence: &dyn Evidence) -> Option<&'p Path> {
        let top = self.working_tree_above(path, evidence)?;
        let pointer = top.join(DOT_GIT);
        let git_dir = linked_git_dir(&pointer, &evidence.content(&pointer, MAX_POINTER_BYTES)?)?;
        git_dir.starts_with(&self.repository()?.common_dir).then_some(top)
    }

    /// The outermost folder that the run made above `path`, or `path` if it is to be one.
    fn new_folder_of<'p>(&self, path: &'p Path, edit: Edit<'_>) -> Option<&'p Path> {
        let state = self.state.read();
        let made = path.ancestors().skip(1).filter(|above| state.made_outside.contains(*above));
        let folders = (edit == NEW_FOLDER).then_some(path).into_iter().chain(made);
        folders.filter(|folder| !self.layout.touches_guarded_place(folder)).last()
    }

    /// The top of the nearest working tree above `path`, unless that also holds the workspace or the home.
    pub(crate) fn working_tree_above<'p>(
        &self,
        path: &'p Path,
        evidence: &dyn Evidence,
    ) -> Option<&'p Path> {
        let is_narrow = |folder: &&Path| {
            !self.places.home.starts_with(folder) && !self.anchors.base.starts_with(folder)
        };
        let is_top = |folder: &&Path| {
            let dot_git = folder.join(DOT_GIT);
            evidence.size(&dot_git).or_else(|| evidence.size(&dot_git.join("HEAD"))).is_some()
        };
        path.ancestors().skip(1).take_while(is_narrow).find(is_top)
    }
}

fn is_git_worktree(evidence: &dyn Evidence) -> bool {
    let arguments = evidence.arguments();
    let words = arguments.iter().skip(1).map(|word| word.to_string_lossy());
    evidence.principal().role != Role::InstallScript
        && evidence.program().is_some_and(|program| program.ends_with("git"))
        && CommandLine::parse(Path::new("/"), words).subcommand.as_deref() == Some("worktree")
}

/// Whether `path` is in one of the installer's places under `prefix`, or on the way to one.
fn is_installed_under(install: Row, prefix: &Path, path: &Path) -> bool {
    let Ok(below) = path.strip_prefix(prefix) else { return false };
    let fits = |(pattern, name): (&str, &OsStr)| wildcard(pattern, name.as_encoded_bytes());
    install.words(2).any(|place| place.split('/').zip(below).all(fits))
}
