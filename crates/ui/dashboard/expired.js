// The cards of questions that nobody answered. They come from the runs' logs.

import { addressOf } from "./address.js";
import { badge, button, code, link, make } from "./dom.js";
import { lastName, moment } from "./format.js";

/**
 * @typedef {object} Expired
 * @property {string} run
 * @property {string | null} name
 * @property {string} folder
 * @property {number} seq
 * @property {string} time
 * @property {string} action
 * @property {string} target
 * @property {string | null} by
 * @property {string} why
 */

const STORAGE_KEY = "dismissed";
const MAX_REMEMBERED = 200;

/** For a browser that has its storage turned off. @type {string[]} */
const dismissedHere = [];

/** @param {Expired} question */
export function keyOf({ run, seq }) {
  return `${run}/${seq}`;
}

/** What has been dismissed in any tab, oldest first. */
export function dismissedKeys() {
  try {
    return [...new Set([...(localStorage.getItem(STORAGE_KEY)?.split(" ") ?? []), ...dismissedHere])];
  } catch {
    return dismissedHere;
  }
}

/** @param {string} key */
function dismiss(key) {
  dismissedHere.push(key);
  try {
    localStorage.setItem(STORAGE_KEY, dismissedKeys().slice(-MAX_REMEMBERED).join(" "));
  } catch {
    // It comes back at the next reload.
  }
}

/**
 * @param {Expired} question
 * @param {() => void} onDismiss
 */
export function expiredCard(question, onDismiss) {
  const { run, name, folder, seq, time, action, target, by, why } = question;
  const owner = link("", addressOf(run, "timeline", { last: seq, action, target }), make("b", "", name ?? lastName(folder)), ` · run ${run.slice(0, 6)}`);
  const close = button("", "Dismiss", () => {
    dismiss(keyOf(question));
    onDismiss();
  });
  const element = make(
    "article",
    "card",
    make("header", "", owner, make("time", "clock", `expired ${moment(time)}`)),
    make("h3", "", badge("", action), " ", code(target), by && `, by ${by}`),
    make("p", "faint", why),
    make("footer", "", make("p", "", "Its time has run out, so it was refused."), close),
  );
  element.dataset.state = "expired";
  return { element, update() {} };
}
