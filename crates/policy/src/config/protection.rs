//! Self-protection: what no rule, answer or filter setting can open.

use std::path::Path;

use reins_model::{CONTROL_SOCKET, Change, Endpoint, Peer, canonical};

use super::path_map::PathMap;
use crate::access::{Access, Edit};
use crate::paths::resolve_existing;

#[derive(Clone, Copy)]
struct Protected {
    what: &'static str,
    is_readable: bool,
}

#[derive(Default)]
pub struct Protection(PathMap<Protected>);

impl Protection {
    /// Denies changes to `path`.
    pub fn add_read_only(&mut self, path: &Path, what: &'static str) {
        self.add(path, Protected { what, is_readable: true });
    }

    /// Denies reading and changing `path`.
    pub fn add_private(&mut self, path: &Path, what: &'static str) {
        self.add(path, Protected { what, is_readable: false });
    }

    /// Guards `path` as spelled and as resolved, so that the symlinks on the way count too.
    fn add(&mut self, path: &Path, protected: Protected) {
        self.0.insert(path, protected);
        self.0.insert(&resolve_existing(path), protected);
    }

    pub fn unreadable(&self) -> impl Iterator<Item = &Path> {
        let all = self.0.under(Path::new("/"));
        all.filter(|(_, protected)| !protected.is_readable).map(|(path, _)| path)
    }

    /// Which of reins's own things the access would reach.
    pub fn violation(&self, access: &Access<'_>) -> Option<&'static str> {
        let is_socket = |path: &Path| canonical::name(path) == CONTROL_SOCKET;
        match *access {
            Access::Connect(_, Peer::Reins) => Some("reins's dashboard or proxy"),
            Access::Connect(Endpoint::Unix(path), _) | Access::Write(path, _)
                if is_socket(path) =>
            {
                Some("a control socket of reins")
            }
            Access::Read(path) => {
                let protected = self.0.get(path)?;
                if protected.is_readable { None } else { Some(protected.what) }
            }
            Access::Write(path, edit) => {
                if let Some(protected) = self.0.get(path) {
                    return Some(protected.what);
                }
                if matches!(
                    edit,
                    Edit::Change(Change::CreateDirectory | Change::Access | Change::Attributes)
                ) {
                    return None;
                }
                // Any other edit of a folder moves or replaces what is under it.
                self.0.under(path).next().map(|(_, protected)| protected.what)
            }
            _ => None,
        }
    }
}
