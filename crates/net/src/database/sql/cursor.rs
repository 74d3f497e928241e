//! Reads keywords and names from a statement's tokens.

use super::lexer::{Dialect, Token, unquoted};

/// A name with its qualifiers, such as `["public", "users"]`. It is never empty.
pub type Name = Vec<String>;

#[derive(Clone, Copy)]
pub struct Cursor<'a> {
    pub rest: &'a [Token<'a>],
    pub dialect: Dialect,
}

impl<'a> Cursor<'a> {
    pub fn over(self, rest: &'a [Token<'a>]) -> Self {
        Self { rest, ..self }
    }

    pub fn advance(&mut self) -> Option<Token<'a>> {
        self.rest.split_off_first().copied()
    }

    pub fn is_at(&self, keywords: &[&str]) -> bool {
        self.rest.first().is_some_and(|token| token.is_any(keywords))
    }

    /// Steps over `phrase`, which is keywords with spaces between, if all of it comes next.
    pub fn eat(&mut self, phrase: &str) -> bool {
        let mut ahead = *self;
        let is_there =
            phrase.split(' ').all(|word| ahead.advance().is_some_and(|next| next.is(word)));
        if is_there {
            *self = ahead;
        }
        is_there
    }

    pub fn eat_sign(&mut self, sign: u8) -> bool {
        let is_there = self.rest.first() == Some(&Token::Sign(sign));
        if is_there {
            self.advance();
        }
        is_there
    }

    pub fn skip(&mut self, keywords: &[&str]) {
        while self.is_at(keywords) {
            self.advance();
        }
    }

    pub fn identifier(&mut self) -> Option<String> {
        let identifier = match (self.rest.first()?, self.dialect) {
            (Token::Word(word) | Token::Label(word), Dialect::Postgres) => {
                word.to_ascii_lowercase()
            }
            (Token::Word(word) | Token::Label(word), Dialect::Mysql) => (*word).to_owned(),
            (Token::Quoted(text) | Token::Text(text), _) => unquoted(text),
            _ => return None,
        };
        self.advance();
        Some(identifier)
    }

    /// `None` also for a name that is only put together when it runs, such as `t_%s`.
    pub fn name(&mut self) -> Option<Name> {
        let mut name = vec![self.identifier()?];
        while self.eat_sign(b'.') {
            name.push(self.identifier()?);
        }
        if self.eat_sign(b'@') {
            name = vec![format!("{}@{}", name[0], self.identifier()?)];
        }
        if self.eat_sign(b'%') || self.eat_sign(b'&') { None } else { Some(name) }
    }

    /// The tokens outside all brackets, each with its index.
    pub fn outer(&self) -> impl Iterator<Item = (usize, Token<'a>)> + use<'a> {
        let mut depth = 0_usize;
        self.rest.iter().copied().enumerate().filter(move |(_, token)| {
            let was_outside = depth == 0;
            match token {
                Token::Sign(b'(') => depth += 1,
                Token::Sign(b')') => depth = depth.saturating_sub(1),
                _ => {}
            }
            was_outside
        })
    }

    pub fn has(&self, keywords: &[&str]) -> bool {
        self.outer().any(|(_, token)| token.is_any(keywords))
    }

    /// Everything before the first of `keywords` outside brackets.
    pub fn before(self, keywords: &[&str]) -> Self {
        let found = self.outer().find(|(_, token)| token.is_any(keywords));
        self.over(&self.rest[..found.map_or(self.rest.len(), |(index, _)| index)])
    }

    /// Everything from the first of `keywords` outside brackets.
    pub fn starting_at(self, keywords: &[&str]) -> Self {
        self.over(&self.rest[self.before(keywords).rest.len()..])
    }

    pub fn after(self, keywords: &[&str]) -> Self {
        let mut found = self.starting_at(keywords);
        found.advance();
        found
    }

    /// The parts between commas outside brackets.
    pub fn items(self) -> Vec<Self> {
        let mut items = Vec::new();
        let mut start = 0;
        for (index, _) in self.outer().filter(|(_, token)| *token == Token::Sign(b',')) {
            items.push(self.over(&self.rest[start..index]));
            start = index + 1;
        }
        items.push(self.over(&self.rest[start..]));
        items
    }

    /// Everything up to the bracket that closes the one just passed.
    pub fn until_closing_bracket(self) -> Self {
        let found = self.outer().find(|(_, token)| *token == Token::Sign(b')'));
        self.over(&self.rest[..found.map_or(self.rest.len(), |(index, _)| index)])
    }
}
