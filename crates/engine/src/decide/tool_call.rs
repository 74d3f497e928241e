//! The verdict on a call to a tool of an MCP server.

use reins_mcp::Call;
use reins_model::{Action, Evidence, Record, ToolCall, ToolHint, Verdict};
use reins_net::{Origin, ToolRules};
use reins_policy::Judgement;

use super::judge::Judge;
use super::message::{add_reason, reason_for};
use super::request::{Request, record_of};
use crate::support::describe;

impl Judge {
    /// The stricter of the policy's verdict and the request rules'. An `allow` among those lifts
    /// the question about a destructive tool, and no other.
    pub fn judge_tool_call(
        &self,
        server: &str,
        call: &Call,
        rules: &ToolRules,
        evidence: &dyn Evidence,
    ) -> Judgement {
        let ruling = rules.rule_on(server, call);
        let is_allowed = ruling.as_ref().is_some_and(|ruling| ruling.verdict == Verdict::Allow);
        let hint = if is_allowed { ToolHint::Ordinary } else { call.hint };
        let action =
            Action::Tool(ToolCall { server, tool: &call.tool, hint, content: &call.content });
        let mut judgement = self.judge(&action, evidence);
        if let Some(ruling) = &ruling {
            add_reason(&mut judgement, ruling.verdict, reason_for(ruling));
        }
        judgement.recorded = true;
        judgement
    }
}

pub struct ToolRequest<'a> {
    pub judge: &'a Judge,
    pub rules: &'a ToolRules,
    pub origin: &'a Origin,
    pub evidence: &'a dyn Evidence,
    pub server: &'a str,
    pub call: &'a Call,
    /// Its judgement, if that is known and needs no question.
    pub settled: Option<Judgement>,
}

impl<'a> Request<'a> for ToolRequest<'a> {
    fn judge(&self) -> Judgement {
        let judge =
            || self.judge.judge_tool_call(self.server, self.call, self.rules, self.evidence);
        self.settled.clone().unwrap_or_else(judge)
    }

    fn describe(&self) -> Record<'a> {
        let policy = self.judge.policy();
        Record {
            arguments: describe::arguments(policy, &self.call.arguments),
            ..record_of(self.origin, "tool", describe::tool(policy, self.server, &self.call.tool))
        }
    }

    /// No `tool` rule settles a question about a secret, or one that a request rule raises.
    fn topic(&self, judgement: &Judgement) -> Option<String> {
        let reasons = judgement.reasons.iter().filter(|reason| {
            ["leak", "secret-scan"].contains(&reason.source.as_str())
                || reason.source.contains(".rego")
        });
        let reasons = Vec::from_iter(reasons.map(|reason| reason.text.as_str()));
        let tool = &self.call.tool;
        (!reasons.is_empty())
            .then(|| format!("tool {}/{tool}: {}", self.server, reasons.join("; ")))
    }
}
