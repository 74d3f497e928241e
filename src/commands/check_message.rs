//! `reins check request`, `reins check sql` and `reins check tool`.

use std::ffi::OsString;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail};
use clap::Args;
use reins_engine::Judge;
use reins_model::{Action, Endpoint, Evidence, HostPort, Peer, ToolHint, Verdict};
use reins_net::{DatabaseProtocol, Destination, Message, RuleCheck};
use reins_policy::{Judgement, resolve_existing};

use crate::output::say;

#[derive(Args)]
pub struct RequestArgs {
    /// For request: a header; may be repeated
    #[arg(long, short = 'H', value_name = "NAME: VALUE")]
    header: Vec<String>,
    /// For request: the body
    #[arg(long, short = 'd', alias = "data", value_name = "TEXT")]
    body: Option<String>,
}

impl RequestArgs {
    pub fn are_given(&self) -> bool {
        !self.header.is_empty() || self.body.is_some()
    }
}

/// Returns the target, and the judgement of `METHOD URL`.
pub fn request(
    judge: &Judge,
    evidence: &dyn Evidence,
    words: &[OsString],
    args: &RequestArgs,
) -> Result<(String, Judgement)> {
    let text = joined(words);
    let (method, url) = text.split_once(' ').unwrap_or(("GET", &text));
    let before_query = url.split('?').next().and_then(HostPort::from_url);
    let server = before_query
        .with_context(|| format!("`{text}` is not METHOD URL, such as GET https://example.com/"))?;
    let to = destination(&server);
    let body = args.body.as_deref().unwrap_or_default().as_bytes();
    let message =
        load_rules(judge)?.request(&to, &method.to_ascii_uppercase(), url, &args.header, body)?;
    // A request rule can open a host that would be asked about.
    let lifted = if message.ruling.is_some() { Verdict::Ask } else { Verdict::Allow };
    Ok(with_connection(judge, evidence, &to, message, lifted))
}

/// The same for `DATABASE STATEMENT`.
pub fn statement(
    judge: &Judge,
    evidence: &dyn Evidence,
    words: &[OsString],
) -> Result<(String, Judgement)> {
    let [place, _, ..] = words else {
        bail!(
            "expected a database and a statement, such as postgres://localhost/app 'DROP TABLE t'"
        )
    };
    let Database { protocol, to, user, name } = Database::parse(&place.to_string_lossy())?;
    let database_rule = |database: &str| judge.database_rule(to.endpoint(), database, evidence);
    let text = joined(&words[1..]);
    let message = load_rules(judge)?.statement(
        protocol,
        &to,
        user.as_deref(),
        &name,
        &text,
        &database_rule,
    )?;
    Ok(with_connection(judge, evidence, &to, message, Verdict::Allow))
}

/// The same for `SERVER/TOOL [ARGUMENTS]`.
pub fn tool_call(
    judge: &Judge,
    evidence: &dyn Evidence,
    words: &[OsString],
    is_destructive: bool,
) -> Result<(String, Judgement)> {
    let target = joined(&words[..1]);
    let names =
        target.rsplit_once('/').filter(|(server, tool)| !server.is_empty() && !tool.is_empty());
    let (server, tool) = names.with_context(|| format!("`{target}` is not SERVER/TOOL"))?;
    let arguments = match &words[1..] {
        [] => serde_json::Value::Null,
        json => serde_json::from_str(&joined(json)).context("the arguments are not JSON")?,
    };
    let hint = if is_destructive { ToolHint::Destructive } else { ToolHint::Ordinary };
    let call =
        reins_mcp::Call::new(&serde_json::json!({"name": tool, "arguments": arguments}), hint);
    let judgement = judge.judge_tool_call(server, &call, &load_rules(judge)?.for_tools(), evidence);
    Ok((target, judgement))
}

/// The stricter of the message's judgement and its connection's, if that is stricter than `lifted`.
fn with_connection(
    judge: &Judge,
    evidence: &dyn Evidence,
    to: &Destination,
    message: Message,
    lifted: Verdict,
) -> (String, Judgement) {
    let to = to.endpoint();
    let connection = judge.judge(&Action::Connect { to, peer: Peer::Outside }, evidence);
    if judge.policy().is_tunnelled(&to) {
        say(format!("{to} is tunnelled, so only the connection is judged"));
        return (message.target, connection);
    }
    let sent = judge.judge_message(to, &message, evidence);
    let stricter = if connection.verdict > lifted.max(sent.verdict) { connection } else { sent };
    (message.target, stricter)
}

fn load_rules(judge: &Judge) -> Result<RuleCheck> {
    let rules = RuleCheck::load(&judge.policy().settings.request_rules)?;
    for warning in rules.warnings() {
        say(warning);
    }
    Ok(rules)
}

fn joined(words: &[OsString]) -> String {
    words.join(" ".as_ref()).to_string_lossy().into_owned()
}

fn destination(server: &HostPort) -> Destination {
    match server.endpoint() {
        Endpoint::Inet { address, name, .. } => {
            Destination::Inet { address, name: name.map(str::to_owned) }
        }
        other => unreachable!("a host and port gave {other}"),
    }
}

struct Database {
    protocol: DatabaseProtocol,
    to: Destination,
    user: Option<String>,
    name: String,
}

impl Database {
    /// A URL, or the pattern of an `sql` rule with or without a scheme before it.
    fn parse(text: &str) -> Result<Self> {
        let (protocol, rest) = match text.split_once("://") {
            Some((scheme, rest)) => (scheme.parse().map_err(|cause: String| anyhow!(cause))?, rest),
            None => (guess_protocol(text), text),
        };
        let rest = rest.split('?').next().unwrap_or(rest);
        let (login, rest) =
            rest.rsplit_once('@').map_or((None, rest), |(login, rest)| (Some(login), rest));
        let user = login.and_then(|login| login.split(':').next()).map(str::to_owned);
        let unnamed = if protocol == DatabaseProtocol::Redis { "0" } else { "" };
        let (server, name) = rest.rsplit_once('/').unwrap_or((rest, unnamed));
        let to = match server.strip_prefix("unix:") {
            Some(path) => {
                Destination::Unix(resolve_existing(&std::path::absolute(Path::new(path))?))
            }
            None => {
                let mut host: HostPort = server.parse().map_err(|cause: String| anyhow!(cause))?;
                if !server.ends_with(&format!(":{}", host.port)) {
                    host.port = protocol.usual_port();
                }
                destination(&host)
            }
        };
        Ok(Self { protocol, to, user, name: name.to_owned() })
    }
}

/// A run tells the protocol by its bytes. Here there is only the address to go by.
fn guess_protocol(place: &str) -> DatabaseProtocol {
    let server = place.rsplit_once('/').map_or(place, |(server, _)| server);
    let is_usual = |protocol: &DatabaseProtocol| {
        server.contains(protocol.as_str())
            || server.ends_with(&format!(":{}", protocol.usual_port()))
    };
    [DatabaseProtocol::Mysql, DatabaseProtocol::Redis]
        .into_iter()
        .find(is_usual)
        .unwrap_or(DatabaseProtocol::Postgres)
}
