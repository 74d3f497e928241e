//! The agent's own keys and logins, and the tokens in its settings.
//!
//! A [`Vault`] differs from a [`Mask`](crate::Mask) in three ways. It spans several files and
//! variables. Its placeholders look like their tokens, since agents read a token's prefix or claims.
//! And the placeholder of a refresh token stands for whichever token its file holds now, so that an
//! agent which saves a login that it read earlier cannot bring back a token that has been used up.

mod issued;
mod slots;
#[cfg(test)]
mod tests;
mod tokens;

pub use self::slots::{Owner, Slots, settings_in};
pub use self::tokens::{Token, Vault};
