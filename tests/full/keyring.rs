//! An agent gets its own items from the keyring, and nothing else on D-Bus. The bus and the keyring
//! are the real programs, started for the test.

use serde_json::json;

use crate::tools::{require, require_user_namespaces};
use crate::world::World;

/// `agent COMMAND` runs a program in the place of Codex. The bus can start no service.
const SETUP: &str = r#"export XDG_RUNTIME_DIR=~/run DBUS_SESSION_BUS_ADDRESS=unix:path=$HOME/run/bus
    mkdir -m 700 ~/run
    dbus-daemon --config-file ~/bus.conf --address $DBUS_SESSION_BUS_ADDRESS --fork
    printf password | gnome-keyring-daemon --unlock --components secrets >/dev/null
    until printf mails-secret | secret-tool store --label mail service mail 2>/dev/null; do sleep 0.1; done
    agent() { reins exec -q --profile codex $FLAGS -- "$@"; }
"#;
const BUS: &str = r#"<busconfig><type>session</type><listen>unix:tmpdir=/tmp</listen><auth>EXTERNAL</auth>
    <policy context="default"><allow send_destination="*"/><allow receive_sender="*"/><allow own="*"/></policy>
    </busconfig>"#;

fn with_keyring(world: &World, script: &str) -> String {
    for tool in ["dbus-daemon", "dbus-send", "gnome-keyring", "secret-tool"] {
        require(tool);
    }
    require_user_namespaces();
    world.put("~/bus.conf", BUS);
    // The bus looks its user up.
    world.put("~/passwd", format!("dev:x:1000:1000::{}:/bin/sh\n", world.home.display()));
    world.put("~/script", format!("{SETUP}{script}"));
    let start =
        "mount --bind ~/passwd /etc/passwd; unshare --map-user=1000 --map-group=1000 bash ~/script";
    let result = world
        .spawn(&["unshare", "-Urnpf", "--kill-child", "--mount-proc", "sh", "-ec", start])
        .finish();
    eprintln!("{}", result.stderr);
    result.stdout
}

#[test]
fn the_agent_stores_reads_and_removes_its_own_item() {
    let script = r#"printf own | agent secret-tool store --label own service 'Codex Auth' user me
        agent secret-tool lookup service 'Codex Auth'; echo
        FLAGS=--isolate agent secret-tool search service 'Codex Auth' | grep secret.=
        agent secret-tool clear service 'Codex Auth'
        secret-tool lookup service 'Codex Auth' || echo gone"#;
    assert_eq!(with_keyring(&World::new(), script), "own\nsecret = own\ngone\n");
}

#[test]
fn any_other_call_asks() {
    let script = r#"asked() { agent "$@" >/dev/null 2>&1 </dev/null; reins log --json | grep '"ask"' | grep -o '"target":"[^"]*' | cut -c11-; }
        send() { asked dbus-send --print-reply "$@"; }
        FLAGS='--allow exec:*'; set -f
        asked secret-tool lookup service mail
        asked secret-tool store --label x service mail
        item=/org/freedesktop/secrets/collection/login/1
        send --dest=org.freedesktop.secrets $item org.freedesktop.Secret.Item.Delete
        send --dest=org.freedesktop.secrets $item org.freedesktop.DBus.Properties.GetAll string:org.freedesktop.Secret.Item
        send --dest=org.freedesktop.secrets /org/freedesktop/secrets org.freedesktop.Secret.Service.GetSecrets array:objpath:$item objpath:/
        send --dest=org.freedesktop.secrets /org/freedesktop/secrets org.freedesktop.Secret.Service.SearchItems dict:string:string:service,'Codex Auth',service,mail
        send --dest=org.freedesktop.DBus / org.freedesktop.DBus.AddMatch string:eavesdrop=true
        send --dest=org.example.Starter / org.example.Starter.Start
        asked sh -c 'secret-tool lookup service "Codex Auth"; true' | grep -o run/bus
        FLAGS='--on-ask allow' agent secret-tool lookup service mail"#;
    let item = "/org/freedesktop/secrets/collection/login/1";
    let expected = format!(
        "keyring: SearchItems service=mail
keyring: CreateItem service=mail
keyring: Delete {item}
keyring: GetAll {item}
keyring: GetSecrets {item}
keyring: SearchItems service=Codex Auth service=mail
org.freedesktop.DBus: org.freedesktop.DBus.AddMatch
org.example.Starter: org.example.Starter.Start
run/bus
mails-secret"
    );
    assert_eq!(with_keyring(&World::new(), script), expected);
}

#[test]
fn codex_keeps_its_login_there() {
    require("codex");
    let world = World::new();
    world.put("~/.codex/config.toml", "cli_auth_credentials_store = 'keyring'");
    let script = "PATH=/var/tmp/reins-test-codex:$PATH
        echo sk-test-0123456789 | reins codex login --with-api-key
        secret-tool lookup service 'Codex Auth' | grep -o sk-test
        reins codex logout; secret-tool lookup service 'Codex Auth' || echo gone";
    assert_eq!(with_keyring(&world, script), "sk-test\ngone\n");
    assert!(world.records(json!({"verdict": "ask"})).is_empty());
}
