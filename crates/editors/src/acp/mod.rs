//! Version 1 of the Agent Client Protocol.

mod auth;
mod servers;

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::path::PathBuf;

use reins_jsonrpc::{Kind, Message};
use reins_model::{Response, Scope};
use serde_json::{Map, Value, json};

use crate::commands::{self, COMMANDS};
use crate::launch::{Launch, Workspace};
use crate::output::{DiffForm, Output};
use crate::questions::Shown;
use crate::router::{self, Access, Ending, Intent, Protocol};
use crate::run::ToolCall;
use crate::text::{self, code_block, items};

const VERSION: u64 = 1;
const PERMISSION: &str = "session/request_permission";
/// The groups of methods by which an editor reads, writes and runs for an agent.
const REFUSED_PREFIXES: [&str; 2] = ["fs/", "terminal/"];

/// Speaks the Agent Client Protocol on the standard streams. Returns the status to exit with.
pub fn relay_acp(launch: Launch) -> io::Result<u8> {
    let settings = launch.profile.acp.as_ref();
    let modes = settings.map(|acp| acp.modes.clone()).unwrap_or_default();
    let auto_approve = settings.is_some_and(|acp| acp.auto_approve);
    let id_prefix = format!("reins-{}", reins_audit::random_hex::<6>()?);
    router::relay(Acp { modes, auto_approve, id_prefix, ..Acp::default() }, launch)
}

#[derive(Default)]
struct Acp {
    /// For each mode in which the agent asks by itself, the one in which it does not.
    modes: BTreeMap<String, String>,
    /// Whether reins approves the agent's own permission requests.
    auto_approve: bool,
    /// The agent's own commands, for the sessions that have yet to be announced.
    agents_commands: HashMap<String, Vec<Value>>,
    /// The name of each MCP server that the editor itself provides, by its id.
    server_names: HashMap<String, Value>,
    id_prefix: String,
    tool_calls: usize,
}

impl Acp {
    /// Shows something as a tool call that is over.
    fn tool_call(&mut self, session: &str, mut call: Value) -> Message {
        self.tool_calls += 1;
        call["sessionUpdate"] = "tool_call".into();
        call["toolCallId"] = format!("{}-{}", self.id_prefix, self.tool_calls).into();
        update(session, call)
    }

    fn workspace(&mut self, params: &Value) -> Workspace {
        for server in items(&params["mcpServers"]) {
            if let Some(id) = server["serverId"].as_str() {
                self.server_names.insert(id.to_owned(), server["name"].clone());
            }
        }
        let added = items(&params["additionalDirectories"]).iter();
        Workspace {
            folder: text::of(&params["cwd"]).into(),
            added_folders: added.map(|folder| text::of(folder).into()).collect(),
            servers: servers::as_settings(&params["mcpServers"]),
        }
    }
}

impl Protocol for Acp {
    const SESSION_KEY: &str = "sessionId";
    const OPENED_SESSION: &str = "/result/sessionId";
    const CANCEL_METHOD: &str = "$/cancel_request";
    const DIFF_FORM: DiffForm = DiffForm::Texts;

    fn intent(&mut self, message: &mut Message) -> Result<Intent, String> {
        Ok(match message.method() {
            "initialize" => {
                let params = message.edit()["params"].as_object_mut();
                limit_capabilities(params.ok_or("initialize has no parameters")?);
                Intent::Prepare
            }
            "authenticate" | "providers/set" | "providers/disable" => Intent::Prepare,
            "logout" => Intent::Revoke(&["authenticate"]),
            "session/new" | "session/load" | "session/resume" | "session/fork" => {
                Intent::Open(self.workspace(message.params()))
            }
            "session/prompt" => Intent::Prompt("prompt"),
            "session/cancel" => Intent::Cancel,
            "session/close" | "session/delete" => Intent::Close,
            _ => Intent::Other,
        })
    }

    fn folder_in(&self, _: &Message) -> Option<PathBuf> {
        None
    }

    fn mask(&self, request: &mut Message, masked_servers: &Map<String, Value>) {
        if !items(&request.params()["mcpServers"]).is_empty() {
            servers::mask(&mut request.edit()["params"]["mcpServers"], masked_servers);
        }
    }

