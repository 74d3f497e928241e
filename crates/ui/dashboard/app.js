// Joins the page's three parts: the list of runs, the chosen run and the questions.

import { addressOf, currentAddress } from "./address.js";
import { byId, code, fill, make } from "./dom.js";
import { loadQuestions, setConnected } from "./questions.js";
import { RunPage } from "./run.js";
import { RunList } from "./runs.js";
import { ServerError, followUpdates, subscribe } from "./server.js";

/** @import {Run} from "./runs.js" */
/** @import {Topic} from "./server.js" */

/** With less room, the list and the run take turns on the screen. See layout.css. */
const hasRoomForBoth = matchMedia("(min-width: 48rem)");
const runList = new RunList(byId("runs"), openFirst);
/** @type {RunPage | undefined} */
let runPage;

/** @param {Run | undefined} first */
function openFirst(first) {
  if (currentAddress().run) return;
  if (first && hasRoomForBoth.matches) location.replace(addressOf(first.id));
  if (!first) fill(byId("run"), make("p", "empty", "Start an agent with ", code("reins claude"), ", and it appears here."));
}

function showAddress() {
  const { run, tab, filters } = currentAddress();
  document.body.classList.toggle("has-run", run !== "");
  if (run !== runPage?.id) {
    runPage?.close();
    runPage = run ? new RunPage(run) : undefined;
    fill(byId("run"), runPage?.element);
    scrollTo(0, 0);
  }
  subscribe(runPage?.id);
  runPage?.show(tab, filters);
  runList.markCurrent();
}

/** @param {Topic} topic */
function onChange(topic) {
  if (topic === "questions") loadQuestions();
  if (topic === "runs") runList.loader.soon();
  runPage?.refresh(topic);
}

/** @param {unknown} problem */
function onConnection(problem) {
  const banner = byId("connection");
  const hasRestarted = problem instanceof ServerError && problem.status === 401;
  banner.hidden = !problem;
  banner.textContent = hasRestarted
    ? "The dashboard was started again. Open the new address that it printed."
    : "The connection to the dashboard is lost, so this page may be out of date. Trying again…";
  setConnected(!problem);
}

addEventListener("hashchange", showAddress);
showAddress();
followUpdates(onChange, onConnection);
