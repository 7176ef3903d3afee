import { need } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, plural } from "../lib/format.js";
import { panel } from "../lib/panel.js";
import { changed, here } from "../lib/route.js";
import { badge, empty, errorText, muted, name, notice, spacer, toolbar, when, whenLoaded } from "../lib/widgets.js";
import { purgeButton, retryButton } from "./held-actions.js";
import { waitingList } from "./queues.js";

const PAGE = 100;

export function heldGroups(flow, query) {
  if (!flow.held) return empty("Nothing is held", "A FlowFile that fails all its retries waits here with its error.");
  const offset = Math.max(0, parseInt(query.from, 10) || 0);
  // Grouping reads every held FlowFile, so it follows the count only while that is cheap.
  const version = `${flow.shape} ${Math.min(flow.held, 1000)}`;
  const groups = need(["flows", flow.name, "held"], { offset, limit: PAGE }, { every: 10, version });
  const total = groups[0]?.group_count ?? 0;
  const turn = (text, to) => h("a.button", { href: changed({ from: to || null }) }, text);
  return [
    toolbar(muted(`${plural(flow.held, "FlowFile")}, grouped by step and error`), spacer(), retryButton(flow.name, {}, "Retry all")),
    groups[0]?.at_least && notice("quiet",
      "There are too many to group at once, so these are the groups of the oldest. Others show as these are retried or purged."),
    (offset > 0 || total > PAGE) && toolbar(
      total > 0 && muted(`Groups ${count(offset + 1)}–${count(offset + groups.length)} of ${count(total)}`), spacer(),
      offset > 0 && turn("Previous", Math.max(0, offset - PAGE)), offset + PAGE < total && turn("Next", offset + PAGE)),
    groups.map((group) => heldGroup(flow.name, group, query)),
  ];
}

function heldGroup(flow, held, query) {
  const { step, messages } = held;
  const amount = (number) => count(number) + (held.at_least ? "+" : "");
  const actions = (group, retry, purge) => [
    h("a.button", { href: here({ group, at: step, from: query.from }) }, "Show FlowFiles"),
    retryButton(flow, { step, group }, retry),
    purgeButton(flow, { step, group }, purge),
  ];
  const message = ({ group, count: number, error, traceback }) =>
    h(".held-message", { key: group, role: "group", "aria-label": error },
      toolbar(h("strong", `${amount(number)} with this message`), spacer(), actions(group)), errorText(error, traceback));
  const isMixed = held.message_count > 1;
  const unlisted = held.count - messages.reduce((sum, each) => sum + each.count, 0);
  const selected = query.group?.startsWith(held.group) && query.at === step;
  return h("article.held", { key: `${step} ${held.group}`, class: selected && "selected" },
    toolbar(badge("held", `${amount(held.count)} held`),
      held.is_gone ? [h("strong", name(step)), badge("removed", "step is gone")] : h("a.strong", { href: here({ step }) }, name(step)),
      muted("first ", when(held.first), ", last ", when(held.last)), spacer(),
      isMixed ? actions(held.group, "Retry group", "Purge group…") : actions(messages[0].group)),
    isMixed ? messages.map(message) : errorText(held.error, held.traceback),
    unlisted > 0 && h("p.held-message.muted",
      `${count(unlisted)} more, with ${plural(held.message_count - messages.length, "rarer message")}. Show FlowFiles lists them.`));
}

export const groupPanel = (flow, query) =>
  panel({ kind: "Held FlowFiles", title: query.at ?? flow.name, close: here({ from: query.from }) },
    whenLoaded(() => waitingList(flow.name, { state: "held", step: query.at, group: query.group }, query)));
