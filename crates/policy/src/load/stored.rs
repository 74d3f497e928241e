//! What reins stores about policy: trust in a project's file, `always` answers and canaries.

use std::fs;
use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use reins_git::Repository;
use reins_model::{Kind, Rule, Verdict};
use reins_sys::Sha256;
use serde::{Deserialize, Serialize};

use super::schema::{Layer, RuleKeys};
use crate::Config;
use crate::config::places::PROJECT_FILE;
use crate::pattern::Anchors;
use crate::rules::rule_as_yaml;
use crate::{Error, Places, yaml};

const VERSION: u32 = 1;
/// Version 2 added `mask` and `program`, and version 3 `role` and `package`.
const ANSWERS_VERSION: u32 = 3;
const LOCK_TIMEOUT: Duration = Duration::from_secs(1);
const LOCK_POLL_INTERVAL: Duration = Duration::from_millis(5);

/// A file name that a person can recognise and that no other workspace shares.
fn name_for(workspace: &Path) -> String {
    let base = workspace.file_name().unwrap_or_default().to_string_lossy();
    let base: String =
        base.chars().filter(|c| c.is_ascii_alphanumeric() || "-_".contains(*c)).take(40).collect();
    format!("{base}-{}", hex::encode(&Sha256::of(workspace.as_os_str().as_encoded_bytes())[..12]))
}

/// Locks other writers out of `folder` until the result is dropped.
fn lock(folder: &Path) -> Result<fs::File, Error> {
    let file = fs::File::open(folder).map_err(|cause| Error::in_file(folder, cause))?;
    let started = Instant::now();
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(fs::TryLockError::Error(cause)) => return Err(Error::in_file(folder, cause)),
            Err(_) if started.elapsed() > LOCK_TIMEOUT => {
                return Err(Error::in_file(folder, "another program has locked it"));
            }
            Err(_) => std::thread::sleep(LOCK_POLL_INTERVAL),
        }
    }
}

/// Rewrites a file whole or not at all, with other writers locked out while `content` runs.
pub fn rewrite(path: &Path, content: impl FnOnce() -> Result<String, Error>) -> Result<(), Error> {
    let failed = |cause| Error::in_file(path, cause);
    let folder = path.parent().unwrap_or(path);
    fs::DirBuilder::new().recursive(true).mode(0o700).create(folder).map_err(failed)?;
    let _lock = lock(folder)?;
    let content = content()?;
    let fresh = path.with_extension("new");
    let mut file = fs::File::options()
        .write(true)
        .create(true)
        .truncate(true)
        .mode(0o600)
        .open(&fresh)
        .map_err(failed)?;
    file.write_all(content.as_bytes()).and_then(|()| fs::rename(&fresh, path)).map_err(failed)
}

fn check_version(path: &Path, version: u32, newest: u32) -> Result<(), Error> {
    if version > newest {
        return Err(Error::in_file(path, format!("format {version} needs a newer reins")));
    }
    Ok(())
}

fn trust_line(text: &str) -> String {
    format!("{VERSION} sha256:{}\n", hex::encode(Sha256::of(text.as_bytes())))
}

fn trust_file(places: &Places, workspace: &Path) -> PathBuf {
    places.config.join("trusted").join(name_for(workspace))
}

pub fn is_trusted(places: &Places, workspace: &Path, text: &str) -> bool {
    fs::read_to_string(trust_file(places, workspace)).is_ok_and(|line| line == trust_line(text))
}

/// Holds the trusted text of a project's policy while a run has removed or replaced the file.
fn kept_file(places: &Places, workspace: &Path) -> PathBuf {
    trust_file(places, workspace).with_extension("yaml")
}

impl Config {
    /// To be called before the run removes or replaces `path`, which holds `content`. If that is the
    /// project's trusted policy, later runs use a copy until it is back, so a run cannot drop its rules.
    pub fn keep_if_project_policy(&self, path: &Path, content: &[u8]) -> Result<(), Error> {
        let Some(workspace) = &self.settings.workspace else { return Ok(()) };
        if path != workspace.join(PROJECT_FILE) {
            return Ok(());
        }
        match yaml::decode(path, content) {
            Ok(text) if is_trusted(&self.places, workspace, &text) => {
                rewrite(&kept_file(&self.places, workspace), || Ok(text))
            }
            _ => Ok(()),
        }
    }
}

pub fn kept_project_policy(places: &Places, workspace: &Path) -> Option<String> {
    let text = fs::read_to_string(kept_file(places, workspace)).ok()?;
    if is_trusted(places, workspace, &text) { Some(text) } else { None }
}

pub fn forget_kept_project_policy(places: &Places, workspace: &Path) {
    if let Err(error) = fs::remove_file(kept_file(places, workspace))
        && error.kind() != std::io::ErrorKind::NotFound
    {
        log::debug!("cannot remove the kept copy of {PROJECT_FILE}: {error}");
    }
}

