import { share, ticks } from "../lib/charts.js";
import { h, redraw } from "../lib/dom.js";
import { count, duration, elapsed, epoch, plural, stamp, words } from "../lib/format.js";
import { changed, go, replace } from "../lib/route.js";
import { choice, described, empty, muted, name, spacer, tone, toolbar, viewButton } from "../lib/widgets.js";
import { leaves, merged, ORDERS, rowTree, spanOf, visibleRows } from "./gantt-rows.js";
import { instanceName, stateLegend, taskLink } from "./runs.js";

const [SHORTEST_SPAN, SHORTEST_DRAG] = [0.001, 6];
let drag = null;

// A stored attempt of a rescheduled sensor may have the time at which its last poke was queued.
const queuedAt = (attempt) => Math.min(epoch(attempt.queued_at ?? attempt.start_date), epoch(attempt.start_date));

export function ganttChart(dag, run, query) {
  const tree = rowTree(dag, run);
  if (!tree.attempts.length) return empty("No task of this run has started");
  const axis = timeAxis(tree.attempts, query.zoom);
  const order = Object.hasOwn(ORDERS, query.sort) ? query.sort : "dag";
  const toggled = new Set(query.fold?.split(",").filter(Boolean));
  const titles = Object.fromEntries(Object.entries(ORDERS).map(([id, [title]]) => [id, title]));
  const marks = ticks(axis.span);
  const tick = share(marks[1] ?? axis.span, axis.span);
  const offset = (mark) => (mark ? `${axis.isZoomed ? "+" : ""}${duration(mark)}` : "0");

  const line = (row) => {
    const { instance } = row;
    const selected = instance && instance.task_id === query.task && instance.map_index === Number(query.map ?? instance.map_index);
    return h(".row", { key: row.id, class: selected && "selected" },
      label(row, run, toggled),
      h(".track", { style: { "--tick": tick } }, instance ? row.attempts.map((attempt) => bar(attempt, run, axis)) : summaryBars(row, axis)),
      muted(row.seconds === null ? words(instance?.state ?? "") : duration(row.seconds)));
  };
  return [
    toolbar(choice("Order of tasks", "sort", order, titles), slowest(tree, run), spacer(), zoomButtons(axis)),
    h(".gantt", { role: "group", "aria-label": "Gantt chart", ...dragging(axis) },
      h(".row.axis", muted(stamp(axis.from)),
        h(".track", marks.map((mark) => h("span", { style: { left: share(mark, axis.span) } }, offset(mark))), band()), muted("Duration")),
      visibleRows(tree, ORDERS[order][1], toggled).map(line)),
    toolbar(muted("Drag across the chart to zoom."), spacer(), stateLegend()),
  ];
}

/** `zoom` is "from,to", in seconds from the run's first attempt. */
function timeAxis(attempts, zoom) {
  const start = attempts.reduce((least, attempt) => Math.min(least, queuedAt(attempt)), Infinity);
  const whole = Math.max(SHORTEST_SPAN, attempts.reduce((most, attempt) => Math.max(most, spanOf(attempt)[1]), start) - start);
  const asked = zoom?.split(",").map(Number) ?? [];
  const isZoomed = asked[0] >= 0 && asked[1] > asked[0] && asked[0] < whole;
  const [first, last] = isZoomed ? [asked[0], Math.min(asked[1], whole)] : [0, whole];
  const [from, span] = [start + first, last - first];
  return {
    from,
    span,
    isZoomed,
    shows: (begin, end) => !isZoomed || (end >= from && begin <= from + span),
    place: (begin, end) => ({ left: share(Math.max(0, begin - from), span), width: share(Math.min(end, from + span) - Math.max(begin, from), span) }),
    /** The link to a part of what shows, given as shares of it. */
    part(left, right) {
      const length = Math.max(SHORTEST_SPAN, (right - left) * span);
      const begin = Math.max(0, Math.min(first + left * span, whole - length));
      return changed({ zoom: length >= whole ? null : `${begin.toFixed(4)},${(begin + length).toFixed(4)}` });
    },
  };
}

