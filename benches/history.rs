//! How `reins diff` and `reins undo` scale with the number of changed files.
//!
//! `cargo bench --bench history [-- FILES]` changes FILES files (200,000 by default) and a tenth of
//! that, and prints ratios between measurements of the same invocation.

use std::error::Error;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const FILES_PER_FOLDER: usize = 500;
/// The diff of one file may take this share of the whole diff's time.
const MAX_SHARE_OF_ONE_FILE: f64 = 0.1;
/// Ten times the files may take this many times the time and memory, and still count as linear.
const MAX_GROWTH: f64 = 15.0;
const EDIT_ALL: &str = "for file in */*; do echo new >>$file; done";

struct Cost {
    time: Duration,
    peak_kibibytes: u64,
}

struct Costs {
    whole_diff: Cost,
    one_diff: Cost,
    undo: Cost,
}

fn main() -> Result<()> {
    let files = std::env::args().skip(1).find_map(|word| word.parse().ok()).unwrap_or(200_000);
    let small = measure(files / 10)?;
    let large = measure(files)?;
    let share = large.one_diff.time.div_duration_f64(large.whole_diff.time);
    let time = large.undo.time.div_duration_f64(small.undo.time);
    let memory = large.undo.peak_kibibytes as f64 / small.undo.peak_kibibytes as f64;
    println!(
        "diff of one file, against the whole diff: {share:.3} (at most {MAX_SHARE_OF_ONE_FILE})"
    );
    println!(
        "undo of ten times the files: {time:.1} times the time, {memory:.1} times the memory (at most {MAX_GROWTH})"
    );
    if share > MAX_SHARE_OF_ONE_FILE || time > MAX_GROWTH || memory > MAX_GROWTH {
        return Err("a target was missed".into());
    }
    Ok(())
}

fn measure(files: usize) -> Result<Costs> {
    let home = tempfile::tempdir()?;
    let home = home.path();
    for number in 0..files {
        let folder = home.join(format!("project/{}", number / FILES_PER_FOLDER));
        std::fs::create_dir_all(&folder)?;
        std::fs::write(folder.join(number.to_string()), format!("file {number}\n"))?;
    }
    reins(home, &["exec", "--quiet", "--", "sh", "-c", EDIT_ALL])?;
    let costs = Costs {
        whole_diff: reins(home, &["diff"])?,
        one_diff: reins(home, &["diff", "0/0"])?,
        undo: reins(home, &["undo", "--yes"])?,
    };
    if std::fs::read(home.join("project/0/0"))? != b"file 0\n" {
        return Err("the undo did not restore a file".into());
    }
    println!(
        "{files} files: diff {:.2?}, diff of one {:.2?}, undo {:.2?} and {} MiB",
        costs.whole_diff.time,
        costs.one_diff.time,
        costs.undo.time,
        costs.undo.peak_kibibytes >> 10
    );
    Ok(costs)
}

fn reins(home: &Path, args: &[&str]) -> Result<Cost> {
    let mut command = Command::new(env!("CARGO_BIN_EXE_reins"));
    command.args(args).current_dir(home.join("project")).stdin(Stdio::null()).stdout(Stdio::null());
    command.env_clear().env("HOME", home).env("PATH", "/usr/bin:/bin");
    let started = Instant::now();
    let mut child = command.spawn()?;
    let mut peak_kibibytes = 0;
    loop {
        peak_kibibytes = peak_memory(child.id()).unwrap_or(peak_kibibytes);
        match child.try_wait()? {
            Some(status) if status.success() => {
                return Ok(Cost { time: started.elapsed(), peak_kibibytes });
            }
            Some(status) => return Err(format!("reins {} ended with {status}", args[0]).into()),
            None => std::thread::sleep(Duration::from_millis(2)),
        }
    }
}

fn peak_memory(pid: u32) -> Option<u64> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?;
    line.split_whitespace().next()?.parse().ok()
}
