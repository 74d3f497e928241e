//! An action as a person types it for `reins check`.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use reins_model::{Action, Change, Endpoint, Grant, HostPort, Kind, Peer, join_words};

use crate::{Places, resolve_existing};

/// With one of these, a shell would run something other than the words of a line.
const SHELL_SIGNS: [char; 9] = [';', '&', '|', '<', '>', '(', '$', '`', '\n'];

/// Owns what an [`Action`] borrows.
pub struct TypedAction {
    kind: Kind,
    target: Target,
}

enum Target {
    File(PathBuf),
    Command { program: PathBuf, argv: Vec<OsString>, cwd: PathBuf },
    Host(HostPort),
    UnixSocket(PathBuf),
    AbstractSocket(Vec<u8>),
}

impl TypedAction {
    /// `words` is a command for [`Kind::Exec`]. Otherwise it is one path, `HOST:PORT` or `unix:PATH`.
    pub fn parse(kind: Kind, words: &[OsString], places: &Places) -> Result<Self, String> {
        let first = words.first().ok_or("there is nothing to check")?;
        let resolve = |path: &Path| places.resolve_typed(path);
        let target = match kind {
            Kind::Read | Kind::Write => Target::File(resolve(first.as_ref())),
            Kind::Exec => {
                let argv = arguments_in(words, places)?;
                let program = places.locate_program(argv[0].as_ref());
                Target::Command { program, argv, cwd: places.current.clone() }
            }
            Kind::Tool => return Err("a tool call is judged with its arguments".into()),
            Kind::Container => return Err("what a container gets is no action".into()),
            Kind::Connect | Kind::Listen | Kind::Sql => {
                match first.as_bytes().strip_prefix(b"unix:") {
                    Some([b'@', name @ ..]) => Target::AbstractSocket(name.to_vec()),
                    Some(path) => {
                        Target::UnixSocket(resolve(std::ffi::OsStr::from_bytes(path).as_ref()))
                    }
                    None => Target::Host(first.to_string_lossy().parse()?),
                }
            }
        };
        Ok(Self { kind, target })
    }

    /// The action that a run would be judged for.
    pub fn action(&self) -> Action<'_> {
        let endpoint = match &self.target {
            Target::File(path) if self.kind == Kind::Read => return Action::Read { path },
            Target::File(path) => return Action::Write { path, change: Change::Content },
            Target::Command { program, argv, cwd } => {
                return Action::Exec { program, named: argv[0].as_ref(), argv, cwd };
            }
            Target::Host(host) => host.endpoint(),
            Target::UnixSocket(path) => Endpoint::Unix(path),
            Target::AbstractSocket(name) => Endpoint::Abstract(name),
        };
        if self.kind == Kind::Listen {
            Action::Listen { on: endpoint }
        } else {
            Action::Connect { to: endpoint, peer: Peer::Outside }
        }
    }

    /// The target as a record would show it, before redaction.
    pub fn target(&self) -> String {
        match &self.target {
            Target::File(path) => path.display().to_string(),
            Target::Command { argv, .. } => {
                join_words(argv.iter().map(|word| word.to_string_lossy()))
            }
            Target::Host(host) => host.endpoint().to_string(),
            Target::UnixSocket(path) => Endpoint::Unix(path).to_string(),
            Target::AbstractSocket(name) => Endpoint::Abstract(name).to_string(),
        }
    }
}

impl Places {
    fn resolve_typed(&self, path: &Path) -> PathBuf {
        match path.strip_prefix("~") {
            Ok(rest) => resolve_existing(&self.home.join(rest)),
            Err(_) => resolve_existing(&self.current.join(path)),
        }
    }

    /// What a container is given, as a person types it.
    pub fn parse_grant(&self, text: &str) -> Result<Grant, String> {
        Ok(match text.parse()? {
            Grant::Bind(path) => Grant::Bind(self.resolve_typed(&path)),
            Grant::Device(path) => Grant::Device(self.resolve_typed(&path)),
            other => other,
        })
    }

    /// The file that a shell would run for `program`. One that is not installed is put in `/usr/bin`.
    pub fn locate_program(&self, program: &Path) -> PathBuf {
        if program.components().count() > 1 {
            return resolve_existing(&self.current.join(program));
        }
        let mut folders = std::env::split_paths(self.variable("PATH").unwrap_or_default());
        let found = folders.find_map(|folder| folder.join(program).canonicalize().ok());
        found.unwrap_or_else(|| Path::new("/usr/bin").join(program))
    }
}

/// A command may be given as its words, or as one quoted line.
fn arguments_in(words: &[OsString], places: &Places) -> Result<Vec<OsString>, String> {
    let [only] = words else { return Ok(words.to_vec()) };
    let line = only.to_string_lossy();
    if !line.contains(' ') || places.locate_program(only.as_ref()).exists() {
        return Ok(words.to_vec());
    }
    match shlex::split(&line) {
        Some(words) if !words.is_empty() && !line.contains(SHELL_SIGNS) => {
            Ok(words.into_iter().map(OsString::from).collect())
        }
        _ => Err(format!(
            "`{line}` is not one plain command; check each as `reins check exec -- PROGRAM ARGUMENTS`"
        )),
    }
}
