//! The parts of a path that has no `.` in it, as those of actions do not.
//!
//! [`Path`]'s own methods take several times as long, and a trapped call needs dozens of them.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// Each name, without the root.
pub fn names(path: &Path) -> impl DoubleEndedIterator<Item = &OsStr> {
    let pieces = path.as_os_str().as_bytes().split(|&byte| byte == b'/');
    pieces.filter(|name| !name.is_empty()).map(OsStr::from_bytes)
}

/// The last name, which is empty for the root.
pub fn name(path: &Path) -> &OsStr {
    names(path).next_back().unwrap_or_default()
}

/// Like [`Path::parent`].
pub fn parent(path: &Path) -> Option<&Path> {
    let bytes = path.as_os_str().as_bytes();
    let end_of_name = bytes.iter().rposition(|&byte| byte != b'/')?;
    let slash = bytes[..end_of_name].iter().rposition(|&byte| byte == b'/');
    let length = slash.map_or(0, |slash| slash.max(1));
    Some(OsStr::from_bytes(&bytes[..length]).as_ref())
}

/// Like [`Path::ancestors`].
pub fn ancestors(path: &Path) -> impl Iterator<Item = &Path> {
    std::iter::successors(Some(path), |path| parent(path))
}

/// Like [`Path::starts_with`], where neither has a doubled slash.
pub fn is_within(path: &Path, folder: impl AsRef<Path>) -> bool {
    let folder = folder.as_ref().as_os_str().as_bytes();
    match path.as_os_str().as_bytes().strip_prefix(folder) {
        Some([] | [b'/', ..]) => true,
        Some(_) => folder.ends_with(b"/"),
        None => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_function_agrees_with_that_of_the_standard_library() {
        let paths = ["/", "/a", "/ab", "/a/b", "/a/b/.c", "/a/bc/d", "a", "a/b"].map(Path::new);
        assert_eq!(parent("/a/b/".as_ref()), Some("/a".as_ref()));
        for path in paths {
            assert!(names(path).eq(path.iter().filter(|name| *name != "/")), "{path:?}");
            assert_eq!(name(path), path.file_name().unwrap_or_default());
            assert!(ancestors(path).map(Path::as_os_str).eq(path.ancestors().map(Path::as_os_str)));
            for folder in paths {
                assert_eq!(
                    is_within(path, folder),
                    path.starts_with(folder),
                    "{path:?} {folder:?}"
                );
            }
        }
    }
}
