// The programs that a run started, each beneath the one that started it.

import { addressOf } from "../address.js";
import { badge, code, link, make } from "../dom.js";
import { counted } from "../format.js";
import { searchableList } from "./list.js";

/** @import {Page} from "../dom.js" */
/** @import {ViewMaker} from "../run.js" */
/** @typedef {{seq: number, pid: number, command: string, role: string | null, by: string | null, is_refused: boolean, depth: number}} Process */

const MAX_INDENT = 10;

/** @type {ViewMaker} */
export function processesView(run, filters) {
  /** @param {Process} process */
  function row({ seq, pid, command, role, by, is_refused, depth }) {
    const address = addressOf(run.id, "timeline", { process: seq });
    const actor = by ?? (role === "command" ? null : role);
    const element = link("line-link", address, make("small", "faint", `${pid}`), code(command), actor && badge("faint", actor), is_refused && badge("deny", "refused"));
    element.style.marginLeft = `${Math.min(depth, MAX_INDENT)}em`;
    return element;
  }

  return searchableList(`runs/${run.id}/processes`, "Processes", filters, (/** @type {Page<Process> & {unlisted: number}} */ page) => [
    ...page.items.map(row),
    page.unlisted > 0 && make("p", "notice", `The timeline has ${counted(page.unlisted, "later program")} for which there is no room here.`),
  ]);
}
