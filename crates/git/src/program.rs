//! Runs git itself, for what would otherwise take a reader of packs or of ignore files.
//!
//! Only plumbing commands run, with every setting that could start another program turned off.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ffi::OsStr;
use std::io::{self, BufWriter, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use reins_sys::LogError;
use rustix::process::{Pid, Signal, geteuid, kill_process};

use crate::layout::work_tree_of;

/// A FIFO among a repository's files would make git wait for ever.
const QUERY_TIMEOUT: Duration = Duration::from_secs(20);

/// A git program that no run can change.
#[derive(Clone, Debug)]
pub struct Git(pub PathBuf);

/// A commit, as one line of a log shows it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Commit {
    /// In hex.
    pub id: String,
    /// The first line of its message.
    pub subject: String,
}

impl Git {
    /// The system's git. One that the user owns is passed over, since a run could have written it.
    pub fn installed() -> Option<Self> {
        let search_path = std::env::var_os("PATH").unwrap_or_default();
        let folders = std::env::split_paths(&search_path).chain(["/usr/bin".into()]);
        let is_systems = |program: &PathBuf| {
            let is_users = program.metadata().is_ok_and(|file| file.uid() == geteuid().as_raw());
            program.is_file() && (!is_users || program.starts_with("/usr"))
        };
        let mut programs = folders.filter_map(|folder| folder.join("git").canonicalize().ok());
        programs.find(is_systems).map(Self)
    }

    /// Those of these absolute paths that their repositories ignore. A tracked file is never ignored.
    pub fn ignored<'a>(&self, paths: impl IntoIterator<Item = &'a Path>) -> HashSet<PathBuf> {
        let mut by_tree: BTreeMap<&Path, Vec<&Path>> = BTreeMap::new();
        let mut tops = HashMap::new();
        for path in paths {
            if let Some(top) = *tops.entry(path.parent()).or_insert_with(|| work_tree_of(path)) {
                by_tree.entry(top).or_default().push(path);
            }
        }
        let mut ignored = Vec::new();
        for (top, paths) in by_tree {
            let mut command = self.command();
            command.current_dir(top).arg("check-ignore");
            ignored.extend(check_ignore(command, paths).log_error("ask git what it ignores"));
        }
        ignored.into_iter().flatten().collect()
    }

    /// Whether the repository around `folder` tracks any file beneath it.
    pub fn tracks_files_in(&self, folder: &Path) -> bool {
        let Some(top) = work_tree_of(folder) else { return false };
        let mut command = self.command();
        command.current_dir(top).args(["--literal-pathspecs", "ls-files", "--"]).arg(folder);
        query(command, b"").is_ok_and(|names| !names.is_empty())
    }

    /// The commits that `tips` lead to and none of `excluded` does, newest first. An id that the
    /// repository lacks is passed over.
    pub fn commits(
        &self,
        common_dir: &Path,
        tips: &[&str],
        excluded: &[&str],
    ) -> io::Result<Vec<Commit>> {
        let mut command = self.command_in(common_dir);
        command.args(["rev-list", "--ignore-missing"]);
        list_commits(command, tips, excluded)
    }

    /// Like [`Git::commits`], with a folder of objects that the repository does not have yet. An id
    /// that neither has is an error: without an excluded commit, all history would be listed.
    pub fn commits_with(
        &self,
        objects: Option<&Path>,
        common_dir: &Path,
        tips: &[&str],
        excluded: &[&str],
    ) -> io::Result<Vec<Commit>> {
        let mut command = self.command_in(common_dir);
        if let Some(folder) = objects {
            // Unless it is quoted, a colon would end the path.
            let bytes = folder.as_os_str().as_bytes().iter();
            let escaped = String::from_iter(bytes.map(|byte| format!("\\{byte:03o}")));
            command.env("GIT_ALTERNATE_OBJECT_DIRECTORIES", format!("\"{escaped}\""));
        }
        command.arg("rev-list");
        list_commits(command, tips, excluded)
    }

    /// Each file that these commits add or change, with the id of its new blob.
    pub fn files_in(
        &self,
        common_dir: &Path,
        commits: &[Commit],
    ) -> io::Result<Vec<(PathBuf, Vec<u8>)>> {
        if commits.is_empty() {
            return Ok(Vec::new());
        }
        let mut command = self.command_in(common_dir);
        command.args(["diff-tree", "--stdin", "--no-commit-id", "--root", "-r", "-m", "-z"]);
        let ids: String = commits.iter().map(|commit| format!("{}\n", commit.id)).collect();
        let output = query(command, ids.as_bytes())?;
        // Each file is `:OLD_MODE MODE OLD_ID ID STATUS\0PATH\0`.
        let fields: Vec<_> = output.split(|&byte| byte == 0).collect();
        let file = |pair: &[&[u8]]| {
            let words: Vec<_> = pair[0].split(|&byte| byte == b' ').collect();
            let [_, mode, _, id, _] = words[..] else { return None };
            let path = PathBuf::from(OsStr::from_bytes(pair[1]));
            if mode.starts_with(b"100") { Some((path, hex::decode(id).ok()?)) } else { None }
        };
        Ok(fields.chunks_exact(2).filter_map(file).collect())
    }

    pub(crate) fn command(&self) -> Command {
        let mut command = Command::new(&self.0);
        command.args(["-c", "core.fsmonitor=false", "-c", "core.hooksPath=/dev/null"]);
        command.arg("--no-replace-objects").env_clear();
        for name in ["HOME", "XDG_CONFIG_HOME"] {
            command.envs(std::env::var_os(name).map(|value| (name, value)));
        }
        // A partial clone would fetch a missing object, from a host that the run can choose.
        command.env("GIT_NO_LAZY_FETCH", "1").env("GIT_ALLOW_PROTOCOL", "none");
        command
    }

    pub(crate) fn command_in(&self, git_dir: &Path) -> Command {
        let mut command = self.command();
        command.current_dir("/").env("GIT_DIR", git_dir);
        command
    }
}

