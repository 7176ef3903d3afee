import { ONCE, need, optional, url } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { size } from "../lib/format.js";
import { panel } from "../lib/panel.js";
import { changed, link } from "../lib/route.js";
import { badge, choice, empty, facts, failure, muted, name, notice, section, spacer, table, toolbar, when, whenLoaded } from "../lib/widgets.js";
import { purgeButton, retryButton } from "./held-actions.js";

const FORMS = { text: "Text", json: "JSON", table: "Table", hex: "Hex" };

export const attributeList = (attributes) =>
  h(".attributes", facts(Object.entries(attributes).sort(([one], [other]) => one.localeCompare(other))));

export function flowFilePanel(flow, query) {
  const read = () => need(["flows", flow, "flowfiles", query.file], {}, { every: 2 });
  const lineage = h("a.button", { href: link(["lineage", flow, query.file]) }, "Follow its lineage");
  const details = (file) => [
    toolbar(badge(file.state), spacer(), lineage,
      file.state === "held" && retryButton(flow, { flowfiles: [file.uuid] }),
      purgeButton(flow, { flowfiles: [file.uuid], queued: true }, "Purge…", file.filename)),
    failure(file),
    facts([["At step", file.step], ["Since", when(file.since)], ["Size", size(file.size)]]),
    section("Content", contentViewer(flow, file.uuid, file.hop, query.view)),
    section("Attributes", attributeList(file.attributes)),
  ];
  return panel({ kind: "FlowFile", key: query.file, title: optional(read)?.filename || query.file, close: changed({ file: null, view: null }) },
    whenLoaded(() => details(read()), (error) => error.status === 404 && empty("It no longer waits here", lineage)));
}

/** The content as it left `hop`. */
export function contentViewer(flow, uuid, hop, view, { hasChoice = true } = {}) {
  const path = ["flows", flow, "flowfiles", uuid];
  const read = () => need([...path, "preview"], { hop, view }, ONCE);
  return [
    toolbar(hasChoice && choice("Show the content as", "view", view ?? optional(read)?.view, FORMS), spacer(),
      h("a.button", { href: url([...path, "content"], { hop }), download: true }, "Download")),
    whenLoaded(() => preview(read())),
  ];
}

function preview({ view, text, columns, rows, note, masked, truncated, size: bytes }) {
  if (!bytes) return muted("The content is empty.");
  const records = () => table(columns.map((title, index) => [name(title), (row) => name(row[index])]), rows);
  return [
    note && notice("quiet", note),
    masked && notice("warn", "A secret in this content is replaced by asterisks, here and in a download. ",
      h("code", "flowkit queue show --content"), " gives the bytes unchanged."),
    view === "table" ? h(".records", { tabindex: 0 }, records()) : h("pre.code", { class: view, tabindex: 0 }, text),
    truncated && h("p.muted", `This is the start of ${size(bytes)}. Download it for the rest.`),
  ];
}
