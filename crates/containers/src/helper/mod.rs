//! What reins does inside a container of its own. The engine mounts the reins program there, in an
//! empty image, so no image has to be pulled or trusted.

mod forward;
mod hand_back;

use std::ffi::OsString;
use std::io;

pub use forward::TARGET;
pub use hand_back::{FILES, LIST};

use crate::host::Owners;

/// The first argument of the reins program in such a container.
pub const HELPER_FLAG: &str = "--container-helper";

/// Does the job that the arguments after [`HELPER_FLAG`] name.
pub fn run_helper(arguments: &[OsString]) -> io::Result<()> {
    let words = Vec::from_iter(arguments.iter().filter_map(|word| word.to_str()));
    match words[..] {
        ["forward", ref ports @ ..] => forward::serve(ports),
        ["hand-back", "root"] => hand_back::hand_back(Owners::Root),
        ["hand-back", "all"] => hand_back::hand_back(Owners::All),
        _ => Err(io::Error::other("there is no such helper")),
    }
}
