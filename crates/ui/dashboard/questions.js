// The panel of open questions, which stays in view, and the keys that answer them.

import { Card, SETTLING_MS } from "./card.js";
import { KeyedList, byId } from "./dom.js";
import { dismissedKeys, expiredCard, keyOf } from "./expired.js";
import { counted } from "./format.js";
import { Loader, get } from "./server.js";

/** @import {Group} from "./card.js" */
/** @import {Expired} from "./expired.js" */

const TICK_MS = 100;

const panel = byId("questions");
const skip = byId("skip");
const toggle = byId("questions-toggle");
const frame = byId("cards");
/** @type {KeyedList<Group, Card>} */
const cards = new KeyedList(byId("open-cards"), idOf, (group) => new Card(group));
const expiredCards = new KeyedList(byId("expired-cards"), keyOf, (question) => expiredCard(question, draw));

/** @type {Group[]} */
let open = [];
/** @type {Expired[]} */
let expired = [];
let clockOffset = 0;
let isConnected = true;
let lastKeyAt = -Infinity;
let ticker = 0;

/** @param {Group} group */
function idOf(group) {
  return group.questions[0].id;
}

/** @param {{now: string, groups: Group[], expired: Expired[]}} reply */
function receive(reply) {
  const { now, groups } = reply;
  clockOffset = Date.parse(now) - Date.now();
  if (groups.some((group) => !cards.rows.has(idOf(group)))) toggle.ariaExpanded = "true";
  open = groups;
  expired = reply.expired;
  draw();
}

function draw() {
  const hadFocus = frame.contains(document.activeElement);
  const positionOf = (/** @type {Card} */ card) => Math.round(card.controls.getBoundingClientRect().top);
  const positions = new Map([...cards.rows.values()].map((card) => [card, positionOf(card)]));
  const dismissed = dismissedKeys();
  cards.update(open);
  expiredCards.update(expired.filter((question) => !dismissed.includes(keyOf(question))));

  const count = open.reduce((sum, group) => sum + group.questions.length, 0);
  panel.hidden = cards.rows.size + expiredCards.rows.size === 0;
  skip.hidden = cards.rows.size === 0;
  toggle.textContent = count ? `${counted(count, "question")} waiting` : counted(expiredCards.rows.size, "expired question");
  document.title = count ? `(${count}) reins` : "reins";
  for (const [card, position] of positions) {
    if (positionOf(card) !== position) card.settle();
  }

  // The focus never passes to another card by itself: the next key may be the rest of a sentence.
  if (hadFocus && !frame.contains(document.activeElement)) frame.focus({ preventScroll: true });
  clearInterval(ticker);
  if (cards.rows.size) ticker = setInterval(tick, TICK_MS);
  tick();
}

function tick() {
  const now = Date.now() + clockOffset;
  for (const card of cards.rows.values()) card.tick(now, isConnected);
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
  const isInView = frame.checkVisibility() && !document.querySelector("dialog[open]");
  const current = [...cards.rows.values()].find((card) => card.element.contains(document.activeElement));
  if (followsTyping || event.repeat || isForAField || hasModifier || !isInView || current?.state !== "open") return;
  const control = current.keys.get(event.key);
  if (!control) return;
  event.preventDefault();
  // A card that has been scrolled out of sight is shown before it is answered.
  const [card, visible] = [current.element, frame].map((element) => element.getBoundingClientRect());
  if (card.bottom <= visible.top || card.top >= visible.bottom) current.element.scrollIntoView({ block: "nearest" });
  else control.click();
}

const loader = new Loader(() => get("questions"), receive);
frame.before(loader.problem);

export function loadQuestions() {
  loader.soon();
}

/** @param {boolean} value */
export function setConnected(value) {
  isConnected = value;
  tick();
}

addEventListener("keydown", onKey);
addEventListener("storage", draw);
skip.addEventListener("click", () => {
  toggle.ariaExpanded = "true";
  cards.element.querySelector("article")?.focus();
});
// On a narrow screen, the panel would cover the run that a card's link leads to.
frame.addEventListener("click", ({ target }) => {
  if (target instanceof Element && target.closest("a")) toggle.ariaExpanded = "false";
});
toggle.addEventListener("click", () => {
  toggle.ariaExpanded = `${toggle.ariaExpanded !== "true"}`;
  for (const card of cards.rows.values()) card.settle();
  tick();
});
