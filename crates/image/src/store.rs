//! The user's unpacked images.
//!
//! ```text
//! images-1/ID/root             the image's files
//! images-1/ID/variables.json   its variables; locked by each run, and touched at its start
//! images-1/sources/HASH        the ID that a file or an engine's image turned out to have
//! images-1/partial             an image that is being unpacked
//! ```

use std::ffi::OsStr;
use std::fs::{self, DirBuilder, File};
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use reins_sys::Sha256;

use crate::archive::Archive;
use crate::compression::decompress;
use crate::engine::EngineImage;
use crate::error::{About, invalid};
use crate::layer;
use crate::manifest::{Layer, Manifest};
use crate::root::Root;

/// The number is the version of the layout.
const FOLDER: &str = "images-1";
const ROOT: &str = "root";
const SPARE: &str = "spare";
const VARIABLES: &str = "variables.json";
/// How skopeo and Podman mark a name as a path.
const TRANSPORTS: [&str; 3] = ["oci-archive:", "docker-archive:", "oci:"];

/// The folder of unpacked images. No run can reach it.
pub struct Store(PathBuf);

/// An unpacked image. It is not removed while this exists.
pub struct Image {
    /// The SHA-256 of its configuration, in hex.
    pub id: String,
    /// Its files.
    pub root: Root,
    /// Its variables, by name and value.
    pub variables: Vec<(String, String)>,
    /// Holds `root`. What is derived from the image can be kept here, and is removed with it.
    pub folder: PathBuf,
    _in_use: File,
}

impl Image {
    /// An empty folder, on which a run can mount what it needs in its own namespace.
    pub fn spare_folder(&self) -> PathBuf {
        self.folder.join(SPARE)
    }

    /// The room that its files need, in bytes, and how many there are.
    pub fn size(&self) -> (u64, u64) {
        size_of_tree(self.root.folder())
    }
}

impl Store {
    /// `state` is the user's state folder.
    pub fn new(state: &Path) -> Self {
        Self(state.join(FOLDER))
    }

    /// The image in the archive or folder `name`, or else the one that an engine has under that
    /// name. It is unpacked if it is new, and `tell` is given a line about that.
    pub fn open(
        &self,
        name: &OsStr,
        engines: &[PathBuf],
        tell: &mut dyn FnMut(String),
    ) -> io::Result<Image> {
        let _lock = self.lock()?;
        let id = match as_path(name) {
            Some(path) => self.add_from_path(path, tell),
            None => self.add_from_engine(name, engines, tell),
        };
        self.load(id?)
    }

    /// Removes each image that no run has started on for this long. Returns how many there were,
    /// and the bytes that they took.
    pub fn collect(&self, unused_for: Duration) -> io::Result<(usize, u64)> {
        if !self.0.exists() {
            return Ok((0, 0));
        }
        let _lock = self.lock()?;
        let (mut count, mut bytes) = (0, 0);
        for entry in fs::read_dir(&self.0)? {
            let folder = entry?.path();
            let Ok(marker) = File::open(folder.join(VARIABLES)) else { continue };
            let age = marker.metadata()?.modified()?.elapsed().unwrap_or_default();
            if age >= unused_for && marker.try_lock().is_ok() {
                count += 1;
                bytes += size_of_tree(&folder).0;
                // Under its own name, half an image would be taken for a whole one.
                fs::rename(&folder, self.partial())?;
                fs::remove_dir_all(self.partial())?;
            }
        }
        Ok((count, bytes))
    }

    /// Waits for any other process that uses the store, and removes what a killed one left.
    fn lock(&self) -> io::Result<File> {
        let sources = self.0.join("sources");
        DirBuilder::new().recursive(true).mode(0o700).create(&sources).about(sources.display())?;
        let lock = File::open(&self.0)?;
        lock.lock()?;
        if self.partial().exists() {
            fs::remove_dir_all(self.partial())?;
        }
        Ok(lock)
    }

    fn partial(&self) -> PathBuf {
        self.0.join("partial")
    }

    fn add_from_path(&self, path: &Path, tell: &mut dyn FnMut(String)) -> io::Result<String> {
        let file = path.metadata()?;
        let mut unpack = || self.unpack(&Archive::open(path, &self.0)?, tell);
        if !file.is_file() {
            return unpack();
        }
        let changed = (file.ctime(), file.ctime_nsec());
        let source = format!("file {} {} {} {changed:?}", file.dev(), file.ino(), file.len());
        let id = self.recall(&source).map_or_else(unpack, Ok)?;
        self.remember(&source, &id)?;
        Ok(id)
    }

