// What the pages of Variables and Connections share.

import { send, url } from "../lib/api.js";
import { ask } from "../lib/dialogs.js";
import { h } from "../lib/dom.js";
import { badge, button, facts, notice } from "../lib/widgets.js";

export const overriddenBadge = ({ overridden }) => overridden && badge("waiting", "set by the environment");

export const overriddenNotice = (entry) =>
  entry?.overridden && notice("warn", "This is the stored one. Flows and DAGs get the environment's for as long as that is set.");

export const outcome = (done, id, { overridden }) => `${done} ${id}.${overridden ? " The environment's is still the one in use." : ""}`;

/** Sends a change to `shown.entry`. If someone else's came first, puts the entry as it is stored in its place. */
export async function change(kind, shown, method, query, body) {
  try {
    return await send(method, url([kind.path], query), body);
  } catch (error) {
    if (error.status === 409 && shown.entry) {
      const all = await send("GET", url([kind.path]));
      shown.entry = all.find((each) => each[kind.id] === shown.entry[kind.id]) ?? shown.entry;
    }
    throw error;
  }
}

export const changeHint = (stored, atOpening) => stored !== atOpening && `Someone else has changed it to: ${stored ?? "nothing"}`;

/** The values that differ from what the form was filled with. A form changes line endings, which is no edit. */
export function edited(values, filled) {
  const plain = (text) => String(text ?? "").replace(/\r\n?/g, "\n");
  return Object.fromEntries(Object.entries(values).filter(([key, value]) => plain(value) !== plain(filled[key])));
}

export const deleteButton = (kind, entry) => button("Delete…", () => {
  const [shown, id] = [{ entry }, entry[kind.id]];
  ask({
    title: `Delete this ${kind.noun}?`,
    body: () => [
      overriddenNotice(shown.entry) || h("p", "Flows and DAGs that need ", h("strong", h("bdi", id)), " will fail without it."),
      facts(kind.facts(shown.entry)),
    ],
    verb: "Delete",
    danger: true,
    submit: async () => outcome("Deleted", id, await change(kind, shown, "DELETE", { [kind.id]: id, version: shown.entry.version })),
  });
}, { class: "danger" });
