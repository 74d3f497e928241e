//! Marks each process with its role.
//!
//! The mark is the hard `RLIMIT_LOCKS`, which Linux does not use. Every descendant inherits it,
//! nothing without privileges can raise it, and the filter keeps the run from lowering it. Less
//! authority has a lower mark. A process with no mark has the role of the run's first.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use parking_lot::RwLock;
use reins_model::{Principal, Role};
use rustix::io::{Errno, Result};
use rustix::process::{Pid, Resource, Rlimit, prlimit};

const MARKS_PER_ROLE: u64 = 1 << 16;

#[derive(Debug)]
pub struct RoleMarks {
    first: Arc<Principal>,
    given: RwLock<Given>,
}

#[derive(Debug, Default)]
struct Given {
    principals: HashMap<u64, Arc<Principal>>,
    marks: HashMap<Arc<Principal>, u64>,
}

impl RoleMarks {
    pub fn new(first: Role) -> Self {
        Self { first: Principal::of(first).into(), given: RwLock::default() }
    }

    /// Whether every process so far has had the same role.
    pub fn are_unused(&self) -> bool {
        self.given.read().marks.is_empty()
    }

    /// `None` if the process has gone.
    pub fn principal_of(&self, pid: i32) -> Option<Arc<Principal>> {
        if self.are_unused() {
            return Some(self.first.clone());
        }
        match reins_sys::process::lock_limit(pid) {
            Ok(mark) => Some(self.principal_with(mark)),
            // A process that has changed its user refuses the call, but not this.
            Err(_) => self.principal_in(format!("/proc/{pid}/limits").as_ref()),
        }
    }

    /// The principal of the process whose `/proc/PID/limits` this is.
    pub fn principal_in(&self, limits: &Path) -> Option<Arc<Principal>> {
        let text = std::fs::read_to_string(limits).ok()?;
        let values = text.lines().find_map(|line| line.strip_prefix("Max file locks"))?;
        let hard = values.split_whitespace().nth(1)?;
        Some(self.principal_with(hard.parse().unwrap_or(u64::MAX)))
    }

    fn principal_with(&self, mark: u64) -> Arc<Principal> {
        self.given.read().principals.get(&mark).unwrap_or(&self.first).clone()
    }

    /// Gives a process a role with less authority than it has.
    pub fn lower(&self, pid: i32, principal: Principal) -> Result<Arc<Principal>> {
        let mark = self.mark_for(principal);
        let limit = Rlimit { current: Some(mark), maximum: Some(mark) };
        prlimit(Some(Pid::from_raw(pid).ok_or(Errno::SRCH)?), Resource::Locks, limit)?;
        Ok(self.principal_with(mark))
    }

    fn mark_for(&self, mut principal: Principal) -> u64 {
        let mut given = self.given.write();
        // Past the limit, a new one has only its role. That needs room for one mark of each.
        if given.marks.len() as u64 >= MARKS_PER_ROLE - 4 && !given.marks.contains_key(&principal) {
            principal = Principal::of(principal.role);
        }
        if let Some(mark) = given.marks.get(&principal) {
            return *mark;
        }
        let mark = (principal.role as u64 + 1) * MARKS_PER_ROLE + given.marks.len() as u64;
        let principal = Arc::new(principal);
        given.principals.insert(mark, principal.clone());
        given.marks.insert(principal, mark);
        mark
    }
}
