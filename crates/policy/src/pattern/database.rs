//! The databases of a server.

use reins_model::{Endpoint, Verdict, wildcard};

use super::{Anchors, DestinationPattern};

/// As a pattern and as a name: all the databases of a server.
pub const ALL: &str = "*";

/// `HOST:PORT/DATABASE` or `unix:PATH/DATABASE`.
#[derive(Clone, Debug)]
pub struct DatabasePattern {
    pub server: DestinationPattern,
    database: String,
}

impl DatabasePattern {
    pub fn parse(text: &str, anchors: &Anchors, verdict: Verdict) -> Result<Self, String> {
        let expected = "expected HOST:PORT/DATABASE or unix:PATH/DATABASE";
        if text.contains("://") {
            return Err(format!("{expected}, not a URL"));
        }
        let (server, database) = match text.trim().rsplit_once('/') {
            Some((server, database)) if !database.is_empty() => (server, database),
            _ => return Err(format!("{expected}; the database may be `*`")),
        };
        Ok(Self {
            server: DestinationPattern::parse(server, anchors, verdict)?,
            database: database.to_owned(),
        })
    }

    /// What concerns all databases is allowed only by a rule for all, but refused by a rule for any.
    pub fn matches(&self, to: &Endpoint<'_>, database: &str, verdict: Verdict) -> bool {
        let is_database = match database {
            ALL => self.database == ALL || verdict != Verdict::Allow,
            name => wildcard(&self.database, name),
        };
        is_database && self.server.matches(to)
    }
}
