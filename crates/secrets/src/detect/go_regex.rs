//! Translates Go's regex syntax, in which gitleaks's rules are written, into that of `regex`.

use regex_syntax::ParserBuilder;
use regex_syntax::hir::{Class, Hir, HirKind};

/// Roughly in states. Anything within this compiles within the scanner's size limit.
const MAX_SIZE: usize = 1 << 20;

/// Fails if the result would not compile. Compiling itself is slow, and is left until it is needed.
pub fn translate(go: &str) -> Result<String, String> {
    let mut translator = Translator { rest: go, out: String::new() };
    translator.pattern();
    let source = translator.out;
    let parse = |unicode| {
        ParserBuilder::new()
            .unicode(unicode)
            .utf8(false)
            .build()
            .parse(&source)
            .map_err(|error| error.to_string())
    };
    let parsed = parse(false).or_else(|_| parse(true));
    let parsed =
        parsed.map_err(|error| error.rsplit("error: ").next().unwrap_or_default().to_owned())?;
    if size(&parsed) > MAX_SIZE {
        return Err("the regex is too large".into());
    }
    Ok(source)
}

fn size(hir: &Hir) -> usize {
    match hir.kind() {
        HirKind::Literal(literal) => literal.0.len(),
        HirKind::Class(Class::Unicode(class)) => class.ranges().len(),
        HirKind::Repetition(repeated) => {
            let count = repeated.max.unwrap_or(repeated.min).max(1);
            size(&repeated.sub).saturating_mul(count as usize)
        }
        other => other.subs().iter().map(size).fold(1, usize::saturating_add),
    }
}

struct Translator<'a> {
    rest: &'a str,
    out: String,
}

#[derive(PartialEq)]
enum Item {
    Character,
    /// Such as `\d`, which cannot start a range.
    Class,
}

impl<'a> Translator<'a> {
    fn pattern(&mut self) {
        while let Some(character) = self.next() {
            match character {
                '\\' if self.eat("Q") => {
                    let quoted = self.until("\\E");
                    self.out += &regex_syntax::escape(quoted);
                }
                '\\' if self.eat("C") => self.out += "(?s-u:.)",
                '\\' => _ = self.escape(),
                '[' => self.class(),
                // Go lets two groups share a name, and only their numbers matter here.
                '(' if self.eat("?P<") || self.eat("?<") => {
                    self.until(">");
                    self.out.push('(');
                }
                '{' if !starts_with_count(self.rest) => self.out += "\\{",
                other => self.out.push(other),
            }
        }
    }

    /// In Go, `[`, `&&`, `~~` and `--` mean nothing special inside a class.
    fn class(&mut self) {
        self.out.push('[');
        if self.eat("^") {
            self.out.push('^');
        }
        // A `]` that comes first is a member.
        while !self.rest.is_empty() {
            let item = self.class_item();
            if item == Item::Character && !self.rest.starts_with("-]") && self.eat("-") {
                self.out.push('-');
                self.class_item();
            }
            if self.eat("]") {
                return self.out.push(']');
            }
        }
    }

    fn class_item(&mut self) -> Item {
        if self.rest.contains(":]") && self.eat("[:") {
            let name = self.until(":]");
            self.out += &format!("[:{name}:]");
            return Item::Class;
        }
        match self.next() {
            Some('\\') => return self.escape(),
            Some(character) => self.literal(character),
            None => {}
        }
        Item::Character
    }

    /// What follows a backslash.
    fn escape(&mut self) -> Item {
        let digits =
            self.rest.bytes().take(3).take_while(|byte| matches!(byte, b'0'..=b'7')).count();
        // A single digit would be a back reference, which neither has.
        if (digits > 1 || self.rest.starts_with('0'))
            && let Ok(code) = u32::from_str_radix(&self.rest[..digits], 8)
        {
            self.rest = &self.rest[digits..];
            self.out += &format!("\\x{{{code:x}}}");
            return Item::Character;
        }
        let Some(letter) = self.next() else {
            self.out.push('\\');
            return Item::Character;
        };
        if !letter.is_ascii_alphanumeric() {
            self.literal(letter);
            return Item::Character;
        }
        let is_negated = matches!(letter, 'p' | 'P') && self.rest.starts_with("{^");
        self.out.push('\\');
        self.out.push(match letter {
            'p' if is_negated => 'P',
            'P' if is_negated => 'p',
            other => other,
        });
        if matches!(letter, 'p' | 'P' | 'x') && self.eat("{") {
            let argument = self.until("}").trim_start_matches('^');
            self.out += &format!("{{{argument}}}");
        }
        if "dDsSwWpP".contains(letter) { Item::Class } else { Item::Character }
    }

    fn literal(&mut self, character: char) {
        regex_syntax::escape_into(character.encode_utf8(&mut [0; 4]), &mut self.out);
    }

    fn next(&mut self) -> Option<char> {
        let character = self.rest.chars().next()?;
        self.rest = &self.rest[character.len_utf8()..];
        Some(character)
    }

    fn eat(&mut self, prefix: &str) -> bool {
        let Some(rest) = self.rest.strip_prefix(prefix) else { return false };
        self.rest = rest;
        true
    }

    /// Also steps over `end`.
    fn until(&mut self, end: &str) -> &'a str {
        let (taken, rest) = self.rest.split_once(end).unwrap_or((self.rest, ""));
        self.rest = rest;
        taken
    }
}

/// Whether `text` starts with `N}`, `N,}` or `N,M}`. Go takes any other `{` literally.
fn starts_with_count(text: &str) -> bool {
    let Some((inside, _)) = text.split_once('}') else { return false };
    let (least, most) = inside.split_once(',').unwrap_or((inside, ""));
    !least.is_empty() && least.bytes().chain(most.bytes()).all(|byte| byte.is_ascii_digit())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::detect::regexes::compile;

    #[test]
    fn each_pattern_matches_what_it_does_in_go() {
        for (go, text) in [
            (r"\$\{{[^}]+}}", "${{ a }}"),
            (r"a{2}b{,2}c{x}", "aab{,2}c{x}"),
            (r"\Qa.*\E+\Q(", "a.**("),
            (r"[[a&&b~~]+", "[a&b~"),
            (r"[]a][^]a]", "]b"),
            (r"[\w-.]+[a-]", "a-.-"),
            (r"[+--][[:digit:]]", ",1"),
            (r"\<a\>\_", "<a>_"),
            (r"\101\x41\x{41}[\x41-\x43]", "AAAB"),
            (r"\pL\p{^Greek}", "éa"),
            (r"(?P<a>x)(?P<a>y)", "xy"),
        ] {
            let source = translate(go).unwrap_or_else(|error| panic!("{go}: {error}"));
            let found = compile(&source).unwrap().find(text.as_bytes()).map(|found| found.len());
            assert_eq!(found, Some(text.len()), "{go} as {source}");
        }
    }

    #[test]
    fn what_would_not_compile_is_an_error() {
        for go in ["(a", "[a", r"\p{Nothing}", r"(a)\1", "(?=a)", "((a{1000}){1000}){1000}", "a\\"]
        {
            assert!(translate(go).is_err(), "{go}");
        }
    }
}
