use proptest::prelude::*;
use serde_json::json;

use super::*;
use crate::testing::{config, mutations_of};

const SHORTHAND: &str = r#"package mine
deny if { request.method == "POST" contains(request.path, "a \" b") not request.body }
ask { request.method in {"POST", "PUT"} } # a comment with a " in it
allow if request.method == "GET"
deny if { request.method == "TRACE" }
"#;

fn load(files: &[&str]) -> io::Result<Rules> {
    let folder = tempfile::tempdir()?;
    let mut paths = Vec::new();
    for (text, name) in files.iter().zip(["net.rego", "other.rego"]) {
        paths.push(folder.path().join(name));
        std::fs::write(folder.path().join(name), text)?;
    }
    Ok(Rules::load(&paths)?.unwrap())
}

fn ruling(files: &[&str], method: &str) -> Option<Ruling> {
    let rules = load(files).unwrap_or_else(|error| panic!("{files:?}: {error}"));
    rules.rule_on(&json!({"method": method, "path": "/a \" b", "body": null}))
}

#[test]
fn a_verdict_may_be_given_with_a_message_and_without() {
    let rules =
        "deny if request.method != \"GET\"\ndeny contains \"no\" if request.method == \"PUT\"";
    assert!(ruling(&[rules], "GET").is_none());
    assert_eq!(ruling(&[rules], "POST").unwrap().text, "your deny rule at net.rego:1 covers it");
    assert!(ruling(&[rules], "PUT").unwrap().text.ends_with("says: no"));
    let error = load(&["deny := false\ndeny contains \"no\" if false"]).err().unwrap().to_string();
    assert!(error.starts_with("net.rego:2: `deny` cannot be both"), "{error}");
}

#[test]
fn no_rule_can_exhaust_the_supervisor() {
    for files in [
        &["f(x) := f(x)\ndeny if f(1)"][..],
        &["f(x) if { g(x) }\ng(x) if { x == 1 } else := f(x)"],
        &["package a\nf(x) := data.b.g(x)", "package b\nimport data.a as z\ng(x) := z.f(x)"],
    ] {
        let error = load(files).err().unwrap().to_string();
        assert_eq!(
            error,
            "net.rego:".to_owned()
                + &files.len().to_string()
                + ": `f` calls itself, which Rego does not allow"
        );
    }
    for endless in [
        "count(numbers.range(1, 99999999999)) == 0",
        "count(net.cidr_expand(\"::/0\")) == 0",
        "some a in numbers.range(1, 99999); some b in numbers.range(1, 99999); a + b == 0",
    ] {
        let failure = ruling(&[&format!("allow if {{ {endless} }}")], "GET").unwrap();
        assert!(failure.verdict == Verdict::Deny && failure.text.contains("failed"), "{failure:?}");
    }
    let long = format!(
        "f(x) := numbers.range_step(1, x, 2)\nask if {{ f(3) == [1, 3] {}}}",
        "; true".repeat(999)
    );
    assert_eq!(ruling(&[&long], "GET").unwrap().verdict, Verdict::Ask);
}

#[test]
fn each_way_to_refuse_a_post_refuses_only_that() {
    for text in [
        "allow if request.method == \"GET\"\ndeny if not allow",
        "default allow := false\nallow if request.method == \"GET\"\ndeny if not allow",
        "default allow := false\nallow if input.request.method == \"GET\"",
        "default allow = false\nallow { input.request.method == \"GET\" }",
        "ask if request.method == \"POST\"\ndeny if { ask; startswith(request.path, \"/\") }",
        "package my.pol\nbad := {\"POST\"}\ndeny if data.my.pol.bad[request.method]",
        "deny[msg] if { input.request.method == \"POST\"; msg := \"no\" }",
        "deny[msg] { input.request.method == \"POST\"; msg := \"no\" }",
        "deny contains \"no\" if request.method == \"POST\"",
        "deny := \"no\" if request.method == \"POST\"",
        "\u{feff}# a\r\npackage a # b\r\nimport rego.v1\r\ndeny if {\r\n request.method == \"POST\"\r\n}",
        "# a\rdeny if {\r request.method == \"POST\"\r}\r",
        "import future.keywords.if\nrequest := input.request\ndeny if request.method == \"POST\"",
        "deny if count(request.body) > 5\ndeny if request.method == \"POST\"",
        "deny if base64.decode(\"UE9TVA==\") == request.method",
        "default deny := true\ndeny := false if request.method == \"GET\"",
    ] {
        let verdict = |method| ruling(&[text], method).map_or(Verdict::Allow, |each| each.verdict);
        assert_eq!(verdict("GET"), Verdict::Allow, "{text}");
        assert_eq!(verdict("POST"), Verdict::Deny, "{text}");
    }
}

