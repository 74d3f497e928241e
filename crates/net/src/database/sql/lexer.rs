//! Splits SQL into tokens where the server would.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    Postgres,
    Mysql,
}

/// What a backslash does in an ordinary string. A session can change it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Backslash {
    Escapes,
    IsPlain,
}

impl Dialect {
    pub fn usual_backslash(self) -> Backslash {
        if self == Self::Postgres { Backslash::IsPlain } else { Backslash::Escapes }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Token<'a> {
    /// A keyword, a number or a bare name.
    Word(&'a str),
    /// A bare name that follows `.` or `@`, and so is no keyword.
    Label(&'a str),
    /// A quoted name, with its quotes.
    Quoted(&'a str),
    /// A string, with its quotes.
    Text(&'a str),
    Sign(u8),
    /// A string, name or comment that is never closed.
    Unterminated,
}

impl Token<'_> {
    pub fn is(&self, keyword: &str) -> bool {
        matches!(self, Self::Word(word) if word.eq_ignore_ascii_case(keyword))
    }

    pub fn is_any(&self, keywords: &[&str]) -> bool {
        keywords.iter().any(|keyword| self.is(keyword))
    }
}

/// Where a word is in `sql`. `None` if it is from elsewhere, such as the inside of a string.
pub fn offset_in(sql: &str, token: Token<'_>) -> Option<usize> {
    let Token::Word(word) = token else { return None };
    word.as_ptr().addr().checked_sub(sql.as_ptr().addr()).filter(|offset| *offset < sql.len())
}

/// What a string or a quoted name holds. Of backslash escapes, only those that matter to the
/// structure of SQL inside it are undone.
pub fn unquoted(text: &str) -> String {
    if let Some(tag) = dollar_tag(text) {
        return text[tag.len()..text.len() - tag.len()].to_owned();
    }
    let quote = &text[..1];
    let inner = text[1..text.len() - 1].replace(&quote.repeat(2), quote);
    inner.replace(&format!("\\{quote}"), quote).replace("\\n", "\n")
}

pub struct Lexer<'a> {
    rest: &'a str,
    dialect: Dialect,
    backslash: Backslash,
    previous: Option<Token<'a>>,
    /// Inside MySQL's `/*! ... */`, which the server runs.
    in_executable_comment: bool,
}

impl<'a> Lexer<'a> {
    pub fn new(sql: &'a str, dialect: Dialect, backslash: Backslash) -> Self {
        Self { rest: sql, dialect, backslash, previous: None, in_executable_comment: false }
    }

    /// How many bytes follow the last token.
    pub fn remaining(&self) -> usize {
        self.rest.len()
    }

    fn take(&mut self, length: usize) -> &'a str {
        let (taken, rest) = self.rest.split_at(length);
        self.rest = rest;
        taken
    }

    /// Returns `None` if a comment is not closed.
    fn skip_blanks_and_comments(&mut self) -> Option<()> {
        let is_mysql = self.dialect == Dialect::Mysql;
        loop {
            let length = match self.rest.as_bytes() {
                [b' ' | b'\t'..=b'\r', ..] => 1,
                [b'#', ..] | [b'-', b'-'] | [b'-', b'-', ..=b' ' | 0x7f, ..] if is_mysql => {
                    self.rest.find('\n').unwrap_or(self.rest.len())
                }
                [b'-', b'-', ..] if !is_mysql => {
                    self.rest.find(['\n', '\r']).unwrap_or(self.rest.len())
                }
                [b'/', b'*', b'!', after @ ..] | [b'/', b'*', b'M', b'!', after @ ..]
                    if is_mysql =>
                {
                    self.in_executable_comment = true;
                    let version = after.iter().take_while(|byte| byte.is_ascii_digit()).count();
                    self.rest.len() - after.len() + version
                }
                [b'*', b'/', ..] if self.in_executable_comment => {
                    self.in_executable_comment = false;
                    2
                }
                [b'/', b'*', ..] if is_mysql => self.rest[2..].find("*/")? + 4,
                [b'/', b'*', ..] => nested_comment_length(self.rest.as_bytes())?,
                _ => return Some(()),
            };
            self.take(length);
        }
    }

    /// Returns `None` if the token is not closed.
    fn token(&mut self) -> Option<Token<'a>> {
        let bytes = self.rest.as_bytes();
        Some(match (self.dialect, bytes) {
            (Dialect::Postgres, [b'e' | b'E', b'\'', ..]) => {
                self.take(1);
                Token::Text(self.quoted(Backslash::Escapes)?)
            }
            (Dialect::Postgres, [b'"', ..]) | (Dialect::Mysql, [b'`', ..]) => {
                Token::Quoted(self.quoted(Backslash::IsPlain)?)
            }
            (_, [b'\'' | b'"', ..]) => Token::Text(self.quoted(self.backslash)?),
            (Dialect::Postgres, [b'$', ..]) => match dollar_tag(self.rest) {
                Some(tag) => {
                    let inner = self.rest[tag.len()..].find(tag)?;
                    Token::Text(self.take(inner + 2 * tag.len()))
                }
                None => Token::Sign(self.take(1).as_bytes()[0]),
            },
            (_, [first, ..]) if is_name_byte(*first) => self.word(),
            _ => Token::Sign(self.take(1).as_bytes()[0]),
        })
    }

    fn word(&mut self) -> Token<'a> {
        let bytes = self.rest.as_bytes();
        // In PostgreSQL a number ends where its digits do, and a string may follow at once.
        let is_number = self.dialect == Dialect::Postgres && bytes[0].is_ascii_digit();
        let goes_on =
            |byte: &&u8| if is_number { byte.is_ascii_digit() } else { is_name_byte(**byte) };
        let word = self.take(bytes.iter().take_while(goes_on).count());
        match self.previous {
            Some(Token::Sign(b'.' | b'@')) => Token::Label(word),
            _ => Token::Word(word),
        }
    }

