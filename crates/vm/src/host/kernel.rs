//! A distribution's kernel, and the modules that it needs to reach the host.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use crate::attempt::Attempt;

const MODULE_FOLDERS: [&str; 2] = ["lib/modules", "usr/lib/modules"];
#[rustfmt::skip]
const NEEDED_MODULES: [&str; 7] =
    ["virtio_pci", "virtio_console", "virtio_blk", "virtio_net", "virtiofs", "overlay", "ext4"];
/// Before Linux 6.14, ext4 asks for this by name, so modules.dep does not list it.
const CHECKSUM_MODULE: &str = "crc32c_generic";

/// A kernel that can boot a guest.
#[derive(Clone, Debug)]
pub struct Kernel {
    /// Its `vmlinuz`.
    pub image: PathBuf,
    /// Its folder of modules.
    pub modules: PathBuf,
    /// The files of the modules that init loads, in order.
    pub(crate) boot_modules: Vec<PathBuf>,
}

impl Kernel {
    /// The best of this machine's kernels, or why even that will not do. `None` if it has none.
    pub(crate) fn installed() -> Option<io::Result<Self>> {
        let folders =
            MODULE_FOLDERS.iter().find_map(|name| Path::new("/").join(name).read_dir().ok());
        let mut found = Vec::new();
        for modules in folders?.flatten().map(|entry| entry.path()) {
            let release = modules.file_name().unwrap_or_default().to_string_lossy().into_owned();
            let images = [modules.join("vmlinuz"), format!("/boot/vmlinuz-{release}").into()];
            if let Some(image) = images.into_iter().find(|image| image.is_file()) {
                found.push((preference(&release), Self::check(image, modules)));
            }
        }
        let best = found.into_iter().max_by_key(|(rank, kernel)| (kernel.is_ok(), rank.clone()));
        best.map(|(_, kernel)| kernel)
    }

    /// The kernel with this image, which is installed or part of an unpacked package.
    pub(crate) fn at(image: &Path) -> io::Result<Self> {
        let image = image.canonicalize().attempt(format_args!("find {}", image.display()))?;
        let name = image.file_name().unwrap_or_default().to_string_lossy();
        let release = name.split_once('-').map_or("RELEASE", |(_, release)| release);
        let mut folders = Vec::from_iter(image.parent().map(Path::to_owned));
        for root in image.ancestors().skip(1) {
            folders.extend(MODULE_FOLDERS.map(|name| root.join(name).join(release)));
        }
        let Some(modules) = folders.into_iter().find(|at| at.join("modules.builtin").is_file())
        else {
            return Err(io::Error::other(format!(
                "{} has no modules beside it, or in lib/modules/{release} above it",
                image.display()
            )));
        };
        Self::check(image, modules)
    }

    fn check(image: PathBuf, modules: PathBuf) -> io::Result<Self> {
        if let Err(cause) = File::open(&image) {
            let image = image.display();
            return Err(io::Error::other(format!(
                "cannot read {image}: {cause}; run: sudo chmod a+r {image}"
            )));
        }
        let Ok(dependencies) = fs::read_to_string(modules.join("modules.dep")) else {
            return Err(io::Error::other(format!(
                "{} has no modules.dep; run: depmod --basedir {} {}",
                modules.display(),
                modules.ancestors().nth(3).unwrap_or(&modules).display(),
                modules.file_name().unwrap_or_default().display()
            )));
        };
        let built_in = fs::read_to_string(modules.join("modules.builtin")).unwrap_or_default();
        let files = load_order(&dependencies, &built_in).map_err(|lacking| {
            io::Error::other(format!(
                "{} lacks the module {lacking}; name another with `reins vm setup --kernel PATH`",
                image.display()
            ))
        })?;
        let boot_modules = files.into_iter().map(|file| modules.join(file)).collect();
        Ok(Self { image, modules, boot_modules })
    }
}

/// A kernel that is built for guests boots fastest. After that, the newest is best.
fn preference(release: &str) -> (bool, Vec<u32>) {
    let is_for_guests = ["cloud", "kvm", "virt"].iter().any(|word| release.contains(word));
    let numbers = release.split(['.', '-', '+']).map_while(|number| number.parse().ok());
    (is_for_guests, numbers.collect())
}

/// The files to load, given modules.dep and modules.builtin. The error is a missing module's name.
fn load_order<'a>(dependencies: &'a str, built_in: &str) -> Result<Vec<&'a str>, &'static str> {
    let rows = dependencies.lines().filter_map(|line| line.split_once(':'));
    let rows: HashMap<_, _> = rows.map(|row| (module_name(row.0), row)).collect();
    let mut files = Vec::new();
    for name in NEEDED_MODULES.into_iter().chain([CHECKSUM_MODULE]) {
        if let Some((file, needs)) = rows.get(name) {
            for file in needs.split_whitespace().rev().chain([*file]) {
                if !files.contains(&file) {
                    files.push(file);
                }
            }
        } else if name != CHECKSUM_MODULE && built_in.lines().all(|file| module_name(file) != name)
        {
            return Err(name);
        }
    }
    Ok(files)
}

fn module_name(file: &str) -> String {
    let name = file.rsplit('/').next().unwrap_or(file);
    name.split('.').next().unwrap_or(name).replace('-', "_")
}

#[cfg(test)]
mod tests {
    use super::*;

    const BUILT_IN: &str = "a/virtio_pci.ko\na/virtio_console.ko\na/virtio_blk.ko\na/ext4.ko";

    #[test]
    fn a_module_comes_once_and_after_what_it_needs() {
        let dependencies = "n/virtio-net.ko.xz: n/failover.ko.xz v/ring.ko.xz\n\
            f/virtiofs.ko.xz: f/fuse.ko.xz v/ring.ko.xz\nf/overlay.ko.xz:\nf/xfs.ko.xz:";
        let files = load_order(dependencies, BUILT_IN).unwrap();
        let names = Vec::from_iter(files.into_iter().map(module_name));
        assert_eq!(names, ["ring", "failover", "virtio_net", "fuse", "virtiofs", "overlay"]);
    }

    #[test]
    fn a_missing_module_is_named() {
        assert_eq!(load_order("n/virtio_net.ko:\nf/overlay.ko:", BUILT_IN), Err("virtiofs"));
    }

    #[test]
    fn a_kernel_for_guests_is_preferred_and_then_the_newest() {
        let worst_first =
            ["6.1.0-9-amd64", "6.1.0-10-amd64", "6.12.4+deb13-amd64", "6.1.0-9-cloud-amd64"];
        assert!(worst_first.map(preference).is_sorted());
    }
}
