//! Cuts a message where the server would take one statement to end.

use std::ops::Range;

use super::lexer::{Dialect, Lexer, Token};

/// One statement, without its semicolon.
pub struct Piece {
    pub range: Range<usize>,
    /// Whether it begins or ends a transaction.
    pub is_transaction_control: bool,
}

pub fn pieces(sql: &str, dialect: Dialect) -> Vec<Piece> {
    let mut lexer = Lexer::new(sql, dialect, dialect.usual_backslash());
    let mut pieces = Vec::new();
    let mut start = 0;
    let mut first_tokens = Vec::new();
    let mut previous = Token::Unterminated;
    // A rule has semicolons in brackets, and a function after `BEGIN ATOMIC`.
    let mut brackets = 0_usize;
    let mut blocks = 0_usize;
    loop {
        let token = lexer.next();
        let ends_piece =
            token.is_none_or(|token| token == Token::Sign(b';') && brackets + blocks == 0);
        if ends_piece {
            let next = sql.len() - lexer.remaining();
            let end = if token.is_some() { next - 1 } else { sql.len() };
            if !first_tokens.is_empty() {
                let is_transaction_control = is_transaction_control(&first_tokens);
                pieces.push(Piece { range: start..end, is_transaction_control });
            }
            start = next;
            first_tokens.clear();
        }
        let Some(token) = token else { return pieces };
        match token {
            Token::Sign(b'(') => brackets += 1,
            Token::Sign(b')') => brackets = brackets.saturating_sub(1),
            _ if token.is("ATOMIC") && previous.is("BEGIN") => blocks += 1,
            _ if token.is("CASE") && blocks > 0 => blocks += 1,
            _ if token.is("END") => blocks = blocks.saturating_sub(1),
            _ => {}
        }
        if !ends_piece && first_tokens.len() < 3 {
            first_tokens.push(token);
        }
        previous = token;
    }
}

fn is_transaction_control(first_tokens: &[Token<'_>]) -> bool {
    match first_tokens {
        [verb, rest @ ..] if verb.is("ROLLBACK") => !rest.iter().any(|token| token.is("TO")),
        [verb, object, ..] if verb.is("PREPARE") => object.is("TRANSACTION"),
        [verb, ..] => verb.is_any(&["BEGIN", "START", "COMMIT", "END", "ABORT"]),
        [] => false,
    }
}
