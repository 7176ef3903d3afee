// Short messages that tell how an action went.

import { h, redraw } from "./dom.js";
import { route } from "./route.js";
import { viewButton } from "./widgets.js";

let messages = [];
let shown = 0;

const currentPage = () => route().path.slice(0, 2).join("/");

export function toast(text, kind = "good") {
  const key = ++shown;
  const dismiss = () => {
    messages = messages.filter((each) => each.key !== key);
    redraw();
  };
  messages = [...messages.filter((each) => each.text !== text).slice(-2), { text, kind, key, dismiss, page: currentPage() }];
  // An error stays until it is dismissed or outdated.
  if (kind !== "bad") setTimeout(dismiss, 4000);
  redraw();
}

function dropErrors(isOutdated) {
  messages = messages.filter((each) => each.kind !== "bad" || !isOutdated(each));
  redraw();
}

// An error is about the last thing tried, on the page where it was tried.
addEventListener("changing", () => dropErrors(() => true));
addEventListener("hashchange", () => dropErrors(({ page }) => page !== currentPage()));

/** A click handler that runs `work` and tells how that went. `work` gives the words for success. */
export const action = (work) => () => work().then((text) => text && toast(text), (error) => toast(error.message, "bad"));

export const toasts = () =>
  h(".toasts", { role: "status" }, messages.map(({ text, kind, key, dismiss }) =>
    h(".toast", { key, class: `tone-${kind}` }, h("span", text), viewButton("×", dismiss, { class: "icon", "aria-label": "Dismiss" }))));
