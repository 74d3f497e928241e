//! Prints each line in which reins sees a secret, for the files named on standard input.
//!
//! `find TREE -type f | cargo run --release -p reins-secrets --example false_alarms`

use reins_secrets::{REDACTED, known_spans, redact};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut files = 0;
    let mut lines = 0;
    let mut alarms = 0;
    for path in std::io::stdin().lines() {
        let path = path?;
        let Ok(text) = std::fs::read_to_string(&path) else { continue };
        files += 1;
        lines += text.lines().count();
        let redacted = redact(&text, known_spans(&text));
        if redacted == text {
            continue;
        }
        for line in redacted.lines().filter(|line| line.contains(REDACTED)) {
            alarms += 1;
            println!("{path}: {line}");
        }
    }
    eprintln!("{alarms} of {lines} lines, in {files} files");
    Ok(())
}
