//! `ports.jsonl`: a line for each of a run's private ports.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};

use serde::{Deserialize, Serialize};

use crate::RunDir;

const FILE: &str = "ports.jsonl";
const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Line {
    version: u32,
    asked: u16,
    real: u16,
}

impl RunDir {
    /// Notes that what the run knows as port `asked` is port `real` of this machine.
    pub fn add_port(&self, asked: u16, real: u16) -> io::Result<()> {
        let line = serde_json::to_string(&Line { version: VERSION, asked, real })? + "\n";
        let mut file = File::options().create(true).append(true).open(self.folder.join(FILE))?;
        file.write_all(line.as_bytes())
    }

    /// The real port behind each private one.
    pub fn ports(&self) -> BTreeMap<u16, u16> {
        let text = fs::read_to_string(self.folder.join(FILE)).unwrap_or_default();
        let lines = text.lines().filter_map(|line| serde_json::from_str::<Line>(line).ok());
        lines.map(|line| (line.asked, line.real)).collect()
    }
}
