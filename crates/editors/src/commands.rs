//! `/reins-undo` and the like. Each runs the command of that name, outside the run.

use std::io;
use std::process::Stdio;

use reins_jsonrpc::Message;
use reins_store::Runs;

use crate::event::{Event, Events};
use crate::launch::reins_in;
use crate::output::{DiffForm, Output};
use crate::run::Run;
use crate::text::{code_block, code_line};

const PREFIX: &str = "/reins-";
/// More output than this is for a terminal.
const MAX_TEXT_BYTES: usize = 256 << 10;

pub struct Command {
    /// Without the slash.
    pub name: &'static str,
    pub description: &'static str,
    /// What may follow the name.
    pub hint: &'static str,
}

pub const COMMANDS: [Command; 4] = [
    Command {
        name: "reins-undo",
        description: "Take back the last prompt that changed something, or the one with this number",
        hint: "[N] [PATH...]",
    },
    Command { name: "reins-redo", description: "Take back the latest undo", hint: "[PATH...]" },
    Command {
        name: "reins-diff",
        description: "Show what this run changed, or the prompt with this number",
        hint: "[N] [PATH...]",
    },
    Command {
        name: "reins-show",
        description: "List the numbered prompts, with their commands, files and refusals",
        hint: "[N]",
    },
];

/// Whether a prompt is for reins. A misspelt command is too, so that it does not reach the model.
pub fn is_command(typed: &str) -> bool {
    typed.starts_with(PREFIX)
}

/// Runs the command in the background. `prompt` comes back in an event, with the output.
pub fn start(
    typed: &str,
    run: &Run,
    form: DiffForm,
    prompt: Message,
    events: &Events,
) -> io::Result<()> {
    let redo = arguments("/reins-redo", run, form).unwrap_or_default().join(" ");
    let arguments = arguments(typed, run, form);
    let mut reins = reins_in(&run.workspace.folder)?;
    events.add(move || {
        let output = arguments.and_then(|arguments| {
            let finished = reins.args(&arguments).stdin(Stdio::null()).output();
            Ok(output_of(&arguments, &finished.map_err(|error| error.to_string())?, &redo))
        });
        let output = output.unwrap_or_else(|markdown| Output { markdown, files: Vec::new() });
        [Event::CommandDone(prompt, output)]
    })?;
    Ok(())
}

fn arguments(typed: &str, run: &Run, form: DiffForm) -> Result<Vec<String>, String> {
    let mut words = shlex::split(typed).ok_or("A quotation mark is not closed.")?;
    let name = words.remove(0);
    if !COMMANDS.iter().any(|command| command.name == &name[1..]) {
        return Err(help());
    }
    let name = &name[PREFIX.len()..];
    if let Some(first) = words.first_mut().filter(|first| first.parse::<usize>().is_ok()) {
        first.insert_str(0, "--prompt=");
    }
    let has_flag = |flags: &[&str]| {
        words.iter().any(|word| flags.contains(&word.split('=').next().unwrap_or_default()))
    };
    let has_moment = has_flag(&["--prompt", "--last", "--to", "--since", "--list", "--run"]);
    let mut added = vec![name];
    match name {
        "undo" if !has_moment => added.push("--prompt"),
        // After a conversation is loaded again, its changes are an earlier run's.
        "diff" if !has_moment && !run.dir.has_prompts() => added.push("--prompt"),
        _ => {}
    }
    if name == "diff" && form == DiffForm::Texts && !has_flag(&["--stat"]) {
        added.push("--texts");
    }
    if name != "show" && !has_moment && is_beside_another(run) {
        added.extend(["--run", run.dir.id()]);
    }
    Ok(added.into_iter().map(str::to_owned).chain(words).collect())
}

/// The workspace's latest prompt may then be another agent's.
fn is_beside_another(run: &Run) -> bool {
    let Some(state) = run.dir.folder.ancestors().nth(2) else { return false };
    Runs::new(state.to_owned()).overlapping(&run.dir).iter().any(|other| other.has_prompts())
}

/// `redo` is what `/reins-redo` would run. Advice to run anything else is left for a terminal.
fn output_of(arguments: &[String], finished: &std::process::Output, redo: &str) -> Output {
    let printed = String::from_utf8_lossy(&finished.stdout);
    let said = String::from_utf8_lossy(&finished.stderr);
    let said = said.replace(&format!("`reins {redo}`"), "/reins-redo");
    let mut output = Output::default();
    if arguments.iter().any(|word| word == "--texts") {
        output.files = printed.lines().filter_map(|line| serde_json::from_str(line).ok()).collect();
    } else if !printed.is_empty() {
        let language = if arguments[0] == "diff" { "diff" } else { "" };
        output.markdown =
            code_block(language, &printed[..printed.floor_char_boundary(MAX_TEXT_BYTES)]);
        if printed.len() > MAX_TEXT_BYTES {
            output.markdown += "That is only the start. Name some files, or use a terminal.\n";
        }
    }
    output.markdown.extend(said.lines().filter(|line| !line.is_empty()).map(code_line));
    if output.markdown.is_empty() && output.files.is_empty() {
        output.markdown = "Nothing has changed.".into();
    }
    output
}

fn help() -> String {
    let row = |command: &Command| {
        format!("- `/{} {}`: {}\n", command.name, command.hint, command.description)
    };
    format!("reins has these commands:\n\n{}", COMMANDS.iter().map(row).collect::<String>())
}
