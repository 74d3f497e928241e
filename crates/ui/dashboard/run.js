// One run: its heading, the state of its log, and the view that the address names.

import { addressOf } from "./address.js";
import { confirmEnd } from "./dialogs.js";
import { badge, button, code, fill, link, make, redraw, shortened } from "./dom.js";
import { counted, lastName, messageOf, moment } from "./format.js";
import { applyStage, discardStage, redo, undo } from "./restore.js";
import { stateBadges } from "./runs.js";
import { Loader, act, get } from "./server.js";
import { filesView } from "./views/files.js";
import { hostsView } from "./views/hosts.js";
import { processesView } from "./views/processes.js";
import { storyView } from "./views/story.js";
import { timelineView } from "./views/timeline.js";

/** @import {Run} from "./runs.js" */
/** @import {Topic} from "./server.js" */
/**
 * @typedef {Run & {is_collected: boolean, can_redo: boolean}} RunDetails
 * @typedef {{intact: boolean | undefined, finished: boolean, detail: string}} LogState
 * @typedef {{is_complete: boolean, records: number, unreadable: number, totals: number[],
 *   bars: number[][], bar_milliseconds: number}} Totals
 * @typedef {{element: HTMLElement, topics: Topic[], refresh: () => unknown}} View
 * @typedef {(run: RunDetails, filters: Record<string, string>) => View} ViewMaker
 */

/** @type {Map<string, {label: string, create: ViewMaker}>} */
const TABS = new Map([
  ["story", { label: "Story", create: storyView }],
  ["files", { label: "Files", create: filesView }],
  ["timeline", { label: "Timeline", create: timelineView }],
  ["processes", { label: "Processes", create: processesView }],
  ["hosts", { label: "Hosts", create: hostsView }],
]);
/** In the order of the server's counts. */
const VERDICTS = [
  { tone: "allow", label: "allowed", filter: "allow" },
  { tone: "ask", label: "approved", filter: "approved" },
  { tone: "deny", label: "refused", filter: "refused" },
];

export class RunPage {
  heading = make("header", "run-heading");
  logBadge = make("span", "log-state");
  logNotice = make("p", "notice deny");
  summary = make("div", "summary");
  tabs = make("div", "tabs");
  body = make("div", "view");
  /** @type {RunDetails | undefined} */
  run;
  /** @type {View | undefined} */
  view;
  /** Makes the view that the address names, once the run is known. */
  createView = () => {};
  isClosed = false;

  /** @param {string} id */
  constructor(id) {
    this.id = id;
    this.details = new Loader(
      () => get(`runs/${id}`),
      (/** @type {RunDetails} */ run) => this.showDetails(run),
    );
    this.log = new Loader(
      () => get(`runs/${id}/verify`).catch((error) => ({ intact: undefined, finished: false, detail: messageOf(error) })),
      (/** @type {LogState} */ state) => this.showLogState(state),
    );
    this.totals = new Loader(
      () => get(`runs/${id}/totals`),
      (/** @type {Totals} */ totals) => this.showTotals(totals),
    );
    const back = link("back", "#", "‹ All runs");
    this.element = make("div", "", back, this.details.problem, this.heading, this.summary, this.logNotice, this.tabs, this.body);
    this.details.soon();
  }

  /**
   * @param {string} tab
   * @param {Record<string, string>} filters
   */
  show(tab, filters) {
    const current = TABS.has(tab) ? tab : "story";
    redraw(this.tabs, current, () =>
      [...TABS].map(([name, { label }]) => Object.assign(link("", addressOf(this.id, name), label), { ariaCurrent: name === current ? "page" : null })),
    );
    this.createView = () => {
      this.view = this.run && TABS.get(current)?.create(this.run, filters);
      fill(this.body, this.view?.element);
      this.view?.refresh();
    };
    this.createView();
  }

  /** @param {Topic} topic */
  refresh(topic) {
    if (topic === "runs" || topic === "changes") this.details.soon();
    if (topic === "log") {
      this.log.soon();
      this.totals.soon();
    } else if (this.view?.topics.includes(topic)) {
      this.view.refresh();
    }
  }

  close() {
    this.isClosed = true;
    this.view = undefined;
  }

