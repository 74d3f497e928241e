//! Reads the command line of a shell, such as `bash -euo pipefail -c SCRIPT`.

use std::ffi::OsStr;

/// The long options that take a value.
const VALUED: [&str; 2] = ["--rcfile", "--init-file"];

/// The script that `-c` gives. `argv` starts with the shell's own name.
pub fn script_of<Word: AsRef<OsStr>>(argv: &[Word]) -> Option<&Word> {
    let (letters, operands) = split_options(argv);
    if letters.contains('c') { operands.first() } else { None }
}

/// Whether the shell takes its commands from standard input.
pub fn reads_its_input(argv: &[impl AsRef<OsStr>]) -> bool {
    let (letters, operands) = split_options(argv);
    !letters.contains('c') && (operands.is_empty() || letters.contains('s'))
}

/// Returns the letters of the short options, and the words that follow all the options.
fn split_options<Word: AsRef<OsStr>>(argv: &[Word]) -> (String, &[Word]) {
    let mut letters = String::new();
    let mut next = 1;
    while let Some(word) = argv.get(next).and_then(|word| word.as_ref().to_str())
        && word.starts_with(['-', '+'])
    {
        next += 1;
        if word == "--" || word == "-" {
            break;
        }
        if word.starts_with("--") {
            next += usize::from(VALUED.contains(&word));
        } else {
            // Each `o` or `O` takes the name of a setting.
            next += word.matches(['o', 'O']).count();
            letters += word;
        }
    }
    (letters, argv.get(next..).unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_script_is_found_among_any_options() {
        for (line, script) in [
            ("sh -c ls", Some("ls")),
            ("bash -c -l ls name", Some("ls")),
            ("bash -euo pipefail -c ls", Some("ls")),
            ("bash -eoc pipefail ls", Some("ls")),
            ("bash --norc +O extglob --rcfile x -c -- ls", Some("ls")),
            ("bash build.sh -c ls", None),
            ("bash --norc", None),
            ("bash -o", None),
        ] {
            let argv: Vec<_> = line.split(' ').collect();
            assert_eq!(script_of(&argv).copied(), script, "{line}");
        }
        assert!(reads_its_input(&["bash", "-o", "pipefail"]) && !reads_its_input(&["sh", "x"]));
    }
}
