// Building elements and calling the server. Text only ever becomes text nodes.

const token = new URLSearchParams(location.search).get("token");

/**
 * @template T
 * @param {string} route
 * @param {object} [body] makes it a POST
 * @returns {Promise<T>}
 */
export async function api(route, body) {
  const response = await fetch(`/api/${route}`, {
    method: body ? "POST" : "GET",
    headers: { Authorization: `Bearer ${token}` },
    body: body && JSON.stringify(body),
  });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

/**
 * Spells out the characters that could hide or reorder text.
 * @param {string} text
 * @returns {string}
 */
function shown(text) {
  return text.replace(/[\p{Cc}\p{Bidi_Control}]/gu, (character) =>
    character === "\t" ? character : `\\u{${character.codePointAt(0)?.toString(16)}}`,
  );
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} className
 * @param {...(Node | string | false | null | undefined)} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function make(tag, className, ...children) {
  const element = document.createElement(tag);
  element.className = className;
  for (const child of children) {
    if (child) element.append(typeof child === "string" ? shown(child) : child);
  }
  return element;
}

/**
 * @param {string} id
 * @returns {HTMLElement}
 */
export function part(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/** @param {unknown} message */
export function report(message) {
  part("status").textContent = shown(message instanceof Error ? message.message : String(message));
}

/**
 * @param {string} className
 * @param {string} label
 * @param {() => unknown} action
 * @returns {HTMLButtonElement}
 */
export function button(className, label, action) {
  const element = make("button", className, label);
  element.addEventListener("click", () => Promise.resolve().then(action).catch(report));
  return element;
}

/** @type {WeakMap<HTMLElement, string>} */
const drawn = new WeakMap();

/**
 * Redraws only when the data has changed, and keeps the keyboard's place.
 * @param {HTMLElement} parent
 * @param {unknown} data
 * @param {() => Node[]} draw
 */
export function show(parent, data, draw) {
  const key = JSON.stringify(data);
  if (drawn.get(parent) === key) return;
  drawn.set(parent, key);
  const buttons = () => [...parent.querySelectorAll("button")];
  const focused = buttons().findIndex((element) => element === document.activeElement);
  parent.replaceChildren(...draw());
  buttons()[focused]?.focus();
}

/**
 * @param {string} hunks
 * @returns {HTMLElement}
 */
export function patch(hunks) {
  /** @type {Record<string, string>} */
  const classes = { "+": "added", "-": "removed", "@": "faint" };
  const lines = hunks.trimEnd().split("\n").slice(0, 3000);
  return make("pre", "patch", ...lines.map((line) => make("div", classes[line[0]] ?? "", line)));
}
