import { share } from "../lib/charts.js";
import { h } from "../lib/dom.js";
import { duration, stamp, words } from "../lib/format.js";
import { choice, described, muted, name, table, tone } from "../lib/widgets.js";
import { runWindow, stateLegend, taskLink } from "./runs.js";

const ORDERS = { dag: "DAG order", duration: "Slowest first" };

export const durationsView = (dag, query) => runWindow(dag, query, (grid) => durationTable(grid, query),
  [choice("Order of tasks", "sort", query.sort === "duration" ? "duration" : "dag", ORDERS), stateLegend()]);

function median(values) {
  const sorted = values.toSorted((one, other) => one - other);
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
}

/** A small chart for each task, on a scale of its own: sixty lines in one chart could not be read. */
function durationTable({ tasks, runs }, query) {
  const series = (task, points) => {
    const known = points.map((point) => point?.duration).filter((seconds) => seconds != null);
    return { task, points, ...(known.length && { last: known.at(-1), median: median(known), longest: Math.max(...known) }) };
  };
  const ofTasks = tasks.map((task) => series(task, runs.map((run) => run.cells[task])));
  if (query.sort === "duration") ofTasks.sort((one, other) => (other.median ?? -1) - (one.median ?? -1));
  const rows = [series(null, runs), ...ofTasks];
  const bars = ({ task, points, longest }) => h(".bars", points.map((point, index) => {
    const run = runs[index];
    const label = described(stamp(run.logical_date), words(point?.state), duration(point?.duration));
    return h("a", { key: run.run_id, href: taskLink(run.run_id, task), ...label, tabindex: -1 },
      h("i", { class: tone(point?.state), style: { height: share(point?.duration ?? 0, longest) } }));
  }));
  const [first, last] = [runs[0], runs.at(-1)];
  const columns = [
    ["Task", ({ task }) => (task ? h("a", { href: taskLink(last.run_id, task) }, name(task)) : h("strong", "Whole run"))],
    [`${stamp(first.logical_date)} to ${stamp(last.logical_date)}`, bars, "wide chart"],
    ["Last", (row) => duration(row.last), "number"],
    ["Median", (row) => duration(row.median), "number"],
    ["Longest", (row) => muted(duration(row.longest)), "number"],
  ];
  return table(columns, rows, { key: (row) => row.task, selected: (row) => row.task === query.task });
}
