// The rows of a Gantt chart: a tree of groups, mapped tasks and instances.

import { epoch, now } from "../lib/format.js";
import { instanceName } from "./runs.js";

const MOST_UNFOLDED_INSTANCES = 10;

export const ORDERS = {
  dag: ["DAG order", (one, other) => one.position - other.position || one.index - other.index],
  start: ["By start", (one, other) => one.start - other.start || 0],
  duration: ["Slowest first", (one, other) => (other.seconds ?? -1) - (one.seconds ?? -1)],
};

/** From when to when an attempt or an instance ran, in epoch seconds. */
export const spanOf = ({ state, start_date: start, end_date: end }) => [epoch(start), epoch(end) ?? (state === "running" ? now() : epoch(start))];

/** The same time, with what overlaps joined. */
export function merged(spans) {
  const joined = [];
  for (const [from, to] of spans.toSorted((one, other) => one[0] - other[0])) {
    const last = joined.at(-1);
    if (last && from <= last[1]) last[1] = Math.max(last[1], to);
    else joined.push([from, to]);
  }
  return joined;
}

/** A row has an id, a title, `children` or an `instance`, and all the `instances` and `attempts` under it. */
export function rowTree(dag, run) {
  const attempts = Map.groupBy(run.attempts.filter((attempt) => attempt.start_date), instanceName);
  const tasks = new Map(dag.tasks.map((task, position) => [task.task_id, { group: task.group, position }]));
  const root = { children: [] };
  const groups = new Map();
  const groupRow = (id) => {
    if (id == null) return root;
    if (!groups.has(id)) {
      groups.set(id, { id, title: id, children: [] });
      groupRow(dag.groups[id]).children.push(groups.get(id));
    }
    return groups.get(id);
  };
  for (const [taskId, instances] of Map.groupBy(run.instances, (instance) => instance.task_id)) {
    const { group, position = tasks.size } = tasks.get(taskId) ?? {};
    const rows = instances.map((instance) => {
      const id = instanceName(instance);
      return { id, title: id, instance, position, index: instance.map_index, instances: [instance], attempts: attempts.get(id) ?? [] };
    });
    const mapped = { id: `${taskId} []`, title: taskId, taskId, children: rows, startsFolded: rows.length > MOST_UNFOLDED_INSTANCES };
    groupRow(group).children.push(instances.at(-1).map_index >= 0 ? mapped : rows[0]);
  }
  return measured(root);
}

function measured(row) {
  if (row.children) {
    row.children.forEach(measured);
    row.instances = row.children.flatMap((child) => child.instances);
    row.attempts = row.children.flatMap((child) => child.attempts);
    row.position = row.children.reduce((least, child) => Math.min(least, child.position), Infinity);
    row.index = 0;
  }
  const spans = merged(row.instances.filter((instance) => instance.start_date && row.attempts.length).map(spanOf));
  row.start = spans[0]?.[0] ?? Infinity;
  row.seconds = spans.length ? spans.reduce((sum, [from, to]) => sum + to - from, 0) : null;
  return row;
}

export const leaves = (row) => row.children?.flatMap(leaves) ?? [row];

/** The rows that show, from the top down. `toggled` has the ids of those that are not as they start. */
export function visibleRows(parent, compare, toggled, depth = 0) {
  return parent.children.toSorted(compare).flatMap((row) => {
    const isFolded = Boolean(row.startsFolded) !== toggled.has(row.id);
    return [{ ...row, depth, isFolded }, ...(row.children && !isFolded ? visibleRows(row, compare, toggled, depth + 1) : [])];
  });
}
