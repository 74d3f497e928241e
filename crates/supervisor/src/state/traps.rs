//! Which calls a run traps.

/// What decides how much is trapped.
#[derive(Clone, Copy, Debug, Default)]
pub struct Traps {
    pub reads: bool,
    pub writes: bool,
    /// Whether the run has capabilities, and so can change its credentials.
    pub privileged: bool,
    pub landlock_abi: i32,
    /// Whether the run has process ids of its own.
    pub isolated: bool,
    /// Whether its TCP servers get other ports than they ask for.
    pub private_ports: bool,
    /// Under ptrace, the number of the descriptor through which others are handed over.
    pub channel: Option<i32>,
}

impl Traps {
    pub fn landlock_scopes_signals(self) -> bool {
        self.landlock_abi >= 6
    }

    pub fn landlock_confines_sends(self) -> bool {
        self.landlock_abi >= 10
    }
}
