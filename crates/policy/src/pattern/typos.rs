//! Finds patterns that parse but cannot match what their author meant. A `deny` rule with one
//! would protect nothing, silently.

pub const HOME_SPELLINGS: [&str; 3] = ["~", "$HOME", "${HOME}"];
const CURLY_QUOTES: [char; 6] = ['“', '”', '„', '‘', '’', '«'];

pub fn check_path(text: &str) -> Result<(), String> {
    if text.trim() != text {
        return Err("it starts or ends with white space; for a name that does, write `[ ]`".into());
    }
    if text.starts_with(CURLY_QUOTES) {
        return Err("its curly quotes are taken as part of the name; use \" or '".into());
    }
    if text.starts_with(['"', '\'']) {
        return Err("its inner quotes are taken as part of the name".into());
    }
    if has_backslash_separator(text) {
        return Err("folders are separated by `/`, and `\\` quotes the next character; for a `*` in a name, write `[*]`".into());
    }
    let (first, rest) = text.split_once('/').unwrap_or((text, ""));
    if !HOME_SPELLINGS.contains(&first) {
        let names_variable =
            first.starts_with('$') || first.starts_with('%') && first.ends_with('%');
        if names_variable {
            return Err(format!(
                "`{first}` is not expanded, only `~` and `$HOME` are; for a name, write `./{first}`"
            ));
        }
        if first.starts_with('~') {
            return Err(format!(
                "`{first}` is not expanded; write `~/` for your home, or the full path"
            ));
        }
        if first.starts_with('!') {
            return Err("`!` does not negate; write a rule with another verdict".into());
        }
    }
    if rest.contains("${") {
        return Err("variables are not expanded, except for `$HOME` at the start".into());
    }
    let names = text.trim_end_matches('/').split('/');
    let mut after_wildcard = names.skip_while(|name| !name.contains(['*', '?', '[', '{']));
    if after_wildcard.any(|name| matches!(name, "" | "." | "..")) {
        return Err("`.`, `..` and `//` match nothing after a wildcard".into());
    }
    Ok(())
}

fn has_backslash_separator(text: &str) -> bool {
    let unpaired = text.replace(r"\\", "");
    unpaired
        .split('\\')
        .skip(1)
        .any(|after| after.starts_with(|next: char| next.is_alphanumeric() || next == '*'))
}

pub fn check_command(text: &str) -> Result<(), String> {
    if text.trim_start().starts_with(CURLY_QUOTES) {
        return Err("its curly quotes are taken as part of the command; use \" or '".into());
    }
    // Inside quotes, an operator is part of an argument.
    let is_unquoted = !text.contains(['"', '\'']);
    let operator =
        text.split_whitespace().find(|word| matches!(*word, "|" | "||" | "&&" | ">" | ">>"));
    match operator {
        Some(operator) if is_unquoted => Err(format!(
            "`{operator}` belongs to the shell; a rule matches one program and its arguments"
        )),
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_that_cannot_match_are_named() {
        for (text, cause) in [
            ("$XDG_DATA_HOME/notes", "not expanded"),
            ("%USERPROFILE%/notes", "not expanded"),
            ("/home/${USER}/notes", "not expanded"),
            ("~dev/notes/**", "`~dev`"),
            ("“customers/**”", "curly"),
            ("customers/** ", "white space"),
            (r"customers\**", "separated by `/`"),
            (r"C:\Users\me", "separated by `/`"),
            ("*/../secrets", "after a wildcard"),
            ("!public/**", "negate"),
        ] {
            assert!(check_path(text).is_err_and(|error| error.contains(cause)), "{text}");
        }
        for text in [
            "~",
            "${HOME}/a b/",
            "../x/*.csv",
            r"a\\b",
            r"a\[1\]",
            "app/$slug.tsx",
            "./$x",
            "a[ ]",
            "**/a/",
        ] {
            assert_eq!(check_path(text), Ok(()), "{text}");
        }
    }

    #[test]
    fn a_pipeline_is_no_command() {
        assert!(check_command("curl * | sh").is_err());
        assert!(check_command("sh -c 'a | b'").is_ok());
    }
}
