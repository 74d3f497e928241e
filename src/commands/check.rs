//! `reins check`.

use std::ffi::OsString;
use std::io::Write;
use std::net::{IpAddr, SocketAddr};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::{Args, CommandFactory};
use reins_policy::{
    Action, Change, Endpoint, Evidence, Judgement, Kind, Peer, Places, Policy, Transport, Verdict,
    filter_names, join_words, resolve_existing,
};
use reins_supervisor::facts;

use super::options::PolicyArgs;
use crate::output::{Colour, Painter, When, say, stdout};

/// Stands for a host whose name is judged without being looked up.
const UNRESOLVED: [u8; 4] = [198, 18, 0, 1];

#[derive(Args)]
pub struct Check {
    /// read, write, exec, connect or listen
    kind: Kind,
    /// A path, HOST:PORT or unix:PATH. For exec: `--`, then the command
    #[arg(required = true)]
    target: Vec<OsString>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    /// The program that acts, for rules that name one
    #[arg(long, value_name = "NAME")]
    program: Option<PathBuf>,
    #[command(flatten)]
    policy: PolicyArgs,
}

/// The files as they are, but a missing one is taken to exist and to hold the worst.
struct AsIfThere {
    program: Option<PathBuf>,
}

impl Evidence for AsIfThere {
    fn program(&self) -> Option<PathBuf> {
        self.program.as_deref().map(locate)
    }

    fn arguments(&self) -> Vec<OsString> {
        self.program.iter().map(Into::into).collect()
    }

    fn content(&self, path: &Path, limit: usize) -> Option<Vec<u8>> {
        facts::content(path, limit).filter(|_| path.exists())
    }

    fn size(&self, path: &Path) -> Option<u64> {
        facts::size(path)
    }

    fn sha256(&self, path: &Path) -> Option<[u8; 32]> {
        facts::sha256(path)
    }
}

fn locate(program: &Path) -> PathBuf {
    if program.components().count() > 1 {
        return resolve_existing(&std::path::absolute(program).unwrap_or_default());
    }
    let found = std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default())
        .find_map(|folder| folder.join(program).canonicalize().ok());
    found.unwrap_or_else(|| Path::new("/usr/bin").join(program))
}

fn host_and_port(text: &str) -> Result<(SocketAddr, Option<String>)> {
    if let Ok(address) = text.parse().or_else(|_| {
        text.trim_matches(['[', ']']).parse().map(|ip: IpAddr| SocketAddr::new(ip, 443))
    }) {
        return Ok((SocketAddr::new(address.ip().to_canonical(), address.port()), None));
    }
    let (host, port) = text.rsplit_once(':').unwrap_or((text, "443"));
    let port = port
        .parse()
        .ok()
        .with_context(|| format!("`{text}` is not HOST, HOST:PORT or unix:PATH"))?;
    let host = host.trim_end_matches('.').to_ascii_lowercase();
    Ok((
        SocketAddr::new(if host == "localhost" { [127, 0, 0, 1] } else { UNRESOLVED }.into(), port),
        Some(host),
    ))
}

