//! What is done outside the run, before it starts.

mod disk;
mod home;
mod initramfs;
mod kernel;
mod kvm;
mod launch;
mod parts;
mod private_files;

pub use self::home::Home;
pub use self::kernel::Kernel;
pub use self::launch::{Guest, Launch};
pub use self::parts::{Choice, Parts, Survey};
