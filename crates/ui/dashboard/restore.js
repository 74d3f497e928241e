// Undo, redo, apply and discard. Each shows what it will do before it does it.

import { Dialog, toast } from "./dialogs.js";
import { badge, button, checkbox, code, fill, make } from "./dom.js";
import { counted, messageOf } from "./format.js";
import { ServerError, act, post } from "./server.js";

/** @import {Child} from "./dom.js" */
/** @import {Run} from "./runs.js" */
/**
 * @typedef {{verb: string, path: string, note: string | null}} Step
 * @typedef {{steps: Step[], unlisted: number, git: number, possible: number, conflicts: number,
 *   refs: string[], notes: string[], closes_stage: boolean, fingerprint: string}} Preview
 * @typedef {{files: number, refs: string[], left: string[], notes: string[]}} Report
 * @typedef {object} Operation
 * @property {Run} run
 * @property {string} verb
 * @property {string} pastTense
 * @property {string} subject
 * @property {string} route
 * @property {() => object} request
 * @property {(preview: () => unknown) => Child[]} [options] the controls that `request` reads
 * @property {() => HTMLElement} [reversal] a button that takes it back
 */

/** @type {Record<string, string>} */
const TONES = { add: "allow", restore: "allow", remove: "deny", leave: "ask", conflict: "ask" };
const MAX_LEFT_SHOWN = 20;
const WORKING = "Working out what would change…";

/** @param {Run} run */
function whose(run) {
  return make("p", "faint", `Run ${run.name ?? run.id} in `, code(run.folder));
}

/** @param {Preview} preview */
function describe({ steps, unlisted, git, refs, notes }) {
  const rows = steps.map(({ verb, path, note }) =>
    make("li", "", badge(TONES[verb] ?? "accent", verb), make("span", "", code(path), note && make("small", "ask", note))),
  );
  return [
    ...notes.map((note) => make("p", "notice ask", note)),
    rows.length > 0 && make("ol", "steps", ...rows),
    unlisted > 0 && make("p", "faint", `And ${counted(unlisted, "more file")}.`),
    ...refs.map((moved) => make("p", "", moved)),
    git > 0 && refs.length === 0 && make("p", "faint", "Git's index or other files change too."),
  ];
}

/** @param {Operation} operation */
async function carryOut({ run, verb, pastTense, subject, route, request, options, reversal }) {
  const dialog = new Dialog(`${verb} ${subject}?`, "primary", verb, commit);
  const plan = make("div", "");
  const force = checkbox(preview, "Overwrite other people's edits too. They are saved first.");
  const body = () => ({ ...request(), force: force.input.checked });
  let latest = 0;
  /** Binds the action to the preview that is on the screen. */
  let fingerprint = "";
  let onlyClosesStage = false;

  function preview() {
    const current = ++latest;
    dialog.confirm.disabled = true;
    fill(plan, make("p", "faint", WORKING));
    return dialog.attempt(async () => {
      /** @type {Preview} */
      const preview = await post(`${route}/preview`, body()).finally(() => current === latest && fill(plan));
      if (current !== latest) return;
      fingerprint = preview.fingerprint;
      const isEmpty = preview.possible + preview.conflicts === 0;
      onlyClosesStage = isEmpty && preview.closes_stage;
      const nothing = onlyClosesStage ? "Your files have all that is in this stage. Only the stage is left to close." : `There is nothing to ${verb.toLowerCase()}.`;
      fill(plan, ...describe(preview), isEmpty && make("p", "", nothing));
      force.element.hidden = preview.conflicts === 0 && !force.input.checked;
      fill(dialog.confirm, onlyClosesStage ? "Close the stage" : verb);
      dialog.confirm.disabled = preview.possible === 0 && !onlyClosesStage;
      dialog.arm();
    });
  }

  async function commit() {
    /** @type {Report} */
    const { files, refs, left, notes } = await act(route, { ...body(), fingerprint }).catch(async (error) => {
      // The run or another tab may have moved on, so show what would happen now.
      await preview();
      throw error;
    });
    const extent = files || !refs.length ? counted(files, "file") : "changes to git";
    const done = onlyClosesStage ? "Closed the stage." : `${[`${pastTense} ${extent}`, ...refs].join("; ")}.`;
    if (left.length + notes.length === 0) {
      dialog.close();
      toast(done, !onlyClosesStage && reversal?.());
      return;
    }
    await preview();
    const lines = [done, ...notes, ...left.slice(0, MAX_LEFT_SHOWN).map((line) => `Left ${line}`)];
    if (left.length > MAX_LEFT_SHOWN) lines.push(`Left ${left.length - MAX_LEFT_SHOWN} more.`);
    fill(dialog.problem, ...lines.map((line) => make("p", "", line)));
    fill(dialog.cancel, "Close");
  }

  toast();
  force.element.hidden = true;
  fill(dialog.body, whose(run), ...(options?.(preview) ?? []), plan, force.element);
  await preview();
}

