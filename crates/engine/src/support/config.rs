//! What a run is asked to be.

use std::time::Duration;

use reins_policy::{Settings, Size};
use reins_store::Invocation;
use reins_supervisor::BackendKind;

/// The arguments of `reins exec`.
#[derive(Clone, Debug)]
pub struct Config {
    /// The command, and the layers of policy.
    pub policy: reins_policy::Options,
    /// A name that will do in place of the run's id.
    pub name: Option<String>,
    /// What to do with a question. With `None`, it waits if someone is there to answer.
    pub on_ask: Option<OnAsk>,
    /// How long a question waits before it is refused.
    pub ask_timeout: Duration,
    /// Whether questions are drawn on the terminal.
    pub prompting: Prompting,
    /// How calls are caught. With `None`, the fastest way that works.
    pub backend: Option<BackendKind>,
    /// How reads are guarded.
    pub reads: Reads,
    /// Whether the run gets a read-only system and an empty home.
    pub isolate: bool,
    /// The container image to use as the root: an archive, or a name that the local engine knows.
    pub image: Option<std::ffi::OsString>,
    /// Whether changes to the workspace are kept aside.
    pub stage: bool,
    /// The run whose stage this one takes over.
    pub resume: Option<String>,
    /// Whether the run's TCP servers get ports of their own.
    pub private_ports: bool,
    /// What `reins restart` repeats, for a detached run.
    pub invocation: Option<Invocation>,
    /// Limits on processes, memory and time.
    pub limits: Limits,
    /// Variables to pass on even if they hold a secret.
    pub passed_variables: Vec<String>,
    /// Whether to pass on only the basic variables.
    pub clean_environment: bool,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            policy: reins_policy::Options::default(),
            name: None,
            on_ask: None,
            ask_timeout: Duration::from_secs(300),
            prompting: Prompting::Terminal,
            backend: None,
            reads: Reads::Watch,
            isolate: false,
            image: None,
            stage: false,
            resume: None,
            private_ports: false,
            invocation: None,
            limits: Limits::default(),
            passed_variables: Vec::new(),
            clean_environment: false,
        }
    }
}

/// What to do with a question.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnAsk {
    /// Allow it, and also what would be denied, but for reins's own controls.
    Monitor,
    /// Hold the caller until a person answers.
    Wait,
    /// Refuse at once.
    Deny,
    /// Approve at once.
    Allow,
}

/// Where a run's questions can be answered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Prompting {
    /// At the run's terminal, if it has one, and over its control socket.
    Terminal,
    /// Over the control socket alone.
    ControlSocket,
}

/// How reads are guarded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reads {
    /// Each open is judged.
    Watch,
    /// Landlock hides the credential stores, and no read is trapped.
    Kernel,
}

/// `--max-processes`, `--max-memory` and `--max-time`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Limits {
    /// The most processes and threads at once.
    pub processes: Option<u32>,
    /// The most memory.
    pub memory: Option<Size>,
    /// How long the run may last.
    pub time: Option<Duration>,
}

/// Whether the policy needs the calls that put bytes into files to be trapped.
pub fn traps_writes(settings: &Settings) -> bool {
    settings.log_file.is_some()
        || settings.max_writes_per_minute.is_some()
        || settings.max_bytes_per_minute.is_some()
}
