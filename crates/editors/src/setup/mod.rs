//! The settings with which editors and shells start agents through reins.

mod editors;
mod file;
mod json;
mod machine;
mod setting;
mod snippets;

pub use self::editors::{codex_program, editor_names};
pub use self::machine::Machine;
pub use self::setting::{Outcome, Setting};
