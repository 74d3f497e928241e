//! The containers in which reins runs itself. See [`crate::helper`].

use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use reins_sys::LogError;
use serde_json::{Value, json};

use super::client::Client;
use super::container::Container;
use crate::decode::Query;
use crate::decode::json::{push, text};
use crate::failure::{Failure, Result, optional};
use crate::helper::{FILES, HELPER_FLAG, LIST, TARGET};
use crate::host::Owners;

/// On the containers and the image that reins makes for itself. Its value is the run's id.
pub const HELPER_LABEL: &str = "reins.helper";
const PROGRAM: &str = "/reins";
/// Where a program that is not linked statically finds its libraries.
const LIBRARIES: [&str; 6] =
    ["/lib", "/lib64", "/usr/lib", "/usr/lib64", "/etc/ld.so.cache", "/nix/store"];
const EMPTY_ARCHIVE: [u8; 1024] = [0; 1024];
const SHORT_ID_LENGTH: usize = 12;

/// Calls its argument, which has the engine mount a path, while that cannot be redirected.
pub type GuardMount<'a> = &'a dyn Fn(&dyn Fn() -> Result<Value>) -> Result<Value>;

pub struct Helpers {
    client: Client,
    run: String,
    /// For the files that helpers read.
    folder: PathBuf,
    image: Mutex<Option<String>>,
}

impl Helpers {
    pub fn new(client: Client, run: &str, folder: &Path) -> Self {
        Self { client, run: run.to_owned(), folder: folder.to_owned(), image: Mutex::default() }
    }

    pub fn is_image(&self, id: &str) -> bool {
        self.image.lock().as_deref() == Some(id)
    }

    /// Makes a container that publishes `bindings` for one that the host cannot reach.
    pub(super) fn create_forwarder(&self, target: &Container, bindings: &Value) -> Result<String> {
        let short_id = target.id.get(..SHORT_ID_LENGTH).unwrap_or(&target.id);
        let ports = bindings.as_object().into_iter().flatten().map(|(port, _)| port.as_str());
        let arguments = Vec::from_iter(["forward"].into_iter().chain(ports.clone()));
        let mut helper = self.helper(&arguments, &["NET_BIND_SERVICE"])?;
        helper["ExposedPorts"] = ports.map(|port| (port, json!({}))).collect();
        helper["HostConfig"]["PortBindings"] = bindings.clone();
        helper["HostConfig"]["NetworkMode"] = "bridge".into();
        let address_file = self.set_address(target, "")?;
        push(&mut helper["HostConfig"], "Mounts", bind(&address_file, TARGET, true));
        let name = format!("reins-ports-{}-{short_id}", target.name);
        self.create_helper(&name, &helper)
    }

    /// Tells the forwarder of `target` where that is, given what `inspect` says about it.
    pub(super) fn aim_forwarder(&self, target: &Container, details: &Value) -> io::Result<()> {
        let address = first_network(details).map_or("", |(_, network)| text(&network["IPAddress"]));
        self.set_address(target, address).map(drop)
    }

    /// The file keeps its length, so that the forwarder never finds it empty in between.
    fn set_address(&self, target: &Container, address: &str) -> io::Result<PathBuf> {
        let path = self.folder.join(format!("address-{}", target.id));
        let file = File::options().write(true).create(true).truncate(false).open(&path)?;
        file.write_all_at(format!("{address:15}").as_bytes(), 0)?;
        Ok(path)
    }

    /// Returns the ports that it got.
    pub(super) fn start_forwarder(&self, id: &str, target: &Container) -> Result<Value> {
        let details = self.client.inspect("containers", &target.id)?;
        if let Some((network, _)) = first_network(&details) {
            let network = self.client.inspect("networks", network)?;
            let connect = format!("/networks/{}/connect", text(&network["Id"]));
            self.client.post_json(&connect, &json!({"Container": id}))?;
        }
        self.client.post(&format!("/containers/{id}/start"))?;
        Ok(self.client.inspect("containers", id)?["NetworkSettings"]["Ports"].take())
    }

