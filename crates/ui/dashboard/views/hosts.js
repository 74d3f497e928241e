// The hosts and sockets that a run tried to reach.

import { addressOf } from "../address.js";
import { badge, code, link, make } from "../dom.js";
import { searchableList } from "./list.js";

/** @import {Page} from "../dom.js" */
/** @import {ViewMaker} from "../run.js" */
/** @typedef {{host: string, reached: number, failed: number, refused: number, error: string | null}} Host */

/** @type {ViewMaker} */
export function hostsView(run, filters) {
  /** @param {Host} host */
  function row({ host, reached, failed, refused, error }) {
    return link(
      "line-link",
      addressOf(run.id, "timeline", { host }),
      code(host),
      reached > 0 && badge("allow", `${reached} reached`),
      refused > 0 && badge("deny", `${refused} refused`),
      failed > 0 && badge("ask", `${failed} failed`),
      error && make("small", "faint", error),
    );
  }

  return searchableList(`runs/${run.id}/hosts`, "Hosts", filters, (/** @type {Page<Host>} */ page) => page.items.map(row));
}
