// A run's records, newest first.

import { addressOf, keepFilters } from "../address.js";
import { KeyedList, badge, button, code, fill, link, make, redraw, searchBox } from "../dom.js";
import { actingFor, lastName, relative, timeOfDay } from "../format.js";
import { Loader, get } from "../server.js";

/** @import {RunDetails, ViewMaker} from "../run.js" */
/** @import {Process} from "./processes.js" */
/**
 * @typedef {object} Entry
 * @property {number} seq
 * @property {string} time
 * @property {number} pid
 * @property {string} program
 * @property {string} action
 * @property {string} target
 * @property {string} [from]
 * @property {string} [arguments]
 * @property {string} [role]
 * @property {string} [package]
 * @property {string} [server]
 * @property {string} [script]
 * @property {string} [change]
 * @property {string} [verdict]
 * @property {string} [answer]
 * @property {string} [answered_by]
 * @property {boolean} [masked]
 * @property {string} [error]
 * @property {number} [count]
 * @property {number} [status]
 * @property {{text: string}[]} reasons
 * @property {boolean} is_refused
 * @property {Process[]} ancestry
 * @typedef {{records: Entry[], before: number, newest: number, process: Process | null,
 *   generation: number, is_complete: boolean}} Timeline
 */

const VERDICTS = { "": "Any verdict", refused: "Refused, for any reason", deny: "Denied", ask: "Asked", approved: "Approved", allow: "Allowed" };
const ACTIONS = ["exec", "read", "write", "delete", "rename", "connect", "listen", "request", "tool", "container", "effect", "prompt", "failed"];
/** Beyond this, news replaces the list instead of adding to it. */
const MAX_KEPT = 5000;

/**
 * @param {string} label
 * @param {[string, string][]} choices
 * @param {string} value
 * @param {() => unknown} onChange
 */
function menu(label, choices, value, onChange) {
  const select = make("select", "", ...choices.map(([choice, text]) => new Option(text, choice)));
  if (!choices.some(([choice]) => choice === value)) select.add(new Option(value));
  return Object.assign(select, { ariaLabel: label, value, onchange: onChange });
}

/**
 * Equal refusals become one row with a count, in the place of the latest.
 * @param {Entry[]} entries
 */
function withRepeatsCounted(entries) {
  /** @type {Map<string | number, Entry>} */
  const rows = new Map();
  for (const entry of entries) {
    const { action, target, from, answer, program, ancestry } = entry;
    const key = entry.is_refused ? JSON.stringify([action, target, from, entry.arguments, answer, program, ancestry[0]?.command]) : entry.seq;
    const later = rows.get(key);
    rows.set(key, { ...(later ?? entry), count: (later?.count ?? 0) + (entry.count ?? 1) });
  }
  return [...rows.values()];
}

/**
 * @param {RunDetails} run
 * @param {Entry} entry
 */
function summaryOf(run, entry) {
  const verdict = entry.masked ? "masked" : (entry.answer ?? entry.verdict);
  const isMove = entry.action === "rename" || entry.action === "link";
  // What is judged is the shell. Each program that it starts has a verdict of its own.
  const target = entry.script ? `a shell for: ${entry.script}` : relative(entry.target, run.folder);
  const origin = entry.ancestry.find((process) => process.seq !== entry.seq);
  const note = entry.error ?? entry.reasons[0]?.text ?? (entry.action === "write" && entry.change);
  return [
    make("time", "faint", timeOfDay(entry.time)),
    make("span", "", verdict && badge(entry.is_refused ? "deny" : (entry.verdict ?? ""), verdict)),
    make("b", "", entry.action),
    make(
      "span",
      "target",
      code(isMove && entry.from ? `${relative(entry.from, run.folder)} → ${target}` : target),
      entry.status !== undefined && `status ${entry.status}`,
      entry.arguments && code(entry.arguments),
      (entry.count ?? 1) > 1 && badge("deny", `${entry.count?.toLocaleString()} times`),
      note && make("small", "faint", note),
    ),
    make("code", "faint origin", actingFor(entry) ?? origin?.command ?? lastName(entry.program)),
  ];
}

/**
 * @param {RunDetails} run
 * @param {Entry} entry
 */
