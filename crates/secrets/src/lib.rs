//! Finds secrets, and makes masked copies: the same file, with a placeholder for each secret.
//! Nothing here does any I/O.
//!
//! - A [`Scanner`] finds secrets in any text by their format, and a [`Watchlist`] by their value.
//! - A [`Finder`] knows a file's syntax and what it is [`Meant`] for. It splits the text into
//!   settings, and picks the [`Secret`]s among them by name, by look and by a [`Detector`].
//! - A [`Mask`] belongs to one file. [`Mask::hide`] makes the copy, and [`Mask::restore`] puts the
//!   real values back into an edited copy, each under its own key only.
//! - [`Mask::credentials`] lists the placeholders that may become real on the wire, and for whom.
//! - A [`Vault`] does the same for the agent's own keys, logins and settings.
//!
//! ```
//! use reins_secrets::{Mask, Meant};
//!
//! let no_formats = |_: &str| Vec::new();
//! let mut mask = Mask::new("/project/.env".as_ref(), Meant::ForSecrets);
//! let copy = String::from_utf8(mask.hide(b"PORT=3000\nTOKEN=k3Vd9Qw1z\n", &no_formats)?)?;
//! assert!(copy.starts_with("PORT=3000\nTOKEN=XXXX"));
//!
//! let edited = copy.replace("3000", "4000");
//! assert_eq!(mask.restore(edited.as_bytes(), &no_formats)?, b"PORT=4000\nTOKEN=k3Vd9Qw1z\n");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod databases;
mod detect;
mod find;
mod harmless;
mod hosts;
mod mask;
mod names;
mod placeholder;
mod restore;
mod search;
mod secret;
mod syntax;
mod url;
mod vault;

use std::ops::Range;

pub use detect::{REDACTED, Scanner, SecretRule, Watchlist, known_spans, load_gitleaks, redact};
pub use find::{Finder, Meant};
pub use harmless::looks_random;
pub use hosts::is_sent_over_http;
pub use mask::{Credential, Mask};
pub use names::{is_likely_secret_name, is_public_variable, is_secret_name, words};
pub use placeholder::{MARKER, MIN_WIRE_LENGTH, is_placeholder};
pub use secret::Secret;
pub use syntax::{has_known_syntax, is_pem};
pub use vault::{Owner, Slots, Token, Vault, settings_in};

/// The largest file that is masked.
pub const MAX_FILE_BYTES: usize = 1 << 20;

/// Finds the secrets that their format gives away, whatever is around them.
pub type Detector<'a> = &'a dyn Fn(&str) -> Vec<Range<usize>>;

/// Why there is no masked copy, or why an edit of one cannot be saved. No variant holds a secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The file is larger than [`MAX_FILE_BYTES`].
    #[error("it is too large to mask (over 1 MiB)")]
    TooLarge,
    /// The file is binary, or in an encoding such as UTF-16.
    #[error("it is not plain text")]
    NotText,
    /// The file has no syntax in which secrets can be told from the rest.
    #[error("its secrets cannot be told from the rest")]
    UnknownSyntax,
    /// The file breaks its syntax.
    #[error("line {line} is not valid {syntax}")]
    Syntax {
        /// The syntax that the file's name promises.
        syntax: &'static str,
        /// Counted from 1.
        line: usize,
    },
    /// The edit would leave a placeholder, and not the secret.
    #[error("a placeholder would replace the secret of {0}, which is real only under that key")]
    WouldLose(String),
    /// After the edit, the secret would no longer be masked.
    #[error("the secret of {0} would no longer be recognised as one")]
    WouldExpose(String),
    /// The edit put a placeholder in other quotes, where its secret would mean something else.
    #[error("the secret of {0} needs the quotes that it had")]
    Requoted(String),
}
