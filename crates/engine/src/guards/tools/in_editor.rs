//! The tools that an agent calls through its editor's own streams. The relay asks about each call.

use std::sync::Arc;

use reins_mcp::{Call, Gate};
use reins_model::{Principal, Role, ToolHint};
use reins_net::Origin;
use serde_json::{Value, json};

use super::gate::{ServerGate, Tools};

pub struct EditorTools(pub Arc<Tools>);

impl EditorTools {
    /// An error is what the model is to be told.
    pub fn permit(
        &self,
        server: String,
        tool: &str,
        arguments: &Value,
        is_wanted: &dyn Fn() -> bool,
    ) -> Result<(), String> {
        let run = &self.0.run;
        let client = Origin {
            pid: run.tree.command,
            program: run.policy.profile.program().into(),
            principal: Arc::new(Principal::of(Role::Agent)),
        };
        let call =
            Call::new(&json!({"name": tool, "arguments": arguments}), ToolHint::RunsInEditor);
        let gate = ServerGate { tools: self.0.clone(), client, server, is_editors: true };
        gate.permit(&[call], is_wanted).map_err(|refusal| refusal.text)
    }
}
