//! `reins show` and `reins diff` inside the run, which cannot reach the state folder itself.
//!
//! The command runs outside. It keeps to the run's workspace, and asks how it may show each file.

use std::io::{self, Read, Seek};
use std::path::Path;
use std::process::{Command, Stdio};

use reins_agents::socket::Reply;
use reins_model::{Action, Verdict};
use reins_policy::Policy;
use reins_supervisor::evidence::Files;

use crate::decide::RunContext;

const VIEWS: [&str; 2] = ["show", "diff"];
const MAX_OUTPUT_BYTES: u64 = 32 << 20;

pub fn view(run: &RunContext, arguments: &[String], directory: &Path) -> io::Result<Reply> {
    if !arguments.first().is_some_and(|name| VIEWS.contains(&name.as_str())) {
        return Ok(Err("only `reins show` and `reins diff` work this way".into()));
    }
    let base = run.dir.base();
    let directory = directory.canonicalize().ok().filter(|folder| folder.starts_with(base));
    let mut errors = tempfile::tempfile_in(&run.dir.folder)?;
    let mut child = Command::new("/proc/self/exe")
        .args(arguments)
        .current_dir(directory.as_deref().unwrap_or(base))
        .env(reins_agents::VIEW_VARIABLE, run.dir.id())
        .env_remove(reins_agents::RUN_VARIABLE)
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(errors.try_clone()?)
        .spawn()?;
    let output = child.stdout.take().map(|output| read_text(&run.policy, output));
    let has_succeeded = child.wait()?.success();
    let output = output.transpose()?.unwrap_or_default();
    errors.rewind()?;
    let errors = read_text(&run.policy, errors)?;
    Ok(if has_succeeded { Ok(vec![output, errors]) } else { Err(errors) })
}

/// A view must not show what the run could not read.
pub fn visibility(run: &RunContext, path: &Path) -> &'static str {
    let evidence = &Files;
    let may_read = run.judge.judge(&Action::Read { path }, evidence).verdict == Verdict::Allow;
    if !may_read && run.policy.masking(path, evidence).is_none() {
        "hidden"
    } else if !may_read || run.policy.is_secret_file(path, evidence) {
        "masked"
    } else {
        "plain"
    }
}

fn read_text(policy: &Policy, stream: impl Read) -> io::Result<String> {
    let mut bytes = Vec::new();
    if stream.take(MAX_OUTPUT_BYTES).read_to_end(&mut bytes)? as u64 == MAX_OUTPUT_BYTES {
        return Err(io::Error::other("the output is over 32 MiB; name some files"));
    }
    Ok(policy.redact(&String::from_utf8_lossy(&bytes)).into_owned())
}
