//! The syntax of git's settings files. A difference from git's own parser could hide a setting
//! that runs a program, so a test compares the two.

use std::iter::Peekable;
use std::path::{Path, PathBuf};
use std::str::Chars;

use crate::files::read_regular;

/// One key and its value.
#[derive(Debug, PartialEq, Eq)]
pub struct Setting {
    /// `section.subsection.name`, in lower case but for a quoted subsection.
    pub key: String,
    /// `None` for a key with no `=`, which means true.
    pub value: Option<String>,
}

/// Every setting in order, or `None` where git would reject the file.
pub fn parse(text: &str) -> Option<Vec<Setting>> {
    let text = text.strip_prefix('\u{feff}').unwrap_or(text).replace("\r\n", "\n");
    let mut parser = Parser(text.chars().peekable());
    let mut prefix = String::new();
    let mut settings = Vec::new();
    while let Some(character) = parser.0.next() {
        match character {
            '#' | ';' => parser.skip_line(),
            '[' => prefix = parser.section()? + ".",
            _ if is_space(character) => {}
            _ if character.is_ascii_alphabetic() => {
                let name =
                    format!("{character}{}", parser.take_while(is_name)).to_ascii_lowercase();
                parser.take_while(|next| matches!(next, ' ' | '\t'));
                let value = match parser.next_in_line() {
                    None => None,
                    Some('=') => Some(parser.value()?),
                    Some(_) => return None,
                };
                settings.push(Setting { key: format!("{prefix}{name}"), value });
            }
            _ => return None,
        }
    }
    Some(settings)
}

/// The key and value of each remote's URL.
pub fn remote_urls(text: &[u8]) -> Vec<(String, Option<String>)> {
    let settings = parse(&String::from_utf8_lossy(text)).unwrap_or_default().into_iter();
    let is_url = |key: &str| key.starts_with("remote.") && key.ends_with(".url");
    settings.filter(|setting| is_url(&setting.key)).map(|url| (url.key, url.value)).collect()
}

/// The files that a settings file includes, under any condition and at any depth.
pub fn included_files(file: &Path, home: &Path) -> Vec<PathBuf> {
    const MAX_FILES: usize = 64;
    let mut files = vec![file.to_owned()];
    let mut visited = 0;
    while let Some(file) = files.get(visited).cloned()
        && visited < MAX_FILES
    {
        visited += 1;
        let text = reins_sys::file::read_small(&file, crate::files::MAX_FILE_SIZE as usize)
            .unwrap_or_default();
        for Setting { key, value } in parse(&String::from_utf8_lossy(&text)).unwrap_or_default() {
            let is_include =
                key == "include.path" || key.starts_with("includeif.") && key.ends_with(".path");
            let Some(value) = value.filter(|_| is_include) else { continue };
            files.push(
                value
                    .strip_prefix("~/")
                    .map_or_else(|| file.with_file_name(&value), |rest| home.join(rest)),
            );
        }
    }
    files.split_off(1)
}

/// The last value of a key, in lower case, in one settings file.
pub fn setting_in(file: &Path, key: &str) -> Option<String> {
    let settings = parse(&String::from_utf8_lossy(&read_regular(file)?))?;
    settings.into_iter().rfind(|setting| setting.key == key)?.value
}

fn is_space(character: char) -> bool {
    matches!(character, ' ' | '\t' | '\n' | '\r')
}

fn is_name(character: char) -> bool {
    character.is_ascii_alphanumeric() || character == '-'
}

struct Parser<'a>(Peekable<Chars<'a>>);

