//! What the router must know of a protocol. The router itself knows only JSON-RPC.

use std::path::PathBuf;

use reins_jsonrpc::Message;
use reins_model::Response;
use serde_json::{Map, Value};

use crate::launch::Workspace;
use crate::output::{DiffForm, Output};
use crate::questions::Shown;
use crate::run::ToolCall;

/// What a message from the editor does.
pub enum Intent {
    /// It is part of the handshake or the login, which each later agent must be sent too.
    Prepare,
    /// It logs out, so later agents are not sent the earlier requests of these methods.
    Revoke(&'static [&'static str]),
    /// It opens a session, or one again.
    Open(Workspace),
    /// It opens a session whose folder only the agent knows, and will give for this request.
    OpenAfter(&'static str, Value),
    /// It starts a turn. Its content blocks are at this key of its parameters.
    Prompt(&'static str),
    /// It sets the agent to work in another way, which gets a checkpoint with this label.
    Work(String),
    Cancel,
    Close,
    Other,
}

/// What a request or notification from the agent may do.
pub enum Access {
    Pass,
    /// It would have the editor act for the agent.
    Refuse,
    /// It calls one of the editor's tools, which the run must allow first.
    Judge(ToolCall),
    /// reins answers it with this result, and the editor never sees it.
    Answer(Value),
}

/// How a question that the editor showed has ended.
#[derive(Clone, Copy, PartialEq)]
pub enum Ending {
    Allowed,
    Denied,
    /// The editor has not answered, and no longer should.
    Withdrawn,
}

/// Each `session` here is the id that the editor knows.
pub trait Protocol {
    /// The parameter that names a session.
    const SESSION_KEY: &str;
    /// Where the response that opens a session names it, as a JSON pointer.
    const OPENED_SESSION: &str;
    /// The notification whose `requestId` names an earlier request of its sender.
    const CANCEL_METHOD: &str;
    const DIFF_FORM: DiffForm;

    /// May edit the message. An error is sent back to the editor.
    fn intent(&mut self, message: &mut Message) -> Result<Intent, String>;

    /// The folder in the response to the request of [`Intent::OpenAfter`].
    fn folder_in(&self, response: &Message) -> Option<PathBuf>;

    /// Puts placeholders into a request that opens a session.
    fn mask(&self, request: &mut Message, masked_servers: &Map<String, Value>);

    /// Where a login request has a key for the agent's own model hosts, as a JSON pointer.
    fn api_key_in(&self, request: &Message) -> Option<&'static str>;

    /// May edit the message.
    fn access(&mut self, message: &mut Message) -> Access;

    /// Sees each response from the agent, and may edit it.
    fn inspect_response(&mut self, response: &mut Message);

    /// Whether the editor has opened this session for itself, as to have a title written.
    fn is_side_session(&self, session: &str) -> bool;

    /// What the editor is told once a session has opened.
    fn announce(&mut self, session: &str) -> Vec<Message>;

    /// The request that turns the agent's own prompts off in a session that has just opened, and
    /// what the editor is told if that succeeds.
    fn turn_prompts_off(&self, session: &str, opened: &Message) -> Option<(Message, Message)>;

    /// Whether the editor can show a question in this session now.
    fn can_ask(&self, session: &str) -> bool;

    /// The last of these is a request whose id is the question's key.
    fn ask(&self, shown: &Shown) -> Vec<Message>;

    fn answer_in(&self, shown: &Shown, response: &Message) -> Response;

    fn end_question(&self, shown: &Shown, ending: Ending) -> Vec<Message>;

    /// Shows a line in a conversation.
    fn note(&mut self, session: &str, line: &str) -> Vec<Message>;

    /// The whole turn for a prompt that reins has answered itself.
    fn answer_prompt(&mut self, prompt: &Message, output: Output) -> Vec<Message>;
}
