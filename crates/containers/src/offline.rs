//! Whether a container or a build gets the network, and when to offer it.

use std::sync::LazyLock;

use aho_corasick::AhoCorasick;
use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use reins_model::{Grant, Verdict};

use crate::authorizer::{Authorizer, Need};

static FAILURES: LazyLock<AhoCorasick> = LazyLock::new(|| {
    let lines = include_str!("../data/offline.txt").lines();
    let phrases = lines.filter(|line| !line.is_empty() && !line.starts_with('#'));
    AhoCorasick::builder().ascii_case_insensitive(true).build(phrases).expect("short phrases")
});

/// What a container or a build can connect to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    /// Only the run's other containers.
    Run,
    Network,
}

impl Reach {
    /// What a request gets once its `needs` are permitted. An `ask` rule adds to those.
    pub fn of(authorizer: &dyn Authorizer, needs: &mut Vec<Need>) -> Self {
        if needs.iter().any(|need| need.grant == Grant::Network) {
            return Self::Network;
        }
        match authorizer.rule_for(&Grant::Network) {
            Some(Verdict::Allow | Verdict::Ask) => {
                needs.push(Need::new(Grant::Network, "it would have the network"));
                Self::Network
            }
            Some(Verdict::Deny) | None => Self::Run,
        }
    }
}

/// Offers the network if `output`, from something that has none, says that it is missed.
pub fn watch_for_missing_network(authorizer: &dyn Authorizer, subject: &str, output: &[u8]) {
    if FAILURES.is_match(output) || traces_in(output).any(|trace| FAILURES.is_match(&trace)) {
        authorizer.offer_network(subject);
    }
}

/// Over `/build`, BuildKit's output comes as lines of JSON with base64 in them.
fn traces_in(output: &[u8]) -> impl Iterator<Item = Vec<u8>> {
    const START: &[u8] = br#"{"id":"moby.buildkit.trace","aux":""#;
    let starts = memchr::memmem::find_iter(output, START).map(|at| &output[at + START.len()..]);
    starts.filter_map(|rest| STANDARD.decode(rest.split(|&byte| byte == b'"').next()?).ok())
}
