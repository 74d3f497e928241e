//! Real clients log in while their secrets stay outside the run.

use serde_json::{Value, json};

use crate::tools::{require, require_user_namespaces};
use crate::world::{SECRET, World};

/// `asked HOW... <<END` supervises a script, answers each question so, and keeps them in `~/asked`.
pub const ASKED: &str = r#"
asked() {
    reins exec --on-ask wait $FLAGS -- bash -c "$(cat)" </dev/null & local run=$!
    while kill -0 $run 2>/dev/null; do
        question=$(reins pending --json | head -1)
        [ -z "$question" ] || { echo "$question" >>~/asked; reins "$@" $(grep -o '"id":"[^"]*' <<<"$question" | cut -c7-); }
        sleep 0.05
    done
}
: >~/asked
"#;

const SERVERS: &str = r#"
(cd ~/net; new='openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes'
signed='-CA cluster-ca.crt -CAkey cluster-ca.key -addext basicConstraints=CA:false'
$new -subj /CN=cluster -keyout cluster-ca.key -out cluster-ca.crt -addext keyUsage=keyCertSign
$new -subj /CN=api -keyout cluster.key -out cluster.crt $signed -addext subjectAltName=DNS:k8s.example.test
$new -subj /CN=dev -keyout client.key -out client.crt $signed
git clone -q --bare ../project repo.git; /usr/bin/python3 ~/logins.py $1) 2>/dev/null
"#;

const SSHD: &str = r#"
rm -f ~/.ssh/id_ed25519; git clone -q --bare . ~/net/repo.git
sshd() { ssh-keygen -qN '' -t $2 -f ~/net/host$1; /usr/sbin/sshd -f /dev/null -p $1 -h ~/net/host$1 \
    -o AuthorizedKeysFile=$HOME/net/keys -o StrictModes=no -o PidFile=none; }
key() { ssh-keygen -qN "$2" -t $1 -f ~/.ssh/id_$1 $3; cat ~/.ssh/id_$1.pub >>~/net/keys; }
echo 'StrictHostKeyChecking accept-new' >~/.ssh/config; chmod 600 ~/.ssh/config
export GIT_SSH_COMMAND="ssh -F $HOME/.ssh/config"; ssh="$GIT_SSH_COMMAND"
git remote add origin ssh://git.example.test:2222/$HOME/net/repo.git
"#;

fn with_servers(world: &World, script: &str) -> String {
    world.put("~/logins.py", include_str!("logins.py"));
    let output = world.online(&format!("{ASKED}{}{script}", SERVERS.replace("$1", SECRET)));
    assert!(!output.contains(SECRET), "{output}");
    output
}

fn with_sshd(world: &World, script: &str) -> String {
    require("sshd");
    world.online(&format!("{ASKED}{SSHD}{script}"))
}

