//! What is done outside the run, before it starts.

mod disk;
mod home;
mod image;
mod initramfs;
mod kernel;
mod kvm;
mod launch;
mod parts;
mod private_files;

pub use self::home::Home;
pub use self::image::GuestImage;
pub use self::kernel::Kernel;
pub use self::launch::{Guest, Launch};
pub use self::parts::{Choice, Parts, Survey};
