//! Self-protection: what no rule, answer or filter setting can open.

use std::path::Path;

use crate::access::{Access, Edit};
use crate::layout::resolve_existing;
use crate::path_map::PathMap;
use crate::{Change, Endpoint, Peer};

/// The name of every run's control socket, whichever state folder it is in.
pub const CONTROL_SOCKET: &str = "reins-control.sock";

#[derive(Clone, Copy)]
struct Control {
    what: &'static str,
    is_readable: bool,
}

#[derive(Default)]
pub struct Protection(PathMap<Control>);

impl Protection {
    /// Guards `path` as spelled and as resolved, so that the symlinks on the way count too.
    pub fn add(&mut self, path: &Path, what: &'static str, is_readable: bool) {
        for path in [path, &resolve_existing(path)] {
            self.0.insert(path, Control { what, is_readable });
        }
    }

    pub fn unreadable(&self) -> impl Iterator<Item = &Path> {
        self.0
            .under(Path::new("/"))
            .filter(|(_, control)| !control.is_readable)
            .map(|(path, _)| path)
    }

    /// Which of reins's own things the access would reach.
    pub fn breach(&self, access: &Access<'_>) -> Option<&'static str> {
        let is_socket = |path: &Path| path.file_name().is_some_and(|name| name == CONTROL_SOCKET);
        match *access {
            Access::Connect(_, Peer::Reins) => Some("reins's dashboard or proxy"),
            Access::Connect(Endpoint::Unix(path), _) | Access::Write(path, _)
                if is_socket(path) =>
            {
                Some("a control socket of reins")
            }
            Access::Read(path) => {
                self.0.get(path).filter(|control| !control.is_readable).map(|control| control.what)
            }
            Access::Write(path, edit) => {
                let moves_what_is_under = !matches!(
                    edit,
                    Edit::Change(Change::CreateDirectory | Change::Access | Change::Attributes)
                );
                let under = || {
                    self.0
                        .under(path)
                        .next()
                        .filter(|_| moves_what_is_under)
                        .map(|(_, control)| control)
                };
                self.0.get(path).or_else(under).map(|control| control.what)
            }
            _ => None,
        }
    }
}
