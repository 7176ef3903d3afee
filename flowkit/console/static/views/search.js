import { need, optional } from "../lib/api.js";
import { h, redraw } from "../lib/dom.js";
import { field, selectField, timeField, utc } from "../lib/fields.js";
import { epoch, size, stamp } from "../lib/format.js";
import { split } from "../lib/panel.js";
import { changed, go, here, link } from "../lib/route.js";
import { badge, empty, heading, muted, name, spacer, table, toolbar, whenLoaded } from "../lib/widgets.js";

const PAGE = 200;
let searches = 0;

export function searchPage(query) {
  const flows = optional(() => need(["flows"], {}, { every: 30 }))?.map((flow) => flow.name) ?? [];
  const names = [...new Set([query.flow, ...flows].filter(Boolean))].sort();
  const onsubmit = (event) => {
    event.preventDefault();
    searches += 1;
    redraw();
    go(here(Object.fromEntries([...new FormData(event.target)].filter(([, value]) => value))));
  };
  return [
    heading({}, "Lineage", h("span.muted.optional", "From source to sink")),
    h("form.search", { role: "search", onsubmit },
      field("File name or uuid", "q", { value: query.q, "data-search": true }),
      selectField("Flow", "flow", [["", "All flows"], ...names.map((each) => [each, each])], query.flow ?? ""),
      field("Step", "step", { value: query.step }),
      field("Attribute", "attribute", { value: query.attribute, placeholder: "name=value" }),
      timeField("From", "since", { value: query.since }),
      timeField("To", "until", { value: query.until }),
      h("button.primary", "Search")),
    split(`results ${query.cursor}`, whenLoaded(() => results(query))),
  ];
}

/** A time that is given to the minute or the second takes in all of that. */
const endOf = (time) => (time ? epoch(utc(time)) + (time.split(":").length > 2 ? 1 : 60) - 1e-6 : null);

function results({ q, flow, step, attribute, since, until, cursor }) {
  const asked = { q: q?.trim(), flow, step: step?.trim(), attribute, since: epoch(utc(since)), until: endOf(until), limit: PAGE, cursor };
  // Results hold still while they are read; Search asks again.
  const { items, next } = need(["lineage"], asked, { every: Infinity, version: searches });
  const turn = (text, to) => h("a.button", { href: changed({ cursor: to }) }, text);
  const pages = (next || cursor) && toolbar(muted(next ? "Older FlowFiles may match too." : "There are no older matches."), spacer(),
    cursor && turn("Newest", null), next && turn("Older", next));
  if (!items.length) {
    if (next) return [empty("None found so far", "Only a part of history has been searched. Older searches on."), pages];
    return [empty("No FlowFile found", "Names and values match whole, and letter case counts. History past its retention is gone."), pages];
  }
  const columns = [
    ["FlowFile", (item) => h("a.strong", { href: link(["lineage", item.flow, item.uuid]) }, name(item.filename || item.uuid)), "wide"],
    ["Flow", (item) => name(item.flow), "wide roomy"],
    ["Step", (item) => name(item.step), "wide"],
    ["Event", (item) => badge(item.event)],
    ["Size", (item) => size(item.size), "number roomy"],
    ["Time", (item) => stamp(item.time), "number roomy"],
    ["Uuid", (item) => h("code.muted", item.uuid), "optional"],
  ];
  return [table(columns, items, { key: (item) => item.uuid }), pages];
}
