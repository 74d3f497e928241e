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
const READ_TIMEOUT_MS = 60_000;
/** What a proxy says when it has lost the dashboard. */
const GATEWAY_STATUSES = [502, 503, 504];
const RETRY_MS = 2000;
const MIN_PAUSE_MS = 100;
const MAX_PAUSE_MS = 5000;

const UNREACHABLE = "The dashboard cannot be reached.";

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

/** Ends the requests that are under way when the connection is found lost. They might never end. */
let connection = new AbortController();
let isConnected = true;

/**
 * @template T
 * @param {string} route
 * @param {RequestInit} options
 * @param {string} silence what to say if no reply comes
 * @returns {Promise<T>}
 */
async function call(route, options, silence) {
  const unanswered = () => {
    throw new ServerError(0, silence);
  };
  const signal = AbortSignal.any(options.signal ? [options.signal, connection.signal] : [connection.signal]);
  const response = await fetch(`api/${route}`, { ...options, signal, headers: { Authorization: `Bearer ${token}` } }).catch(unanswered);
  if (response.ok) return response.json().catch(unanswered);
  if (GATEWAY_STATUSES.includes(response.status)) unanswered();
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
  return call(route + queryOf(parameters), { signal: AbortSignal.timeout(READ_TIMEOUT_MS) }, UNREACHABLE);
}

/**
 * For a request with a body that changes nothing.
 * @template T
 * @param {string} route
 * @param {object} body
 * @returns {Promise<T>}
 */
export function post(route, body, signal = AbortSignal.timeout(READ_TIMEOUT_MS)) {
  return call(route, { method: "POST", body: JSON.stringify(body), signal }, UNREACHABLE);
}

/**
 * For a request that changes something, and may have done so though no reply comes.
 * @template T
 * @param {string} route
 * @param {object} body
 * @returns {Promise<T>}
 */
export function act(route, body = {}) {
  return call(route, { method: "POST", body: JSON.stringify(body) }, "No reply came, so this may or may not have been done.");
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
      if (request !== this.latest) return;
      const isUnanswered = error instanceof ServerError && error.status === 0;
      // A lost connection is reported once, for the whole page, and everything is loaded when it is back.
      if (isUnanswered && !isConnected) return;
      fill(this.problem, isUnanswered ? "This could not be brought up to date. Trying again…" : messageOf(error));
      if (isUnanswered) setTimeout(() => this.problem.isConnected && this.soon(), RETRY_MS);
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
      isConnected = true;
      onConnection(undefined);
      const changed = TOPICS.filter((topic) => revisions[topic] !== seen?.[topic]);
      seen = revisions;
      for (const topic of changed) onChange(topic);
      await sleep(MIN_PAUSE_MS);
    } catch (error) {
      if (interruption.signal.aborted) continue;
      seen = undefined;
      isConnected = false;
      connection.abort();
      connection = new AbortController();
      onConnection(error);
      await sleep(RETRY_MS);
    }
  }
}
