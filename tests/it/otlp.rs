//! Export to an OpenTelemetry collector, read with the protocol's own message definitions.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::time::{Duration, Instant};

use opentelemetry_proto::tonic::collector::logs::v1::ExportLogsServiceRequest;
use opentelemetry_proto::tonic::common::v1::any_value::Value;
use opentelemetry_proto::tonic::logs::v1::{LogRecord, SeverityNumber};

use crate::world::{Running, World};

struct Collector(TcpListener);

struct Post {
    head: String,
    request: ExportLogsServiceRequest,
}

impl Collector {
    fn new() -> Self {
        Self(TcpListener::bind("127.0.0.1:0").unwrap())
    }

    fn start(&self, world: &World, script: &str) -> Running {
        let policy = world.policy(format!("export: ['http://{}']", self.0.local_addr().unwrap()));
        world.start(script, &[&policy])
    }

    /// Takes one request. `response` is a status, and any headers.
    fn answer(&self, response: &str, body: &str) -> Post {
        let mut stream = BufReader::new(self.0.accept().unwrap().0);
        let lines = stream.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty());
        let head = lines.collect::<Vec<_>>().join("\n");
        let request = serde_json::Deserializer::from_reader(&mut stream).into_iter().next();
        let request = request.unwrap().unwrap();
        let length = body.len();
        let headers = format!("Connection: close\r\nContent-Length: {length}");
        write!(stream.get_mut(), "HTTP/1.1 {response}\r\n{headers}\r\n\r\n{body}").unwrap();
        Post { head, request }
    }

    /// Accepts everything up to the run's last record.
    fn accept_the_rest(&self) -> Vec<LogRecord> {
        let mut records = Vec::new();
        while !records.last().is_some_and(|last| line(last)["action"] == "end") {
            records.extend_from_slice(self.answer("200 OK", "{}").records());
        }
        records
    }
}

impl Post {
    fn records(&self) -> &[LogRecord] {
        &self.request.resource_logs[0].scope_logs[0].log_records
    }
}

fn line(record: &LogRecord) -> serde_json::Value {
    let Some(Value::StringValue(text)) = &record.body.as_ref().unwrap().value else {
        panic!("{record:?}")
    };
    serde_json::from_str(text).unwrap()
}

#[test]
fn every_record_arrives_with_the_users_headers_and_past_no_proxy() {
    let mut world = World::new();
    let collector = Collector::new();
    let idle_proxy = TcpListener::bind("127.0.0.1:0").unwrap();
    world.set_env("http_proxy", &format!("http://{}", idle_proxy.local_addr().unwrap()));
    world.set_env("OTEL_EXPORTER_OTLP_HEADERS", "authorization=Basic%20a2V5, x-team = a");
    world.set_env("OTEL_RESOURCE_ATTRIBUTES", "host.name=laptop");
    let mut run = collector.start(&world, "read; cat ~/.ssh/id_ed25519");

    let first = collector.answer("200 OK", "{}");
    assert!(first.head.contains("authorization: Basic a2V5\nx-team: a"), "{}", first.head);
    let resource = first.request.resource_logs[0].resource.as_ref().unwrap();
    let keys: Vec<_> = resource.attributes.iter().map(|each| each.key.as_str()).collect();
    assert_eq!(keys, ["service.name", "reins.run", "host.name"]);
    run.send("\n");
    let records = [first.records(), &collector.accept_the_rest()].concat();
    for (index, record) in records.iter().enumerate() {
        assert_eq!(line(record)["seq"], index + 1);
        assert!(record.time_unix_nano > 0);
        let is_warning = record.severity_number == SeverityNumber::Warn as i32;
        assert_eq!(is_warning, line(record)["verdict"] == "deny", "{record:?}");
    }
    assert!(!run.finish().stderr.contains("not exported"));
}

#[test]
fn a_busy_collector_gets_the_batch_again_when_it_says() {
    let world = World::new();
    let collector = Collector::new();
    let _run = collector.start(&world, "read");
    let began = Instant::now();
    collector.answer("429 Too Many Requests\r\nRetry-After: 1", "");
    let again = collector.answer("503 Unavailable", "");
    assert!(began.elapsed() >= Duration::from_secs(1));
    assert_eq!(line(&again.records()[0])["seq"], 1);
    assert_eq!(line(&collector.answer("200 OK", "").records()[0])["seq"], 1);
}

#[test]
fn a_rejected_batch_is_reported_and_blocks_nothing() {
    for (response, body) in [
        ("400 Bad Request", r#"{"message": "too old"}"#),
        ("200 OK", r#"{"partialSuccess": {"rejectedLogRecords": "1", "errorMessage": "too old"}}"#),
    ] {
        let world = World::new();
        let collector = Collector::new();
        let mut run = collector.start(&world, "read");
        let rejected = collector.answer(response, body).records().len();
        run.send("\n");
        assert_eq!(line(&collector.accept_the_rest()[0])["seq"], rejected + 1);
        let result = run.finish();
        assert!(result.stderr.contains("too old"), "{result:?}");
    }
}
