//! A ref's log: one line for each value that it has been given.

/// How the messages of moves that drop no commit begin.
const ADDING: [&str; 8] = [
    "commit:",
    "commit (merge):",
    "commit (cherry-pick):",
    "cherry-pick:",
    "revert:",
    "am:",
    "merge ",
    "pull:",
];

/// `OLD NEW WHO WHEN\tMESSAGE`.
#[derive(Clone)]
pub struct Line {
    /// The value before, in hex.
    pub old: Vec<u8>,
    /// The value after, in hex.
    pub new: Vec<u8>,
    rest: Vec<u8>,
}

impl Line {
    /// A line by reins, at a time in seconds since 1970.
    pub fn by_reins(old: Vec<u8>, new: Vec<u8>, time: i64, message: &str) -> Self {
        Self { old, new, rest: format!("reins <reins@localhost> {time} +0000\t{message}").into() }
    }

    /// Whether the message shows that the old value is an ancestor of the new one.
    pub fn drops_no_commit(&self) -> bool {
        let begins_with = |start: &&str| self.message().starts_with(start.as_bytes());
        self.old == self.new || ADDING.iter().any(begins_with)
    }

    /// Whether a push moved this remote-tracking ref.
    pub fn is_push(&self) -> bool {
        self.message() == b"update by push"
    }

    /// Git rewrites `old` when an earlier entry is dropped, so that is not compared.
    pub fn is_same_entry(&self, other: &Self) -> bool {
        self.new == other.new && self.rest == other.rest
    }

    /// Whether a log has this entry.
    pub fn is_in(&self, lines: &[Self]) -> bool {
        lines.iter().any(|other| other.is_same_entry(self))
    }

    fn message(&self) -> &[u8] {
        self.rest.splitn(2, |&byte| byte == b'\t').nth(1).unwrap_or_default()
    }
}

/// The lines of a log, oldest first.
pub fn parse(text: &[u8]) -> Vec<Line> {
    let parse_line = |line: &[u8]| {
        let mut fields = line.splitn(3, |&byte| byte == b' ').map(<[u8]>::to_vec);
        Some(Line { old: fields.next()?, new: fields.next()?, rest: fields.next()? })
    };
    text.split(|&byte| byte == b'\n').filter_map(parse_line).collect()
}

/// The text of a log.
pub fn format(lines: &[Line]) -> Vec<u8> {
    let fields =
        lines.iter().flat_map(|line| [&line.old[..], b" ", &line.new, b" ", &line.rest, b"\n"]);
    fields.flatten().copied().collect()
}

/// `log` with the entries that `other` has after the last one that both have.
pub fn merged(log: &[u8], other: &[u8]) -> Vec<u8> {
    let (own, others) = (parse(log), parse(other));
    let shared = others.iter().rposition(|line| line.is_in(&own));
    [log, &format(&others[shared.map_or(others.len(), |last| last + 1)..])].concat()
}