function detailsOf(run, entry) {
  const chain = entry.ancestry.map(({ seq, command }) => make("li", "", link("", addressOf(run.id, "timeline", { process: seq }), code(command))));
  return make(
    "div",
    "entry-details",
    make("ul", "reasons", ...entry.reasons.map((reason) => make("li", "", reason.text))),
    make("ol", "chain", ...chain.reverse()),
    make("small", "faint", `Record ${entry.seq} · ${entry.program} · pid ${entry.pid}`, entry.role && ` · role ${entry.role}`, entry.answered_by && ` · answered by ${entry.answered_by}`),
  );
}

/** @param {RunDetails} run */
function entryRow(run) {
  const summary = make("summary", "entry");
  const body = make("div", "");
  const element = make("details", "", summary, body);
  /** @param {Entry} entry */
  function update(entry) {
    redraw(summary, entry, () => summaryOf(run, entry));
    element.ontoggle = () => fill(body, element.open && detailsOf(run, entry));
  }
  return { element, update };
}

/** @type {ViewMaker} */
export function timelineView(run, filters) {
  /** All that is shown. @type {Timeline | undefined} */
  let shown;
  let wantsOlder = false;

  const verdict = menu("Verdict", Object.entries(VERDICTS), filters.verdict ?? "", changeFilters);
  const action = menu("Action", [["", "Any action"], ...ACTIONS.map((name) => /** @type {[string, string]} */ ([name, name]))], filters.action ?? "", changeFilters);
  const search = searchBox("Filter by target", filters.text ?? "", changeFilters);
  const chosen = () => ({ verdict: verdict.value, action: action.value, text: search.value });
  const scope = make("p", "notice");
  const note = make("p", "empty");
  const list = new KeyedList(make("div", "entries"), (/** @type {Entry} */ entry) => entry.seq, () => entryRow(run));
  const loader = new Loader(load, draw);
  const older = button("", "Older records", () => {
    wantsOlder = true;
    return loader.now();
  });
  older.hidden = true;

  function changeFilters() {
    shown = undefined;
    keepFilters(chosen());
    return loader.now();
  }

  /**
   * The server stops after a moment's search, so a rare match can take several calls.
   * @param {{before?: number, first?: number}} range
   */
  async function read(range) {
    const parameters = { ...filters, ...chosen(), ...range };
    const route = `runs/${run.id}/records`;
    /** @type {Timeline} */
    let page = await get(route, parameters);
    const { newest } = page;
    while (page.before > 0 && page.records.length === 0 && element.isConnected) {
      page = await get(route, { ...parameters, before: page.before });
    }
    return { ...page, newest };
  }

  /** @returns {Promise<Timeline>} */
  async function load() {
    const old = shown;
    if (old && wantsOlder) {
      const page = await read({ before: old.before });
      return { ...old, records: [...old.records, ...page.records], before: page.before };
    }
    if (!old?.is_complete || old.records.length > MAX_KEPT) return read({});
    const news = await read({ first: Math.max(old.newest + 1, Number(filters.first ?? 0)) });
    // The log was altered, or has grown by more than a page.
    if (news.generation !== old.generation || news.before > 0) return read({});
    return { ...news, records: [...news.records, ...old.records], before: old.before };
  }

  /** @param {Timeline} timeline */
  function draw(timeline) {
    // News that came while older records were being loaded was not asked for.
    if (wantsOlder) loader.soon();
    wantsOlder = false;
    shown = timeline;
    list.update(withRepeatsCounted(timeline.records));
    older.hidden = timeline.before === 0;
    fill(note, timeline.records.length === 0 && "No record matches.");
    const everything = link("", addressOf(run.id, "timeline"), "Show the whole run");
    redraw(scope, timeline.process, () => {
      if (timeline.process) return ["What ", code(timeline.process.command), " and its children did. ", everything];
      if (filters.target) return ["The records of ", code(filters.target), ". ", everything];
      if (filters.host) return ["What was sent to ", code(filters.host), ". ", everything];
      return filters.first ? ["What happened during one prompt. ", everything] : [];
    });
  }

  const element = make("div", "", scope, make("div", "tools", verdict, action, search), loader.problem, list.element, note, older);
  return { element, topics: ["log"], refresh: () => loader.soon() };
}
