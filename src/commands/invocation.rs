//! The arguments of this process, and those for a run that follows on from it.

use std::ffi::OsString;

use reins_store::Invocation;

/// This process's arguments, which end with `command`.
pub fn typed(command: &[OsString]) -> Option<Invocation> {
    let mut options = Vec::from_iter(std::env::args_os().skip(1));
    options.truncate(options.len().checked_sub(command.len())?);
    Some(Invocation { options, command: command.to_vec() })
}

/// `options`, with `flag` in place of any `--stage` or `--resume`.
pub fn with_stage_flag(options: &[OsString], flag: String) -> Vec<OsString> {
    let mut changed = Vec::new();
    let mut typed = options.iter();
    while let Some(word) = typed.next() {
        if word == "--resume" {
            typed.next();
        } else if word != "--stage" && !word.as_encoded_bytes().starts_with(b"--resume=") {
            changed.push(word.clone());
        }
    }
    let at = usize::from(changed.first().is_some_and(|word| word == "exec"));
    changed.insert(at, flag.into());
    changed
}
