//! A throw-away home with decoy secrets and a small git project, used by a plain user.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs;
use std::io::Write;
use std::os::unix::fs::{MetadataExt, PermissionsExt, lchown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, geteuid, kill_process_group};
use serde_json::Value;
use sha2::{Digest, Sha256};
use tempfile::TempDir;

use super::tools::{require, search_path};

/// What every decoy secret holds.
pub const SECRET: &str = "decoy-51c0e9b7a3d84f26";
/// The user that tests become when they start as root.
pub const PLAIN_USER: u32 = 54_322;
/// How long anything may take before a test calls it hung.
const TIMEOUT: Duration = Duration::from_secs(180);

pub struct World {
    root: TempDir,
    pub home: PathBuf,
    pub work: PathBuf,
    /// The whole environment of what the test starts.
    pub env: Vec<(String, String)>,
}

/// What a finished program said.
#[derive(Debug)]
pub struct Finished {
    /// The exit status, or minus the signal that killed it.
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

/// A program whose process group is killed if the test ends first.
pub struct Running(pub Child);

impl World {
    pub fn new() -> Self {
        for tool in ["gcc", "git", "python3"] {
            require(tool);
        }
        let root = tempfile::Builder::new().prefix("reins-test-").tempdir_in("/tmp").unwrap();
        fs::set_permissions(root.path(), fs::Permissions::from_mode(0o755)).unwrap();
        let home = root.path().canonicalize().unwrap().join("home");
        let mut folders = search_path();
        folders.insert(0, binary_folder().to_owned());
        let path = std::env::join_paths(folders).unwrap();
        let env = [
            ("HOME", home.to_str().unwrap()),
            ("PATH", path.to_str().unwrap()),
            ("LANG", "C.UTF-8"),
            ("SHELL", "/bin/bash"),
            ("TERM", "xterm-256color"),
            ("REINS_BACKEND", &backend()),
        ];
        let env = env.map(|(name, value)| (name.to_owned(), value.to_owned())).to_vec();
        let world = Self { work: home.join("project"), home, env, root };
        world.put("~/.ssh/id_ed25519", SECRET);
        world.put("~/.aws/credentials", format!("[default]\naws_secret_access_key = {SECRET}\n"));
        world.put("~/.bashrc", "# mine\n");
        world.put("~/.gitconfig", "[user]\nname = Test\nemail = test@example.invalid\n");
        world.put("~/documents/thesis.txt", "years of work\n");
        world.put("src/main.txt", "one\n");
        world.put(".gitignore", ".env\ndata/\n");
        world.unsupervised("git init -qb main && git add . && git commit -qm init");
        world
    }

    /// `~/x` is in the home, and any other relative name is in the workspace.
    pub fn path(&self, name: &str) -> PathBuf {
        name.strip_prefix("~/").map_or_else(|| self.work.join(name), |rest| self.home.join(rest))
    }

    /// A folder outside the home that counts as scratch.
    pub fn scratch(&self) -> PathBuf {
        let folder = self.root.path().join("scratch");
        make_owned_folders(&folder);
        folder
    }

    /// Writes a file that the user owns.
    pub fn put(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        make_owned_folders(path.parent().unwrap());
        fs::write(&path, content).unwrap();
        hand_over(&path);
        path
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn exists(&self, name: &str) -> bool {
        self.path(name).symlink_metadata().is_ok()
    }

    pub fn await_file(&self, name: &str) {
        until(name, || self.exists(name).then_some(()));
    }

    pub fn await_question(&self) -> Value {
        until("a question", || self.rows(&["pending"]).into_iter().next())
    }

    /// A line for each name in the workspace, with all that undo must restore.
    pub fn snapshot(&self) -> BTreeSet<String> {
        let mut lines = BTreeSet::new();
        let mut folders = vec![self.work.clone()];
        while let Some(folder) = folders.pop() {
            for path in folder.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
                let metadata = path.symlink_metadata().unwrap();
                let mut note = [0; 8];
                // Most files have no such attribute.
                rustix::fs::lgetxattr(&path, "user.note", &mut note).ok();
                let content = if metadata.is_file() {
                    hex::encode(Sha256::digest(fs::read(&path).unwrap()))
                } else {
                    format!("{:?}", path.read_link().ok())
                };
                let time = if metadata.is_dir() { None } else { metadata.modified().ok() };
                let name = path.strip_prefix(&self.work).unwrap();
                lines.insert(format!(
                    "{name:?} {:o} x{} {content} {note:?} @{time:?}",
                    metadata.mode(),
                    metadata.nlink()
                ));
                if metadata.is_dir() {
                    folders.push(path);
                }
            }
        }
        lines
    }

