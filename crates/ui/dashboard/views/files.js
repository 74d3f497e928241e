// The files that a run or a prompt changed, with their diffs.

import { addressOf, keepFilters } from "../address.js";
import { KeyedList, Pager, badge, button, code, fill, link, make, redraw, searchBox } from "../dom.js";
import { lineCounts, numberedPatch } from "../patch.js";
import { applyStage, undo } from "../restore.js";
import { Loader, get, subscribe } from "../server.js";

/** @import {Page} from "../dom.js" */
/** @import {Patch} from "../patch.js" */
/** @import {RunDetails, ViewMaker} from "../run.js" */
/**
 * @typedef {object} File
 * @property {string} key
 * @property {string} path
 * @property {string | null} old_key
 * @property {string | null} old_path
 * @property {string} outcome
 * @property {boolean} conflict
 * @property {number} [added]
 * @property {number} [removed]
 * @property {number} [bytes]
 * @property {number | null} [old_mode]
 * @property {number | null} [new_mode]
 * @property {string | null} [obstacle]
 * @typedef {Page<File> & {group: string, groups: Record<string, number>, prompt: string | null, damage: string[]}} Files
 */

/** @type {Record<string, string>} */
const GROUPS = { source: "Source", output: "Build output", git: "Git's own" };
/** @type {Record<string, string>} */
const TONES = { added: "allow", removed: "deny", modified: "ask", renamed: "accent" };
/** So many diffs start open, if they are no longer than this. */
const MAX_OPENED_FILES = 10;
const MAX_OPENED_LINES = 200;
const MAX_OPENED_BYTES = 20_000;
const TYPE_BITS = 0o170000;
const SYMLINK = 0o120000;

export function collectedNotice() {
  return make("p", "notice", "This run's saved contents were removed, by ", code("reins gc"), " or for their age or size. Its changes can no longer be shown or undone.");
}

/** @param {File} file */
function describeMode({ old_mode, new_mode }) {
  const permissions = (/** @type {number} */ mode) => (mode & ~TYPE_BITS).toString(8).padStart(3, "0");
  if (!new_mode) return undefined;
  if ((new_mode & TYPE_BITS) === SYMLINK) return "symlink";
  if (!old_mode) return new_mode & 0o111 ? `mode ${permissions(new_mode)}` : undefined;
  return old_mode === new_mode ? undefined : `mode ${permissions(old_mode)} → ${permissions(new_mode)}`;
}

class FileRow {
  label = make("span", "file-label");
  lines = make("div", "");

  /**
   * @param {RunDetails} run
   * @param {number | undefined} prompt
   * @param {File} file
   * @param {boolean} startsOpen
   * @param {string} group
   */
  constructor(run, prompt, file, startsOpen, group) {
    this.file = file;
    /** @type {Pager} */
    this.pager = new Pager("Rows", async () => {
      await this.loader.now();
      if (this.element.getBoundingClientRect().top < 0) this.element.scrollIntoView();
    });
    /** @type {Loader<Patch>} */
    this.loader = new Loader(
      () => get(`runs/${run.id}/patch/${file.key}`, { prompt, old_key: this.file.old_key, offset: this.pager.offset }),
      (patch) => this.showPatch(patch),
    );
    // Git's own files go back together or not at all, so they get no button.
    const keys = [file.key];
    const action = run.is_staged
      ? button("", "Apply…", () => applyStage(run, file.path, keys))
      : button("", "Undo…", () => undo(run, { subject: prompt ? `what this prompt did to ${file.path}` : file.path, keys, prompt }));
    this.toggle = button("file-toggle", "", () => this.setOpen(!this.isOpen));
    this.toggle.append(this.label);
    this.body = make("div", "file-body", this.loader.problem, this.lines, this.pager.element);
    this.element = make("li", "file", make("header", "", this.toggle, group !== "git" && action), this.body);
    this.isOpen = startsOpen;
  }

