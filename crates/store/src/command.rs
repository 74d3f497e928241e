//! Commands as the model wrote them, without the shell that the agent wraps them in.

use std::path::Path;

const SHELLS: [&str; 5] = ["bash", "dash", "ksh", "sh", "zsh"];

/// The script of `bash -c SCRIPT` and its like, or else the command line as it is. If the script
/// only prepares a shell and then calls `eval`, as Claude Code's does, it is what that evaluates.
pub fn command_text(command_line: &str) -> String {
    let Some(script) = shell_script(command_line) else { return command_line.to_owned() };
    evaluated(&script).unwrap_or(script)
}

fn shell_script(command_line: &str) -> Option<String> {
    let argv = Vec::from_iter(shlex::Shlex::new(command_line));
    if !SHELLS.contains(&Path::new(argv.first()?).file_name()?.to_str()?) {
        return None;
    }
    reins_agents::shell::script_of(&argv).cloned()
}

/// Only format 1 stored this wrapper. Later runs remove it by their agent's profile.
fn evaluated(script: &str) -> Option<String> {
    let (_, rest) = script.split_once("&& eval ")?;
    // The wrapper ends by reporting the directory that the command left the shell in.
    if !rest.contains("&& pwd -P >") {
        return None;
    }
    shlex::Shlex::new(rest).next()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wrappers_are_removed_and_other_commands_kept() {
        let wrapped = r#"source /h/snapshot.sh 2>/dev/null || true && eval 'echo '"'"'a b'"'"' >f' < /dev/null && pwd -P >| /tmp/cwd"#;
        let wrapped = format!("/bin/bash -c -l {}", shlex::try_quote(wrapped).unwrap());
        let cases = [
            (&*wrapped, "echo 'a b' >f"),
            ("/usr/bin/bash -lc 'rm a.py'", "rm a.py"),
            ("sh -c 'cd x && eval ls'", "cd x && eval ls"),
            ("bash build.sh -c x", "bash build.sh -c x"),
            ("gcc -c main.c", "gcc -c main.c"),
            ("bash -c 'cut sho…", "bash -c 'cut sho…"),
        ];
        for (line, expected) in cases {
            assert_eq!(command_text(line), expected);
        }
    }
}
