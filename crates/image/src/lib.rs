//! The container images of `reins exec --image`. This crate mounts nothing and judges nothing.
//!
//! | Module | Job |
//! |---|---|
//! | `store` | Keeps each [`Image`] unpacked, once, in the user's [`Store`] |
//! | `engine` | Gets an archive from Docker or Podman |
//! | `archive`, `manifest` | Read an OCI layout, or what `docker save` writes |
//! | `layer`, `root` | Unpack a layer, and keep every name inside the [`Root`] |
//! | `host_files`, `libraries` | Choose the [`HostFiles`] that a program needs to run in an image |
//!
//! ```no_run
//! let store = reins_image::Store::new("/home/me/.local/state/reins".as_ref());
//! let image = store.open("./alpine.tar".as_ref(), &[], &mut |line| eprintln!("{line}"))?;
//! println!("{}", image.root.folder().display());
//! # Ok::<(), std::io::Error>(())
//! ```

mod archive;
mod compression;
mod engine;
mod error;
mod host_files;
mod layer;
mod libraries;
mod manifest;
mod root;
mod store;

pub use engine::ENGINES;
pub use host_files::HostFiles;
pub use root::Root;
pub use store::{Image, Store};
