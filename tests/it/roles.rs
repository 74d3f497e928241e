//! Each process has the authority of its role, for good. Scripts stand in for the agent and for npm.

use serde_json::json;

use crate::agents::with_agent;
use crate::world::{Finished, World};

const OTHER_SESSION: &str = "~/.claude/projects/-other/1.jsonl";

/// A world whose `claude` runs `script` itself. `npm SCRIPT` runs a script as the package `dep`.
fn world_with(script: &str) -> World {
    let world = with_agent("claude", script);
    world.put("~/bin/npm", "#!/usr/bin/python3\nimport subprocess, sys\nsubprocess.run(['bash', '-c', sys.argv[1]], cwd='node_modules/dep')");
    world.put("node_modules/dep/index.js", "");
    world.put(OTHER_SESSION, "another project\n");
    world.unsupervised("chmod +x ~/bin/npm");
    world
}

fn run(world: &World) -> Finished {
    world.reins(&["claude"])
}

#[test]
fn only_the_agent_reads_its_other_sessions() {
    let world = world_with(&format!(
        r#"read -r own <{OTHER_SESSION}; echo "$own"
        cat {OTHER_SESSION}
        cat ~/.claude/skills/a/SKILL.md ~/.claude/projects/${{PWD//[^a-zA-Z0-9]/-}}/1.jsonl"#
    ));
    let project = world.work.to_str().unwrap().replace(|next: char| !next.is_alphanumeric(), "-");
    world.put(&format!("~/.claude/projects/{project}/1.jsonl"), "this project\n");
    world.put("~/.claude/skills/a/SKILL.md", "a skill\n");
    assert_eq!(run(&world).stdout, "another project\na skill\nthis project\n");
    assert_eq!(world.records(json!({"verdict": "ask", "role": "command"})).len(), 1);
}

#[test]
fn a_role_survives_a_new_session_an_empty_environment_and_a_changed_limit() {
    let world =
        world_with("npm 'sh escape.sh'; until [ -e node_modules/dep/done ]; do sleep 0.05; done");
    let orphan = "ulimit -x unlimited; ulimit -x 0; prlimit --locks=131072 --pid $$
        echo x >../../src/main.txt; touch $0/done";
    world.put(
        "node_modules/dep/orphan.sh",
        orphan.replace("$0", world.path("node_modules/dep").to_str().unwrap()),
    );
    world.put("node_modules/dep/escape.sh", "(setsid env -i /bin/bash orphan.sh &) >&- 2>&-");
    run(&world);
    assert_eq!(world.read("src/main.txt"), "one\n");
    let refused = world.records(json!({"verdict": "ask", "action": "write"}));
    assert_eq!(
        (&refused[0]["role"], &refused[0]["package"]),
        (&json!("install-script"), &json!("dep"))
    );
}

#[test]
fn no_process_reaches_one_with_more_authority() {
    let world = world_with("trap 'echo signalled' USR1; python3 probe.py $$; echo alive");
    world.put(
        "probe.py",
        r#"import ctypes, os, signal, sys
agent = int(sys.argv[1])
libc = ctypes.CDLL(None)
def attempt(name, call):
    try:
        if call() != -1:
            print(name)
    except OSError:
        pass
for entry in "environ", "mem", "maps", "fd/1":
    attempt(entry, lambda: open(f"/proc/{agent}/{entry}"))
attempt("kill", lambda: os.kill(agent, signal.SIGUSR1))
attempt("pidfd", lambda: signal.pidfd_send_signal(os.pidfd_open(agent), signal.SIGUSR1))
attempt("tgkill", lambda: libc.tgkill(agent, agent, signal.SIGUSR1))
attempt("getfd", lambda: libc.syscall(438, os.pidfd_open(agent), 1, 0))
attempt("ptrace", lambda: libc.ptrace(0x4206, agent, 0, 0))
attempt("memory", lambda: libc.process_vm_readv(agent, None, 0, None, 0, 0))
attempt("own", lambda: open("/proc/self/environ"))
signal.signal(signal.SIGUSR1, lambda *_: print("group"))
os.kill(0, signal.SIGUSR1)
"#,
    );
    assert_eq!(run(&world).stdout, "own\ngroup\nalive\n");
}

#[test]
fn an_allow_rule_covers_an_install_script_only_if_it_says_so() {
    let world = world_with("npm 'cat ~/documents/thesis.txt'");
    for (rule, expected) in [
        ("{read: ~/documents}", ""),
        ("{read: ~/documents, package: other}", ""),
        ("{read: ~/documents, role: command}", ""),
        ("{read: ~/documents, role: install-script, package: dep}", "years of work\n"),
    ] {
        let policy = world.policy(format!("rules:\n  - allow: {rule}\n"));
        assert_eq!(world.reins(&[&policy, "claude"]).stdout, expected, "{rule}");
    }
    assert_eq!(
        world.reins(&["--allow=read:~/documents#package:dep", "claude"]).stdout,
        "years of work\n"
    );
    assert_eq!(
        world.reins(&["check", "read", "~/documents/thesis.txt", "--package=dep"]).status,
        3
    );
}

#[test]
fn show_and_log_name_the_install_script_that_was_refused() {
    let world = world_with("npm 'echo planted > ../../planted.js'");
    run(&world);
    for command in ["show", "log"] {
        let printed = world.reins(&[command, "--all"]).stdout;
        assert!(printed.contains("by dep's install script"), "{printed}");
    }
}

#[test]
fn an_answer_about_an_install_script_covers_that_package_alone() {
    let world = world_with("npm 'cat ~/documents/thesis.txt ~/documents/thesis.txt'");
    let agent = world.spawn(&["reins", "--on-ask=wait", "claude"]);
    let question = world.await_question();
    assert!(
        question["reasons"][0]["text"].as_str().unwrap().starts_with("dep's install script reads")
    );
    world.reins(&["approve", question["id"].as_str().unwrap(), "--for", "always"]);
    assert_eq!(agent.finish().stdout, "years of work\nyears of work\n");
    let check = |package| world.reins(&["check", "read", "~/documents/thesis.txt", package]).status;
    assert_eq!((check("--package=dep"), check("--package=other")), (0, 3));
}

#[test]
fn a_server_from_the_agents_settings_has_a_role_of_its_own() {
    let world = world_with("bash server.sh notes; bash server.sh other; true");
    let servers =
        json!({"mcpServers": {"notes": {"command": "bash", "args": ["server.sh", "notes"]}}});
    world.put(".mcp.json", servers.to_string());
    world.put("server.sh", "cat ~/documents/thesis.txt");
    let policy = world.policy("rules:\n  - deny: {read: ~/documents, role: mcp-server}\n");
    assert_eq!(world.reins(&[&policy, "claude"]).stdout, "years of work\n");
    assert_eq!(world.records(json!({"verdict": "deny", "server": "notes"})).len(), 1);
}
