//! The diagnostic log, for bug reports. It is apart from a run's own log, and off by default.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;

use env_logger::{Builder, Target};
use reins_model::text::shown;

use crate::output::say;

/// `REINS_LOG` is a level such as `debug`. Lines go to `REINS_LOG_FILE`, or to standard error.
pub fn start() {
    let Ok(filter) = std::env::var("REINS_LOG") else { return };
    let mut builder = Builder::new();
    builder.parse_filters(&filter).format(|out, record| {
        let time = jiff::Timestamp::now();
        let process = std::process::id();
        let text = record.args().to_string();
        writeln!(out, "{time:.3} {process} {} {}", record.level(), shown(&text))
    });
    if let Some(path) = std::env::var_os("REINS_LOG_FILE") {
        match File::options().append(true).create(true).mode(0o600).open(&path) {
            Ok(file) => drop(builder.target(Target::Pipe(Box::new(file)))),
            Err(error) => say(format!("cannot open REINS_LOG_FILE {}: {error}", path.display())),
        }
    }
    builder.init();
}
