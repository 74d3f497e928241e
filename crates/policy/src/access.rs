//! The parts of an action that are judged one by one. The strictest verdict among them stands.

use std::path::Path;

use reins_model::{Change, Endpoint, Grant, Intrusion, Kind, Peer, ToolCall};

use crate::command::Command;

#[derive(Clone, Copy)]
pub enum Access<'a> {
    Read(&'a Path),
    Write(&'a Path, Edit<'a>),
    /// Moving a folder whose contents could not be listed.
    MoveUnlisted(&'a Path),
    Exec(&'a Command<'a>),
    Connect(Endpoint<'a>, Peer),
    Send {
        to: Endpoint<'a>,
        content: &'a str,
        headers: &'a str,
    },
    Tool(ToolCall<'a>),
    /// The text that a tool is given.
    ToolInput(&'a str),
    /// What a container is given.
    Grant(&'a Grant),
    Listen(Endpoint<'a>),
    Intrude(Intrusion),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Edit<'a> {
    Change(Change<'a>),
    /// The name is removed or moved away.
    Remove,
    /// The file gains another name, through which it can be changed.
    LinkFrom,
    /// Another file is moved here.
    MoveHere {
        from: &'a Path,
        is_directory: bool,
        /// False if it is one of several files that the call moves.
        is_alone: bool,
    },
    /// Another file is linked here, and can still be changed through its old name.
    LinkHere,
}

impl Access<'_> {
    pub fn kind(&self) -> Option<Kind> {
        match self {
            Self::Read(_) => Some(Kind::Read),
            Self::Write(..) | Self::MoveUnlisted(_) => Some(Kind::Write),
            Self::Exec(_) => Some(Kind::Exec),
            Self::Connect(..) => Some(Kind::Connect),
            Self::Listen(_) => Some(Kind::Listen),
            Self::Grant(_) => Some(Kind::Container),
            Self::Tool(_) => Some(Kind::Tool),
            // Allowing a host or a tool does not allow all that could be sent to it.
            Self::Intrude(_) | Self::Send { .. } | Self::ToolInput(_) => None,
        }
    }
}

impl Edit<'_> {
    /// Whether the name could lead somewhere else afterwards, and all paths through it with it.
    pub fn may_redirect(self) -> bool {
        matches!(
            self,
            Self::Change(Change::CreateSymlink { .. })
                | Self::MoveHere { is_directory: false, .. }
                | Self::LinkHere
        )
    }
}
