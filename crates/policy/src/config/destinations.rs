//! The built-in lists of hosts and sockets, from destinations.txt.

use reins_model::table::{self, Row};
use reins_model::{Endpoint, Verdict};

use crate::pattern::{Anchors, DestinationPattern};

pub struct Destinations(Vec<(DestinationPattern, Row)>);

impl Destinations {
    pub fn load(anchors: &Anchors) -> Self {
        let parse = |text| DestinationPattern::parse(text, anchors, Verdict::Deny).ok();
        let mut entries = Vec::new();
        for row in table::rows(include_str!("../../data/destinations.txt")) {
            entries.extend(row.words(1).filter_map(parse).map(|pattern| (pattern, row)));
        }
        Self(entries)
    }

    pub fn find(&self, class: &str, to: &Endpoint<'_>) -> Option<Row> {
        let entry =
            self.0.iter().find(|(pattern, row)| row.class() == class && pattern.matches(to));
        entry.map(|(_, row)| *row)
    }
}
