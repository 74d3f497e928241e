//! Makes an agent call `reins hook`, for one run.

use std::ffi::OsString;
use std::path::Path;
use std::{fs, io};

use reins_sys::Sha256;
use serde_json::{Value, json};

use crate::Dialect;
use crate::hook::BACKGROUND_EVENT;

/// How long an agent waits for a hook before it goes on without it.
const TIMEOUT_SECONDS: u32 = 5;
/// A hook in the background lasts as long as a question may.
const BACKGROUND_TIMEOUT_SECONDS: u32 = 3600;
/// Tells the JavaScript plugins where `reins` is.
const PROGRAM_VARIABLE: &str = "REINS_PROGRAM";
const CLAUDE_PLUGINS: &str = "CLAUDE_CODE_PLUGIN_DIRS";
const OPENCODE_CONFIG: &str = "OPENCODE_CONFIG_CONTENT";
const CLAUDE_EVENTS: [&str; 3] = ["UserPromptSubmit", "PostToolUse", "PostToolUseFailure"];
const COPILOT_EVENTS: [&str; 3] = ["userPromptSubmitted", "postToolUse", "postToolUseFailure"];
/// Each event as it is named in Codex's settings, and in its trust records.
const CODEX_EVENTS: [(&str, &str); 3] = [
    ("UserPromptSubmit", "user_prompt_submit"),
    (BACKGROUND_EVENT, "pre_tool_use"),
    ("PostToolUse", "post_tool_use"),
];

/// What to add to an agent's command for it to load the hooks.
#[derive(Clone, Debug, Default)]
pub struct Injection {
    /// These go right after the agent's name.
    pub arguments: Vec<OsString>,
    /// These replace any variables of the same names, whose values they include.
    pub variables: Vec<(OsString, OsString)>,
}

impl Dialect {
    /// Writes what the agent must load into `folder`. `reins` is the program's path, and
    /// `variable` looks a name up in the run's environment.
    pub fn install(
        self,
        folder: &Path,
        reins: &str,
        variable: &dyn Fn(&str) -> Option<OsString>,
    ) -> io::Result<Injection> {
        let hook = format!("{} hook", shlex::try_quote(reins).map_err(io::Error::other)?);
        match self {
            Self::Claude => claude(folder, &hook, variable(CLAUDE_PLUGINS)),
            Self::Codex => Ok(codex(&hook)),
            Self::Copilot => copilot(folder, &hook),
            Self::Opencode => opencode(folder, reins, variable(OPENCODE_CONFIG)),
            Self::Pi => pi(folder, reins),
        }
    }
}

fn manifest() -> String {
    let description = "Checkpoints and messages for this run of reins";
    json!({"name": "reins", "description": description, "version": "1.0.0"}).to_string()
}

/// A second `--settings` would replace the user's, but plugins add up.
fn claude(folder: &Path, hook: &str, users_plugins: Option<OsString>) -> io::Result<Injection> {
    let mut hooks = json!({});
    for event in CLAUDE_EVENTS {
        let command = format!("{hook} {event}");
        let handler = json!({"type": "command", "command": command, "timeout": TIMEOUT_SECONDS});
        hooks[event] = json!([{"hooks": [handler]}]);
    }
    write(folder, ".claude-plugin/plugin.json", &manifest())?;
    write(folder, "hooks/hooks.json", &json!({"hooks": hooks}).to_string())?;

    let mut plugins = users_plugins.unwrap_or_default();
    if !plugins.is_empty() {
        plugins.push(":");
    }
    plugins.push(folder);
    Ok(Injection { variables: vec![(CLAUDE_PLUGINS.into(), plugins)], ..Injection::default() })
}

