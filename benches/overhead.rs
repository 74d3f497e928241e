//! What reins costs. `cargo bench` runs every part; `cargo bench -- NAME...` runs those named.
//! Supervised and plain runs alternate, and each figure is a median.

#![allow(clippy::unwrap_used)]

#[allow(dead_code)]
#[path = "../tests/it/world.rs"]
mod world;

use std::path::Path;
use std::time::Instant;

use reins_policy::{Action, Change, Options, Places};
use reins_supervisor::facts::Files;
use world::World;

type Part = (&'static str, fn(&World));
const PARTS: [Part; 7] = [
    ("work", work),
    ("calls", calls),
    ("log", log),
    ("undo", undo),
    ("scoring", scoring),
    ("answer", answer),
    ("network", network),
];
const MODES: [(&str, &str); 2] =
    [("watch", "reins exec -q --"), ("kernel", "reins exec -q --reads kernel --")];

fn main() {
    let chosen: Vec<_> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    for (_, part) in
        PARTS.iter().filter(|(name, _)| chosen.is_empty() || chosen.iter().any(|word| word == name))
    {
        let world = World::new();
        world.put("probe.c", include_str!("probe.c"));
        world.plain("gcc -O2 -o probe probe.c");
        part(&world);
    }
}

fn report(name: &str, value: f64, unit: &str) {
    println!("{name:<52}{value:>9.2} {unit}");
}

fn percentile(mut values: Vec<f64>, share: f64) -> f64 {
    values.sort_by(f64::total_cmp);
    values[(values.len() as f64 * share) as usize]
}

fn median(rounds: usize, mut measure: impl FnMut() -> f64) -> f64 {
    percentile((0..rounds).map(|_| measure()).collect(), 0.5)
}

fn seconds(world: &World, command: &str) -> f64 {
    let mut command = world.command(&["sh", "-c", &format!("exec {command} >/dev/null 2>&1")]);
    let started = Instant::now();
    assert!(command.status().unwrap().success(), "{command:?}");
    started.elapsed().as_secs_f64()
}

fn number(world: &World, script: &str) -> f64 {
    world.plain(script).trim().parse().unwrap()
}

fn ratio(world: &World, rounds: usize, prepare: &str, wrapper: &str, script: &str) -> f64 {
    median(rounds, || {
        let [plain, supervised] = ["", wrapper].map(|wrapper| {
            world.plain(prepare);
            seconds(world, &format!("{wrapper} bash -c \"{script}\""))
        });
        supervised / plain
    })
}

fn added_start(world: &World, wrapper: &str) -> f64 {
    median(31, || seconds(world, &format!("{wrapper} true")) - seconds(world, "true")) * 1e3
}

/// One field of the latest run's supervisor's status, in MB.
fn memory(world: &World, field: &str) -> f64 {
    number(
        world,
        &format!(
            "awk '/^{field}:/ {{print $2}}' /proc/{}/status",
            world.rows(&["runs"]).last().unwrap()["pid"]
        ),
    ) / 1024.0
}

fn work(world: &World) {
    world.plain("cp -r /usr/include tree; tar cf tree.tar tree; mkdir c; for n in $(seq 16); do cp probe.c c/$n.c; done");
    for (mode, wrapper) in MODES {
        for (name, script) in [
            ("grep over a tree", "grep -rc zzqq tree; true"),
            ("parallel C compile", "cd c; ls *.c | xargs -P2 -n1 gcc -O2 -c"),
            ("Python start-up", "for n in 1 2 3 4; do python3 -c 'import asyncio, unittest'; done"),
            ("process spawns", "for n in {1..400}; do /bin/true; done"),
            ("untar", "tar xf tree.tar -C out"),
        ] {
            report(
                &format!("{mode}: {name}"),
                ratio(world, 5, "rm -rf out c/*.o; mkdir out", wrapper, script),
                "x",
            );
        }
    }
}

fn calls(world: &World) {
    for (mode, wrapper) in MODES {
        report(&format!("{mode}: added at start"), added_start(world, wrapper), "ms");
        report(
            &format!("{mode}: one open, p95"),
            median(5, || number(world, &format!("{wrapper} ./probe open"))),
            "µs",
        );
    }
    let trapped =
        format!("reins exec -q {} -- ./probe pipe", world.policy("max_writes_per_minute: 50"));
    report(
        "added to a trapped write to a pipe",
        median(5, || number(world, &trapped) - number(world, "./probe pipe")),
        "µs",
    );
    let _run = world.start("./probe open; mkdir done; read go", &[]);
    world.await_file("done");
    report("supervisor, resident", memory(world, "VmHWM"), "MB");
}

fn log(world: &World) {
    let mut run = world.start(
        "for n in {1..10}; do ./probe records; mkdir done$n; read go; done",
        &[&world.policy("max_writes_per_minute: 1\naudit_mode: true")],
    );
    for round in 1..=10 {
        world.await_file(&format!("done{round}"));
        if round == 1 || round == 10 {
            report(
                &format!("supervisor after {} records", round * 100_000),
                memory(world, "VmHWM"),
                "MB",
            );
        }
        run.send("go\n");
    }
    run.finish();
    report("verify of those records", median(3, || seconds(world, "reins verify")), "s");
    let peak = "import os, resource; os.system('reins verify >/dev/null'); print(resource.getrusage(-1).ru_maxrss)";
    report("verify, resident at most", number(world, &world::python(peak)) / 1024.0, "MB");
}

fn undo(world: &World) {
    let wrapper = MODES[0].1;
    let fill = |count| format!("mkdir -p many; cd many; ../probe files {count}");
    report("rm -rf of 30,000 files", ratio(world, 5, &fill(30_000), wrapper, "rm -rf many"), "x");
    report("added at start, small workspace", added_start(world, wrapper), "ms");
    world.plain(&format!("{}; sync", fill(300_000)));
    report("added at start, 300,000 files", added_start(world, wrapper), "ms");
}

fn scoring(world: &World) {
    let rule = |n| {
        format!(
            "[[rules]]\nid = 'r{n}'\nregex = 'vendor{n}_[a-z0-9]{{32}}'\nkeywords = ['vendor{n}_']\n"
        )
    };
    world.put("~/rules.toml", (0..2000).map(rule).collect::<String>());
    let places =
        Places::new(world.work.clone(), [("HOME".into(), world.home.clone().into())].into())
            .unwrap();
    let policy = Options {
        file: Some(world.put("~/policy.yaml", "secret_rules: [rules.toml]")),
        ..Options::default()
    }
    .load(&places)
    .unwrap();
    let microseconds = |action: Action<'_>, share| {
        let time = |_| {
            let started = Instant::now();
            std::hint::black_box(policy.judge(&action, &Files));
            started.elapsed().as_secs_f64() * 1e6
        };
        percentile((0..20_000).map(time).collect(), share)
    };
    let path = &world.path("src/parser/tokens.rs");
    report("scoring a read with 2,000 rules, p50", microseconds(Action::Read { path }, 0.5), "µs");
    report(
        "scoring a write with 2,000 rules, p50",
        microseconds(Action::Write { path, change: Change::Content }, 0.5),
        "µs",
    );
    // A program that sends its arguments, so that all of them are scanned and decoded.
    let words = (0..24).map(|n| format!("https://example.test/vendor{n}_list/page?id={n}"));
    let (argv, program): (Vec<_>, _) = (
        ["curl".to_owned()].into_iter().chain(words).map(Into::into).collect(),
        Path::new("/usr/bin/curl"),
    );
    report(
        "scoring a 1 KB command with 2,000 rules, p99",
        microseconds(Action::Exec { program, named: program, argv: &argv, cwd: path }, 0.99),
        "µs",
    );
}

