//! Request rules and the credential broker.

use serde_json::json;

use crate::tools::require;
use crate::world::{SECRET, World};

const STATUS: &str = "status() { curl -s -o /dev/null -w '%{http_code} ' --path-as-is \"$@\"; }";

fn with_rules(world: &World, rules: &str, flags: &str, script: &str) -> String {
    world.put("~/net.rego", rules);
    world.online(&format!(
        "run {} {flags} <<'END'\n{STATUS}\n{script}\nEND",
        world.policy("request_rules: [net.rego]")
    ))
}

#[test]
fn an_allow_opens_part_of_a_host_and_no_spelling_dodges_a_deny() {
    let world = World::new();
    let rules = "allow if { request.host == \"api.example.test\" startswith(request.path, \"/open\") }\n\
        deny if { request.method == \"DELETE\" }\ndeny if { request.resource == \"secrets\"; request.verb == \"list\" }";
    let script = "u=https://api.example.test; status $u/open; status --http1.1 $u/open; status $u/shut; status $u/open/%2e%2e/shut
        status -H 'X-HTTP-Method-Override: delete' $u/open; status $u//api/v1/namespaces/a/secrets/; curl -s -X DELETE $u/open";
    let output = with_rules(&world, rules, "", script);
    assert!(
        output.starts_with(
            "200 200 403 403 403 403 reins: refused this request: your deny rule at net.rego:2"
        ),
        "{output}"
    );
    assert_eq!(world.seen("http"), ["GET api.example.test/open"; 2]);
}

#[test]
fn a_rule_sees_the_whole_request_or_else_it_asks() {
    let world = World::new();
    let rules = "deny if request.body.force\ndeny if request.query.force == \"1\"\ndeny if request.headers.force == \"1\"";
    let script = r#"u=https://api.example.test; chunked() { status --http1.1 -H 'Transfer-Encoding: chunked' "$@" $u; }
        chunked -d '{"force": true}'; chunked -d '{"force": false}'; status "$u/?force=1&force=0"; status -H 'Force: 1' -H 'Force: 0' $u
        head -c 2000000 /dev/zero | tr '\0' ' ' >blank; (echo x; cat blank) | chunked --data-binary @-
        (cat blank; echo '{"force": true}') | status --http1.1 --data-binary @- $u"#;
    assert_eq!(
        with_rules(&world, rules, "--allow connect:api.example.test", script),
        "403 200 403 403 200 403 "
    );
    assert_eq!(world.records(json!({"verdict": "ask"})).len(), 1);
}

#[test]
fn a_client_that_dials_an_address_gets_a_certificate_for_its_name() {
    let script = "status --resolve api.example.test:443:198.51.100.10 https://api.example.test/";
    let rules = "deny if request.method == \"DELETE\"";
    assert_eq!(with_rules(&World::new(), rules, "--allow connect:198.51.100.10", script), "200 ");
}

#[test]
fn wget_trusts_the_runs_authority() {
    require("wget");
    let world = World::new();
    with_rules(
        &world,
        "",
        "--allow connect:api.example.test",
        "wget -qO- https://api.example.test/a",
    );
    assert_eq!(world.seen("http"), ["GET api.example.test/a"]);
}

