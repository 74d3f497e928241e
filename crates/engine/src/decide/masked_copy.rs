//! A file's masked copy, as far as a verdict depends on it.

use std::path::Path;

use reins_model::{Evidence, Reason, Verdict};
use reins_policy::{Judgement, Masking, Policy};
use reins_secrets::{MAX_FILE_BYTES, Mask};

use crate::support::Environment;

pub struct MaskedCopy {
    /// When a caller gets it.
    pub masking: Masking,
    pub mask: Mask,
    pub content: Vec<u8>,
}

impl MaskedCopy {
    /// `None` if the file as it is now has no masked copy for this caller.
    pub fn of(
        policy: &Policy,
        path: &Path,
        environment: &Environment,
        evidence: &dyn Evidence,
    ) -> Option<Self> {
        let masking = policy.masking(path, evidence)?;
        let real = evidence.content(path, MAX_FILE_BYTES)?;
        let mut mask = new_mask(policy, path, environment);
        let content = mask.hide(&real, &|text| policy.secret_spans(text)).ok()?;
        Some(Self { masking, mask, content })
    }
}

/// Turns the judgement of the real content into that of its copy.
pub fn allow_as_copy(judgement: &mut Judgement) {
    judgement.verdict = Verdict::Allow;
    judgement.score = 0.0;
    judgement.causes.clear();
    let text = "the run gets a copy without its secrets".into();
    judgement.reasons.push(Reason { source: "mask".into(), score: 0.0, text });
}

pub fn new_mask(policy: &Policy, path: &Path, environment: &Environment) -> Mask {
    let mut mask = Mask::new(path, policy.meant(path));
    // A shell profile would otherwise replace the agent's own key with a placeholder.
    for (name, value) in environment {
        mask.reveal(&name.to_string_lossy(), &value.to_string_lossy());
    }
    mask
}
