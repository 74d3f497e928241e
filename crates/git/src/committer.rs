//! Commits files to a ref under `refs/reins`, leaving `HEAD` and the index alone.
//!
//! Git gets a private directory that shares only objects and refs with the repository, so it sees
//! no hook and no setting that a run could have written. Nor does it read the files, where a
//! symlink could lead it to a secret.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use reins_sys::file::fd_path;
use rustix::fs::{CWD, Mode, OFlags, ResolveFlags};
use rustix::io::Errno;
use walkdir::WalkDir;

use crate::layout::{DOT_GIT, is_inside_git_folder};
use crate::program::{Git, check_ignore, query, run, separated_by_nul, stdout_of};

const IMPORT_TIMEOUT: Duration = Duration::from_secs(3600);

/// Makes a series of commits on one ref.
pub struct Committer {
    /// The ref that they go to.
    pub reference: String,
    /// How many have been made.
    pub commits: usize,
    git: Git,
    top: PathBuf,
    common_dir: PathBuf,
    private_dir: PathBuf,
    index: PathBuf,
    parent: Option<String>,
    excludes: Option<OsString>,
}

impl Committer {
    /// Commits go to `refs/reins/NAME`. It reads the settings now, so call it before a run starts.
    pub fn new(
        git: PathBuf,
        workspace: &Path,
        private_dir: PathBuf,
        name: &str,
    ) -> io::Result<Self> {
        let git = Git(git);
        let ask = |words: &[&str]| {
            let mut command = Command::new(&git.0);
            command.args(words).current_dir(workspace);
            let line = query(command, b"").ok()?;
            Some(OsString::from_vec(line.strip_suffix(b"\n")?.to_vec()))
        };
        let folder = |option| workspace.join(ask(&["rev-parse", option])?).canonicalize().ok();
        let (Some(top), Some(common_dir), Some(git_dir)) =
            (folder("--show-toplevel"), folder("--git-common-dir"), folder("--git-dir"))
        else {
            return Err(io::Error::other(format!(
                "{} is not in a git repository; run `git init`, or turn git_commit off",
                workspace.display()
            )));
        };
        let head = ask(&["rev-parse", "--quiet", "--verify", "HEAD"]);
        let excludes = ask(&["config", "--type=path", "core.excludesFile"]);

        let mut settings =
            "[core]\nrepositoryformatversion = 1\nlogallrefupdates = false\n[extensions]\n"
                .to_owned();
        if ask(&["rev-parse", "--show-object-format"]).is_some_and(|format| format == "sha256") {
            settings += "objectformat = sha256\n";
        }
        if common_dir.join("reftable").is_dir() {
            settings += "refstorage = reftable\n";
        }
        std::fs::create_dir_all(private_dir.join("info"))?;
        std::fs::write(private_dir.join("config"), settings)?;
        std::fs::write(private_dir.join("HEAD"), "ref: refs/heads/none\n")?;
        for shared in ["objects", "refs", "packed-refs", "reftable", "info/exclude"] {
            symlink(common_dir.join(shared), private_dir.join(shared))?;
        }
        Ok(Self {
            reference: format!("refs/reins/{name}"),
            commits: 0,
            index: git_dir.join("index"),
            parent: head.and_then(|id| id.into_string().ok()),
            git,
            top,
            common_dir,
            private_dir,
            excludes,
        })
    }

    /// Commits `touched` as they are now, directories with all that is in them. Returns whether
    /// any of them belonged in a commit.
    pub fn commit(
        &mut self,
        touched: &BTreeSet<PathBuf>,
        message: &str,
        is_secret: &dyn Fn(&Path) -> bool,
    ) -> io::Result<bool> {
        let touched = touched.iter().filter(|path| self.is_in_work_tree(path));
        let mut paths = self.without_ignored(touched.cloned().collect())?;
        for top in paths.clone() {
            let beneath = WalkDir::new(top).follow_root_links(false).min_depth(1).into_iter();
            let beneath = beneath.filter_entry(|entry| self.is_in_work_tree(entry.path()));
            let files = beneath.flatten().filter(|entry| !entry.file_type().is_dir());
            paths.extend(files.map(walkdir::DirEntry::into_path));
        }
        paths.retain(|path| !is_secret(path));
        let paths = self.without_ignored(paths)?;
        if paths.is_empty() {
            return Ok(false);
        }
        self.refuse_symlinks_out()?;
        let mut import = self.command();
        import.args(["fast-import", "--quiet", "--done", "--force", "--date-format=now"]);
        let output = run(import, IMPORT_TIMEOUT, |input| self.stream(input, &paths, message))?;
        self.parent = Some(String::from_utf8_lossy(&stdout_of(output)?).trim().to_owned());
        self.commits += 1;
        Ok(true)
    }

    /// Whether the last commit has the same files as the one before it.
    pub fn is_last_commit_empty(&self) -> io::Result<bool> {
        let mut diff = self.command();
        diff.args(["diff-tree", "--root", "--no-commit-id", "--name-only", &self.reference]);
        Ok(query(diff, b"")?.is_empty())
    }

