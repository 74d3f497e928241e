//! Refs, in files of their own and in `packed-refs`.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use walkdir::WalkDir;

use crate::files::read_regular;

/// Refs by name. A value is an object's id in hex, or `ref: NAME`.
pub type Table = BTreeMap<PathBuf, Vec<u8>>;

/// The ref whose log is the list of stashes.
pub const STASH: &str = "refs/stash";

/// Every ref of a git directory, `HEAD` included.
pub fn read_all(git_dir: &Path) -> Table {
    let mut values = read_packed(git_dir);
    let loose = WalkDir::new(git_dir.join("refs")).into_iter().flatten();
    for path in loose.map(walkdir::DirEntry::into_path).chain([git_dir.join("HEAD")]) {
        if let (Ok(name), Some(text)) = (path.strip_prefix(git_dir), read_regular(&path)) {
            values.insert(name.to_owned(), text.trim_ascii().to_vec());
        }
    }
    values
}

/// The refs in a git directory's `packed-refs`.
pub fn read_packed(git_dir: &Path) -> Table {
    parse_packed(&read_regular(&git_dir.join("packed-refs")).unwrap_or_default())
}

/// The commits that the latest fetch brought.
pub fn read_fetch_head(git_dir: &Path) -> Vec<Vec<u8>> {
    let text = read_regular(&git_dir.join("FETCH_HEAD")).unwrap_or_default();
    let lines = text.split(|&byte| byte == b'\n');
    lines.filter_map(|line| line.split(|&byte| byte == b'\t').next()).map(Vec::from).collect()
}

/// The refs in the text of a `packed-refs`.
pub fn parse_packed(text: &[u8]) -> Table {
    text.split(|&byte| byte == b'\n').filter_map(parse_packed_line).collect()
}

/// The text of a `packed-refs` without some of its refs.
pub fn without_refs(text: &[u8], names: &BTreeSet<PathBuf>) -> Vec<u8> {
    let mut kept = Vec::with_capacity(text.len());
    let mut is_dropped = false;
    for line in text.split_inclusive(|&byte| byte == b'\n') {
        // A line that starts with `^` belongs to the tag before it.
        if !line.starts_with(b"^") {
            is_dropped = parse_packed_line(line).is_some_and(|(name, _)| names.contains(&name));
        }
        if !is_dropped {
            kept.extend_from_slice(line);
        }
    }
    kept
}

/// The ref that a symbolic ref such as `HEAD` names. It never leads out of `refs`.
pub fn symbolic_target(text: &[u8]) -> Option<PathBuf> {
    ref_name(text.strip_prefix(b"ref:")?.trim_ascii())
}

/// A ref's value, if it is an object's id.
pub fn as_id(value: &[u8]) -> Option<&str> {
    let is_id = matches!(value.len(), 40 | 64) && value.iter().all(u8::is_ascii_hexdigit);
    str::from_utf8(value).ok().filter(|_| is_id)
}

/// Whether each linked worktree has its own ref of this name.
pub fn is_per_worktree(name: &Path) -> bool {
    let private = ["HEAD", "refs/bisect", "refs/worktree", "refs/rewritten"];
    private.iter().any(|start| name.starts_with(start))
}

fn parse_packed_line(line: &[u8]) -> Option<(PathBuf, Vec<u8>)> {
    let (value, name) = line.split_at(memchr::memchr(b' ', line)?);
    Some((ref_name(name.trim_ascii())?, value.to_vec()))
}

fn ref_name(name: &[u8]) -> Option<PathBuf> {
    let path = Path::new(OsStr::from_bytes(name));
    let is_plain = path.components().all(|part| matches!(part, Component::Normal(_)));
    if is_plain && name.starts_with(b"refs/") && !name.contains(&0) {
        Some(path.to_owned())
    } else {
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_packed_tag_goes_with_its_peeled_value() {
        let text = b"# pack-refs with: peeled\naa refs/heads/main\nbb refs/tags/v1\n^cc\ndd refs/tags/v2\n^ee\n";
        assert_eq!(parse_packed(text).len(), 3);
        assert_eq!(
            without_refs(text, &["refs/tags/v1".into()].into()),
            b"# pack-refs with: peeled\naa refs/heads/main\ndd refs/tags/v2\n^ee\n"
        );
    }

    #[test]
    fn a_symbolic_ref_cannot_lead_elsewhere() {
        assert_eq!(symbolic_target(b"ref: refs/heads/a\n"), Some("refs/heads/a".into()));
        assert_eq!(symbolic_target(b"ref: refs/../../secret\n"), None);
        assert_eq!(symbolic_target(b"ref: /etc/passwd\n"), None);
    }
}
