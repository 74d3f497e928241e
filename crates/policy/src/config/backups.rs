//! The names that editors and people give to a copy of a file.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use reins_model::canonical;

const SUFFIXES: [&str; 12] = [
    "~",
    ".bak",
    ".backup",
    ".save",
    ".orig",
    ".old",
    ".prev",
    ".copy",
    " copy",
    " (copy)",
    "_bak",
    ".dpkg-old",
];
/// vim's swap and undo files, whose names also start with a dot.
const HIDDEN_SUFFIXES: [&str; 4] = [".swp", ".swo", ".swn", ".un~"];

/// The file that `path` is a copy of, if its name says so.
pub fn original_of(path: &Path) -> Option<PathBuf> {
    let name = canonical::name(path).as_bytes();
    let without =
        |suffixes: &[&str]| suffixes.iter().find_map(|suffix| name.strip_suffix(suffix.as_bytes()));
    let original = if let [b'%', ..] = name {
        // vim keeps these in a folder of its own, under the whole path with `%` for `/`.
        let whole = without(&HIDDEN_SUFFIXES).or(without(&SUFFIXES)).unwrap_or(name);
        let slashes =
            Vec::from_iter(whole.iter().map(|&byte| if byte == b'%' { b'/' } else { byte }));
        return Some(OsStr::from_bytes(&slashes).into());
    } else if let [b'#', inner @ .., b'#'] = name {
        inner
    } else if let Some(hidden) = without(&HIDDEN_SUFFIXES) {
        // The dot is added only to a name that has none, but `..env.swp` is made too.
        if hidden.starts_with(b"..") { &hidden[1..] } else { hidden }
    } else {
        without(&SUFFIXES)?
    };
    if original.is_empty() {
        return None;
    }
    let original = path.with_file_name(OsStr::from_bytes(original));
    Some(original_of(&original).unwrap_or(original))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_editors_copy_leads_to_its_original() {
        for copy in [".env~", "#.env#", ".env.swp", "..env.un~", ".env.bak.old", "swap/%a%.env.swp"]
        {
            assert_eq!(original_of(&Path::new("/a").join(copy)), Some("/a/.env".into()), "{copy}");
        }
        assert_eq!(original_of("/a/.env".as_ref()), None);
    }
}
