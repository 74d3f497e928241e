// The extension for pi.

import { callHook } from "./hook.mjs";

/** @typedef {{ prompt?: string, content?: object[] }} PiEvent */

/** @param {{ on(name: string, handler: (event: PiEvent) => Promise<object | undefined>): void }} pi */
export default function reins(pi) {
  pi.on("before_agent_start", async ({ prompt }) => {
    const note = await callHook("prompt", { prompt });
    return note ? { message: { customType: "reins", content: note, display: true } } : undefined;
  });

  pi.on("tool_result", async ({ content = [] }) => {
    const note = await callHook("tool", { content });
    return note ? { content: [...content, { type: "text", text: note }] } : undefined;
  });
}
