//! The kinds of record, which a log stores as the text of `action`.

/// What a record is about. docs/log.md explains each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum RecordKind {
    Start,
    End,
    /// A signature over the log so far. It is no point that undo can go back to.
    Checkpoint,
    /// A prompt began, or a checkpoint was made by hand.
    Prompt,
    Read,
    Write,
    Delete,
    Rename,
    Link,
    Exec,
    Connect,
    Listen,
    Dns,
    Request,
    /// A call to a tool of an MCP server.
    Tool,
    /// A request to a container engine.
    Container,
    /// The hash of a closed file, where writes are trapped.
    Version,
    /// The effect of an earlier record failed.
    Failed,
    Commit,
    /// The disk guard stopped a writer.
    Fill,
    /// A set-id program ran without its privileges.
    SetId,
    /// The length and hash of the journal when the run ended.
    History,
    /// The user's policy was edited during the run.
    Policy,
    /// A masked secret or an ssh key was used for a host.
    Credential,
    /// One of the model's commands ended.
    Exit,
    /// Something that undo cannot reach was let through, such as a push.
    Effect,
    /// A program in the run asked for an undo.
    Undo,
    /// One process signalled, inspected or adjusted another outside the run.
    Signal,
    Inspect,
    Adjust,
    /// Any other action, such as a system call that is always refused.
    Other,
}

const NAMES: [(RecordKind, &str); 30] = [
    (RecordKind::Start, "start"),
    (RecordKind::End, "end"),
    (RecordKind::Checkpoint, "checkpoint"),
    (RecordKind::Prompt, "prompt"),
    (RecordKind::Read, "read"),
    (RecordKind::Write, "write"),
    (RecordKind::Delete, "delete"),
    (RecordKind::Rename, "rename"),
    (RecordKind::Link, "link"),
    (RecordKind::Exec, "exec"),
    (RecordKind::Connect, "connect"),
    (RecordKind::Listen, "listen"),
    (RecordKind::Dns, "dns"),
    (RecordKind::Request, "request"),
    (RecordKind::Tool, "tool"),
    (RecordKind::Container, "container"),
    (RecordKind::Version, "version"),
    (RecordKind::Failed, "failed"),
    (RecordKind::Commit, "commit"),
    (RecordKind::Fill, "fill"),
    (RecordKind::SetId, "set-id"),
    (RecordKind::History, "history"),
    (RecordKind::Policy, "policy"),
    (RecordKind::Credential, "credential"),
    (RecordKind::Exit, "exit"),
    (RecordKind::Effect, "effect"),
    (RecordKind::Undo, "undo"),
    (RecordKind::Signal, "signal"),
    (RecordKind::Inspect, "inspect"),
    (RecordKind::Adjust, "adjust"),
];

impl RecordKind {
    /// The `action` of each kind.
    pub fn names() -> impl Iterator<Item = &'static str> {
        NAMES.into_iter().map(|(_, name)| name)
    }

    /// The kind of a record or a question whose `action` is this.
    pub fn of_action(action: &str) -> Self {
        NAMES.iter().find(|(_, name)| *name == action).map_or(Self::Other, |(kind, _)| *kind)
    }

    /// The `action` of such a record.
    pub fn as_str(self) -> &'static str {
        NAMES.iter().find(|(kind, _)| *kind == self).map_or("other", |(_, name)| name)
    }
}