    fn add_from_engine(
        &self,
        name: &OsStr,
        engines: &[PathBuf],
        tell: &mut dyn FnMut(String),
    ) -> io::Result<String> {
        let by_name = format!("name {}", name.display());
        let image = match EngineImage::find(engines, name) {
            Ok(image) => image,
            Err(error) => {
                let id = self.recall(&by_name).ok_or(error)?;
                tell(format!(
                    "no engine has {} now, so using the copy from before",
                    name.display()
                ));
                return Ok(id);
            }
        };
        let by_id = format!("engine {}", image.id);
        let unpack = || {
            let saved = tempfile::tempfile_in(&self.0)?;
            image.save(&saved)?;
            self.unpack(&Archive::of_tar(saved)?, tell)
        };
        let id = self.recall(&by_id).map_or_else(unpack, Ok)?;
        self.remember(&by_id, &id)?;
        self.remember(&by_name, &id)?;
        Ok(id)
    }

    /// The id that was remembered for `source`, if that image is still here.
    fn recall(&self, source: &str) -> Option<String> {
        let id = fs::read_to_string(self.source_file(source)).ok()?;
        self.0.join(&id).join(VARIABLES).exists().then_some(id)
    }

    fn remember(&self, source: &str, id: &str) -> io::Result<()> {
        fs::write(self.source_file(source), id)
    }

    fn source_file(&self, source: &str) -> PathBuf {
        self.0.join("sources").join(hex::encode(Sha256::of(source.as_bytes())))
    }

    /// Returns the image's id.
    fn unpack(&self, archive: &Archive, tell: &mut dyn FnMut(String)) -> io::Result<String> {
        let manifest = Manifest::read(archive)?;
        let folder = self.0.join(&manifest.id);
        if !folder.exists() {
            tell("unpacking the image, which is done only once".into());
            if let Err(error) = fill(&self.partial(), archive, &manifest) {
                fs::remove_dir_all(self.partial())?;
                return Err(error);
            }
            fs::rename(self.partial(), folder)?;
        }
        Ok(manifest.id)
    }

    fn load(&self, id: String) -> io::Result<Image> {
        let folder = self.0.join(&id).canonicalize()?;
        let path = folder.join(VARIABLES);
        let in_use = File::open(&path).about(path.display())?;
        in_use.lock_shared()?;
        in_use.set_modified(SystemTime::now())?;
        let lines: Vec<String> = serde_json::from_slice(&fs::read(&path)?).about(path.display())?;
        let pairs = lines.iter().filter_map(|line| line.split_once('='));
        let variables = pairs.map(|(name, value)| (name.into(), value.into())).collect();
        Ok(Image { id, root: Root(folder.join(ROOT)), variables, folder, _in_use: in_use })
    }
}

/// `None` for the name of an engine's image. A project may have a folder called `node`.
fn as_path(name: &OsStr) -> Option<&Path> {
    let bytes = name.as_bytes();
    if let Some(rest) = TRANSPORTS.iter().find_map(|prefix| bytes.strip_prefix(prefix.as_bytes())) {
        return Some(OsStr::from_bytes(rest).as_ref());
    }
    let path = Path::new(name);
    let is_path =
        matches!(bytes, [b'.' | b'/', ..]) || path.is_file() || path.join("oci-layout").exists();
    is_path.then_some(path)
}

fn fill(folder: &Path, archive: &Archive, manifest: &Manifest) -> io::Result<()> {
    let root = Root(folder.join(ROOT));
    fs::create_dir_all(root.folder())?;
    fs::set_permissions(root.folder(), fs::Permissions::from_mode(0o755))?;
    fs::create_dir(folder.join(SPARE))?;
    for (number, layer) in (1..).zip(&manifest.layers) {
        apply_checked(&root, archive, layer).about(format_args!("layer {number}"))?;
    }
    fs::write(folder.join(VARIABLES), serde_json::to_vec(&manifest.variables)?)
}

/// The image's id vouches for each layer's digest, so no other content may be kept under it.
fn apply_checked(root: &Root, archive: &Archive, layer: &Layer) -> io::Result<()> {
    let stream = decompress(archive.member(&layer.member)?)?;
    let mut stream = Hashing { stream, hasher: Sha256::default() };
    layer::apply(root, &mut stream)?;
    io::copy(&mut stream, &mut io::sink())?;
    if layer.digest != format!("sha256:{}", hex::encode(stream.hasher.finish())) {
        return Err(invalid("it does not match its digest, so the archive is damaged"));
    }
    Ok(())
}

struct Hashing<R> {
    stream: R,
    hasher: Sha256,
}

impl<R: Read> Read for Hashing<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.stream.read(buffer)?;
        self.hasher.update(&buffer[..count]);
        Ok(count)
    }
}

/// Bytes, in whole blocks, and names.
fn size_of_tree(top: &Path) -> (u64, u64) {
    const BLOCK: u64 = 4096;
    let entries = walkdir::WalkDir::new(top).into_iter().flatten();
    let sizes = entries.filter_map(|entry| Some(entry.metadata().ok()?.len()));
    sizes.fold((0, 0), |(bytes, names), size| (bytes + size.next_multiple_of(BLOCK), names + 1))
}
