// The list of runs, the chosen run's heading and chart, and the polling that keeps them current.

import { api, button, make, part, report, show } from "./page.js";
import { showQuestions } from "./questions.js";
import { VIEWS } from "./views.js";

/** @import {Question} from "./questions.js" */
/** @import {Overview, Run} from "./views.js" */

const POLL_MS = 400;
const KINDS = ["allow", "ask", "deny"];
const KIND_LABELS = ["allowed", "approved", "refused"];

/** @type {Run[]} */
let runs = [];
/** @type {{run: Run, view: string, refresh: (overview: Overview) => unknown} | undefined} */
let chosen;
/** @type {Map<string, {intact: boolean, detail: string} | null>} */
const checks = new Map();

/**
 * @param {Run} run
 * @returns {HTMLElement}
 */
function stateBadge(run) {
  const className = run.state === "live" ? "allow" : run.state === "killed" ? "deny" : "";
  return make("span", `badge ${className}`, run.state === "finished" ? `exit ${run.status}` : run.state);
}

/**
 * @param {Run} run
 * @param {string} view
 */
function choose(run, view) {
  const body = make("div", "");
  part("view").replaceChildren(body);
  chosen = { run, view, refresh: VIEWS[view](body, run) };
  show(part("tabs"), [run.id, view], () =>
    Object.keys(VIEWS).map((name) => Object.assign(button("tab", name, () => choose(run, name)), { ariaPressed: `${name === view}` })),
  );
  showRuns();
  return refreshRun();
}

function showRuns() {
  show(part("runs"), [runs, chosen?.run.id], () =>
    runs.map((run) => {
      const item = button("run", "", () => choose(run, chosen?.view ?? "Timeline"));
      const folder = (run.workspace ?? run.directory).split("/").pop();
      const time = new Date(run.started).toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "short" });
      item.append(make("code", "", run.command), stateBadge(run), make("span", "faint", `${folder} · ${time}`));
      item.ariaCurrent = `${run.id === chosen?.run.id}`;
      return item;
    }),
  );
}

/**
 * @param {Overview} overview
 * @returns {HTMLElement[]}
 */
function chart({ bars, totals, records, is_complete, bar_milliseconds }) {
  const tallest = Math.max(1, ...bars.map(([a, b, c]) => a + b + c));
  const columns = bars.map((counts) => {
    const pieces = counts.map((count, kind) => {
      const piece = make("div", KINDS[kind]);
      piece.style.height = count ? `max(3px, ${(100 * count) / tallest}%)` : "0";
      return piece;
    });
    return Object.assign(make("div", "bar", ...pieces), { title: counts.map((count, kind) => `${count} ${KIND_LABELS[kind]}`).join(", ") });
  });
  const legend = totals.map((total, kind) => make("span", `badge ${KINDS[kind]}`, `${total.toLocaleString()} ${KIND_LABELS[kind]}`));
  const scale = `${records.toLocaleString()} records${is_complete ? "" : " so far"} · ${bar_milliseconds / 1000} s a bar`;
  return [Object.assign(make("div", "bars", ...columns), { role: "img", ariaLabel: "Activity over time" }), make("div", "tools", ...legend, make("span", "faint", scale))];
}

/** @param {Run} run */
function showHeading(run) {
  const key = `${run.id} ${run.state}`;
  if (!checks.has(key)) {
    checks.set(key, null);
    api(`runs/${run.id}/verify`).then((check) => checks.set(key, check), report);
  }
  const check = checks.get(key);
  show(part("heading"), [run, check], () => {
    const verdict = check && make("span", `badge ${check.intact ? "allow" : "deny"}`, check.intact ? "log verifies" : `log altered: ${check.detail}`);
    const facts = make("span", "faint", `${run.id} · ${run.workspace ?? run.directory}`);
    return [make("h2", "", make("code", "", run.command)), make("div", "tools", stateBadge(run), verdict, facts)];
  });
}

async function refreshRun() {
  const current = chosen;
  if (!current) return;
  showHeading(runs.find((run) => run.id === current.run.id) ?? current.run);
  /** @type {Overview} */
  const overview = await api(`runs/${current.run.id}/overview`);
  if (current !== chosen) return;
  show(part("chart"), [current.run.id, overview.records, overview.is_complete], () => chart(overview));
  await current.refresh(overview);
}

async function refreshState() {
  /** @type {{runs: Run[], questions: Question[][]}} */
  const state = await api("state");
  runs = state.runs;
  showQuestions(state.questions);
  showRuns();
  if (!chosen && runs.length) await choose(runs[0], "Timeline");
  if (!chosen) show(part("heading"), null, () => [make("p", "faint", "No run yet. Start one with: reins exec -- claude")]);
}

/** @param {() => Promise<void>} refresh */
async function poll(refresh) {
  await refresh().catch((error) => report(error instanceof TypeError ? "The dashboard has stopped." : error));
  setTimeout(poll, POLL_MS, refresh);
}

poll(refreshState);
poll(refreshRun);
