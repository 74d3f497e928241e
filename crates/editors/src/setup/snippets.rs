//! The settings that are code. Each is empty if there is no agent for it.

use serde_json::json;

pub const BLOCK_START: &str = "# >>> reins >>>";
pub const BLOCK_END: &str = "# <<< reins <<<";

/// CodeCompanion's adapter for each agent.
const ADAPTERS: [(&str, &str); 6] = [
    ("claude", "claude_code"),
    ("cline", "cline_cli"),
    ("codex", "codex"),
    ("copilot", "copilot_acp"),
    ("gemini", "gemini_cli"),
    ("opencode", "opencode"),
];
/// agent-shell's variable for each agent's command.
const VARIABLES: [(&str, &str); 8] = [
    ("claude", "anthropic-claude"),
    ("cline", "cline"),
    ("codex", "openai-codex"),
    ("copilot", "github"),
    ("gemini", "google-gemini"),
    ("opencode", "opencode"),
    ("pi", "pi"),
    ("qwen", "qwen"),
];

pub fn neovim(reins: &str, agents: &[&str]) -> String {
    let mut lines = String::new();
    for (agent, adapter) in ADAPTERS.iter().filter(|(agent, _)| agents.contains(agent)) {
        let command = format!("{{ {}, \"acp\", \"{agent}\" }}", json!(reins));
        lines += &format!("  {adapter} = function()\n");
        lines += &format!("    return require(\"codecompanion.adapters\").extend(\"{adapter}\", ");
        lines += &format!("{{ commands = {{ default = {command} }} }})\n  end,\n");
    }
    around("require(\"codecompanion\").setup({ adapters = { acp = {\n", lines, "} } })\n")
}

pub fn emacs(reins: &str, agents: &[&str]) -> String {
    let line = |(agent, variable): &(&str, &str)| {
        format!(
            "(setq agent-shell-{variable}-acp-command '({} \"acp\" \"{agent}\"))\n",
            json!(reins)
        )
    };
    VARIABLES.iter().filter(|(agent, _)| agents.contains(agent)).map(line).collect()
}

/// An agent's own shell reads the same file, and a run cannot start another.
pub fn aliases(agents: &[&str], is_fish: bool) -> String {
    let is_plain =
        |name: &&&str| name.chars().all(|it| it.is_ascii_alphanumeric() || "-_.".contains(it));
    let lines =
        agents.iter().filter(is_plain).map(|name| format!("    alias {name}='reins {name}'\n"));
    let (test, end) = if is_fish {
        ("if not set -q REINS_RUN", "end")
    } else {
        (r#"if [ -z "${REINS_RUN-}" ]; then"#, "fi")
    };
    around(&format!("{BLOCK_START}\n{test}\n"), lines.collect(), &format!("{end}\n{BLOCK_END}\n"))
}

fn around(start: &str, lines: String, end: &str) -> String {
    if lines.is_empty() { lines } else { format!("{start}{lines}{end}") }
}
