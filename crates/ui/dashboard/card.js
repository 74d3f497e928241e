// The card of one question, and of those like it.

import { addressOf } from "./address.js";
import { confirmEnd, toast } from "./dialogs.js";
import { badge, button, checkbox, code, fill, link, make, redraw, shortened } from "./dom.js";
import { actingFor, counted, lastName, messageOf } from "./format.js";
import { plainPatch } from "./patch.js";
import { ServerError, act } from "./server.js";

/**
 * @typedef {{kind: string, pattern: string, role?: string, package?: string}} Rule
 * @typedef {object} Question
 * @property {string} id
 * @property {string} run
 * @property {string | null} name
 * @property {string} folder
 * @property {string} action
 * @property {string} target
 * @property {string | null} from
 * @property {string | null} effect
 * @property {{text: string}[]} reasons
 * @property {string[]} chain
 * @property {string | null} arguments
 * @property {string | null} diff
 * @property {{exact: Rule, wider: Rule | null}[]} causes
 * @property {boolean} can_mask
 * @property {boolean} lasts_the_run
 * @property {string | null} program
 * @property {string | null} role
 * @property {string | null} [package]
 * @property {string | null} [server]
 * @property {string} expires
 * @typedef {{questions: Question[], is_suspended: boolean}} Group
 * @typedef {{allow?: boolean, scope?: string, masked?: boolean, message?: string}} Decision
 * @typedef {"open" | "settling" | "answered" | "overdue" | "suspended" | "offline"} CardState
 */

/** A card that has just appeared, moved or changed cannot be hit by a click meant for something else. */
export const SETTLING_MS = 500;
const MAX_CHAIN = 4;
const GONE = 410;
/** @type {Record<string, string>} */
const RULE_WORDS = {
  read: "reading",
  write: "any change, even deletion, of",
  exec: "running",
  connect: "connecting to",
  listen: "listening on",
  sql: "statements for",
  tool: "calling",
  container: "giving containers",
};

/** @param {Question} question */
function title(question) {
  const { action, from, target } = question;
  const by = actingFor(question);
  return [badge(action === "delete" ? "deny" : "ask", action), " ", code(from ? `${from} → ${target}` : target), by && `, by ${by}`];
}