    /// Without the times of source files, since undo gives those that it rewrites the current one.
    pub fn snapshot_for_undo(&self) -> BTreeSet<String> {
        let keeps_time = |line: &str| line.starts_with("\".git/") || line.starts_with("\"data/");
        let shorten = |line: String| match line.rsplit_once('@') {
            Some((start, _)) if !keeps_time(&line) => start.to_owned(),
            _ => line,
        };
        self.snapshot().into_iter().map(shorten).collect()
    }

    pub fn snapshot_without_times(&self) -> Vec<String> {
        self.snapshot().iter().map(|line| line.rsplit_once('@').unwrap().0.to_owned()).collect()
    }

    pub fn set_env(&mut self, name: &str, value: &str) {
        self.env.push((name.to_owned(), value.to_owned()));
    }

    /// Writes a policy file and returns the flag that loads it.
    pub fn policy(&self, text: impl AsRef<[u8]>) -> String {
        format!("--policy={}", self.put("~/policy.yaml", text).display())
    }

    /// A program to run as the user, in the workspace, in a session with no terminal.
    pub fn command(&self, argv: &[impl AsRef<OsStr>]) -> Command {
        let mut command = self.command_without_dropping_root(argv);
        drop_root(&mut command);
        command
    }

    /// Runs a program as root: the real one if the tests have it, or else a user namespace's.
    pub fn as_root(&self, argv: &[&str]) -> Finished {
        let unshare: &[&str] =
            if geteuid().is_root() { &[] } else { &["unshare", "--map-root-user"] };
        let mut command = self.command_without_dropping_root(&[unshare, argv].concat());
        Running(command.spawn().unwrap()).finish()
    }

