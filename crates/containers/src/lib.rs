//! A run's way to a container engine: a proxy that judges each request of Docker's API.
//!
//! A container is outside the supervisor, so what it gets must be safe beforehand. Each request is
//! decoded, and the engine gets a new encoding of what was judged. Whatever goes beyond the run's
//! own reach is a [`Need`], which the [`Authorizer`] must permit. The [`Host`] guards the files
//! that a container shares with the run.
//!
//! Each module uses only those above it:
//!
//! | Module | Job |
//! |---|---|
//! | `http` | Reads and writes HTTP/1.1 |
//! | `decode` | Tells what a request means, with no I/O |
//! | `buildkit` | Judges the gRPC calls of a build |
//! | `engine` | One engine: what the run has made there, and how that starts and ends |
//! | `serve` | Carries out each kind of request |
//! | `helper` | What reins does inside containers of its own |

mod address;
mod authorizer;
mod buildkit;
mod decode;
mod engine;
mod failure;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod helper;
mod host;
mod http;
mod offline;
mod serve;

pub use address::{Address, Addresses};
pub use authorizer::{Authorizer, Need, Operation};
pub use engine::{Engine, EngineSetup, Removed, changed_at, clear_up};
pub use helper::{HELPER_FLAG, run_helper};
pub use host::{BindPlan, Cover, CoverKind, Exposure, HandBack, Host, Owners, Period, SharedFiles};
pub use serve::{login_in, serve};
