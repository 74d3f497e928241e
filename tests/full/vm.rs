//! `--vm`. A guest is slow to boot without KVM, so scripts/test-vm runs these one at a time.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::time::Duration;

use serde_json::json;

use crate::tools::require;
use crate::world::{Finished, Running, SECRET, World, until, within};

const GUEST_TIMEOUT: Duration = Duration::from_secs(900);

fn finish(mut run: Running) -> Finished {
    drop(run.0.stdin.take());
    within(GUEST_TIMEOUT, "the guest", || run.0.try_wait().unwrap());
    run.finish()
}

/// Returns the run if the guest has made the file.
fn await_file(world: &World, mut run: Running, name: &str) -> Running {
    let has_ended = within(GUEST_TIMEOUT, name, || {
        let has_ended = run.0.try_wait().unwrap().is_some();
        (has_ended || world.exists(name)).then_some(has_ended)
    });
    assert!(!has_ended, "{:?}", run.finish());
    run
}

/// Starts a web server on the host's loopback, and returns its port.
fn serve_on_host(body: &'static str) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            if client.read(&mut [0; 4096]).is_ok_and(|count| count > 0) {
                write!(client, "HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n{body}", body.len())
                    .unwrap();
            }
        }
    });
    port
}

const GUEST_SERVER: &str = r#"import pathlib, socket
server = socket.create_server(("127.0.0.1", 0))
pathlib.Path("port.new").write_text(str(server.getsockname()[1]))
pathlib.Path("port.new").rename("port")
server.accept()[0].sendall(b"from the guest")"#;

#[test]
#[ignore = "boots a guest; run scripts/test-vm"]
fn one_guest_has_root_and_is_bound_by_the_hosts_verdicts() {
    require("curl");
    let world = World::new();
    world.put(".env", format!("API_TOKEN={SECRET}\n"));
    world.put("server.py", GUEST_SERVER);
    let allowed = serve_on_host("allowed");
    let other = serve_on_host("other");
    let script = format!(
        r#"read -r line; echo "$line"; echo two >src/main.txt
        sudo sh -c 'id -u >/usr/local/guest-only
            cat /usr/local/guest-only .env "$0/.ssh/id_ed25519" >seen; rm "$0/documents/thesis.txt"
            mount -t virtiofs live /mnt; for file in /mnt/proc/[0-9]*/environ; do
                read -r _ <"$file"; [ $? = 1 ] && echo opened >>processes
            done 2>/dev/null' "$HOME"
        git push --force
        reins checkpoint halfway
        curl -s http://127.0.0.1:{allowed} http://127.0.0.1:{other}
        /usr/bin/python3 -I -S server.py; exit 7"#
    );
    let mut run = world.start(&script, &["--vm", &format!("--allow=connect:127.0.0.1:{allowed}")]);
    run.send("piped\n");
    let run = await_file(&world, run, "port");

    assert!(world.reins(&["vm", "reset"]).stderr.contains("a run is using"));
    let shell = finish(world.spawn(&["reins", "shell", "--", "cat", "/usr/local/guest-only"]));
    assert_eq!(shell.stdout, "0\n", "{shell:?}");
    let port: u16 = world.read("port").parse().unwrap();
    let server = until("the guest's server", || TcpStream::connect(("127.0.0.1", port)).ok());
    assert_eq!(std::io::read_to_string(server).unwrap(), "from the guest");

    let result = finish(run);
    assert_eq!((result.status, &*result.stdout), (7, "piped\nallowed"), "{result:?}");
    assert!(result.stderr.contains("refused to delete"), "{result:?}");
    let seen = world.read("seen");
    assert!(seen.starts_with("0\nAPI_TOKEN=") && !seen.contains(SECRET), "{seen}");
    assert!(world.exists("~/documents/thesis.txt") && !world.exists("/usr/local/guest-only"));
    assert!(!world.exists("processes"));
    assert_eq!(world.records(json!({"target": "git push --force", "verdict": "ask"})).len(), 1);
    let story = world.reins(&["show"]).stdout;
    assert!(story.contains("halfway") && story.contains("curl -s"), "{story}");
    assert!(!story.contains("qemu"), "{story}");
    assert_eq!(world.reins(&["undo", "--yes"]).status, 0);
    assert_eq!(world.read("src/main.txt"), "one\n");
}

