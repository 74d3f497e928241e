// A run as its prompts, newest first, each with its commands, files, hosts and refusals.

import { addressOf } from "../address.js";
import { KeyedList, badge, button, code, fill, link, make, redraw } from "../dom.js";
import { counted, moment, relative } from "../format.js";
import { lineCounts } from "../patch.js";
import { undo } from "../restore.js";
import { Loader, get } from "../server.js";
import { collectedNotice } from "./files.js";

/** @import {Child} from "../dom.js" */
/** @import {RunDetails, ViewMaker} from "../run.js" */
/**
 * @typedef {object} Turn
 * @property {number | null} number
 * @property {number} seq
 * @property {string} time
 * @property {"start" | "hook" | "enter" | "manual"} source
 * @property {string} label
 * @property {{seq: number, command: string, status: number | null}[]} commands
 * @property {number} command_count
 * @property {{tool: string, arguments: string | null}[]} tool_calls
 * @property {number} tool_call_count
 * @property {{path: string, old_path?: string, outcome: string, added: number | null, removed: number | null, is_build_output: boolean}[]} files
 * @property {number} file_count
 * @property {boolean} changes_git
 * @property {boolean} is_undone
 * @property {boolean} is_partly_undone
 * @property {{name: string, gained: string[], summary: string}[]} refs
 * @property {{kind: string, target: string}[]} effects
 * @property {string[]} hosts
 * @property {string[]} unreachable_hosts
 * @property {{seq: number, action: string, target: string, by: string | null, why: string, answer: string | null}[]} refusals
 * @typedef {Turn & {last: number | undefined, laterPrompts: number, isAlone: boolean}} PlacedTurn
 */

const MAX_LINES = 6;
/** @type {Record<string, string>} */
const ANSWERS = { denied: "you said no", expired: "nobody answered in time", unattended: "nobody was there to ask" };

/** @param {Turn} turn */
function hasChanges(turn) {
  return turn.file_count > 0 || turn.changes_git;
}

/**
 * @param {string} label
 * @param {HTMLElement[]} lines
 * @param {number} count how many there are, listed or not
 * @param {string} address of them all
 * @param {string} rest what to call those that are left out
 */
function section(label, lines, count, address, rest = "more…") {
  const listed = lines.slice(0, MAX_LINES);
  const more = count > listed.length && link("line-link more", address, `${(count - listed.length).toLocaleString()} ${rest}`);
  return count > 0 && make("section", "", make("h4", "", label), make("div", "", ...listed, more));
}

/**
 * @param {RunDetails} run
 * @param {PlacedTurn} turn
 * @returns {Child[]}
 */