impl Parser<'_> {
    /// `None` at the end of the line, which it consumes.
    fn next_in_line(&mut self) -> Option<char> {
        self.0.next().filter(|character| *character != '\n')
    }

    fn skip_line(&mut self) {
        while self.next_in_line().is_some() {}
    }

    fn take_while(&mut self, is_wanted: impl Fn(char) -> bool) -> String {
        std::iter::from_fn(|| self.0.next_if(|character| is_wanted(*character))).collect()
    }

    /// What follows a `[`.
    fn section(&mut self) -> Option<String> {
        let mut section = self.take_while(|next| is_name(next) || next == '.').to_ascii_lowercase();
        let gap = self.take_while(|next| is_space(next) && next != '\n');
        match self.next_in_line()? {
            ']' if gap.is_empty() && !section.is_empty() => return Some(section),
            '"' if !gap.is_empty() => section.push('.'),
            _ => return None,
        }
        loop {
            match self.next_in_line()? {
                '"' => break,
                '\\' => section.push(self.next_in_line()?),
                other => section.push(other),
            }
        }
        if self.next_in_line()? == ']' { Some(section) } else { None }
    }

    /// What follows an `=`.
    fn value(&mut self) -> Option<String> {
        let mut value = String::new();
        // Unquoted white space counts only when something follows it.
        let mut spaces = String::new();
        let mut is_quoted = false;
        while let Some(character) = self.next_in_line() {
            if !is_quoted && is_space(character) {
                if !value.is_empty() {
                    spaces.push(character);
                }
                continue;
            }
            if !is_quoted && matches!(character, '#' | ';') {
                self.skip_line();
                break;
            }
            value.extend(spaces.drain(..));
            match character {
                '"' => is_quoted = !is_quoted,
                '\\' => match self.next_in_line() {
                    None => {}
                    Some('t') => value.push('\t'),
                    Some('b') => value.push('\u{8}'),
                    Some('n') => value.push('\n'),
                    Some(escaped @ ('\\' | '"')) => value.push(escaped),
                    Some(_) => return None,
                },
                other => value.push(other),
            }
        }
        if is_quoted { None } else { Some(value) }
    }
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    fn parse_with_git(text: &str) -> Option<Vec<Setting>> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, text).unwrap();
        let output = Command::new("git")
            .args(["config", "-lz", "--file"])
            .arg(file.path())
            .output()
            .unwrap();
        if !output.status.success() {
            return None;
        }
        let listing = String::from_utf8(output.stdout).unwrap();
        let settings = listing.split_terminator('\0').map(|entry| match entry.split_once('\n') {
            Some((key, value)) => Setting { key: key.into(), value: Some(value.into()) },
            None => Setting { key: entry.into(), value: None },
        });
        Some(settings.collect())
    }

    /// Before 2.45, git turned unquoted tabs inside a value into spaces.
    fn with_plain_spaces(mut settings: Vec<Setting>) -> Vec<Setting> {
        for value in settings.iter_mut().filter_map(|setting| setting.value.as_mut()) {
            *value = value.replace(['\t', '\r'], " ");
        }
        settings
    }

    #[test]
    fn random_files_parse_as_git_parses_them() {
        const COMMON: [&str; 8] = [
            "\n[core]",
            "\n[Remote \"a B\"]",
            "\n[a.B]",
            "\n\tPager = x",
            "\nk-1=",
            "\nbare",
            " y ",
            "\"q;\"",
        ];
        const ODD: [&str; 20] = [
            "\n",
            "\r\n",
            "\r",
            "\t",
            " ",
            "#",
            ";",
            "=",
            "\"",
            "\\",
            "\\\n",
            "\\n",
            "\\\"",
            "[",
            "]",
            "[x \"\\\"]\"]",
            "[ \"s\"]",
            "\u{b}",
            "\u{a0}",
            "\u{feff}",
        ];
        let mut seed = 0x9e37_79b9_u32;
        let mut random = |limit: usize| {
            seed = seed.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
            (seed >> 16) as usize % limit
        };
        let mut accepted = 0;
        for _ in 0..600 {
            let mut text = String::new();
            for _ in 0..=random(9) {
                text += if random(3) == 0 {
                    ODD[random(ODD.len())]
                } else {
                    COMMON[random(COMMON.len())]
                };
            }
            let expected = parse_with_git(&text).map(with_plain_spaces);
            accepted += usize::from(expected.is_some());
            assert_eq!(parse(&text).map(with_plain_spaces), expected, "{text:?}");
        }
        assert!(accepted > 100, "only {accepted} files were valid");
    }
}
