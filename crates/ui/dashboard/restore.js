// Undo, redo, apply and discard. Each shows what it will do before it does it.

import { Dialog, toast } from "./dialogs.js";
import { badge, button, checkbox, code, fill, make } from "./dom.js";
import { counted } from "./format.js";
import { post } from "./server.js";

/** @import {Child} from "./dom.js" */
/** @import {Run} from "./runs.js" */
/**
 * @typedef {{verb: string, path: string, note: string | null}} Step
 * @typedef {{steps: Step[], unlisted: number, git: number, possible: number, conflicts: number}} Preview
 * @typedef {{restored: number, left: string[], notes: string[]}} Report
 * @typedef {object} Operation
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

/** @param {Preview} preview */
function describe({ steps, unlisted, git }) {
  const rows = steps.map(({ verb, path, note }) =>
    make("li", "", badge(TONES[verb] ?? "accent", verb), make("span", "", code(path), note && make("small", "ask", note))),
  );
  return [
    rows.length > 0 && make("ol", "steps", ...rows),
    unlisted > 0 && make("p", "faint", `And ${counted(unlisted, "more file")}.`),
    git > 0 && make("p", "faint", `Git's index, branches or commits change too (${counted(git, "file")}).`),
  ];
}

/** @param {Operation} operation */
async function carryOut({ verb, pastTense, subject, route, request, options, reversal }) {
  const dialog = new Dialog(`${verb} ${subject}?`, "primary", verb, commit);
  const plan = make("div", "", make("p", "faint", "Working out what would change…"));
  const force = checkbox(preview, "Overwrite other people's edits too. They are saved first.");
  const body = () => ({ ...request(), force: force.input.checked });
  let latest = 0;

  function preview() {
    const current = ++latest;
    dialog.confirm.disabled = true;
    return dialog.attempt(async () => {
      /** @type {Preview} */
      const preview = await post(`${route}/preview`, body());
      if (current !== latest) return;
      const isEmpty = preview.possible + preview.conflicts === 0;
      fill(plan, ...describe(preview), isEmpty && make("p", "", `There is nothing to ${verb.toLowerCase()}.`));
      force.element.hidden = preview.conflicts === 0 && !force.input.checked;
      dialog.confirm.disabled = preview.possible === 0;
    });
  }

  async function commit() {
    /** @type {Report} */
    const { restored, left, notes } = await post(route, body());
    const done = `${pastTense} ${counted(restored, "change")}.`;
    if (left.length + notes.length === 0) {
      dialog.close();
      toast(done, reversal?.());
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
  fill(dialog.body, ...(options?.(preview) ?? []), plan, force.element);
  await preview();
}

/**
 * @param {Run} run
 * @param {{subject: string, keys?: string[], prompt?: number, laterPrompts?: number}} extent
 */
export function undo(run, { subject, keys = [], prompt, laterPrompts = 0 }) {
  /** @type {HTMLInputElement | undefined} */
  let onlyItsFiles;
  return carryOut({
    verb: "Undo",
    pastTense: "Undid",
    subject,
    route: `runs/${run.id}/undo`,
    request: () => ({ keys, prompt, only_its_files: onlyItsFiles?.checked }),
    options(preview) {
      if (laterPrompts === 0) return [];
      const choice = checkbox(preview, "Only the files that this prompt changed");
      onlyItsFiles = choice.input;
      return [make("p", "", `This also undoes what ${counted(laterPrompts, "later prompt")} did to the files below.`), choice.element];
    },
    reversal: () => button("", "Redo…", () => redo(run)),
  });
}

/** @param {Run} run */
export function redo(run) {
  return carryOut({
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
  const dialog = new Dialog("Discard the stage?", "danger solid", "Discard it", async () => {
    await post(`runs/${run.id}/discard`);
    dialog.close();
    toast("Discarded the stage.");
  });
  fill(dialog.body, make("p", "", "All that this run staged for ", code(run.folder), " is deleted. That cannot be undone."));
}
