//! The files that an image was saved as: a folder, or a tar archive of one.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::FileExt;
use std::path::{Component, Path, PathBuf};

use crate::compression::{Compression, decompress};
use crate::error::{About, invalid};
use crate::root::Root;

pub enum Archive {
    Folder(Root),
    Tar { file: File, members: HashMap<PathBuf, Member> },
}

/// Where a file's content is in a tar archive.
#[derive(Clone, Copy)]
pub struct Member {
    offset: u64,
    size: u64,
}

impl Archive {
    /// A compressed archive or a pipe is first copied into the folder `spare`.
    pub fn open(path: &Path, spare: &Path) -> io::Result<Self> {
        if path.is_dir() {
            return Ok(Self::Folder(Root(path.to_owned())));
        }
        let mut file = File::open(path)?;
        let mut start = [0; 8];
        if file.read_at(&mut start, 0).is_err() || Compression::of(&start)? != Compression::None {
            let mut plain = tempfile::tempfile_in(spare)?;
            io::copy(&mut decompress(file)?, &mut plain)?;
            file = plain;
        }
        Self::of_tar(file)
    }

    pub fn of_tar(mut file: File) -> io::Result<Self> {
        file.rewind()?;
        let members = list(&file).map_err(|_| invalid("it is no tar archive, or is damaged"))?;
        Ok(Self::Tar { file, members })
    }

    pub fn has(&self, name: &str) -> bool {
        self.member(name).is_ok()
    }

    /// Only one member can be read at a time.
    pub fn member(&self, name: &str) -> io::Result<Box<dyn Read + '_>> {
        match self {
            Self::Folder(root) => {
                let path = root.on_host(&root.resolve(name.as_ref()).about(name)?);
                Ok(Box::new(File::open(path).about(name)?))
            }
            Self::Tar { file, members } => {
                let missing = || invalid(format!("{name} is missing from the archive"));
                let member = members.get(&normalized(name.as_ref())).ok_or_else(missing)?;
                let mut file = file;
                file.seek(SeekFrom::Start(member.offset))?;
                Ok(Box::new(file.take(member.size)))
            }
        }
    }
}

fn list(file: &File) -> io::Result<HashMap<PathBuf, Member>> {
    let mut members = HashMap::new();
    let mut links = Vec::new();
    for entry in tar::Archive::new(file).entries_with_seek()? {
        let entry = entry?;
        let name = normalized(&entry.path()?);
        match entry.link_name()? {
            Some(target) if entry.header().entry_type().is_symlink() => {
                links.push((normalized(&name.with_file_name(&*target)), name));
            }
            Some(target) => links.push((normalized(&target), name)),
            None => {
                let member = Member { offset: entry.raw_file_position(), size: entry.size() };
                members.insert(name, member);
            }
        }
    }
    // `docker save` writes a repeated layer as a link.
    for (target, name) in links {
        if let Some(&member) = members.get(&target) {
            members.insert(name, member);
        }
    }
    Ok(members)
}

fn normalized(path: &Path) -> PathBuf {
    let mut names = PathBuf::new();
    for part in path.components() {
        match part {
            Component::Normal(name) => names.push(name),
            Component::ParentDir => _ = names.pop(),
            _ => {}
        }
    }
    names
}
