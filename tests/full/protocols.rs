//! Resolvers, proxies and clients behave as they do without reins.

use serde_json::json;

use crate::world::{SECRET, World};

const NO_DELETES: &str = "deny if request.method == \"DELETE\"";

fn rules(world: &World, rego: &str) -> String {
    world.put("~/net.rego", rego);
    world.policy("request_rules: [net.rego]")
}

#[test]
fn a_short_name_is_judged_as_it_was_typed() {
    let world = World::new();
    let script = "echo 'search corp.test example.test' >>~/net/resolv.conf
        run --allow connect:wiki --allow connect:www.example.test <<<'curl -s http://wiki/ http://www.example.test/ http://db/'";
    assert_eq!(world.online(script), "hello\nhello\n");
    assert_eq!(world.records(json!({"verdict": "ask"}))[0]["target"], "db:80");
    assert!(world.seen("dns").iter().all(|name| !name.starts_with("db")));
}

#[test]
fn a_name_from_etc_hosts_is_asked_about_by_name() {
    let world = World::new();
    let script = "echo '198.51.100.10 docs.test' >>~/net/hosts
        run --allow connect:listed.test:443 <<<'curl -s http://docs.test:3128/'";
    assert_eq!(world.online(script), "");
    assert_eq!(world.records(json!({"verdict": "ask"}))[0]["target"], "docs.test:3128");
}

#[test]
fn web_traffic_uses_the_proxy_on_any_port_and_other_traffic_does_not() {
    let world = World::new();
    let script = "export {http,https}_proxy=http://me:pw@198.51.100.10:3128 NO_PROXY='a.test direct.example.test'
        run --allow 'connect:*.example.test' --allow connect:192.0.2.1 <<'END'
        curl -s https://kube.example.test:6443/ http://nexus.example.test:8081/a http://192.0.2.1/b http://direct.example.test/c
        exec 3<>/dev/tcp/mail.example.test/25; head -1 <&3
END";
    assert_eq!(world.online(script), "hello\n".repeat(4) + "220 ready\n");
    let expected = [
        "kube.example.test:6443",
        "http://nexus.example.test:8081/a Basic bWU6cHc=",
        "http://192.0.2.1/b Basic bWU6cHc=",
    ];
    assert_eq!(world.seen("proxy"), expected);
}

#[test]
fn a_proxys_refusal_is_named() {
    let script = "export https_proxy=198.51.100.10:3128
        run --allow connect:locked.example.test 2>&1 <<<'curl -s https://locked.example.test/'";
    let output = World::new().online(script);
    assert!(output.contains("through your proxy: it answered 407"), "{output}");
}

#[test]
fn tls_that_is_not_http_passes_under_request_rules() {
    let world = World::new();
    world.put(
        "mail.py",
        r#"import socket, ssl
for speaks_first in False, True:
    plain = socket.create_connection(("mail.example.test", 465))
    stream = ssl.create_default_context().wrap_socket(plain, server_hostname="mail.example.test").makefile("rwb", 0)
    greeting = b"" if speaks_first else stream.readline()
    stream.write(b"noop\n")
    print((greeting + b"".join(stream)).decode(), end="")
"#,
    );
    let script = format!(
        "run {} --allow connect:mail.example.test <<<'python3 mail.py'",
        rules(&world, NO_DELETES)
    );
    assert_eq!(world.online(&script), "220 ready\nNOOP\n".repeat(2));
}