  /** @param {File} file */
  update(file) {
    this.file = file;
    const notes = [describeMode(file), file.obstacle, file.conflict && "someone else has changed it too"];
    redraw(this.label, file, () => [
      badge(TONES[file.outcome] ?? "", file.outcome),
      code(file.old_path ? `${file.old_path} → ${file.path}` : file.path),
      lineCounts(file),
      ...notes.map((note) => note && make("small", "faint", note)),
    ]);
    this.setOpen(this.isOpen);
  }

  /** @param {boolean} isOpen */
  setOpen(isOpen) {
    this.isOpen = isOpen;
    this.toggle.ariaExpanded = `${isOpen}`;
    this.body.hidden = !isOpen;
    if (isOpen) this.loader.soon();
  }

  /** @param {Patch} patch */
  showPatch(patch) {
    this.pager.update(patch);
    const whyEmpty = patch.obstacle ? `Its lines cannot be compared: ${patch.obstacle}.` : "No line differs.";
    redraw(this.lines, patch, () => [patch.total ? numberedPatch(patch) : make("p", "empty", whyEmpty)]);
  }
}

/** @type {ViewMaker} */
export function filesView(run, filters) {
  if (run.is_collected) return { element: collectedNotice(), topics: [], refresh() {} };
  const prompt = run.is_staged ? undefined : Number(filters.prompt) || undefined;
  let group = filters.group;
  let shownGroup = "";
  /** @type {Set<File>} */
  let toOpen = new Set();

  const notices = make("div", "");
  const groupButtons = make("div", "segments");
  const note = make("p", "empty");
  const search = searchBox("Search files", filters.search ?? "", changeFilters);
  const pager = new Pager("Files", async () => {
    await loader.now();
    element.scrollIntoView();
  });
  pager.offset = Number(filters.offset) || 0;
  /** @type {KeyedList<File, FileRow>} */
  const list = new KeyedList(make("ol", "files"), (file) => file.key, (file) => new FileRow(run, prompt, file, toOpen.has(file), shownGroup));
  /** @type {Loader<Files>} */
  const loader = new Loader(() => get(`runs/${run.id}/files`, { prompt, group, search: search.value, offset: pager.offset }), draw);

  function changeFilters() {
    pager.offset = 0;
    keepFilters({ group, search: search.value });
    return loader.now();
  }

  /** @param {Files} files */
  function draw(files) {
    if (!element.isConnected) return;
    const isShort = (/** @type {File} */ file) => {
      const lines = (file.added ?? 0) + (file.removed ?? 0);
      return lines > 0 && lines <= MAX_OPENED_LINES && (file.bytes ?? 0) <= MAX_OPENED_BYTES;
    };
    if (files.total === 1) toOpen = new Set(files.items);
    else toOpen = new Set(files.group === "source" ? files.items.slice(0, MAX_OPENED_FILES).filter(isShort) : []);
    shownGroup = files.group;
    keepFilters({ offset: files.offset || undefined });
    list.update(files.items);
    pager.update(files);
    subscribe(run.id, files.items.map((file) => file.key));
    fill(note, files.total === 0 && (search.value ? "No file matches." : "No file differs."));
    redraw(groupButtons, [files.group, files.groups], () => Object.keys(files.groups).map((name) => groupButton(name, files)));
    redraw(notices, [files.prompt, files.damage, files.group], () => [
      run.is_staged && make("p", "notice", "These changes are staged. Your files stay as they are until you apply them."),
      files.prompt !== null && make("p", "notice", "What one prompt changed: ", make("b", "", files.prompt), " ", link("", addressOf(run.id, "files"), "Show the whole run")),
      files.group === "git" && make("p", "notice", "These go with the commits and branches that they belong to. An undo leaves git's objects in place."),
      ...files.damage.map((sentence) => make("p", "notice deny", sentence)),
    ]);
  }

  /**
   * @param {string} name
   * @param {Files} files
   */
  function groupButton(name, files) {
    const choose = () => {
      group = name;
      return changeFilters();
    };
    return Object.assign(button("", `${GROUPS[name]} ${files.groups[name].toLocaleString()}`, choose), { ariaPressed: `${name === files.group}` });
  }

  const element = make("div", "", notices, make("div", "tools", groupButtons, search), loader.problem, list.element, note, pager.element);
  return { element, topics: ["changes", "files"], refresh: () => loader.soon() };
}