/// Lets the workspace's own policy count until it changes, or stops it counting. Returns its path.
pub fn trust(places: &Places, workspace: &Path, trusted: bool) -> Result<PathBuf, Error> {
    let path = workspace.join(PROJECT_FILE);
    rewrite(&trust_file(places, workspace), || {
        if !trusted {
            return Ok(String::new());
        }
        let text = yaml::read_text(&path)?;
        Layer::parse_project(&path, &text)?
            .rules(&Anchors { home: places.home.clone(), base: workspace.to_owned() })?;
        Ok(trust_line(&text))
    })?;
    forget_kept_project_policy(places, workspace);
    Ok(path)
}

/// The answers given with `always` in one repository and its worktrees, or in another workspace.
pub struct Answers {
    /// The file that holds them.
    pub path: PathBuf,
    owner: PathBuf,
    /// Where earlier releases kept a linked worktree's own. The next edit moves those to `path`.
    worktrees_file: Option<PathBuf>,
}

#[derive(Default, Deserialize)]
struct AnswerKeys {
    version: u32,
    rules: Option<Vec<RuleKeys>>,
}

impl Answers {
    /// Those of `workspace`.
    pub fn of(places: &Places, workspace: &Path) -> Self {
        let file = |owner: &Path| places.config.join("answers").join(name_for(owner) + ".yaml");
        let repository = Repository::at(workspace);
        let main_tree = repository.as_ref().and_then(Repository::main_tree);
        let owner = main_tree.unwrap_or(workspace);
        Self {
            path: file(owner),
            owner: owner.to_owned(),
            worktrees_file: main_tree.map(|_| file(workspace)),
        }
    }

    /// All of them, oldest first.
    pub fn list(&self) -> Result<Vec<(Verdict, Rule)>, Error> {
        let mut answers = Self::read(&self.path)?;
        if let Some(file) = &self.worktrees_file {
            let own = Self::read(file)?;
            answers.retain(|answer| !own.contains(answer));
            answers.extend(own);
        }
        Ok(answers)
    }

    fn read(path: &Path) -> Result<Vec<(Verdict, Rule)>, Error> {
        if !path.exists() {
            return Ok(Vec::new());
        }
        let keys: AnswerKeys = yaml::parse(path, &yaml::read_text(path)?)?;
        check_version(path, keys.version, ANSWERS_VERSION)?;
        let rules = keys.rules.iter().flatten().map(|rule| match rule.parts()? {
            (verdict, text, Some(program)) if matches!(text.kind, Kind::Read | Kind::Connect) => {
                Ok((verdict, text.for_program(&program)))
            }
            (verdict, text, _) => Ok::<_, String>((verdict, text)),
        });
        rules.collect::<Result<_, _>>().map_err(|cause| Error::in_file(path, cause))
    }

    /// Adds or removes some.
    pub fn edit(&self, change: impl FnOnce(&mut Vec<(Verdict, Rule)>)) -> Result<(), Error> {
        rewrite(&self.path, || {
            let mut answers = self.list()?;
            change(&mut answers);
            let rules: String = answers
                .iter()
                .map(|(verdict, text)| format!("  {}\n", rule_as_yaml(*verdict, text)))
                .collect();
            Ok(format!(
                "# Answers given with `always` in {:?}.\nversion: {ANSWERS_VERSION}\nrules:\n{rules}",
                self.owner
            ))
        })?;
        match self.worktrees_file.as_ref().filter(|file| file.exists()) {
            Some(file) => fs::remove_file(file).map_err(|cause| Error::in_file(file, cause)),
            None => Ok(()),
        }
    }
}

/// A planted file of decoy credentials.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Canary {
    /// Where it is.
    pub path: PathBuf,
    /// The decoys in it.
    pub values: Vec<String>,
}

#[derive(Serialize, Deserialize)]
struct Canaries {
    version: u32,
    canaries: Vec<Canary>,
}

impl Canary {
    fn file(places: &Places) -> PathBuf {
        places.state.join("canaries.json")
    }

    /// All that are planted.
    pub fn list(places: &Places) -> Result<Vec<Self>, Error> {
        let path = Self::file(places);
        let Ok(bytes) = fs::read(&path) else { return Ok(Vec::new()) };
        let stored: Canaries =
            serde_json::from_slice(&bytes).map_err(|cause| Error::in_file(&path, cause))?;
        check_version(&path, stored.version, VERSION).map(|()| stored.canaries)
    }

    /// Adds or removes some.
    pub fn edit(places: &Places, change: impl FnOnce(&mut Vec<Self>)) -> Result<(), Error> {
        let path = Self::file(places);
        rewrite(&path, || {
            let mut canaries = Self::list(places)?;
            change(&mut canaries);
            serde_json::to_string(&Canaries { version: VERSION, canaries })
                .map_err(|cause| Error::in_file(&path, cause))
        })
    }
}