#[test]
fn the_strictest_matching_rule_is_named() {
    let rules = load(&[SHORTHAND]).unwrap();
    for (method, path, expected) in [
        ("POST", "a \" b", Some((Verdict::Deny, "net.rego:2"))),
        ("POST", "", Some((Verdict::Ask, "net.rego:3"))),
        ("GET", "", Some((Verdict::Allow, "net.rego:4"))),
        ("TRACE", "", Some((Verdict::Deny, "net.rego:5"))),
        ("HEAD", "", None),
    ] {
        let ruling = rules.rule_on(&json!({"method": method, "path": path}));
        let found = ruling.as_ref().map(|ruling| (ruling.verdict, ruling.source.as_str()));
        assert_eq!(found, expected, "{method} {path}");
    }
}

#[test]
fn a_message_reaches_the_ruling() {
    for text in [
        "deny contains sprintf(\"no %s\", [request.method]) if true",
        "deny[msg] { msg := \"no PUT\" }",
        "deny[msg] if { msg := \"no PUT\" }",
        "deny := \"no PUT\"",
    ] {
        let ruling = ruling(&[text], "PUT").unwrap();
        assert_eq!(ruling.text, "your deny rule at net.rego:1 says: no PUT", "{text}");
    }
}

#[test]
fn files_use_each_other() {
    let library = "package lib\nis_write(method) if method != \"GET\"";
    let user = "import data.lib\ndeny if lib.is_write(request.method)";
    assert_eq!(ruling(&[library, user], "PUT").unwrap().source, "other.rego:2");
    assert_eq!(load(&[library, user]).unwrap().warnings, [""; 0]);

    let first = "package a\ndefault allow := false\nallow if request.method == \"GET\"";
    let second = "package a\ndefault allow := false\nallow if request.method == \"PUT\"";
    assert_eq!(ruling(&[first, second], "PUT").unwrap().source, "other.rego:3");
    assert_eq!(ruling(&[first, second], "POST").unwrap().source, "net.rego:2");
}

#[test]
fn rules_that_conflict_deny() {
    let text = "x := 1 if true\nx := 2 if true\nallow if x";
    assert_eq!(ruling(&[text], "GET").unwrap().verdict, Verdict::Deny);
}

#[test]
fn the_added_functions_give_opas_results() {
    for condition in [
        "time.now_ns() > time.parse_rfc3339_ns(\"2020-01-01T00:00:00Z\")",
        "time.clock(3723000000000) == [1, 2, 3]",
        "time.date([0, \"UTC\"]) == [1970, 1, 1]",
        "time.weekday(0) == \"Thursday\"",
        "time.parse_duration_ns(\"1h30m\") == 5400000000000",
        "time.date(time.add_date(time.parse_rfc3339_ns(\"2023-01-31T00:00:00Z\"), 0, 1, 0)) == [2023, 3, 3]",
        "urlquery.encode(\"a b/~*\") == \"a+b%2F~%2A\"",
        "urlquery.decode(\"a+b%2F\") == \"a b/\"",
        "io.jwt.decode(\"e30.eyJhIjoxfQ.AQ\") == [{}, {\"a\": 1}, \"01\"]",
        "urlquery.decode_object(\"a=1&a=2\") == {\"a\": [\"1\", \"2\"]}",
        "startswith(crypto.sha256(\"abc\"), \"ba7816bf\")",
        "yaml.unmarshal(\"a: [1]\") == {\"a\": [1]}",
        "not time.clock(\"noon\")",
    ] {
        let text = format!("ask if {{ {condition} }}");
        let verdict = ruling(&[&text], "GET").map(|ruling| ruling.verdict);
        assert_eq!(verdict, Some(Verdict::Ask), "{condition}");
        assert_eq!(load(&[&text]).unwrap().warnings, [""; 0]);
    }
}

