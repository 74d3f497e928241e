//! Asks a container engine for an image. Its own client knows the user's contexts and sockets.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::error::About;

/// The clients that can provide an image, in the order in which they are tried.
pub const ENGINES: [&str; 2] = ["docker", "podman"];

/// An image that an engine has.
pub struct EngineImage<'a> {
    client: &'a Path,
    /// The engine's own id for it.
    pub id: String,
}

impl<'a> EngineImage<'a> {
    /// Pulls nothing. The error gives each client's own words.
    pub fn find(clients: &'a [PathBuf], name: &OsStr) -> io::Result<Self> {
        let mut failures = Vec::new();
        for client in clients {
            let mut inspect = Command::new(client);
            inspect.args(["image", "inspect", "--format", "{{.Id}}", "--"]).arg(name);
            match run(inspect) {
                Ok(id) => return Ok(Self { client, id }),
                Err(error) => failures.push(error.to_string()),
            }
        }
        if failures.is_empty() {
            failures.push(format!("neither {} is installed", ENGINES.join(" nor ")));
        }
        Err(io::Error::other(format!("there is no such file, and {}", failures.join("; "))))
    }

    /// Writes it as an archive.
    pub fn save(&self, to: &File) -> io::Result<()> {
        let mut save = Command::new(self.client);
        save.args(["save", "--", &self.id]).stdout(to.try_clone()?);
        run(save).map(drop)
    }
}

/// Returns what the command printed.
fn run(mut command: Command) -> io::Result<String> {
    let program = PathBuf::from(command.get_program());
    let name = program.file_name().unwrap_or_default().display();
    let output = command.stdin(Stdio::null()).output().about(&name)?;
    if !output.status.success() {
        let complaint = String::from_utf8_lossy(&output.stderr);
        return Err(io::Error::other(format!("{name} says: {}", complaint.trim())));
    }
    Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}
