//! Path globs. A match also covers everything under it.

use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};
use std::sync::OnceLock;

use globset::{Glob, GlobBuilder, GlobMatcher};
use reins_model::Verdict;

use super::typos::HOME_SPELLINGS;
use crate::paths::resolve_existing;

/// What `~` and relative patterns start from.
#[derive(Clone, Debug)]
pub struct Anchors {
    pub home: PathBuf,
    /// The workspace, or the current directory where there is none.
    pub base: PathBuf,
}

impl Anchors {
    /// An absolute path without `.` or `..`.
    pub fn expand(&self, path: &Path) -> PathBuf {
        let in_home = HOME_SPELLINGS.iter().find_map(|home| path.strip_prefix(home).ok());
        let joined = in_home.map_or_else(|| self.base.join(path), |rest| self.home.join(rest));
        let mut expanded = PathBuf::new();
        for component in joined.components() {
            if component == Component::ParentDir {
                expanded.pop();
            } else {
                expanded.push(component);
            }
        }
        expanded
    }

    /// The shortest pattern that matches just `path`.
    pub fn pattern_for(&self, path: &Path) -> String {
        let escape = |path: &Path| {
            let pieces = path.as_os_str().as_bytes().utf8_chunks().map(|chunk| {
                // A bare `#` could be read as the start of a marker, such as `#program:`.
                globset::escape(chunk.valid()).replace('\\', r"\\").replace('#', "[#]")
                    + &"?".repeat(chunk.invalid().len())
            });
            let mut pattern: String = pieces.collect();
            // Bare, white space at the end would be taken for a typo.
            if let Some(last) = pattern.chars().next_back()
                && last.is_whitespace()
            {
                pattern.pop();
                pattern += &format!("{{{last}}}");
            }
            pattern
        };
        let below =
            |root: &Path| path.strip_prefix(root).ok().filter(|rest| rest.iter().next().is_some());
        let is_project = !self.home.starts_with(&self.base);
        match (below(&self.base), below(&self.home)) {
            (Some(rest), _) if is_project && is_plain_relative(&escape(rest)) => escape(rest),
            (_, Some(rest)) => format!("~/{}", escape(rest)),
            _ => escape(path),
        }
    }
}

fn is_plain_relative(pattern: &str) -> bool {
    !pattern.starts_with(['~', '$']) && super::typos::check_path(pattern).is_ok()
}

#[derive(Clone, Debug)]
pub struct PathPattern {
    /// The part before the first wildcard: as written, and with its symlinks resolved.
    roots: Vec<PathBuf>,
    /// Each way to read what follows. They are compiled when a path first gets past the roots, to
    /// keep start-up short.
    rest: Vec<(Glob, OnceLock<GlobMatcher>)>,
}

impl PathPattern {
    /// The pattern of an `allow` rule follows no symlink inside the workspace: a run may have planted it.
    pub fn parse(text: &str, anchors: &Anchors, verdict: Verdict) -> Result<Self, String> {
        // The braces of this spelling are no wildcard.
        let text = &text
            .strip_prefix("${HOME}")
            .map_or_else(|| text.to_owned(), |rest| format!("~{rest}"));
        let wild = text.find(['*', '?', '[', '{', '\\']);
        let split =
            wild.map_or(text.len(), |at| text[..at].rfind('/').map_or(0, |slash| slash + 1));
        let (literal, rest) = text.split_at(split);
        let root = anchors.expand(Path::new(literal));
        let mut roots = vec![root.clone()];
        if verdict != Verdict::Allow || !root.starts_with(&anchors.base) {
            roots.push(resolve_existing(&root));
            roots.dedup();
        }
        let rest = rest.trim_end_matches('/');
        if matches!(rest, "" | "**") {
            return Ok(Self { roots, rest: Vec::new() });
        }
        let rest = rest.strip_suffix("/**").unwrap_or(rest);
        let mut globs = vec![glob(rest).map_err(|error| error.kind().to_string())?];
        // Web frameworks name folders `[id]`. Guarding too much is safe, and allowing it is not.
        if verdict != Verdict::Allow && rest.contains('[') && !rest.contains("[*]") {
            globs.extend(glob(&rest.replace('[', r"\[").replace(']', r"\]")));
        }
        Ok(Self { roots, rest: globs.into_iter().map(|glob| (glob, OnceLock::new())).collect() })
    }

    pub fn matches(&self, path: &Path) -> bool {
        let mut below_roots = self.roots.iter().filter_map(|root| path.strip_prefix(root).ok());
        below_roots.any(|below| self.is_literal() || self.rest_matches(below))
    }

    fn rest_matches(&self, below: &Path) -> bool {
        self.rest.iter().any(|(glob, matcher)| {
            let matcher = matcher.get_or_init(|| glob.compile_matcher());
            below.ancestors().any(|part| !part.as_os_str().is_empty() && matcher.is_match(part))
        })
    }

    /// The folders that every match lies in.
    pub fn roots(&self) -> &[PathBuf] {
        &self.roots
    }

    /// Whether it matches its roots and all that is under them.
    pub fn is_literal(&self) -> bool {
        self.rest.is_empty()
    }
}

fn glob(text: &str) -> Result<Glob, globset::Error> {
    GlobBuilder::new(text).literal_separator(true).backslash_escape(true).build()
}

#[cfg(test)]
mod tests {
    use std::ffi::OsStr;

    use super::*;

    fn anchors() -> Anchors {
        Anchors { home: "/h".into(), base: "/h/w[1]".into() }
    }

    #[test]
    fn globs() {
        for (pattern, path, expected) in [
            ("~/notes/**", "/h/notes/a/b", true),
            ("~/notes", "/h/notes2", false),
            ("$HOME/notes/**", "/h/notes/a", true),
            ("${HOME}/notes/*", "/h/notes/a", true),
            ("src/*.rs", "/h/w[1]/src/a.rs", true),
            ("src/*.rs", "/h/w[1]/src/x/a.rs", false),
            ("**/data", "/h/w[1]/a/data/b", true),
            ("*/data/**", "/h/w[1]/a/data", true),
            ("../other", "/h/other/x", true),
            ("*", "/h/w[1]", false),
            ("app/[id]/page.tsx", "/h/w[1]/app/[id]/page.tsx", true),
            ("app/[id]/page.tsx", "/h/w[1]/app/i/page.tsx", true),
        ] {
            let parsed = PathPattern::parse(pattern, &anchors(), Verdict::Deny).unwrap();
            assert_eq!(parsed.matches(Path::new(path)), expected, "{pattern} on {path}");
        }
    }

    #[test]
    fn a_suggested_pattern_matches_its_path_and_no_sibling() {
        for name in [
            &b"a*b"[..],
            b"{x}",
            b"back\\slash",
            b"\xff\xfe",
            b"~",
            b"a\nb",
            b"$HOME",
            b" a ",
            b"'a'",
        ] {
            let path = anchors().base.join(OsStr::from_bytes(name));
            let parsed =
                PathPattern::parse(&anchors().pattern_for(&path), &anchors(), Verdict::Allow)
                    .unwrap();
            assert!(parsed.matches(&path), "{path:?}");
            assert_eq!(super::super::typos::check_path(&anchors().pattern_for(&path)), Ok(()));
            assert!(!parsed.matches(&anchors().base.join("axb")), "{path:?}");
        }
    }
}
