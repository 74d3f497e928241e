// Calling the server, and hearing from it when something has changed.

import { queryOf } from "./address.js";
import { fill, make } from "./dom.js";
import { messageOf } from "./format.js";

/** @import {Parameters} from "./address.js" */
/** @typedef {"runs" | "questions" | "log" | "changes" | "files"} Topic */

/** @type {Topic[]} */
const TOPICS = ["runs", "questions", "log", "changes", "files"];
/** The server completes a request for updates within 25 seconds. */
const UPDATE_TIMEOUT_MS = 35_000;
const RETRY_MS = 2000;
const MIN_PAUSE_MS = 100;
const MAX_PAUSE_MS = 5000;

const token = new URLSearchParams(location.search).get("token");

export class ServerError extends Error {
  /**
   * @param {number} status 0 if there was no reply
   * @param {string} message
   */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/**
 * @template T
 * @param {string} route
 * @param {RequestInit} options
 * @returns {Promise<T>}
 */
async function call(route, options) {
  const response = await fetch(`api/${route}`, { ...options, headers: { Authorization: `Bearer ${token}` } }).catch(() => {
    throw new ServerError(0, "The dashboard cannot be reached.");
  });
  if (response.ok) return response.json();
  // A proxy's own errors are not JSON.
  const body = await response.json().catch(() => ({}));
  throw new ServerError(response.status, body.error ?? `The reply had status ${response.status}.`);
}

/**
 * @template T
 * @param {string} route
 * @param {Parameters} parameters
 * @returns {Promise<T>}
 */
export function get(route, parameters = {}) {
  return call(route + queryOf(parameters), {});
}

/**
 * @template T
 * @param {string} route
 * @param {object} body
 * @param {AbortSignal} [signal]
 * @returns {Promise<T>}
 */
export function post(route, body = {}, signal) {
  return call(route, { method: "POST", body: JSON.stringify(body), signal });
}

/** @param {number} milliseconds */
function sleep(milliseconds) {
  return new Promise((resolve) => setTimeout(resolve, milliseconds));
}

/**
 * Loads something and draws it. A reply that a later request has overtaken is dropped.
 * @template T
 */
export class Loader {
  /** Says why the last load failed. The caller puts it on the page. */
  problem = make("p", "notice deny");
  latest = 0;
  isWanted = false;
  isLooping = false;

  /**
   * @param {() => Promise<T>} load
   * @param {(loaded: T) => void} draw
   */
  constructor(load, draw) {
    this.load = load;
    this.draw = draw;
  }

  /** For what the person has asked for. */
  async now() {
    const request = ++this.latest;
    try {
      const loaded = await this.load();
      if (request !== this.latest) return;
      fill(this.problem);
      this.draw(loaded);
    } catch (error) {
      // A lost connection is reported once, for the whole page.
      const isOffline = error instanceof ServerError && error.status === 0;
      if (request === this.latest && !isOffline) fill(this.problem, messageOf(error));
    }
  }

  /** For news. The slower a load is, the longer the pause, so that a busy run leaves the server time. */
  async soon() {
    this.isWanted = true;
    if (this.isLooping) return;
    this.isLooping = true;
    while (this.isWanted) {
      this.isWanted = false;
      const started = performance.now();
      await this.now();
      await sleep(Math.min(MAX_PAUSE_MS, MIN_PAUSE_MS + 2 * (performance.now() - started)));
    }
    this.isLooping = false;
  }
}

/** @type {{run?: string, files: string[]}} */
let subscription = { files: [] };
let interruption = new AbortController();

/**
 * Says which run, and which of its files, the page shows.
 * @param {string | undefined} run
 * @param {string[]} files
 */
export function subscribe(run, files = []) {
  if (JSON.stringify({ run, files }) === JSON.stringify(subscription)) return;
  subscription = { run, files };
  interruption.abort();
}

/**
 * @param {Record<Topic, unknown> | undefined} seen
 * @param {AbortSignal} signal
 * @returns {Promise<Record<Topic, unknown>>}
 */
async function nextRevisions(seen, signal) {
  const wait = () => post("updates", { seen, ...subscription }, AbortSignal.any([signal, AbortSignal.timeout(UPDATE_TIMEOUT_MS)]));
  // A browser opens only six connections to a server, so tabs in the background take turns.
  return document.hidden && seen && navigator.locks ? navigator.locks.request("updates", { signal }, wait) : wait();
}

/**
 * Never returns.
 * @param {(topic: Topic) => void} onChange
 * @param {(problem: unknown) => void} onConnection called with nothing when the connection works
 */
export async function followUpdates(onChange, onConnection) {
  document.addEventListener("visibilitychange", () => interruption.abort());
  /** @type {Record<Topic, unknown> | undefined} */
  let seen;
  for (;;) {
    interruption = new AbortController();
    try {
      const revisions = await nextRevisions(seen, interruption.signal);
      onConnection(undefined);
      const changed = TOPICS.filter((topic) => revisions[topic] !== seen?.[topic]);
      seen = revisions;
      for (const topic of changed) onChange(topic);
      await sleep(MIN_PAUSE_MS);
    } catch (error) {
      if (interruption.signal.aborted) continue;
      seen = undefined;
      onConnection(error);
      await sleep(RETRY_MS);
    }
  }
}
