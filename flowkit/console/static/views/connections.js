import { need, post } from "../lib/api.js";
import { ask } from "../lib/dialogs.js";
import { h } from "../lib/dom.js";
import { checkbox, field } from "../lib/fields.js";
import { split } from "../lib/panel.js";
import { action, toast } from "../lib/toasts.js";
import { badge, button, empty, filterBox, heading, muted, name, passesFilter, spacer, table, whenLoaded } from "../lib/widgets.js";
import { change, changeHint, deleteButton, edited, outcome, overriddenBadge, overriddenNotice } from "./settings.js";

const address = ({ host, port }) => [host, port].filter(Boolean).join(":");

const CONNECTION = {
  noun: "Connection",
  path: "connections",
  id: "conn_id",
  facts: ({ conn_id: id, stored }) => [["Id", id], ["Type", stored.conn_type], ["Host", address(stored) || null], ["Login", stored.login || null]],
};
const REMOVE_EXTRA = "remove:";

export const connectionsPage = () => [
  heading({}, "Connections", spacer(), filterBox("Filter Connections"),
    button("From a URI…", fromUri), button("New Connection…", () => edit(), { class: "primary" })),
  split("connections", whenLoaded(list)),
];

function list() {
  const all = need(["connections"], {}, { every: 5 });
  if (!all.length) return empty("No Connections yet", "A Connection names a way into another system, and keeps its password out of your code.");
  const shown = all.filter((each) => passesFilter(each.conn_id, each.conn_type, each.host, each.description));
  if (!shown.length) return empty("No Connection matches the filter");
  const columns = [
    ["Id", (each) => h("strong", name(each.conn_id)), "wide"],
    ["Type", (each) => name(each.conn_type), "roomy"],
    ["Host", (each) => h("code", name(address(each))), "wide roomy"],
    ["Login", (each) => name(each.login), "optional"],
    ["Schema", (each) => name(each.schema), "optional"],
    ["Description", (each) => muted(name(each.description)), "wide optional"],
    ["", (each) => [each.secrets && badge("secret", "has secrets"), overriddenBadge(each)], "roomy"],
    ["", (each) => [
      button("Test", action(() => test(each.conn_id))),
      button("Edit…", () => edit(each)),
      deleteButton(CONNECTION, each),
    ], "actions"],
  ];
  return table(columns, shown, { key: (each) => each.conn_id });
}

async function test(id) {
  toast(`Testing ${id}…`, "quiet");
  const { ok, message } = await post(["connections", "test"], { conn_id: id });
  toast(`${id}: ${message}`, ok ? "good" : "bad");
}

async function save(connection, shown = {}) {
  const saved = await change(CONNECTION, shown, "PUT", {}, connection);
  return outcome("Saved", saved.conn_id, saved);
}

const fromUri = () => ask({
  title: "New Connection from a URI",
  body: [
    field("Id", "conn_id", { required: true }),
    field("URI", "uri", { type: "password", autocomplete: "new-password", required: true, placeholder: "postgres://login:password@host:5432/schema" }),
  ],
  verb: "Save",
  submit: (values) => save(values),
});

function edit(entry) {
  const shown = { entry };
  ask({
    title: entry ? "Edit Connection" : "New Connection",
    body: () => form(shown.entry, entry),
    verb: "Save",
    submit({ conn_id: id, forget, ...values }) {
      const removals = Object.keys(values).filter((key) => key.startsWith(REMOVE_EXTRA));
      for (const key of removals) delete values[key];
      // The server keeps what is left out, and removes what is empty.
      return save({
        ...(forget && { password: "" }),
        ...edited(values, shown.entry?.stored ?? {}),
        conn_id: entry?.conn_id ?? id,
        remove_extras: removals.map((key) => key.slice(REMOVE_EXTRA.length)),
        overwrite: Boolean(entry),
        version: shown.entry?.version,
      }, shown);
    },
  });
}

function form(entry, opened) {
  const stored = entry?.stored ?? { extra_names: [] };
  const text = (label, key, props) => field(label, key, { defaultValue: stored[key], hint: changeHint(stored[key], opened?.stored[key]), ...props });
  const extras = stored.extra_names;
  return [
    overriddenNotice(entry),
    h(".pair",
      field("Id", "conn_id", { value: entry?.conn_id, required: true, readonly: Boolean(entry) }),
      text("Type", "conn_type", { required: true, placeholder: "postgres, http, smtp…" }),
      text("Host", "host"),
      text("Port", "port", { type: "number", min: 0, max: 65535 }),
      text("Login", "login"),
      field("Password", "password", { type: "password", autocomplete: "new-password", placeholder: stored.has_password && "Left empty, it is kept" })),
    text("Schema", "schema"),
    field("Extra (JSON)", "extra", { tag: "textarea", rows: 3,
      hint: extras.length > 0 && `Stored: ${extras.join(", ")}. Those that you do not type here are kept.` }),
    text("Description", "description"),
    h(".checks",
      stored.has_password && checkbox("Remove the password", "forget"),
      extras.map((extra) => h("span", { key: extra }, checkbox(`Remove ${extra}`, REMOVE_EXTRA + extra)))),
  ];
}
