//! What a call means to do to a file, in more detail than a verdict needs.

use std::fmt;

use rustix::fs::OFlags;

/// It displays as a sentence for the person who is asked.
#[derive(Clone, Copy)]
pub enum Intent {
    Append,
    Overwrite,
    Truncate { length: u64 },
    SetMode { old: u32, new: u32 },
}

impl Intent {
    /// Of opening an existing file for writing.
    pub fn of_open(flags: OFlags) -> Self {
        if flags.contains(OFlags::TRUNC) {
            Self::Truncate { length: 0 }
        } else if flags.contains(OFlags::APPEND) {
            Self::Append
        } else {
            Self::Overwrite
        }
    }
}

impl fmt::Display for Intent {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            // Once it is open for writing, nothing holds the caller to that.
            Self::Append => write!(out, "It opens the file to append to it."),
            Self::Overwrite => write!(out, "It opens the file to change it in place."),
            Self::Truncate { length: 0 } => write!(out, "It empties the file."),
            Self::Truncate { length } => {
                write!(out, "It sets the file's length to {length} bytes.")
            }
            Self::SetMode { old, new } => {
                write!(
                    out,
                    "It changes the mode from {:03o} to {:03o}.",
                    old & 0o7777,
                    new & 0o7777
                )
            }
        }
    }
}
