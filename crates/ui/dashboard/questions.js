// The panel of open questions, which stays in view, and the keys that answer them.

import { Card, SETTLING_MS } from "./card.js";
import { KeyedList, byId } from "./dom.js";
import { counted } from "./format.js";
import { Loader, get } from "./server.js";

/** @import {Group} from "./card.js" */

const TICK_MS = 100;
const MAX_EXPIRED = 5;
/** A question that goes this close to its end has expired. */
const EXPIRY_SLACK_MS = 500;

const panel = byId("questions");
const skip = byId("skip");
const toggle = byId("questions-toggle");
/** @type {KeyedList<Group, Card>} */
const cards = new KeyedList(byId("cards"), idOf, (group) => new Card(group, () => dismiss(idOf(group))));

/** @type {Group[]} */
let open = [];
/** @type {Group[]} */
let expired = [];
let clockOffset = 0;
let isConnected = true;
let hasMissedNews = false;
let lastKeyAt = -Infinity;
let ticker = 0;

/** @param {Group} group */
function idOf(group) {
  return group.questions[0].id;
}

/** @param {string} id */
function dismiss(id) {
  expired = expired.filter((group) => idOf(group) !== id);
  draw();
}

/** @param {{now: string, groups: Group[]}} reply */
function receive({ now, groups }) {
  clockOffset = Date.parse(now) - Date.now();
  const stillOpen = new Set(groups.flatMap((group) => group.questions.map((question) => question.id)));
  // What ended while the page was cut off may have been answered elsewhere.
  for (const group of hasMissedNews ? [] : open) {
    const [question] = group.questions;
    const hasRunOut = Date.parse(question.expires) - EXPIRY_SLACK_MS < Date.parse(now);
    if (hasRunOut && !stillOpen.has(question.id) && !cards.rows.get(question.id)?.isAnswered) {
      expired = [{ ...group, questions: [question] }, ...expired].slice(0, MAX_EXPIRED);
    }
  }
  if (groups.some((group) => !cards.rows.has(idOf(group)))) toggle.ariaExpanded = "true";
  open = groups;
  hasMissedNews = false;
  draw();
}

function draw() {
  const hadFocus = cards.element.contains(document.activeElement);
  const positionOf = (/** @type {Card} */ card) => Math.round(card.controls.getBoundingClientRect().top);
  const positions = new Map([...cards.rows.values()].map((card) => [card, positionOf(card)]));
  cards.update([...open, ...expired]);

  const count = open.reduce((sum, group) => sum + group.questions.length, 0);
  panel.hidden = cards.rows.size === 0;
  skip.hidden = panel.hidden;
  toggle.textContent = count ? `${counted(count, "question")} waiting` : counted(expired.length, "expired question");
  document.title = count ? `(${count}) reins` : "reins";
  for (const [card, position] of positions) {
    if (positionOf(card) !== position) card.settle();
  }

  // The focus never passes to another card by itself: the next key may be the rest of a sentence.
  if (hadFocus && !cards.element.contains(document.activeElement)) cards.element.focus({ preventScroll: true });
  clearInterval(ticker);
  if (cards.rows.size) ticker = setInterval(tick, TICK_MS);
  tick();
}

function tick() {
  const now = Date.now() + clockOffset;
  for (const card of cards.rows.values()) {
    card.tick(expired.includes(card.group) ? Infinity : now, isConnected);
  }
}

/**
 * A key answers only the card that has the focus, and only after a moment with no typing.
 * @param {KeyboardEvent} event
 */
function onKey(event) {
  const followsTyping = event.timeStamp - lastKeyAt < SETTLING_MS;
  if (event.key.length === 1) lastKeyAt = event.timeStamp;
  const isForAField = event.target instanceof Element && event.target.matches("input:not([type=checkbox]), select");
  const hasModifier = event.ctrlKey || event.metaKey || event.altKey;
  const isInView = cards.element.checkVisibility() && !document.querySelector("dialog[open]");
  const current = [...cards.rows.values()].find((card) => card.element.contains(document.activeElement));
  if (followsTyping || event.repeat || isForAField || hasModifier || !isInView || current?.state !== "open") return;
  const control = current.keys.get(event.key);
  if (!control) return;
  event.preventDefault();
  // A card that has been scrolled out of sight is shown before it is answered.
  const [card, frame] = [current.element, cards.element].map((element) => element.getBoundingClientRect());
  if (card.bottom <= frame.top || card.top >= frame.bottom) current.element.scrollIntoView({ block: "nearest" });
  else control.click();
}

const loader = new Loader(() => get("questions"), receive);

export function loadQuestions() {
  loader.soon();
}

/** @param {boolean} value */
export function setConnected(value) {
  isConnected = value;
  hasMissedNews ||= !value;
  tick();
}

addEventListener("keydown", onKey);
skip.addEventListener("click", () => {
  toggle.ariaExpanded = "true";
  cards.element.querySelector("article")?.focus();
});
// On a narrow screen, the panel would cover the run that a card's link leads to.
cards.element.addEventListener("click", ({ target }) => {
  if (target instanceof Element && target.closest("a")) toggle.ariaExpanded = "false";
});
toggle.addEventListener("click", () => {
  toggle.ariaExpanded = `${toggle.ariaExpanded !== "true"}`;
  for (const card of cards.rows.values()) card.settle();
  tick();
});