/// Finishes and runs a `git check-ignore`.
pub(crate) fn check_ignore(mut command: Command, paths: Vec<&Path>) -> io::Result<Vec<PathBuf>> {
    // Git refuses to look past a symlink.
    let mut folders = HashMap::new();
    let is_reachable = |path: &&Path| {
        let has_no_symlink = || !path.ancestors().skip(1).any(Path::is_symlink);
        *folders.entry(path.parent().map(Path::to_owned)).or_insert_with(has_no_symlink)
    };
    let names = separated_by_nul(paths.into_iter().filter(is_reachable));
    command.args(["--stdin", "-z"]);
    let output = run(command, QUERY_TIMEOUT, |input| input.write_all(&names))?;
    if output.status.code() == Some(1) {
        return Ok(Vec::new());
    }
    let ignored = stdout_of(output)?;
    Ok(ignored.split(|&byte| byte == 0).map(|name| OsStr::from_bytes(name).into()).collect())
}

pub(crate) fn separated_by_nul<'a>(paths: impl Iterator<Item = &'a Path>) -> Vec<u8> {
    paths.flat_map(|path| [path.as_os_str().as_bytes(), b"\0"]).collect::<Vec<_>>().concat()
}

/// The output of a command that must succeed.
pub(crate) fn query(command: Command, input: &[u8]) -> io::Result<Vec<u8>> {
    stdout_of(run(command, QUERY_TIMEOUT, |to| to.write_all(input))?)
}

pub(crate) fn stdout_of(output: Output) -> io::Result<Vec<u8>> {
    if output.status.success() {
        return Ok(output.stdout);
    }
    let message = String::from_utf8_lossy(&output.stderr);
    Err(io::Error::other(format!("git says: {}", message.lines().next().unwrap_or("nothing"))))
}

/// Runs a command while `feed` writes its input.
pub(crate) fn run(
    mut command: Command,
    timeout: Duration,
    feed: impl FnOnce(&mut dyn Write) -> io::Result<()> + Send,
) -> io::Result<Output> {
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn()?;
    let pid = Pid::from_child(&child);
    let mut input = BufWriter::new(child.stdin.take().ok_or(io::ErrorKind::BrokenPipe)?);
    let (finished, has_finished) = mpsc::channel::<()>();
    std::thread::scope(|scope| {
        let feeder = scope.spawn(move || feed(&mut input).and_then(|()| input.flush()));
        scope.spawn(move || {
            if has_finished.recv_timeout(timeout) == Err(RecvTimeoutError::Timeout) {
                kill_process(pid, Signal::KILL).log_error("end a git that is stuck");
            }
        });
        let output = child.wait_with_output();
        drop(finished);
        match feeder.join() {
            Ok(Err(error)) if error.kind() != io::ErrorKind::BrokenPipe => Err(error),
            _ => output,
        }
    })
}

fn list_commits(
    mut rev_list: Command,
    tips: &[&str],
    excluded: &[&str],
) -> io::Result<Vec<Commit>> {
    rev_list.args(["--pretty=oneline", "--stdin"]);
    let tips = tips.iter().map(|id| format!("{id}\n"));
    let input: String = tips.chain(excluded.iter().map(|id| format!("^{id}\n"))).collect();
    let lines = query(rev_list, input.as_bytes())?;
    let commit = |line: &str| {
        let (id, subject) = line.split_once(' ').unwrap_or((line, ""));
        Commit { id: id.to_owned(), subject: subject.to_owned() }
    };
    Ok(String::from_utf8_lossy(&lines).lines().map(commit).collect())
}
