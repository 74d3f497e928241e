//! Request rules as a run loads them, and as `reins check` tries them.

use serde_json::json;

use crate::world::World;

const RULES: &str = r#"package mine
deny contains "not on main" if request.body.branch == "main"
ask if request.headers["x-force"]
allow if { request.host == "docs.example.test"; request.method == "GET" }
deny if "salaries" in request.tables
"#;
const POLICY: &str = "request_rules: [net.rego]
rules:
  - allow: {connect: api.example.test}
  - allow: {connect: localhost}
  - allow: {connect: 'unix:/run/db'}
  - allow: {sql: 'localhost:5432/test_*'}
  - deny: {sql: 'localhost:5432/prod'}";
const ALLOW: i32 = 0;
const ASK: i32 = 3;
const DENY: i32 = 4;

#[test]
fn check_gives_the_verdict_that_a_run_would() {
    let world = World::new();
    world.put("~/net.rego", RULES);
    let policy = world.policy(POLICY);
    let api = "https://api.example.test/a";
    let cases: [(&[&str], i32); _] = [
        (&["request", "POST", api], ALLOW),
        (&["request", "POST", api, "--body", r#"{"branch": "main"}"#], DENY),
        (&["request", "put", api, "--header", "X-Force: yes"], ASK),
        (&["request", "GET", "https://docs.example.test/"], ALLOW),
        (&["request", "POST", "https://docs.example.test/"], ASK),
        (&["sql", "postgres://localhost/app", "select 1"], ALLOW),
        (&["sql", "postgres://me:pw@localhost/app?sslmode=require", "table salaries"], DENY),
        (&["sql", "localhost:5432/app", "drop table t"], ASK),
        (&["sql", "localhost:5432/test_app", "drop table t"], ALLOW),
        (&["sql", "localhost:5432/app", "drop database test_app"], ALLOW),
        (&["sql", "localhost:5432/test_app", "drop database app"], ASK),
        (&["sql", "localhost:5432/prod", "select 1"], DENY),
        (&["sql", "postgres://elsewhere.test/app", "select 1"], ASK),
        (&["sql", "mysql://localhost/app", "/*!40000 drop table t */"], ASK),
        (&["sql", "unix:/run/db/.s.PGSQL.5432/app", "select 1"], ALLOW),
        (&["sql", "redis://localhost", "flushall"], ASK),
    ];
    for (words, expected) in cases {
        let result = world.reins(&[&["check", &policy], words].concat());
        assert_eq!(result.status, expected, "{words:?}: {result:?}");
    }
}

#[test]
fn check_offers_the_sql_rule() {
    let world = World::new();
    let words = ["check", "--allow=connect:localhost", "sql", "localhost:5432/app", "truncate t"];
    let said = world.reins(&words).stdout;
    assert!(said.contains(r#"- allow: {sql: "localhost:5432/app"}"#), "{said}");
    let object = world.reins(&[&words[..], &["--json"]].concat()).stdout;
    let object: serde_json::Value = serde_json::from_str(&object).unwrap();
    assert_eq!(object["rules"], json!([{"kind": "sql", "pattern": "localhost:5432/app"}]));
}

#[test]
fn a_mistake_is_reported_with_its_line_when_a_run_starts() {
    let world = World::new();
    world.put("~/net.rego", "\ndeny if request.metod == \"POST\"");
    let result = world.supervised("true", &[&world.policy("request_rules: [net.rego]")]);
    assert!(result.stderr.contains("net.rego:2: `request` has no field `metod`"), "{result:?}");
}

#[test]
fn an_sql_rule_that_names_no_database_is_an_error() {
    let result = World::new().reins(&["exec", "--allow", "sql:localhost:5432", "--", "true"]);
    assert_eq!(result.status, 125);
    assert!(result.stderr.contains("HOST:PORT/DATABASE"), "{result:?}");
}

#[test]
fn the_runs_certificates_are_there_however_reads_are_handled() {
    for flags in [&[][..], &["--reads", "kernel"]] {
        let script =
            "for file in $SSL_CERT_FILE $NODE_EXTRA_CA_CERTS; do grep -m1 -c BEGIN $file; done";
        assert_eq!(World::new().supervised(script, flags).stdout, "1\n1\n", "{flags:?}");
    }
}
