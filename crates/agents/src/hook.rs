//! `reins hook EVENT`, which an agent runs with its JSON on standard input.

use std::io::{self, Read, Write};

use serde::Deserialize;
use serde_json::json;

use crate::socket::{self, Request};

/// A tool's result can be of any size. The rest is read and dropped.
const MAX_INPUT_BYTES: u64 = 4 << 20;
/// What the agents call the event for a prompt. Most others surround a tool call.
const PROMPT_EVENTS: [&str; 3] = ["UserPromptSubmit", "userPromptSubmitted", "prompt"];
/// Codex runs no hook after a patch that failed. So this one runs beside the patch, and waits for
/// any refusal.
pub(crate) const BACKGROUND_EVENT: &str = "PreToolUse";
/// Qwen Code runs its `UserPromptSubmit` for the results of tools too, which have no text.
pub(crate) const QWEN_EVENT: &str = "prompt-or-result";
const FETCH_EVENT: &str = "fetch";
const PATCH_TOOL: &str = "apply_patch";
/// Claude Code reports the end of a background command as a prompt that starts so. What follows
/// still belongs to the person's last prompt.
const TASK_NOTICE: &str = "<task-notification>";

#[derive(Default, Deserialize)]
#[serde(default)]
struct Input {
    prompt: String,
    /// Qwen Code's prompt as it was typed.
    submitted_prompt: Option<String>,
    tool_name: String,
    url: String,
    #[serde(alias = "sessionId")]
    session_id: String,
}

/// Tells the run of a prompt, and writes out any messages for the model.
pub fn run_hook(
    run: &str,
    event: &str,
    mut input: impl Read,
    mut output: impl Write,
) -> io::Result<()> {
    let mut payload = Vec::new();
    input.by_ref().take(MAX_INPUT_BYTES).read_to_end(&mut payload)?;
    io::copy(&mut input, &mut io::sink())?;

    // A prompt that cannot be read still deserves its checkpoint.
    let input: Input = serde_json::from_slice(&payload).unwrap_or_default();
    let request = match event {
        _ if input.prompt.starts_with(TASK_NOTICE) => Request::Messages,
        _ if PROMPT_EVENTS.contains(&event) => Request::Prompt(socket::bounded(&input.prompt)),
        QWEN_EVENT if !input.prompt.trim().is_empty() => {
            Request::Prompt(socket::bounded(&input.submitted_prompt.unwrap_or(input.prompt)))
        }
        FETCH_EVENT => Request::Fetch(socket::bounded(&input.url)),
        BACKGROUND_EVENT if input.tool_name == PATCH_TOOL => Request::NextMessage,
        BACKGROUND_EVENT => return Ok(()),
        _ => Request::Messages,
    };
    if matches!(request, Request::Prompt(_)) && !input.session_id.is_empty() {
        socket::send(run, &Request::Session(socket::bounded(&input.session_id)))?;
    }
    let mut messages = socket::send(run, &request)?;
    let payload = String::from_utf8_lossy(&payload);
    messages.retain(|message| !is_quoted_in(message, &payload));
    if messages.is_empty() {
        return Ok(());
    }
    writeln!(output, "{}", reply(event, &messages.join("\n")))
}

/// A shell command's result has the refusal already, from its standard error.
fn is_quoted_in(message: &str, json: &str) -> bool {
    json.contains(json!(message).to_string().trim_matches('"'))
}

/// Claude Code, Codex and Qwen Code capitalise their events, and want them named again in the reply.
fn reply(event: &str, context: &str) -> serde_json::Value {
    let event = if event == QWEN_EVENT { "UserPromptSubmit" } else { event };
    if event.starts_with(char::is_uppercase) {
        json!({"hookSpecificOutput": {"hookEventName": event, "additionalContext": context}})
    } else {
        json!({"additionalContext": context})
    }
}

/// Whether a shell's script is one of these hooks, and so none of the model's commands.
pub fn is_hook_command(script: &str) -> bool {
    // The longest path, and a little more.
    if script.len() > 4200 {
        return false;
    }
    let words = shlex::split(script).unwrap_or_default();
    let [program, subcommand, _event] = &words[..] else { return false };
    subcommand == "hook"
        && std::env::current_exe().is_ok_and(|reins| reins.as_os_str() == &**program)
}
