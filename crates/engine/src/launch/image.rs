//! `--image`: opens the image, and works out what the run needs beside it.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use reins_image::{ENGINES, HostFiles, Image, Store};
use reins_model::Kind;
use reins_policy::{Places, Policy};
use reins_supervisor::ImageRoot;

use crate::support::{
    Config, Environment, Error, Notice, NoticeSink, programs, set_variable, variable,
};

/// What container engines use for an image that names none.
const DEFAULT_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
/// Where a guest has its `sudo`.
const SUDO_FOLDER: &str = "/usr/bin";
/// These describe the user and the terminal, whatever the image says.
const USERS_VARIABLES: [&str; 6] = ["HOME", "USER", "LOGNAME", "PWD", "TERM", "TMPDIR"];
/// These describe the machine, so the host's replace the image's.
const MACHINE_FILES: [&str; 2] = ["/etc/hosts", "/etc/resolv.conf"];

/// An image, with what is added to it for this run.
pub struct RunImage {
    pub image: Image,
    pub root: ImageRoot,
    /// The variables that it sets for the command.
    pub variables: Environment,
}

pub fn open(
    name: &OsStr,
    policy: &Policy,
    places: &Places,
    sink: &NoticeSink,
) -> Result<Image, Error> {
    let engines = ENGINES.iter().filter_map(|client| programs::trusted_program(policy, client));
    let mut tell = |line| sink(Notice::Advice(line));
    let opened = Store::new(&places.state).open(name, &Vec::from_iter(engines), &mut tell);
    opened.map_err(|cause| Error::Setting(format!("cannot use image {}: {cause}", name.display())))
}

impl RunImage {
    /// `own_files` are what reins gives the run, and `environment` is what it would have otherwise.
    pub fn new(
        image: Image,
        config: &Config,
        policy: &Policy,
        own_files: &[PathBuf],
        environment: &Environment,
    ) -> Self {
        let mut variables = variables_of(&image, config, environment);
        let search_path = variable(&variables, "PATH").unwrap_or(DEFAULT_PATH.as_ref());
        let mut files = HostFiles::new(&image.root, std::env::split_paths(search_path).collect());
        if let Ok(reins) = std::env::current_exe() {
            files.add_program(reins.as_os_str());
            files.add_program("reins".as_ref());
        }
        if policy.settings.vm && !files.search_path.contains(&PathBuf::from(SUDO_FOLDER)) {
            files.search_path.push(SUDO_FOLDER.into());
        }
        if policy.profile.is_agent() {
            files.add_program(&config.policy.command[0]);
        }
        let allowed = policy.rules.allowed_places(Kind::Read);
        for path in own_files.iter().chain(&allowed).chain(&policy.rules.allowed_sockets()) {
            files.add(path);
        }
        if let Ok(search_path) = std::env::join_paths(&files.search_path) {
            set_variable(&mut variables, "PATH".into(), search_path);
        }
        let root = ImageRoot {
            folder: image.root.folder().to_owned(),
            spare: image.spare_folder(),
            mounts: files.mounts,
            symlinks: files.symlinks,
            files: system_files(&image, environment),
        };
        Self { image, root, variables }
    }
}

/// The image's variables replace those that the run merely inherits.
fn variables_of(image: &Image, config: &Config, environment: &Environment) -> Environment {
    let is_chosen = |name: &str| {
        let is_set_by_reins = variable(environment, name)
            .is_some_and(|value| std::env::var_os(name).as_deref() != Some(value));
        is_set_by_reins
            || USERS_VARIABLES.contains(&name)
            || config.passed_variables.iter().any(|passed| passed == name)
    };
    let mut variables = Environment::new();
    if variable(environment, "SHELL").is_some_and(|shell| !image.root.has(shell.as_ref())) {
        let shell = if image.root.has("/bin/bash".as_ref()) { "/bin/bash" } else { "/bin/sh" };
        variables.push(("SHELL".into(), shell.into()));
    }
    for (name, value) in image.variables.iter().filter(|(name, _)| !is_chosen(name)) {
        set_variable(&mut variables, OsString::from(name), value.into());
    }
    variables
}

/// The files of `/etc` through which programs learn of this machine and this user.
fn system_files(image: &Image, environment: &Environment) -> Vec<(PathBuf, Vec<u8>)> {
    let text = |name, default: &str| {
        variable(environment, name).and_then(OsStr::to_str).unwrap_or(default).to_owned()
    };
    let uid = rustix::process::geteuid().as_raw();
    let gid = rustix::process::getegid().as_raw();
    let user = if uid == 0 { "root".into() } else { text("USER", "user") };
    let own_lines = [
        (
            "/etc/passwd",
            format!("{user}:x:{uid}:{gid}::{}:/bin/sh\n", text("HOME", "/")),
            "root:x:0:0::/root:/bin/sh\n",
        ),
        ("/etc/group", format!("{user}:x:{gid}:\n"), "root:x:0:\n"),
    ];
    let mut files = Vec::new();
    for (path, line, roots_line) in own_lines {
        // The first line with an id is the one that counts. A guest's `sudo` needs root to have one.
        let images = image.root.read(Path::new(path)).unwrap_or_else(|_| roots_line.into());
        files.push((path.into(), [line.as_bytes(), &images].concat()));
    }
    for path in MACHINE_FILES {
        files.extend(std::fs::read(path).map(|content| (path.into(), content)));
    }
    files
}