    /// See [`crate::HandBack`].
    pub(super) fn hand_back(
        &self,
        top: &Path,
        paths: &[PathBuf],
        owners: Owners,
        guard: GuardMount<'_>,
    ) -> io::Result<()> {
        let mut list = Vec::new();
        for inner in paths.iter().filter_map(|path| path.strip_prefix(top).ok()) {
            list.extend(inner.as_os_str().as_bytes());
            list.push(0);
        }
        let list_file = self.folder.join("hand-back");
        std::fs::write(&list_file, list)?;
        let arguments = ["hand-back", if owners == Owners::Root { "root" } else { "all" }];
        let mut helper = self.helper(&arguments, &["CHOWN"])?;
        push(&mut helper["HostConfig"], "Mounts", bind(&list_file, LIST, true));
        push(&mut helper["HostConfig"], "Mounts", bind(top, FILES, false));
        let id = self.create_helper("", &helper)?;
        let start = || self.client.post(&format!("/containers/{id}/start"));
        let status = guard(&start).and_then(|_| self.client.wait(&id));
        self.remove_helper(&id);
        match status? {
            Some(0) => Ok(()),
            _ => Err(io::Error::other("the container that changes their owner has failed")),
        }
    }

    pub(super) fn remove_helper(&self, id: &str) {
        self.client.delete(&format!("/containers/{id}?force=1")).log_error("remove a helper");
    }

    fn helper(&self, arguments: &[&str], capabilities: &[&str]) -> Result<Value> {
        let mut mounts = vec![bind(&std::env::current_exe()?, PROGRAM, true)];
        if !cfg!(target_feature = "crt-static") {
            let libraries = LIBRARIES.into_iter().filter(|path| Path::new(path).exists());
            mounts.extend(libraries.map(|path| bind(path.as_ref(), path, true)));
        }
        Ok(json!({
            "Image": self.helper_image()?,
            "Entrypoint": [PROGRAM, HELPER_FLAG],
            "Cmd": arguments,
            "StopSignal": "SIGKILL",
            "Labels": {HELPER_LABEL: self.run},
            "HostConfig": {
                "Mounts": mounts,
                "NetworkMode": "none",
                "CapDrop": ["ALL"],
                "CapAdd": ([&["DAC_OVERRIDE"], capabilities].concat()),
                // SELinux would keep it from the files that it mounts.
                "SecurityOpt": ["label=disable", "no-new-privileges"],
            },
        }))
    }

    fn create_helper(&self, name: &str, helper: &Value) -> Result<String> {
        let target = Query::of(&[("name", name)]).after("/containers/create");
        let created = self.client.post_json(&target, helper).map_err(|failure| {
            io::Error::other(format!("cannot run the reins program in a container: {failure}"))
        })?;
        Ok(text(&created["Id"]).to_owned())
    }

    /// The id of an empty image. The run could put another image under any name.
    pub(super) fn helper_image(&self) -> Result<String> {
        let mut known = self.image.lock();
        if let Some(id) = &*known
            && optional(self.client.inspect("images", id))?.is_some()
        {
            return Ok(id.clone());
        }
        let label = format!("LABEL {HELPER_LABEL}={}", self.run);
        let query = Query::of(&[("fromSrc", "-"), ("changes", &label)]);
        let reply =
            self.client.post_archive(&query.after("/images/create"), EMPTY_ARCHIVE.into())?;
        match reply["status"].as_str() {
            Some(id) => Ok(known.insert(id.to_owned()).clone()),
            None => Err(Failure::Io(io::Error::other(format!("cannot import an image: {reply}")))),
        }
    }
}

fn first_network(details: &Value) -> Option<(&String, &Value)> {
    details["NetworkSettings"]["Networks"].as_object()?.iter().next()
}

fn bind(source: &Path, target: &str, is_read_only: bool) -> Value {
    let source = source.to_string_lossy();
    json!({"Type": "bind", "Source": source, "Target": target, "ReadOnly": is_read_only})
}
