// The plugin for opencode.

import { callHook } from "./hook.mjs";

/**
 * @typedef {{ output?: string, error?: string }} ToolState
 * @typedef {{ id?: string, type: string, text?: string, synthetic?: boolean, state?: ToolState }} Part
 */

/**
 * What reins said, by the id of the part that it follows. opencode rebuilds the history for each request.
 * @type {Map<string | undefined, string>}
 */
const notes = new Map();

/**
 * @param {Part} part
 * @param {string} note
 */
function append(part, note) {
  if (part.state?.error !== undefined) {
    part.state.error += `\n\n${note}`;
  } else if (part.state?.output !== undefined) {
    part.state.output += `\n\n${note}`;
  } else {
    part.text += `\n\n${note}`;
  }
}

/** @param {{ client: { session: { get(request: object): Promise<{ data?: { parentID?: string } }> } } }} context */
export const Reins = async ({ client }) => ({
  /**
   * @param {{ sessionID: string }} input
   * @param {{ parts: Part[] }} message
   */
  "chat.message": async ({ sessionID }, { parts }) => {
    const session = await client.session.get({ path: { id: sessionID } }).catch(() => undefined);
    // A subagent's task is no prompt of the person's.
    if (session?.data?.parentID) {
      return;
    }
    const typed = parts.filter((part) => part.type === "text" && !part.synthetic);
    const prompt = typed.map((part) => part.text).join("\n");
    const note = await callHook("prompt", { prompt, session_id: sessionID });
    if (note) {
      notes.set(typed.at(-1)?.id, note);
    }
  },

  /**
   * @param {{ tool: string }} input
   * @param {{ args: { url?: string } }} call
   */
  "tool.execute.before": async ({ tool }, { args }) => {
    if (tool === "webfetch") {
      await callHook("fetch", { url: args.url });
    }
  },

  /**
   * `tool.execute.after` is skipped for a tool that throws, so messages are added here.
   * @param {object} _
   * @param {{ messages: { parts: Part[] }[] }} request
   */
  "experimental.chat.messages.transform": async (_, { messages }) => {
    const parts = messages.flatMap((message) => message.parts);
    const latest = parts.findLast((part) => part.type === "tool" || part.type === "text");
    const note = latest?.type === "tool" ? await callHook("tool", latest) : "";
    if (note) {
      notes.set(latest?.id, note);
    }
    for (const part of parts) {
      const earlier = notes.get(part.id);
      if (earlier) {
        append(part, earlier);
      }
    }
  },
});
