//! How masking scales with the number of secrets in a file.
//!
//! `cargo bench --bench masks` reads and edits a `.env` of 16,000 secrets and one of a tenth of that.

use std::error::Error;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use sha2::{Digest, Sha256};

const SECRETS: usize = 16_000;
/// Ten times the secrets may take this many times the time, and still count as linear.
const MAX_GROWTH: f64 = 15.0;

fn main() -> Result<(), Box<dyn Error>> {
    let small = measure(SECRETS / 10)?;
    let growth = measure(SECRETS)?.div_duration_f64(small);
    println!("masking ten times the secrets: {growth:.1} times the time (at most {MAX_GROWTH})");
    if growth > MAX_GROWTH { Err("a target was missed".into()) } else { Ok(()) }
}

fn measure(secrets: usize) -> Result<Duration, Box<dyn Error>> {
    let home = tempfile::tempdir()?;
    let project = home.path().join("project");
    let line = |number: usize| {
        format!(
            "SERVICE{number}_TOKEN={}\n",
            hex::encode(&Sha256::digest(number.to_le_bytes())[..16])
        )
    };
    let content: String = (0..secrets).map(line).collect();
    std::fs::create_dir(&project)?;
    std::fs::write(project.join(".env"), &content)?;

    let mut command = Command::new(env!("CARGO_BIN_EXE_reins"));
    command.args(["exec", "--quiet", "--mask=read:.env", "--", "sed", "-i", "$aPORT=1", ".env"]);
    command.env_clear().env("HOME", home.path()).env("PATH", "/usr/bin:/bin");
    let started = Instant::now();
    command.current_dir(&project).stdin(Stdio::null()).status()?;
    let time = started.elapsed();
    if std::fs::read_to_string(project.join(".env"))? != content + "PORT=1\n" {
        return Err("the edit did not keep the secrets".into());
    }
    println!("{secrets} secrets: {time:.2?}");
    Ok(time)
}
