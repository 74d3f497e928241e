//! Tries a request or a statement against the rules, as a run would, with no connection.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use crate::authorizer::{Message, Ruling};
use crate::database::DatabaseProtocol;
use crate::database::judge::Judge;
use crate::database::ownership::{Ledger, Location};
use crate::database::scripts::Scripts;
use crate::database::sql::{Dialect, Sql};
use crate::destination::Destination;
use crate::proxy::redis::commands::Command;
use crate::proxy::redis::resp::split_inline;
use crate::rego::Rules;
use crate::tool_rules::ToolRules;

/// Request rules, loaded to be tried out.
pub struct RuleCheck(Option<Arc<Rules>>);

impl RuleCheck {
    /// Loads files of Rego.
    pub fn load(files: &[PathBuf]) -> io::Result<Self> {
        Ok(Self(Rules::load(files)?.map(Arc::new)))
    }

    /// Mistakes in the rules, each with its file and line.
    pub fn warnings(&self) -> &[String] {
        self.0.as_ref().map_or(&[], |rules| &rules.warnings)
    }

    /// The same rules, for tool calls.
    pub fn for_tools(&self) -> ToolRules {
        ToolRules(self.0.clone())
    }

    /// An HTTP request as the proxy would put it to its authorizer. Each header is `NAME: VALUE`.
    pub fn request(
        &self,
        to: &Destination,
        method: &str,
        url: &str,
        headers: &[String],
        body: &[u8],
    ) -> io::Result<Message> {
        let mut request = hyper::Request::builder()
            .method(method)
            .uri(crate::http::escape_target(url.as_bytes()));
        for header in headers {
            let (name, value) =
                header.split_once(':').ok_or_else(|| invalid("a header is NAME: VALUE"))?;
            request = request.header(name.trim(), value.trim());
        }
        let (head, ()) = request.body(()).map_err(io::Error::other)?.into_parts();
        let mut message = crate::http::message_for(&head, body);
        if let Some(rules) = &self.0 {
            message.ruling = crate::http::rule_on(rules, to, &head, body).map_err(invalid)?;
        }
        Ok(message)
    }

    /// The same for SQL or a Redis command, if all that it names is the
    /// user's. `database_rule` gives the `sql` rule for a database.
    pub fn statement(
        &self,
        protocol: DatabaseProtocol,
        to: &Destination,
        user: Option<&str>,
        database: &str,
        text: &str,
        database_rule: &dyn Fn(&str) -> Option<Ruling>,
    ) -> io::Result<Message> {
        let judge = Judge { rules: self.0.as_deref(), database_rule, protocol, to, user };
        let (dialect, schema) = match protocol {
            DatabaseProtocol::Postgres => (Dialect::Postgres, Some("public".into())),
            DatabaseProtocol::Mysql => (Dialect::Mysql, None),
            DatabaseProtocol::Redis => {
                let words = split_inline(text.as_bytes())
                    .ok_or_else(|| invalid("a quote is not closed"))?;
                let command =
                    Command::new(&words).ok_or_else(|| invalid("the command is empty"))?;
                let finding = command.judge(
                    &judge,
                    database,
                    !command.keys_deleted(&Scripts::default()).is_empty(),
                );
                return Ok(finding.into_message(to, &command.shown(), command.text()));
            }
        };
        let ledger = Ledger::new(Location { database: database.into(), schema }, Arc::default());
        let (finding, _plan) = judge.sql(&Sql::read(text.as_bytes(), dialect), &ledger);
        Ok(finding.into_message(to, text, text.to_owned()))
    }
}

fn invalid(why: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidInput, why)
}
