import { need } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, percent, size } from "../lib/format.js";
import { panel } from "../lib/panel.js";
import { changed, here } from "../lib/route.js";
import { badge, empty, figure, meter, muted, name, notice, spacer, table, toolbar, when, whenLoaded } from "../lib/widgets.js";
import { heldLink } from "./flow-state.js";

const PAGE = 50;

export const queueName = ({ source, relationship }) => (source ? `${source} · ${relationship}` : "parked or retried");
export const fillMeter = (queue) => meter(queue.fill, queue.is_full || queue.fill > 0.8 ? "warn" : "active");

export function queueTable(flow, query) {
  if (!flow.queues.length) return empty("This flow has no queues");
  const columns = [
    ["From", (queue) => h("a.strong", { href: here({ queue: queue.id }) }, name(queueName(queue))), "wide"],
    ["To", (queue) => name(queue.step), "wide"],
    ["Fill", (queue) => [fillMeter(queue), " ", queue.is_full ? badge("blocked", "full") : percent(queue.fill)], "roomy"],
    ["Queued", (queue) => count(queue.count), "number"],
    ["Limit", (queue) => muted(queue.max_count && count(queue.max_count)), "number optional"],
    ["Size", (queue) => size(queue.size), "number roomy"],
    ["Held", (queue) => heldLink(flow.name, queue.held), "number"],
  ];
  return table(columns, flow.queues, { key: (queue) => queue.id, selected: (queue) => queue.id === query.queue });
}

export function queuePanel(flow, query) {
  const queue = flow.queues.find((each) => each.id === query.queue);
  const frame = { kind: "Queue", title: queue ? `${queueName(queue)} → ${queue.step}` : "Gone", close: here() };
  if (!queue) return panel(frame, empty("The flow has no such queue now"));
  const { step, source, relationship } = queue;
  return panel(frame,
    toolbar(figure("queued", count(queue.count)), figure("in all", size(queue.size)), spacer(), fillMeter(queue), percent(queue.fill)),
    queue.is_full && notice("warn", `This queue is full, so ${source} waits until ${step} makes room.`),
    whenLoaded(() => waitingList(flow.name, { step, source, relationship }, query)));
}

/** A page of the FlowFiles that `selection` means. */
export function waitingList(flow, selection, query) {
  const offset = Math.max(0, parseInt(query.offset, 10) || 0);
  const { items, more, total } = need(["flows", flow, "flowfiles"], { ...selection, offset, limit: PAGE }, { every: 2 });
  const turn = (text, to) => h("a.button", { href: changed({ offset: to || null }) }, text);
  if (!items.length) return empty("Nothing waits here", offset > 0 && turn("First page", 0));
  const columns = [
    ["FlowFile", (item) => h("a", { href: changed({ file: item.uuid }) }, name(item.filename || item.uuid)), "wide"],
    selection.group ? ["Error", (item) => name(item.error), "wide"] : ["State", (item) => badge(item.state)],
    ["Size", (item) => size(item.size), "number"],
    ["Since", (item) => when(item.since), "number"],
  ];
  return [
    table(columns, items, { key: (item) => item.uuid }),
    toolbar(muted(`${count(offset + 1)}–${count(offset + items.length)}`, total != null && ` of ${count(total)}`), spacer(),
      offset > 0 && turn("Previous", Math.max(0, offset - PAGE)), more && turn("Next", offset + PAGE)),
  ];
}
