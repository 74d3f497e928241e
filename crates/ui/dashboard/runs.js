// The list of runs.

import { addressOf, currentAddress } from "./address.js";
import { KeyedList, Pager, badge, fill, link, make, redraw, searchBox } from "./dom.js";
import { lastName, moment } from "./format.js";
import { Loader, get } from "./server.js";

/** @import {Page} from "./dom.js" */
/**
 * @typedef {object} Run
 * @property {string} id
 * @property {string} [name]
 * @property {"live" | "finished" | "killed"} state
 * @property {number} [status]
 * @property {string} command
 * @property {string} started
 * @property {string} folder
 * @property {boolean} is_suspended
 * @property {boolean} is_staged
 * @property {number} waiting
 * @property {string | null} first_prompt
 * @property {string | null} activity
 * @property {Record<string, number>} ports
 * @property {boolean} was_staged
 * @property {Outcome} outcome
 */
/**
 * @typedef {object} Outcome
 * @property {{kind: "applied" | "discarded" | "resumed" | "unknown", by?: string} | null} stage
 * @property {boolean} has_applied
 * @property {"part" | "all" | null} taken_back
 * @property {boolean} is_collected
 */

/** @param {Run} run */
function stateBadge(run) {
  if (run.is_suspended) return badge("ask", "suspended");
  if (run.waiting) return badge("ask solid", `${run.waiting} waiting`);
  if (run.state === "live") return badge("allow live", "live");
  if (run.state === "killed") return badge("deny", "killed");
  return run.status ? badge("deny", `exit ${run.status}`) : undefined;
}

/** @param {Run} run */
function stageWords({ is_staged, outcome: { stage, has_applied } }) {
  if (is_staged) return "staged";
  if (stage?.kind === "unknown") return "no longer staged";
  return stage?.kind === "discarded" && has_applied ? "rest discarded" : stage?.kind;
}

/**
 * How a run stands, and what became of its work.
 * @param {Run} run
 */
export function stateBadges(run) {
  const stage = stageWords(run);
  const { taken_back } = run.outcome;
  const badges = [stateBadge(run), stage && badge("accent", stage), taken_back && badge("ask", taken_back === "all" ? "undone" : "partly undone")];
  return badges.some(Boolean) ? badges : [badge("", "done")];
}

/** @param {Run} run */
function runRow(run) {
  const element = link("run", addressOf(run.id));
  /** @param {Run} run */
  const update = (run) =>
    redraw(element, run, () => {
      const title = run.first_prompt ?? run.command;
      const hasNews = run.activity !== title && run.activity !== `$ ${title}`;
      return [
        make("span", "run-top", make("b", "", run.name ?? lastName(run.folder)), ...stateBadges(run)),
        make(run.first_prompt ? "span" : "code", "", title),
        hasNews && run.activity && make("code", "activity", run.activity),
        make("small", "faint", [run.name && lastName(run.folder), moment(run.started), run.id.slice(0, 6)].filter(Boolean).join(" · ")),
      ];
    });
  return { element, update };
}

export class RunList {
  rows = new KeyedList(make("div", "run-list"), (/** @type {Run} */ run) => run.id, runRow);
  note = make("p", "empty");

  /**
   * @param {HTMLElement} parent
   * @param {(first: Run | undefined) => void} onLoad
   */
  constructor(parent, onLoad) {
    /** @type {Pager} */
    const pager = new Pager("Runs", () => this.loader.now());
    const search = searchBox("Search runs", "", () => {
      pager.offset = 0;
      this.loader.now();
    });
    /** @type {Loader<Page<Run>>} */
    this.loader = new Loader(
      () => get("runs", { search: search.value, offset: pager.offset }),
      (page) => {
        this.rows.update(page.items);
        pager.update(page);
        fill(this.note, page.total === 0 && (search.value ? "No run matches." : "Nothing has run yet."));
        this.markCurrent();
        onLoad(page.items[0]);
      },
    );
    fill(parent, search, this.loader.problem, this.rows.element, this.note, pager.element);
  }

  markCurrent() {
    for (const [id, { element }] of this.rows.rows) element.ariaCurrent = id === currentAddress().run ? "page" : null;
  }
}