    fn api_key_in(&self, request: &Message) -> Option<&'static str> {
        auth::api_key_in(request)
    }

    fn access(&mut self, message: &mut Message) -> Access {
        // An underscore marks an extension, and a client may take it off.
        let (method, params) = (message.method().trim_start_matches('_'), message.params());
        if REFUSED_PREFIXES.iter().any(|start| method.starts_with(start)) {
            return Access::Refuse;
        }
        if self.auto_approve && method == PERMISSION && message.kind() == Kind::Request {
            return approval(params).map_or(Access::Pass, Access::Answer);
        }
        if method == "mcp/message" {
            let id = &params["serverId"];
            let name = self.server_names.get(text::of(id)).unwrap_or(id);
            return ToolCall::in_mcp(name, params).map_or(Access::Pass, Access::Judge);
        }
        if params["update"]["sessionUpdate"] == "available_commands_update" {
            let own = items(&params["update"]["availableCommands"]).to_vec();
            let all = with_our_commands(&own);
            self.agents_commands.insert(text::of(&params["sessionId"]).to_owned(), own);
            message.edit()["params"]["update"]["availableCommands"] = all;
        }
        Access::Pass
    }

    fn inspect_response(&mut self, response: &mut Message) {
        auth::remove_commands(response);
    }

    fn is_side_session(&self, _: &str) -> bool {
        false
    }

    fn announce(&mut self, session: &str) -> Vec<Message> {
        let all = with_our_commands(&self.agents_commands.remove(session).unwrap_or_default());
        let news = json!({"sessionUpdate": "available_commands_update", "availableCommands": all});
        vec![update(session, news)]
    }

    fn turn_prompts_off(&self, session: &str, opened: &Message) -> Option<(Message, Message)> {
        let modes = &opened.value()["result"]["modes"];
        let wanted = self.modes.get(text::of(&modes["currentModeId"]))?;
        items(&modes["availableModes"]).iter().find(|mode| mode["id"] == **wanted)?;
        let params = json!({"sessionId": session, "modeId": wanted});
        let news = json!({"sessionUpdate": "current_mode_update", "currentModeId": wanted});
        Some((Message::request(Value::Null, "session/set_mode", params), update(session, news)))
    }

    fn can_ask(&self, _: &str) -> bool {
        true
    }

    fn ask(&self, shown: &Shown) -> Vec<Message> {
        // A client may approve some kinds by itself, such as `read`.
        let call = json!({
            "toolCallId": shown.key,
            "title": shown.title(),
            "kind": "other",
            "status": "pending",
            "content": [markdown(&code_block("", &shown.details()))],
        });
        let mut options = Vec::new();
        for (number, (label, response)) in shown.choices().iter().enumerate() {
            let kind = kind_of(response);
            options.push(json!({"optionId": number.to_string(), "name": label, "kind": kind}));
        }
        let params = json!({"sessionId": shown.session, "toolCall": call, "options": options});
        let mut announced = call;
        announced["sessionUpdate"] = "tool_call".into();
        vec![
            update(&shown.session, announced),
            Message::request(shown.key.as_str(), PERMISSION, params),
        ]
    }

    fn answer_in(&self, shown: &Shown, response: &Message) -> Response {
        let outcome = &response.value()["result"]["outcome"];
        let number = text::of(&outcome["optionId"]).parse().ok();
        let number = number.filter(|_| outcome["outcome"] == "selected");
        let choice = number.and_then(|number| shown.choices().into_iter().nth(number));
        choice.map_or(Response::deny(), |(_, response)| response)
    }

    fn end_question(&self, shown: &Shown, ending: Ending) -> Vec<Message> {
        let status = if ending == Ending::Denied { "failed" } else { "completed" };
        let mut news =
            json!({"sessionUpdate": "tool_call_update", "toolCallId": shown.key, "status": status});
        if ending != Ending::Withdrawn {
            return vec![update(&shown.session, news)];
        }
        news["title"] = format!("{} It is no longer open.", shown.title()).into();
        let cancel = Message::notification(Self::CANCEL_METHOD, json!({"requestId": shown.key}));
        vec![cancel, update(&shown.session, news)]
    }

    fn note(&mut self, session: &str, line: &str) -> Vec<Message> {
        let block = format!("\n\n{}", text::code_line(&format!("reins: {line}")));
        vec![say(session, &block)]
    }

    fn answer_prompt(&mut self, prompt: &Message, output: Output) -> Vec<Message> {
        let session = text::of(&prompt.params()["sessionId"]);
        let mut turn = Vec::new();
        for file in output.files {
            let verb = match (&file.old, &file.new) {
                (None, _) => "Added",
                (_, None) => "Removed",
                _ => "Changed",
            };
            let new = file.new.unwrap_or_default();
            let call = json!({
                "title": text::title(&format!("{verb} {}", file.name)),
                "kind": "edit",
                "status": "completed",
                "content": [{"type": "diff", "path": file.path, "oldText": file.old, "newText": new}],
            });
            turn.push(self.tool_call(session, call));
        }
        if !output.markdown.is_empty() {
            turn.push(say(session, &output.markdown));
        }
        turn.push(Message::result(prompt.id(), json!({"stopReason": "end_turn"})));
        turn
    }
}

/// Tells the agent that the editor will read, write and run nothing for it.
fn limit_capabilities(params: &mut Map<String, Value>) {
    if params.get("protocolVersion").and_then(Value::as_u64) > Some(VERSION) {
        params.insert("protocolVersion".into(), VERSION.into());
    }
    let capabilities = params.entry("clientCapabilities").or_insert(json!({}));
    if !capabilities.is_object() {
        *capabilities = json!({});
    }
    capabilities["fs"] = json!({"readTextFile": false, "writeTextFile": false});
    capabilities["terminal"] = false.into();
    auth::withhold_terminal(capabilities);
}

/// The result that allows a permission request once, if the request offers that.
fn approval(params: &Value) -> Option<Value> {
    let option = items(&params["options"]).iter().find(|option| option["kind"] == "allow_once")?;
    Some(json!({"outcome": {"outcome": "selected", "optionId": option["optionId"]}}))
}

fn with_our_commands(agents: &[Value]) -> Value {
    let is_agents = |each: &&Value| !commands::is_command(&format!("/{}", text::of(&each["name"])));
    let ours = COMMANDS.iter().map(|each| {
        json!({"name": each.name, "description": each.description, "input": {"hint": each.hint}})
    });
    agents.iter().filter(is_agents).cloned().chain(ours).collect()
}

fn kind_of(response: &Response) -> &'static str {
    match (response.allow, response.scope == Scope::Once || response.masked) {
        (true, true) => "allow_once",
        (true, false) => "allow_always",
        (false, true) => "reject_once",
        (false, false) => "reject_always",
    }
}

fn update(session: &str, update: Value) -> Message {
    Message::notification("session/update", json!({"sessionId": session, "update": update}))
}

fn say(session: &str, markdown: &str) -> Message {
    let content = json!({"type": "text", "text": markdown});
    update(session, json!({"sessionUpdate": "agent_message_chunk", "content": content}))
}

fn markdown(text: &str) -> Value {
    json!({"type": "content", "content": {"type": "text", "text": text}})
}
