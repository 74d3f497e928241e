//! What a run brings from the host into an image. The image's own files always come first.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use crate::libraries;
use crate::root::Root;

/// Bounds a chain of symlinks and interpreters.
const MAX_STEPS: usize = 40;
/// As in Linux.
const MAX_SHEBANG_BYTES: u64 = 256;

/// The host's files that an image lacks and a run needs.
pub struct HostFiles<'a> {
    root: &'a Root,
    /// The image's `PATH`, and then the folders of the programs that were added by name.
    pub search_path: Vec<PathBuf>,
    /// Each place in the image with the host's file or folder to mount there. Neither path has a
    /// symlink in it.
    pub mounts: Vec<(PathBuf, PathBuf)>,
    /// Each place in the image with the target of a symlink to make there.
    pub symlinks: Vec<(PathBuf, PathBuf)>,
}

impl<'a> HostFiles<'a> {
    /// Starts with none.
    pub fn new(root: &'a Root, search_path: Vec<PathBuf>) -> Self {
        Self { root, search_path, mounts: Vec::new(), symlinks: Vec::new() }
    }

    /// Adds one of the user's files or folders, if the image has nothing there. Verdicts go by path,
    /// so it is left out if a symlink of the image would give it another.
    pub fn add(&mut self, path: &Path) {
        if let Ok(path) = path.canonicalize()
            && self.free_place(&path).as_ref() == Some(&path)
        {
            self.mounts.push((path.clone(), path));
        }
    }

    /// Adds part of a program, wherever its path leads in the image, unless something is there.
    fn add_anywhere(&mut self, path: &Path) {
        if let Some(place) = self.free_place(path)
            && let Ok(source) = path.canonicalize()
        {
            self.mounts.push((place, source));
        }
    }

    /// Adds a program, given by its path or its name, with all that it needs to start.
    pub fn add_program(&mut self, program: &OsStr) {
        let mut next = Some(PathBuf::from(program));
        for _ in 0..MAX_STEPS {
            let Some(program) = next.take().and_then(|program| self.locate(program)) else {
                return;
            };
            next = match program.read_link() {
                Ok(target) => self.add_symlink(&program, &target),
                Err(_) => self.add_executable(&program),
            };
        }
    }

    /// The host's path for a program that the image lacks.
    fn locate(&mut self, program: PathBuf) -> Option<PathBuf> {
        if program.components().count() > 1 {
            return std::path::absolute(program).ok().filter(|path| !self.root.has(path));
        }
        if self.search_path.iter().any(|folder| self.root.has(&folder.join(&program))) {
            return None;
        }
        let hosts_path = std::env::var_os("PATH")?;
        let mut folders = std::env::split_paths(&hosts_path).filter(|folder| folder.is_absolute());
        let folder = folders.find(|folder| folder.join(&program).is_file())?;
        if !self.search_path.contains(&folder) {
            self.search_path.push(folder.clone());
        }
        Some(folder.join(program))
    }

    /// Returns where it leads. Node and Python find the rest of a program from its real path.
    fn add_symlink(&mut self, link: &Path, target: &Path) -> Option<PathBuf> {
        let target = link.with_file_name(target);
        let target = target.parent()?.canonicalize().ok()?.join(target.file_name()?);
        self.add_installation(link);
        if let Some(place) = self.free_place(link) {
            self.symlinks.push((place, target.clone()));
        }
        Some(target)
    }

    /// Returns its interpreter, if it is a script.
    fn add_executable(&mut self, program: &Path) -> Option<PathBuf> {
        self.add_installation(program);
        self.add_anywhere(program);
        let mut binaries = vec![program.to_owned()];
        for folder in runtime_folders(program) {
            self.add_anywhere(&folder);
            // These are Python's own compiled modules.
            binaries.extend(entries_of(&folder.join("lib-dynload")));
        }
        for library in binaries.iter().flat_map(|binary| libraries::needed_by(binary)) {
            self.add_anywhere(&library);
        }
        let mut words = shebang_of(program)?.into_iter();
        let interpreter = PathBuf::from(words.next()?);
        // Where a `#!` line cannot name the environment's Python, pip and uv have `sh` start it.
        if interpreter == Path::new("/bin/sh") && program.ancestors().nth(2).is_some_and(is_venv) {
            self.add_program(interpreter.as_os_str());
            return Some(program.with_file_name("python"));
        }
        if !interpreter.ends_with("env") {
            return Some(interpreter);
        }
        if !self.root.has(&interpreter) {
            self.add_anywhere(&interpreter);
            libraries::needed_by(&interpreter)
                .iter()
                .for_each(|library| self.add_anywhere(library));
        }
        words.find(|word| !word.starts_with('-') && !word.contains('=')).map(PathBuf::from)
    }

    /// Adds the Python environment or `node_modules` that holds `program`. If the image has a
    /// `node_modules` there, it adds the program's package to that.
    fn add_installation(&mut self, program: &Path) {
        let is_installation = |folder: &&Path| folder.ends_with("node_modules") || is_venv(folder);
        let Some(top) = program.ancestors().filter(is_installation).last() else { return };
        let folders = program.ancestors().skip(1).take_while(|folder| folder.starts_with(top));
        if let Some(outermost) = folders.filter(|folder| !self.root.has(folder)).last() {
            self.add_anywhere(outermost);
        }
    }

    /// Where `path` is in the image, unless something is there already.
    fn free_place(&self, path: &Path) -> Option<PathBuf> {
        let place = self.root.resolve_name(path).ok()?;
        let mut added = self.mounts.iter().chain(&self.symlinks);
        let is_added = added.any(|(other, _)| place.starts_with(other));
        let is_missing = self.root.on_host(&place).symlink_metadata().is_err();
        (is_missing && !is_added).then_some(place)
    }
}

/// The folders of an interpreter's standard library, such as `/usr/lib/python3.11` or
/// `/usr/share/nodejs`.
fn runtime_folders(program: &Path) -> Vec<PathBuf> {
    let (Some(name), Some(prefix)) = (program.file_name(), program.ancestors().nth(2)) else {
        return Vec::new();
    };
    let is_named_after = |folder: &PathBuf| {
        let own = folder.file_name().unwrap_or_default().as_encoded_bytes();
        let rest = own.strip_prefix(name.as_encoded_bytes());
        matches!(rest, Some(b"" | b"js")) && folder.is_dir()
    };
    let siblings = ["lib", "lib64", "share"].map(|sibling| prefix.join(sibling));
    siblings.iter().flat_map(|sibling| entries_of(sibling)).filter(is_named_after).collect()
}

fn is_venv(folder: &Path) -> bool {
    folder.join("pyvenv.cfg").exists()
}

fn entries_of(folder: &Path) -> Vec<PathBuf> {
    folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).collect()
}

/// The words after a script's `#!`.
fn shebang_of(program: &Path) -> Option<Vec<String>> {
    let mut line = String::new();
    BufReader::new(File::open(program).ok()?.take(MAX_SHEBANG_BYTES)).read_line(&mut line).ok()?;
    Some(line.strip_prefix("#!")?.split_whitespace().map(String::from).collect())
}
