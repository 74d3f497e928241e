// Dialogs, and the notice of something that has been done.

import { button, byId, code, fill, make } from "./dom.js";
import { messageOf } from "./format.js";

/** @import {Child} from "./dom.js" */

/** The second click of a double click must not confirm what the first brought onto the screen. */
const ARMING_MS = 500;
const TOAST_MS = 10_000;

/** Asks before an action. The focus starts on Cancel, and a failure is shown beside the buttons. */
export class Dialog {
  body = make("div", "dialog-body");
  problem = make("div", "notice deny");
  armingTimer = 0;
  isDone = false;

  /**
   * @param {string} title
   * @param {string} className of the button that confirms
   * @param {string} label
   * @param {() => Promise<unknown>} action
   */
  constructor(title, className, label, action) {
    this.cancel = Object.assign(button("", "Cancel", () => this.close()), { autofocus: true });
    this.confirm = button(className, label, () => !this.confirm.ariaDisabled && this.carryOut(action));
    this.arm();
    this.problem.role = "alert";
    this.element = make("dialog", "", make("h2", "", title), this.body, this.problem, make("footer", "", this.cancel, this.confirm));
    this.element.ariaLabel = title;
    // A browser closes a dialog at the second Escape, whatever the page says.
    this.element.addEventListener("close", () => (this.cancel.disabled && !this.isDone ? this.element.showModal() : this.element.remove()));
    this.element.addEventListener("cancel", (event) => this.cancel.disabled && event.preventDefault());
    // What it asks about is no longer on the page.
    addEventListener("hashchange", () => this.cancel.disabled || this.close(), { once: true });
    document.body.append(this.element);
    this.element.showModal();
  }

  /** To be called whenever what the dialog asks about has changed. */
  arm() {
    clearTimeout(this.armingTimer);
    this.confirm.ariaDisabled = "true";
    this.armingTimer = setTimeout(() => (this.confirm.ariaDisabled = null), ARMING_MS);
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
    this.body.inert = true;
    await this.attempt(action);
    this.body.inert = false;
    this.cancel.disabled = false;
  }

  close() {
    this.isDone = true;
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
  fill(dialog.body, make("p", "", "This stops the agent in ", code(folder), " and all that it started. Its changes stay as they are."));
}

let toastTimer = 0;

/** @param {...Child} children with none, it takes the notice away */
export function toast(...children) {
  clearTimeout(toastTimer);
  fill(byId("toast"), ...children);
  if (children.length) toastTimer = setTimeout(toast, TOAST_MS);
}
