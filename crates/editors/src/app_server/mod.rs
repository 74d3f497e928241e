//! The protocol of `codex app-server`, which Codex's extension speaks. Its sessions are threads.

mod servers;

use std::collections::{HashMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use reins_jsonrpc::Message;
use reins_model::{Response, Scope};
use serde_json::{Map, Value, json};

use crate::launch::{Launch, Workspace};
use crate::output::{DiffForm, Output};
use crate::questions::Shown;
use crate::router::{self, Access, Ending, Intent, Protocol};
use crate::run::ToolCall;
use crate::text::{self, items};

/// Speaks Codex's app-server protocol on the standard streams. Returns the status to exit with.
pub fn relay_app_server(launch: Launch) -> io::Result<u8> {
    let current = launch.places.current.clone();
    router::relay(AppServer { current, ..AppServer::default() }, launch)
}

#[derive(Default)]
struct AppServer {
    /// The folder of a thread that names none.
    current: PathBuf,
    /// The turn that is under way in each thread.
    turns: HashMap<String, Value>,
    /// The threads that Codex does not save.
    ephemeral: HashSet<String>,
}

impl AppServer {
    fn workspace(&self, params: &Value) -> Workspace {
        let folder = self.current.join(text::of(&params["cwd"]));
        let roots = items(&params["runtimeWorkspaceRoots"]).iter().map(text::of).map(Path::new);
        let added_folders = roots.filter(|root| *root != folder).map(Path::to_owned).collect();
        Workspace { folder, added_folders, servers: servers::as_settings(&params["config"]) }
    }

    /// A notification about an item of a question's turn, which stands for the question.
    fn question_item(&self, method: &str, shown: &Shown, status: &str) -> Message {
        let item = json!({
            "type": "commandExecution",
            "id": shown.key,
            "command": shown.title(),
            "cwd": shown.question.folder,
            "source": "agent",
            "status": status,
            "commandActions": [],
        });
        let turn = self.turns.get(&shown.session).unwrap_or(&Value::Null);
        item_notification(method, &shown.session, text::of(turn), item)
    }
}

impl Protocol for AppServer {
    const SESSION_KEY: &str = "threadId";
    const OPENED_SESSION: &str = "/result/thread/id";
    const CANCEL_METHOD: &str = "serverRequest/resolved";
    const DIFF_FORM: DiffForm = DiffForm::Patch;

    fn intent(&mut self, message: &mut Message) -> Result<Intent, String> {
        let params = message.params();
        let is_ephemeral = self.is_side_session(text::of(&params["threadId"]));
        let intent = match message.method() {
            "initialize" | "initialized" => Intent::Prepare,
            "thread/resume" | "thread/fork" if params["cwd"].is_null() => {
                Intent::OpenAfter("thread/read", json!({"threadId": params["threadId"]}))
            }
            "thread/start" | "thread/resume" | "thread/fork" => {
                Intent::Open(self.workspace(params))
            }
            // The editor itself wants an answer, such as a title.
            "turn/start" if is_ephemeral && !params["outputSchema"].is_null() => Intent::Other,
            "turn/start" => Intent::Prompt("input"),
            "turn/steer" | "thread/queue/add" => Intent::Work(text::typed(&params["input"])),
            "thread/shellCommand" => Intent::Work(format!("!{}", text::of(&params["command"]))),
            "review/start" => Intent::Work("/review".into()),
            "turn/interrupt" => Intent::Cancel,
            "thread/unsubscribe" | "thread/archive" | "thread/delete" => Intent::Close,
            _ => Intent::Other,
        };
        turn_sandbox_off(message, matches!(intent, Intent::Open(_)));
        Ok(intent)
    }

    fn folder_in(&self, response: &Message) -> Option<PathBuf> {
        response.value()["result"]["thread"]["cwd"].as_str().map(PathBuf::from)
    }

    fn mask(&self, request: &mut Message, masked_servers: &Map<String, Value>) {
        if request.params()["config"].is_object() {
            servers::mask(&mut request.edit()["params"]["config"], masked_servers);
        }
    }

    fn api_key_in(&self, request: &Message) -> Option<&'static str> {
        let is_login = request.method() == "account/login/start";
        (is_login && request.params()["type"] == "apiKey").then_some("/params/apiKey")
    }

    fn access(&mut self, message: &mut Message) -> Access {
        let params = message.params();
        let thread = text::of(&params["threadId"]);
        match message.method() {
            "turn/started" => {
                self.turns.insert(thread.to_owned(), params["turn"]["id"].clone());
            }
            "turn/completed" => {
                self.turns.remove(thread);
            }
            "item/tool/call" => {
                return Access::Judge(ToolCall {
                    server: params["namespace"].as_str().unwrap_or("editor").to_owned(),
                    tool: text::of(&params["tool"]).to_owned(),
                    arguments: params["arguments"].clone(),
                });
            }
            _ => {}
        }
        Access::Pass
    }

    fn inspect_response(&mut self, response: &mut Message) {
        let thread = &response.value()["result"]["thread"];
        if thread["ephemeral"] == true {
            self.ephemeral.insert(text::of(&thread["id"]).to_owned());
        }
    }

    fn is_side_session(&self, thread: &str) -> bool {
        self.ephemeral.contains(thread)
    }

    fn announce(&mut self, _: &str) -> Vec<Message> {
        Vec::new()
    }

    fn turn_prompts_off(&self, _: &str, _: &Message) -> Option<(Message, Message)> {
        None
    }

    /// An approval belongs to a turn.
    fn can_ask(&self, thread: &str) -> bool {
        self.turns.contains_key(thread)
    }

    fn ask(&self, shown: &Shown) -> Vec<Message> {
        let params = json!({
            "kind": "command",
            "threadId": shown.session,
            "turnId": self.turns.get(&shown.session),
            "itemId": shown.key,
            "startedAtMs": now_ms(),
            "command": shown.title(),
            "cwd": shown.question.folder,
            "reason": shown.details(),
            "availableDecisions": ["accept", "acceptForSession", "decline"],
        });
        vec![
            self.question_item("item/started", shown, "inProgress"),
            Message::request(shown.key.as_str(), "item/commandExecution/requestApproval", params),
        ]
    }

    fn answer_in(&self, _: &Shown, response: &Message) -> Response {
        match text::of(&response.value()["result"]["decision"]) {
            "accept" => Response::allow(),
            "acceptForSession" => Response::allow().lasting(Scope::Run),
            _ => Response::deny(),
        }
    }

    fn end_question(&self, shown: &Shown, ending: Ending) -> Vec<Message> {
        let status = if ending == Ending::Denied { "declined" } else { "completed" };
        let resolved = json!({"threadId": shown.session, "requestId": shown.key});
        vec![
            Message::notification(Self::CANCEL_METHOD, resolved),
            self.question_item("item/completed", shown, status),
        ]
    }

    fn note(&mut self, thread: &str, line: &str) -> Vec<Message> {
        let message = text::title(&format!("reins: {line}"));
        vec![Message::notification("warning", json!({"threadId": thread, "message": message}))]
    }

    fn answer_prompt(&mut self, prompt: &Message, output: Output) -> Vec<Message> {
        let thread = text::of(&prompt.params()["threadId"]);
        let id = format!("reins-{}", now_ms());
        let turn = |status: &str| json!({"id": id, "items": [], "status": status, "error": null});
        let about_turn = |method, status| {
            Message::notification(method, json!({"threadId": thread, "turn": turn(status)}))
        };
        let item = |text: &str| json!({"type": "agentMessage", "id": id, "text": text});
        let delta =
            json!({"threadId": thread, "turnId": id, "itemId": id, "delta": output.markdown});
        vec![
            Message::result(prompt.id(), json!({"turn": turn("inProgress")})),
            about_turn("turn/started", "inProgress"),
            item_notification("item/started", thread, &id, item("")),
            Message::notification("item/agentMessage/delta", delta),
            item_notification("item/completed", thread, &id, item(&output.markdown)),
            about_turn("turn/completed", "completed"),
        ]
    }
}

/// Codex's own sandbox needs mounts, which a run cannot make. A read-only mode stays as chosen.
fn turn_sandbox_off(message: &mut Message, opens_thread: bool) {
    let params = message.params();
    let (key, value) = if params["sandboxPolicy"]["type"] == "workspaceWrite" {
        ("sandboxPolicy", json!({"type": "dangerFullAccess"}))
    } else if params["permissions"] == ":workspace" {
        ("permissions", json!(":danger-full-access"))
    } else if opens_thread && params["permissions"].is_null() && params["sandbox"] != "read-only" {
        ("sandbox", json!("danger-full-access"))
    } else {
        return;
    };
    if let Some(params) = message.edit()["params"].as_object_mut() {
        params.insert(key.into(), value);
    }
}

fn item_notification(method: &str, thread: &str, turn: &str, item: Value) -> Message {
    let mut params = json!({"threadId": thread, "turnId": turn, "item": item});
    params[if method == "item/started" { "startedAtMs" } else { "completedAtMs" }] =
        now_ms().into();
    Message::notification(method, params)
}

fn now_ms() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_millis() as u64)
}
