//! Reads the small files that describe a stage.

use std::io;
use std::path::Path;

use crate::saved::with_path;

pub fn read_json<T: serde::de::DeserializeOwned>(path: &Path) -> io::Result<T> {
    serde_json::from_slice(&std::fs::read(path).map_err(with_path(path))?).map_err(|cause| {
        io::Error::new(
            io::ErrorKind::InvalidData,
            format!("{} is damaged: {cause}", path.display()),
        )
    })
}