fn judge(
    policy: &Policy,
    places: &Places,
    kind: Kind,
    words: &[OsString],
    evidence: &AsIfThere,
) -> Result<(String, Judgement)> {
    let path_of = |text: &Path| {
        resolve_existing(
            &text
                .strip_prefix("~")
                .map_or_else(|_| places.current.join(text), |rest| places.home.join(rest)),
        )
    };
    let (first, text) = (Path::new(&words[0]), words[0].to_string_lossy());
    let (path, program, socket) = (path_of(first), locate(first), text.strip_prefix("unix:"));
    let judged = |target: String, action| {
        Ok((policy.redact(&target).into_owned(), policy.judge(&action, evidence)))
    };
    let (socket_path, inet);
    let endpoint = match (kind, socket) {
        (Kind::Read, _) => return judged(path.display().to_string(), Action::Read { path: &path }),
        (Kind::Write, _) => {
            return judged(
                path.display().to_string(),
                Action::Write { path: &path, change: Change::Content },
            );
        }
        (Kind::Exec, _) => {
            let line = join_words(words.iter().map(|word| word.to_string_lossy()));
            return judged(
                line,
                Action::Exec { program: &program, named: first, argv: words, cwd: &places.current },
            );
        }
        (_, Some(name)) if name.starts_with('@') => Endpoint::Abstract(&name.as_bytes()[1..]),
        (_, Some(name)) => {
            socket_path = path_of(Path::new(name));
            Endpoint::Unix(&socket_path)
        }
        (_, None) => {
            inet = host_and_port(&text)?;
            Endpoint::Inet { address: inet.0, name: inet.1.as_deref(), transport: Transport::Tcp }
        }
    };
    let action = if kind == Kind::Listen {
        Action::Listen { on: endpoint }
    } else {
        Action::Connect { to: endpoint, peer: Peer::Outside }
    };
    Ok((policy.redact(&endpoint.to_string()).into_owned(), policy.judge(&action, evidence)))
}

impl Check {
    pub fn run(self) -> Result<ExitCode> {
        if self.kind != Kind::Exec && self.target.len() > 1 {
            super::Cli::command()
                .error(clap::error::ErrorKind::TooManyValues, "only exec takes more than one word")
                .exit();
        }
        let places = Places::find()?;
        let policy = self.policy.options(Vec::new()).load(&places)?;
        policy.notices.iter().for_each(say);
        let (target, judgement) =
            judge(&policy, &places, self.kind, &self.target, &AsIfThere { program: self.program })?;
        let Judgement { verdict, score, reasons, causes, .. } = &judgement;
        let mut out = stdout();
        if self.json {
            let rules: Vec<_> = causes.iter().map(|cause| &cause.exact).collect();
            writeln!(
                out,
                "{}",
                serde_json::json!({"action": self.kind, "target": target, "verdict": verdict, "score": score, "reasons": reasons, "rules": rules})
            )?;
        } else {
            explain(&mut out, &format!("{} {target}", self.kind.as_str()), &judgement)?;
        }
        out.flush()?;
        Ok(ExitCode::from([0, 3, 4][*verdict as usize]))
    }
}

fn explain(out: &mut impl Write, subject: &str, judgement: &Judgement) -> Result<()> {
    let painter = Painter::new(When::Auto);
    let colour = [Colour::Green, Colour::Yellow, Colour::Red][judgement.verdict as usize];
    writeln!(
        out,
        "{} {}  (score {:.1})",
        painter.paint(colour, judgement.verdict.as_str()),
        painter.paint(Colour::Bold, subject),
        judgement.score
    )?;
    let decisive = judgement
        .reasons
        .iter()
        .find(|reason| filter_names().all(|(_, name)| name != reason.source));
    if let Some(reason) = decisive {
        writeln!(
            out,
            "  decided by {}",
            painter.paint(Colour::Plain, format!("{}: {}", reason.source, reason.text))
        )?;
    }
    for (phase, name) in filter_names() {
        let line = match judgement.reasons.iter().find(|reason| reason.source == name) {
            Some(reason) => painter.paint(
                Colour::Plain,
                format!("  {phase:<8} {name:<12} {:>4.1}  {}", reason.score, reason.text),
            ),
            None => painter.paint(Colour::Dim, format!("  {phase:<8} {name:<12}    -")),
        };
        writeln!(out, "{line}")?;
    }
    match (&judgement.causes[..], decisive) {
        _ if judgement.verdict == Verdict::Allow => {}
        ([], _) => writeln!(out, "No rule can allow this.")?,
        (_, Some(reason)) => writeln!(
            out,
            "To allow it, first remove `{}` from your policy or answers.",
            painter.paint(Colour::Plain, &reason.source)
        )?,
        (causes, None) => {
            writeln!(out, "To allow it, add to your policy's rules:")?;
            causes
                .iter()
                .try_for_each(|cause| writeln!(out, "  {}", cause.exact.to_yaml(Verdict::Allow)))?;
        }
    }
    Ok(())
}
