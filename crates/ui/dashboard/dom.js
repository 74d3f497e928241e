// Building elements and keeping them current. Text only ever becomes text nodes.

/** @typedef {Node | string | false | null | undefined} Child */

/** Controls, and the invisible characters that hide or reorder text. Tabs are left alone. */
const MISLEADING = /[[\p{Cc}\p{Cf}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}]--\t]/v;
/** A whole emoji may hold joiners and variation selectors, and hides nothing by them. */
const EMOJI_OR_MISLEADING = new RegExp(`\\p{RGI_Emoji}|(${MISLEADING.source})`, "gv");
/** @type {Record<string, string>} */
const ESCAPES = { "\n": "\\n", "\r": "\\r" };
const TYPING_PAUSE_MS = 150;

/**
 * Appends text, with each misleading character spelled out in a mark that text cannot imitate.
 * @param {HTMLElement} element
 * @param {string} text
 */
function appendText(element, text) {
  let end = 0;
  for (const match of MISLEADING.test(text) ? text.matchAll(EMOJI_OR_MISLEADING) : []) {
    const character = match[1];
    if (!character) continue;
    const digits = character.codePointAt(0)?.toString(16).toUpperCase().padStart(4, "0");
    element.append(text.slice(end, match.index), make("span", "escape", ESCAPES[character] ?? `U+${digits}`));
    end = match.index + character.length;
  }
  element.append(text.slice(end));
}

/**
 * @template {HTMLElement} E
 * @param {E} element
 * @param {...Child} children
 * @returns {E}
 */
export function fill(element, ...children) {
  element.replaceChildren();
  for (const child of children) {
    if (typeof child === "string") appendText(element, child);
    else if (child) element.append(child);
  }
  return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} className
 * @param {...Child} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function make(tag, className, ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  return fill(element, ...children);
}

/** @param {string} id */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * Keeps its lines to the width that there is, until it is tapped or tabbed to.
 * @param {HTMLElement} element
 */
export function shortened(element) {
  element.classList.add("shortened");
  return Object.assign(element, { tabIndex: 0, onfocus: () => element.classList.remove("shortened") });
}

/** @param {string} text */
export function code(text) {
  return make("code", "", text);
}

/**
 * @param {string} tone
 * @param {string} text
 */
export function badge(tone, text) {
  return make("span", `badge ${tone}`, text);
}

/**
 * @param {string} className
 * @param {string} address
 * @param {...Child} children
 */
export function link(className, address, ...children) {
  return Object.assign(make("a", className, ...children), { href: address });
}

/**
 * A click does nothing while the action of the previous one is under way.
 * @param {string} className
 * @param {string} label
 * @param {() => unknown} action
 */
export function button(className, label, action) {
  const element = make("button", className, label);
  element.type = "button";
  element.addEventListener("click", async () => {
    if (element.ariaBusy) return;
    element.ariaBusy = "true";
    try {
      await action();
    } finally {
      element.ariaBusy = null;
    }
  });
  return element;
}

/**
 * @param {() => unknown} onChange
 * @param {...Child} label
 */
export function checkbox(onChange, ...label) {
  const input = Object.assign(make("input", ""), { type: "checkbox", onchange: onChange });
  return { input, element: make("label", "check", input, make("span", "", ...label)) };
}

/**
 * @param {string} label
 * @param {string} value
 * @param {() => unknown} onChange
 */
export function searchBox(label, value, onChange) {
  const input = Object.assign(make("input", "search"), { type: "search", placeholder: label, ariaLabel: label, value });
  let timer = 0;
  input.addEventListener("input", () => {
    clearTimeout(timer);
    timer = setTimeout(() => input.isConnected && onChange(), TYPING_PAUSE_MS);
  });
  return input;
}

/** @type {WeakMap<HTMLElement, string>} */
const drawnData = new WeakMap();

/**
 * Fills an element again only if its data has changed, and keeps the keyboard's place.
 * @param {HTMLElement} parent
 * @param {unknown} data
 * @param {() => Child[]} draw
 */
export function redraw(parent, data, draw) {
  const json = JSON.stringify(data);
  if (drawnData.get(parent) === json) return;
  drawnData.set(parent, json);
  const controls = () => /** @type {HTMLElement[]} */ ([...parent.querySelectorAll("a, button")]);
  const focused = controls().find((control) => control === document.activeElement);
  fill(parent, ...draw());
  if (focused) controls().find((control) => control.textContent === focused.textContent)?.focus({ preventScroll: true });
}

/**
 * @template Item
 * @typedef {{element: HTMLElement, update: (item: Item) => void}} Row
 */

/**
 * Keeps one row for each item, so that focus, selection and open rows outlive an update.
 * @template Item
 * @template {Row<Item>} [R=Row<Item>]
 */
export class KeyedList {
  /** @type {Map<string | number, R>} */
  rows = new Map();

  /**
   * @param {HTMLElement} element
   * @param {(item: Item) => string | number} keyOf
   * @param {(item: Item) => R} create
   */
  constructor(element, keyOf, create) {
    this.element = element;
    this.keyOf = keyOf;
    this.create = create;
  }

  /** @param {Item[]} items */
  update(items) {
    const old = this.rows;
    this.rows = new Map();
    for (const item of items) {
      const row = old.get(this.keyOf(item)) ?? this.create(item);
      old.delete(this.keyOf(item));
      this.rows.set(this.keyOf(item), row);
      row.update(item);
    }
    for (const row of old.values()) row.element.remove();
    let next = this.element.firstElementChild;
    for (const { element } of this.rows.values()) {
      if (element === next) next = next.nextElementSibling;
      else this.element.insertBefore(element, next);
    }
  }
}

/**
 * @template Item
 * @typedef {{items: Item[], offset: number, size: number, total: number}} Page
 */

/** Says which part of a list is shown, and leads to the others. It hides while all fits on one page. */
export class Pager {
  offset = 0;
  element = make("div", "pager");

  /**
   * @param {string} noun
   * @param {() => unknown} onTurn
   */
  constructor(noun, onTurn) {
    this.noun = noun;
    this.onTurn = onTurn;
  }

  /** @param {Page<unknown>} page */
  update({ items, offset, size, total }) {
    this.offset = offset;
    redraw(this.element, [offset, total], () => {
      if (total <= size) return [];
      const range = `${(offset + 1).toLocaleString()}–${(offset + items.length).toLocaleString()}`;
      const last = Math.floor((total - 1) / size) * size;
      return [
        make("span", "faint", `${this.noun} ${range} of ${total.toLocaleString()}`),
        last > size && this.turnTo("First", 0, offset > 0),
        this.turnTo("Previous", Math.max(0, offset - size), offset > 0),
        this.turnTo("Next", offset + size, offset < last),
        last > size && this.turnTo("Last", last, offset < last),
      ];
    });
  }

  /**
   * @param {string} label
   * @param {number} offset
   * @param {boolean} isPossible
   */
  turnTo(label, offset, isPossible) {
    const turn = () => {
      this.offset = offset;
      return this.onTurn();
    };
    return Object.assign(button("", label, turn), { disabled: !isPossible });
  }
}
