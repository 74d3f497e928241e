//! What supervision costs a guest: the same work under `reins exec --vm`, and in the same guest
//! with an unsupervised virtiofsd.
//!
//! `cargo bench --bench vm [-- ROUNDS]` needs what `reins vm setup` does, with the newer virtiofsd.

use std::error::Error;
use std::ffi::OsString;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use reins_session::frame;
use reins_vm::commands::{Reply, Report};
use reins_vm::{Guest, Home};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const REINS: &str = env!("CARGO_BIN_EXE_reins");
/// Makes this program start a guest with no supervisor.
const UNSUPERVISED: &str = "--unsupervised";
const JOBS: [&str; 3] = ["create 1,000 files", "read them", "remove them"];
/// Prints the seconds that each job takes.
const SCRIPT: &str = r#"set -e; TIMEFORMAT=%R; exec 2>&1; mkdir files; cd files
time for name in {1..1000}; do echo $name >$name; done
time for name in {1..1000}; do read -r <$name; done
time rm -r ../files"#;

fn main() -> Result<()> {
    let arguments = Vec::from_iter(std::env::args_os());
    // The runner and the guest's init are whichever program prepared the guest.
    if arguments.get(1).is_some_and(|flag| flag == reins_session::SERVER_FLAG) {
        return Ok(reins_session::serve()?);
    }
    if let Some(status) = reins_vm::play_part(&arguments) {
        std::process::exit(status?.into());
    }
    if arguments.get(1).is_some_and(|flag| flag == UNSUPERVISED) {
        return run_unsupervised(arguments[2..].to_vec());
    }
    compare(std::env::args().find_map(|word| word.parse().ok()).unwrap_or(3))
}

fn compare(rounds: usize) -> Result<()> {
    let home = tempfile::tempdir()?;
    let home = home.path();
    std::fs::create_dir(home.join("project"))?;
    let this = std::env::current_exe()?;
    let supervised = |words: &[&str]| {
        run(home, Command::new(REINS).args(["exec", "--quiet", "--vm", "--"]).args(words))
    };
    let mut ratios = JOBS.map(|_| Vec::new());
    for _ in 0..rounds {
        let with = supervised(&["bash", "-c", SCRIPT])?;
        let without = run(home, Command::new(&this).args([UNSUPERVISED, "bash", "-c", SCRIPT]))?;
        for (ratios, (with, without)) in ratios.iter_mut().zip(with.iter().zip(without)) {
            ratios.push(with / without);
        }
    }
    for (job, mut ratios) in JOBS.into_iter().zip(ratios) {
        ratios.sort_by(f64::total_cmp);
        println!("{job}: {:.2} times", ratios.get(rounds / 2).ok_or("a job gave no time")?);
    }
    let began = Instant::now();
    supervised(&["true"])?;
    println!("a prepared guest runs `true` in {:.1} s", began.elapsed().as_secs_f64());
    Ok(())
}

/// Returns the numbers that the command prints.
fn run(home: &Path, command: &mut Command) -> Result<Vec<f64>> {
    command.current_dir(home.join("project")).env("HOME", home).env("LC_ALL", "C");
    let output = command.env_remove("XDG_STATE_HOME").stdin(Stdio::null()).output()?;
    if !output.status.success() {
        return Err(format!("a guest failed: {output:?}").into());
    }
    Ok(String::from_utf8(output.stdout)?.lines().filter_map(|line| line.parse().ok()).collect())
}

fn run_unsupervised(command: Vec<OsString>) -> Result<()> {
    let workspace = std::env::current_dir()?;
    let home = Home::new(&workspace.with_file_name("unsupervised"));
    let launch = home.prepare(Guest::new(command, workspace), &mut Vec::new())?;
    let mut runner = Command::new(&launch.command[0]).args(&launch.command[1..]).spawn()?;
    let (mut reports, replies) = frame::split(launch.reports.try_clone()?)?;
    std::thread::spawn(move || {
        while let Ok(report) = reports.message() {
            if let Report::Exec(exec) = report {
                replies.message(&Reply { id: exec.id, errno: None, lines: Vec::new() })?;
            }
        }
        std::io::Result::Ok(())
    });
    if runner.wait()?.success() { Ok(()) } else { Err("the guest's command failed".into()) }
}