fn questions(world: &World) -> Vec<Value> {
    world.read("~/asked").lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// Checks that there was one question, which mentions each of `words`.
pub fn assert_one_question(world: &World, words: &[&str]) {
    let questions = questions(world);
    assert_eq!(questions.len(), 1, "{questions:#?}");
    let text = format!("{} {}", questions[0]["target"], questions[0]["reasons"]);
    assert!(words.iter().all(|word| text.contains(word)), "{text}");
}

#[test]
fn npm_installs_from_a_private_registry() {
    require("npm");
    let world = World::new();
    let host = "npm.example.test:8443";
    world.put(
        "~/.npmrc",
        format!("registry=https://{host}/\n//{host}/:_authToken={SECRET}\ncafile=~/net/ca.crt\nupdate-notifier=false\n"),
    );
    let script = "unset SSL_CERT_FILE CURL_CA_BUNDLE GIT_SSL_CAINFO NODE_EXTRA_CA_CERTS
        echo {} >package.json; asked approve <<'END'\nnpm install -s --no-audit dep; ls node_modules; cat ~/.npmrc >&2\nEND";
    assert_eq!(with_servers(&world, script), "dep\n");
    assert_one_question(&world, &["_authToken", ".npmrc", host]);
}

#[test]
fn gh_calls_its_api_and_always_covers_only_gh() {
    require("gh");
    let world = World::new();
    world.put(
        "~/.config/gh/hosts.yml",
        format!("code.example.test:\n    user: dev\n    oauth_token: {SECRET}\n"),
    );
    let script = r#"export GH_NO_UPDATE_NOTIFIER=1 URL=https://code.example.test/echo
        asked approve --for always <<<'gh api $URL'
        run <<<'gh api $URL; curl -s -H "Authorization: token $(gh auth token -h code.example.test)" $URL'"#;
    let output = with_servers(&world, script);
    assert_eq!(output.matches("token XXXX").count(), 2, "{output}");
    assert_one_question(&world, &["gh sends", "oauth_token", "code.example.test:443"]);
    assert_eq!(world.seen("http"), vec![format!("GET code.example.test/echo token {SECRET}"); 2]);
}

#[test]
fn git_pushes_over_https_with_its_credential_store() {
    let world = World::new();
    let stored = format!(
        "https://a:other-k3Vd9Qw1z@other.test\nhttps://dev:{SECRET}@git.example.test%3a8443\n"
    );
    world.put("~/.git-credentials", &stored);
    let script = "git config --global credential.helper store
        asked approve <<<'git push -q https://git.example.test:8443/repo.git HEAD:new 2>&1; cat ~/.git-credentials >&2'
        git -C ~/net/repo.git branch --list new";
    assert_eq!(with_servers(&world, script), "  new\n");
    assert_one_question(&world, &[".git-credentials", "git.example.test:8443"]);
    assert_eq!(world.read("~/.git-credentials"), stored);
}

#[test]
fn git_pushes_over_https_with_gh_as_its_helper() {
    require("gh");
    let world = World::new();
    let login = format!("git.example.test:8443:\n    user: dev\n    oauth_token: {SECRET}\n");
    world.put("~/.config/gh/hosts.yml", login);
    let script = "git config --global credential.helper '!gh auth git-credential'
        asked approve <<<'git push -q https://git.example.test:8443/repo.git HEAD:new 2>&1'
        git -C ~/net/repo.git branch --list new";
    assert_eq!(with_servers(&world, script), "  new\n");
    assert_one_question(&world, &["git log in", "oauth_token", "git.example.test:8443"]);
}

#[test]
fn kubectl_logs_in_with_a_token_or_a_certificate() {
    require("kubectl");
    let certificate = "client-certificate-data: $(base64 -w0 ~/net/client.crt), client-key-data: $(base64 -w0 ~/net/client.key)";
    for login in [&format!("token: {SECRET}"), certificate] {
        let world = World::new();
        let script = format!(
            r#"mkdir ~/.kube; cat >~/.kube/config <<END
current-context: a
contexts: [{{name: a, context: {{cluster: a, user: a}}}}]
clusters: [{{name: a, cluster: {{server: "https://k8s.example.test:6443", certificate-authority-data: $(base64 -w0 ~/net/cluster-ca.crt)}}}}]
users: [{{name: a, user: {{{login}}}}}]
END
            asked approve <<<'kubectl get --raw /api; kubectl config view --raw >view; cat ~/.kube/config >>view'
            grep -cF -e {SECRET} -e $(base64 -w0 ~/net/client.key) view"#
        );
        assert_eq!(with_servers(&world, &script), "{\"login\": \"dev\"}0\n", "{login}");
        assert_one_question(&world, &["kubectl", "k8s.example.test:6443"]);
    }
}

#[test]
fn a_refused_token_is_left_out_and_a_foreign_host_gets_the_placeholder() {
    let world = World::new();
    world.put("~/.netrc", format!("machine api.example.test login me password {SECRET}\n"));
    let script = r#"FLAGS='--allow connect:*.test' asked deny <<'END'
        curl -sn https://api.example.test/a; curl -sn https://api.example.test/b
        curl -s -H "Authorization: $(awk '{print $6}' ~/.netrc)" https://other.test/c
END"#;
    assert_eq!(with_servers(&world, script), "hello\n".repeat(3));
    assert_one_question(&world, &["curl sends"]);
    let seen = world.seen("http");
    assert_eq!(seen[..2], ["GET api.example.test/a", "GET api.example.test/b"]);
    assert!(seen[2].starts_with("GET other.test/c XXXX"), "{seen:?}");
}

#[test]
fn a_credential_comes_from_a_command_or_a_file() {
    for source in ["command: cat ~/.ssh/id_ed25519", "file: project/keys"] {
        let world = World::new();
        world.put("keys", format!("TOKEN='{SECRET}'\n"));
        let policy = world
            .policy(format!("credentials: [{{env: TOKEN, {source}, hosts: [api.example.test]}}]"));
        let script = format!(
            r#"run {policy} --mask read:keys --allow connect:api.example.test <<'END'
            send() {{ curl -s -H "Authorization: $TOKEN" https://api.example.test/echo; }}; send; . ./keys; send
END"#
        );
        assert_eq!(with_servers(&world, &script).matches("XXXX").count(), 2);
        assert_eq!(world.seen("http"), vec![format!("GET api.example.test/echo {SECRET}"); 2]);
    }
}

#[test]
fn masks_work_in_every_mode() {
    require_user_namespaces();
    for mode in ["--isolate", "--stage"] {
        let world = World::new();
        let real = format!("PORT=3000\nAPI_TOKEN={SECRET}\n");
        world.put(".env", &real);
        world.put("~/.npmrc", format!("//r.test/:_authToken={SECRET}\n"));
        let script =
            "cp .env saved; sed -i s/3000/40/ .env; echo A=1 >>.env; cat .env saved ~/.npmrc";
        let shown = world.assert_no_questions_with(script, &[mode, "--mask", "read:.env"]);
        assert_eq!(shown.matches("=XXXX").count(), 3, "{mode}: {shown}");
        assert!(!world.reins(&["diff"]).stdout.contains(SECRET), "{mode}");
        if mode == "--stage" {
            assert_eq!(world.read(".env"), real);
            assert_eq!(world.reins(&["apply"]).status, 0);
        }
        assert_eq!(world.read(".env"), real.replace("3000", "40") + "A=1\n", "{mode}");
    }
}

#[test]
fn vim_saves_a_masked_file_unasked() {
    require("vim");
    for option in ["writebackup", "nowritebackup"] {
        let world = World::new();
        world.put(".env", format!("PORT=3000\nAPI_TOKEN={SECRET}\n"));
        let script = &format!(
            "vim -Nes -u NONE -i NONE -c 'set backupskip= {option}' -c %s/3000/40/ -c wq .env"
        );
        world.assert_no_questions_with(script, &["--mask", "read:.env"]);
        assert_eq!(world.read(".env"), format!("PORT=40\nAPI_TOKEN={SECRET}\n"));
    }
}

#[test]
fn a_push_to_a_new_host_is_one_question_with_any_kind_of_key() {
    for (kind, options) in [("ed25519", ""), ("ecdsa", ""), ("rsa", ""), ("rsa", "-mPEM")] {
        let world = World::new();
        let script = format!(
            "sshd 2222 {kind}; key {kind} '' {options}
            asked approve <<<'git push -q origin HEAD:a && echo pushed; cat ~/.ssh/id_{kind}'
            grep -c git.example.test ~/.ssh/known_hosts"
        );
        assert_eq!(with_sshd(&world, &script), "pushed\n1\n", "{kind} {options}");
        assert_one_question(&world, &["git.example.test:2222", "log in there with your key"]);
    }
}

#[test]
fn always_covers_that_host_and_no_other() {
    let world = World::new();
    let script = "sshd 2222 ed25519; sshd 2223 ed25519; key ed25519
        asked approve --for always <<<'git push -q origin HEAD:a'
        run --isolate <<<'git push -q origin HEAD:b && echo pushed'
        run --allow connect:git.example.test <<<\"$ssh -p 2223 -o BatchMode=yes git.example.test echo in\"";
    assert_eq!(with_sshd(&world, script), "pushed\n");
    assert_eq!(questions(&world).len(), 1);
    assert_eq!(
        world.records(json!({"action": "credential", "verdict": "ask"}))[0]["target"],
        "git.example.test:2223"
    );
}

#[test]
fn a_control_master_serves_the_runs_later_connections() {
    let world = World::new();
    let script = "sshd 2222 ed25519; key ed25519
        printf 'ControlMaster auto\\nControlPath ~/.ssh/cm-%%p\\nControlPersist 20\\n' >>~/.ssh/config
        asked approve <<<'git push -q origin HEAD:a && git push -q origin HEAD:b && echo pushed'";
    assert_eq!(with_sshd(&world, script), "pushed\n");
    assert_eq!(questions(&world).len(), 1);
}

#[test]
fn a_key_with_a_passphrase_needs_the_users_agent() {
    let world = World::new();
    let script = "sshd 2222 ed25519; key ed25519 phrase
        run --on-ask allow <<<'git push -q origin HEAD:a' 2>&1 | grep -c 'run `ssh-add'
        printf '#!/bin/sh\\necho phrase' >~/askpass; chmod +x ~/askpass; eval $(ssh-agent) >/dev/null
        SSH_ASKPASS=~/askpass SSH_ASKPASS_REQUIRE=force ssh-add -q ~/.ssh/id_ed25519
        asked approve <<<'git push -q origin HEAD:a && echo pushed; ssh-add -D'; ssh-add -l | wc -l";
    assert_eq!(with_sshd(&world, script), "1\npushed\n1\n");
    assert_eq!(questions(&world).len(), 1);
}

#[test]
fn a_signed_commit_is_one_question() {
    require("gpg");
    let ssh =
        "key ed25519; git config gpg.format ssh; git config user.signingkey ~/.ssh/id_ed25519";
    let gpg = "gpg -q --batch --passphrase '' --quick-gen-key dev@example.test ed25519; git config user.signingkey dev@example.test";
    for set_up in [ssh, gpg, &format!("{gpg}; gpgconf --kill gpg-agent")] {
        let world = World::new();
        let script = format!(
            "{set_up}\nasked approve <<<'git commit -qS --allow-empty -m a'; git cat-file -p HEAD | grep -c ^gpgsig"
        );
        assert_eq!(with_sshd(&world, &script), "1\n", "{set_up}");
        assert_eq!(questions(&world).len(), 1, "{set_up}: {:#?}", questions(&world));
    }
}

#[test]
fn an_ssh_rsa_signature_is_refused_with_its_reason() {
    let world = World::new();
    let script = "sshd 2222 ed25519; key rsa '' '-b 2048'; cd ~/net
        /usr/sbin/sshd -f /dev/null -p 2223 -h ~/net/host2222 -o AuthorizedKeysFile=$PWD/keys -o StrictModes=no -o PidFile=none -o PubkeyAcceptedAlgorithms=ssh-rsa
        cd ~/project; run --on-ask allow <<<\"$ssh -p 2223 -o BatchMode=yes -o PubkeyAcceptedAlgorithms=ssh-rsa git.example.test true\" 2>&1 | grep -c 'wants an `ssh-rsa`.*ssh-add'";
    assert_eq!(with_sshd(&world, script), "1\n");
}

#[test]
fn node_gets_each_entry_of_its_kubeconfigs_once() {
    require("node");
    let world = World::new();
    world.put(
        "names.js",
        "const files = process.env.KUBECONFIG.split(':').map(file => JSON.parse(require('fs').readFileSync(file)));
        for (const list of ['clusters', 'users', 'contexts']) console.log(files.flatMap(file => file[list] ?? []).map(entry => entry.name).join())",
    );
    let script = format!(
        r#"mkdir ~/.kube; cat >~/.kube/config <<END
contexts: [{{name: a, context: {{cluster: a, user: a}}}}]
clusters: [{{name: a, cluster: {{server: "https://k8s.example.test:6443", certificate-authority-data: $(base64 -w0 ~/net/cluster-ca.crt)}}}}]
users: [{{name: a, user: {{token: {SECRET}}}}}]
END
        run <<<'node names.js; grep -c ^clusters ~/.kube/config'"#
    );
    assert_eq!(with_servers(&world, &script), "a\na\na\n1\n");
}
