//! What Redis commands do to data.

use serde_json::json;

use crate::database::judge::{Finding, Judge, Risk};
use crate::database::ownership::ALL_DATABASES;
use crate::database::scripts::{DELETING_ALL, DELETING_FIRST, Deleted, Scripts, deleted_by};

/// How much of a command goes into its record.
const MAX_SHOWN_KEYS: usize = 8;
const MAX_SHOWN_LENGTH: usize = 200;

/// Commands that harm the whole server: a verb, any subcommand, and what it does.
const SERVER_HARMS: [(&str, &str, &str); 12] = [
    ("FLUSHALL", "", "empties every database"),
    ("SWAPDB", "", "replaces a database"),
    ("SHUTDOWN", "", "stops the server"),
    ("REPLICAOF", "", "can replace all data"),
    ("SLAVEOF", "", "can replace all data"),
    ("DEBUG", "RELOAD", "can replace all data"),
    ("DEBUG", "SEGFAULT", "stops the server"),
    ("FUNCTION", "FLUSH", "removes every function"),
    ("CLUSTER", "RESET", "takes the server out of its cluster"),
    ("CLUSTER", "FLUSHSLOT", "empties a slot"),
    ("ACL", "DELUSER", "removes a user"),
    ("MODULE", "LOAD", "runs code on the server"),
];
/// Settings that make the server write other files, or evict keys.
const HARMFUL_SETTINGS: [&str; 4] = ["dir", "dbfilename", "appendfilename", "maxmemory"];
/// Commands that make their first key if it is missing.
const CREATING: &[&str] = &[
    "SET",
    "SETEX",
    "PSETEX",
    "SETNX",
    "GETSET",
    "APPEND",
    "SETRANGE",
    "SETBIT",
    "INCR",
    "INCRBY",
    "INCRBYFLOAT",
    "DECR",
    "DECRBY",
    "HSET",
    "HSETNX",
    "HMSET",
    "HINCRBY",
    "HINCRBYFLOAT",
    "LPUSH",
    "RPUSH",
    "SADD",
    "ZADD",
    "ZINCRBY",
    "XADD",
    "PFADD",
    "GEOADD",
    "RESTORE",
    "JSON.SET",
    "SUNIONSTORE",
    "SINTERSTORE",
    "SDIFFSTORE",
    "ZUNIONSTORE",
    "ZINTERSTORE",
    "ZDIFFSTORE",
];
/// Commands whose first argument is no key. A few of those arguments are passwords.
const KEYLESS: &[&str] = &[
    "AUTH",
    "HELLO",
    "PING",
    "ECHO",
    "SELECT",
    "INFO",
    "KEYS",
    "SCAN",
    "CONFIG",
    "CLIENT",
    "ACL",
    "COMMAND",
    "CLUSTER",
    "DEBUG",
    "SCRIPT",
    "FUNCTION",
    "MODULE",
    "MEMORY",
    "OBJECT",
    "MIGRATE",
    "FLUSHALL",
    "FLUSHDB",
    "SWAPDB",
    "SHUTDOWN",
    "REPLICAOF",
    "SLAVEOF",
    "PUBLISH",
    "SUBSCRIBE",
    "PSUBSCRIBE",
    "UNSUBSCRIBE",
    "PUNSUBSCRIBE",
    "XREAD",
    "XREADGROUP",
    "XGROUP",
    "XINFO",
    "WAIT",
];
const DROPS_DOCUMENTS: &str = "deletes every document of the index";
const SCRIPTS: [&str; 6] = ["EVAL", "EVALSHA", "EVAL_RO", "EVALSHA_RO", "FCALL", "FCALL_RO"];

pub struct Command<'a> {
    /// In upper case.
    pub verb: String,
    pub arguments: &'a [Vec<u8>],
}

impl<'a> Command<'a> {
    pub fn new(words: &'a [Vec<u8>]) -> Option<Self> {
        let (verb, arguments) = words.split_first()?;
        Some(Self { verb: String::from_utf8_lossy(verb).to_ascii_uppercase(), arguments })
    }

    pub fn has_subcommand(&self, name: &str) -> bool {
        self.arguments.first().is_some_and(|first| first.eq_ignore_ascii_case(name.as_bytes()))
    }

