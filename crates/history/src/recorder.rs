//! Saves what a change is about to destroy, and writes the journal.

use std::collections::HashMap;
use std::fs::{File, Metadata};
use std::io;
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::SystemTime;

use parking_lot::Mutex;
use rustix::fs::OFlags;

use crate::contents::{Writer, private_file};
use crate::disk::{self, Disk};
use crate::journal::{self, Content, Entry, FileId, State, Step, Time};

/// Files up to this size go into the pack.
const SMALL: u64 = 128 << 10;
/// How many versions of one file are kept from one command.
const VERSIONS_OF_SMALL: u32 = 16;
const MOST_REMEMBERED: usize = 50_000;
/// A copy never takes the last of a disk.
const SPARE_ROOM: u64 = 64 << 20;

/// A file that is held open, so that what is saved is what will be changed.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    /// Any descriptor of it, `O_PATH` included.
    pub file: &'a File,
    /// Its state just now.
    pub facts: &'a Metadata,
    /// Its name.
    pub path: &'a Path,
}

/// Something that is about to happen to a name. One call may make several.
#[derive(Clone, Copy)]
pub enum Change<'a> {
    /// It comes into being.
    Create(&'a Path),
    /// A file or tree arrives there from somewhere that is not tracked.
    Import(&'a Path),
    /// Its content may change.
    Content(Subject<'a>),
    /// Its mode, owner, times or attributes change.
    Metadata(Subject<'a>),
    /// It is removed, or replaced by a later change of the same call.
    Delete(Subject<'a>),
    /// It leaves, with everything beneath it, for somewhere that is not tracked.
    Export(Subject<'a>),
    /// It moves to a free name.
    Rename(Subject<'a>, &'a Path),
    /// It swaps places with another.
    Exchange(Subject<'a>, &'a Path),
}

/// Changes whose old contents are saved, ready for the journal.
#[derive(Default)]
pub struct Prepared {
    steps: Vec<Step>,
    /// The first file that could not be saved, and why. Going ahead loses it.
    pub unsaved: Option<(PathBuf, String)>,
}

/// Writes one run's history.
pub struct Recorder {
    folder: PathBuf,
    limit: u64,
    started: SystemTime,
    /// Opened at the first change: most commands of most runs make none.
    files: OnceLock<(Mutex<(File, u64)>, Writer)>,
    opening: Mutex<()>,
    memory: Mutex<Memory>,
}

#[derive(Default)]
struct Memory {
    used: u64,
    /// The latest command, until a change gives it a reason to be in the journal.
    unwritten_point: Option<Entry>,
    points: u64,
    point_started: Option<SystemTime>,
    saved: HashMap<(FileId, Option<SystemTime>), Saved>,
    adopted: HashMap<FileId, u64>,
}

struct Saved {
    content: Content,
    as_of: (Time, u64),
    point: u64,
    versions: u32,
}

#[derive(Clone, Copy, PartialEq)]
enum Fate {
    Stays,
    Vanishes,
}

impl Recorder {
    /// Saves at most `limit` bytes in `folder`, which is made when first needed.
    pub fn new(folder: PathBuf, limit: u64) -> Self {
        let (files, opening, memory) = Default::default();
        Self { folder, limit, started: SystemTime::now(), files, opening, memory }
    }

    fn files(&self) -> io::Result<&(Mutex<(File, u64)>, Writer)> {
        if let Some(files) = self.files.get() {
            return Ok(files);
        }
        let _only_one = self.opening.lock();
        if let Some(files) = self.files.get() {
            return Ok(files);
        }
        std::fs::DirBuilder::new().recursive(true).mode(0o700).create(&self.folder)?;
        let path = self.folder.join(journal::FILE);
        let file = private_file(&path)?;
        // A kill may have left half a line.
        let mut length = std::fs::read(&path)?
            .iter()
            .rposition(|&byte| byte == b'\n')
            .map_or(0, |last| last as u64 + 1);
        file.set_len(length)?;
        if length == 0 {
            append(&file, &mut length, [Entry::Format { version: journal::VERSION }])?;
        }
        let contents = Writer::open(&self.folder)?;
        Ok(self.files.get_or_init(|| (Mutex::new((file, length)), contents)))
    }

    pub(crate) fn write(&self, entries: impl IntoIterator<Item = Entry>) -> io::Result<()> {
        let (file, length) = &mut *self.files()?.0.lock();
        append(file, length, entries)
    }

    /// Notes that the agent starts a command, which the record `seq` describes.
    pub fn restore_point(&self, seq: u64, command: &str) {
        let mut memory = self.memory.lock();
        memory.unwritten_point = Some(Entry::Point { seq, command: command.to_owned() });
        (memory.points, memory.point_started) = (memory.points + 1, Some(SystemTime::now()));
    }

    /// Saves what the changes would destroy. This can be slow, and needs no lock.
    pub fn prepare(&self, changes: &[Change<'_>]) -> Prepared {
        let mut prepared = Prepared::default();
        for change in changes {
            let step = match *change {
                Change::Create(path) => Step::Create { path: path.into(), imported: false },
                Change::Import(path) => Step::Create { path: path.into(), imported: true },
                Change::Metadata(file) | Change::Content(file)
                    if self.has_no_name(file, &mut prepared) =>
                {
                    continue;
                }
                Change::Metadata(file) => Step::Modify {
                    path: file.path.into(),
                    was: State::new(file.facts, disk::attributes(file.file), Content::Untouched),
                },
                Change::Content(file) => Step::Modify {
                    path: file.path.into(),
                    was: self.save(file, Fate::Stays, &mut prepared),
                },
                Change::Delete(file) => Step::Delete {
                    path: file.path.into(),
                    was: self.save(file, Fate::Vanishes, &mut prepared),
                },
                Change::Export(top) => {
                    self.save_beneath(top, &mut prepared);
                    Step::Delete {
                        path: top.path.into(),
                        was: self.save(top, Fate::Stays, &mut prepared),
                    }
                }
                Change::Rename(from, to) | Change::Exchange(from, to) => Step::Rename {
                    from: from.path.into(),
                    to: to.into(),
                    inode: from.facts.ino(),
                    exchange: matches!(change, Change::Exchange(..)),
                },
            };
            prepared.steps.push(step);
        }
        prepared
    }

    /// Writes the journal, just before the effect. `seq` is the change's record. Returns what
    /// [`Recorder::cancel`] needs.
    pub fn commit(&self, seq: u64, prepared: Prepared) -> io::Result<usize> {
        let (count, point) = (prepared.steps.len(), self.memory.lock().unwritten_point.take());
        self.write(
            point
                .into_iter()
                .chain(prepared.steps.into_iter().map(|step| Entry::Change { seq, step })),
        )
        .map(|()| count)
    }

    /// Takes back the last commit, whose effect failed.
    pub fn cancel(&self, count: usize) -> io::Result<()> {
        self.write([Entry::Cancel { count }])
    }

    /// A deleted file can still be changed through a descriptor, which must not reach its saved self.
    fn has_no_name(&self, subject: Subject<'_>, prepared: &mut Prepared) -> bool {
        let is_adopted =
            self.memory.lock().adopted.contains_key(&(subject.facts.dev(), subject.facts.ino()));
        let has_no_name = subject.facts.nlink() == u64::from(is_adopted);
        if let Some(Err(error)) = has_no_name.then(|| self.disown(subject)) {
            prepared.unsaved.get_or_insert((subject.path.to_owned(), error.to_string()));
        }
        has_no_name
    }

    fn disown(&self, Subject { file, facts, .. }: Subject<'_>) -> io::Result<()> {
        let id = (facts.dev(), facts.ino());
        let Some(number) = self.memory.lock().adopted.get(&id).copied() else { return Ok(()) };
        self.files()?
            .1
            .disown(number, file)
            .inspect(|()| _ = self.memory.lock().adopted.remove(&id))
    }

    fn save_beneath(&self, top: Subject<'_>, prepared: &mut Prepared) {
        let first = prepared.steps.len();
        let walked = Disk::default().walk(top.path, &mut |found| {
            let was = self.save(found.subject(), Fate::Stays, prepared);
            prepared.steps.push(Step::Delete { path: found.path.as_path().into(), was });
            Ok(())
        });
        prepared.steps[first..].reverse();
        if let Err(error) = walked {
            prepared.unsaved.get_or_insert((top.path.to_owned(), error.to_string()));
        }
    }

    fn save(&self, subject: Subject<'_>, fate: Fate, prepared: &mut Prepared) -> State {
        let is_packed = subject.facts.is_file() && (1..=SMALL).contains(&subject.facts.len());
        let readable = is_packed.then(|| disk::reopen(subject.file, OFlags::RDONLY).ok()).flatten();
        let subject = Subject { file: readable.as_ref().unwrap_or(subject.file), ..subject };
        let content = match subject.facts.file_type() {
            kind if kind.is_file() => {
                self.disown(subject).and_then(|()| self.save_content(subject, fate))
            }
            kind if kind.is_symlink() => disk::link_target(subject.file),
            _ => Ok(Content::Untouched),
        };
        let content = content.unwrap_or_else(|error| {
            prepared.unsaved.get_or_insert((subject.path.to_owned(), error.to_string()));
            Content::Lost
        });
        State::new(subject.facts, disk::attributes(subject.file), content)
    }

    /// Fails only if the loss would keep the whole run from being undone.
    fn save_content(
        &self,
        Subject { file, facts, .. }: Subject<'_>,
        fate: Fate,
    ) -> io::Result<Content> {
        let (id, born, size) = ((facts.dev(), facts.ino()), facts.created().ok(), facts.len());
        let as_of = ((facts.ctime(), facts.ctime_nsec()), size);
        let mut memory = self.memory.lock();

        let (point, earlier) =
            (memory.points, memory.saved.get(&(id, born)).filter(|_| born.is_some()));
        let versions =
            earlier.filter(|saved| saved.point == point).map_or(0, |saved| saved.versions);
        let is_essential = earlier.is_none() && born.is_none_or(|born| born < self.started);
        let is_from_this_command =
            born.is_some_and(|born| born > memory.point_started.unwrap_or(self.started));
        let unchanged = earlier
            .filter(|saved| saved.as_of == as_of && size > SMALL)
            .map(|saved| saved.content.clone());
        let is_wanted = if size > SMALL {
            versions == 0 && !is_from_this_command
        } else {
            versions < VERSIONS_OF_SMALL
        };
        // Later versions get half of the room, so that they never crowd out a first one.
        let fits = memory.used.saturating_add(size)
            <= if is_essential { self.limit } else { self.limit / 2 };
        memory.used +=
            if unchanged.is_none() && (is_wanted || is_essential) && fits { size } else { 0 };
        drop(memory);

        let content = match unchanged {
            _ if size == 0 => return Ok(Content::Packed(0, 0)),
            Some(content) => return Ok(content),
            None if is_essential && !fits => {
                return Err(io::Error::other("it is more than max_saved_size leaves room for"));
            }
            None if is_essential => self.store(file, facts, fate)?,
            None if is_wanted && fits => self.store(file, facts, fate).unwrap_or(Content::Lost),
            None => return Ok(Content::Lost),
        };
        if fate == Fate::Stays {
            let mut memory = self.memory.lock();
            if memory.saved.len() >= MOST_REMEMBERED {
                memory.saved.clear();
            }
            memory.saved.insert(
                (id, born),
                Saved { content: content.clone(), as_of, point, versions: versions + 1 },
            );
        }
        Ok(content)
    }

    fn store(&self, file: &File, facts: &Metadata, fate: Fate) -> io::Result<Content> {
        let contents = &self.files()?.1;
        if facts.len() <= SMALL {
            return contents.pack(file, facts.len());
        }
        if let Some(Ok(number)) =
            (fate == Fate::Vanishes && facts.nlink() == 1).then(|| contents.adopt(file))
        {
            self.memory.lock().adopted.insert((facts.dev(), facts.ino()), number);
            return Ok(Content::Whole(number));
        }
        let room = rustix::fs::statvfs(&self.folder)?;
        if room.f_bavail * room.f_frsize < facts.len() + SPARE_ROOM {
            return Err(io::Error::other("the disk that holds reins's state is too full"));
        }
        contents.copy(file).map(Content::Whole)
    }
}

fn append(
    file: &File,
    length: &mut u64,
    entries: impl IntoIterator<Item = Entry>,
) -> io::Result<()> {
    let mut lines = Vec::with_capacity(512);
    for entry in entries {
        serde_json::to_writer(&mut lines, &entry)?;
        lines.push(b'\n');
    }
    file.write_all_at(&lines, *length).inspect_err(|_| _ = file.set_len(*length))?;
    *length += lines.len() as u64;
    Ok(())
}
