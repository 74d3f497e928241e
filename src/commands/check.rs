//! `reins check`.

use std::ffi::OsString;
use std::io::Write;

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Result, anyhow};
use clap::Args;
use clap::error::ErrorKind;
use reins_engine::Judge;
use reins_model::{Evidence, Kind, Principal, Role, Verdict};
use reins_policy::{Judgement, Places, TypedAction, filter_names};
use reins_store::Runs;
use reins_supervisor::evidence;

use super::check_message::{self, RequestArgs};
use super::options::PolicyArgs;
use crate::output::{Colour, Painter, When, say, stdout, write_json};

#[derive(Args)]
pub struct Check {
    /// read, write, exec, connect, listen, request, sql, tool or container
    kind: Subject,
    /// A path, HOST:PORT or unix:PATH. For exec: `--`, then the command. For request: METHOD URL.
    /// For sql: the database, as a URL or HOST:PORT/DATABASE, then the statement.
    /// For tool: SERVER/TOOL, then any arguments as JSON. For container: what it is given, such as bind:PATH
    #[arg(required = true)]
    target: Vec<OsString>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    /// The program that acts, for rules that name one
    #[arg(long, value_name = "NAME")]
    program: Option<PathBuf>,
    /// The role that acts: agent, command, install-script or mcp-server [default: that of the run's first process]
    #[arg(long)]
    role: Option<Role>,
    /// The package whose install script acts
    #[arg(long, value_name = "NAME")]
    package: Option<String>,
    /// For tool: its server marks it destructive
    #[arg(long)]
    destructive: bool,
    #[command(flatten)]
    request: RequestArgs,
    #[command(flatten)]
    policy: PolicyArgs,
}

/// What kind of thing is checked.
#[derive(Clone, Copy)]
enum Subject {
    Action(Kind),
    Request,
    Sql,
}

impl Subject {
    fn as_str(self) -> &'static str {
        match self {
            Self::Action(kind) => kind.as_str(),
            Self::Request => "request",
            Self::Sql => "sql",
        }
    }
}

impl std::str::FromStr for Subject {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text {
            "request" => Ok(Self::Request),
            "sql" => Ok(Self::Sql),
            _ => text.parse().map(Self::Action).map_err(|_| {
                format!("`{text}` is not read, write, exec, connect, listen, request, sql, tool or container")
            }),
        }
    }
}