    /// Which argument is the password, if it is a login.
    pub fn password_index(&self) -> Option<usize> {
        let count = self.arguments.len();
        if self.verb == "AUTH" {
            return matches!(count, 1 | 2).then(|| count - 1);
        }
        // After the version come `AUTH user password` and `SETNAME name`, in any order.
        let is = |index: usize, word: &str| {
            self.arguments.get(index).is_some_and(|each| each.eq_ignore_ascii_case(word.as_bytes()))
        };
        let start = if is(1, "SETNAME") { 3 } else { 1 };
        (self.verb == "HELLO" && is(start, "AUTH") && start + 2 < count).then_some(start + 2)
    }

    fn has_option(&self, names: &[&str]) -> bool {
        let mut options = self.arguments.iter().skip(1);
        options.any(|option| names.iter().any(|name| option.eq_ignore_ascii_case(name.as_bytes())))
    }

    /// The script that it runs or loads.
    pub fn script(&self) -> Option<&'a [u8]> {
        match (self.verb.as_str(), self.arguments) {
            ("EVAL", [script, ..]) => Some(script),
            ("SCRIPT" | "FUNCTION", [.., script]) if self.has_subcommand("LOAD") => Some(script),
            _ => None,
        }
    }

    /// The keys that it may delete, now or by an expiry.
    pub fn keys_deleted(&self, scripts: &Scripts) -> Vec<Vec<u8>> {
        let deleted = match (self.verb.as_str(), self.arguments) {
            ("EVAL", [script, ..]) => deleted_by(script),
            ("EVALSHA", [hash, ..]) => scripts.deleted_by_hash(hash),
            ("FCALL", _) => vec![Deleted::AnyKey],
            ("GETEX", _) if self.has_option(&["EX", "PX", "EXAT", "PXAT"]) => vec![Deleted::AnyKey],
            ("JSON.DEL" | "JSON.FORGET", [_, path @ ..])
                if path.iter().all(|path| path == b"$" || path == b".") =>
            {
                vec![Deleted::AnyKey]
            }
            (verb, _) if DELETING_ALL.contains(&verb) || DELETING_FIRST.contains(&verb) => {
                vec![Deleted::AnyKey]
            }
            _ => return Vec::new(),
        };
        let given = self.keys();
        // A script's arguments follow its text, its count of keys and those keys.
        let arguments = self.arguments.get(2 + given.len()..).unwrap_or_default();
        let mut keys = Vec::new();
        if deleted.contains(&Deleted::AnyKey) {
            keys.extend(given.iter().map(|key| key.to_vec()));
        }
        for each in deleted {
            keys.extend(match each {
                Deleted::Key(index) => given.get(index).map(|key| key.to_vec()),
                Deleted::Argument(index) => arguments.get(index).cloned(),
                Deleted::Literal(key) => Some(key.into_bytes()),
                Deleted::AnyKey => None,
            });
        }
        keys
    }

    /// All the keys of the common commands, and the first key of the rest.
    pub fn keys(&self) -> Vec<&'a [u8]> {
        let all = self.arguments.iter().map(Vec::as_slice);
        match self.verb.as_str() {
            "DEL" | "UNLINK" | "EXISTS" | "MGET" | "TOUCH" | "WATCH" => all.collect(),
            "MSET" | "MSETNX" => all.step_by(2).collect(),
            "RENAME" | "RENAMENX" | "COPY" | "LMOVE" | "SMOVE" | "RPOPLPUSH" => {
                all.take(2).collect()
            }
            verb if SCRIPTS.contains(&verb) => {
                let count = self.arguments.get(1).and_then(|count| super::resp::number(count));
                all.skip(2).take(count.unwrap_or(0).max(0) as usize).collect()
            }
            verb if KEYLESS.contains(&verb) => Vec::new(),
            _ => all.take(1).collect(),
        }
    }

    /// The keys that it makes if they are missing.
    pub fn keys_created(&self) -> Vec<&'a [u8]> {
        match self.verb.as_str() {
            "MSET" | "MSETNX" | "EVAL" | "EVALSHA" | "FCALL" => self.keys(),
            "RENAME" | "RENAMENX" | "COPY" | "LMOVE" | "SMOVE" | "RPOPLPUSH" => {
                self.keys().into_iter().skip(1).collect()
            }
            verb if CREATING.contains(&verb) => self.keys(),
            _ => Vec::new(),
        }
    }

    /// The verb and keys. Values stay out of the log.
    pub fn shown(&self) -> String {
        let mut words = self.keys();
        if matches!(self.verb.as_str(), "SELECT" | "CONFIG" | "CLIENT" | "KEYS" | "DEBUG" | "ACL") {
            words.extend(self.arguments.first().map(Vec::as_slice));
        }
        let mut shown: String = self.verb.chars().take(MAX_SHOWN_LENGTH).collect();
        for word in words.iter().take(MAX_SHOWN_KEYS) {
            shown.push(' ');
            shown += &String::from_utf8_lossy(&word[..word.len().min(MAX_SHOWN_LENGTH)]);
        }
        if words.len() > MAX_SHOWN_KEYS {
            shown += &format!(" and {} more", words.len() - MAX_SHOWN_KEYS);
        }
        shown
    }

    /// What is searched for secrets. A login is where the server's password belongs.
    pub fn text(&self) -> String {
        if matches!(self.verb.as_str(), "AUTH" | "HELLO") {
            return String::new();
        }
        String::from_utf8_lossy(&self.arguments.join(&b' ')).into_owned()
    }

    /// `deletes_users_key` is whether any key that it deletes may be one that the run did not make.
    pub fn judge(&self, judge: &Judge<'_>, database: &str, deletes_users_key: bool) -> Finding {
        let mut risks = Vec::from_iter(self.risk(database));
        if deletes_users_key {
            let does = if self.verb.starts_with("DEL") || self.verb == "UNLINK" {
                "removes"
            } else {
                "may remove"
            };
            let text = format!("{} {does} a key that the run did not make", self.verb);
            risks.push(Risk { database: database.into(), text });
        }
        let fields = || {
            let keys: Vec<_> = self.keys().into_iter().map(String::from_utf8_lossy).collect();
            let arguments: Vec<_> =
                self.arguments.iter().map(|each| String::from_utf8_lossy(each)).collect();
            json!({
                "verb": self.verb,
                "keys": keys,
                "arguments": arguments,
                "unbounded": matches!(self.verb.as_str(), "FLUSHALL" | "FLUSHDB"),
            })
        };
        let mut finding = Finding::default();
        judge.add(&mut finding, database, fields, risks);
        finding
    }

    fn risk(&self, database: &str) -> Option<Risk> {
        let risk = |database: &str, what: &str| {
            Some(Risk { database: database.into(), text: format!("{} {what}", self.verb) })
        };
        for (verb, subcommand, what) in SERVER_HARMS {
            if self.verb == verb && (subcommand.is_empty() || self.has_subcommand(subcommand)) {
                return risk(ALL_DATABASES, what);
            }
        }
        let script = match (self.verb.as_str(), self.arguments) {
            ("FLUSHDB", _) => return risk(database, "empties the database"),
            ("CONFIG", [_, settings @ ..]) if self.has_subcommand("SET") => {
                let mut names = settings.iter().step_by(2).map(|name| name.to_ascii_lowercase());
                if !names.any(|name| HARMFUL_SETTINGS.iter().any(|known| known.as_bytes() == name))
                {
                    return None;
                }
                return risk(ALL_DATABASES, "changes where data is saved, or how much is kept");
            }
            ("FT.DROPINDEX", _) if self.has_option(&["DD"]) => {
                return risk(database, DROPS_DOCUMENTS);
            }
            ("FT.DROP", _) if !self.has_option(&["KEEPDOCS"]) => {
                return risk(database, DROPS_DOCUMENTS);
            }
            ("MIGRATE", _) if !self.has_option(&["COPY"]) => {
                return risk(database, "moves keys off the server");
            }
            _ => self.script()?,
        };
        let script = String::from_utf8_lossy(script).to_ascii_lowercase().replace('"', "'");
        let calls = |verbs: &[&str]| verbs.iter().any(|verb| script.contains(&format!("'{verb}'")));
        if calls(&["flushall", "swapdb"]) {
            risk(ALL_DATABASES, "has a script that empties every database")
        } else if calls(&["flushdb"]) || calls(&["keys", "scan"]) && calls(&["del", "unlink"]) {
            risk(database, "has a script that deletes keys wholesale")
        } else {
            None
        }
    }
}
