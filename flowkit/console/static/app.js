import { tracking, trouble } from "./lib/api.js";
import { openDialog } from "./lib/dialogs.js";
import { h, redraw, render } from "./lib/dom.js";
import { watchInput } from "./lib/input.js";
import { keepingFocus } from "./lib/panel.js";
import { link, route } from "./lib/route.js";
import { isReadOnly, signIn, signOut } from "./lib/session.js";
import { action, toasts } from "./lib/toasts.js";
import { badge, empty, heading, notice, spacer, tabs, viewButton, whenLoaded } from "./lib/widgets.js";
import { connectionsPage } from "./views/connections.js";
import { dagPage } from "./views/dag.js";
import { dagsPage } from "./views/dags.js";
import { flowPage } from "./views/flow.js";
import { flowsPage } from "./views/flows.js";
import { lineagePage } from "./views/lineage.js";
import { schedulerFailure, serverInfo } from "./views/scheduler.js";
import { searchPage } from "./views/search.js";
import { variablesPage } from "./views/variables.js";

// Each has a title, its own page, and the page of one thing in it.
const SECTIONS = new Map([
  ["flows", ["Flows", flowsPage, flowPage]],
  ["lineage", ["Lineage", searchPage, lineagePage]],
  ["dags", ["DAGs", dagsPage, dagPage]],
  ["variables", ["Variables", variablesPage]],
  ["connections", ["Connections", connectionsPage]],
]);
const THEMES = ["auto", "light", "dark"];

const theme = () => localStorage.getItem("theme") ?? "auto";

function nextTheme() {
  localStorage.setItem("theme", THEMES[(THEMES.indexOf(theme()) + 1) % THEMES.length]);
  redraw();
}

function page(section, rest, query) {
  const [, all, one] = SECTIONS.get(section) ?? [];
  const view = rest.length ? one : all;
  if (view) return view(query, ...rest);
  return [heading({}, "Not found"), empty("There is no such page", h("a", { href: link(["flows"]) }, "See the flows"))];
}

const signedOut = () => empty("You are signed out", viewButton("Sign in", signIn, { class: "primary" }));

function topBar(section, info, problem) {
  const state = !problem ? "Live" : problem.status === 401 ? "Signed out" : "Reconnecting";
  return h("header.top",
    viewButton("Skip to the content", () => document.querySelector("main").focus(), { class: "skip" }),
    h("a.brand", { href: link(["flows"]), title: info && `flowkit ${info.version} in ${info.folder}` },
      h("img", { src: "static/icon.svg", alt: "", width: 20, height: 20 }), "flowkit"),
    tabs("Sections", section, [...SECTIONS].map(([id, [title]]) => [id, title, link([id])]), "sections"),
    spacer(),
    h("span.muted.optional", "Times in UTC"),
    h("span.status", { class: problem ? "tone-warn" : "tone-good" }, state),
    isReadOnly() && badge("read-only"),
    viewButton(`Theme: ${theme()}`, nextTheme, { class: "quiet theme" }),
    problem?.status !== 401 && viewButton("Sign out", action(signOut), { class: "quiet" }));
}

function draw() {
  const { path: [section = "flows", ...rest], query } = route();
  document.title = "flowkit";
  const [info, banner, content, dialog] = tracking(() =>
    [serverInfo(), schedulerFailure(serverInfo()), whenLoaded(() => page(section, rest, query)), openDialog()]);
  const problem = trouble();
  const isSignedOut = problem?.status === 401;
  document.documentElement.dataset.theme = theme();
  keepingFocus(() => render(document.getElementById("app"), [
    topBar(section, info, problem),
    h("div", { role: "alert" }, problem && !isSignedOut && notice("warn", `${problem.message} What you see may be out of date.`)),
    h("div", { role: "alert" }, banner),
    h("main", { key: `${section}/${rest[0]}`, tabindex: -1 }, [isSignedOut ? signedOut() : content]),
    dialog,
    toasts(),
  ]));
}

let isDue = false;
addEventListener("redraw", () => {
  if (isDue) return;
  isDue = true;
  requestAnimationFrame(() => {
    isDue = false;
    draw();
  });
});
addEventListener("hashchange", draw);
watchInput();
draw();
