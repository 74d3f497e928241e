//! Real jobs with real tools, under each wrapper.

use std::process::Command;

use crate::{World, columns, ratios, row};

const DEFAULT_ROUNDS: usize = 5;

pub fn everyday(world: &World) {
    let packages = concat!(env!("CARGO_TARGET_TMPDIR"), "/packages");
    let fetch = "bash benches/everyday/fetch.sh $0 && cp -r $0 $1";
    let mut fetching = Command::new("bash");
    fetching.args(["-c", fetch, packages]).arg(world.path("~/packages"));
    assert!(fetching.status().unwrap().success());
    world.unsupervised(include_str!("prepare.sh"));

    let rounds = std::env::var("ROUNDS").map_or(DEFAULT_ROUNDS, |text| text.parse().unwrap());
    let wrappers = columns(world);
    let mut table = Vec::new();
    for line in include_str!("jobs.txt").lines().filter(|line| !line.starts_with('#')) {
        let [name, first, job] = line.split(" :: ").collect::<Vec<_>>()[..] else {
            panic!("not a job: {line}");
        };
        let first = format!("{first}; sync -f .");
        // This round fills the caches.
        ratios(world, 1, &first, &[], job);
        let ratios = ratios(world, rounds, &first, &wrappers, job);
        row(name, ratios.iter().copied());
        table.push(ratios);
    }
    let mean = |column: usize| {
        let logarithms = table.iter().map(|ratios| ratios[column].ln());
        (logarithms.sum::<f64>() / table.len() as f64).exp()
    };
    row("geometric mean", (0..wrappers.len()).map(mean));
}
