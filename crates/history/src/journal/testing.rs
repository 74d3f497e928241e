//! Journal entries for unit tests.

use std::path::Path;

use super::{Bytes, Entry, State, Step};

pub fn file(inode: u64, text: &str) -> State {
    State { id: (1, inode), modified: (0, 0), ..State::of_bytes(text.into(), None) }
}

pub fn change(seq: u64, step: Step) -> Entry {
    Entry::Change { seq, step, is_uncertain: false }
}

pub fn written(of: u64, state: State) -> Entry {
    Entry::written(of, state)
}

pub fn create(path: &str) -> Step {
    Step::Create { path: bytes(path), whole: false }
}

pub fn modify(path: &str, was: State) -> Step {
    Step::Modify { path: bytes(path), was }
}

pub fn delete(path: &str, was: State) -> Step {
    Step::Delete { path: bytes(path), was }
}

pub fn rename(from: &str, to: &str) -> Step {
    Step::Rename { from: bytes(from), to: bytes(to), inode: 0, exchange: false }
}

fn bytes(path: &str) -> Bytes {
    Path::new(path).into()
}
