//! Finds what a Dockerfile has the engine itself fetch, which it does whatever network a build has.

use std::sync::LazyLock;

use reins_model::table::Lists;
use reins_model::{Grant, text};

use crate::authorizer::Need;

pub const MAX_BYTES: usize = 256 << 10;
const MAX_CONTINUED_LINES: usize = 200;
const MAX_SHOWN: usize = 120;
const REMOTE_STARTS: [&str; 6] = ["http://", "https://", "git://", "ssh://", "git@", "github.com/"];

pub static HARMLESS: LazyLock<Lists> =
    LazyLock::new(|| Lists::of(include_str!("../../data/buildkit.txt")));

/// What the Dockerfile needs, beyond the network that its build has.
pub fn need(content: &[u8]) -> Option<Need> {
    if content.len() > MAX_BYTES {
        return Some(Need::new(Grant::Network, "its Dockerfile is too large to check"));
    }
    let content = String::from_utf8_lossy(content);
    let lines = Vec::from_iter(content.trim_start_matches('\u{feff}').lines());
    if has_step_on_host_network(&lines) {
        return Some(Need::new(Grant::HostNetwork, "its Dockerfile has `RUN --network=host`"));
    }
    let fetching = other_frontend(&lines).or_else(|| remote_addition(&lines))?;
    let cause = format!("its Dockerfile has `{}`", text::shortened(&fetching, MAX_SHOWN));
    Some(Need::new(Grant::Network, cause))
}

/// Podman needs no entitlement for that. A variable could stand for it too.
fn has_step_on_host_network(lines: &[&str]) -> bool {
    let text = lines.iter().filter(|line| !line.trim_start().starts_with('#')).copied();
    let text = String::from_iter(text)
        .replace(|next: char| next.is_whitespace() || "\\`\"'".contains(next), "");
    text.contains("--network=h") || text.contains("--network=$")
}

/// A frontend is a program that decides what a build does.
fn other_frontend(lines: &[&str]) -> Option<String> {
    let is_other = |line: &&&str| {
        let directive = line.trim_start().trim_start_matches(['#', '/']).to_ascii_lowercase();
        directive.split_once('=').is_some_and(|(key, value)| {
            key.trim() == "syntax" && !HARMLESS.has("frontend", value.trim())
        })
    };
    // A file of JSON can name one too.
    let first = lines.iter().find(|line| !line.trim().is_empty() && !line.starts_with("#!"));
    let json = first.filter(|line| line.trim_start().starts_with('{'));
    json.or(lines.iter().find(is_other)).map(|line| line.to_string())
}

/// Each line is tried as the start of an instruction, with either character that can continue it.
/// So it does not matter where the engine takes here-documents to end.
fn remote_addition(lines: &[&str]) -> Option<String> {
    let is_content = |line: &&str| !line.trim().is_empty() && !line.trim_start().starts_with('#');
    let lines = Vec::from_iter(lines.iter().copied().filter(is_content));
    let starts =
        (0..lines.len()).filter(|&at| lines[at].trim_start().starts_with(['a', 'A', 'o', 'O']));
    let mut instructions =
        starts.flat_map(|at| ['\\', '`'].map(|escape| joined(&lines[at..], escape)));
    let (instruction, _) =
        instructions.find(|(instruction, is_whole)| adds_remote(instruction, *is_whole))?;
    Some(instruction)
}

/// The instruction that starts at the first line, and whether that is all of it.
fn joined(lines: &[&str], escape: char) -> (String, bool) {
    let mut instruction = String::new();
    for line in lines.iter().take(MAX_CONTINUED_LINES) {
        match line.trim_end().strip_suffix(escape) {
            Some(start) => instruction += start,
            None => return (instruction + line, true),
        }
    }
    (instruction, lines.len() <= MAX_CONTINUED_LINES)
}

fn adds_remote(instruction: &str, is_whole: bool) -> bool {
    let words = instruction.split(|next: char| next.is_whitespace() || "[],".contains(next));
    let words = words.filter(|word| !word.is_empty());
    let words = Vec::from_iter(words.skip_while(|word| word.eq_ignore_ascii_case("ONBUILD")));
    match &words[..] {
        [keyword, ..] if !keyword.eq_ignore_ascii_case("ADD") => false,
        [_, sources @ .., _target] if is_whole => sources.iter().any(|word| may_be_remote(word)),
        _ => !is_whole,
    }
}

fn may_be_remote(source: &str) -> bool {
    let source = source.replace(['"', '\''], "").to_ascii_lowercase();
    // After a variable or an escape, anything may follow.
    let open_start = source.split_once(['$', '\\', '`']).map(|(start, _)| start);
    let has_user = source.split_once('@').is_some_and(|(_, rest)| rest.contains(':'));
    let could_start = |remote: &&str| {
        source.starts_with(remote) || open_start.is_some_and(|start| remote.starts_with(start))
    };
    !source.starts_with("--") && (has_user || REMOTE_STARTS.iter().any(could_start))
}

#[cfg(test)]
mod tests {
    use super::need;

    #[test]
    fn local_files_need_nothing() {
        for dockerfile in [
            "# syntax=docker/dockerfile:1\nFROM a\nRUN curl https://example.test \\\n && add x y\n",
            "\u{feff}FROM a\r\nADD --chown=$USER:$USER target/${NAME}.jar $HOME/app.jar\r\n",
            "FROM a\n# ADD https://example.test/a /\nADD [\"a b\", \"/c\"]\n",
        ] {
            assert_eq!(need(dockerfile.as_bytes()), None, "{dockerfile}");
        }
    }

    #[test]
    fn each_spelling_of_a_download_is_found() {
        for line in [
            "ADD https://example.test/a /",
            "  add --link a \\\n# note\n\n  HTTP://example.test /",
            "A\\\nDD ht\"tp\"://example.test /",
            "ONBUILD ADD [\"\\u0068ttp://example.test\",\"/\"]",
            "ADD $URL /",
            "RUN --net\\\nwork='host' true",
            "ADD me@example.test:a.git /",
            "ADD `\r\n http://example.test /",
            "#syntax = example.test/frontend",
        ] {
            assert!(need(format!("{line}\nFROM a\n").as_bytes()).is_some(), "{line}");
        }
    }
}
