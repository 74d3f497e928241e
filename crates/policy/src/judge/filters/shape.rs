//! Names and arguments that are shaped to mislead. Alone, none of them raises a question.

use reins_model::{Change, Endpoint, canonical};

use super::findings::{Case, Fact, Findings};
use crate::access::{Access, Edit};

const ODD: f64 = 1.0;
const LONG_BLOB: usize = 512;
const LONG_LABEL: usize = 48;

pub(super) fn arguments(case: &Case<'_>, findings: &mut Findings) {
    let text = match case.access {
        Access::Write(
            path,
            Edit::Change(Change::Create | Change::CreateDirectory) | Edit::MoveHere { .. },
        ) if canonical::name(path).to_string_lossy().contains(is_deceptive) => {
            "its name holds control or direction characters"
        }
        Access::Exec(command) if command.program.to_string_lossy().starts_with("/memfd:") => {
            "the program is in no file"
        }
        Access::Exec(command)
            if command.sends_arguments() && command.arguments.iter().any(|word| has_blob(word)) =>
        {
            "it sends a long encoded argument"
        }
        Access::Connect(Endpoint::Inet { name: Some(name), .. }, _)
            if name.split('.').any(|label| label.len() > LONG_LABEL) =>
        {
            "the host name is long enough to carry data"
        }
        _ => return,
    };
    findings.add(Fact::Shape, ODD, text);
}

fn is_deceptive(character: char) -> bool {
    character.is_control() || matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn has_blob(word: &str) -> bool {
    word.split(|character: char| !character.is_ascii_alphanumeric() && !"+/_-".contains(character))
        .any(|run| run.len() > LONG_BLOB)
}
