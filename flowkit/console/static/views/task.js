import { need } from "../lib/api.js";
import { h, markdown } from "../lib/dom.js";
import { count, duration, elapsed, size, stamp } from "../lib/format.js";
import { panel } from "../lib/panel.js";
import { changed, link } from "../lib/route.js";
import { badge, choice, chosenPane, code, empty, facts, failure, logView, muted, notice, section, spacer, table, toolbar, whenLoaded } from "../lib/widgets.js";
import { clearButton, markButton } from "./dag-actions.js";
import { instanceName, readRun, taskLink } from "./runs.js";

const PANES = { log: "Log", details: "Details", rendered: "Rendered", xcoms: "XComs", docs: "Docs" };

const timing = (each) => [
  ["Started", each.start_date && stamp(each.start_date)],
  ["Ended", each.end_date && stamp(each.end_date)],
  ["Duration", duration(elapsed(each)) || null],
];

export function runPanel(dag, runId) {
  const details = (run) => [
    toolbar(badge(run.state), spacer(), h("a.button", { href: link(["dags", dag.dag_id, "gantt"], { run: runId }) }, "Gantt chart"),
      clearButton(dag.dag_id, { run_id: runId }), markButton(dag.dag_id, { run_id: runId })),
    facts([
      ["Type", run.run_type],
      ["Logical date", stamp(run.logical_date)],
      ["Data interval", `${stamp(run.data_interval_start)} to ${stamp(run.data_interval_end)}`],
      ...timing(run),
    ]),
    section("Tasks", toolbar([...Map.groupBy(run.instances, (each) => each.state)].map(([state, found]) =>
      h("span", badge(state), " ", count(found.length))))),
    Object.keys(run.conf ?? {}).length > 0 && section("Configuration", code(run.conf_text)),
  ];
  return panel({ kind: "Run", title: runId, close: changed({ run: null }) }, whenLoaded(() => details(readRun(dag, runId))));
}

export function taskPanel(dag, runId, query, close) {
  const task = dag.tasks.find((each) => each.task_id === query.task);
  const body = () => {
    const instances = runId ? readRun(dag, runId).instances.filter((each) => each.task_id === query.task) : [];
    const isLacking = instances.every((each) => each.state === "removed");
    if (!instances.length) {
      const offer = runId && task && toolbar(spacer(), clearButton(dag.dag_id, { run_id: runId, task_id: query.task, map_index: null, new_tasks: true }));
      return [offer, notice("quiet", runId ? "This run does not have the task." : "It has not run yet."), definition(task), docs(task)];
    }
    const chosen = instances.find((each) => each.map_index === Number(query.map ?? -1));
    const target = { run_id: runId, task_id: query.task, map_index: chosen?.map_index >= 0 ? chosen.map_index : null };
    return [
      toolbar(chosen ? badge(chosen.state) : badge("mapped", `${count(instances.length)} mapped`),
        target.map_index !== null && h("a", { href: taskLink(runId, query.task) }, "All mapped"),
        muted(duration(chosen && elapsed(chosen))), spacer(), clearButton(dag.dag_id, { ...target, new_tasks: isLacking }), markButton(dag.dag_id, target)),
      chosen ? instanceDetails(dag.dag_id, task, { ...target, map_index: chosen.map_index }, query) : mappedTable(runId, instances),
    ];
  };
  const title = instanceName({ task_id: query.task, map_index: query.map });
  return panel({ kind: "Task", title, close }, whenLoaded(body));
}

function mappedTable(runId, instances) {
  const columns = [
    ["Index", (each) => h("a", { href: taskLink(runId, each.task_id, each.map_index) }, `[${each.map_index}]`), "wide"],
    ["State", (each) => badge(each.state)],
    ["Attempts", (each) => each.try_number, "number"],
    ["Duration", (each) => duration(elapsed(each)), "number"],
  ];
  const failedFirst = instances.toSorted((one, other) => (other.state === "failed") - (one.state === "failed"));
  return table(columns, failedFirst, { key: (each) => each.map_index });
}

function instanceDetails(dag, task, target, query) {
  const pane = chosenPane(PANES, query);
  const panes = {
    log: ({ attempts }) => log(dag, target, attempts, query),
    details: ({ instance, attempts }) => [
      facts([["Run", target.run_id], ...timing(instance), ["Next attempt", instance.due && stamp(instance.due)]]),
      attempts.length > 0 && section("Attempts", attemptTable(attempts)),
      definition(task),
    ],
    rendered: ({ rendered }) => blocks(Object.entries(rendered), "No rendered fields"),
    xcoms: ({ xcoms }) => blocks(xcoms.map(({ key, value, truncated }) => [truncated ? `${key} (its start)` : key, value]), "No XComs"),
    docs: () => docs(task) || empty("No docs", "Give the task a ", h("code", "doc_md"), ", and it shows here."),
  };
  return [choice("Details of the task", "pane", pane, PANES, "tabs"), whenLoaded(() => panes[pane](need(["dags", dag, "task"], target)))];
}

const blocks = (pairs, none) => (pairs.length ? pairs.map(([title, text]) => section(h("bdi", title), code(text))) : empty(none));
const docs = (task) => task?.doc_html && markdown(task.doc_html);

const definition = (task) => task && section("Definition", facts([
  ["Operator", task.operator],
  ["Upstream", task.upstream.join(", ") || null],
  ["Trigger rule", task.trigger_rule],
  ["Retries", task.retries],
  ["Pool", task.pool],
  ["Owner", task.owner || null],
]));

const attemptTable = (attempts) => table([
  ["Attempt", (each) => h("a", { href: changed({ pane: "log", try: each.try_number }) }, `Log ${each.try_number}`), "wide"],
  ["State", (each) => badge(each.state)],
  ["Started", (each) => stamp(each.start_date), "number"],
  ["Duration", (each) => duration(elapsed(each)), "number"],
], attempts);

function log(dag, target, attempts, query) {
  const shown = attempts.findLast((each) => each.try_number === Number(query.try)) ?? attempts.at(-1);
  if (!shown) return empty("No log", "The task has made no attempt in this run.");
  const numbers = Object.fromEntries(attempts.map(({ try_number: number }) => [number, number]));
  const text = () => {
    const pace = { every: shown.end_date ? Infinity : 1, version: `${shown.state} ${shown.end_date}` };
    const found = need(["dags", dag, "log"], { ...target, try_number: shown.try_number }, pace);
    return [
      found.truncated && h("p.muted", `This is the end of a log of ${size(found.size)}.`),
      found.text ? logView(`${target.run_id} ${shown.try_number}`, found.text) : muted("The log is empty."),
    ];
  };
  return [
    toolbar("Attempt", choice("Attempts", "try", String(shown.try_number), numbers), badge(shown.state), spacer(), muted(stamp(shown.start_date))),
    failure(shown),
    whenLoaded(text),
  ];
}
