//! The write throttle and `log_file`.

use serde_json::json;
use sha2::{Digest, Sha256};

use crate::world::{World, python, until};

fn lines(world: &World, file: &str) -> Vec<Vec<String>> {
    world
        .read(file)
        .lines()
        .map(|line| line.split(" | ").skip(1).map(str::to_owned).collect())
        .collect()
}

fn line(world: &World, state: &str, name: &str, bytes: &[u8]) -> Vec<String> {
    vec![
        state.into(),
        world.path(name).display().to_string(),
        format!("sha256:{}", hex::encode(Sha256::digest(bytes))),
        format!("{} bytes", bytes.len()),
    ]
}

#[test]
fn each_way_of_writing_gets_a_line_with_its_very_bytes() {
    let world = World::new();
    let source = "import os
new = lambda name: os.open(name, os.O_WRONLY | os.O_CREAT); source = os.open('src/main.txt', 0); r, w = os.pipe(); os.write(w, b'piped')
os.pwritev(new('a'), [b'o', b'', b'ne'], 2); os.sendfile(new('b'), source, 1, 99); os.splice(r, new('c'), 99); os.copy_file_range(source, new('d'), 99)
assert os.write(new('e'), b'x' * 3000000) == 3000000; os.posix_fallocate(new('f'), 0, 10); os.rename('d', b'g|\\xff')";
    let script = format!("{}; echo elsewhere >$TMPDIR/x; echo x >.envrc", python(source));
    world.supervised(
        &format!("TMPDIR={}; {script}", world.scratch().display()),
        &[&world.policy("log_file: ~/w.log")],
    );
    let expected = [
        ("a", &b"one"[..]),
        ("b", b"ne\n"),
        ("c", b"piped"),
        ("d", b"one\n"),
        ("e", &[b'x'; 3_000_000]),
        ("f", b""),
        (r"g\x7c\xff", b"one\n"),
    ];
    let mut expected = expected.map(|(name, bytes)| line(&world, "ALLOWED", name, bytes)).to_vec();
    expected.push(line(&world, "DENIED", ".envrc", b""));
    assert_eq!(lines(&world, "~/w.log"), expected);
    assert_eq!(["a", "b", "c"].map(|name| world.read(name)), ["\0\0one", "ne\n", "piped"]);
}

#[test]
fn excess_is_delayed_but_pipes_are_not() {
    let world = World::new();
    let _run = world.start(
        "(echo 1 >a; echo 2 >b) & sleep 0.3; seq 9999 | cat >/dev/null; mkdir piped; wait",
        &[&world.policy("max_writes_per_minute: 1")],
    );
    world.await_file("piped");
    world.await_file("b");
    assert_eq!([world.read("a"), world.read("b")], ["1\n", ""]);
}

#[test]
fn delayed_writes_all_arrive_and_are_marked() {
    let world = World::new();
    let script = "head -c 60000 /dev/zero >a; head -c 700 /dev/zero >>a";
    let result =
        world.supervised(script, &[&world.policy("max_bytes_per_minute: 60kB\nlog_file: ~/w.log")]);
    assert_eq!(result.stderr.matches("now being delayed").count(), 1, "{result:?}");
    assert_eq!(
        (world.read("a").len(), &lines(&world, "~/w.log").last().unwrap()[0][..]),
        (60_700, "THROTTLED")
    );

    world.supervised(
        "for n in 1 2 3; do echo >b; done",
        &[&world.policy("max_writes_per_minute: 1\naudit_mode: true")],
    );
    assert_eq!(world.records(json!({"would_throttle": true})).len(), 2);
}

#[test]
fn runs_share_the_file_and_it_survives_rotation() {
    let world = World::new();
    let policy = world.policy("log_file: ~/w.log");
    let mut runs = ["a", "b"].map(|name| {
        world.start(
            &format!("for n in $(seq 300); do echo >>{name}; done; read go; echo >>{name}"),
            &[&policy],
        )
    });
    until("600 lines", || {
        (world.exists("~/w.log") && lines(&world, "~/w.log").len() == 600).then_some(())
    });
    world.unsupervised("mv ~/w.log ~/w.log.1");
    for run in &mut runs {
        run.send("go\n");
    }
    for run in runs {
        run.finish();
    }
    assert!(lines(&world, "~/w.log.1").iter().all(|fields| fields.len() == 4));
    assert_eq!(lines(&world, "~/w.log").len(), 2);
}

#[test]
fn the_callers_size_limit_holds() {
    let world = World::new();
    let result = world.supervised(
        "ulimit -f 1; head -c 5000 /dev/zero >a; echo $?",
        &[&world.policy("log_file: ~/w.log")],
    );
    assert_eq!((&result.stdout[..], world.read("a").len()), ("153\n", 1024));
}

#[test]
fn each_version_is_hashed_without_a_trap() {
    let world = World::new();
    world.assert_no_questions(
        "printf one >a; printf two >a; rm a; exec 3>b; sleep 0.1; printf late >&3",
    );
    let hashes: Vec<_> = world
        .records(json!({"change": "closed"}))
        .iter()
        .map(|record| record["sha256"].clone())
        .collect();
    assert_eq!(hashes, ["one", "two", "late"].map(|text| json!(hex::encode(Sha256::digest(text)))));
}
