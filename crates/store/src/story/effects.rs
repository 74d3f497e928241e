//! What a run did that undo cannot reach.

use std::collections::HashSet;
use std::ops::RangeInclusive;

use reins_sys::LogError;

use super::event::{self, Event};
use super::turn::TurnEffect;
use crate::RunDir;

const MAX_DISTINCT: usize = 10_000;
/// Of each kind. A thousand statements must not hide one push.
const MAX_NAMED: usize = 5;

impl RunDir {
    /// A sentence for each effect among these records, or for the many of one kind.
    pub fn lasting_effects(&self, records: RangeInclusive<u64>) -> Vec<String> {
        let Some(log) = self.log().log_error("read a run's log") else { return Vec::new() };
        let mut log = log.skipping_damage();
        let mut seen = HashSet::new();
        let mut effects = Vec::new();
        while let Ok(Some((record, _))) = log.next_record_where(&event::may_be_effect) {
            let is_wanted =
                records.contains(&record.seq) && Event::of(&record) == Some(Event::Effect);
            let has_room = seen.len() < MAX_DISTINCT || record.change.as_deref() != Some("sql");
            if is_wanted && has_room && seen.insert(record.target.to_string()) {
                effects.push(TurnEffect::of(&record));
            }
        }
        effects.sort_by(|one, other| one.kind.cmp(&other.kind));
        let mut lines = Vec::new();
        for alike in effects.chunk_by(|one, other| one.kind == other.kind) {
            let named = alike.iter().take(MAX_NAMED);
            lines.extend(named.map(|effect| format!("undo cannot take back that it {effect}")));
            if alike.len() > MAX_NAMED {
                let more = alike.len() - MAX_NAMED;
                lines.push(format!("and {more} more like that; see `reins log --action effect`"));
            }
        }
        lines
    }
}
