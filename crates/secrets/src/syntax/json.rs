//! JSON, with the comments and trailing commas that settings files have.

use super::document::{Document, Parsed, Place, Quote, closing_quote, line_end};

struct Parser<'a> {
    text: &'a str,
    at: usize,
    document: Document,
}

pub fn parse(text: &str) -> Parsed<Document> {
    let mut parser = Parser { text, at: 0, document: Document::default() };
    if parser.peek()?.is_some() {
        parser.value(&Place::default())?;
    }
    match parser.peek()? {
        Some(_) => Err(parser.at),
        None => Ok(parser.document),
    }
}

impl Parser<'_> {
    /// Skips to the next token, and returns its first byte.
    fn peek(&mut self) -> Parsed<Option<u8>> {
        loop {
            let rest = self.text[self.at..].trim_start();
            self.at = self.text.len() - rest.len();
            if rest.starts_with("//") {
                let end = line_end(self.text, self.at);
                self.document.comments.push(self.at..end);
                self.at = end;
            } else if let Some(comment) = rest.strip_prefix("/*") {
                let end = self.at + 2 + comment.find("*/").ok_or(self.at)?;
                self.document.comments.push(self.at + 2..end);
                self.at = end + 2;
            } else {
                return Ok(rest.bytes().next());
            }
        }
    }

    fn take(&mut self, byte: u8) -> Parsed<bool> {
        let is_next = self.peek()? == Some(byte);
        self.at += usize::from(is_next);
        Ok(is_next)
    }

    fn string(&mut self) -> Parsed<std::ops::Range<usize>> {
        if self.peek()? != Some(b'"') {
            return Err(self.at);
        }
        let start = self.at;
        self.at = closing_quote(self.text, start, self.text.len()).ok_or(start)? + 1;
        Ok(start + 1..self.at - 1)
    }

    fn value(&mut self, place: &Place) -> Parsed<()> {
        if place.is_too_deep() {
            return Err(self.at);
        }
        if self.take(b'{')? {
            while !self.take(b'}')? {
                let name = &self.text[self.string()?];
                if !self.take(b':')? {
                    return Err(self.at);
                }
                self.value(&place.member(name))?;
                self.take(b',')?;
            }
        } else if self.take(b'[')? {
            let mut index = 0;
            while !self.take(b']')? {
                self.value(&place.item(index))?;
                self.take(b',')?;
                index += 1;
            }
        } else if self.peek()? == Some(b'"') {
            let value = self.string()?;
            self.document.fields.push(place.field(value, Quote::Double));
        } else {
            let rest = &self.text[self.at..];
            let is_end = |next: char| !next.is_ascii_alphanumeric() && !"+-.".contains(next);
            let word = &rest[..rest.find(is_end).unwrap_or(rest.len())];
            if word.parse::<f64>().is_ok() {
                self.document
                    .fields
                    .push(place.field(self.at..self.at + word.len(), Quote::Number));
            } else if !matches!(word, "true" | "false" | "null") {
                return Err(self.at);
            }
            self.at += word.len();
        }
        Ok(())
    }
}
