// Dialogs, and the notice of something that has been done.

import { button, byId, code, fill, make } from "./dom.js";
import { messageOf } from "./format.js";

/** @import {Child} from "./dom.js" */

/** The second click of a double click must not confirm what the first opened. */
const ARMING_MS = 500;
const TOAST_MS = 10_000;

/** Asks before an action. The focus starts on Cancel, and a failure is shown beside the buttons. */
export class Dialog {
  body = make("div", "dialog-body");
  problem = make("div", "notice deny");

  /**
   * @param {string} title
   * @param {string} className of the button that confirms
   * @param {string} label
   * @param {() => Promise<unknown>} action
   */
  constructor(title, className, label, action) {
    const opened = performance.now();
    this.cancel = Object.assign(button("", "Cancel", () => this.close()), { autofocus: true });
    this.confirm = button(className, label, () => performance.now() - opened > ARMING_MS && this.carryOut(action));
    this.confirm.ariaDisabled = "true";
    setTimeout(() => (this.confirm.ariaDisabled = null), ARMING_MS);
    this.problem.role = "alert";
    this.element = make("dialog", "", make("h2", "", title), this.body, this.problem, make("footer", "", this.cancel, this.confirm));
    this.element.ariaLabel = title;
    this.element.addEventListener("close", () => this.element.remove());
    this.element.addEventListener("cancel", (event) => this.cancel.disabled && event.preventDefault());
    // What it asks about is no longer on the page.
    addEventListener("hashchange", () => this.cancel.disabled || this.close(), { once: true });
    document.body.append(this.element);
    this.element.showModal();
  }

  /** @param {() => Promise<unknown>} action */
  async attempt(action) {
    fill(this.problem);
    try {
      await action();
    } catch (error) {
      fill(this.problem, messageOf(error));
    }
  }

  /**
   * Once it has begun, an action cannot be cancelled.
   * @param {() => Promise<unknown>} action
   */
  async carryOut(action) {
    this.cancel.disabled = true;
    await this.attempt(action);
    this.cancel.disabled = false;
  }

  close() {
    this.element.close();
  }
}

/**
 * @param {string} name
 * @param {string} folder
 * @param {() => Promise<unknown>} end
 */
export function confirmEnd(name, folder, end) {
  const dialog = new Dialog(`End run ${name}?`, "danger solid", "End it", async () => {
    await end();
    dialog.close();
  });
  fill(dialog.body, make("p", "", "This stops the agent in ", code(folder), " and all that it started. Its changes stay, and can be undone."));
}

let toastTimer = 0;

/** @param {...Child} children with none, it takes the notice away */
export function toast(...children) {
  clearTimeout(toastTimer);
  fill(byId("toast"), ...children);
  if (children.length) toastTimer = setTimeout(toast, TOAST_MS);
}
