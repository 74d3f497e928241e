//! Command lines, read as their programs read them.

use std::borrow::Cow;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, OnceLock};

use reins_model::{Evidence, table, wildcard};

const PROGRAMS: &str = include_str!("../data/programs.txt");
/// Bounds the work for a chain of wrappers, such as `env nice env nice ...`.
const MAX_INVOCATIONS: usize = 16;

pub const COMMANDS: &str = include_str!("../data/commands.txt");

/// The programs that hand work to something outside the run.
pub fn delegating_programs() -> Vec<&'static str> {
    table::list(COMMANDS, "delegate")
}

pub fn program_list(class: &str) -> Vec<&'static str> {
    table::list(PROGRAMS, class)
}

static SHELLS: LazyLock<Vec<&str>> = LazyLock::new(|| program_list("shell"));
static BASIC: LazyLock<Vec<&str>> = LazyLock::new(|| program_list("basic"));
static NETWORK: LazyLock<Vec<&str>> = LazyLock::new(|| program_list("network"));
pub static SYSTEM_FOLDERS: LazyLock<Vec<&str>> = LazyLock::new(|| program_list("system"));

/// Whether a program of this base name is a shell.
pub fn is_shell(name: &str) -> bool {
    SHELLS.contains(&name)
}

/// How a program reads its options.
struct Syntax {
    program: &'static str,
    is_wrapper: bool,
    /// The options that take a value.
    valued: Vec<&'static str>,
    /// How many operands come before the wrapped command.
    own_operands: usize,
}

static SYNTAXES: LazyLock<Vec<Syntax>> = LazyLock::new(|| {
    let rows = table::rows(PROGRAMS).filter(|row| matches!(row.class(), "wrapper" | "options"));
    rows.flat_map(|row| {
        row.words(1).map(move |program| Syntax {
            program,
            is_wrapper: row.class() == "wrapper",
            valued: row.words(2).collect(),
            own_operands: row.cell(3).parse().unwrap_or(0),
        })
    })
    .collect()
});

fn syntax_of(program: &str) -> Option<&'static Syntax> {
    SYNTAXES.iter().find(|syntax| wildcard(syntax.program, program))
}

/// The module of Python's `-mNAME`.
fn attached_module(word: &str) -> Option<&str> {
    word.strip_prefix("-m").filter(|name| !name.is_empty())
}

fn base_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

pub struct Command<'a> {
    pub program: &'a Path,
    pub cwd: &'a Path,
    pub arguments: Vec<Cow<'a, str>>,
    /// Whether it has started already, and is judged for a connection that it makes.
    pub is_running: bool,
    /// Each name that it goes by or wraps, with where that program's arguments start.
    invocations: Vec<(String, usize)>,
}

impl<'a> Command<'a> {
    pub fn new(
        program: &'a Path,
        named: &Path,
        original: Option<&str>,
        argv: &'a [OsString],
        cwd: &'a Path,
    ) -> Self {
        let arguments: Vec<_> = argv.iter().skip(1).map(|word| word.to_string_lossy()).collect();
        let mut invocations = Vec::new();
        let names = [named, program].map(|path| path.to_string_lossy());
        for name in names.iter().map(|name| base_name(name)).chain(original) {
            let mut name = name;
            let mut start = 0;
            while invocations.len() < MAX_INVOCATIONS {
                let invocation = (name.to_owned(), start);
                if invocations.contains(&invocation) {
                    break;
                }
                invocations.push(invocation);
                let Some(at) = wrapped(name, &arguments[start..]) else { break };
                let word = &arguments[start + at];
                name = attached_module(word).unwrap_or(base_name(word));
                start += at + 1;
            }
        }
        Self { program, cwd, arguments, is_running: false, invocations }
    }

