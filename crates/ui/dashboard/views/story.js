// The prompts of a run or of its repository, newest first, each with its commands, files, hosts and refusals.

import { addressOf, keepFilters } from "../address.js";
import { KeyedList, badge, button, code, fill, link, make, redraw } from "../dom.js";
import { lastName, moment, relative } from "../format.js";
import { lineCounts } from "../patch.js";
import { undo } from "../restore.js";
import { stateBadges } from "../runs.js";
import { Loader, get } from "../server.js";
import { collectedNotice } from "./files.js";

/** @import {Child} from "../dom.js" */
/** @import {ViewMaker} from "../run.js" */
/** @import {Run} from "../runs.js" */
/**
 * @typedef {object} Turn
 * @property {number | null} number
 * @property {string} run
 * @property {number} seq
 * @property {number | null} checkpoint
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
 * @property {{name: string, gained: string[], commit_count: number, summary: string}[]} refs
 * @property {{kind: string, target: string}[]} effects
 * @property {string[]} containers
 * @property {string[]} hosts
 * @property {string[]} unreachable_hosts
 * @property {{seq: number, action: string, target: string, by: string | null, why: string, answer: string | null}[]} refusals
 * @typedef {Turn & {last: number | undefined, laterPrompts: number, isAlone: boolean, owner: Run, namesOwner: boolean}} PlacedTurn
 * @typedef {{turns: Turn[], runs: Record<string, Run>, has_earlier: boolean, damage: string[]}} Prompts
 */

const MAX_LINES = 6;
const PROMPTS_PER_STEP = 50;
/** The server announces only the changes of the run in the address. */
const OTHER_RUNS_POLL_MS = 3000;
const SCOPES = { run: "This run", repository: "All runs of the repository" };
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
 * @param {string | undefined} address of them all. With none, the rest open in place.
 * @param {string} rest what to call those that are left out
 */
function section(label, lines, count, address, rest = "more…") {
  const listed = lines.slice(0, MAX_LINES);
  const words = `${(count - listed.length).toLocaleString()} ${rest}`;
  const unlisted = count > lines.length && make("p", "line-link faint", `And ${(count - lines.length).toLocaleString()} more.`);
  const inPlace = () => make("details", "", make("summary", "line-link more", words), ...lines.slice(MAX_LINES), unlisted);
  const more = count > listed.length && (address ? link("line-link more", address, words) : inPlace());
  return count > 0 && make("section", "", make("h4", "", label), make("div", "", ...listed, more));
}

/**
 * @param {PlacedTurn} turn
 * @returns {Child[]}
 */
function drawTurn(turn) {
  const run = turn.owner;
  const isPrompt = turn.source !== "start";
  /** @param {Record<string, string | number>} filters */
  const records = (filters) => addressOf(run.id, "timeline", { ...(turn.isAlone ? {} : { first: turn.seq, last: turn.last }), ...filters });
  // Only the journal knows what each prompt did to a file.
  const hasOwnDiff = isPrompt && !run.was_staged && turn.checkpoint !== null;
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
  const commitCount = turn.refs.reduce((sum, moved) => sum + (moved.gained.length ? moved.commit_count : 1), 0);
  const effects = turn.effects.map(({ kind, target }) => link("line-link", records({ action: "effect", target }), badge("ask", kind), code(target)));
  const source = turn.files.filter((file) => !file.is_build_output);
  const isRestOutput = source.length <= MAX_LINES && source.length < turn.files.length;
  const files = source.map((file) =>
    link("line-link", diffs(file.path), code(file.old_path ? `${file.old_path} → ${file.path}` : file.path), lineCounts(file), file.outcome !== "modified" && make("small", "faint", file.outcome)),
  );
  const hosts = [...turn.hosts, ...turn.unreachable_hosts].map((host) => {
    const failure = turn.unreachable_hosts.includes(host) && make("small", "ask", "could not connect");
    return link("line-link", records({ host }), code(host), failure);
  });
  const containers = turn.containers.map((name) => link("line-link", records({ action: "container", text: name }), code(name)));
  const refusals = turn.refusals.map(({ action, target, by, why, answer }) =>
    link(
      "line-link refusal",
      records({ verdict: "refused", action, target }),
      make("code", "deny", `${action} ${relative(target, run.folder)}`),
      by && make("small", "", `by ${by}`),
      make("small", "faint", answer ? `${why}; ${ANSWERS[answer]}` : why),
    ),
  );

  const canUndo = hasChanges(turn) && hasOwnDiff && !turn.is_undone && !run.outcome.is_collected;
  const label = turn.label || (turn.source === "manual" ? "A checkpoint" : "A prompt");
  const takeBack = () => undo(run, { subject: `prompt ${turn.number}, “${label}”`, prompt: turn.seq, laterPrompts: turn.laterPrompts });
  return [
    turn.namesOwner && link("line-link owner", addressOf(run.id), `${run.name ?? lastName(run.folder)} · run ${run.id.slice(0, 6)}`, ...stateBadges(run)),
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
    section("Git", commits, commitCount, undefined),
    section("Beyond undo", effects, effects.length, records({ action: "effect" })),
    section("Commands", commands, commands.length + turn.command_count - turn.commands.length, records({ action: "exec" })),
    section("Tools", calls, turn.tool_call_count, records({ action: "tool" })),
    section("Containers", containers, containers.length, records({ action: "container" })),
    section("Hosts", hosts, hosts.length, addressOf(run.id, "hosts")),
  ];
}

