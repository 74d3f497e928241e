//! Request rules. A file is turned into standard Rego line for line, so that errors keep their
//! places, and each `deny`, `ask` and `allow` gives its own place as its value.

use std::io;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use regorus::{Engine, Value};
use reins_policy::Verdict;

use crate::Ruling;

const VERDICTS: [Verdict; 3] = [Verdict::Deny, Verdict::Ask, Verdict::Allow];
/// Words that join what is before them to what follows, and words that only lead.
const JOINING: [&str; 6] = ["in", "if", "contains", "with", "as", "else"];
const LEADING: [&str; 6] = ["not", "some", "every", "default", "import", "package"];

pub struct Rules {
    engine: Mutex<Engine>,
    /// The rules that exist, the strictest first, with their files' names.
    entry_points: Vec<(Verdict, String, String)>,
}

impl Rules {
    pub fn load(files: &[PathBuf]) -> io::Result<Option<Self>> {
        if files.is_empty() {
            return Ok(None);
        }
        let (mut engine, mut entry_points) = (Engine::new(), Vec::new());
        engine.set_strict_builtin_errors(true);
        for (index, path) in files.iter().enumerate() {
            let text = std::fs::read_to_string(path)
                .map_err(|cause| io::Error::other(format!("{}: {cause}", path.display())))?;
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            let (source, verdicts) = standardise(&text, &name, &format!("file{index}"));
            engine
                .add_policy(path.display().to_string(), source)
                .map_err(|error| located(path, &error.to_string()))?;
            // Unknown names come to light only at the first evaluation.
            engine
                .eval_query("true".into(), false)
                .map_err(|error| located(path, &error.to_string()))?;
            entry_points.extend(verdicts.into_iter().map(|verdict| {
                (verdict, format!("data.file{index}.{}", verdict.as_str()), name.to_string())
            }));
        }
        entry_points.sort_by_key(|(verdict, ..)| std::cmp::Reverse(*verdict));
        Ok(Some(Self { engine: Mutex::new(engine), entry_points }))
    }

    /// `None` if no rule matches.
    pub fn rule_on(&self, request: &serde_json::Value) -> Option<Ruling> {
        let mut engine = self.engine.lock();
        let given = engine
            .set_input_json(&serde_json::json!({"request": request}).to_string())
            .map_err(|error| error.to_string());
        self.entry_points.iter().find_map(|(verdict, rule, file)| {
            let source = match given
                .clone()
                .and_then(|()| engine.eval_rule(rule.clone()).map_err(|error| error.to_string()))
            {
                Ok(Value::Set(matches)) => matches
                    .iter()
                    .next()?
                    .as_string()
                    .map_or_else(|_| file.clone(), |place| place.to_string()),
                Ok(Value::Bool(true)) => file.clone(),
                Ok(_) => return None,
                Err(error) => {
                    let text = format!("a request rule failed: {}", located(file.as_ref(), &error));
                    return Some(Ruling { verdict: Verdict::Deny, source: file.clone(), text });
                }
            };
            Some(Ruling {
                verdict: *verdict,
                text: format!("your {} rule at {source} covers it", verdict.as_str()),
                source,
            })
        })
    }
}

/// One line from an error that is drawn over several.
fn located(path: &Path, error: &str) -> io::Error {
    let place = error
        .split_once("--> ")
        .and_then(|(_, rest)| rest.lines().next()?.rsplit_once(':'))
        .map(|(place, _)| place.to_owned());
    let cause = error
        .rsplit("error: ")
        .next()
        .and_then(|cause| cause.lines().find(|line| !line.is_empty()))
        .unwrap_or_default();
    io::Error::other(format!("{}: {cause}", place.unwrap_or_else(|| path.display().to_string())))
}

/// Words, strings, comments, runs of blanks and single signs.
fn tokens(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let is_word = |character: char| character.is_alphanumeric() || character == '_';
        let (first, mut is_escaped) = (text.chars().next()?, false);
        let closes = |character| {
            !std::mem::replace(&mut is_escaped, character == '\\' && first == '"')
                && character == first
        };
        let end = match first {
            '#' => text.find('\n'),
            '"' | '`' => text[1..].replace(r"\\", "  ").find(closes).map(|at| at + 2),
            ' ' | '\t' | '\r' => text.find(|character| !" \t\r".contains(character)),
            _ if is_word(first) => text.find(|character| !is_word(character)),
            _ => Some(first.len_utf8()),
        };
        let token;
        (token, text) = text.split_at(end.unwrap_or(text.len()));
        Some(token)
    })
}

