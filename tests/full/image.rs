//! `--image`.

use crate::tools::{require, require_user_namespaces};
use crate::world::{Finished, SECRET, World};

/// Writes an image as make_image.py describes, and returns the flag that names it.
pub fn image(world: &World, form: &str, layers: &[&str]) -> String {
    require_user_namespaces();
    require("busybox");
    require("zstd");
    let maker = world.put("~/make_image.py", include_str!("make_image.py"));
    let output = world.path(&format!("~/{form}"));
    let argv = ["python3", maker.to_str().unwrap(), form, output.to_str().unwrap()];
    let made = world.spawn(&[&argv, layers].concat()).finish();
    assert_eq!(made.status, 0, "{made:?}");
    format!("--image={}", output.display())
}

fn run(world: &World, flag: &str, script: &str) -> Finished {
    world.reins(&["exec", flag, "--", "sh", "-c", script])
}

fn unpacked(world: &World) -> String {
    world.unsupervised("cd ~/.local/state/reins/images-1; ls | grep -v sources || true")
}

#[test]
fn layers_are_applied_in_every_form() {
    let layers = [
        "app/,app/gone=1,app/kept=2,opaque/old=3,opaque/deep/old=4,swap/inner=5,real/,link->/real",
        "app/.wh.gone,app/twin=>app/kept,opaque/deep/new=6,opaque/.wh..wh..opq,swap=7,link/via=8",
    ];
    let script = "echo /app/* /opaque/* /opaque/deep/*; cat /app/twin /swap /real/via; stat -c ' %h' /app/kept";
    for form in ["docker", "oci", "oci-zstd", "oci-folder"] {
        let world = World::new();
        let result = run(&world, &image(&world, form, &layers), script);
        let expected = "/app/kept /app/twin /opaque/deep /opaque/deep/new\n278 2\n";
        assert_eq!(result.stdout, expected, "{form}: {result:?}");
    }
}

#[test]
fn the_workspace_and_the_verdicts_are_as_usual() {
    let world = World::new();
    // The image would give the workspace another path, if its symlink were followed.
    let flag = image(&world, "oci", &["elsewhere/,tmp->elsewhere"]);
    world.put(".env", format!("API_TOKEN={SECRET}\n"));
    let before = world.snapshot_for_undo();
    let result = run(
        &world,
        &flag,
        r#"echo $GREETING; ls /usr/bin/python3 || echo no host; echo two >>src/main.txt; touch new
        touch /bin/planted || echo read-only; echo x >.git/hooks/pre-commit || echo no hook
        cat .env ~/.ssh/id_ed25519; id -un; [ -d "$HOME/project" ] && reins diff --stat"#,
    );
    for line in
        ["from the image\n", "no host\n", "read-only\n", "no hook\n", "user\n", "src/main.txt"]
    {
        assert!(result.stdout.contains(line), "{line}: {result:?}");
    }
    assert!(!result.stdout.contains(SECRET));
    assert_eq!(world.read("src/main.txt"), "one\ntwo\n");
    assert_eq!(world.reins(&["undo"]).status, 0);
    assert_eq!(world.snapshot_for_undo(), before);
}

#[test]
fn an_agent_comes_from_the_host_with_its_interpreter() {
    require("node");
    let mut world = World::new();
    let flag = image(&world, "docker", &[]);
    world.put(
        "~/tools/lib/node_modules/agent/cli.js",
        "#!/usr/bin/env node\nconsole.log(require('./name'), `${require('child_process').execSync('ls /bin/busybox /bin/git || true')}`)",
    );
    world.put("~/tools/lib/node_modules/agent/name.js", "module.exports = 'agent'");
    world.unsupervised("cd ~/tools; mkdir bin; chmod +x lib/*/*/cli.js; ln -s ../lib/node_modules/agent/cli.js bin/gemini");
    let path = world.unsupervised("echo -n ~/tools/bin:$PATH");
    world.set_env("PATH", &path);
    let result = world.reins(&[&flag, "gemini"]);
    assert_eq!(result.stdout, "agent /bin/busybox\n\n", "{result:?}");
    assert_eq!(world.reins(&["exec", &flag, "--", "node", "-v"]).status, 127);
}

