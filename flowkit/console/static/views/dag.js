import { need, optional } from "../lib/api.js";
import { h, markdown } from "../lib/dom.js";
import { select } from "../lib/fields.js";
import { duration, words } from "../lib/format.js";
import { card, graph } from "../lib/graph.js";
import { split } from "../lib/panel.js";
import { changed, go, link } from "../lib/route.js";
import { badge, empty, facts, heading, muted, name, section, spacer, tabs, tone, toolbar, when, whenLoaded } from "../lib/widgets.js";
import { backfillButton, clearButton, markButton, parameterList, pauseSwitch, triggerButton } from "./dag-actions.js";
import { importError } from "./dags.js";
import { durationsView } from "./durations.js";
import { ganttChart } from "./gantt.js";
import { gridView } from "./grid.js";
import { mappedSummary, noRuns, readRun, runTitle, taskLink } from "./runs.js";
import { schedulerAbsence } from "./scheduler.js";
import { runPanel, taskPanel } from "./task.js";

const VIEWS = new Map([
  ["grid", ["Grid", gridView]],
  ["graph", ["Graph", graphView]],
  ["gantt", ["Gantt", ganttView]],
  ["durations", ["Durations", durationsView]],
  ["docs", ["Docs", docsView]],
]);

const hasRunPanel = (view) => ["grid", "durations"].includes(view);

// A run left in the address would open its own panel in place of the task's.
const withoutTask = (view, query) => changed({ task: null, map: null, try: null, run: hasRunPanel(view) ? null : query.run });

export function dagPage(query, id, asked) {
  const dag = need(["dags", id]);
  const all = optional(() => need(["dags"], {}, { every: 10 }));
  const view = VIEWS.has(asked) ? asked : "grid";
  const run = query.run ?? dag.last_run?.run_id;
  return [
    heading({ DAGs: link(["dags"]) }, id, pauseSwitch(dag), dag.is_paused && badge("paused"), !dag.is_active && badge("removed", "not loaded"),
      muted(name(dag.description)), spacer(), h("code.muted", name(dag.schedule)),
      dag.next_run && !dag.is_paused && h("span.figure", "next run ", h("b", when(dag.next_run))), backfillButton(dag), triggerButton(dag)),
    tabs("Views of the DAG", view, [...VIEWS].map(([each, [title]]) => [each, title, link(["dags", id, each], query)])),
    all && schedulerAbsence(all),
    all?.import_errors.filter(({ file }) => file === dag.file).map(importError),
    split(view, whenLoaded(() => VIEWS.get(view)[1](dag, query, run)),
      query.task ? taskPanel(dag, run, query, withoutTask(view, query)) : hasRunPanel(view) && query.run && runPanel(dag, run)),
  ];
}

function runPicker(dag, runId, { end }) {
  const listed = optional(() => need(["dags", dag.dag_id, "runs"], { end }, { every: 3 })) ?? dag;
  const runs = listed.runs.map((run) => [run.run_id, runTitle(run)]);
  if (!runs.some(([id]) => id === runId)) runs.push([runId, runId]);
  const onchange = (event) => go(changed({ run: event.target.value, map: null, try: null, zoom: null }));
  const turn = (text, to, run) => h("a.button", { href: changed({ end: to, run, map: null, try: null, zoom: null }) }, text);
  const [oldest, target] = [listed.runs.at(-1), { run_id: runId }];
  return toolbar(h("label.check", "Run", select({ value: runId, onchange }, runs)),
    listed.more && turn("Earlier runs", oldest.logical_date, oldest.run_id), end && turn("Latest runs", null, null), spacer(),
    clearButton(dag.dag_id, target), markButton(dag.dag_id, target));
}

function graphView(dag, query, runId) {
  const version = JSON.stringify([dag.groups, dag.tasks]);
  const layout = need(["dags", dag.dag_id, "graph"], {}, { every: Infinity, version });
  const run = runId && optional(() => readRun(dag, runId));
  const column = run && optional(() => need(["dags", dag.dag_id, "grid"], { end: run.logical_date, limit: 1 }));
  const cells = new Map(Object.entries(column?.runs.find((each) => each.run_id === runId)?.cells ?? {}));
  const node = ({ id, title, subtitle }) => {
    const { state, duration: seconds, mapped } = cells.get(id) ?? {};
    const hint = [id, words(state), mappedSummary(mapped), duration(seconds)].filter(Boolean).join(" · ");
    return card({ href: taskLink(runId, id), tone: `${tone(state)} filled`, selected: id === query.task, title: hint },
      h(".line.title", name(title)),
      h(".line.muted", state ? h("span.status", state === "success" ? duration(seconds) || "success" : words(state)) : name(subtitle)));
  };
  return [runId && runPicker(dag, runId, query), graph(layout, { title: `Graph of ${dag.dag_id}`, node, selected: query.task })];
}

function ganttView(dag, query, runId) {
  if (!runId) return noRuns();
  return [runPicker(dag, runId, query), whenLoaded(() => ganttChart(dag, readRun(dag, runId), query))];
}

function docsView(dag) {
  return h(".document",
    dag.doc_html ? markdown(dag.doc_html) : empty("No docs", "Give the DAG a ", h("code", "doc_md"), ", and it shows here."),
    section("Definition", facts([
      ["File", dag.file],
      ["Schedule", dag.schedule],
      ["Owners", dag.owners.join(", ") || null],
      ["Tags", dag.tags.join(", ") || null],
      ["Tasks", dag.task_count],
    ])),
    dag.parameters.length > 0 && section("Params", parameterList(dag)));
}