/// Returns the standard source, and which verdicts it has rules for.
fn standardise(text: &str, file: &str, package: &str) -> (String, Vec<Verdict>) {
    let is_dropped = |line: &str| {
        let words: Vec<_> =
            line.split([' ', '\t', ':', '=']).filter(|word| !word.is_empty()).collect();
        matches!(
            words[..],
            ["package", ..]
                | ["import", "input.request" | "rego.v1"]
                | ["default", "deny" | "ask" | "allow", "false"]
        )
    };
    let text: String = text
        .trim_start_matches('\u{feff}')
        .lines()
        .flat_map(|line| [if is_dropped(line) { "" } else { line }, "\n"])
        .collect();
    let all: Vec<_> = tokens(&text).collect();
    let (mut source, mut verdicts) =
        (format!("package {package} import input.request "), Vec::new());
    let (mut depth, mut line, mut last) = (0, 1, "\n");
    for (index, &token) in all.iter().enumerate() {
        let next = all[index + 1..]
            .iter()
            .find(|token| !token.trim().is_empty())
            .copied()
            .unwrap_or_default();
        let is_value = |token: &str| {
            token.starts_with(|first: char| first.is_alphanumeric() || "_\"`".contains(first))
        };
        let ends_value = is_value(last) && !JOINING.contains(&last) && !LEADING.contains(&last)
            || [")", "]", "}"].contains(&last);
        if depth > 0
            && ends_value
            && is_value(token)
            && (!JOINING.contains(&token) || token == "contains" && next == "(")
        {
            source.push(';');
        }
        source += token;
        if let Some(verdict) = VERDICTS.into_iter().find(|verdict| {
            depth == 0 && verdict.as_str() == token && ["\n", "}", "default"].contains(&last)
        }) {
            verdicts.extend((!verdicts.contains(&verdict)).then_some(verdict));
            if next == "if" || next == "{" {
                source += &format!(
                    " contains {} {}",
                    serde_json::json!(format!("{file}:{line}")),
                    if next == "{" { "if" } else { "" }
                );
            }
        }
        depth += i32::from(["{", "(", "["].contains(&token))
            - i32::from(["}", ")", "]"].contains(&token));
        line += token.matches('\n').count();
        last = if token != "\n" && token.trim().is_empty() { last } else { token };
    }
    (source, verdicts)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const SAMPLE: &str = "package mine\ndefault allow := false\n\
        deny if { request.method == \"POST\" contains(request.path, \"a \\\" b\") not request.safe }\n\
        ask { request.method in {\"POST\", \"PUT\"} } # a comment with a \" in it\n\
        allow if request.method == \"GET\"\n\
        deny if { request.method == \"ODD\"; to_number(request.path) }\n";

    fn load(text: &str) -> io::Result<Option<Rules>> {
        let path =
            std::env::temp_dir().join(format!("reins-{}", crate::credentials::random_text(12)?));
        std::fs::create_dir(&path).and_then(|()| std::fs::write(path.join("net.rego"), text))?;
        (Rules::load(&[path.join("net.rego")]), std::fs::remove_dir_all(path)).0
    }

    #[test]
    fn the_strictest_matching_rule_is_named() {
        let rules = load(SAMPLE).unwrap().unwrap();
        let rule = |method, path| {
            rules
                .rule_on(&json!({"method": method, "path": path}))
                .map(|ruling| (ruling.verdict, ruling.source))
        };
        assert_eq!(rule("POST", "a \" b"), Some((Verdict::Deny, "net.rego:3".into())));
        assert_eq!(rule("POST", ""), Some((Verdict::Ask, "net.rego:4".into())));
        assert_eq!(rule("GET", ""), Some((Verdict::Allow, "net.rego:5".into())));
        assert_eq!(
            rule("ODD", "no number"),
            Some((Verdict::Deny, "net.rego".into())),
            "a rule that fails denies"
        );
        assert_eq!(rule("HEAD", ""), None);
    }

    #[test]
    fn an_error_has_its_line() {
        for text in ["\n\ndeny if { request.a == }\n", "\n\ndeny if { reqest.a == 1 }\n"] {
            let error = load(text).err().unwrap().to_string();
            assert!(error.contains("net.rego:3: "), "{error}");
        }
    }

    #[test]
    fn any_text_keeps_its_lines() {
        for bytes in crate::mutations(SAMPLE.as_bytes()) {
            let text = String::from_utf8_lossy(&bytes);
            assert_eq!(standardise(&text, "f", "p").0.matches('\n').count(), text.lines().count());
        }
    }
}
