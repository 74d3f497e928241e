// The views of one run. Each draws itself, and returns what refreshes it.

import { api, button, make, patch, report, show } from "./page.js";

/**
 * @typedef {{id: string, state: string, status?: number, command: string, started: string,
 *   workspace: string | null, directory: string}} Run
 * @typedef {{pid: number, parent: number | null, command: string, is_refused: boolean}} Process
 * @typedef {{is_complete: boolean, records: number, totals: number[], bars: number[][],
 *   bar_milliseconds: number, hosts: Record<string, number[]>, processes: Process[]}} Overview
 * @typedef {{seq: number, time: string, program: string, action: string, target: string,
 *   verdict?: string, answer?: string, change?: string, reasons: {text: string}[]}} Entry
 * @typedef {{path: string, key: string, outcome: string, conflict: boolean}} Changed
 * @typedef {(parent: HTMLElement, run: Run) => (overview: Overview) => unknown} View
 */

const ACTIONS = ["exec", "read", "write", "delete", "rename", "connect"];

/**
 * @param {Run} run
 * @param {string} path
 * @returns {string}
 */
function relative(run, path) {
  return path.startsWith(`${run.workspace}/`) ? path.slice(`${run.workspace}/`.length) : path;
}

/**
 * @param {string} label
 * @param {string[]} choices
 * @returns {HTMLSelectElement}
 */
function menu(label, choices) {
  const select = make("select", "", new Option(`Any ${label}`, ""), ...choices.map((choice) => new Option(choice)));
  select.ariaLabel = label;
  return select;
}

/**
 * @param {Run} run
 * @param {Entry} entry
 * @returns {HTMLElement}
 */
function row(run, entry) {
  const isRefused = entry.verdict === "deny" || (entry.answer ?? "approved") !== "approved";
  const verdict = entry.answer ?? entry.verdict;
  return make(
    "li",
    "entry",
    make("time", "faint", new Date(entry.time).toLocaleTimeString("en-GB")),
    make("span", verdict ? `badge ${isRefused ? "deny" : entry.verdict}` : "", verdict),
    make("b", "", entry.action),
    make("span", "", make("code", "", relative(run, entry.target)), make("span", "faint note", entry.reasons[0]?.text ?? entry.change)),
    make("span", "faint program", entry.program.split("/").pop()),
  );
}

/** @type {View} */
function timeline(parent, run) {
  const [verdict, action] = [menu("verdict", ["allow", "ask", "deny", "refused"]), menu("action", ACTIONS)];
  const text = Object.assign(make("input", ""), { type: "search", placeholder: "Filter by target", ariaLabel: "target" });
  const list = make("ol", "list");
  let [before, isPaging, latest, seen] = [0, false, 0, -1];

  /** @param {boolean} older */
  async function load(older) {
    const request = ++latest;
    const filters = { verdict: verdict.value, action: action.value, text: text.value };
    /** @type {Entry[]} */
    const entries = [];
    let from = older ? before : "";
    // The server stops after a moment's search, so a rare match can take several calls.
    do {
      /** @type {{records: Entry[], before: number}} */
      const page = await api(`runs/${run.id}/records?${new URLSearchParams({ ...filters, before: `${from}` })}`);
      if (request !== latest) return;
      entries.push(...page.records);
      from = before = page.before;
    } while (before > 0 && entries.length === 0);
    isPaging = older;
    more.hidden = before === 0;
    const rows = entries.map((entry) => row(run, entry));
    if (older) list.append(...rows);
    else list.replaceChildren(...(rows.length ? rows : [make("li", "faint", "No record matches.")]));
  }

  const more = button("", "Older records", () => load(true));
  const filters = make("div", "tools", verdict, action, text);
  filters.addEventListener("input", () => load(false).catch(report));
  parent.append(filters, list, more);
  return (overview) => {
    const hasNews = seen < 0 || (overview.is_complete && overview.records !== seen && !isPaging);
    seen = hasNews ? overview.records : seen;
    return hasNews && load(false);
  };
}

/** @type {View} */
function files(parent, run) {
  /** @param {string[]} keys */
  async function undo(keys) {
    /** @type {{restored: number, left: string[]}} */
    const { restored, left } = await api(`runs/${run.id}/undo`, { keys });
    report([`Undid ${restored}.`, ...left.slice(0, 3).map((line) => `Left ${line}.`)].join(" "));
    await load();
  }

  /**
   * @param {Changed} file
   * @returns {HTMLElement}
   */
  function changed(file) {
    const note = file.conflict && make("span", "faint note", "changed since by someone else");
    const summary = make("summary", "", make("span", `badge ${file.outcome}`, file.outcome), make("code", "", relative(run, file.path)), note);
    const details = make("details", "", summary);
    const open = async () => {
      /** @type {{hunks: string, obstacle: string | null}} */
      const { hunks, obstacle } = await api(`runs/${run.id}/diff/${file.key}`);
      details.append(hunks ? patch(hunks) : make("p", "faint", obstacle ?? "No line differs."), button("", "Undo this file", () => undo([file.key])));
    };
    details.addEventListener("toggle", () => open().catch(report), { once: true });
    return make("li", "", details);
  }

  async function load() {
    /** @type {{files: Changed[], total: number, others: number, staged: boolean}} */
    const changes = await api(`runs/${run.id}/changes`);
    const all = button("danger", "Undo the whole run", () => confirm("Undo everything that this run changed?") && undo([]));
    all.disabled = changes.staged || changes.total + changes.others === 0;
    const count = make("span", "faint", `${changes.total} files, and ${changes.others} folders or files of git's own${changes.staged ? ", staged until `reins apply`" : ""}`);
    show(parent, changes, () => [make("div", "tools", all, button("", "Refresh", load), count), make("ol", "list", ...changes.files.map(changed))]);
  }

  load().catch(report);
  return () => {};
}

/** @type {View} */
function processes(parent) {
  return ({ processes }) =>
    show(parent, processes.length, () => {
      const top = make("ol", "tree");
      /** @type {Map<number | null, HTMLElement>} */
      const children = new Map();
      for (const { pid, parent, command, is_refused } of processes) {
        const below = make("ol", "tree");
        const line = make("li", "", make("span", "faint", `${pid} `), make("code", is_refused ? "removed" : "", command), below);
        (children.get(pid) ?? children.get(parent) ?? top.querySelector("ol") ?? top).append(line);
        children.set(pid, below);
      }
      return [top];
    });
}

/** @type {View} */
function hosts(parent) {
  return ({ hosts }) =>
    show(parent, hosts, () => {
      const rows = Object.entries(hosts).map(([host, [allowed, approved, refused]]) =>
        make(
          "li",
          "tools",
          make("code", "", host),
          allowed + approved > 0 && make("span", "badge allow", `${allowed + approved} reached`),
          refused > 0 && make("span", "badge deny", `${refused} refused`),
        ),
      );
      return [rows.length ? make("ol", "list", ...rows) : make("p", "faint", "This run reached no host.")];
    });
}

/** @type {Record<string, View>} */
export const VIEWS = { Timeline: timeline, Files: files, Processes: processes, Hosts: hosts };
