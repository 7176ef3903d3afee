// What the views of a DAG's runs share.

import { need } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { stamp, words } from "../lib/format.js";
import { changed } from "../lib/route.js";
import { choice, empty, spacer, tone, toolbar, whenLoaded } from "../lib/widgets.js";

const LEGEND = { success: "success", running: "running", failed: "failed", up_for_retry: "retry or upstream failed", skipped: "skipped", queued: "queued" };

export const readRun = (dag, runId) => need(["dags", dag.dag_id, "run"], { run_id: runId });
export const runTitle = (run) => `${stamp(run.logical_date)} · ${run.run_type} · ${words(run.state)}`;
export const instanceName = ({ task_id: task, map_index: index }) => (index !== null && index >= 0 ? `${task} [${index}]` : task);
export const noRuns = () => empty("No runs yet", "Trigger one, or wait for the schedule.");
export const taskLink = (run, task, map = null) => changed({ run, task, map, try: null });
export const mappedSummary = (mapped) => Object.entries(mapped ?? {}).map(([state, count]) => `${count} ${words(state)}`).join(", ");

/** The controls that choose a stretch of runs, and what `draw` makes of those. */
export function runWindow(dag, { limit = "25", end }, draw, legend) {
  const body = () => {
    const grid = need(["dags", dag.dag_id, "grid"], { limit, end });
    const turn = (text, to) => h("a.button", { href: changed({ end: to }) }, text);
    return [
      grid.runs.length ? draw(grid) : noRuns(),
      toolbar(grid.more && turn("Earlier runs", grid.runs[0].logical_date), end && turn("Latest runs", null)),
    ];
  };
  return [toolbar("Runs", choice("Runs shown", "limit", limit, { 25: "25", 50: "50", 100: "100" }), spacer(), legend), whenLoaded(body)];
}

export const stateLegend = () =>
  h(".legend.optional", Object.entries(LEGEND).map(([state, text]) => h("span", h("i.cell", { class: tone(state) }), text)));
