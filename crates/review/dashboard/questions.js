// The cards of open questions.

import { api, button, make, part, patch } from "./page.js";

/**
 * @typedef {{kind: string, pattern: string}} Rule
 * @typedef {object} Question
 * @property {string} id
 * @property {string} action
 * @property {string} target
 * @property {string | null} from
 * @property {{text: string}[]} reasons
 * @property {string[]} chain
 * @property {string | null} diff
 * @property {{exact: Rule, wider: Rule | null}[]} causes
 * @property {string} expires
 */

/** A card that has just appeared or moved cannot be hit by a click meant for another. */
const SETTLING_MS = 500;
const MOST_CARDS = 20;

/** @type {[string, string, object][]} */
const ANSWERS = [
  ["primary", "Allow once", { allow: true }],
  ["", "For this run", { allow: true, scope: "run" }],
  ["", "Always", { allow: true, scope: "always" }],
  ["danger", "Deny", {}],
  ["danger", "End the run", { kill: true }],
];

/** @type {Map<string, HTMLElement>} */
const cards = new Map();

/**
 * @param {Question} question
 * @returns {HTMLElement}
 */
function card(question) {
  const widen = make("input", "");
  widen.type = "checkbox";
  const wider = question.causes.find((cause) => cause.wider)?.wider;
  const answers = ANSWERS.map(([className, label, decision]) =>
    button(className, label, () => api("answer", { id: question.id, decision: { ...decision, widen: widen.checked } })),
  );
  const target = question.from ? `${question.from} → ${question.target}` : question.target;
  return make(
    "article",
    "question",
    make("h2", "", make("span", "badge ask", question.action), make("code", "", target), make("span", "clock faint")),
    ...question.reasons.map((reason) => make("p", "", reason.text)),
    make("ol", "chain faint", ...question.chain.slice(-4).map((command) => make("li", "", make("code", "", command)))),
    question.diff && patch(question.diff),
    make("fieldset", "answers", ...answers, wider && make("label", "", widen, "for all of", make("code", "", wider.pattern))),
  );
}

/** @param {Question[][]} groups */
export function showQuestions(groups) {
  const shownGroups = groups.slice(0, MOST_CARDS);
  const before = [...cards.keys()].join();
  for (const [id, element] of cards) {
    if (!shownGroups.some(([question]) => question.id === id)) {
      element.remove();
      cards.delete(id);
    }
  }
  for (const [question, ...alike] of shownGroups) {
    const element = cards.get(question.id) ?? part("questions").appendChild(card(question));
    cards.set(question.id, element);
    const left = Math.max(0, Math.ceil((Date.parse(question.expires) - Date.now()) / 1000));
    const more = alike.length ? `${alike.length} more like it · ` : "";
    element.querySelector(".clock")?.replaceChildren(`${more}${Math.floor(left / 60)}:${String(left % 60).padStart(2, "0")} left`);
  }
  if ([...cards.keys()].join() !== before) {
    for (const answers of part("questions").querySelectorAll("fieldset")) {
      answers.disabled = true;
      setTimeout(() => (answers.disabled = false), SETTLING_MS);
    }
  }
  document.title = groups.length ? `(${groups.length}) reins` : "reins";
}
