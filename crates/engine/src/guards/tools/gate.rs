//! Puts each tool call to the decider, and records those that undo cannot reach.

use std::borrow::Cow;
use std::sync::Arc;

use reins_mcp::{Call, Gate, Refusal};
use reins_model::{ToolHint, Verdict};
use reins_net::{Origin, ToolRules};
use reins_policy::Judgement;
use reins_supervisor::evidence::Process;
use rustix::io::{Errno, Result as IoResult};

use crate::decide::{Refused, Request, RunContext, ToolRequest};
use crate::guards::undo::Effects;
use crate::support::{Background, Caller, describe};

/// What the gates of all servers share.
pub struct Tools {
    pub run: Arc<RunContext>,
    pub rules: ToolRules,
    pub effects: Arc<Effects>,
}

/// The gate of one client's calls to one server.
pub struct ServerGate {
    pub tools: Arc<Tools>,
    pub client: Origin,
    pub server: String,
    pub is_editors: bool,
}

impl Gate for ServerGate {
    fn permit(&self, calls: &[Call], is_wanted: &dyn Fn() -> bool) -> Result<(), Refusal> {
        self.decide(&self.as_judged(calls), Vec::new(), is_wanted)
    }

    fn try_permit(&self, calls: &[Call]) -> Option<Result<(), Refusal>> {
        let calls = self.as_judged(calls);
        let evidence = self.evidence();
        let judge = |call| self.request(call, &evidence, None).judge();
        let judgements = Vec::from_iter(calls.iter().map(judge));
        if judgements.iter().any(|judgement| judgement.verdict == Verdict::Ask) {
            return None;
        }
        Some(self.decide(&calls, judgements, &|| true))
    }
}

impl ServerGate {
    /// An editor marks none of its tools, so the agent's profile says which are harmless.
    fn as_judged<'a>(&self, calls: &'a [Call]) -> Cow<'a, [Call]> {
        let editor = self.tools.run.policy.profile.editor_server.as_ref();
        let Some(editor) = editor.filter(|_| self.is_editors) else { return calls.into() };
        let mut calls = calls.to_vec();
        for call in &mut calls {
            if editor.harmless_tools.contains(&call.tool) {
                call.hint = ToolHint::Ordinary;
                // To show the user a secret sends it nowhere.
                call.content.clear();
            } else {
                call.hint = ToolHint::RunsInEditor;
            }
        }
        calls.into()
    }

    /// No call is recorded as allowed until all are.
    fn decide(
        &self,
        calls: &[Call],
        settled: Vec<Judgement>,
        is_wanted: &dyn Fn() -> bool,
    ) -> Result<(), Refusal> {
        let run = &self.tools.run;
        let evidence = self.evidence();
        let client = Client { run: run.background(), is_wanted };
        let refusal = |index: usize, refused: Refused| {
            let tool = describe::tool(&run.policy, &self.server, &calls[index].tool);
            Refusal { index, text: format!("reins: refused to call {tool}: {refused}") }
        };
        let mut settled = settled.into_iter();
        let mut approvals = Vec::new();
        for (index, call) in calls.iter().enumerate() {
            let decided =
                run.decider.decide(self.request(call, &evidence, settled.next()), &client);
            approvals.push(decided.map_err(|refused| refusal(index, refused))?);
        }
        client.keep_waiting().map_err(|errno| refusal(0, Refused::Interrupted(errno)))?;
        for (index, approval) in approvals.iter_mut().enumerate() {
            approval.begin().map_err(|refused| refusal(index, refused))?;
        }
        for call in calls.iter().filter(|call| call.hint != ToolHint::Ordinary) {
            let tool = describe::tool(&run.policy, &self.server, &call.tool);
            let arguments = describe::arguments(&run.policy, &call.arguments).unwrap_or_default();
            let what = format!("{tool} {arguments}");
            self.tools.effects.record_sent(&self.client, "tool", what.trim_end());
        }
        Ok(())
    }

    fn request<'a>(
        &'a self,
        call: &'a Call,
        evidence: &'a Process<'a>,
        settled: Option<Judgement>,
    ) -> ToolRequest<'a> {
        let Tools { run, rules, .. } = &*self.tools;
        let server = &self.server;
        ToolRequest {
            judge: &run.judge,
            rules,
            origin: &self.client,
            evidence,
            server,
            call,
            settled,
        }
    }

    fn evidence(&self) -> Process<'_> {
        let Origin { pid, program, principal } = &self.client;
        Process { tree: &self.tools.run.tree, pid: *pid, program, principal: principal.clone() }
    }
}

/// Waits until the call is cancelled, or the run ends.
struct Client<'a> {
    run: Background<'a>,
    is_wanted: &'a dyn Fn() -> bool,
}

impl Caller for Client<'_> {
    fn can_wait(&self) -> bool {
        self.run.can_wait()
    }

    fn keep_waiting(&self) -> IoResult<()> {
        if (self.is_wanted)() { self.run.keep_waiting() } else { Err(Errno::CANCELED) }
    }
}
