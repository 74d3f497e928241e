//! Text on its way into a conversation, and out of one.

use std::io::{self, Write};

use reins_model::text::{shown, shown_lines};
use reins_sys::LogError;
use serde_json::Value;

/// Codex's extension lists the open files, and puts what the person typed after this.
const CODEX_REQUEST_HEADING: &str = "## My request for Codex:";
/// Claude Code's extension describes them in blocks that start so.
const CLAUDE_CONTEXT_TAG: &str = "<ide_";

/// The string, or an empty one.
pub fn of(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The items of a list, or none.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// What the person typed, from a string or a list of content blocks.
pub fn typed(content: &Value) -> String {
    let blocks = items(content).iter().filter_map(|block| block["text"].as_str());
    let texts = content.as_str().into_iter().chain(blocks);
    let text = Vec::from_iter(texts.filter(|text| !text.starts_with(CLAUDE_CONTEXT_TAG))).join(" ");
    text.split_once(CODEX_REQUEST_HEADING).map_or(&*text, |(_, request)| request).trim().to_owned()
}

/// Markdown that shows `text` as it is, whatever links, pictures or fences it holds.
pub fn code_block(language: &str, text: &str) -> String {
    let fence = "`".repeat(most_backticks(text).max(2) + 1);
    format!("{fence}{language}\n{}\n{fence}\n", shown_lines(text.trim_end().as_bytes()))
}

/// The same for a sentence, as a paragraph. Unlike a block, this is wrapped.
pub fn code_line(text: &str) -> String {
    let fence = "`".repeat(most_backticks(text) + 1);
    format!("{fence} {} {fence}\n\n", shown(text))
}

fn most_backticks(text: &str) -> usize {
    text.split(|next| next != '`').map(str::len).max().unwrap_or(0)
}

/// One line for a title, which some editors take for Markdown. This forms no link and no picture.
pub fn title(text: &str) -> String {
    shown(text).replace("](", "] (").replace('<', "‹")
}

/// Writes a line to standard error, which editors keep in their log.
pub fn log(line: &str) {
    writeln!(io::stderr(), "reins: {}", shown(line)).log_error("write to standard error");
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn what_an_extension_adds_is_not_typed() {
        for content in [
            json!(" fix it\n"),
            json!([{"text": "<ide_opened_file>a.py</ide_opened_file>"}, {"text": "fix it"}]),
            json!([{"text": "# Context\n\n## My request for Codex:\nfix it\n"}, {"type": "image"}]),
        ] {
            assert_eq!(typed(&content), "fix it");
        }
    }

    #[test]
    fn text_cannot_leave_its_block() {
        assert_eq!(code_block("", "a\n```\n\x1b"), "````\na\n```\n\\x1b\n````\n");
        assert_eq!(code_line("`a`\n"), "`` `a`\\x0a ``\n\n");
    }
}
