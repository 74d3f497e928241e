//! Secrets known by the name of the setting that holds them, in any common config syntax.

use crate::names::is_likely_secret_name;

const TEMPLATE_WORDS: [&str; 10] = [
    "example",
    "changeme",
    "change-me",
    "change_me",
    "your-",
    "your_",
    "xxxx",
    "****",
    "placeholder",
    "redacted",
];

/// Whether a value is a reference or a sample, and no secret.
pub fn is_template(value: &str) -> bool {
    let lower = value.to_ascii_lowercase();
    value.starts_with(['$', '<', '{', '%', '['])
        || ["true", "false", "null", "none", "password", "secret"].contains(&lower.as_str())
        || TEMPLATE_WORDS.iter().any(|word| lower.contains(word))
}

pub fn secret_assignments(text: &str) -> impl Iterator<Item = &str> {
    let is_separator =
        |character: char| character.is_whitespace() || "\"'=:,<>".contains(character);
    let lines = text.lines().filter(|line| !line.trim_start().starts_with(['#', ';']));
    lines.flat_map(move |line| {
        let words: Vec<_> = line.split(is_separator).filter(|word| !word.is_empty()).collect();
        let pairs = words.windows(2).filter(|pair| {
            let is_closing_tag = |word: &str| word.starts_with('/') && line.contains("</");
            pair[1].len() >= 4
                && is_likely_secret_name(pair[0])
                && !is_template(pair[1])
                && !pair.iter().any(|word| is_closing_tag(word))
        });
        pairs.map(|pair| pair[1]).collect::<Vec<_>>()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn settings_in_each_syntax() {
        for text in [
            "export API_TOKEN='s3cr3t'",
            "//registry.test/:_authToken=s3cr3t",
            r#"{"auths": {"r": {"auth": "s3cr3t"}}}"#,
            "machine a login b password s3cr3t",
            "<password>s3cr3t</password>",
            "  client-key-data: s3cr3t",
        ] {
            assert_eq!(secret_assignments(text).collect::<Vec<_>>(), ["s3cr3t"], "{text}");
        }
        for text in [
            "_authToken=${NPM_TOKEN}",
            "always-auth=true",
            "# token=abcdef",
            "PORT=3000",
            "API_KEY=changeme",
        ] {
            assert_eq!(secret_assignments(text).count(), 0, "{text}");
        }
    }
}
