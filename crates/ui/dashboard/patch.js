// Diffs.

import { make } from "./dom.js";

/** @import {Page} from "./dom.js" */
/**
 * @typedef {{kind: string, old: number | null, new: number | null, text: string, ends_in_crlf: boolean}} PatchRow
 * @typedef {Page<PatchRow> & {obstacle: string | null, has_mixed_endings: boolean}} Patch
 */

/** @type {Record<string, string>} */
const SIGNS = { added: "+", removed: "−" };
/** @type {Record<string, string>} */
const KINDS = { "+": "added", "-": "removed", "@": "note" };

/**
 * The one line that replaces one other is marked where it differs.
 * @param {PatchRow[]} rows
 * @param {number} index
 * @returns {string | undefined} the text to compare it with
 */
function counterpart(rows, index) {
  const first = rows[index].kind === "removed" ? index : index - 1;
  const [before, removed, added, after] = [-1, 0, 1, 2].map((offset) => rows[first + offset]?.kind);
  const isPair = removed === "removed" && added === "added" && before !== "removed" && after !== "added";
  return isPair ? rows[first === index ? index + 1 : first].text : undefined;
}

/**
 * @param {string} text
 * @param {string | undefined} other
 */
function marked(text, other) {
  if (other === undefined) return [text];
  const [own, theirs] = [text, other].map((line) => line.match(/[\p{L}\p{N}_]+|./gsu) ?? []);
  const shorter = Math.min(own.length, theirs.length);
  let start = 0;
  while (start < shorter && own[start] === theirs[start]) start++;
  let end = 0;
  while (end < shorter - start && own.at(-1 - end) === theirs.at(-1 - end)) end++;
  if (start + end === 0) return [text];
  const middle = own.slice(start, own.length - end).join("");
  return [own.slice(0, start).join(""), make("mark", "", middle), own.slice(own.length - end).join("")];
}

/** @param {Patch} patch */
export function numberedPatch({ items, has_mixed_endings }) {
  const rows = items.map((row, index) => {
    const isContinuation = row.kind !== "note" && row.old === null && row.new === null;
    const ending = has_mixed_endings && row.ends_in_crlf && make("span", "escape", "CRLF");
    return make(
      "div",
      `line ${row.kind}`,
      make("span", "number", `${row.old ?? ""}`),
      make("span", "number", `${row.new ?? ""}`),
      make("span", "sign", isContinuation ? "↪" : SIGNS[row.kind]),
      make("span", "text", ...marked(row.text, counterpart(items, index)), ending),
    );
  });
  return make("div", "patch numbered", ...rows);
}

/** @param {string} hunks */
export function plainPatch(hunks) {
  const lines = hunks.trimEnd().split(/\r?\n/);
  return make("div", "patch", ...lines.map((line) => make("div", `line ${KINDS[line[0]] ?? ""}`, line)));
}

/** @param {{added?: number | null, removed?: number | null}} file */
export function lineCounts({ added, removed }) {
  return make(
    "span",
    "counts",
    Boolean(added) && make("span", "allow", `+${added?.toLocaleString()}`),
    Boolean(removed) && make("span", "deny", `−${removed?.toLocaleString()}`),
  );
}
