//! The parts that this program plays for a run, besides being its command line.

use std::ffi::OsString;
use std::process::ExitCode;

use reins_model::text::shown_lines;

const CANNOT_START: u8 = 125;

/// `None` if the arguments name no such part.
pub fn play(arguments: &[OsString]) -> Option<ExitCode> {
    let outcome = if arguments.get(1).is_some_and(|flag| flag == reins_session::SERVER_FLAG) {
        reins_session::serve().map(|()| 0)
    } else if arguments.get(1).is_some_and(|flag| flag == reins_containers::HELPER_FLAG) {
        reins_containers::run_helper(&arguments[2..]).map(|()| 0)
    } else {
        reins_vm::play_part(arguments)?
    };
    let status = outcome.unwrap_or_else(|error| {
        eprintln!("reins: {}", shown_lines(error.to_string().as_bytes()));
        CANNOT_START
    });
    Some(status.into())
}
