//! How `reins diff`, `show` and `undo` scale with the number of changed files, and of prompts.
//!
//! `cargo bench --bench history [-- FILES]` changes FILES files (200,000 by default) and a tenth of
//! that, and prints ratios between measurements of the same invocation. It then makes a run
//! of 5,000 prompts and 1,000,000 records. `-- prompts [N]` does only that.

use std::error::Error;
use std::fs::File;
use std::io::{BufRead, BufReader};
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
/// Each prompt runs one command, which rewrites 99 of 2,000 files. That makes 200 records.
const PROMPT_LOOP: &str = r#"for prompt in $(seq $1); do
    "$0" checkpoint "Prompt $prompt" 2>/dev/null
    bash -c 'for file in $(seq -f "$(($0 % 20))-%g" 99); do echo $0 >$file; done' $prompt
done"#;
/// What a view of a long history may take.
const MAX_CPU: Duration = Duration::from_secs(2);
const MAX_KIBIBYTES: u64 = 100_000_000 >> 10;

struct Cost {
    time: Duration,
    cpu: Duration,
    peak_kibibytes: u64,
}

struct Costs {
    whole_diff: Cost,
    one_diff: Cost,
    undo: Cost,
}

fn main() -> Result<()> {
    let count = std::env::args().skip(1).find_map(|word| word.parse().ok());
    if std::env::args().any(|word| word == "prompts") {
        return many_prompts(count.unwrap_or(5000));
    }
    many_files(count.unwrap_or(200_000)).and(many_prompts(5000))
}

fn many_prompts(prompts: usize) -> Result<()> {
    let home = tempfile::tempdir()?;
    let home = home.path();
    std::fs::create_dir(home.join("project"))?;
    let program = env!("CARGO_BIN_EXE_reins");
    let count = prompts.to_string();
    reins(home, &["exec", "--quiet", "--", "bash", "-c", PROMPT_LOOP, program, &count])?;
    let run = home.join(".local/state/reins/runs").read_dir()?.next().ok_or("no run")??;
    let records = BufReader::new(File::open(run.path().join("audit.jsonl"))?).lines().count();

    let mut is_within_target = true;
    for command in ["show", "undo --list", "undo --prompt"] {
        let cost = reins(home, &Vec::from_iter(command.split(' ')))?;
        println!(
            "{prompts} prompts, {records} records: {command} takes {:.2?} of CPU and {} MiB (at most {MAX_CPU:?} and 100 MB)",
            cost.cpu,
            cost.peak_kibibytes >> 10
        );
        is_within_target &= cost.cpu <= MAX_CPU && cost.peak_kibibytes <= MAX_KIBIBYTES;
    }
    let last_file = home.join(format!("project/{}-1", prompts % 20));
    if std::fs::read_to_string(last_file).is_ok_and(|text| text.trim() == count) {
        return Err("the undo did not take back the last prompt".into());
    }
    if is_within_target { Ok(()) } else { Err("a target was missed".into()) }
}

fn many_files(files: usize) -> Result<()> {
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
    let cpu_before = cpu_of_children()?;
    let started = Instant::now();
    let mut child = command.spawn()?;
    let mut peak_kibibytes = 0;
    loop {
        peak_kibibytes = peak_memory(child.id()).unwrap_or(peak_kibibytes);
        match child.try_wait()? {
            Some(status) if status.success() => {
                let cpu = cpu_of_children()? - cpu_before;
                return Ok(Cost { time: started.elapsed(), cpu, peak_kibibytes });
            }
            Some(status) => return Err(format!("reins {} ended with {status}", args[0]).into()),
            None => std::thread::sleep(Duration::from_millis(2)),
        }
    }
}

/// Of those that have been waited for: `cutime` and `cstime`, in hundredths of a second.
fn cpu_of_children() -> Result<Duration> {
    let stat = std::fs::read_to_string("/proc/self/stat")?;
    let (_, fields) = stat.rsplit_once(") ").ok_or("no name in /proc/self/stat")?;
    let ticks = fields.split(' ').skip(13).take(2).map(str::parse::<u64>);
    Ok(Duration::from_millis(10 * ticks.sum::<std::result::Result<u64, _>>()?))
}

fn peak_memory(pid: u32) -> Option<u64> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?;
    line.split_whitespace().next()?.parse().ok()
}
