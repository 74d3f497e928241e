//! Reads YAML as people save it, and explains what is wrong with it.

use std::io::Read;
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;
use serde::de::DeserializeOwned;

use crate::Error;

const MAX_FILE_BYTES: u64 = 1 << 20;

/// Reads a small text file, as people save it.
pub fn read_text(path: &Path) -> Result<String, Error> {
    decode(path, std::fs::File::open(path).map_err(|cause| Error::in_file(path, cause))?)
}

/// Reads UTF-8, or the UTF-16 with a byte-order mark that Windows editors save.
pub fn decode(path: &Path, file: impl Read) -> Result<String, Error> {
    let decoder = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(file);
    let mut bytes = Vec::new();
    decoder
        .take(MAX_FILE_BYTES + 1)
        .read_to_end(&mut bytes)
        .map_err(|cause| Error::in_file(path, cause))?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(Error::in_file(path, "it is larger than 1 MiB"));
    }
    String::from_utf8(bytes).map_err(|_| Error::in_file(path, "it is not UTF-8 text"))
}

pub fn parse<T: DeserializeOwned + Default>(path: &Path, text: &str) -> Result<T, Error> {
    let options = serde_saphyr::options! {
        with_snippet: false,
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: 20_000 },
    };
    let parsed = serde_saphyr::from_str_with_options::<Option<T>>(text, options);
    parsed.map(Option::unwrap_or_default).map_err(|error| {
        let line = error.location().map_or(1, |location| location.line() as usize);
        let message = error.to_string();
        let message = message.split(" at line ").next().unwrap_or_default();
        let explained = suggest_key(message).unwrap_or_else(|| {
            let source = text.lines().nth(line.saturating_sub(1)).unwrap_or_default();
            let source: String = source.trim().chars().take(80).collect();
            format!("{}, in `{source}`", reword(message, &source))
        });
        Error(format!("{}:{line}: {explained}", path.display()))
    })
}

/// Names the cause where the parser's message does not, or speaks to programmers.
fn reword<'a>(message: &'a str, line: &str) -> &'a str {
    if line.contains('\u{a0}') {
        "this line has a no-break space, as text copied from a page may; type a plain one"
    } else if line.starts_with("```") {
        "remove the Markdown fence around the policy"
    } else if matches!(message, "invalid u32" | "invalid u64") {
        "expected a whole number with no quotes"
    } else if message.contains("DuplicateKeyPolicy") {
        "this key is given twice"
    } else if message.contains("from_str_multiple") {
        "a policy is one YAML document, so `---` can only stand at its start"
    } else {
        message
    }
}

fn suggest_key(message: &str) -> Option<String> {
    let (key, expected) = message.split_once("unknown field `")?.1.split_once("`, expected")?;
    let known = expected
        .trim_start_matches(" one of")
        .split([',', ' ', '`'])
        .filter(|word| !word.is_empty() && *word != "or");
    let nearest = known
        .max_by(|a, b| strsim::jaro_winkler(key, a).total_cmp(&strsim::jaro_winkler(key, b)))?;
    Some(format!("unknown key `{key}`; did you mean `{nearest}`?"))
}
