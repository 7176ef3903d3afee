// Names often differ only at their ends, so one that does not fit loses its middle.

import { h } from "./dom.js";

const TAIL = 14;
const waiting = new Set();

/** Someone's text on one line: whole on hover, and unable to reorder the text around it. */
export const name = (text) => h("bdi.name", { title: text, updated: measureSoon }, h("span", [text]));

function measureSoon(element) {
  if (!waiting.size) queueMicrotask(markCuts);
  waiting.add(element);
}

/** The style sheet draws the tail, so the text stays whole for copying, finding and screen readers. */
function markCuts() {
  // All are measured before any is changed, so that the page is laid out once.
  const cuts = [...waiting].map((element) => [element, element.firstChild.scrollWidth > element.clientWidth]);
  waiting.clear();
  for (const [element, isCut] of cuts) {
    const tail = isCut ? tailOf(element.textContent) : undefined;
    if (!tail) delete element.dataset.tail;
    else if (tail !== element.dataset.tail) element.dataset.tail = tail;
  }
}

function tailOf(text) {
  const letters = [...text.slice(-4 * TAIL)];
  return letters.slice(-Math.min(TAIL, Math.ceil(letters.length / 3))).join("");
}
