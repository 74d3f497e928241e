//! Connections by name, whatever the client.

use serde_json::json;

use crate::tools::require;
use crate::world::World;

#[test]
fn every_resolver_and_client_reaches_an_allowed_name() {
    require("musl-gcc");
    require("node");
    require("dig");
    let world = World::new();
    world.put("musl.c", "#include <netdb.h>\nint main(void) { struct addrinfo *found; return getaddrinfo(\"musl.example.test\", 0, 0, &found); }");
    let output = world.online(
        r#"musl-gcc -static musl.c -o musl; run --allow 'connect:*.example.test' --allow connect:listed.test <<'END'
        curl -sS https://a.example.test/ http://b.example.test/ https://six.example.test/ http://listed.test/
        python3 -c "import urllib.request as u; print(u.urlopen('https://c.example.test/').read().decode(), end='')"
        node -e 'fetch("https://d.example.test/").then(r => r.text()).then(t => process.stdout.write(t))'
        node -e 'require("dns").resolve4("ares.example.test", (error, found) => console.log(error ?? found.length))'
        ./musl && echo musl; dig +short +tcp a.example.test; dig +short TXT a.example.test
        exec 3<>/dev/udp/e.example.test/7; echo -n ping >&3; head -c4 <&3
END"#,
    );
    assert_eq!(output, "hello\n".repeat(6) + "1\nmusl\n198.51.100.10\n\"text\"\nping");
    assert!(world.records(json!({"verdict": "ask"})).is_empty());
    assert_eq!(world.records(json!({"action": "connect", "target": "b.example.test:80"})).len(), 1);
}

#[test]
fn other_names_are_neither_looked_up_nor_reached() {
    require("dig");
    let world = World::new();
    let output = world.online(
        "run --allow connect:api.example.test --allow connect:rebound.example.test <<'END'
        curl -s https://api.example.test/
        for url in https://leak.other.test http://198.51.100.10:3128 http://rebound.example.test; do curl -sf $url; done
        curl -s --resolve other.test:443:198.51.100.10 https://other.test/; curl -s -H 'Host: other.test' http://api.example.test/ | cut -c1-14
        curl -s -x http://api.example.test:3128 https://other.test/; dig +short TXT leak.other.test; dig +short @198.51.100.10 leak.other.test >/dev/null
        echo x >/dev/udp/leak.other.test/7; sleep 0.2
END",
    );
    assert_eq!(output, "hello\nreins: refused\n");
    assert_eq!(world.seen("http"), ["GET api.example.test/"]);
    assert!(
        world.seen("udp").is_empty()
            && world.seen("proxy").is_empty()
            && !world.read("~/net/seen").contains("leak")
    );
    let rebound = json!({"target": "127.0.0.1:80", "answer": "unattended", "count": null});
    assert_eq!(world.records(rebound).len(), 1);
}

#[test]
fn true_errors_stay_true() {
    let script = "run --allow 'connect:*.example.test' <<'END'
        for url in missing.example.test api.example.test:81; do curl -s $url; echo $?; done
END";
    assert_eq!(World::new().online(script), "6\n7\n");
}

#[test]
fn the_users_proxy_is_used_and_is_no_way_round() {
    let world = World::new();
    let script =
        "export HTTPS_PROXY=http://198.51.100.10:3128; run --allow connect:api.example.test <<'END'
        curl -s https://api.example.test/ https://other.test/
END";
    assert_eq!(world.online(script), "hello\n");
    assert_eq!(
        (world.seen("proxy"), world.seen("dns")),
        (vec!["api.example.test:443".to_owned()], vec![])
    );
}

#[test]
fn request_rules_apply_to_neither_a_model_host_nor_a_tunnel() {
    let world = World::new();
    world.put("~/net.rego", "deny if { true }");
    let script = format!("export ANTHROPIC_BASE_URL=https://model.example.test/v1; run --profile claude {} <<'END'
        curl -s --cacert ~/net/ca.crt https://pinned.example.test/; exec curl -s https://model.example.test/
END", world.policy("request_rules: [net.rego]\ntunnel: [pinned.example.test]\nrules: [allow: {connect: pinned.example.test}]"));
    assert_eq!(world.online(&script), "hello\nhello\n");
}

#[test]
fn git_works_over_ssh() {
    require("sshd");
    let script = r#"cd ~/net; ssh-keygen -qN '' -t ed25519 -f key; cp key ../project/login; git clone -q --bare ../project repo.git
        /usr/sbin/sshd -f /dev/null -p 2222 -h $PWD/key -o AuthorizedKeysFile=$PWD/key.pub -o StrictModes=no -o PidFile=none; cd ../project
        export GIT_SSH_COMMAND='ssh -F /dev/null -i login -o IdentitiesOnly=yes -o UserKnownHostsFile=known -o StrictHostKeyChecking=no'
        run --allow 'connect:git.example.test:2222#with:ssh-key:*' <<'END'
        git clone -q ssh://git.example.test:2222/$HOME/net/repo.git copy; cat copy/src/main.txt
END"#;
    assert_eq!(World::new().online(script), "one\n");
}

#[test]
fn a_dev_server_in_the_run_is_reachable_from_outside() {
    let script = "reins exec -- python3 -m http.server -b 127.0.0.1 8000 >/dev/null &
        curl -s --retry 20 --retry-connrefused --retry-delay 1 localhost:8000/src/main.txt; kill $!";
    assert_eq!(World::new().online(script), "one\n");
}

#[test]
fn a_reverse_query_gives_the_names_that_the_run_knows() {
    require("dig");
    let world = World::new();
    let output = world.online(
        "run --allow connect:api.example.test <<'END'
        for name in api.example.test other.test; do dig +short -x $(dig +short $name); done
        dig +short -x ::1; dig +short -x 203.0.113.77
END",
    );
    assert_eq!(output, "api.example.test.\nother.test.\nlocalhost.\n");
    assert!(!world.read("~/net/seen").contains("arpa"));
    assert!(world.records(json!({"verdict": "ask"})).is_empty());
}
