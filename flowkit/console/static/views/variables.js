import { need, send, url } from "../lib/api.js";
import { ask } from "../lib/dialogs.js";
import { h } from "../lib/dom.js";
import { field, jsonObject, selectField, textOf } from "../lib/fields.js";
import { plural, stamp } from "../lib/format.js";
import { panel, split } from "../lib/panel.js";
import { changed } from "../lib/route.js";
import { badge, button, difference, empty, filterBox, heading, muted, name, passesFilter, spacer, table, toolbar, whenLoaded } from "../lib/widgets.js";
import { change, changeHint, deleteButton, edited, outcome, overriddenBadge, overriddenNotice } from "./settings.js";

const SELDOM = { every: 5 };
const CHANGES_PER_PAGE = 100;
const VARIABLE = { noun: "Variable", path: "variables", id: "key", facts: (each) => [["Key", each.key], ["Value", each.stored_value.slice(0, 200)]] };
const SECRECY = [["", "Decide automatically"], ["true", "Yes: encrypt and hide it"], ["false", "No: show it"]];
const EFFECTS = { created: "new", changed: "overwritten", unchanged: "the same", kept: "kept", exists: "exists" };

export const variablesPage = (query) => [
  heading({}, "Variables", spacer(), filterBox("Filter Variables"),
    h("a.button", { href: changed({ history: "", before: null }) }, "All history"),
    button("Upload…", upload), button("New Variable…", () => edit(), { class: "primary" })),
  split("variables", whenLoaded(() => list(query)), query.history != null && historyPanel(query.history, query.before)),
];

function list(query) {
  const all = need(["variables"], {}, SELDOM);
  if (!all.length) return empty("No Variables yet", "A Variable is a setting that all flows and DAGs can read.");
  const shown = all.filter(({ key, value, description }) => passesFilter(key, value, description));
  if (!shown.length) return empty("No Variable matches the filter");
  const columns = [
    ["Key", ({ key }) => h("a.strong", { href: changed({ history: key, before: null }) }, name(key)), "wide"],
    ["Value", ({ value }) => h("code", name(value.slice(0, 1000))), "wide widest"],
    ["Description", ({ description }) => muted(name(description)), "wide optional"],
    ["", (variable) => [variable.secret && badge("secret"), overriddenBadge(variable)], "roomy"],
    ["", (variable) => [button("Edit…", () => edit(variable)), deleteButton(VARIABLE, variable)], "actions"],
  ];
  return table(columns, shown, { key: ({ key }) => key, selected: ({ key }) => key === query.history });
}

function edit(entry) {
  const shown = { entry };
  ask({
    title: entry ? "Edit Variable" : "New Variable",
    body: () => form(shown.entry, entry),
    verb: "Save",
    async submit({ key, secret, ...values }) {
      const old = shown.entry;
      const saved = await change(VARIABLE, shown, "PUT", {}, {
        ...(old ? edited(values, { value: old.stored_value, description: old.description }) : values),
        key: old?.key ?? key,
        secret: secret ? secret === "true" : null,
        overwrite: Boolean(old),
        version: old?.version,
      });
      return outcome("Saved", saved.key, saved);
    },
  });
}

const form = (old, opened) => [
  overriddenNotice(old),
  field("Key", "key", { value: old?.key, required: true, readonly: Boolean(old) }),
  field("Value", "value", { tag: "textarea", rows: 6, defaultValue: old?.stored_value, autofocus: Boolean(old),
    hint: changeHint(old?.stored_value, opened?.stored_value) || (old?.secret && "Leave it as it is to keep the secret. To change it, type the whole value.") }),
  field("Description", "description", { defaultValue: old?.description, hint: changeHint(old?.description, opened?.description) }),
  selectField("Secret", "secret", old?.said_secret == null ? SECRECY : SECRECY.slice(1), String(old?.said_secret ?? "")),
];

function upload() {
  const choices = [["fail", "Stop, and change nothing"], ["skip", "Keep its value"], ["overwrite", "Overwrite it"]];
  const sendFile = async ({ file, existing }, query) =>
    send("POST", url(["variables", "import"], { on_existing: existing, ...query }), jsonObject(await textOf(file), file.name));
  ask({
    title: "Upload Variables",
    body: (shown) => [
      field("JSON file", "file", { type: "file", accept: ".json,application/json", required: true, hint: "One object of keys and values, in UTF-8." }),
      selectField("Where a key exists", "existing", choices),
      shown && h("ul.affected", shown.affected.map(({ key, effect }) => h("li", { key }, name(key), badge(effect, EFFECTS[effect])))),
    ],
    verb: "Upload",
    preview: async (values) => (values.file.name ? sendFile(values, { dry_run: true }) : undefined),
    submit: async (values, { version }) => `Set ${plural((await sendFile(values, { version })).count, "Variable")}.`,
  });
}

function historyPanel(key, before) {
  const entry = (each) => h("section.section.attributes", { key: each.id },
    toolbar(badge(each.action), !key && h("strong", name(each.key)), spacer(), muted(`${each.user} · ${stamp(each.time)}`)),
    difference(each));
  return panel({ kind: "History", title: key || "All Variables", close: changed({ history: null, before: null }) }, whenLoaded(() => {
    const changes = need(["variables", "history"], { key: key || null, before, limit: CHANGES_PER_PAGE }, SELDOM);
    const last = changes.at(-1);
    return [
      last ? changes.map(entry) : empty("No changes yet"),
      toolbar(before && h("a.button", { href: changed({ before: null }) }, "Newest changes"),
        last?.more && h("a.button", { href: changed({ before: last.id }) }, "Older changes")),
    ];
  }));
}