    fn quoted(&mut self, backslash: Backslash) -> Option<&'a str> {
        let bytes = self.rest.as_bytes();
        let quote = bytes[0];
        let escape = if backslash == Backslash::Escapes { b'\\' } else { quote };
        let mut at = 1;
        loop {
            at += memchr::memchr2(quote, escape, bytes.get(at..)?)?;
            if bytes[at] == quote && bytes.get(at + 1) != Some(&quote) {
                return Some(self.take(at + 1));
            }
            at += 2;
        }
    }
}

impl<'a> Iterator for Lexer<'a> {
    type Item = Token<'a>;

    fn next(&mut self) -> Option<Token<'a>> {
        let token = match self.skip_blanks_and_comments() {
            Some(()) if self.rest.is_empty() => return None,
            Some(()) => self.token(),
            None => None,
        };
        if token.is_none() {
            self.rest = "";
        }
        self.previous = token;
        Some(token.unwrap_or(Token::Unterminated))
    }
}

fn is_name_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$' | 0x80..)
}

/// The `$tag$` that `text` starts with.
fn dollar_tag(text: &str) -> Option<&str> {
    let after = text.strip_prefix('$')?;
    let length = after.bytes().position(|byte| byte == b'$' || !is_name_byte(byte))?;
    let is_tag = after.as_bytes()[length] == b'$' && !after.as_bytes()[0].is_ascii_digit();
    is_tag.then(|| &text[..length + 2])
}

/// PostgreSQL's comments nest.
fn nested_comment_length(bytes: &[u8]) -> Option<usize> {
    let mut depth = 1;
    let mut at = 2;
    while depth > 0 {
        match bytes.get(at..at + 2)? {
            b"/*" => depth += 1,
            b"*/" => depth -= 1,
            _ => {
                at += 1;
                continue;
            }
        }
        at += 2;
    }
    Some(at)
}
