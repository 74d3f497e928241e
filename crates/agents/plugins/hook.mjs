// Runs `reins hook` for the plugins. Nothing here may fail the agent's turn.

import { execFile } from "node:child_process";

const TIMEOUT_MILLISECONDS = 5000;

/**
 * Returns what reins has to tell the model, or "" if there is nothing.
 * @param {"prompt" | "tool" | "fetch"} event
 * @param {object} input
 * @returns {Promise<string>}
 */
export function callHook(event, input) {
  const program = process.env.REINS_PROGRAM ?? "reins";
  return new Promise((resolve) => {
    const child = execFile(program, ["hook", event], { timeout: TIMEOUT_MILLISECONDS }, (_, output) => {
      try {
        resolve(JSON.parse(output).additionalContext);
      } catch {
        resolve("");
      }
    });
    child.stdin?.on("error", () => resolve(""));
    child.stdin?.end(JSON.stringify(input));
  });
}
