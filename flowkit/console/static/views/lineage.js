import { need, post } from "../lib/api.js";
import { ask } from "../lib/dialogs.js";
import { h } from "../lib/dom.js";
import { clock, count, duration, plural, size, stamp } from "../lib/format.js";
import { card, graph } from "../lib/graph.js";
import { panel, split } from "../lib/panel.js";
import { changed, go, here, link } from "../lib/route.js";
import { badge, button, choice, chosenPane, difference, facts, failure, figure, heading, muted, name, notice, section, spacer, table, tone, toolbar } from "../lib/widgets.js";
import { attributeList, contentViewer } from "./flowfile.js";
import { stepField } from "./held-actions.js";

const PANES = { changes: "Changes", attributes: "Attributes", content: "Content" };

export function lineagePage(query, flow, uuid = "") {
  const { hops, layout, truncated, expired, consumers } = need(["flows", flow, "lineage", uuid], {}, { every: 2 });
  const byId = new Map(hops.map((hop) => [hop.id, hop]));
  const href = (hop) => changed({ hop: hop.id });
  const node = ({ id }) => {
    const hop = byId.get(id);
    const alarm = hop.action === "held" && hop.waiting ? " alarm-bad" : "";
    return card({ href: href(hop), tone: tone(hop.event) + alarm, selected: id === query.hop },
      h(".line.title", name(hop.step), spacer(), h("span.status", hop.event)),
      h(".line.muted", name(hop.filename)));
  };
  const columns = [
    ["Step", (hop) => h("a.strong", { href: href(hop) }, name(hop.step)), "wide"],
    ["Event", (hop) => badge(hop.event)],
    ["FlowFile", (hop) => name(hop.filename), "wide optional"],
    ["What happened", (hop) => name(summary(hop)), "wide widest"],
    ["Size", (hop) => size(hop.size), "number"],
    ["Time", (hop) => h("time", { title: stamp(hop.time) }, clock(hop.time)), "number"],
  ];
  return [
    heading({ Lineage: link(["lineage"], { flow }) }, hops.findLast((hop) => hop.uuid === uuid)?.filename || uuid,
      h("code.muted.optional", uuid), spacer(), figure(hops.length === 1 ? "hop" : "hops", count(hops.length)),
      h("a.button", { href: link(["flows", flow]) }, name(`Flow ${flow}`))),
    expired && notice("quiet", "The start of this history is past its retention."),
    truncated && notice("quiet", "Some parents or children are left out. Open a hop's own lineage to see more around it."),
    split(uuid,
      [
        graph(layout, { title: "Lineage graph", key: uuid, node, selected: query.hop }),
        h(".below", table(columns, hops, { key: (hop) => hop.id, selected: (hop) => hop.id === query.hop })),
      ],
      byId.has(query.hop) && hopPanel(flow, uuid, byId.get(query.hop), consumers, query)),
  ];
}

function summary(hop) {
  const parts = [
    hop.error,
    ...hop.events.map((event) => event.detail),
    hop.changes.length && plural(hop.changes.length, "attribute") + " changed",
    hop.content_changed && "new content",
    hop.waiting && `waits at ${hop.target}`,
  ];
  return parts.filter(Boolean).join(" · ");
}

function replay(flow, hop, consumers) {
  ask({
    title: "Replay from here?",
    body: [
      h("p", "A copy of this FlowFile goes to the step below, and on through today's code. What those steps write or send, they write or send again."),
      !hop.replay_to && notice("quiet", "The step that would take it is gone, or none followed."),
      stepField("Step", "to", consumers, hop.replay_to),
    ],
    verb: "Replay",
    async submit({ to }) {
      if (!to) throw new Error("Choose the step to give it to.");
      const made = await post(["flows", flow, "replay"], { uuid: hop.uuid, hop: hop.id, to });
      go(link(["lineage", flow, made.uuid]));
      return made.running ? `Replaying at ${made.step}.` : `Queued at ${made.step}, for when the flow runs.`;
    },
  });
}

function hopPanel(flow, uuid, hop, consumers, query) {
  const pane = chosenPane(PANES, query);
  const content = (isKept, ...version) => (isKept ? contentViewer(flow, ...version) : muted("This content is no longer retained."));
  const after = () => content(hop.has_content, hop.uuid, hop.id, query.view);
  const panes = {
    attributes: () => attributeList(hop.attributes),
    content: after,
    changes: () => [
      section("Attributes", hop.changes.length ? changeList(hop.changes) : muted("Unchanged")),
      hop.content_changed
        ? [
          section(`Content after · ${size(hop.size)}`, after()),
          hop.before_uuid && section(`Content before · ${size(hop.size_before)}`,
            content(hop.had_content, hop.before_uuid, hop.before_hop, query.view, { hasChoice: false })),
        ]
        : section("Content", muted("Unchanged")),
    ],
  };
  return panel({ kind: "Hop", title: hop.step, close: here() },
    toolbar(badge(hop.event), spacer(),
      hop.uuid !== uuid && h("a.button", { href: link(["lineage", flow, hop.uuid]) }, "Its own lineage"),
      hop.waiting && h("a.button", { href: link(["flows", flow], { file: hop.uuid }) }, "Open where it waits"),
      button("Replay…", () => replay(flow, hop, consumers), { disabled: Boolean(hop.replay_refusal), title: hop.replay_refusal })),
    failure(hop),
    facts([
      ["FlowFile", hop.filename],
      ["Time", [stamp(hop.time), muted(` · its batch took ${duration(hop.duration)}`)]],
      ["Went to", hop.target && [hop.target, hop.relationship && muted(` · ${hop.relationship}`)]],
      ["Made from", hop.parent_count > 1 && plural(hop.parent_count, "FlowFile")],
      ["Made into", hop.children > 0 && plural(hop.children, "FlowFile")],
      ...hop.events.filter((event) => event.detail).map((event) => [event.kind, event.detail]),
    ]),
    choice("Details of the hop", "pane", pane, PANES, "tabs"),
    h("div", { key: `${hop.id} ${pane}` }, panes[pane]()));
}

const changeList = (changes) =>
  h(".attributes", facts(changes.map((change) => [change.name, difference(change)])));
