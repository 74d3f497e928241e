//! A filter on D-Bus, through which a program gets its own items of the keyring and nothing else.
//!
//! [`serve`] stands between one client and the session bus. It reads each method call, and passes on
//! those of the Secret Service that concern only the items in [`OwnItems`]. Any other call is put to
//! a function, which gives the verdict. No descriptor passes.
//!
//! ```no_run
//! # use std::os::unix::net::UnixStream;
//! # fn example(client: UnixStream) -> std::io::Result<()> {
//! let items = reins_dbus::OwnItems::new(vec!["my-agent".into()]);
//! let bus = UnixStream::connect("/run/user/1000/bus")?;
//! reins_dbus::serve(&client, &bus, &items, &|call| Err(format!("{call} is refused")))
//! # }
//! ```

mod authentication;
mod keyring;
mod message;
mod relay;
mod value;

pub use keyring::OwnItems;
pub use relay::serve;