  /** @param {RunDetails} run */
  showDetails(run) {
    if (this.isClosed) return;
    const old = this.run;
    this.run = run;
    if (old?.is_staged !== run.is_staged || old.is_collected !== run.is_collected) this.createView();
    // A run that is killed leaves no mark in its log.
    if (old?.state !== run.state) this.refresh("log");
    redraw(this.heading, { ...run, activity: null }, () => [
      make("h2", "", make("span", "", run.name ?? lastName(run.folder)), ...stateBadges(run), this.logBadge),
      make("div", "actions", ...actionsOf(run)),
      shortened(make("p", "", code(run.command))),
      make("p", "faint", `${run.folder} · ${moment(run.started)} · ${run.id}`),
      ...Object.entries(run.ports).map(([asked, real]) => make("p", "", `Its port ${asked} is `, code(`localhost:${real}`))),
      run.outcome.stage?.by && make("p", "", "Its stage went on in ", link("", addressOf(run.outcome.stage.by), `run ${run.outcome.stage.by}`), "."),
    ]);
  }

  /** @param {LogState} state */
  showLogState({ intact, finished, detail }) {
    const isCutShort = intact && !finished && this.run?.state === "killed";
    if (intact === undefined) fill(this.logBadge, badge("ask", "log not checked"));
    else if (!intact) fill(this.logBadge, badge("deny solid", "log altered"));
    else if (isCutShort) fill(this.logBadge, badge("ask", "log unfinished"));
    else fill(this.logBadge, badge("", "log verifies"));
    this.logBadge.title = detail;
    fill(this.logNotice, intact === false && `The log was altered: ${detail}. What is shown here may not be what happened.`);
  }

  /** @param {Totals} totals */
  showTotals(totals) {
    if (this.isClosed) return;
    if (!totals.is_complete) this.totals.soon();
    redraw(this.summary, totals, () => [chart(totals), legend(this.id, totals)]);
    // The server has now read as far as the views need.
    if (this.view?.topics.includes("log")) this.view.refresh();
  }
}

/** @param {RunDetails} run */
function actionsOf(run) {
  const isLive = run.state === "live";
  const { stage, has_applied, taken_back } = run.outcome;
  const hasReachedFiles = !run.is_staged && (!stage || has_applied);
  return [
    run.is_staged && button("primary", "Apply…", () => applyStage(run, "the whole stage", [])),
    run.is_staged && !isLive && button("danger", "Discard…", () => discardStage(run)),
    run.can_redo && button("", "Redo…", () => redo(run)),
    hasReachedFiles && !run.is_collected && taken_back !== "all" && button("", "Undo the run…", () => undo(run, { subject: "the whole run" })),
    isLive && button("quiet danger", "End the run…", () => confirmEnd(run.name ?? run.id, run.folder, () => act(`runs/${run.id}/stop`))),
  ];
}

/** @param {Totals} totals */
function chart({ bars, bar_milliseconds }) {
  const tallest = Math.max(1, ...bars.map(([allowed, approved, refused]) => allowed + approved + refused));
  const columns = bars.map((counts) => {
    const pieces = counts.map((count, index) => {
      const piece = make("div", VERDICTS[index].tone);
      piece.style.height = count ? `max(3px, ${(100 * count) / tallest}%)` : "0";
      return piece;
    });
    return make("div", "bar", ...pieces);
  });
  const label = `Activity over time, at ${bar_milliseconds / 1000} s a bar`;
  return Object.assign(make("div", "chart", ...columns), { role: "img", ariaLabel: label, title: label });
}

/**
 * @param {string} id
 * @param {Totals} totals
 */
function legend(id, { totals, records, unreadable, is_complete }) {
  const counts = VERDICTS.map(({ tone, label, filter }, index) => {
    const address = addressOf(id, "timeline", { verdict: filter });
    return totals[index] > 0 && link(tone, address, `${totals[index].toLocaleString()} ${label}`);
  });
  return make(
    "div",
    "legend",
    ...counts,
    make("span", "faint", `${counted(records, "record")}${is_complete ? "" : " so far"}`),
    unreadable > 0 && make("span", "deny", counted(unreadable, "unreadable line")),
  );
}