impl Check {
    /// What is wrong with the arguments, beyond what their parser can tell.
    fn misuse(&self) -> Option<&'static str> {
        match self.kind {
            Subject::Action(Kind::Tool) if !self.request.are_given() => None,
            _ if self.destructive => Some("--destructive is only for tool"),
            Subject::Request => None,
            _ if self.request.are_given() => {
                Some("--header and --body are only for request; put `--` before a command")
            }
            Subject::Action(kind) if kind != Kind::Exec && self.target.len() > 1 => {
                Some("only exec, request, sql and tool take more than one word")
            }
            _ => None,
        }
    }

    pub fn run(self) -> Result<ExitCode> {
        if let Some(mistake) = self.misuse() {
            clap::Error::raw(ErrorKind::ArgumentConflict, format!("{mistake}\n")).exit();
        }
        let places = Places::find()?;
        let policy =
            Arc::new(reins_engine::load_policy(&self.policy.options(Vec::new()), &places)?);
        for notice in &policy.notices {
            say(notice);
        }

        let principal = match self.package {
            Some(name) => Principal { name: Some(name), ..Principal::of(Role::InstallScript) },
            None if matches!(self.kind, Subject::Action(Kind::Tool)) => {
                Principal::of(self.role.unwrap_or(Role::Agent))
            }
            None => Principal::of(self.role.unwrap_or(policy.first_role())),
        };
        let evidence =
            CheckEvidence { places: &places, program: self.program, principal: principal.into() };
        let judge = Judge::new(policy.clone(), Runs::new(places.state.clone()));
        let (target, judgement) = match self.kind {
            Subject::Action(Kind::Tool) => {
                check_message::tool_call(&judge, &evidence, &self.target, self.destructive)?
            }
            Subject::Action(Kind::Container) => {
                let grant = places
                    .parse_grant(&self.target[0].to_string_lossy())
                    .map_err(|cause| anyhow!(cause))?;
                (
                    grant.to_string(),
                    policy.judge_grants([(&grant, "a container gets it")], &evidence),
                )
            }
            Subject::Action(kind) => {
                let typed = TypedAction::parse(kind, &self.target, &places)
                    .map_err(|cause| anyhow!(cause))?;
                (typed.target(), judge.judge_with_masks(&typed.action(), &evidence))
            }
            Subject::Request => {
                check_message::request(&judge, &evidence, &self.target, &self.request)?
            }
            Subject::Sql => check_message::statement(&judge, &evidence, &self.target)?,
        };
        let target = policy.redact(&target).into_owned();

        let mut out = stdout();
        if self.json {
            let rules: Vec<_> = judgement.causes.iter().map(|cause| &cause.exact).collect();
            let object = serde_json::json!({
                "action": self.kind.as_str(),
                "target": target,
                "verdict": judgement.verdict,
                "score": judgement.score,
                "reasons": judgement.reasons,
                "rules": rules,
            });
            write_json(&mut out, object)?;
        } else {
            explain(&mut out, &format!("{} {target}", self.kind.as_str()), &judgement)?;
        }
        out.flush()?;
        Ok(ExitCode::from(match judgement.verdict {
            Verdict::Allow => 0,
            Verdict::Ask => 3,
            Verdict::Deny => 4,
        }))
    }
}

/// The files as they are, but a missing one is taken to exist and to hold the worst.
struct CheckEvidence<'a> {
    places: &'a Places,
    program: Option<PathBuf>,
    principal: Arc<Principal>,
}

impl Evidence for CheckEvidence<'_> {
    fn principal(&self) -> Arc<Principal> {
        self.principal.clone()
    }

    fn program(&self) -> Option<PathBuf> {
        self.program.as_deref().map(|program| self.places.locate_program(program))
    }

    fn arguments(&self) -> Vec<OsString> {
        self.program.iter().map(Into::into).collect()
    }

    fn content(&self, path: &Path, limit: usize) -> Option<Vec<u8>> {
        if path.exists() { evidence::content(path, limit) } else { None }
    }

    fn size(&self, path: &Path) -> Option<u64> {
        evidence::size(path)
    }

    fn sha256(&self, path: &Path) -> Option<[u8; 32]> {
        evidence::sha256(path)
    }
}

fn explain(out: &mut impl Write, subject: &str, judgement: &Judgement) -> Result<()> {
    let painter = Painter::new(When::Auto);
    let colour = match judgement.verdict {
        Verdict::Allow => Colour::Green,
        Verdict::Ask => Colour::Yellow,
        Verdict::Deny => Colour::Red,
    };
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
    // The question about a destructive statement or a container is a default, which a rule lifts.
    let users_rule = decisive.filter(|reason| !matches!(&*reason.source, "sql" | "container"));
    match (&judgement.causes[..], users_rule) {
        _ if judgement.verdict == Verdict::Allow => {}
        ([], Some(reason))
            if reason.source.contains(".rego") || reason.source.contains(" sql:") =>
        {
            writeln!(out, "To allow it, change that rule.")?;
        }
        ([], _) => writeln!(out, "No rule can allow this.")?,
        (_, Some(reason)) => writeln!(
            out,
            "To allow it, first remove `{}` from your policy or answers.",
            painter.paint(Colour::Plain, &reason.source)
        )?,
        (causes, None) => {
            writeln!(out, "To allow it, add to your policy's rules:")?;
            for cause in causes {
                writeln!(out, "  {}", reins_policy::rule_as_yaml(Verdict::Allow, &cause.exact))?;
            }
        }
    }
    Ok(())
}
