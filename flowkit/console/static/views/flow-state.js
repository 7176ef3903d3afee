// How the state of a flow or a step is shown, wherever it is.

import { h } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { link } from "../lib/route.js";
import { badge, code, muted, notice } from "../lib/widgets.js";

/** For a flow or a step, to run is to be well; for a task it is to be unfinished. */
export const flowState = (state) => (state === "running" ? "running flow" : state);
/** A step that someone stopped needs someone to start it, unlike one whose flow is not running. */
export const stepState = (step) => (step.halted ? "halted" : step.state);
export const stateText = (state) => (state === "halted" ? "stopped" : state);
export const flowBadge = (state) => badge(flowState(state), stateText(state));

export const heldLink = (flow, held, text = count(held)) =>
  held ? h("a.tinted.tone-bad", { href: link(["flows", flow, "held"]) }, text) : muted("0");

export const loadProblems = ({ file, name: flow, state, problems }) =>
  problems.length > 0 && notice("bad",
    h("strong", `${file ?? flow} ${state === "running" ? "does not load" : "cannot run"}.`),
    state === "running" && " Its last good version still runs.", code(problems.join("\n")));