#[test]
fn another_protocol_passes_unchanged_unless_it_turns_into_http() {
    let world = World::new();
    world.put(
        "~/echo.py",
        "import socket, threading
def echo(client):
    while piece := client.recv(99): client.sendall(piece)
server = socket.create_server(('127.0.0.1', 7007))
while True: threading.Thread(target=echo, args=[server.accept()[0]]).start()",
    );
    world.put("client.py", r"import socket
kafka = b'\0\0\0\x30\0\x03\0\x0c\0\0\0\x01'
for pieces in [b'ruok'], [b'JDWP-Handshake', b'\0\0'], [b'hello world\n'], [b'\0\0\0\x01'], [kafka], [b'PURGE', b' / HTTP/1.1\r\n']:
    server = socket.create_connection(('127.0.0.1', 7007), 20)
    print(all(server.sendall(piece) or server.recv(99) == piece for piece in pieces))");
    let script = "python3 ~/echo.py >&- 2>&- & until (: </dev/tcp/127.0.0.1/7007) 2>/dev/null; do sleep 0.05; done
        run --allow connect:127.0.0.1:7007 <<<'python3 client.py'";
    assert_eq!(world.online(script), "True\n".repeat(5) + "False\n");
}

#[test]
fn unusual_http_passes() {
    let world = World::new();
    let script = format!(
        r#"run {} --allow connect:api.example.test <<'END'
        curl -gs 'http://api.example.test/q?query=up{{job="a"}}' 'http://api.example.test/q?again="b"'
        curl -s -0 -H Host: http://api.example.test/
        curl -s http://api.example.test/many-headers
        curl -s --http2 -H 'Cookie: a=1' -H 'Cookie: b=2' https://api.example.test/cookies
END"#,
        rules(&world, NO_DELETES)
    );
    assert_eq!(world.online(&script), "hello\n".repeat(4) + "['a=1; b=2']\n");
}

#[test]
fn a_self_signed_certificate_that_the_user_trusts_is_trusted() {
    let world = World::new();
    let script = format!(
        "cd ~/net; openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=own \
            -addext subjectAltName=DNS:own.example.test -keyout own.key -out own.crt 2>/dev/null
        openssl s_server -quiet -www -accept 4433 -cert own.crt -key own.key >/dev/null & cd ~/project
        until (: </dev/tcp/127.0.0.1/4433) 2>/dev/null; do sleep 0.05; done
        SSL_CERT_FILE=~/net/own.crt run {} --allow 'connect:*.example.test' <<'END'
        for host in own other; do curl -so /dev/null -w '%{{http_code}} ' https://$host.example.test:4433/; done
END",
        rules(&world, NO_DELETES)
    );
    assert_eq!(world.online(&script), "200 502 ");
}

#[test]
fn rules_about_sql_alone_decrypt_no_https() {
    let world = World::new();
    let script = format!(
        "run {} --allow connect:api.example.test <<<'curl -s --cacert ~/net/ca.crt https://api.example.test/'",
        rules(&world, "deny if \"users\" in request.tables")
    );
    assert_eq!(world.online(&script), "hello\n");
}

#[test]
fn a_host_that_only_a_request_rule_allows_has_a_connect_record() {
    let world = World::new();
    let script = format!(
        "run {} <<<'curl -s https://api.example.test/a https://api.example.test/b'",
        rules(&world, "allow if request.method == \"GET\"")
    );
    assert_eq!(world.online(&script), "hello\nhello\n");
    let records = world.records(json!({"action": "connect", "target": "api.example.test:443"}));
    assert_eq!(records.len(), 1);
    assert_eq!(records[0]["reasons"][0]["source"], "net.rego:1");
}

#[test]
fn a_zipped_response_passes_unless_it_holds_the_credential() {
    let mut world = World::new();
    world.set_env("TOKEN", SECRET);
    let script = format!(
        r#"run {} --allow connect:api.example.test <<'END'
        for path in zipped zipped/echo; do curl -s --compressed -H "Authorization: $TOKEN" https://api.example.test/$path; done
END"#,
        world.policy("credentials: [{env: TOKEN, hosts: [api.example.test]}]")
    );
    assert_eq!(world.online(&script), "hello\n");
}

#[test]
fn a_registry_serves_downloads_and_is_asked_about_anything_else() {
    let world = World::new();
    world.put("~/.npmrc", "registry=https://npm.example.test/\n");
    let script = "run <<'END'
        curl -s https://npm.example.test/dep; curl -s -X PUT -d x https://npm.example.test/mine | cut -c1-14
        echo 'not http!' >/dev/tcp/npm.example.test/443; sleep 0.5
END";
    assert_eq!(world.online(script), "hello\nreins: refused\n");
    let asked = world.records(json!({"verdict": "ask"}));
    let targets: Vec<_> = asked.iter().map(|record| &record["target"]).collect();
    assert_eq!(targets, ["PUT https://npm.example.test/mine", "anything to npm.example.test:443"]);
}

#[test]
fn a_registry_serves_other_programs_only_plain_requests() {
    let world = World::new();
    world.put("~/.npmrc", "registry=https://npm.example.test/\n");
    let script = r#"cp /usr/bin/curl ~/npm; run <<'END'
        for program in curl ~/npm; do for flag in -f -Gdq=1 -HNote:1 -A$(seq -s, 200); do
            $program -so /dev/null -w '%{http_code} ' $flag https://npm.example.test/dep
        done; done
END"#;
    assert_eq!(world.online(script), "200 403 403 403 200 200 200 200 ");
}

#[test]
fn a_connection_is_judged_only_once_either_side_has_spoken() {
    let world = World::new();
    world.put("~/.npmrc", "registry=https://npm.example.test/\n");
    world.put(
        "spare.py",
        r#"import socket, ssl, time
connect = lambda: socket.create_connection(("npm.example.test", 443))
plain = connect()
secure = ssl.create_default_context().wrap_socket(connect(), server_hostname="npm.example.test")
time.sleep(1)
plain.shutdown(socket.SHUT_WR)
secure.close()
print(plain.recv(9))
listening = socket.create_connection(("mail.example.test", 25))
listening.shutdown(socket.SHUT_WR)
print(listening.recv(9))
"#,
    );
    let script = "run --allow connect:mail.example.test:25 <<<'python3 spare.py'";
    assert_eq!(world.online(script), "b''\nb'220 ready'\n");
    assert!(world.records(json!({"verdict": "ask"})).is_empty());
}

/// etcd and the API server, with a CA that only the kubeconfig names, and a client certificate.
const CLUSTER: &str = r#"PATH=$(dirname "$(command -v kube-apiserver)"):$PATH
    cd ~/net; new='openssl req -x509 -newkey rsa:2048 -nodes'
    leaf='-CA kube.crt -CAkey kube.key -addext basicConstraints=CA:false'
    { $new -subj /CN=kube -keyout kube.key -out kube.crt
      $new $leaf -subj /CN=api -keyout api.key -out api.crt -addext subjectAltName=IP:127.0.0.1
      $new $leaf -subj /O=system:masters/CN=admin -keyout admin.key -out admin.crt
      etcd --data-dir etcd --unsafe-no-fsync &
      kube-apiserver --etcd-servers http://127.0.0.1:2379 --advertise-address 198.51.100.10 --cert-dir . \
        --tls-cert-file api.crt --tls-private-key-file api.key --client-ca-file kube.crt --authorization-mode RBAC \
        --service-account-key-file api.key --service-account-signing-key-file api.key --service-account-issuer https://a \
        --service-cluster-ip-range 10.0.0.0/24 --disable-admission-plugins ServiceAccount &
      kubectl config set-cluster c --server https://127.0.0.1:6443 --certificate-authority kube.crt
      kubectl config set-credentials u --client-certificate admin.crt --client-key admin.key --embed-certs
      kubectl config set-context c --cluster c --user u; kubectl config use-context c
      until kubectl run web --image web; do sleep 0.5; done
    } >cluster.log 2>&1; cd ~/project"#;

#[test]
#[ignore = "needs etcd, kube-apiserver and kubectl, which conda-forge has"]
fn kubectl_is_judged_with_the_clusters_own_ca() {
    let world = World::new();
    let rego = "deny if request.verb == \"delete\"\ndeny if { request.subresource == \"exec\"; request.verb == \"create\" }";
    let script = format!(
        "{CLUSTER}; run {} --allow connect:127.0.0.1:6443 --allow 'connect:127.0.0.1:6443#with:*' \
            --allow 'exec:kubectl *' <<'END'
        kubectl get pods -o name
        kubectl delete pod web 2>&1 | grep -o net.rego:1; kubectl exec web -- true 2>&1 | grep -o net.rego:2
        curl -so /dev/null -w '%{{http_code}}\\n' https://127.0.0.1:6443/api/v1/pods
END",
        rules(&world, rego)
    );
    assert_eq!(world.online(&script), "pod/web\nnet.rego:1\nnet.rego:2\n403\n");
    let is_exec =
        |record: &&serde_json::Value| record["target"].as_str().unwrap().contains("/exec");
    let requests = world.records(json!({"action": "request"}));
    assert!(requests.iter().filter(is_exec).all(|record| record["verdict"] == "deny"));
}

#[test]
fn a_collector_with_a_private_ca_is_reached() {
    let world = World::new();
    let policy = world.policy("export: ['https://logs.example.test']");
    let script = format!(
        "count() {{ grep -c v1/logs ~/net/seen; : >~/net/seen; }}
        SSL_CERT_FILE=/dev/null reins exec {policy} -- true; count
        reins exec {policy} -- true; count
        SSL_CERT_FILE=/dev/null OTEL_EXPORTER_OTLP_CERTIFICATE=~/net/ca.crt reins exec {policy} -- true; count"
    );
    let output = world.online(&script);
    let was_reached: Vec<_> = output.lines().map(|count| count != "0").collect();
    assert_eq!(was_reached, [false, true, true]);
}
