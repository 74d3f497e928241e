//! The write throttle: one token bucket for calls, and one for bytes.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use reins_policy::Settings;
use reins_supervisor::{Call, RESTART};
use rustix::io::Result;

use crate::support::Reporter;

const MINUTE: f64 = 60.0;
/// How often a waiting caller is checked for signals.
const POLL_INTERVAL: Duration = Duration::from_millis(40);
/// Lets rounding errors pass without a delay.
const TOLERANCE: f64 = 1e-6;

pub struct Throttle {
    started: Instant,
    audit_mode: bool,
    state: Mutex<State>,
    reporter: Arc<Reporter>,
}

struct State {
    calls: Bucket,
    bytes: Bucket,
    /// When each process that left to handle a signal may write.
    kept_turns: HashMap<i32, f64>,
    has_warned: bool,
}

/// What the throttle did to a write.
#[derive(Clone, Copy, PartialEq)]
pub enum Delay {
    None,
    Waited(Duration),
    /// It would have waited, but for `audit_mode`.
    Waived,
}

impl Throttle {
    pub fn new(settings: &Settings, reporter: Arc<Reporter>) -> Self {
        let state = State {
            calls: Bucket::new(settings.max_writes_per_minute.map(|limit| limit.get().into())),
            bytes: Bucket::new(settings.max_bytes_per_minute.map(|limit| limit.0 as f64)),
            kept_turns: HashMap::new(),
            has_warned: false,
        };
        Self {
            started: Instant::now(),
            audit_mode: settings.audit_mode,
            state: Mutex::new(state),
            reporter,
        }
    }

    /// Spends one call and `bytes`, and waits until they are earned.
    pub fn wait(&self, bytes: u64, call: &Call<'_>) -> Result<Delay> {
        let mut state = self.state.lock();
        let arrived = self.now();
        let turn = match state.kept_turns.remove(&call.pid()) {
            Some(turn) => turn,
            None => {
                let calls = state.calls.after_spending(1.0, arrived);
                let bytes = state.bytes.after_spending(bytes as f64, arrived);
                let turn = calls.earned_at.max(bytes.earned_at);
                let must_wait = turn > arrived + TOLERANCE;
                if must_wait && self.audit_mode {
                    return Ok(Delay::Waived);
                }
                state.calls = calls;
                state.bytes = bytes;
                if !must_wait {
                    return Ok(Delay::None);
                }
                turn
            }
        };
        let has_warned = std::mem::replace(&mut state.has_warned, true);
        drop(state);
        if !has_warned {
            self.reporter.warn(
                "writes to the workspace have reached the policy's limit, and are now being delayed"
                    .into(),
            );
        }
        self.sleep_until(turn, call)?;
        Ok(Delay::Waited(Duration::from_secs_f64(self.now() - arrived)))
    }

    fn sleep_until(&self, turn: f64, call: &Call<'_>) -> Result<()> {
        while let Ok(left) = Duration::try_from_secs_f64(turn - self.now()) {
            if let Err(errno) = call.keep_waiting() {
                if errno == RESTART {
                    self.state.lock().kept_turns.insert(call.pid(), turn);
                }
                return Err(errno);
            }
            std::thread::sleep(left.min(POLL_INTERVAL));
        }
        Ok(())
    }

    /// Seconds since the run began.
    fn now(&self) -> f64 {
        self.started.elapsed().as_secs_f64()
    }
}

/// A token bucket, kept as the time at which all the tokens spent so far will have been earned.
/// Each caller gets its own time on arrival, so they are served in order.
#[derive(Clone, Copy)]
struct Bucket {
    seconds_per_token: f64,
    earned_at: f64,
}

impl Bucket {
    /// With no limit, tokens cost nothing.
    fn new(per_minute: Option<f64>) -> Self {
        let seconds_per_token = per_minute.map_or(0.0, |limit| MINUTE / limit);
        Self { seconds_per_token, earned_at: -MINUTE }
    }

    fn after_spending(self, tokens: f64, now: f64) -> Self {
        let earned_at = self.earned_at.max(now - MINUTE) + tokens * self.seconds_per_token;
        Self { earned_at, ..self }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bucket_holds_a_minutes_allowance_and_refills_evenly() {
        let bucket = Bucket::new(Some(30.0)).after_spending(30.0, 0.0);
        assert_eq!(bucket.earned_at, 0.0);
        assert_eq!(bucket.after_spending(3.0, 0.0).earned_at, 6.0);
        // An hour's rest earns no more than a minute's.
        assert_eq!(bucket.after_spending(31.0, 3600.0).earned_at, 3602.0);
    }
}
