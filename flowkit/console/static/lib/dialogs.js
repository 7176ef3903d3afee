import { h, redraw } from "./dom.js";
import { toast } from "./toasts.js";
import { notice, viewButton } from "./widgets.js";

let open = null;
let opened = 0;

/**
 * Asks before doing. `submit(values, shown)` does it and gives the words for success; its error shows in the dialog.
 * `body` may be a function of `shown`, or of what `change(values)` alters.
 *
 * `preview(values)` fetches `shown`: what would be affected, with the `version` for `submit` to send. It is fetched at
 * the start, as the form is edited, and after a 409. Until it has come, `shown` is undefined or old, and the button
 * does nothing. Nor does it unless `canSubmit(shown)`.
 */
export function ask(options) {
  open = { key: ++opened, canSubmit: () => true, ...options };
  redraw();
}

export const openDialog = () => open && dialog(open);

const valuesOf = (asked) => Object.fromEntries(new FormData(asked.element.firstChild));
const isReady = (asked) => !asked.isBusy && (!asked.preview || (!asked.isPreviewing && asked.shown && asked.canSubmit(asked.shown)));

/** One request at a time, so that what shows in the end is about the form as it stands. */
async function showPreview(asked, refusal = null) {
  asked.isOutdated = asked.isPreviewing;
  if (!asked.preview || asked.isPreviewing) return;
  asked.isPreviewing = true;
  redraw();
  const answer = await asked.preview(valuesOf(asked)).then(
    (shown) => ({ shown, error: refusal }),
    (error) => ({ shown: undefined, error: error.message }),
  );
  asked.isPreviewing = false;
  if (asked.isOutdated) return showPreview(asked);
  Object.assign(asked, answer);
  redraw();
}

function dialog(asked) {
  const onsubmit = async (event) => {
    event.preventDefault();
    if (!isReady(asked)) return;
    Object.assign(asked, { isBusy: true, error: null });
    redraw();
    try {
      toast(await asked.submit(valuesOf(asked), asked.shown));
      asked.element.close();
    } catch (error) {
      if (!asked.element.open) toast(error.message, "bad");
      else if (error.status === 409 && asked.preview) await showPreview(asked, error.message);
      else asked.error = error.message;
    }
    asked.isBusy = false;
    redraw();
  };
  const onchange = async () => {
    if (!asked.change) return;
    asked.error = null;
    redraw();
    await asked.change(valuesOf(asked)).catch((error) => (asked.error = error.message));
    redraw();
  };
  const oninput = () => {
    asked.error = null;
    redraw();
    showPreview(asked);
  };
  const mounted = (element) => {
    asked.element = element;
    element.showModal();
    onchange();
    showPreview(asked);
  };
  const onclose = () => {
    if (open === asked) open = null;
    redraw();
  };
  return h("dialog", { key: asked.key, "aria-label": asked.title, mounted, onclose },
    h("form", { onsubmit, onchange, oninput, autocomplete: "off" },
      h("h2", asked.title),
      h(".dialog-body", [typeof asked.body === "function" ? asked.body(asked.shown) : asked.body]),
      h("div", { role: "alert" }, asked.error && notice("bad", asked.error)),
      // What has been sent cannot be called back.
      h("footer", viewButton(asked.isBusy ? "Close" : "Cancel", () => asked.element.close()),
        h("button", { class: asked.danger ? "primary danger" : "primary", "aria-disabled": !isReady(asked) }, asked.verb))));
}

addEventListener("hashchange", () => open?.element?.close());
