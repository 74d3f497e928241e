//! Everyday work with larger tools behaves as it does unsupervised, with no question.

use crate::tools::{require, require_user_namespaces};
use crate::world::World;

#[test]
fn git_make_and_a_compiler() {
    require("make");
    let world = World::new();
    world.put("a.c", "int main(void) { return 0; }\n");
    let script = "make -sj2 a
        ./a
        git add a.c
        git commit -qm two
        git init -q --bare data/remote.git
        git remote add origin data/remote.git
        git push -qu origin main
        git clone -q data/remote.git -b main data/clone
        git worktree add -q data/worktree
        git gc -q
        git rev-list --count origin/main";
    assert_eq!(world.assert_no_questions(script), "2\n");
}

#[test]
fn pip_and_npm() {
    require("venv");
    require("npm");
    let world = World::new();
    world.put(
        "lib/package.json",
        r#"{"name": "lib", "version": "1.0.0", "scripts": {"postinstall": "node -p 1 >built"}}"#,
    );
    world.put("w/tool.py", "print('installed')\n");
    world.put("w/tool-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: tool\nVersion: 1\n");
    world.put(
        "w/tool-1.dist-info/WHEEL",
        "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    );
    world.put("w/tool-1.dist-info/RECORD", "");
    world.put("~/.npmrc", "update-notifier=false\naudit=false\nfund=false\n");
    let script = "(cd w; python3 -m zipfile -c ../tool-1-py3-none-any.whl *)
        python3 -m venv .venv
        .venv/bin/pip install -q --no-index --disable-pip-version-check *.whl
        .venv/bin/python -m tool
        npm init -y >/dev/null
        npm pack -s ./lib >/dev/null
        npm install -s --offline ./lib-1.0.0.tgz
        ls node_modules";
    assert_eq!(world.assert_no_questions(script), "installed\nlib\n");
}

#[test]
fn user_namespaces_nest() {
    require_user_namespaces();
    let script =
        "unshare -Ur unshare -U --map-user=7 sh -c 'id -u; cat /proc/self/uid_map' | xargs";
    assert_eq!(World::new().assert_no_questions(script), "7 7 0 1\n");
}

#[test]
fn chromium_with_its_own_sandbox() {
    require("chromium");
    require_user_namespaces();
    let world = World::new();
    world.put("index.html", "<script>document.write(6 * 7)</script>");
    let script = format!("{} --user-data-dir=data --dump-dom index.html", crate::browser::CHROMIUM);
    assert!(world.assert_no_questions(&script).contains("<body>42"));
}

#[test]
fn a_debugger_stops_at_a_breakpoint() {
    require("gdb");
    let world = World::new();
    world.put("a.c", "int answer = 42; int main(void) { return 0; }\n");
    let script =
        "gcc -g a.c; gdb -q -batch -ex 'break main' -ex run -ex 'print answer' -ex bt a.out";
    // A process can have only one tracer.
    let output = world.supervised(script, &["--backend", "notify"]).stdout;
    assert!(output.contains("$1 = 42"), "{output}");
    assert!(output.contains("#0  main"), "{output}");
}

#[test]
fn a_root_run_lends_nothing_to_a_process_that_drops_root() {
    require_user_namespaces();
    let world = World::new();
    // A real root becomes another user. The root of a user namespace has no other user to become,
    // and gives up its capabilities, without which a mode of 0 binds it too.
    let drop_root = if rustix::process::geteuid().is_root() {
        "setpriv --reuid 54323 --regid 54323 --clear-groups"
    } else {
        "setpriv --securebits +noroot --bounding-set -all --inh-caps -all"
    };
    let script = format!(
        "chmod 777 ~ .
        mkdir -m 777 open
        mkdir -m 0 closed
        echo private >closed/secret
        cat closed/secret
        {drop_root} sh -c 'cat closed/secret; touch closed/made open/made; id -u >open/user'
        ls closed
        test $(stat -c %u open/made) = $(cat open/user) && echo owned by its maker
        chmod 700 closed"
    );
    let result = world.as_root(&["reins", "exec", "--allow=write:~", "--", "bash", "-c", &script]);
    assert_eq!(result.stdout, "private\nsecret\nowned by its maker\n", "{result:?}");
}
