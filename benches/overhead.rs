//! What reins costs. `cargo bench` runs every part; `cargo bench -- NAME...` runs those named.
//! Supervised and plain runs alternate, and each figure is a median.

#![allow(clippy::unwrap_used)]

mod everyday;
#[path = "../tests/support/mod.rs"]
mod support;

use std::io::{BufRead, BufReader, Read};
use std::path::Path;
use std::time::Instant;

use reins_model::{Action, Change};
use reins_policy::{Options, Places};
use reins_supervisor::evidence::Files;
use serde_json::json;
use support::world::{self, World};

type Part = (&'static str, fn(&World));
const PARTS: &[Part] = &[
    ("everyday", everyday::everyday),
    ("work", work),
    ("look", look),
    ("build", build),
    ("calls", calls),
    ("syscalls", system_calls),
    ("hook", hook),
    ("session", session),
    ("editor", editor),
    ("mcp", mcp),
    ("load", load),
    ("log", log),
    ("undo", undo),
    ("scoring", scoring),
    ("answer", answer),
    ("network", network),
    ("databases", databases),
];
const WATCH: &str = "reins exec -q --";
const STAGE: &str = "reins exec -q --stage --";
/// The other sandboxes may read everything and change the workspace and /tmp.
const WRAPPERS: [(&str, &str); 6] = [
    ("watch", WATCH),
    ("kernel", "reins exec -q --reads kernel --"),
    ("isolate", "reins exec -q --isolate --"),
    ("ptrace", "reins exec -q --backend ptrace --"),
    (
        "bubblewrap",
        "bwrap --ro-bind / / --dev /dev --proc /proc --tmpfs /tmp --bind $PWD $PWD --unshare-pid",
    ),
    ("sandlock", "sandlock run -r / -w $PWD -w /tmp -w /dev/null --"),
];

fn main() {
    let chosen: Vec<_> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    for &(name, part) in PARTS {
        if !chosen.is_empty() && !chosen.iter().any(|word| word == name) {
            continue;
        }
        let world = World::new();
        world.put("probe.c", include_str!("probe.c"));
        world.unsupervised("gcc -O2 -o probe probe.c");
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
    world.unsupervised(script).trim().parse().unwrap()
}

/// How many times longer a script takes under each wrapper.
fn ratios(
    world: &World,
    rounds: usize,
    prepare: &str,
    wrappers: &[&str],
    script: &str,
) -> Vec<f64> {
    let time = |wrapper| {
        world.unsupervised(prepare);
        seconds(world, &format!("{wrapper} bash -c \"{script}\""))
    };
    let mut ratios = vec![Vec::new(); wrappers.len()];
    for _ in 0..rounds {
        let plain = time("");
        for (own, wrapper) in ratios.iter_mut().zip(wrappers) {
            own.push(time(wrapper) / plain);
        }
    }
    ratios.into_iter().map(|own| percentile(own, 0.5)).collect()
}

fn added_start(world: &World, wrapper: &str) -> f64 {
    median(31, || seconds(world, &format!("{wrapper} true")) - seconds(world, "true")) * 1e3
}

/// Where the latest run's supervisor is in `/proc`.
fn supervisor(world: &World) -> String {
    format!("/proc/{}", world.rows(&["runs"]).last().unwrap()["pid"])
}

/// The supervisor's peak resident memory, in MB.
fn memory(world: &World) -> f64 {
    number(world, &format!("awk '/^VmHWM:/ {{print $2}}' {}/status", supervisor(world))) / 1024.0
}

/// Prints the heading of a table, and returns the wrappers that are installed.
fn columns(world: &World) -> Vec<&'static str> {
    let is_installed = |(_, wrapper): &(_, &str)| {
        let program = wrapper.split(' ').next().unwrap();
        !world.unsupervised(&format!("command -v {program} || true")).is_empty()
    };
    let (names, wrappers): (Vec<_>, _) = WRAPPERS.into_iter().filter(is_installed).unzip();
    println!("{:<28}{}", "", names.iter().map(|name| format!("{name:>11}")).collect::<String>());
    wrappers
}

fn row(name: &str, values: impl IntoIterator<Item = f64>) {
    println!(
        "{name:<28}{}",
        values.into_iter().map(|value| format!("{value:>11.2}")).collect::<String>()
    );
}

fn work(world: &World) {
    world.unsupervised(
        "cp -r /usr/include tree
        tar cf tree.tar tree
        mkdir c
        for n in $(seq 16); do cp probe.c c/$n.c; done",
    );
    let wrappers = columns(world);
    for (name, script) in [
        ("grep over a tree", "grep -rc zzqq tree tree tree; true"),
        ("parallel C compile", "cd c; ls *.c | xargs -P2 -n1 gcc -O2 -c"),
        (
            "Python start-up",
            "for n in 1 2 3 4; do python3 -c 'import asyncio, unittest, http.server'; done",
        ),
        ("process spawns", "for n in {1..400}; do /bin/true; done"),
        ("untar", "tar xf tree.tar -C out"),
    ] {
        row(name, ratios(world, 7, "rm -rf out c/*.o; mkdir out", &wrappers, script));
    }
}

/// A search of 50,000 untracked files, against the same in a folder that is not looked into.
fn look(world: &World) {
    world.unsupervised(
        "mkdir untracked; n=0
        until [ $(find untracked -type f | wc -l) -ge 50000 ]; do
            n=$((n + 1)); mkdir untracked/$n; cp -r /usr/include /usr/lib/python3.* untracked/$n
            find untracked/$n -name __pycache__ -prune -exec rm -r {} +
        done
        cp -r untracked target; sync -f .",
    );
    let time = |folder| seconds(world, &format!("{WATCH} sh -c 'grep -rc zzqq {folder}; true'"));
    report(
        "grep -r with the look into files",
        median(7, || time("untracked") / time("target")),
        "x",
    );
}

/// Builds one of reins's own crates and its dependencies, with a copy of this toolchain.
fn build(world: &World) {
    let copy = "cp -r $(rustc --print sysroot)/{bin,lib} $0; cp -r Cargo.* src benches crates examples tests $1
        cargo vendor -q --locked $1/vendor >/dev/null && chmod -R a+rX $0 $1";
    let toolchain = world.put("~/rust/.keep", "").with_file_name("");
    let mut copying = std::process::Command::new("bash");
    assert!(
        copying.args(["-ec", copy]).args([&toolchain, &world.work]).status().unwrap().success()
    );
    world.put(
        "~/.cargo/config.toml",
        "source.crates-io.replace-with = 'here'\nsource.here.directory = 'project/vendor'",
    );
    let script = "PATH=~/rust/bin:$PATH cargo build --offline -p reins-policy";
    report("cargo build", ratios(world, 3, "rm -rf target", &[WATCH], script)[0], "x");
}

fn calls(world: &World) {
    let wrappers = columns(world);
    let open = |wrapper| median(5, || number(world, &format!("{wrapper} ./probe open")));
    row("added at start, ms", wrappers.iter().map(|wrapper| added_start(world, wrapper)));
    row("one open, p95, µs", wrappers.iter().map(open));
    let trapped =
        format!("reins exec -q {} -- ./probe pipe", world.policy("max_writes_per_minute: 50"));
    report(
        "added to a trapped write to a pipe",
        median(5, || number(world, &trapped) - number(world, "./probe pipe")),
        "µs",
    );
    let _run = world.start("./probe open; mkdir done; read go", &[]);
    world.await_file("done");
    report("supervisor, resident", memory(world), "MB");
}

/// How many system calls the supervisor makes for each of the caller's actions.
fn system_calls(world: &World) {
    const COUNT: usize = 1000;
    let total = |action: &str, count: usize| {
        // strace lets go of a process at its `execve`, which leaves the supervisor's threads.
        let script = format!(
            "rm -rf made; strace -f -b execve -c -U calls -o ~/counts {WATCH} ./probe {action} {count}
            awk '/total/ {{print $1}}' ~/counts"
        );
        number(world, &script)
    };
    for (action, name) in [
        ("read", "open and close"),
        ("unpack", "create, write, chmod, utimens and close"),
        ("spawn", "exec of `true`, with its libraries"),
    ] {
        let each = (total(action, COUNT) - total(action, 0)) / COUNT as f64;
        report(name, each, "system calls");
    }
}

fn hook(world: &World) {
    let time = |command: &str| {
        let repeated = format!("for n in {{1..100}}; do echo {{}} | {command}; done");
        median(5, || seconds(world, &format!("{WATCH} bash -c '{repeated}'"))) * 10.0
    };
    report(
        "added to a tool call by a hook",
        time("sh -c \"reins hook PostToolUse\"") - time(":"),
        "ms",
    );
}

/// The real Claude Code, which scripts/test installs, with a scripted model that replies at once.
fn session(world: &World) {
    const SECONDS_PER_REPLY: f64 = 2.0;
    let mut calls = Vec::new();
    for number in 0..6 {
        let file = world.path(&format!("made/{number}.py"));
        calls.extend([
            json!(["Write", {"file_path": file, "content": "print(1)\n"}]),
            json!(["Read", {"file_path": world.path("src/main.txt")}]),
            json!(["Bash", {"command": format!("python3 made/{number}.py")}]),
            json!(["Bash", {"command": "git status --short; grep -r print made"}]),
        ]);
    }
    world.put("~/prompt", json!(calls).to_string());
    world.put("~/scripted_model.py", include_str!("../tests/full/scripted_model.py"));
    world.put(
        "~/start",
        "ip link set lo up; PATH=/var/tmp/reins-test-claude:$PATH; rm -rf made
        export ANTHROPIC_AUTH_TOKEN=dummy CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1
        setpriv --ambient-caps=-all python3 ~/scripted_model.py /dev/null \"$@\" -p <~/prompt
        test -e made/5.py",
    );
    let time = |agent: &str| {
        seconds(
            world,
            &format!("unshare --map-current-user --keep-caps --net sh -e ~/start {agent}"),
        )
    };
    let rounds =
        [(); 5].map(|()| (time("claude --dangerously-skip-permissions"), time("reins claude")));
    let plain = percentile(rounds.map(|(plain, _)| plain).into(), 0.5);
    let added = percentile(rounds.map(|(plain, supervised)| supervised - plain).into(), 0.5);
    let with_replies = plain + (calls.len() + 1) as f64 * SECONDS_PER_REPLY;
    report("a session of 24 tool calls, without reins", plain, "s");
    report("added to it", added, "s");
    report("that session, if each reply took 2 s", 1.0 + added / with_replies, "times");
}

/// `cat` sends each update back, so that it passes the relay twice.
fn editor(world: &World) {
    let text = "word ".repeat(40);
    let update =
        format!(r#"{{"jsonrpc":"2.0","method":"session/update","params":{{"text":"{text}"}}}}"#);
    let round_trip = |command: &[&str]| {
        let mut agent = world.spawn(command);
        let mut lines = BufReader::new(agent.0.stdout.take().unwrap()).lines();
        median(2001, || {
            let started = Instant::now();
            agent.send(&format!("{update}\n"));
            assert_eq!(lines.next().unwrap().unwrap(), update);
            started.elapsed().as_secs_f64() * 1e3
        })
    };
    let added = round_trip(&["reins", "acp", "--", "cat"]) - round_trip(&["cat"]);
    report("added to a message by `reins acp`", added / 2.0, "ms");
}

/// `sed` answers each request with a list of one tool.
fn mcp(world: &World) {
    let params = r#"{"name":"find","arguments":{"query":"the rows of last week"}}"#;
    let call = format!(r#"{{"id":1,"jsonrpc":"2.0","method":"tools/call","params":{params}}}"#);
    let round_trip = |wrapper: &[&str]| {
        let server = ["sed", "-u", r#"s/"method".*/"result":{"tools":[{"name":"find"}]}}/"#];
        let mut server = world.spawn(&[wrapper, &server].concat());
        let mut lines = BufReader::new(server.0.stdout.take().unwrap()).lines();
        median(2001, || {
            let started = Instant::now();
            server.send(&format!("{call}\n"));
            assert!(lines.next().unwrap().unwrap().contains("tools"));
            started.elapsed().as_secs_f64() * 1e3
        })
    };
    report(
        "added to a tool call and its reply",
        round_trip(&["reins", "mcp", "--"]) - round_trip(&[]),
        "ms",
    );
}

fn load(world: &World) {
    let spawn = "seq 10000 | xargs -P4 -n1 /bin/true";
    let mut run =
        world.start(&format!("for n in {{1..10}}; do {spawn}; mkdir $n; read go; done"), &[]);
    println!("{:<28}{:>11}{:>11}{:>11}", "", "files", "threads", "MB");
    for round in 1..=10 {
        world.await_file(&round.to_string());
        if round == 1 || round == 10 {
            let count = |kind| number(world, &format!("ls {}/{kind} | wc -l", supervisor(world)));
            row(
                &format!("after {round}0,000 processes"),
                [count("fd"), count("task"), memory(world)],
            );
        }
        run.send("go\n");
    }
    assert_eq!(run.finish().status, 0);
    let recorded = "reins verify >/dev/null; reins log --json | grep -c '\"from\":\"/usr/bin/true'";
    assert_eq!(number(world, recorded), 1e5);
}

fn log(world: &World) {
    let mut run = world.start(
        "for n in {1..10}; do ./probe records; mkdir done$n; read go; done",
        &[&world.policy("max_writes_per_minute: 1\naudit_mode: true")],
    );
    for round in 1..=10 {
        world.await_file(&format!("done{round}"));
        if round == 1 || round == 10 {
            report(&format!("supervisor after {} records", round * 100_000), memory(world), "MB");
        }
        run.send("go\n");
    }
    run.finish();
    report("verify of those records", median(3, || seconds(world, "reins verify")), "s");
    let peak = "import os, resource
os.system('reins verify >/dev/null')
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)";
    report("verify, resident at most", number(world, &world::python(peak)) / 1024.0, "MB");
}

fn undo(world: &World) {
    let fill = |count| format!("mkdir -p many; cd many; ../probe files {count}");
    for (kind, then) in [("on disk", "sync"), ("not yet written back", "true")] {
        let ratio =
            ratios(world, 3, &format!("{}; {then}", fill(30_000)), &[WATCH], "rm -rf many")[0];
        report(&format!("rm -rf of 30,000 files, {kind}"), ratio, "x");
    }
    for (size, prepare) in [("small workspace", "true"), ("300,000 files", &fill(300_000))] {
        world.unsupervised(&format!("{prepare}; sync"));
        report(&format!("added at start, {size}"), added_start(world, WATCH), "ms");
        report(&format!("added at start with --stage, {size}"), added_start(world, STAGE), "ms");
    }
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
    let argv: Vec<_> = ["curl".to_owned()].into_iter().chain(words).map(Into::into).collect();
    let program = Path::new("/usr/bin/curl");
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
        let started = Instant::now();
        let mut approving = approve.spawn().unwrap();
        run.0.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
        let time = started.elapsed().as_secs_f64() * 1e3;
        approving.wait().map(|_| time).unwrap()
    };
    report("from starting `reins approve` to the release", median(21, release), "ms");
}

fn network(world: &World) {
    world.unsupervised(
        "new='openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes'
        $new -subj /CN=root -keyout root.k -out root.crt -addext keyUsage=keyCertSign
        $new -subj /CN=leaf -keyout leaf.k -out leaf.crt -CA root.crt -CAkey root.k \
            -addext basicConstraints=CA:false -addext subjectAltName=DNS:localhost",
    );
    world.put("traffic.py", include_str!("traffic.py"));
    let mut server = world.spawn(&["python3", "-u", "traffic.py", "serve"]);
    let mut ports = String::new();
    BufReader::new(server.0.stdout.as_mut().unwrap()).read_line(&mut ports).unwrap();
    let [port, secure, many] = Vec::from_iter(ports.split_whitespace())[..] else {
        panic!("{ports}")
    };
    world.put("~/net.rego", "deny if request.method == \"DELETE\"");
    let tunnelled = "reins exec -q --allow connect:127.0.0.1 --allow connect:localhost";
    let inspected = &format!("{tunnelled} {}", world.policy("request_rules: [net.rego]"));
    let measure = |wrapper: &str, test: &str, port: &str| {
        let script =
            format!("SSL_CERT_FILE=$PWD/root.crt {wrapper} python3 traffic.py {test} {port}");
        median(3, || number(world, &script))
    };
    let added = measure(tunnelled, "connect", port) - measure("", "connect", port);
    report("added to a connection and its first reply", added, "ms");
    let key = "ANTHROPIC_API_KEY=sk-ant-api03-Zq7xT2mK9vB4Zq7xT2mK9vB4";
    let agent = format!(
        "{key} ANTHROPIC_BASE_URL=https://localhost:{secure} reins exec -q --profile claude"
    );
    let added = measure(&agent, "stream", secure) - measure(key, "stream", secure);
    report("added to a chunk from the model", added, "ms");
    println!("{:<28}{:>11}{:>11}{:>11}", "MB/s", "direct", "tunnelled", "inspected");
    for test in ["download", "upload"] {
        for (scheme, port) in [("HTTP", port), ("HTTPS", &format!("{secure} tls"))] {
            let speeds = ["", tunnelled, inspected].map(|wrapper| measure(wrapper, test, port));
            row(&format!("{test} over {scheme}"), speeds);
        }
    }
    let _run =
        world.start(&format!("python3 traffic.py hold {port}"), &["--allow", "connect:127.0.0.1"]);
    world.await_file("holding");
    report("supervisor with 1,000 connections", memory(world), "MB");
    let _run = world
        .start(&format!("python3 traffic.py bursts {many}"), &["--allow", "connect:127.0.0.1"]);
    world.await_file("burst");
    report("supervisor in bursts of 10,000 connections", memory(world), "MB");
    let descriptors = || std::fs::read_dir(supervisor(world) + "/fd").unwrap().count();
    world::until("the connections to close", || (descriptors() < 100).then_some(()));
    let resident = format!("awk '/^VmRSS:/ {{print $2}}' {}/status", supervisor(world));
    report("and after them", number(world, &resident) / 1024.0, "MB");
}

/// A simple query's round trip, from each database's usual Python client.
fn databases(world: &World) {
    world.put("queries.py", include_str!("queries.py"));
    // PostgreSQL needs a user with a name, so the servers see themselves as `nobody`.
    let serve = ["unshare", "--map-user=65534", "/usr/bin/python3", "queries.py", "serve"];
    let mut servers = world.spawn(&serve);
    let ready = BufReader::new(servers.0.stdout.as_mut().unwrap()).lines().take(3);
    let ready: Vec<_> = ready.map(Result::unwrap).collect();
    println!("{:<28}{:>11}{:>11}{:>11}", "µs", "direct", "judged", "ratio");
    for kind_and_port in ready {
        let measure = |wrapper| {
            number(world, &format!("{wrapper} /usr/bin/python3 queries.py {kind_and_port}"))
        };
        let supervised = "reins exec -q --allow connect:127.0.0.1 --";
        let rounds: Vec<_> = (0..5).map(|_| [measure(""), measure(supervised)]).collect();
        let middle = |side: usize| percentile(rounds.iter().map(|pair| pair[side]).collect(), 0.5);
        let kind = kind_and_port.split(' ').next().unwrap();
        row(kind, [middle(0), middle(1), middle(1) / middle(0)]);
    }
    drop(servers.0.stdin.take());
    assert_eq!(servers.finish().status, 0);
}
