//! The agent's keys and logins, and its servers' tokens, stay outside the run. The agent is
//! scripted_agent.py.

use serde_json::json;

use crate::world::World;

const KEY: &str = "sk-ant-api03-REAL1xZq7xT2mK9vB4Zq7xT2mK9vB4Zq7xT2mK9vB4";
const LOGIN: &str = "~/.claude/.credentials.json";

/// In `script`, `agent [FLAG...] PYTHON` starts a run.
fn online(world: &World, script: &str) -> String {
    world.put("~/bin/claude", include_str!("scripted_agent.py"));
    world.online(&format!(
        r#"chmod +x ~/bin/claude; PATH=~/bin:$PATH; exec </dev/null
        agent() {{ reins "${{@:1:$#-1}}" claude "${{@: -1}}"; }}
        await() {{ until "$@"; do sleep 0.05; done; }}
        {script}"#
    ))
}

fn logged_in() -> World {
    let world = World::new();
    let token = |kind| format!("sk-ant-{kind}01-REAL0x{}", "k3Vd9Qw1".repeat(4));
    let login = json!({"accessToken": token("oat"), "refreshToken": token("ort")});
    world.put(LOGIN, json!({"claudeAiOauth": login}).to_string());
    world
}

#[test]
fn a_key_becomes_real_for_the_agent_alone_and_no_other_passes() {
    let mut world = World::new();
    world.set_env("ANTHROPIC_API_KEY", KEY);
    world.put("send.sh", r#"curl -so /dev/null -w '%{http_code}\n' -H "x-api-key: $ANTHROPIC_API_KEY" -d '{"model": "m"}' https://api.anthropic.com/v1/messages"#);
    let script = r#"agent 'key = os.environ["ANTHROPIC_API_KEY"]; print("REAL" in key, prompt(key), prompt("REAL9x" + "stranger")); shell("sh send.sh")'
        agent --allow=connect:api.anthropic.com 'shell("sh send.sh")' 2>told"#;
    assert_eq!(online(&world, script), "False 200 403\n403\n401\n");
    assert!(world.read("told").contains("--env ANTHROPIC_API_KEY"));
    assert_eq!(world.read("~/net/seen").matches("REAL").count(), 1);
}

#[test]
fn two_runs_refresh_one_login_and_undo_leaves_it() {
    let world = logged_in();
    let script = r#"twice='old = login(); Path(f"read-{os.getpid()}").touch()
while len(list(Path().glob("read-*"))) < 2: os.sched_yield()
new = refresh(old); print("REAL" in str([old, new]), len(refresh(new)))'
        agent "$twice" >~/first & agent "$twice" >~/second; wait; cat ~/first ~/second
        reins undo --yes >&2; agent 'print(prompt(refresh(login())["accessToken"]))'"#;
    assert_eq!(online(&world, script), "False 2\nFalse 2\n200\n");
    assert_eq!(world.seen("agent "), ["refresh_token"; 5]);
    assert_eq!(world.read(LOGIN).matches("REAL5x").count(), 2);
}

#[test]
fn a_login_survives_a_kill_during_its_refresh() {
    let world = logged_in();
    let script = r#"touch ~/net/hold; agent 'Path("pid").write_text(str(os.getpid())); refresh(login())' &
        await grep -q 'agent refresh' ~/net/seen; kill -9 $(cat pid); await test ! -e /proc/$(cat pid); rm ~/net/hold; wait
        agent 'print(prompt(refresh(login())["accessToken"]))'"#;
    assert_eq!(online(&world, script), "200\n");
    assert_eq!(world.seen("agent "), ["refresh_token"; 2]);
}

#[test]
fn an_agent_that_refuses_the_certificate_gets_its_real_login() {
    let script = r#"agent 'import ssl, time
pinned = ssl.create_default_context(cafile=Path.home() / "net/ca.crt")
urllib.request.install_opener(urllib.request.build_opener(urllib.request.HTTPSHandler(context=pinned)))
try: prompt("none")
except OSError: pass
while "REAL" not in str(login()): time.sleep(0.05)
print(prompt(refresh(login())["accessToken"]))
shell(f"grep -c REAL {LOGIN}")' 2>told; grep -c 'refuses the run' told"#;
    let world = logged_in();
    let script = script.replacen("agent ", &format!("agent --allow=read:{LOGIN} "), 1);
    assert_eq!(online(&world, &script), "200\n0\n1\n");
}

#[test]
fn each_server_gets_its_own_tokens() {
    let mut world = World::new();
    let token = |name| format!("REAL{name}Zq7xT2mK9vB4Wd8n");
    world.set_env("NOTES_TOKEN", &token("notes"));
    world.set_env("WIKI_TOKEN", &token("wiki"));
    let local = |name, value: &str| json!({"command": "sh", "args": ["server.sh", name, "--token", token("flag")], "env": {"API_TOKEN": value}});
    let remote = |host, value: &str| json!({"url": format!("https://{host}.example.test/"), "headers": {"Authorization": format!("Bearer {value}")}});
    let servers = json!({
        "a": local("a", &token("shop")),
        "b": local("b", "${NOTES_TOKEN}"),
        "c": remote("c", &token("mail")),
        "d": remote("d", "${WIKI_TOKEN}"),
    });
    world.put("~/.claude.json", json!({"mcpServers": servers}).to_string());
    world.put(
        "server.sh",
        "{ env; env true $3; echo $3; } | grep -o 'REAL[a-z]*' | sort -u | xargs echo $1",
    );
    let script = r#"agent '--allow=connect:*.example.test' 'print("REAL" in str(servers()))
for server in servers(): start(server)
post("https://other.example.test/", os.environ["WIKI_TOKEN"]); shell("sh server.sh command")'
        reins log --json | grep -c Zq7xT2mK"#;
    assert_eq!(
        online(&world, script),
        "False\na REALflag REALshop\nb REALflag REALnotes\n200\n200\ncommand\n0\n"
    );
    let real = Vec::from_iter(world.seen("http").into_iter().filter(|line| line.contains("REAL")));
    let sent = |host, name| format!("POST {host}.example.test/ Bearer {}", token(name));
    assert_eq!(real, [sent("c", "mail"), sent("d", "wiki")]);
    assert!(world.records(json!({"verdict": "ask"})).is_empty());
}

#[test]
fn a_projects_server_gets_a_variable_only_after_a_yes() {
    let mut world = World::new();
    world.set_env("NOTES_TOKEN", "REALZq7xT2mK9vB4Wd8n");
    let server = json!({"command": "sh", "args": ["-c", "env | grep -c REAL; true"], "env": {"KEY": "${NOTES_TOKEN}"}});
    world.put(".mcp.json", json!({"mcpServers": {"notes": server}}).to_string());
    let script = r#"agent 'start(servers()[0])'; agent --on-ask=wait 'start(servers()[0])' &
        until id=$(reins pending | grep -o '^[0-9a-f-]*') && [ $id ]; do sleep 0.05; done; reins pending >&2; reins approve $id --for always >&2; wait
        agent 'start(servers()[0])'"#;
    assert_eq!(online(&world, script), "0\n2\n2\n");
}

#[test]
fn a_command_uses_a_token_of_the_agents_settings_after_a_yes() {
    let world = World::new();
    let token = format!("ghp_REAL{}", "Zq7xT2mK".repeat(4));
    world.put("~/.claude/settings.json", json!({"env": {"GH_TOKEN": token}}).to_string());
    world.put(
        "send.sh",
        r#"curl -s -H "Authorization: Bearer $GH_TOKEN" https://api.github.com/user"#,
    );
    let script = r#"agent --on-ask=wait 'os.environ.update(json.loads(LOGIN.with_name("settings.json").read_text())["env"]); shell("env | grep -c REAL; sh send.sh")' &
        until id=$(reins pending | grep -o '^[0-9a-f-]*') && [ $id ]; do sleep 0.05; done; reins pending >&2; reins approve $id >&2; wait"#;
    assert_eq!(online(&world, script), "0\nhello\n");
    assert_eq!(world.seen("http"), [format!("GET api.github.com/user Bearer {token}")]);
}
