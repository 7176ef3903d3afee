// What is said when DAGs are not being scheduled.

import { need, optional } from "../lib/api.js";
import { h, redraw } from "../lib/dom.js";
import { stamp } from "../lib/format.js";
import { errorText, notice, spacer, toolbar, viewButton } from "../lib/widgets.js";

// A new scheduler starts within seconds, which is too soon for anyone to have read why the last one failed.
const SECONDS_SHOWN = 600;
let dismissed;

export const serverInfo = () => optional(() => need(["info"], {}, { every: 5 }));

export function schedulerFailure(info) {
  const failed = info?.scheduler_failure;
  if (!failed || failed.time === dismissed || info.now - failed.time >= SECONDS_SHOWN) return null;
  const isOver = optional(() => need(["dags"], {}, { every: 2 }))?.scheduler_running;
  const dismiss = () => {
    dismissed = failed.time;
    redraw();
  };
  return notice(isOver ? "quiet" : "bad",
    toolbar(h("strong", `The scheduler failed at ${stamp(failed.time)}.`),
      isOver ? "It is running again." : "It restarts by itself, and flows go on meanwhile.", spacer(), isOver && viewButton("Dismiss", dismiss)),
    errorText(failed.message));
}

export const schedulerAbsence = ({ scheduler_running: isRunning }) =>
  !isRunning && !schedulerFailure(serverInfo()) &&
  notice("warn", "No scheduler is running, so runs wait in the queue. Start one with ", h("code", "flowkit serve"), ".");
