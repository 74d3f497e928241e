//! Hides the secrets in what the engine says about someone else's container or volume.

use reins_secrets::{Mask, Meant, REDACTED, is_likely_secret_name};
use serde_json::Value;

/// `redact` hides the secrets that are known by their format.
pub fn mask(value: &mut Value, redact: &dyn Fn(&str) -> String) {
    match value {
        Value::String(text) => *text = redact(&mask_words(text, &mut false)),
        Value::Array(items) => {
            // A command's arguments are a list.
            let mut is_next_secret = false;
            for item in items {
                match item {
                    Value::String(text) => *text = redact(&mask_words(text, &mut is_next_secret)),
                    other => mask(other, redact),
                }
            }
        }
        Value::Object(fields) => {
            for (name, field) in fields {
                match field {
                    Value::String(text) if !text.is_empty() && names_secret(name) => {
                        *text = REDACTED.into()
                    }
                    Value::Array(variables) if name == "Env" => {
                        variables.iter_mut().for_each(|variable| mask_variable(variable, redact));
                    }
                    other => mask(other, redact),
                }
            }
        }
        _ => {}
    }
}

fn names_secret(name: &str) -> bool {
    // As in Redis's `--requirepass`.
    is_likely_secret_name(name) || name.ends_with("pass")
}

/// A variable is hidden if it would be in a `.env` file.
fn mask_variable(variable: &mut Value, redact: &dyn Fn(&str) -> String) {
    let Value::String(line) = variable else { return };
    let Some((name, _)) = line.split_once('=') else { return };
    let copy = Mask::new(".env".as_ref(), Meant::ForSecrets).hide(line.as_bytes(), &|_| Vec::new());
    if copy.is_ok_and(|copy| copy == line.as_bytes()) {
        *line = redact(&mask_words(line, &mut false));
    } else {
        *line = format!("{name}={REDACTED}");
    }
}

/// Hides the value in `password=VALUE` and in `--password VALUE`.
fn mask_words(text: &str, is_next_secret: &mut bool) -> String {
    let mut masked = String::new();
    for piece in text.split_inclusive([' ', ',']) {
        let word = piece.trim_end_matches([' ', ',']);
        let is_secret = std::mem::take(is_next_secret) && !word.starts_with('-');
        match word.split_once('=') {
            _ if is_secret => masked += REDACTED,
            Some((name, _)) if names_secret(name) => masked += &format!("{name}={REDACTED}"),
            Some(_) => masked += word,
            None => {
                *is_next_secret = word.starts_with('-') && names_secret(word);
                masked += word;
            }
        }
        masked += &piece[word.len()..];
    }
    masked
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    #[test]
    fn secrets_go_and_the_rest_stays() {
        let plain = json!({"Id": "0f".repeat(32), "Env": ["PATH=/usr/bin:/bin", "PORT=80"], "Cmd": ["a", "-v", "b"]});
        let mut value = json!([plain, {
            "Env": ["POSTGRES_PASSWORD=hunter2", "URL=postgres://me:hunter2@db/app"],
            "Cmd": ["redis-server", "--requirepass", "hunter2", "--token=hunter2"],
            "Command": "server --password hunter2",
            "Options": {"o": "addr=nas,password=hunter2"},
            "Labels": {"api_key": "hunter2"},
        }]);
        super::mask(&mut value, &str::to_owned);
        assert_eq!(value[0], plain);
        assert!(!value.to_string().contains("hunter2"), "{value}");
    }
}
