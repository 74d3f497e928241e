//! Commits a run's writes to a ref of its own.
//!
//! Git runs here unsupervised, so it gets a private directory that shares only objects and
//! refs with the repository: it sees no hook and no setting that the run could have written. Nor
//! does it read the files, where a symlink could lead it to a secret.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::io::{self, BufWriter, Read, Write};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use rustix::fs::OFlags;

use crate::disk::{Disk, Found, link_target, reopen};
use crate::repository::is_inside_git_folder;
use crate::state::Content;

/// Makes the commits of one run.
pub struct Committer {
    /// The ref that they go to.
    pub reference: String,
    /// How many have been made.
    pub commits: usize,
    git: PathBuf,
    top: PathBuf,
    common: PathBuf,
    private: PathBuf,
    index: PathBuf,
    parent: Option<String>,
    excludes: Option<OsString>,
}

/// Runs git with `feed` writing its input.
fn output(
    command: &mut Command,
    feed: impl FnOnce(&mut dyn Write) -> io::Result<()> + Send,
) -> io::Result<std::process::Output> {
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    let input = child.stdin.take().ok_or(io::ErrorKind::BrokenPipe)?;
    std::thread::scope(|scope| {
        let feeder = scope.spawn(move || {
            let mut input = BufWriter::new(input);
            feed(&mut input).and_then(|()| input.flush())
        });
        let output = child.wait_with_output()?;
        match feeder.join() {
            Ok(Err(error)) if error.kind() != io::ErrorKind::BrokenPipe => Err(error),
            _ => Ok(output),
        }
    })
}

fn failure(output: &std::process::Output) -> io::Error {
    io::Error::other(format!(
        "git says: {}",
        String::from_utf8_lossy(&output.stderr).lines().next().unwrap_or("nothing")
    ))
}

impl Committer {
    /// To be called before the run starts. `git` must be somewhere that the run cannot change.
    pub fn new(git: PathBuf, workspace: &Path, private: PathBuf, run: &str) -> io::Result<Self> {
        let ask = |words: &[&str]| {
            let output = Command::new(&git)
                .args(words)
                .current_dir(workspace)
                .stdin(Stdio::null())
                .output()
                .ok()?;
            if !output.status.success() {
                return None;
            }
            Some(OsString::from_vec(output.stdout.strip_suffix(b"\n")?.to_vec()))
        };
        let folder = |option| workspace.join(ask(&["rev-parse", option])?).canonicalize().ok();
        let (top, common) =
            folder("--show-toplevel").zip(folder("--git-common-dir")).ok_or_else(|| {
                io::Error::other(format!(
                    "{} is not in a git repository; run `git init`, or turn git_commit off",
                    workspace.display()
                ))
            })?;
        let parent =
            ask(&["rev-parse", "--quiet", "--verify", "HEAD"]).and_then(|id| id.into_string().ok());

        std::fs::create_dir_all(private.join("info"))?;
        let mut settings =
            "[core]\nrepositoryformatversion = 1\nlogallrefupdates = false\n[extensions]\n"
                .to_owned();
        if ask(&["rev-parse", "--show-object-format"]).is_some_and(|format| format == "sha256") {
            settings += "objectformat = sha256\n";
        }
        if common.join("reftable").is_dir() {
            settings += "refstorage = reftable\n";
        }
        std::fs::write(private.join("config"), settings)?;
        std::fs::write(private.join("HEAD"), "ref: refs/heads/none\n")?;
        for shared in ["objects", "refs", "packed-refs", "reftable", "info/exclude"] {
            symlink(common.join(shared), private.join(shared))?;
        }
        let excludes = ask(&["config", "--type=path", "core.excludesFile"]);
        Ok(Self {
            reference: format!("refs/reins/{run}"),
            commits: 0,
            index: folder("--git-dir").unwrap_or_else(|| common.clone()).join("index"),
            git,
            top,
            common,
            private,
            parent,
            excludes,
        })
    }

    fn git(&self) -> Command {
        let mut command = Command::new(&self.git);
        command
            .current_dir(&self.top)
            .env_clear()
            .env("GIT_DIR", &self.private)
            .env("GIT_WORK_TREE", &self.top);
        command
            .env("GIT_CONFIG_GLOBAL", "/dev/null")
            .env("GIT_CONFIG_NOSYSTEM", "1")
            .env("PATH", "/usr/bin:/bin");
        command.envs(
            ["HOME", "XDG_CONFIG_HOME"]
                .iter()
                .filter_map(|name| Some((name, std::env::var_os(name)?))),
        );
        if let Some(file) = &self.excludes {
            command
                .arg("-c")
                .arg([OsStr::new("core.excludesFile="), file].into_iter().collect::<OsString>());
        }
        command
    }

    /// Whether a path is in the working tree, and not in a repository nested in it.
    fn is_ours(&self, path: &Path) -> bool {
        let is_nested = |folder: &Path| folder.join(".git").symlink_metadata().is_ok();
        let Ok(inner) = path.strip_prefix(&self.top) else { return false };
        let mut folders = path.ancestors().take_while(|folder| *folder != self.top);
        path != self.top && !is_inside_git_folder(inner) && !folders.any(is_nested)
    }

