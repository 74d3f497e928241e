//! What the live runs have just done, in the terms of `reins show`.

use std::collections::{HashMap, VecDeque};
use std::path::Path;

use jiff::Timestamp;
use reins_audit::Reader;
use reins_model::{PromptSource, Record};
use reins_store::{Event, RunDir};
use reins_sys::LogError;

const MAX_ENTRIES: usize = 200;
/// A busy run is sampled: only this much of what it has logged since the last look is read.
const TAIL_BYTES: u64 = 256 << 10;

#[derive(Default)]
pub struct Activity {
    logs: HashMap<String, (RunDir, Reader)>,
    /// Oldest first.
    pub entries: VecDeque<Entry>,
}

pub struct Entry {
    pub time: Timestamp,
    /// The run's name, or the start of its id.
    pub run: String,
    pub kind: EntryKind,
    pub text: String,
}

#[derive(Clone, Copy, PartialEq)]
pub enum EntryKind {
    Prompt,
    Command,
    File,
    Host,
    Refusal,
}

impl Activity {
    pub fn live_runs(&self) -> usize {
        self.logs.len()
    }

    /// Reads what is new, also from the runs that have ended since the last call.
    pub fn follow(&mut self, live: &[RunDir]) {
        for run in live {
            if !self.logs.contains_key(&run.info.id)
                && let Some(reader) = run.log().log_error("open a run's log")
            {
                self.logs.insert(run.info.id.clone(), (run.clone(), reader));
            }
        }
        for (run, reader) in self.logs.values_mut() {
            reader.skip_to_last(TAIL_BYTES).log_error("skip in a run's log");
            while let Ok(Some((record, _))) = reader.next_record() {
                if let Some(entry) = Entry::of(&record, run) {
                    add(&mut self.entries, entry);
                }
            }
        }
        self.logs.retain(|id, _| live.iter().any(|run| run.info.id == *id));
    }
}

fn add(entries: &mut VecDeque<Entry>, entry: Entry) {
    let repeats =
        entries.back().is_some_and(|last| last.run == entry.run && last.text == entry.text);
    if repeats {
        return;
    }
    if entries.len() == MAX_ENTRIES {
        entries.pop_front();
    }
    entries.push_back(entry);
}

impl Entry {
    fn of(record: &Record<'_>, run: &RunDir) -> Option<Self> {
        let path = Path::new(&*record.target);
        let target = path.strip_prefix(run.base()).unwrap_or(path).display();
        let (kind, text) = match Event::of(record)? {
            Event::Prompt(source) if source != PromptSource::Start && !record.target.is_empty() => {
                (EntryKind::Prompt, record.target.to_string())
            }
            Event::Command(command) => (EntryKind::Command, format!("$ {command}")),
            Event::Change if !reins_git::is_inside_git_folder(path) => {
                (EntryKind::File, format!("{} {target}", record.action))
            }
            Event::Effect => (EntryKind::Host, format!("{} {target}", record.change.as_deref()?)),
            Event::Connection => (EntryKind::Host, format!("connect {target}")),
            Event::Refusal => {
                (EntryKind::Refusal, format!("refused to {} {target}", record.action))
            }
            _ => return None,
        };
        let run = run.name().map_or_else(|| format!("{:.6}", run.id()), str::to_owned);
        Some(Self { time: record.time, run, kind, text })
    }
}