#[test]
fn an_error_has_its_line() {
    for text in ["\n\ndeny if { request.a == }\n", "\n\ndeny if { reqest.a == 1 }\n"] {
        let error = load(&[text]).err().unwrap().to_string();
        assert!(error.contains("net.rego:3: "), "{error}");
    }
}

#[test]
fn a_rule_that_cannot_work_is_reported_with_its_line() {
    for (text, expected) in [
        ("\ndeny if request.metod == \"POST\"", "net.rego:2: `request` has no field `metod`"),
        ("\ndeny if input.request[\"url\"]", "net.rego:2: `request` has no field `url`"),
        ("\ndeny if input.method == \"POST\"", "net.rego:2: `input` has no field `method`"),
        ("\ndeny if http.send({})", "net.rego:2: there is no function `http.send`"),
        ("\nviolation if request.path", "net.rego:2: no rule is named `deny`"),
    ] {
        let warnings = load(&[text]).unwrap().warnings;
        assert!(warnings.len() == 1 && warnings[0].starts_with(expected), "{text}: {warnings:?}");
    }
    let fine = "deny if request.body.request.x # request.y\nask if \"request.z\" == request.path";
    assert_eq!(load(&[fine, SHORTHAND]).unwrap().warnings, [""; 0]);
}

#[test]
fn rules_about_databases_alone_are_told_from_the_rest() {
    for (text, concern_http) in [
        ("deny if \"users\" in request.tables", false),
        ("deny if { request.protocol == \"postgres\"; request.host == \"db\" }", false),
        ("deny if request.protocol != \"http\"", false),
        ("default deny := false\nask if input.request.verb in {\"DROP\", \"FLUSHALL\"}", false),
        ("bad := {\"DROP\"}\ndeny if bad[request.verb]", false),
        ("prod if startswith(request.database, \"prod\")\ndeny if prod", false),
        ("deny if { some table in request.tables; table == \"a\" }", false),
        ("deny if request.verb == \"delete\"", true),
        ("deny if not request.database", true),
        ("deny if request.host == \"db\"", true),
        ("deny if request.unbounded\nask if request.method == \"PUT\"", true),
        ("default allow := false\nallow if request.verb == \"SELECT\"", true),
        ("deny := false if request.sql else := true", true),
        ("", true),
    ] {
        assert_eq!(load(&[text]).unwrap().concern_http, concern_http, "{text}");
    }
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn any_text_keeps_its_lines(bytes in mutations_of(SHORTHAND.as_bytes())) {
        let text = String::from_utf8_lossy(&bytes);
        let source = source::with_header(&text, "spare", &mut source::Defaults::default());
        let lines = source::with_semicolons(&source).matches('\n').count();
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        prop_assert_eq!(lines, text.lines().count());
    }
}

#[test]
fn an_invisible_character_is_named_with_its_line() {
    for (text, expected) in [
        ("allow if true\n# a\0\ndeny if true", "net.rego:2: this line has a NUL"),
        ("# a\u{a0}b\n\ndeny\u{a0}if true", "net.rego:3: this line has a no-break space"),
    ] {
        let error = load(&[text]).err().unwrap().to_string();
        assert!(error.contains(expected), "{error}");
    }
}
