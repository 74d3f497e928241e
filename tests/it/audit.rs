//! The chained log: tampering, kills, reading and export.

use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::net::UnixDatagram;
use std::path::PathBuf;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::world::{World, hand_over, until};

fn folder(world: &World) -> PathBuf {
    world.path("~/.local/state/reins/runs").join(world.rows(&["runs"])[0]["id"].as_str().unwrap())
}

/// What someone without the key could do, following docs/log.md.
fn rechain(run: &str, lines: &[String]) -> Vec<String> {
    let mut hash = Sha256::digest(format!("reins-log-1 {run}"));
    let relink = |line: &String| {
        let body = line.rsplit_once(",\"hash\"").unwrap().0;
        hash = Sha256::new().chain_update(hash).chain_update(body).finalize();
        format!("{body},\"hash\":\"{}\"}}\n", hex::encode(hash))
    };
    lines.iter().map(relink).collect()
}

#[test]
fn each_kind_of_tampering_is_named() {
    let world = World::new();
    world.assert_no_questions("mkdir a b c d");
    let folder = folder(&world);
    let run = world.rows(&["runs"])[0]["id"].as_str().unwrap().to_owned();
    let log = folder.join("audit.jsonl");
    let lines: Vec<String> =
        std::fs::read_to_string(&log).unwrap().split_inclusive('\n').map(str::to_owned).collect();
    assert_eq!(rechain(&run, &lines), lines);
    let at = lines.iter().position(|line| line.contains("project/b")).unwrap();
    let edited: Vec<_> = lines.iter().map(|line| line.replace("project/b", "project/x")).collect();
    let seq = at + 1;
    let last = lines.len();
    for (altered, expected) in [
        (edited.clone(), format!("record {seq} was edited")),
        ([&lines[..at], &lines[at + 1..]].concat(), format!("record {seq} was removed or moved")),
        (lines[..last - 1].to_vec(), format!("shortened: record {last} is missing")),
        (rechain(&run, &edited), "recomputed".into()),
        ([&lines[..], &lines[..1]].concat(), "added after the end".into()),
    ] {
        std::fs::write(&log, altered.concat()).unwrap();
        let result = world.reins(&["verify"]);
        assert!(result.status == 1 && result.stderr.contains(&expected), "{expected}: {result:?}");
    }
    std::fs::write(&log, lines.concat()).unwrap();
    assert_eq!(world.reins(&["verify"]).status, 0);
    world.unsupervised(&format!(
        "sed -i 's/\"status\":0/\"status\":null/' {}/seal.json",
        folder.display()
    ));
    assert_eq!(world.reins(&["verify"]).status, 1);
}

#[test]
fn a_killed_run_is_intact_complete_and_can_be_undone() {
    let world = World::new();
    let mut run = world
        .start("rm src/main.txt; mkdir out; for n in $(seq 99999); do echo x >out/$n; done", &[]);
    world.await_file("out/1500");
    run.0.kill().unwrap();
    until("its end", || (world.rows(&["runs"])[0]["state"] == "killed").then_some(()));
    assert!(world.reins(&["verify"]).stdout.contains("intact but unfinished"));
    assert!(
        world.records(json!({"change": "create"})).len()
            >= world.path("out").read_dir().unwrap().count()
    );
    world.unsupervised("reins undo --yes; test ! -e out; git diff --exit-code");
}

#[test]
fn a_stored_run_of_format_1_still_opens() {
    let world = World::new();
    let sample = PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("tests/samples/format-1");
    for name in [
        "audit.jsonl",
        "seal.json",
        "audit.pub",
        "run.json",
        "history/journal.jsonl",
        "history/pack",
    ] {
        world.put(
            &format!("~/.local/state/reins/runs/old/{name}"),
            std::fs::read(sample.join(name)).unwrap(),
        );
    }
    let folder = "../.local/state/reins/runs/old";
    assert!(
        world
            .reins(&["verify", "--from", folder, "--key", &format!("{folder}/audit.pub")])
            .stdout
            .contains("intact")
    );
    assert_eq!(world.rows(&["log", "--run", "old", "--refused"])[0]["action"], "read");
    assert!(world.reins(&["diff", "--run", "old"]).stdout.contains("-the old text"));
}

#[test]
fn the_log_can_be_followed_and_filtered() {
    let world = World::new();
    let mut run = world.start("mkdir early; read go; rm src/main.txt; cat ~/.aws/credentials", &[]);
    world.await_file("early");
    let follower = world.spawn(&["reins", "log", "--follow", "--action", "delete"]);
    run.send("go\n");
    assert!(follower.finish().stdout.contains("delete  src/main.txt"));
    let count = |filter: &[&str]| world.rows(&[&["log"], filter].concat()).len();
    assert_eq!(
        [count(&["--verdict", "deny"]), count(&["--path", "src"]), count(&["--until", "1h"])],
        [1, 1, 0]
    );
    assert_eq!(count(&["--since", "1h"]), count(&[]));
}

#[test]
fn records_are_exported() {
    let world = World::new();
    let [(journal, journal_path), (syslog, syslog_path)] = ["journal", "syslog"].map(|name| {
        let path = world.scratch().join(name);
        let socket = UnixDatagram::bind(&path).unwrap();
        hand_over(&path);
        (socket, path.display().to_string())
    });
    let collector = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let policy = world.policy(format!(
        "export: ['journald:{journal_path}', 'syslog:{syslog_path}', 'http://{}']",
        collector.local_addr().unwrap()
    ));
    let _run = world.start("read go", &[&policy]);
    for (socket, start) in
        [(journal, "SYSLOG_IDENTIFIER=reins\nPRIORITY=6\n"), (syslog, "<14>reins[")]
    {
        let mut buffer = [0; 4096];
        let length = socket.recv(&mut buffer).unwrap();
        let message = String::from_utf8_lossy(&buffer[..length]);
        assert!(message.starts_with(start) && message.contains(r#"{"seq":1,"#), "{message}");
    }
    let mut request = BufReader::new(collector.accept().unwrap().0);
    let head: Vec<_> =
        request.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
    assert_eq!(head[0], "POST /v1/logs HTTP/1.1");
    let body: Value =
        serde_json::Deserializer::from_reader(&mut request).into_iter().next().unwrap().unwrap();
    assert_eq!(
        body["resourceLogs"][0]["scopeLogs"][0]["logRecords"][0]["attributes"][0]["value"]["stringValue"],
        "start"
    );
    request.get_mut().write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n").unwrap();
}

#[test]
fn a_collector_that_never_answers_holds_nothing_up() {
    let world = World::new();
    let collector = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let result = world.supervised(
        "mkdir $(seq 500)",
        &[&world.policy(format!("export: ['http://{}']", collector.local_addr().unwrap()))],
    );
    assert!(result.status == 0 && result.stderr.contains("not exported"), "{result:?}");
}
