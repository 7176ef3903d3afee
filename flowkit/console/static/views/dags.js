import { need } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { split } from "../lib/panel.js";
import { changed, link } from "../lib/route.js";
import { badge, code, described, empty, filterBox, heading, muted, name, notice, passesFilter, spacer, table, tone, when, whenLoaded } from "../lib/widgets.js";
import { pauseSwitch, triggerButton } from "./dag-actions.js";
import { runTitle } from "./runs.js";
import { schedulerAbsence } from "./scheduler.js";

export const dagsPage = () => [heading({}, "DAGs", spacer(), filterBox("Filter by id, tag or owner")), split("dags", whenLoaded(list))];

export function importError({ file, problems }) {
  const isBroken = problems.some((problem) => !problem.warning);
  const lines = problems.map(({ line, message }) => `${file}${line ? `:${line}` : ""}: ${message}`);
  return notice(isBroken ? "bad" : "warn",
    h("details", { key: file, open: isBroken },
      h("summary", h("strong", file), isBroken ? " does not import" : " has warnings"), code(lines.join("\n"))));
}

function list() {
  const all = need(["dags"]);
  const { dags, import_errors: errors } = all;
  const shown = dags.filter((dag) => passesFilter(dag.dag_id, dag.description, ...dag.tags, ...dag.owners));
  const runLink = (dag, run) => h("a.cell", {
    key: run.run_id, class: tone(run.state), ...described(runTitle(run)), tabindex: -1,
    href: link(["dags", dag.dag_id, "grid"], { run: run.run_id }),
  });
  const columns = [
    ["On", pauseSwitch],
    ["DAG", (dag) => [
      h("a.strong", { href: link(["dags", dag.dag_id]) }, name(dag.dag_id)),
      dag.description && h("small", name(dag.description)),
    ], "wide widest"],
    ["Tags", (dag) => h(".name", dag.tags.map((tag) => h("a.tag", { href: changed({ filter: tag }) }, tag))), "wide optional"],
    ["Owners", (dag) => muted(name(dag.owners.join(", "))), "optional"],
    ["Schedule", (dag) => h("code", name(dag.schedule)), "roomy"],
    ["Tasks", (dag) => count(dag.task_count), "number optional"],
    ["Recent runs", (dag) => h(".cells", dag.runs.toReversed().map((run) => runLink(dag, run))), "roomy"],
    ["Last run", ({ last_run: last }) => (last ? [badge(last.state), " ", muted(when(last.start_date))] : muted("never"))],
    ["Next run", (dag) => (!dag.is_active ? badge("removed", "not loaded") : dag.is_paused ? muted("paused") : when(dag.next_run)), "roomy"],
    ["", triggerButton, "actions roomy"],
  ];
  return [
    dags.length > 0 && schedulerAbsence(all),
    shown.length ? table(columns, shown, { key: (dag) => dag.dag_id })
      : dags.length ? empty("No DAG matches the filter")
        : empty("No DAGs yet", "Save a DAG file in the folder that is served, and it shows here."),
    errors.map(importError),
  ];
}