/**
 * @param {Prompts} prompts
 * @param {boolean} isOfRepository
 * @returns {PlacedTurn[]} newest first
 */
function placed({ turns, runs, has_earlier }, isOfRepository) {
  const places = turns.map((turn, index) => {
    const later = turns.slice(index + 1).filter((other) => other.run === turn.run);
    return {
      ...turn,
      last: later[0] && later[0].seq - 1,
      laterPrompts: later.filter((other) => hasChanges(other) && !other.is_undone).length,
      isAlone: !has_earlier && turns.every((other) => other === turn || other.run !== turn.run),
      owner: runs[turn.run],
      namesOwner: isOfRepository && turns[index + 1]?.run !== turn.run,
    };
  });
  return places.reverse();
}

/** @type {ViewMaker} */
export function storyView(run, filters) {
  const isOfRepository = filters.of === "repository";
  let limit = Number(filters.limit) || PROMPTS_PER_STEP;
  let poll = 0;

  const scopes = Object.entries(SCOPES).map(([of, label]) => {
    const choice = button("", label, () => location.assign(addressOf(run.id, "story", { of })));
    return Object.assign(choice, { ariaPressed: `${isOfRepository === (of === "repository")}` });
  });
  const notices = make("div", "");
  const note = make("p", "empty");
  const list = new KeyedList(
    make("ol", "story"),
    (/** @type {PlacedTurn} */ turn) => `${turn.run}/${turn.seq}`,
    () => {
      const element = make("li", "turn");
      return { element, update: (turn) => redraw(element, { ...turn, owner: { ...turn.owner, activity: null } }, () => drawTurn(turn)) };
    },
  );
  const loader = new Loader(() => get(`runs/${run.id}/prompts`, { of: filters.of, limit }), draw);
  const earlier = button("", "Earlier prompts", () => {
    limit += PROMPTS_PER_STEP;
    keepFilters({ limit });
    return loader.now();
  });
  earlier.hidden = true;

  /** @param {Prompts} prompts */
  function draw(prompts) {
    list.update(placed(prompts, isOfRepository));
    earlier.hidden = !prompts.has_earlier;
    fill(note, prompts.turns.length === 0 && "There is no prompt, command or change to tell of.");
    redraw(notices, prompts.damage, () => prompts.damage.map((cause) => make("p", "notice deny", `Some of what happened may be missing: ${cause}`)));
    clearTimeout(poll);
    if (Object.values(prompts.runs).some((other) => other.id !== run.id && other.state === "live")) {
      poll = setTimeout(() => element.isConnected && loader.soon(), OTHER_RUNS_POLL_MS);
    }
  }

  const tools = make("div", "tools", make("div", "segments", ...scopes));
  const element = make("div", "", tools, run.is_collected && collectedNotice(), notices, loader.problem, list.element, note, make("p", "tools", earlier));
  return { element, topics: isOfRepository ? ["log", "changes", "runs"] : ["log", "changes"], refresh: () => loader.soon() };
}
