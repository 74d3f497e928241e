//! The command that resumes an agent's session under reins. The one that the agent prints itself
//! would run it with no reins, and with its own prompts off.

use std::ffi::OsString;

use parking_lot::Mutex;
use reins_engine::Notice;
use reins_model::join_words;
use reins_policy::{Places, Profile};

use crate::commands::invocation;

/// With one of these, an agent only prints something.
const INQUIRIES: [&str; 3] = ["--help", "-h", "--version"];
const MAX_SESSION_ID_BYTES: usize = 128;

pub struct Resume {
    profile: Profile,
    /// What the user typed after `reins`, before the command.
    options: Vec<OsString>,
    /// The command, up to and including the word that starts the agent.
    launcher: Vec<OsString>,
    arguments: Vec<OsString>,
    is_staged: bool,
    run: Mutex<String>,
    session: Mutex<Option<String>>,
}

impl Resume {
    /// `command` is as the user typed it. `None` if it starts no session of an agent.
    pub fn of(command: &[OsString], profile: Option<&str>, is_staged: bool) -> Option<Self> {
        let profile = Profile::choose(profile, command, &Places::find().ok()?).ok()?;
        let agent = if command[0] == profile.name { 0 } else { profile.position_in(command)? };
        let is_inquiry =
            command.get(agent + 1).is_some_and(|first| INQUIRIES.iter().any(|word| first == word));
        if !profile.is_agent() || is_inquiry || profile.flags_position(command, agent).is_none() {
            return None;
        }
        Some(Self {
            profile,
            options: invocation::typed(command)?.options,
            launcher: command[..=agent].to_vec(),
            arguments: command[agent + 1..].to_vec(),
            is_staged,
            run: Mutex::default(),
            session: Mutex::default(),
        })
    }

    /// Learns the ids of the run and of the session.
    pub fn observe(&self, notice: &Notice) {
        match notice {
            Notice::Started(run) => self.run.lock().clone_from(run),
            Notice::Session(id) if is_plain_id(id) => *self.session.lock() = Some(id.clone()),
            _ => {}
        }
    }

    /// Quoted for a shell.
    pub fn command(&self) -> String {
        let mut words = vec![OsString::from("reins")];
        words.extend(self.options_for_next_run());
        words.extend_from_slice(&self.launcher);
        words
            .extend(self.profile.resume_arguments(&self.arguments, self.session.lock().as_deref()));
        join_words(words.iter().map(|word| word.to_string_lossy()))
    }

    /// A staged run goes on from its own stage.
    fn options_for_next_run(&self) -> Vec<OsString> {
        if !self.is_staged {
            return self.options.clone();
        }
        invocation::with_stage_flag(&self.options, format!("--resume={}", self.run.lock()))
    }
}

/// Any program of the run can report a session, and must not get a flag into the command that way.
fn is_plain_id(id: &str) -> bool {
    id.len() <= MAX_SESSION_ID_BYTES
        && id.starts_with(|first: char| first.is_ascii_alphanumeric())
        && id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
}