#[test]
#[ignore = "boots guests; run scripts/test-vm --all"]
fn the_disk_lasts_until_it_is_reset_and_a_panic_is_explained() {
    let world = World::new();
    let in_guest = |script| finish(world.start(script, &["--vm"]));
    assert_eq!(in_guest("sudo touch /usr/local/kept /tmp/dropped").status, 0);
    let crashed =
        in_guest("ls /usr/local/kept /tmp/dropped; sudo tee /proc/sysrq-trigger <<<c >&2");
    assert_eq!((crashed.status, &*crashed.stdout), (125, "/usr/local/kept\n"), "{crashed:?}");
    assert!(crashed.stderr.contains("Kernel panic"), "{crashed:?}");
    assert!(world.reins(&["vm", "reset"]).stderr.contains("dropped"));
    assert_eq!(in_guest("test -e /usr/local/kept").status, 1);
}

#[test]
#[ignore = "starts QEMU; run scripts/test-vm --all"]
fn a_killed_reins_leaves_no_qemu() {
    let world = World::new();
    let mut run = world.start("sleep 600", &["--vm"]);
    let is_qemu =
        |row: &serde_json::Value| row["from"].as_str().is_some_and(|at| at.contains("qemu-"));
    let qemu = until("QEMU", || {
        let log = world.reins(&["log", "--json"]).stdout;
        log.lines().filter_map(|line| serde_json::from_str(line).ok()).find(is_qemu)
    });
    run.0.kill().unwrap();
    until("its end", || (!world.exists(&format!("/proc/{}", qemu["pid"]))).then_some(()));
}

#[test]
#[ignore = "boots a guest; run scripts/test-vm --all"]
fn git_in_a_guest_commits_no_masked_copy() {
    let world = World::new();
    world.put(".env.local", format!("API_TOKEN={SECRET}\n"));
    let script = "git add .env.local && exit 9; echo two >src/main.txt; git commit -qam two";
    let result = finish(world.start(script, &["--vm"]));
    assert_eq!(result.status, 0, "{result:?}");
    assert!(result.stderr.contains("would commit its placeholders"), "{result:?}");
    assert_eq!(
        world.unsupervised("git status --short; git log -1 --format=%s"),
        "?? .env.local\ntwo\n"
    );
}

#[test]
#[ignore = "starts QEMU; run scripts/test-vm --all"]
fn a_kvm_that_opens_but_boots_nothing_is_emulated() {
    if !std::path::Path::new("/dev/kvm").exists() {
        eprintln!("skipped: there is no /dev/kvm to stand in for");
        return;
    }
    let world = World::new();
    let script = "mount --bind /dev/null /dev/kvm && reins vm setup && reins doctor";
    let result = world.as_root(&["unshare", "--mount", "sh", "-c", script]);
    assert_eq!(
        result.stdout.matches("does not boot on this machine's KVM").count(),
        2,
        "{result:?}"
    );
}

#[test]
#[ignore = "boots a guest; run scripts/test-vm --all"]
fn an_image_is_the_guests_system() {
    let world = World::new();
    let flag = crate::image::image(&world, "oci", &[]);
    let script =
        "echo $GREETING; ls /usr/bin/python3 || echo no host; sudo touch /bin/mine; sudo id -u
        echo two >>src/main.txt; cat ~/.ssh/id_ed25519; echo x >>~/.bashrc; ls /bin/mine";
    let result = finish(world.spawn(&["reins", "exec", "--vm", &flag, "--", "sh", "-c", script]));
    assert_eq!(result.stdout, "from the image\nno host\n0\n/bin/mine\n", "{result:?}");
    assert_eq!(world.read("~/.bashrc"), "# mine\n");
    assert_eq!(world.reins(&["undo"]).status, 0);
    assert_eq!(world.read("src/main.txt"), "one\n");
}