    /// Moves the current branch to the last commit, and brings the index up to date for `paths`.
    pub fn advance_branch(&self, paths: &BTreeSet<PathBuf>) -> io::Result<()> {
        // Only the repository itself knows its HEAD.
        let mut update = self.git.command();
        update.current_dir(&self.top);
        update.args(["update-ref", "-m", "reins apply", "HEAD", &self.reference]);
        query(update, b"")?;

        let mut reset = self.command();
        reset.env("GIT_INDEX_FILE", &self.index);
        reset.args(["--literal-pathspecs", "reset", "--quiet", &self.reference]);
        reset.args(["--pathspec-from-file=-", "--pathspec-file-nul"]);
        let paths = paths.iter().map(PathBuf::as_path).filter(|path| self.is_in_work_tree(path));
        query(reset, &separated_by_nul(paths)).map(drop)
    }

    fn command(&self) -> Command {
        let mut command = self.git.command_in(&self.private_dir);
        command.current_dir(&self.top).env("GIT_WORK_TREE", &self.top);
        command.env("GIT_CONFIG_GLOBAL", "/dev/null").env("GIT_CONFIG_NOSYSTEM", "1");
        command.env("PATH", "/usr/bin:/bin");
        if let Some(file) = &self.excludes {
            command.arg("-c").arg(OsString::from_iter([OsStr::new("core.excludesFile="), file]));
        }
        command
    }

    /// False in a nested repository.
    fn is_in_work_tree(&self, path: &Path) -> bool {
        let is_nested = |folder: &Path| folder.join(DOT_GIT).symlink_metadata().is_ok();
        let Ok(inner) = path.strip_prefix(&self.top) else { return false };
        let mut folders = path.ancestors().take_while(|folder| *folder != self.top);
        path != self.top && !is_inside_git_folder(inner) && !folders.any(is_nested)
    }

    fn without_ignored(&self, mut paths: BTreeSet<PathBuf>) -> io::Result<BTreeSet<PathBuf>> {
        let mut command = self.command();
        command.args(["check-ignore", "--no-index"]);
        for ignored in check_ignore(command, paths.iter().map(PathBuf::as_path).collect())? {
            paths.remove(&ignored);
        }
        Ok(paths)
    }

    fn refuse_symlinks_out(&self) -> io::Result<()> {
        for name in ["objects", "objects/pack", "refs", "refs/reins"] {
            let shared = self.common_dir.join(name);
            let is_inside = |real: PathBuf| real.starts_with(&self.common_dir);
            if shared.is_symlink() && !shared.canonicalize().is_ok_and(is_inside) {
                let message = format!("{} is a symlink out of the repository", shared.display());
                return Err(io::Error::other(message));
            }
        }
        Ok(())
    }

    /// Writes one commit, in the format of git-fast-import(1).
    fn stream(
        &self,
        input: &mut dyn Write,
        paths: &BTreeSet<PathBuf>,
        message: &str,
    ) -> io::Result<()> {
        writeln!(input, "commit {}\nmark :1", self.reference)?;
        writeln!(input, "committer reins <reins@localhost> now")?;
        writeln!(input, "data {}\n{message}", message.len())?;
        if let Some(parent) = &self.parent {
            writeln!(input, "from {parent}")?;
        }
        for path in paths {
            let inner = path.strip_prefix(&self.top).unwrap_or(path).as_os_str().as_bytes();
            let quoted: String = inner.iter().map(|byte| format!("\\{byte:03o}")).collect();
            stream_file(input, path, &quoted)?;
        }
        writeln!(input, "\nget-mark :1\ndone")
    }
}

fn stream_file(input: &mut dyn Write, path: &Path, quoted: &str) -> io::Result<()> {
    let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let opened = rustix::fs::openat2(CWD, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS);
    let pinned = match opened {
        Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => {
            return writeln!(input, "D \"{quoted}\"");
        }
        other => File::from(other?),
    };
    let metadata = pinned.metadata()?;
    if metadata.is_symlink() {
        let target = rustix::fs::readlinkat(&pinned, "", Vec::new())?.into_bytes();
        writeln!(input, "M 120000 inline \"{quoted}\"\ndata {}", target.len())?;
        input.write_all(&target)?;
    } else if metadata.is_file() {
        let mode = if metadata.mode() & 0o100 == 0 { "100644" } else { "100755" };
        let length = metadata.len();
        writeln!(input, "M {mode} inline \"{quoted}\"\ndata {length}")?;
        if io::copy(&mut File::open(fd_path(&pinned))?.take(length), input)? < length {
            let why = "a file shrank while it was being committed";
            return Err(io::Error::new(io::ErrorKind::Interrupted, why));
        }
    } else {
        // A directory's files follow it.
        write!(input, "D \"{quoted}\"")?;
    }
    writeln!(input)
}
