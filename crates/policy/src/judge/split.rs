//! Splits an action into the accesses that are judged one by one.

use std::path::Path;

use reins_model::{Action, Change, Evidence};

use crate::Policy;
use crate::access::{Access, Edit};
use crate::command::Command;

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
        Action::Tool(call) => {
            visit(Access::ToolInput(call.content));
            visit(Access::Tool(call));
        }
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
