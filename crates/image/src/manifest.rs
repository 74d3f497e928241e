//! Finds an archive's image for this machine: its variables, and its layers in order.

use std::io::{self, Read};

use reins_sys::Sha256;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::archive::Archive;
use crate::error::{About, invalid};

const OCI_INDEX: &str = "index.json";
const DOCKER_MANIFEST: &str = "manifest.json";
const MAX_JSON_BYTES: u64 = 16 << 20;
/// An index may list other indexes.
const MAX_DOCUMENTS: usize = 1000;
const ARCHITECTURE: &str = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };

pub struct Manifest {
    /// The SHA-256 of the image's configuration, in hex. That lists the hash of each layer.
    pub id: String,
    /// Each is `NAME=VALUE`.
    pub variables: Vec<String>,
    pub layers: Vec<Layer>,
}

pub struct Layer {
    /// Its name in the archive.
    pub member: String,
    /// The digest of its uncompressed content, as `sha256:HEX`.
    pub digest: String,
}

/// An entry of Docker's `manifest.json`: the names of an image's parts.
#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "PascalCase")]
struct Parts {
    config: String,
    layers: Option<Vec<String>>,
}

/// An OCI index has `manifests`, and an OCI manifest has the rest.
#[derive(Deserialize)]
struct Document {
    manifests: Option<Vec<Descriptor>>,
    config: Option<Descriptor>,
    layers: Option<Vec<Descriptor>>,
}

#[derive(Deserialize)]
struct Descriptor {
    digest: String,
    platform: Option<Platform>,
}

#[derive(Deserialize)]
struct Platform {
    os: Option<String>,
    architecture: Option<String>,
}

#[derive(Deserialize)]
struct Configuration {
    #[serde(flatten)]
    platform: Platform,
    config: Option<Process>,
    rootfs: FileSystem,
}

#[derive(Deserialize)]
struct Process {
    #[serde(rename = "Env")]
    variables: Option<Vec<String>>,
}

#[derive(Deserialize)]
struct FileSystem {
    diff_ids: Option<Vec<String>>,
}

impl Manifest {
    pub fn read(archive: &Archive) -> io::Result<Self> {
        let parts = only_image(archive)?;
        let json = read_small(archive, &parts.config)?;
        let configuration: Configuration = parse(&json, &parts.config)?;
        if !configuration.platform.is_this_machine() {
            return Err(other_platform());
        }
        let members = parts.layers.unwrap_or_default();
        let digests = configuration.rootfs.diff_ids.unwrap_or_default();
        if members.len() != digests.len() {
            return Err(invalid("its manifest and its configuration list different layers"));
        }
        let layers = members.into_iter().zip(digests);
        Ok(Self {
            id: hex::encode(Sha256::of(&json)),
            variables: configuration
                .config
                .and_then(|process| process.variables)
                .unwrap_or_default(),
            layers: layers.map(|(member, digest)| Layer { member, digest }).collect(),
        })
    }
}

fn only_image(archive: &Archive) -> io::Result<Parts> {
    let mut images = if archive.has(DOCKER_MANIFEST) {
        read_json(archive, DOCKER_MANIFEST)?
    } else if archive.has(OCI_INDEX) {
        oci_images(archive)?
    } else {
        return Err(invalid(format!(
            "it has no {OCI_INDEX} or {DOCKER_MANIFEST}; make an archive with `docker save`"
        )));
    };
    images.dedup();
    if images.len() > 1 {
        return Err(invalid(format!("it holds {} images; save only one", images.len())));
    }
    images.pop().ok_or_else(other_platform)
}

/// The images for this machine that the index leads to.
fn oci_images(archive: &Archive) -> io::Result<Vec<Parts>> {
    let mut images = Vec::new();
    let mut pending = vec![OCI_INDEX.to_owned()];
    for _ in 0..MAX_DOCUMENTS {
        let Some(name) = pending.pop() else { return Ok(images) };
        let document: Document = read_json(archive, &name)?;
        for listed in document.manifests.unwrap_or_default() {
            if listed.platform.as_ref().is_none_or(Platform::is_this_machine) {
                pending.push(listed.member());
            }
        }
        if let Some(config) = document.config {
            let layers = document.layers.iter().flatten().map(Descriptor::member).collect();
            images.push(Parts { config: config.member(), layers: Some(layers) });
        }
    }
    Err(invalid(format!("its index leads to over {MAX_DOCUMENTS} manifests")))
}

impl Descriptor {
    fn member(&self) -> String {
        format!("blobs/{}", self.digest.replace(':', "/"))
    }
}

impl Platform {
    fn is_this_machine(&self) -> bool {
        let allows = |field: &Option<String>, wanted| {
            field.as_deref().is_none_or(|named| named.is_empty() || named == wanted)
        };
        allows(&self.os, "linux") && allows(&self.architecture, ARCHITECTURE)
    }
}

fn other_platform() -> io::Error {
    invalid(format!("it has no image for linux/{ARCHITECTURE}"))
}

fn read_json<T: DeserializeOwned>(archive: &Archive, name: &str) -> io::Result<T> {
    parse(&read_small(archive, name)?, name)
}

fn parse<T: DeserializeOwned>(json: &[u8], name: &str) -> io::Result<T> {
    serde_json::from_slice(json.strip_prefix("\u{feff}".as_bytes()).unwrap_or(json)).about(name)
}

fn read_small(archive: &Archive, name: &str) -> io::Result<Vec<u8>> {
    let mut content = Vec::new();
    archive.member(name)?.take(MAX_JSON_BYTES + 1).read_to_end(&mut content).about(name)?;
    if content.len() as u64 > MAX_JSON_BYTES {
        return Err(invalid(format!("{name} is larger than {} MiB", MAX_JSON_BYTES >> 20)));
    }
    Ok(content)
}