#[test]
fn a_name_that_is_not_yet_allowed_has_addresses_that_look_public() {
    let script = "run <<'END'
python3 -c 'import ipaddress, socket
print({ipaddress.ip_address(found[4][0]).is_global for found in socket.getaddrinfo(\"other.test\", 443)})'
END";
    assert_eq!(World::new().online(script), "{True}\n");
}

#[test]
fn a_question_really_holds_the_request() {
    let world = World::new();
    world.put("~/net.rego", "ask if request.method == \"POST\"");
    let script = format!(
        "reins exec {} --on-ask wait --allow connect:api.example.test -- curl -s -d x https://api.example.test/a &
        until id=$(reins pending | grep -o '^[0-9a-f-]*') && [ $id ]; do sleep 0.05; done; grep -c POST ~/net/seen; reins approve $id; wait",
        world.policy("request_rules: [net.rego]")
    );
    assert_eq!(world.online(&script), "0\nhello\n");
    assert_eq!(
        world.records(json!({"answer": "approved"}))[0]["target"],
        "POST https://api.example.test/a"
    );
}

#[test]
fn streams_upgrades_and_http2_pass() {
    require("nghttpd");
    require("node");
    let world = World::new();
    world.put("mcp.js", r#"process.stdin.once("data", async (line) => {
        const reply = await fetch("https://mcp.example.test/mcp", { method: "POST", body: line.toString().trim() });
        for await (const piece of reply.body) { process.stdout.write(piece); require("fs").writeFileSync("got-first", ""); }
    });"#);
    world.put("socket_client.py", r#"import socket, ssl
s = ssl.create_default_context().wrap_socket(socket.create_connection(("ws.example.test", 443)), server_hostname="ws.example.test").makefile("rwb", 0)
s.write(b"GET /socket HTTP/1.1\r\nHost: ws.example.test\r\nConnection: upgrade\r\nUpgrade: websocket\r\n\r\n")
while s.readline().strip(): pass
s.write(b"frames\n"); print(s.readline().decode(), end="")"#);
    world.put("~/net.rego", "deny if request.method == \"DELETE\"");
    let script = format!(
        r#"nghttpd -d src 8443 ~/net/leaf.key ~/net/leaf.crt & until (: </dev/tcp/127.0.0.1/8443) 2>/dev/null; do sleep 0.05; done
        run {} --allow 'connect:*.example.test' <<'END'
        echo '{{"jsonrpc":"2.0","id":1,"method":"ping"}}' | node mcp.js; python3 socket_client.py
        curl -s -w '%{{http_version}}\n' https://two.example.test:8443/main.txt
        head -c 5000000 /dev/zero | curl -s -X POST -T - https://up.example.test/size
        printf 'GET / HTTP/1.1\r\nHost: a\0\r\n\r\n' >/dev/tcp/a.example.test/80; printf '\26\3\1\0\1x' >/dev/tcp/a.example.test/443
        curl -s https://a.example.test/; curl -s https://deep.wrong.example.test/ | cut -c1-19
END"#,
        world.policy("request_rules: [net.rego]")
    );
    let events = "data: {\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"ping\"}\n\ndata: done\n\n";
    assert_eq!(
        world.online(&script),
        format!("{events}FRAMES\none\n2\n5000000\nhello\nreins: cannot reach\n")
    );
}

#[test]
fn a_push_is_judged_by_its_refs() {
    let world = World::new();
    world.unsupervised(
        "mkdir ~/net; git clone -q --bare . ~/net/repo.git; git -C ~/net/repo.git branch old",
    );
    let script = "u=https://git.example.test/repo.git; head -c 3000000 /dev/urandom >big; git add big; git commit -qm big
        for refs in HEAD:new :old HEAD:main; do git push -q $u $refs; echo $?; done";
    let rules =
        "deny if count(request.deleted_refs) > 0\ndeny if \"refs/heads/main\" in request.refs";
    assert_eq!(with_rules(&world, rules, "--on-ask allow", script), "0\n1\n1\n");
    assert_eq!(
        world.unsupervised("git -C ~/net/repo.git branch --format='%(refname:short) %(subject)'"),
        "main init\nnew big\nold init\n"
    );
}

#[test]
fn a_secret_that_was_read_stays_in_even_deep_in_a_stream() {
    let world = World::new();
    world.put(".env", format!("TOKEN={SECRET}\n"));
    let script = "u=https://api.example.test; status -d @src/main.txt $u/a; status -H \"X: $(base64 .env)\" $u/b
        (head -c 3000000 /dev/zero; cat .env) | curl -s -o /dev/null -X POST -T - $u/c";
    assert_eq!(
        with_rules(&world, "", "--allow connect:api.example.test --allow read:.env", script),
        "200 "
    );
    assert_eq!(world.seen("http"), ["POST api.example.test/a"]);
    assert_eq!(
        world.records(json!({"action": "request", "verdict": "ask"}))[0]["reasons"][0]["source"],
        "leak"
    );
}

#[test]
fn a_token_that_was_read_is_caught_at_a_host_with_no_rules_from_any_program() {
    let world = World::new();
    world.put(".env", format!("TOKEN={SECRET}\n"));
    world.put(
        "send.py",
        "import sys, urllib.request
urllib.request.urlopen('https://api.example.test/' + sys.argv[1], open(sys.argv[2], 'rb').read())",
    );
    world.online(
        "run --allow connect:api.example.test --allow read:.env <<'END'
        python3 send.py token .env; python3 send.py plain src/main.txt
        for attempt in 1 2; do curl -s --cacert ~/net/ca.crt -d @.env https://api.example.test/own-ca; done
END",
    );
    assert_eq!(world.seen("http"), ["POST api.example.test/plain"]);
    assert_eq!(world.records(json!({"action": "request", "verdict": "ask"})).len(), 2);
}

#[test]
fn a_credential_is_used_but_never_seen() {
    let mut world = World::new();
    world.set_env("TOKEN", SECRET);
    let script = format!(
        r#"run {} --env TOKEN --allow 'connect:*.test'  <<'END'
        env; for url in https://api.example.test/echo https://other.test/ http://api.example.test/; do curl -s -H "Authorization: Bearer $TOKEN" $url; done
        curl -s -u me:$TOKEN https://api.example.test/echo | cut -c7- | base64 -d
END"#,
        world.policy("credentials: [{env: TOKEN, hosts: [api.example.test]}]")
    );
    let output = world.online(&script);
    assert!(
        output.contains("\nme:")
            && !(output + &world.reins(&["log", "--json"]).stdout).contains(SECRET)
    );
    let seen = world.seen("http");
    assert_eq!(
        seen.iter().map(|line| line.contains(SECRET)).collect::<Vec<_>>(),
        [true, false, false, false]
    );
    assert!(seen[3].ends_with(world.unsupervised(&format!("printf me:{SECRET} | base64")).trim()));
}

#[test]
fn an_aws_request_is_signed_again() {
    require("botocore");
    let mut world = World::new();
    world.set_env("AWS_ACCESS_KEY_ID", "real-key-id");
    world.set_env("AWS_SECRET_ACCESS_KEY", "real-secret-key");
    world.put(
        "aws.py",
        "import botocore.session, botocore.auth as a, botocore.awsrequest as r, urllib.request as u
q = r.AWSRequest('POST', 'https://sqs.example.test/aws/a%20b?z=1&a=%2F', {'X-Own': 'a  b'}, b'body')
a.SigV4Auth(botocore.session.get_session().get_credentials(), 'sqs', 'eu').add_auth(q)
print(u.urlopen(u.Request(q.url, q.data, dict(q.headers))).read().decode(), end='')",
    );
    let policy = world.policy("credentials:\n- {env: AWS_ACCESS_KEY_ID, hosts: ['*.example.test']}\n- {env: AWS_SECRET_ACCESS_KEY, hosts: ['*.example.test']}");
    assert_eq!(
        world.online(&format!(
            "reins exec {policy} --allow connect:sqs.example.test -- /usr/bin/python3 aws.py"
        )),
        "True\n"
    );
}

#[test]
fn a_broken_rule_stops_the_start() {
    let world = World::new();
    world.put("~/net.rego", "\ndeny if {");
    let result = world.reins(&["exec", &world.policy("request_rules: [net.rego]"), "--", "true"]);
    assert!(result.status == 125 && result.stderr.contains("net.rego:"), "{result:?}");
}

#[test]
fn a_host_that_fails_after_connect_has_returned_does_not_count_as_reached() {
    let world = World::new();
    world.put("~/net.rego", "allow if request.method == \"GET\"");
    let output = world.online(&format!(
        "run {} 2>&1 <<'END'\ncurl -so /dev/null api.example.test:81; curl -s api.example.test\nEND",
        world.policy("request_rules: [net.rego]")
    ));
    assert_eq!(output, "hello\nreins: reached api.example.test:80\n");
    let turn = &world.rows(&["show"])[0];
    assert_eq!(turn["hosts"], json!(["api.example.test:80"]));
    assert_eq!(turn["unreachable_hosts"], json!(["api.example.test:81"]));
}
