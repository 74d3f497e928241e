//! The parts of an action that are judged one by one. The strictest verdict among them stands.

use std::path::Path;

use reins_model::{Action, Change, Endpoint, Evidence, Intrusion, Kind, Peer};

use crate::Policy;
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
            // Allowing a host does not allow all that could be sent to it.
            Self::Intrude(_) | Self::Send { .. } => None,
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

/// Calls `visit` for each access that `action` consists of.
pub fn split(
    policy: &Policy,
    action: &Action<'_>,
    evidence: &dyn Evidence,
    visit: &mut dyn FnMut(Access<'_>),
) {
    match *action {
        Action::Read { path } => visit(Access::Read(path)),
        Action::Write { path, change } => {
            visit(Access::Write(path, Edit::Change(change)));
            if change == Change::Access {
                visit(Access::Read(path));
            }
        }
        Action::Delete { path, .. } => visit(Access::Write(path, Edit::Remove)),
        Action::Rename { from, to, is_directory, exchange } => {
            let is_alone = !is_directory && !exchange;
            split_move(from, to, is_directory, is_alone, evidence, visit);
            if exchange {
                split_move(to, from, is_directory, is_alone, evidence, visit);
            }
        }
        Action::Link { from, to } => {
            visit(Access::Read(from));
            visit(Access::Write(from, Edit::LinkFrom));
            visit(Access::Write(to, Edit::LinkHere));
        }
        Action::Exec { program, named, argv, cwd } => {
            let original = policy.tools.original_of(program, argv, evidence);
            visit(Access::Exec(&Command::new(program, named, original, argv, cwd)));
        }
        Action::Connect { to, peer } => {
            if let Some(deferred) = policy.deferred_command(&to, peer, evidence) {
                visit(Access::Exec(&deferred.command()));
            }
            visit(Access::Connect(to, peer));
        }
        Action::Send { to, content, headers } => visit(Access::Send { to, content, headers }),
        Action::Listen { on } => visit(Access::Listen(on)),
        Action::Intrude { how, .. } => visit(Access::Intrude(how)),
    }
}

fn split_move(
    from: &Path,
    to: &Path,
    is_directory: bool,
    is_alone: bool,
    evidence: &dyn Evidence,
    visit: &mut dyn FnMut(Access<'_>),
) {
    let mut visit_ends = |from: &Path, to: &Path, is_directory| {
        visit(Access::Write(from, Edit::Remove));
        visit(Access::Write(to, Edit::MoveHere { from, is_directory, is_alone }));
        if !is_directory {
            visit(Access::Read(from));
        }
    };
    visit_ends(from, to, is_directory);
    if !is_directory {
        return;
    }
    let Some(entries) = evidence.beneath(from) else {
        visit(Access::MoveUnlisted(from));
        return;
    };
    // One end of an exchange may be a plain file, which also has nothing beneath it.
    if entries.is_empty() && evidence.size(from).is_some() {
        visit_ends(from, to, false);
    }
    for entry in entries {
        visit_ends(&from.join(&entry.path), &to.join(&entry.path), entry.is_directory);
    }
}