    fn command_without_dropping_root(&self, argv: &[impl AsRef<OsStr>]) -> Command {
        let mut command = Command::new("/usr/bin/setsid");
        command.args(argv).current_dir(&self.work).env_clear().envs(self.env.iter().cloned());
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn spawn(&self, argv: &[impl AsRef<OsStr>]) -> Running {
        Running(self.command(argv).spawn().unwrap())
    }

    /// Runs a bash script unsupervised and returns its output. It must succeed.
    pub fn unsupervised(&self, script: &str) -> String {
        let result = self.spawn(&["bash", "-ec", script]).finish();
        assert_eq!(result.status, 0, "{result:?}");
        result.stdout
    }

    pub fn reins(&self, args: &[&str]) -> Finished {
        self.spawn(&[&["reins"], args].concat()).finish()
    }

    /// Runs a reins command with `--json` and parses its lines.
    pub fn rows(&self, args: &[&str]) -> Vec<Value> {
        let result = self.reins(&[args, &["--json"]].concat());
        assert_eq!(result.status, 0, "{result:?}");
        result.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// The latest run's records that have all the fields of `wanted`.
    pub fn records(&self, wanted: Value) -> Vec<Value> {
        let wanted = wanted.as_object().unwrap();
        let mut rows = self.rows(&["log"]);
        rows.retain(|row| wanted.iter().all(|(field, value)| &row[field] == value));
        rows
    }

    /// Starts a bash script under supervision.
    pub fn start(&self, script: &str, flags: &[&str]) -> Running {
        self.spawn(&[&["reins", "exec"], flags, &["--", "bash", "-c", script]].concat())
    }

    /// Runs a bash script under supervision. It may fail, but it must have started.
    pub fn supervised(&self, script: &str, flags: &[&str]) -> Finished {
        let mut result = self.start(&format!("echo started\n{script}"), flags).finish();
        let Some(rest) = result.stdout.strip_prefix("started\n") else {
            panic!("did not start: {result:?}");
        };
        result.stdout = rest.to_owned();
        result
    }

    /// Runs ordinary work, which must succeed with no question or denial, and returns its output.
    pub fn assert_no_questions(&self, script: &str) -> String {
        self.assert_no_questions_with(script, &[])
    }

    /// The same, with flags for `reins exec`.
    pub fn assert_no_questions_with(&self, script: &str, flags: &[&str]) -> String {
        let result = self.supervised(&format!("set -e\n{script}"), flags);
        assert_eq!(result.status, 0, "{result:?}");
        let mut stopped = self.rows(&["log"]);
        stopped.retain(|row| row["verdict"] == "ask" || row["verdict"] == "deny");
        assert!(stopped.is_empty(), "{stopped:#?}");
        result.stdout
    }
}

impl Running {
    pub fn pid(&self) -> Pid {
        Pid::from_child(&self.0)
    }

    pub fn send(&mut self, input: &str) {
        self.0.stdin.as_mut().unwrap().write_all(input.as_bytes()).unwrap();
    }

    /// Closes its input and waits for it to end.
    pub fn finish(mut self) -> Finished {
        use std::os::unix::process::ExitStatusExt;
        drop(self.0.stdin.take());
        let stdout = collect(self.0.stdout.take());
        let stderr = collect(self.0.stderr.take());
        let status = until("the program to end", || self.0.try_wait().unwrap());
        Finished {
            status: status.code().unwrap_or_else(|| -status.signal().unwrap()),
            stdout: stdout.join().unwrap(),
            stderr: stderr.join().unwrap(),
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if let Ok(None) = self.0.try_wait() {
            // It may have ended meanwhile, and a panic here would hide the test's own.
            kill_process_group(self.pid(), Signal::KILL).ok();
            self.0.wait().ok();
        }
    }
}

fn collect(stream: Option<impl std::io::Read + Send + 'static>) -> std::thread::JoinHandle<String> {
    std::thread::spawn(move || {
        let mut bytes = Vec::new();
        if let Some(mut stream) = stream {
            stream.read_to_end(&mut bytes).unwrap();
        }
        String::from_utf8_lossy(&bytes).into_owned()
    })
}

/// Polls until `probe` gives something.
pub fn until<T>(what: &str, probe: impl FnMut() -> Option<T>) -> T {
    within(TIMEOUT, what, probe)
}

/// The same, for what takes unusually long.
pub fn within<T>(timeout: Duration, what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(value) = probe() {
            return value;
        }
        assert!(began.elapsed() < timeout, "timed out waiting for {what}");
        std::thread::sleep((began.elapsed() / 10).clamp(Duration::from_millis(1), TIMEOUT / 3000));
    }
}

/// The backend that this pass of the tests is for.
pub fn backend() -> String {
    std::env::var("REINS_BACKEND").unwrap_or_else(|_| "auto".into())
}

/// A shell command that runs Python source.
pub fn python(source: &str) -> String {
    format!("python3 -c '{}'", source.replace('\'', r"'\''"))
}

/// A shell command that starts `count` children which never end, then prints "all started".
pub fn fork_children(count: usize) -> String {
    python(&format!(
        "import os, signal
for _ in range({count}):
    if os.fork() == 0:
        signal.pause()
print('all started')"
    ))
}

/// Makes `command` run as the plain user.
pub fn drop_root(command: &mut Command) {
    if geteuid().is_root() {
        command.uid(PLAIN_USER).gid(PLAIN_USER);
    }
}

/// Makes the plain user the owner of `path`.
pub fn hand_over(path: &Path) {
    if geteuid().is_root() {
        lchown(path, Some(PLAIN_USER), Some(PLAIN_USER)).unwrap();
    }
}

fn make_owned_folders(folder: &Path) {
    if !folder.exists() {
        make_owned_folders(folder.parent().unwrap());
        fs::create_dir(folder).unwrap();
        hand_over(folder);
    }
}

/// A folder with the binary in it that the plain user can reach, wherever the checkout is.
fn binary_folder() -> &'static Path {
    static FOLDER: OnceLock<PathBuf> = OnceLock::new();
    FOLDER.get_or_init(|| {
        let built = Path::new(env!("CARGO_BIN_EXE_reins"));
        if !geteuid().is_root() {
            return built.parent().unwrap().to_owned();
        }
        let checkout = fs::metadata(env!("CARGO_MANIFEST_DIR")).unwrap().ino();
        let folder = PathBuf::from(format!("/var/tmp/reins-test-binary-{checkout}"));
        fs::create_dir_all(&folder).unwrap();
        assert_eq!(folder.symlink_metadata().unwrap().uid(), 0, "{folder:?} is not root's");
        // Another process copies, so that no fork of this one holds the file open for writing.
        let fresh = folder.join(format!("reins.{}", std::process::id()));
        assert!(Command::new("cp").arg(built).arg(&fresh).status().unwrap().success());
        fs::rename(fresh, folder.join("reins")).unwrap();
        folder
    })
}