    fn without_ignored(&self, mut paths: BTreeSet<PathBuf>) -> io::Result<BTreeSet<PathBuf>> {
        let mut disk = Disk::default();
        // Git refuses to look past a symlink, and there is no file there to commit.
        let mut is_symlink =
            |path| matches!(disk.find(path), Ok(Some(found)) if found.metadata.is_symlink());
        let mut names = Vec::new();
        for path in &paths {
            if !path.ancestors().skip(1).any(&mut is_symlink) {
                names.extend_from_slice(path.as_os_str().as_bytes());
                names.push(0);
            }
        }
        let feed = |input: &mut dyn Write| input.write_all(&names);
        let output =
            output(self.git().args(["check-ignore", "--no-index", "--stdin", "-z"]), feed)?;
        if !matches!(output.status.code(), Some(0 | 1)) {
            return Err(failure(&output));
        }
        for ignored in output.stdout.split(|&byte| byte == 0) {
            paths.remove(Path::new(OsStr::from_bytes(ignored)));
        }
        Ok(paths)
    }

    /// Commits `touched` as they are now, directories with all that is in them. Returns whether
    /// any of them belonged in a commit.
    pub fn commit(
        &mut self,
        touched: &BTreeSet<PathBuf>,
        message: &str,
        is_secret: &dyn Fn(&Path) -> bool,
    ) -> io::Result<bool> {
        let mut paths = self
            .without_ignored(touched.iter().filter(|path| self.is_ours(path)).cloned().collect())?;
        for top in paths.clone() {
            Disk::default().walk(&top, &mut |found| {
                if !found.metadata.is_dir() && self.is_ours(&found.path) {
                    paths.insert(found.path.clone());
                }
                Ok(())
            })?;
        }
        paths.retain(|path| !is_secret(path));
        let paths = self.without_ignored(paths)?;
        if paths.is_empty() {
            return Ok(false);
        }
        for shared in
            ["objects", "objects/pack", "refs", "refs/reins"].map(|name| self.common.join(name))
        {
            if shared.is_symlink()
                && !shared.canonicalize().is_ok_and(|real| real.starts_with(&self.common))
            {
                return Err(io::Error::other(format!(
                    "{} is a symlink out of the repository",
                    shared.display()
                )));
            }
        }
        let output = output(
            self.git().args(["fast-import", "--quiet", "--done", "--force", "--date-format=now"]),
            |input| self.stream(input, &paths, message),
        )?;
        if !output.status.success() {
            return Err(failure(&output));
        }
        self.parent = Some(String::from_utf8_lossy(&output.stdout).trim().to_owned());
        self.commits += 1;
        Ok(true)
    }

    /// Moves the current branch to the last commit, and brings the index up to date for `paths`.
    pub fn advance_branch(&self, paths: &BTreeSet<PathBuf>) -> io::Result<()> {
        let succeed = |command: &mut Command, input: &[u8]| {
            let output = output(command, |to| to.write_all(input))?;
            if output.status.success() { Ok(()) } else { Err(failure(&output)) }
        };
        // Only the repository itself knows its HEAD, and a hook is all that this command could run.
        let mut own = Command::new(&self.git);
        own.current_dir(&self.top).args([
            "-c",
            "core.hooksPath=/dev/null",
            "update-ref",
            "-m",
            "reins apply",
            "HEAD",
            &self.reference,
        ]);
        succeed(&mut own, b"")?;
        let names = paths
            .iter()
            .filter(|path| self.is_ours(path))
            .flat_map(|path| [path.as_os_str().as_bytes(), b"\0"]);
        let words = [
            "--literal-pathspecs",
            "reset",
            "--quiet",
            &self.reference,
            "--pathspec-from-file=-",
            "--pathspec-file-nul",
        ];
        succeed(
            self.git().env("GIT_INDEX_FILE", &self.index).args(words),
            &names.collect::<Vec<_>>().concat(),
        )
    }

    fn stream(
        &self,
        input: &mut dyn Write,
        paths: &BTreeSet<PathBuf>,
        message: &str,
    ) -> io::Result<()> {
        let reference = &self.reference;
        writeln!(
            input,
            "commit {reference}\nmark :1\ncommitter reins <reins@localhost> now\ndata {}\n{message}",
            message.len()
        )?;
        if let Some(parent) = &self.parent {
            writeln!(input, "from {parent}")?;
        }
        let mut disk = Disk::default();
        for path in paths {
            let inner = path.strip_prefix(&self.top).unwrap_or(path).as_os_str().as_bytes();
            let quoted: String = inner.iter().map(|byte| format!("\\{byte:03o}")).collect();
            match disk.find(path)? {
                Some(found) if found.metadata.is_file() || found.metadata.is_symlink() => {
                    write_file(input, &found, &quoted)?
                }
                // A directory's files follow it.
                _ => writeln!(input, "D \"{quoted}\"")?,
            }
        }
        writeln!(input, "\nget-mark :1\ndone")
    }
}

fn write_file(input: &mut dyn Write, found: &Found, quoted: &str) -> io::Result<()> {
    if let Ok(Content::Target(target)) = link_target(&found.file) {
        writeln!(input, "M 120000 inline \"{quoted}\"\ndata {}", target.0.len())?;
        return input.write_all(&target.0).and_then(|()| writeln!(input));
    }
    let mode = if found.metadata.mode() & 0o100 == 0 { "100644" } else { "100755" };
    let length = found.metadata.len();
    writeln!(input, "M {mode} inline \"{quoted}\"\ndata {length}")?;
    if io::copy(&mut reopen(&found.file, OFlags::RDONLY)?.take(length), input)? < length {
        let why = "a file shrank while it was being committed";
        return Err(io::Error::new(io::ErrorKind::Interrupted, why));
    }
    writeln!(input)
}
