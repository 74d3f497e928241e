//! Prints the lines in which reins sees a secret, for the files named on standard input.
//!
//! `find TREE -type f | cargo run --release -p reins-secrets --example false_alarms`

use reins_secrets::{REDACTED, Scanner, redact};

fn main() -> std::io::Result<()> {
    let scanner = Scanner::new(Vec::new());
    let mut files = 0;
    let mut masked_files = 0;
    let mut lines = 0;
    let mut alarms = 0;
    for path in std::io::stdin().lines() {
        let path = path?;
        let Ok(text) = std::fs::read_to_string(&path) else { continue };
        files += 1;
        lines += text.lines().count();
        if !scanner.lines_with_secrets(text.as_bytes()).is_empty() {
            masked_files += 1;
            println!("{path} would be masked");
        }
        let redacted = redact(&text, scanner.spans(&text));
        for line in redacted.lines().filter(|line| line.contains(REDACTED) && !text.contains(line))
        {
            alarms += 1;
            println!("{path}: {line}");
        }
    }
    eprintln!("{alarms} of {lines} lines; {masked_files} of {files} files would be masked");
    Ok(())
}