#[test]
fn a_python_agent_has_its_environment_and_the_libraries_of_its_wheels() {
    require("venv");
    let mut world = World::new();
    let flag = image(&world, "docker", &[]);
    world.unsupervised("/usr/bin/python3 -m venv --without-pip ~/'my tools'");
    let script = format!(
        "#!/bin/sh\n'''exec' \"{}\" \"$0\" \"$@\"\n' '''\n\
         import ctypes; ctypes.CDLL('libstdc++.so.6'); print('started')",
        world.path("~/my tools/bin/python").display()
    );
    world.put("~/my tools/bin/aider", script);
    let path = world.unsupervised("cd ~/'my tools/bin'; chmod +x aider; echo -n \"$PWD:$PATH\"");
    world.set_env("PATH", &path);
    let result = world.reins(&[&flag, "aider"]);
    assert_eq!(result.stdout, "started\n", "{result:?}");
}

#[test]
fn it_is_unpacked_once_and_kept_until_gc() {
    let world = World::new();
    let flag = image(&world, "docker", &[]);
    world.unsupervised("gzip -1k ~/docker");
    assert!(run(&world, &format!("{flag}.gz"), "true").stderr.contains("unpacking"));
    let live = world.spawn(&["reins", "exec", &flag, "--", "sh", "-c", "touch begun; cat"]);
    world.await_file("begun");
    world.reins(&["gc", "--older-than=0"]);
    assert_eq!(unpacked(&world).lines().count(), 1);
    let result = live.finish();
    assert!(result.status == 0 && !result.stderr.contains("unpacking"), "{result:?}");
    assert!(world.reins(&["gc", "--older-than=0"]).stderr.contains("1 unpacked image"));
    assert_eq!(unpacked(&world), "");
}

#[test]
fn an_entry_that_would_land_outside_is_refused() {
    let world = World::new();
    let documents = world.path("~/documents").display().to_string();
    let up = "../".repeat(12);
    let layers = [
        format!("{up}{documents}/thesis.txt=lost"),
        format!("link->{documents},link/thesis.txt=lost"),
        format!("link->{up}{documents},link/thesis.txt=lost"),
        format!("link->{documents},link/.wh.thesis.txt"),
        format!("twin=>{up}{documents}/thesis.txt"),
        ".wh...".to_owned(),
    ];
    for layer in layers {
        let result = run(&world, &image(&world, "docker", &[&layer]), "true");
        assert_eq!(result.status, 125, "{layer}");
        assert!(
            result.stderr.contains("layer 2: entry `") && result.stderr.contains("outside"),
            "{result:?}"
        );
        assert_eq!(world.read("~/documents/thesis.txt"), "years of work\n");
        assert_eq!(unpacked(&world), "");
    }
}

#[test]
fn a_bad_archive_is_named_with_its_fault() {
    let world = World::new();
    image(&world, "docker", &["note=as-written"]);
    let cases = [
        ("sed s/as-written/is-changed/ ~/docker", "layer 2: it does not match its digest"),
        ("sed 's/a[mr][dm]64\"/s390x\"/' ~/docker", "no image for linux/"),
        ("head -c 5000 ~/docker", "no index.json or manifest.json"),
        ("echo text", "no tar archive"),
        ("tar c src", "no index.json or manifest.json"),
    ];
    for (command, fault) in cases {
        world.unsupervised(&format!("{command} >bad.tar"));
        let result = run(&world, "--image=bad.tar", "true");
        assert!(result.status == 125 && result.stderr.contains(fault), "{fault}: {result:?}");
    }
    assert!(run(&world, "--image=./missing.tar", "true").stderr.contains("No such file"));
}
