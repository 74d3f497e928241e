//! `show` and `diff` inside a run. Its supervisor runs them outside, for that workspace alone.

use std::ffi::OsString;
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use reins_agents::{Request, VIEW_VARIABLE, socket};

use crate::output::stdout;

const PATHS_PER_REQUEST: usize = 50;

/// Has the supervisor of `run` run this command line, and prints what came of it.
pub fn forward(run: &str, arguments: &[OsString]) -> Result<()> {
    let text = |word: &OsString| {
        word.clone().into_string().map_err(|_| anyhow!("inside a run, paths must be UTF-8"))
    };
    let mut arguments = arguments.iter().map(text).collect::<Result<Vec<_>>>()?;
    let is_chosen = arguments.iter().any(|word| word.starts_with("--color"));
    if io::stdout().is_terminal() && !is_chosen && std::env::var_os("NO_COLOR").is_none() {
        arguments.insert(1, "--color=always".into());
    }
    let [output, errors] = request(run, arguments)?;
    let mut out = stdout();
    out.write_all(output.as_bytes())?;
    out.flush()?;
    Ok(io::stderr().write_all(errors.as_bytes())?)
}

/// The checkpoint of the prompt with this number, which must be one of `run`'s own.
pub fn checkpoint_of(run: &str, number: usize) -> Result<u64> {
    let arguments = vec!["show".into(), "--json".into(), format!("--prompt={number}")];
    let [json, _] = request(run, arguments)?;
    let turn: serde_json::Value = serde_json::from_str(&json)?;
    ensure!(
        turn["run"] == run,
        "prompt {number} is an earlier run's; undo it from another terminal"
    );
    turn["checkpoint"].as_u64().with_context(|| format!("prompt {number} changed nothing"))
}

/// Returns the view's output, and its errors.
fn request(run: &str, arguments: Vec<String>) -> Result<[String; 2]> {
    let directory = std::env::current_dir()?.into();
    let reply = socket::send(run, &Request::View { arguments, directory }).map_err(|error| {
        let lines = error.to_string().replace("reins: ", "");
        anyhow!(Vec::from_iter(lines.lines()).join("; "))
    })?;
    reply.try_into().map_err(|_| anyhow!("run {run} gave no view"))
}

/// The id of the run that will read this process's output, if one will.
pub fn reader() -> Option<String> {
    std::env::var(VIEW_VARIABLE).ok()
}

/// How a run may be shown a file.
#[derive(Clone, Copy, PartialEq)]
pub enum Visibility {
    Plain,
    Masked,
    Hidden,
}

/// Asks `run` about each of these files.
pub fn visibility(run: &str, paths: &[&Path]) -> Result<Vec<(PathBuf, Visibility)>> {
    let mut all = Vec::new();
    for batch in paths.chunks(PATHS_PER_REQUEST) {
        let words =
            socket::send(run, &Request::Visibility(batch.iter().map(Into::into).collect()))?;
        ensure!(words.len() == batch.len(), "run {run} did not say which files it may see");
        for (path, word) in batch.iter().zip(words) {
            let visibility = match word.as_str() {
                "plain" => Visibility::Plain,
                "masked" => Visibility::Masked,
                _ => Visibility::Hidden,
            };
            all.push((path.to_path_buf(), visibility));
        }
    }
    Ok(all)
}