fn answer(world: &World) {
    let mut run = world.start("for n in {1..21}; do : >~/$n; echo; done", &["--on-ask", "wait"]);
    let release = || {
        let mut approve =
            world.command(&["reins", "approve", world.await_question()["id"].as_str().unwrap()]);
        let (started, mut approving) = (Instant::now(), approve.spawn().unwrap());
        std::io::Read::read_exact(run.0.stdout.as_mut().unwrap(), &mut [0]).unwrap();
        let time = started.elapsed().as_secs_f64() * 1e3;
        approving.wait().map(|_| time).unwrap()
    };
    report("from starting `reins approve` to the release", median(21, release), "ms");
}

fn network(world: &World) {
    let (mut server, mut port) =
        (world.spawn(&["python3", "-uc", include_str!("traffic.py"), "serve"]), String::new());
    std::io::BufRead::read_line(
        &mut std::io::BufReader::new(server.0.stdout.as_mut().unwrap()),
        &mut port,
    )
    .unwrap();
    let (client, port) = (world.put("traffic.py", include_str!("traffic.py")), port.trim());
    world.put("~/net.rego", "deny if request.method == \"DELETE\"");
    let tunnelled = "reins exec -q --allow connect:127.0.0.1";
    let inspected = format!("{tunnelled} {}", world.policy("request_rules: [net.rego]"));
    let measure = |wrapper: &str, test| {
        median(3, || {
            number(world, &format!("{wrapper} python3 {} {test} {port}", client.display()))
        })
    };
    report(
        "added to a connection and its first reply",
        measure(tunnelled, "connect") - measure("", "connect"),
        "ms",
    );
    report("download, direct", measure("", "download"), "MB/s");
    report("download, tunnelled", measure(tunnelled, "download"), "MB/s");
    report("download, inspected (plain HTTP)", measure(&inspected, "download"), "MB/s");
    report("upload, inspected (plain HTTP)", measure(&inspected, "upload"), "MB/s");
    let _run =
        world.start(&format!("python3 traffic.py hold {port}"), &["--allow", "connect:127.0.0.1"]);
    world.await_file("holding");
    report("supervisor with 1,000 connections", memory(world, "VmHWM"), "MB");
}
