//! Real agents log in, refresh and reach their models with placeholders. The hosts are those of
//! agent_hosts.py, which take only the latest real tokens.

use serde_json::json;

use crate::tools::require;
use crate::world::World;

/// Stands in for the desktop, and has `expire FILE SETTING` end a token's life.
const PRELUDE: &str = r#"mkdir ~/bin; printf '#!/bin/sh\necho "$1" >opened\n' >~/bin/xdg-open; chmod +x ~/bin/xdg-open
    mkdir ~/tmp; export BROWSER=xdg-open DISPLAY=:9 TMPDIR=~/tmp CLAUDE_CODE_TMPDIR=~/tmp; exec </dev/null
    log_in() { timeout 60 python3 ~/log_in.py "$@"; }
    expire() { sed -i -E "s/(\"$2\": ?)[0-9]+/\11/" "$1"; }
"#;

/// Runs a script that logs in, expires the login and prompts the model. `file` holds the login.
fn logs_in_and_refreshes(world: &World, agent: &str, file: &str, script: &str) {
    require(agent);
    require("node");
    world.put("~/log_in.py", include_str!("log_in.py"));
    let output =
        world.online(&format!("PATH=~/bin:/var/tmp/reins-test-{agent}:$PATH; {PRELUDE}{script}"));
    assert!(output.contains("Answered."), "{output}");
    assert_eq!(world.seen("agent "), ["authorization_code", "refresh_token"]);
    let login = world.read(file);
    assert!(
        login.contains("REAL2x") && !login.contains("REAL1x") && !login.contains("XXXX"),
        "{login}"
    );
    assert!(!world.read("~/net/seen").contains("XXXX"));
    assert!(world.records(json!({"verdict": "ask"})).is_empty());
    // reins asks for no compression where it has swapped a placeholder.
    let requests = world.seen("agent-request");
    let mut with_token = requests.iter().filter(|request| request.contains("REAL"));
    assert!(with_token.all(|request| request.ends_with(" identity")), "{requests:?}");
}

#[test]
fn claude_logs_in_and_refreshes() {
    let script = "log_in reins exec -- claude auth login
        expire ~/.claude/.credentials.json expiresAt; reins claude -p hello";
    logs_in_and_refreshes(&World::new(), "claude", "~/.claude/.credentials.json", script);
}

#[test]
fn codex_logs_in_and_refreshes() {
    // It goes by the claims of its access token.
    let script = r#"log_in reins exec -- codex login
        expired=$(cd; python3 -c 'import agent_hosts; print(agent_hosts.jwt("REAL0xk3Vd9Qw1", -9999))')
        sed -i -E "s/(\"access_token\": ?\")[^\"]+/\1$expired/" ~/.codex/auth.json; reins codex exec hello"#;
    logs_in_and_refreshes(&World::new(), "codex", "~/.codex/auth.json", script);
}

#[test]
fn gemini_logs_in_and_refreshes() {
    let mut world = World::new();
    world.set_env("GEMINI_CLI_TRUST_WORKSPACE", "true");
    let settings = json!({"security": {"auth": {"selectedType": "oauth-personal"}}});
    world.put("~/.gemini/settings.json", settings.to_string());
    let script = "log_in reins gemini -m gemini-2.5-pro -p hello
        expire ~/.gemini/oauth_creds.json expiry_date; reins gemini -m gemini-2.5-pro -p hello";
    logs_in_and_refreshes(&world, "gemini", "~/.gemini/oauth_creds.json", script);
}

#[test]
fn opencode_logs_in_and_refreshes() {
    let mut world = World::new();
    world.set_env("OPENCODE_DISABLE_MODELS_FETCH", "1");
    world.set_env("npm_config_offline", "true");
    let script =
        "log_in reins exec -- opencode auth login -p openai -m 'ChatGPT Pro/Plus (browser)'
        expire ~/.local/share/opencode/auth.json expires; reins exec -- opencode run hello";
    logs_in_and_refreshes(&world, "opencode", "~/.local/share/opencode/auth.json", script);
}
