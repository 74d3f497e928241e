//! Agents inside editors: the relays, with a script as the agent, and `reins setup`.

mod acp;
mod editor;
mod extensions;
mod setup;
