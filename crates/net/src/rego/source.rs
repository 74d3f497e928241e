//! Turns the shorthand that a rules file may use into standard Rego. Every line keeps its number,
//! so errors and rulings point at the user's file.

use std::collections::HashSet;

/// Keywords that join what comes before them to what follows.
const JOINING: [&str; 6] = ["in", "if", "contains", "with", "as", "else"];
/// Keywords that only lead.
const LEADING: [&str; 6] = ["not", "some", "every", "default", "import", "package"];

/// The `default` lines seen so far, each with its package. Files of one package may repeat one.
pub type Defaults = HashSet<(String, String)>;

/// The line of a character that cannot be seen and that breaks the rules, and what it is.
pub fn invisible_mistake(text: &str) -> Option<(usize, &'static str)> {
    let mut line = 1;
    for token in tokens(text) {
        // The parser would take it for the end of the file, and drop the later rules unnoticed.
        if token.contains('\0') {
            return Some((line, "this line has a NUL character; remove it"));
        }
        if token == "\u{a0}" {
            return Some((line, "this line has a no-break space; type a plain one"));
        }
        line += token.matches('\n').count();
    }
    None
}

/// Gives a file a package if it has none, and imports the keywords and `request`.
pub fn with_header(text: &str, spare_package: &str, defaults: &mut Defaults) -> String {
    let mut package = spare_package.to_owned();
    let mut imports = "import future.keywords import input.request";
    let mut body = String::new();
    // Taken as one line, a file with bare carriage returns would be all comment.
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    for line in text.trim_start_matches('\u{feff}').lines() {
        let code = line.split('#').next().unwrap_or_default();
        let words: Vec<_> = code.split_whitespace().collect();
        let is_kept = match words[..] {
            ["package", name] => {
                name.clone_into(&mut package);
                false
            }
            ["import", "input.request" | "rego.v1"] => false,
            ["import", name] if name.starts_with("future.keywords") => false,
            ["default", _, _, "true" | "false"] => {
                defaults.insert((package.clone(), words.join(" ")))
            }
            ["request", ":=" | "=", ..] | ["import", _, "as", "request"] => {
                imports = "import future.keywords";
                true
            }
            _ => true,
        };
        match words[..] {
            _ if !is_kept => {}
            // A rule cannot be both a value and a set, so `true` joins the messages.
            [verdict @ ("deny" | "ask" | "allow"), "if", ..] if is_set(&text, verdict) => {
                body += &line.replacen("if", "contains true if", 1);
            }
            _ => body += line,
        }
        body.push('\n');
    }
    format!("package {package} {imports} {body}")
}

fn is_set(text: &str, rule: &str) -> bool {
    text.lines().any(|line| line.split_whitespace().take(2).eq([rule, "contains"]))
}

/// Puts a semicolon between expressions that share a line: `{ a == 1 b == 2 }`.
pub fn with_semicolons(text: &str) -> String {
    let all: Vec<_> = tokens(text).collect();
    let mut source = String::new();
    let mut depth = 0;
    let mut previous = "\n";
    for (index, &token) in all.iter().enumerate() {
        let is_call_of_contains = token == "contains" && all.get(index + 1) == Some(&"(");
        let starts_expression =
            is_value(token) && (!JOINING.contains(&token) || is_call_of_contains);
        if depth > 0 && starts_expression && ends_expression(previous) {
            source.push(';');
        }
        source += token;
        match token {
            "{" | "(" | "[" => depth += 1,
            "}" | ")" | "]" => depth -= 1,
            _ => {}
        }
        if token == "\n" || !token.trim().is_empty() {
            previous = token;
        }
    }
    source
}

fn ends_expression(token: &str) -> bool {
    matches!(token, ")" | "]" | "}") || is_value(token) && !is_keyword(token)
}

fn is_value(token: &str) -> bool {
    token.starts_with(|first| is_word_character(first) || first == '"' || first == '`')
}

pub fn is_keyword(token: &str) -> bool {
    JOINING.contains(&token) || LEADING.contains(&token)
}

pub fn is_word_character(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

/// Words, strings, comments, runs of blanks and single signs. Together they make up all of `text`.
pub fn tokens(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let first = text.chars().next()?;
        let end = match first {
            '#' => text.find('\n'),
            '"' => end_of_string(text),
            '`' => text[1..].find('`').map(|at| at + 2),
            ' ' | '\t' | '\r' => text.find(|character| !" \t\r".contains(character)),
            _ if is_word_character(first) => text.find(|next| !is_word_character(next)),
            _ => Some(first.len_utf8()),
        };
        let (token, rest) = text.split_at(end.unwrap_or(text.len()));
        text = rest;
        Some(token)
    })
}

fn end_of_string(text: &str) -> Option<usize> {
    let mut characters = text.char_indices().skip(1);
    loop {
        match characters.next()? {
            (_, '\\') => _ = characters.next(),
            (at, '"') => return Some(at + 1),
            _ => {}
        }
    }
}