function zoomButtons(axis) {
  const move = (text, title, left, right, disabled) =>
    viewButton(text, () => replace(axis.part(left, right)), { ...described(title), disabled, "data-repeats": true });
  return [
    move("‹", "Earlier", -0.5, 0.5, !axis.isZoomed), move("›", "Later", 0.5, 1.5, !axis.isZoomed),
    move("+", "Zoom in", 0.25, 0.75), move("−", "Zoom out", -0.5, 1.5, !axis.isZoomed),
    viewButton("Fit", () => replace(changed({ zoom: null })), { disabled: !axis.isZoomed }),
  ];
}

const draggedShares = () => [drag.from, drag.to].map((x) => Math.max(0, Math.min(1, (x - drag.box.left) / drag.box.width))).sort((one, other) => one - other);

function band() {
  if (!drag) return null;
  const [left, right] = draggedShares();
  return h("i.band", { style: { left: share(left, 1), width: share(right - left, 1) } });
}

const dragging = (axis) => ({
  onpointerdown({ target, currentTarget, pointerId, clientX, button: pressed }) {
    if (pressed || target.closest("a") || !target.closest(".track")) return;
    drag = { box: target.closest(".track").getBoundingClientRect(), from: clientX, to: clientX };
    currentTarget.setPointerCapture(pointerId);
  },
  onpointermove({ clientX }) {
    if (!drag) return;
    drag.to = clientX;
    redraw();
  },
  onpointerup() {
    if (drag && Math.abs(drag.to - drag.from) >= SHORTEST_DRAG) go(axis.part(...draggedShares()));
    endDrag();
  },
  onpointercancel: endDrag,
  mounted: endDrag, // The chart may have gone in the middle of a drag.
});

function endDrag() {
  drag = null;
  redraw();
}

function slowest(tree, run) {
  const { instance, title, seconds } = leaves(tree).reduce((most, row) => ((row.seconds ?? -1) > (most.seconds ?? -1) ? row : most));
  return seconds !== null && h("span.slowest", muted("Slowest"),
    h("a", { href: taskLink(run.run_id, instance.task_id, instance.map_index) }, name(title)), muted(duration(seconds)));
}

function label({ id, title, depth, children, instance, instances, taskId, isFolded }, run, toggled) {
  const fold = () => {
    const ids = toggled.has(id) ? [...toggled].filter((each) => each !== id) : [...toggled, id];
    const href = changed({ fold: ids.join(",") || null });
    return h("a.fold", { href, "aria-expanded": String(!isFolded), ...described(`${isFolded ? "Unfold" : "Fold"} ${title}`) }, isFolded ? "▸" : "▾");
  };
  const task = instance?.task_id ?? taskId;
  return h(".label", { style: { "--depth": depth } },
    children ? fold() : h("span.fold"),
    task ? h("a", { href: taskLink(run.run_id, task, instance?.map_index) }, name(title)) : name(title),
    children && muted(count(instances.length)));
}

function bar(attempt, run, axis) {
  const [queued, [began, ended]] = [queuedAt(attempt), spanOf(attempt)];
  const text = described(instanceName(attempt), `attempt ${attempt.try_number}`, words(attempt.state), duration(elapsed(attempt)));
  const href = changed({ run: run.run_id, task: attempt.task_id, map: attempt.map_index, try: attempt.try_number, pane: "log" });
  return [
    axis.shows(queued, began) && h("i.wait", { style: axis.place(queued, began), title: `Queued for ${duration(began - queued)}` }),
    axis.shows(began, ended) && h("a.bar", { href, ...text, class: tone(attempt.state), style: axis.place(began, ended) }),
  ];
}

/** When anything under the row ran, with what did not succeed on top. */
function summaryBars({ attempts }, axis) {
  const byState = [...Map.groupBy(attempts, (attempt) => attempt.state)].sort(([one], [other]) => (other === "success") - (one === "success"));
  return byState.map(([state, found]) => merged(found.map(spanOf)).filter((span) => axis.shows(...span)).map((span) =>
    h("i.summary", { class: tone(state), style: axis.place(...span), title: `${plural(found.length, "attempt")} · ${words(state)}` })));
}