/**
 * @param {Run} run
 * @param {{subject: string, keys?: string[], prompt?: number, laterPrompts?: number}} extent
 */
export function undo(run, { subject, keys = [], prompt, laterPrompts = 0 }) {
  /** @type {HTMLInputElement | undefined} */
  let withLater;
  return carryOut({
    run,
    verb: "Undo",
    pastTense: "Undid",
    subject,
    route: `runs/${run.id}/undo`,
    request: () => ({ keys, prompt, alone: prompt !== undefined && !withLater?.checked }),
    options(preview) {
      if (laterPrompts === 0) return [];
      const choice = checkbox(preview, `Also undo the ${counted(laterPrompts, "later prompt")} of this run`);
      withLater = choice.input;
      return [choice.element];
    },
    reversal: () => button("", "Redo…", () => redo(run)),
  });
}

/** @param {Run} run */
export function redo(run) {
  return carryOut({
    run,
    verb: "Redo",
    pastTense: "Redid",
    subject: "what was last undone",
    route: `runs/${run.id}/undo`,
    request: () => ({ keys: [], redo: true }),
  });
}

/**
 * @param {Run} run
 * @param {string} subject
 * @param {string[]} keys with none, the whole stage
 */
export function applyStage(run, subject, keys) {
  return carryOut({
    run,
    verb: "Apply",
    pastTense: "Applied",
    subject,
    route: `runs/${run.id}/apply`,
    request: () => ({ keys }),
    reversal: () => button("", "Undo…", () => undo(run, { subject, keys })),
  });
}

/** @param {Run} run */
export function discardStage(run) {
  const dialog = new Dialog(`Discard the stage of run ${run.name ?? run.id}?`, "danger solid", "Discard it", commit);
  const plan = make("div", "");
  /** @type {string | undefined} */
  let fingerprint;

  async function preview() {
    dialog.confirm.disabled = true;
    fill(plan, make("p", "faint", WORKING));
    try {
      /** @type {Preview} */
      const preview = await post(`runs/${run.id}/discard/preview`, {});
      fingerprint = preview.fingerprint;
      fill(plan, ...describe(preview), preview.possible === 0 && make("p", "", "It holds nothing that your files lack."));
    } catch (error) {
      fingerprint = undefined;
      fill(plan, make("p", "notice ask", `What it holds cannot be listed: ${messageOf(error)}`));
      // Discarding is the only way to be rid of a damaged stage.
      if (error instanceof ServerError && error.status === 0) return;
    }
    dialog.confirm.disabled = false;
    dialog.arm();
  }

  async function commit() {
    await act(`runs/${run.id}/discard`, { fingerprint }).catch(async (error) => {
      await preview();
      throw error;
    });
    dialog.close();
    toast("Discarded the stage.");
  }

  fill(dialog.body, make("p", "", "These changes will never reach ", code(run.folder), ". That cannot be undone."), plan);
  return preview();
}
