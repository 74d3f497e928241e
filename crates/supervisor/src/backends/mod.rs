//! How trapped calls reach the supervisor, and answers get back. Two backends share one pool of
//! workers, and everything behind it.

mod cpu_pin;
mod cpu_shares;
mod notify;
mod pool;
mod ptrace;
mod ticker;
mod watchdog;

use std::sync::Arc;

pub use self::notify::Notify;
pub use self::pool::Pool;
pub use self::ptrace::{Channel, Ptrace};
use crate::backend::Backend;
use crate::guard::Guard;
use crate::state::Context;
use crate::table::Table;

/// Starts the workers that serve one backend's calls, and their watchdog.
pub fn start_pool(
    backend: Arc<dyn Backend>,
    context: &Arc<Context>,
    guard: &Arc<dyn Guard>,
    table: &Arc<Table>,
) -> std::io::Result<Arc<Pool>> {
    let pool = Pool::start(backend, context.clone(), guard.clone(), table.clone())?;
    watchdog::start(pool.clone())?;
    Ok(pool)
}