function drawTurn(run, turn) {
  const isPrompt = turn.source !== "start";
  /** @param {Record<string, string | number>} filters */
  const records = (filters) => addressOf(run.id, "timeline", { ...(turn.isAlone ? {} : { first: turn.seq, last: turn.last }), ...filters });
  // Only the journal knows what each prompt did to a file.
  const hasOwnDiff = isPrompt && !run.is_staged;
  /** @param {string} search */
  const diffs = (search, group = "") => addressOf(run.id, "files", { prompt: hasOwnDiff ? turn.seq : undefined, search, group });

  const commands = turn.commands
    .filter(({ command }) => command !== turn.label)
    .map(({ seq, command, status }) =>
      link("line-link", addressOf(run.id, "timeline", { process: seq }), code(command), Boolean(status) && make("small", "deny", `exit ${status}`)),
    );
  const calls = turn.tool_calls.map((call) => link("line-link", records({ action: "tool" }), code(`${call.tool} ${call.arguments ?? ""}`)));
  const commits = turn.refs
    .flatMap(({ name, gained, summary }) => (gained.length ? gained.map((commit) => `${name}: ${commit}`) : [summary]))
    .map((line) => make("p", "line-link", code(line)));
  const effects = turn.effects.map(({ kind, target }) => link("line-link", records({ action: "effect" }), badge("ask", kind), code(target)));
  const source = turn.files.filter((file) => !file.is_build_output);
  const isRestOutput = source.length <= MAX_LINES && source.length < turn.files.length;
  const files = source.map((file) =>
    link("line-link", diffs(file.path), code(file.old_path ? `${file.old_path} → ${file.path}` : file.path), lineCounts(file), file.outcome !== "modified" && make("small", "faint", file.outcome)),
  );
  const hosts = [...turn.hosts, ...turn.unreachable_hosts].map((host) => {
    const failure = turn.unreachable_hosts.includes(host) && make("small", "ask", "could not connect");
    return link("line-link", records({ host }), code(host), failure);
  });
  const refusals = turn.refusals.map(({ action, target, by, why, answer }) =>
    link(
      "line-link refusal",
      records({ verdict: "refused", action, text: target }),
      make("code", "deny", `${action} ${relative(target, run.folder)}`),
      by && make("small", "", `by ${by}`),
      make("small", "faint", answer ? `${why}; ${ANSWERS[answer]}` : why),
    ),
  );

  const canUndo = hasChanges(turn) && hasOwnDiff && !turn.is_undone && !run.is_collected;
  const label = turn.label || (turn.source === "manual" ? "A checkpoint" : "A prompt");
  const takeBack = () => undo(run, { subject: `“${label}”`, prompt: turn.seq, laterPrompts: turn.laterPrompts });
  return [
    make(
      "header",
      "",
      make("time", "faint", moment(turn.time)),
      make(
        "h3",
        "",
        turn.number !== null && make("span", "faint", `${turn.number}. `),
        isPrompt ? label : code(label),
        turn.is_undone && badge("ask", "undone"),
        turn.is_partly_undone && badge("ask", "partly taken back"),
      ),
      canUndo && button("", "Undo…", takeBack),
    ),
    section("Refused", refusals, refusals.length, records({ verdict: "refused" })),
    section("Changed", files, turn.file_count, diffs("", isRestOutput ? "output" : ""), isRestOutput ? "in build output…" : undefined),
    section("Git", commits, commits.length, diffs("", "git")),
    section("Beyond undo", effects, effects.length, records({ action: "effect" })),
    section("Commands", commands, commands.length + turn.command_count - turn.commands.length, records({ action: "exec" })),
    section("Tools", calls, turn.tool_call_count, records({ action: "tool" })),
    section("Hosts", hosts, hosts.length, addressOf(run.id, "hosts")),
  ];
}

/**
 * @param {Turn[]} turns oldest first
 * @returns {PlacedTurn[]}
 */
function placed(turns) {
  return turns.map((turn, index) => {
    const later = turns.slice(index + 1);
    const laterPrompts = later.filter((other) => hasChanges(other) && !other.is_undone).length;
    return { ...turn, last: later[0] && later[0].seq - 1, laterPrompts, isAlone: turns.length === 1 };
  });
}

/** @type {ViewMaker} */
export function storyView(run) {
  const note = make("p", "empty");
  const list = new KeyedList(
    make("ol", "story"),
    (/** @type {PlacedTurn} */ turn) => turn.seq,
    () => {
      const element = make("li", "turn");
      return { element, update: (turn) => redraw(element, turn, () => drawTurn(run, turn)) };
    },
  );
  const loader = new Loader(
    () => get(`runs/${run.id}/story`),
    (/** @type {Turn[]} */ turns) => {
      list.update(placed(turns).reverse());
      const prompts = turns.filter((turn) => turn.source !== "start").length;
      if (turns.length === 0) fill(note, "There is no prompt, command or change to tell of.");
      else fill(note, prompts > 1 && `${counted(prompts, "prompt")}, newest first.`);
    },
  );
  const element = make("div", "", run.is_collected && collectedNotice(), loader.problem, list.element, note);
  return { element, topics: ["log", "changes"], refresh: () => loader.soon() };
}
