//! Real clients against a real Redis server.

use serde_json::json;

use crate::tools::require;
use crate::world::World;

/// It has the lasting key `k`, and the key `cached`, which expires. No port is a usual one.
const SERVER: &str = r#"(cd ~/net
    redis-server --port 7001 --unixsocket $PWD/s --save '' --protected-mode no --tls-port 7002 \
        --tls-cert-file leaf.crt --tls-key-file leaf.key --tls-auth-clients no &
    until redis-cli -p 7001 set k 7; do sleep 0.05; done; redis-cli -p 7001 setex cached 600 1) >/dev/null 2>&1"#;

fn with_server(world: &World, flags: &str, script: &str) -> String {
    require("redis-server");
    let allowed =
        "--allow connect:localhost --allow connect:db.example.test --allow connect:unix:~/net";
    world.online(&format!("{SERVER}; run {allowed} {flags} <<'END'\n{script}\nEND"))
}

#[test]
fn a_refusal_is_an_error_reply_on_every_transport() {
    let world = World::new();
    world.put("job", "flushall\nget k\n");
    let script = r#"for to in '-p 7001' '-3 -p 7001' "-s $HOME/net/s" '--tls -h db.example.test -p 7002'; do
            redis-cli $to <job | grep . | cut -d, -f1
        done
        exec 3<>/dev/tcp/127.0.0.1/7001; printf 'flushall\r\nEXISTS "k"\r\n' >&3; head -2 <&3 | cut -c1-2"#;
    let expected =
        "NOPERM reins refused this command: FLUSHALL empties every database\n7\n".repeat(4);
    assert_eq!(with_server(&world, "", script), expected + "-N\n:1\n");
}

#[test]
fn only_the_users_lasting_keys_are_guarded() {
    let world = World::new();
    let cases = [
        ("set mine 1; del mine", "1"),
        ("del missing", "0"),
        ("unlink cached", "1"),
        ("del k", "NOPERM"),
        ("append k ''; del k", "NOPERM"),
        ("getdel k", "NOPERM"),
        ("set mine 1; rename k mine; del mine; rename mine k", "OK"),
        ("select 1; set k 1; select 0; del k", "NOPERM"),
        ("multi; flushdb; exec", "EXECABORT"),
        ("eval 'return redis.call(\"flushdb\")' 0", "NOPERM"),
        ("config set dir /tmp", "NOPERM"),
        ("multi; append k ''; exec; del k", "NOPERM"),
        ("multi; del k; exec", "EXECABORT"),
        ("multi; del missing; incr new; expire new 60; exec", "1"),
        ("multi; set new 1; discard; ping", "PONG"),
        ("multi; set a; exec", "EXECABORT"),
        ("watch new; incr new; multi; incr new; exec; get new", "2"),
        ("set mine 1; multi; rename mine k; discard; del k", "NOPERM"),
        ("expire k 100", "NOPERM"),
        ("getex k px 1", "NOPERM"),
        ("delex k", "NOPERM"),
        ("json.del k", "NOPERM"),
        ("ft.dropindex index dd", "NOPERM"),
        ("eval 'return redis.call(\"del\", KEYS[1])' 1 k", "NOPERM"),
        ("eval 'return redis.call(\"DEL\", ARGV[1])' 0 k", "NOPERM"),
        ("eval 'return redis.call(\"unlink\", \"k\")' 0", "NOPERM"),
        ("eval 'return redis.call(\"del\", KEYS[2])' 2 k missing", "0"),
        ("script load 'return 1'; evalsha e0e1f9fabfc9d4800c877a703b823ac0578ff8db 1 k", "1"),
        ("evalsha 0000000000000000000000000000000000000000 1 k", "NOPERM"),
        ("get k", "7"),
    ];
    world.put("cases", cases.map(|(commands, _)| format!("{commands}\n")).concat());
    let script = r#"while read -r commands; do
        tr ';' '\n' <<<"$commands" | redis-cli -p 7001 | grep . | tail -1 | cut -d' ' -f1
    done <cases"#;
    let output = with_server(&world, "", script);
    let found: Vec<_> = cases.iter().map(|case| case.0).zip(output.lines()).collect();
    assert_eq!(found, cases);
}

#[test]
fn a_library_pipelines_and_subscribes_over_tls() {
    require("redis-py");
    let world = World::new();
    world.put(
        "client.py",
        r#"import redis
db = redis.Redis("db.example.test", 7002, ssl=True)
pipe = db.pipeline(transaction=False)
for number in range(500):
    pipe.set(number, "secret value").get(number)
replies = pipe.flushall().delete(*range(500)).get("k").execute(raise_on_error=False)
print(len(replies), type(replies[-3]).__name__, *replies[-2:])
channel = db.pubsub(ignore_subscribe_messages=True)
channel.subscribe("a", "b")
while not db.publish("b", "news"):
    pass
print(next(channel.listen())["data"])
try:
    db.set("big", "x" * (33 << 20))
except redis.ResponseError as error:
    print("32 MiB" in str(error), db.ping())
"#,
    );
    let expected = "1003 NoPermissionError 500 b'7'\nb'news'\nTrue True\n";
    assert_eq!(with_server(&world, "", "/usr/bin/python3 client.py"), expected);
    assert_eq!(world.records(json!({"target": "SET 499 on db.example.test:7002"})).len(), 1);
}

#[test]
fn rego_and_the_sql_rule_apply() {
    let world = World::new();
    world.put("~/net.rego", r#"deny if { request.verb == "GET"; "k" in request.keys }"#);
    let flags =
        world.policy("request_rules: [net.rego]\nrules: [allow: {sql: 'localhost:7001/1'}]");
    let script = "for command in 'get k' flushdb '-n 1 flushall' '-n 1 flushdb'; do
        redis-cli -p 7001 $command | grep . | cut -d' ' -f1
    done";
    assert_eq!(with_server(&world, &flags, script), "NOPERM\nNOPERM\nNOPERM\nOK\n");
}

#[test]
fn another_socket_of_the_same_user_is_left_alone() {
    let world = World::new();
    world.put(
        "pass.py",
        r#"import os, socket, sys
own = socket.socket(socket.AF_UNIX)
path = os.path.expanduser("~/net/other")
if sys.argv[1] == "serve":
    own.bind(path)
    own.listen()
    while True:
        client = own.accept()[0]
        if client.recv(1):
            socket.send_fds(client, [b"x"], [0])
own.connect(path)
own.send(b"x")
print(len(socket.recv_fds(own, 1, 1)[1]))
"#,
    );
    require("redis-server");
    let script = format!(
        "{SERVER}; python3 pass.py serve >/dev/null & until [ -S ~/net/other ]; do sleep 0.05; done
        run --allow connect:unix:~/net <<<'python3 pass.py take; python3 pass.py take'"
    );
    assert_eq!(world.online(&script), "1\n1\n");
}