    /// Each program that this command is or wraps, with its arguments.
    pub fn invocations(&self) -> impl Iterator<Item = (&str, &[Cow<'a, str>])> {
        self.invocations.iter().map(|(name, start)| (name.as_str(), &self.arguments[*start..]))
    }

    /// For ssh: the host, and the line that its shell is given.
    pub fn remote_line(&self) -> Option<(&str, String)> {
        let after_host = first_operand("ssh", &self.arguments)? + 1;
        let rest = &self.arguments[after_host..];
        Some((&self.arguments[after_host - 1], rest[first_operand("ssh", rest)?..].join(" ")))
    }

    /// The script, if the program is an interpreter, or the program that a wrapper runs.
    pub fn script(&self) -> Option<&Path> {
        let (_, start) = self.invocations.iter().find(|(_, start)| *start > 0)?;
        Some(Path::new(&*self.arguments[start - 1]))
    }

    pub fn name(&self) -> &str {
        &self.invocations[0].0
    }

    /// Whether its arguments are likely to leave the machine. A shell's are only script text.
    pub fn sends_arguments(&self) -> bool {
        let has_url = || {
            self.arguments
                .iter()
                .any(|word| word.starts_with("http://") || word.starts_with("https://"))
        };
        self.invocations().any(|(name, _)| NETWORK.contains(&name))
            || !is_shell(self.name()) && has_url()
    }

    /// Whether some argument names a host, and each that may do so names this machine.
    pub fn names_only_this_machine(&self) -> bool {
        let hosts: Vec<_> = self.arguments.iter().filter_map(|word| host_in(word)).collect();
        let is_loopback = |host: &&str| {
            let address = host.trim_matches(['[', ']']).parse::<std::net::IpAddr>();
            *host == "localhost" || address.is_ok_and(|address| address.is_loopback())
        };
        !hosts.is_empty() && hosts.iter().all(is_loopback)
    }
}

fn first_operand(program: &str, arguments: &[Cow<'_, str>]) -> Option<usize> {
    let valued = syntax_of(program).map_or(&[][..], |syntax| &syntax.valued);
    let mut words = arguments.iter().enumerate();
    while let Some((at, word)) = words.next() {
        if !word.starts_with('-') {
            return Some(at);
        }
        if valued.contains(&word.as_ref()) {
            words.next();
        }
    }
    None
}

/// The words of each simple command in a shell's line, also of those in its quotes and substitutions.
pub fn simple_commands(line: &str) -> Vec<Vec<OsString>> {
    const KEYWORDS: [&str; 10] =
        ["if", "then", "else", "do", "while", "until", "!", "exec", "{", "-c"];
    let mut commands = Vec::new();
    for part in line.split([';', '&', '|', '\n', '(', ')', '`']) {
        let words =
            Vec::from_iter(part.split_whitespace().map(|word| word.trim_matches(['"', '\''])));
        // A command starts the part, or follows a keyword or a variable's assignment.
        for start in 0..words.len() {
            let before = start.checked_sub(1).map(|at| words[at]);
            if before.is_none_or(|word| {
                KEYWORDS.contains(&word) || word.contains('=') && !word.starts_with('-')
            }) {
                commands.push(words[start..].iter().map(OsString::from).collect());
            }
        }
    }
    commands
}

/// The host of a URL, with or without its scheme. A file's name may pass for one.
fn host_in(word: &str) -> Option<&str> {
    let after_scheme = word.split_once("://").map(|(_, rest)| rest);
    let authority = after_scheme.unwrap_or(word).split(['/', '?', '#']).next()?;
    let place = authority.rsplit('@').next()?;
    let host = match place.rsplit_once(':') {
        Some((host, port)) if port.parse::<u16>().is_ok() => host,
        _ => place,
    };
    let is_name = host.contains('.')
        && host.chars().all(|next| next.is_alphanumeric() || ".-".contains(next));
    (after_scheme.is_some() || is_name || host == "localhost" || host.starts_with("[:"))
        .then_some(host)
}

/// Where the command that a wrapper runs begins.
fn wrapped(program: &str, arguments: &[Cow<'_, str>]) -> Option<usize> {
    let syntax = syntax_of(program)?;
    if !syntax.is_wrapper {
        return None;
    }
    let mut own_operands = syntax.own_operands;
    let mut words = arguments.iter().enumerate();
    while let Some((at, word)) = words.next() {
        match word.as_ref() {
            "-c" | "-e" if !syntax.valued.contains(&word.as_ref()) && program != "setsid" => {
                return None;
            }
            option if syntax.valued.contains(&option) => {
                words.next();
            }
            module if program.starts_with("python") && attached_module(module).is_some() => {
                return Some(at);
            }
            other if other.starts_with('-') || other.contains('=') => {}
            _ if own_operands > 0 => own_operands -= 1,
            _ => return Some(at),
        }
    }
    None
}

/// A program's arguments, sorted into options and operands.
pub struct Parsed<'a> {
    pub options: Vec<&'a str>,
    pub operands: Vec<&'a str>,
}

impl<'a> Parsed<'a> {
    pub fn new(program: &str, arguments: &'a [Cow<'a, str>]) -> Self {
        let valued = syntax_of(program).map_or(&[][..], |syntax| &syntax.valued);
        let mut parsed = Self { options: Vec::new(), operands: Vec::new() };
        let mut words = arguments.iter().map(AsRef::as_ref);
        while let Some(word) = words.next() {
            match word {
                "--" => parsed.operands.extend(words.by_ref()),
                // A toolchain, as in `cargo +nightly`.
                _ if word.starts_with('+') && parsed.operands.is_empty() => {}
                _ if word.len() < 2 || !word.starts_with('-') => parsed.operands.push(word),
                _ if valued.contains(&word) => {
                    if words.next().is_some() {
                        parsed.options.push(word);
                    }
                }
                _ if word.get(..2).is_some_and(|short| valued.contains(&short)) => {
                    parsed.options.push(&word[..2])
                }
                _ => parsed.options.push(word),
            }
        }
        parsed
    }

    /// A letter also counts inside a cluster, and a long option when shortened or given a value.
    /// A value such as `false` turns it off.
    pub fn has_option(&self, wanted: &str) -> bool {
        self.options.iter().any(|option| {
            let (name, value) = option.split_once('=').unwrap_or((option, ""));
            if ["false", "none"].iter().any(|off| value.eq_ignore_ascii_case(off)) {
                return false;
            }
            match (wanted.len(), name.starts_with("--")) {
                (2, false) => name[1..].contains(&wanted[1..]),
                (_, true) => name.len() >= 5 && wanted.starts_with(name) || &name[1..] == wanted,
                (_, false) => name == wanted,
            }
        })
    }
}

/// The base names that the caller goes by: its program, its title and, for a script, the script.
pub fn caller_names(evidence: &dyn Evidence) -> Vec<String> {
    let program = evidence.program().unwrap_or_default();
    let argv = evidence.arguments();
    let named =
        argv.first().and_then(|title| title.to_str()?.split(' ').next()).unwrap_or_default();
    let command = Command::new(&program, Path::new(named), None, &argv, Path::new("/"));
    command.invocations.into_iter().map(|(name, _)| name).collect()
}

/// Recognises copies of the programs that filters know by name.
#[derive(Default)]
pub struct Tools(OnceLock<Vec<Installed>>);

struct Installed {
    name: &'static str,
    path: PathBuf,
    size: u64,
    sha256: OnceLock<Option<[u8; 32]>>,
}

impl Tools {
    /// The name of the installed tool that `program` is a copy of. Hashes only when sizes agree.
    pub fn original_of(
        &self,
        program: &Path,
        argv: &[OsString],
        evidence: &dyn Evidence,
    ) -> Option<&'static str> {
        if program.starts_with("/usr") {
            return None;
        }
        let size = evidence.size(program)?;
        let installed = self.0.get_or_init(|| find_installed(evidence));
        let same_size: Vec<_> = installed.iter().filter(|tool| tool.size == size).collect();
        if same_size.is_empty() {
            return None;
        }
        let sha256 = Some(evidence.sha256(program)?);
        let names: Vec<_> = same_size
            .into_iter()
            .filter(|tool| *tool.sha256.get_or_init(|| evidence.sha256(&tool.path)) == sha256)
            .map(|tool| tool.name)
            .collect();
        // A multi-call binary, such as busybox, acts as the program that `argv[0]` names.
        let is_multi_call = names.iter().any(|name| BASIC.contains(name));
        let called = argv.first().map(|word| word.to_string_lossy()).unwrap_or_default();
        names.into_iter().find(|name| !is_multi_call || *name == base_name(&called))
    }
}

fn find_installed(evidence: &dyn Evidence) -> Vec<Installed> {
    let folders = program_list("search");
    let names = delegating_programs()
        .into_iter()
        .chain(program_list("copies"))
        .chain(BASIC.iter().copied());
    let found = names.filter_map(|name| {
        folders.iter().find_map(|folder| {
            let path = Path::new(folder).join(name);
            Some(Installed { name, size: evidence.size(&path)?, path, sha256: OnceLock::new() })
        })
    });
    found.collect()
}