/// Codex runs a hook only if it has that hook's hash. Its flag to trust every hook would also
/// trust those of the project.
fn codex(hook: &str) -> Injection {
    let mut settings = Vec::new();
    let mut trusted = Vec::new();
    for (event, key) in CODEX_EVENTS {
        let is_async = event == BACKGROUND_EVENT;
        let timeout = if is_async { BACKGROUND_TIMEOUT_SECONDS } else { TIMEOUT_SECONDS };
        let command = format!("{hook} {event}");
        let handler =
            json!({"async": is_async, "command": command, "timeout": timeout, "type": "command"});
        // These JSON values are TOML values too.
        let fields = handler.as_object().into_iter().flatten();
        let fields =
            Vec::from_iter(fields.map(|(name, value)| format!("{name}={value}"))).join(",");
        settings.push(format!("hooks.{event}=[{{hooks=[{{{fields}}}]}}]"));
        let hash = codex_hash(key, &handler);
        trusted
            .push(format!(r#""/<session-flags>/config.toml:{key}:0:0"={{trusted_hash="{hash}"}}"#));
    }
    settings.push(format!("hooks.state={{{}}}", trusted.join(",")));
    let arguments = settings.into_iter().flat_map(|setting| ["-c".into(), setting.into()]);
    Injection { arguments: arguments.collect(), ..Injection::default() }
}

/// The hash of the hook as compact JSON, with its keys in order and its defaults filled in.
fn codex_hash(event_key: &str, handler: &Value) -> String {
    let identity = json!({"event_name": event_key, "hooks": [handler]});
    format!("sha256:{}", hex::encode(Sha256::of(identity.to_string().as_bytes())))
}

fn copilot(folder: &Path, hook: &str) -> io::Result<Injection> {
    let mut hooks = json!({});
    for event in COPILOT_EVENTS {
        let command = format!("{hook} {event}");
        hooks[event] = json!([{"type": "command", "bash": command, "timeoutSec": TIMEOUT_SECONDS}]);
    }
    write(folder, "plugin.json", &manifest())?;
    write(folder, "hooks.json", &json!({"version": 1, "hooks": hooks}).to_string())?;
    Ok(Injection { arguments: vec!["--plugin-dir".into(), folder.into()], ..Injection::default() })
}

fn opencode(folder: &Path, reins: &str, users_config: Option<OsString>) -> io::Result<Injection> {
    let mut config = serde_json::Map::new();
    if let Some(text) = users_config.filter(|text| !text.is_empty()) {
        config = serde_json::from_slice(text.as_encoded_bytes())
            .map_err(|error| io::Error::other(format!("{OPENCODE_CONFIG} is not JSON: {error}")))?;
    }
    write(folder, "hook.mjs", include_str!("../plugins/hook.mjs"))?;
    write(folder, "opencode.mjs", include_str!("../plugins/opencode.mjs"))?;
    let Value::Array(plugins) = config.entry("plugin").or_insert(json!([])) else {
        return Err(io::Error::other(format!("`plugin` in {OPENCODE_CONFIG} is not a list")));
    };
    plugins.push(json!(folder.join("opencode.mjs").to_string_lossy()));
    let variables = vec![
        (OPENCODE_CONFIG.into(), Value::Object(config).to_string().into()),
        (PROGRAM_VARIABLE.into(), reins.into()),
    ];
    Ok(Injection { variables, ..Injection::default() })
}

fn pi(folder: &Path, reins: &str) -> io::Result<Injection> {
    write(folder, "hook.mjs", include_str!("../plugins/hook.mjs"))?;
    write(folder, "pi.mjs", include_str!("../plugins/pi.mjs"))?;
    Ok(Injection {
        arguments: vec!["--extension".into(), folder.join("pi.mjs").into()],
        variables: vec![(PROGRAM_VARIABLE.into(), reins.into())],
    })
}

fn write(folder: &Path, name: &str, content: &str) -> io::Result<()> {
    let path = folder.join(name);
    fs::create_dir_all(path.parent().unwrap_or(folder))?;
    fs::write(path, content)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_trust_hash_is_the_one_that_codex_reports() {
        let handler = json!({"async": false, "command": "x y", "timeout": 5, "type": "command"});
        assert_eq!(
            codex_hash("user_prompt_submit", &handler),
            "sha256:a1f525dc2582597f2e35aa051dd8dc78ac381b5082a47996df2cadb9a8276f16"
        );
    }

    #[test]
    fn the_users_own_plugins_stay() {
        let folder = tempfile::tempdir().unwrap();
        let cases = [
            (Dialect::Claude, "/mine", "/mine:/"),
            (Dialect::Opencode, r#"{"plugin": ["mine"]}"#, r#"{"plugin":["mine","/"#),
        ];
        for (dialect, users_value, start) in cases {
            let injection = dialect.install(folder.path(), "reins", &|_| Some(users_value.into()));
            let value = injection.unwrap().variables.remove(0).1.into_string().unwrap();
            assert!(value.starts_with(start), "{dialect:?}: {value}");
        }
    }
}