/** @param {Rule} rule */
function describeRule({ kind, pattern, role, package: name }) {
  const actor = actingFor({ package: name }) ?? (role && `the role ${role}`);
  const by = actor && ` by ${actor}`;
  const [, file] = (kind === "write" && /^(.*)#change:\w+$/s.exec(pattern)) || [];
  if (file) return ["this one change to ", code(file), by];
  // The card names the program by itself.
  const withoutProgram = kind === "read" || kind === "connect" ? pattern.replace(/#program:[^#]*$/, "") : pattern;
  return [`${RULE_WORDS[kind] ?? kind} `, code(withoutProgram), by];
}

/** @param {Rule[]} rules */
function describeRules(rules) {
  const distinct = [...new Map(rules.map((rule) => [JSON.stringify(rule), rule])).values()];
  return distinct.flatMap((rule, index) => [index > 0 && ", and ", ...describeRule(rule)]);
}

export class Card {
  clock = make("span", "clock");
  alike = make("div", "alike");
  coverage = make("p", "coverage");
  status = make("p", "notice");
  problem = make("p", "notice deny");
  /** What each of the terminal's keys presses. @type {Map<string, HTMLElement>} */
  keys = new Map();
  /** @type {CardState} */
  state = "settling";
  settledAt = 0;
  isAnswered = false;

  /** @param {Group} group */
  constructor(group) {
    const question = group.questions[0];
    this.group = group;
    this.question = question;
    this.widen = checkbox(() => this.showCoverage(), "Widen to ", ...describeRules(question.causes.map((cause) => cause.wider ?? cause.exact)));
    this.widen.element.hidden = !question.causes.some((cause) => cause.wider);
    if (!this.widen.element.hidden) this.keys.set("w", this.widen.input);
    this.controls = make("div", "controls", this.widen.element, this.coverage, ...this.answers());

    const commands = question.chain.slice(-MAX_CHAIN).map((command) => make("li", "", code(command)));
    const owner = link("", addressOf(question.run), make("b", "", question.name ?? lastName(question.folder)), ` · run ${question.run.slice(0, 6)}`);
    this.element = make(
      "article",
      "card",
      make("header", "", owner, this.clock, make("small", "faint", question.folder, question.role === "agent" && " · the agent itself asks")),
      make("h3", "", ...title(question)),
      question.arguments && make("p", "arguments", code(question.arguments)),
      question.effect && make("p", "effect", question.effect),
      make("ul", "reasons", ...question.reasons.map((reason) => make("li", "", reason.text))),
      question.can_mask && !question.lasts_the_run && make("p", "faint", "A masked copy has a placeholder for each secret, and is usually enough."),
      question.lasts_the_run && make("p", "effect", "Any answer lasts until the run ends."),
      shortened(make("ol", "chain", ...commands)),
      question.diff && plainPatch(question.diff),
      this.alike,
      this.status,
      this.problem,
      this.controls,
    );
    this.keys.set("Escape", /** @type {HTMLElement} */ (this.keys.get("n")));
    this.element.tabIndex = 0;
    this.settle();
  }

  answers() {
    const { can_mask, lasts_the_run, causes, name, run, folder, id } = this.question;
    const message = Object.assign(make("input", ""), { placeholder: "What should it do instead?", ariaLabel: "Message to the agent", maxLength: 2000 });
    const form = Object.assign(make("form", "message", message, make("button", "danger", "Deny and send")), { hidden: true });
    form.addEventListener("submit", (event) => {
      event.preventDefault();
      this.answer({ message: message.value });
    });
    const writeMessage = () => {
      form.hidden = !form.hidden;
      message.focus();
    };
    const end = () => confirmEnd(name ?? run, folder, () => act("answer", { id, decision: { kill: true } }));
    return [
      make(
        "div",
        "answers",
        can_mask && this.keyed("m", "primary wide", "Give a masked copy", () => this.answer({ allow: true, masked: true, scope: "run" })),
        this.keyed("y", can_mask ? "" : "primary", lasts_the_run ? "Allow" : "Allow once", () => this.answer({ allow: true })),
        this.keyed("n", "danger", "Deny", () => this.answer({})),
        this.keyed("r", "", "Allow for this run", () => this.answer({ allow: true, scope: "run" })),
        this.keyed("t", "", "Deny, and say why", writeMessage),
      ),
      form,
      make(
        "details",
        "more",
        make("summary", "", "More answers"),
        make(
          "div",
          "answers",
          causes.length > 0 && this.keyed("a", "wide", "Always allow in this repository", () => this.answer({ allow: true, scope: "always" })),
          this.keyed("k", "quiet danger wide", "End the run…", end),
        ),
      ),
    ];
  }

  /**
   * @param {string} key
   * @param {string} className
   * @param {string} label
   * @param {() => unknown} action
   */
  keyed(key, className, label, action) {
    const element = button(className, label, () => this.state === "open" && action());
    element.ariaKeyShortcuts = key;
    this.keys.set(key, element);
    return element;
  }

  /** @param {Group} group */
  update(group) {
    this.group = group;
    const others = group.questions.slice(1);
    redraw(this.alike, others.map((other) => other.id), () => {
      if (this.widen.input.checked) this.settle();
      const rows = others.map((other) => make("li", "", ...title(other), other.arguments && make("p", "", code(other.arguments)), other.effect && make("small", "faint", ` ${other.effect}`)));
      return others.length ? [make("p", "faint", `${others.length} more like it, asked next unless you widen:`), make("ul", "", ...rows)] : [];
    });
    this.showCoverage();
  }

  showCoverage() {
    const { causes, program } = this.question;
    const others = this.group.questions.length - 1;
    const onlyFor = program ? [", for ", code(program), " only"] : [];
    if (this.widen.input.checked) {
      const settled = others ? `Any answer now settles all ${counted(others + 1, "question")} above. ` : "";
      fill(this.coverage, settled, "A denial, or a yes that lasts, covers all of that", ...onlyFor, ".");
    } else if (causes.length) {
      fill(this.coverage, "A yes that lasts covers ", ...describeRules(causes.map((cause) => cause.exact)), ...onlyFor, ".");
    }
  }

  settle() {
    this.settledAt = performance.now() + SETTLING_MS;
  }

  /**
   * @param {number} now by the server's clock
   * @param {boolean} isConnected
   */
  tick(now, isConnected) {
    const seconds = Math.max(0, Math.ceil((Date.parse(this.question.expires) - now) / 1000));
    const state = this.stateAt(seconds, isConnected);
    this.state = state;
    this.clock.textContent = seconds ? `${Math.floor(seconds / 60)}:${String(seconds % 60).padStart(2, "0")} left` : "time is up";
    this.element.dataset.state = state;
    // Unlike `disabled`, this leaves the focus where it is.
    for (const control of this.controls.querySelectorAll("button")) control.ariaDisabled = state === "open" ? null : "true";
    redraw(this.status, state, () => this.explain(state));
  }

  /**
   * @param {number} secondsLeft
   * @param {boolean} isConnected
   * @returns {CardState}
   */
  stateAt(secondsLeft, isConnected) {
    if (this.isAnswered) return "answered";
    // Out of reach, the page cannot know whether it was answered elsewhere.
    if (!isConnected) return "offline";
    if (this.group.is_suspended) return "suspended";
    if (secondsLeft === 0) return "overdue";
    return performance.now() < this.settledAt ? "settling" : "open";
  }

  /** @param {CardState} state */
  explain(state) {
    const { id } = this.question;
    // Only the run's log can say that nobody answered.
    if (state === "overdue") return ["Waiting to hear what came of it…"];
    if (state === "suspended") return ["This run is suspended. Resume it with ", code("fg"), " to answer."];
    if (state === "offline") return ["The connection is lost. Answer in the run's terminal, or with ", code(`reins approve ${id}`), " or ", code(`reins deny ${id}`), "."];
    return [];
  }

  /** @param {Decision} decision */
  async answer(decision) {
    if (this.state !== "open") return;
    this.state = "answered";
    this.isAnswered = true;
    fill(this.problem);
    const isWidened = this.widen.input.checked;
    const scope = decision.scope ?? (isWidened && !decision.allow ? "run" : "once");
    // Widening a yes for once would also settle questions that have arrived since this card was drawn.
    const isForEachShown = isWidened && scope === "once";
    for (const { id } of isForEachShown ? this.group.questions : [this.question]) {
      try {
        await act("answer", { id, decision: { ...decision, scope, widen: isWidened && !isForEachShown } });
      } catch (error) {
        if (error instanceof ServerError && error.status === GONE) {
          toast(`Your answer came too late: question ${id} had expired, or was answered elsewhere.`);
          continue;
        }
        fill(this.problem, messageOf(error));
        this.isAnswered = false;
        return;
      }
    }
  }
}
