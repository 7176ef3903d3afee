// Retrying and purging FlowFiles. A `selection` is what the API's routes of those names take.

import { post } from "../lib/api.js";
import { ask } from "../lib/dialogs.js";
import { h } from "../lib/dom.js";
import { selectField } from "../lib/fields.js";
import { count, plural } from "../lib/format.js";
import { action } from "../lib/toasts.js";
import { button, muted } from "../lib/widgets.js";

const NONE_LEFT = "None of these FlowFiles waits here now.";

const preview = (flow, selection) => post(["flows", flow, "selection"], selection);

async function change(flow, verb, done, request) {
  const { count: number, note } = await post(["flows", flow, verb], request);
  if (!number) throw new Error(NONE_LEFT);
  return `${done} ${plural(number, "FlowFile")}. ${note ?? ""}`.trim();
}

/** A choice among the steps that take input, with none chosen unless `usual` is one. */
export const stepField = (label, name, steps, usual) =>
  selectField(label, name, [["", "Choose a step"], ...steps.map((step) => [step, step])], steps.includes(usual) ? usual : "");

function kindList({ count: total, kinds }) {
  const rest = total - kinds.reduce((sum, kind) => sum + kind.count, 0);
  return h("ul.kinds",
    kinds.map(({ step, state, error, count: number }) =>
      h("li", h("strong", count(number)), ` ${state} at `, h("bdi", step), error && h("p.error", { dir: "auto" }, error))),
    rest > 0 && h("li", h("strong", count(rest)), " with other errors"));
}

/** The body of a dialog: what `describe` makes of the preview, once that has come and has FlowFiles. */
const previewed = (describe) => (shown) => (!shown ? muted("Counting…") : shown.count ? describe(shown) : h("p", NONE_LEFT));

function askForSuccessors(flow, selection) {
  ask({
    title: "Retry at which step?",
    verb: "Retry",
    preview: () => preview(flow, selection),
    canSubmit: (shown) => shown.count > 0,
    body: previewed((shown) => [
      kindList(shown),
      shown.gone.map(({ step, count: number }) => h("div", { key: step },
        stepField(`${step} is gone or takes no input. Give its ${plural(number, "FlowFile")} to`, step, shown.consumers))),
      shown.gone.reduce((sum, each) => sum + each.count, 0) < shown.count && h("p", "The others go to their own steps again."),
    ]),
    submit(successors, { version }) {
      if (Object.values(successors).includes("")) throw new Error("Choose a step for each one that is gone.");
      return change(flow, "retry", "Retried", { ...selection, successors, version });
    },
  });
}

/** It asks only where a step is gone. */
export function retryButton(flow, selection, text = "Retry") {
  return button(text, action(async () => {
    const { gone } = await preview(flow, selection);
    return gone.length ? askForSuccessors(flow, selection) : change(flow, "retry", "Retried", selection);
  }));
}

export function purgeButton(flow, selection, text = "Purge…", filename = null) {
  const purge = () => ask({
    title: "Purge for good?",
    verb: "Purge",
    danger: true,
    preview: () => preview(flow, selection),
    canSubmit: (shown) => shown.count > 0,
    body: previewed((shown) => [
      h("p", "This drops ", h("strong", h("bdi", filename || plural(shown.count, "FlowFile"))), " from the flow. It cannot be undone."),
      kindList(shown),
    ]),
    submit: (_, { version }) => change(flow, "purge", "Purged", { ...selection, version }),
  });
  return button(text, purge, { class: "danger" });
}
