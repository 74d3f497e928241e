//! Released names and signatures that have since been replaced.

/// The first profiles. [`Profile::names`](crate::Profile::names) has them all.
pub fn profile_names() -> [&'static str; 6] {
    ["aider", "claude", "codex", "gemini", "generic", "opencode"]
}
