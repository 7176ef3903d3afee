// Pan, zoom and fit for a graph, by pointer, wheel and keyboard.

import { redraw } from "./dom.js";

const MARGIN = 28;
const [SMALLEST_FIT, LARGEST_FIT] = [0.25, 1.15];
const [SMALLEST, LARGEST] = [0.05, 2.5];
// Below this scale the small print is unreadable, so boxes show just their names, larger.
const FAR = 0.58;
const viewports = new WeakMap();
/** Where each graph was left, for when it is opened again. */
const views = new Map();

export function viewport(element, key) {
  if (!viewports.has(element)) viewports.set(element, new Viewport(element, key));
  return viewports.get(element);
}

class Viewport {
  x = 0;
  y = 0;
  scale = 1;
  isFitted = true;

  constructor(element, key) {
    Object.assign(this, { element, key });
    if (views.has(key)) this.place(...views.get(key));
    new ResizeObserver(() => this.settle()).observe(element);
    element.addEventListener("wheel", (event) => this.wheel(event), { passive: false });
    element.addEventListener("pointerdown", (event) => this.drag(event));
    element.addEventListener("click", (event) => this.command(event.target.dataset.command));
    element.addEventListener("dblclick", (event) => event.target.matches("svg") && this.zoom(1.8, event));
    element.addEventListener("keydown", (event) => {
      if (!event.ctrlKey && !event.metaKey && !event.altKey && this.command(event.key)) event.preventDefault();
    });
    element.addEventListener("focusin", ({ target }) => target.matches("svg :focus-visible") && this.reveal(target));
  }

  show({ width, height }, selected) {
    if (width === this.width && height === this.height && selected === this.selected) return;
    Object.assign(this, { width, height, selected });
    this.settle();
  }

  settle() {
    if (!this.element.isConnected) return;
    if (this.isFitted) this.fit();
    const current = this.element.querySelector("[aria-current]");
    if (current) this.reveal(current);
  }

  fit() {
    const { clientWidth: width, clientHeight: height } = this.element;
    const fitting = Math.min((width - MARGIN) / this.width, (height - 2 * MARGIN) / this.height, LARGEST_FIT);
    // A graph too large to read whole opens at its start.
    const scale = Math.max(fitting, SMALLEST_FIT);
    const corner = (room, length) => Math.max((room - length * scale) / 2, MARGIN / 2);
    this.place(corner(width, this.width), corner(height, this.height), scale);
    this.isFitted = true;
    views.delete(this.key);
  }

  place(x, y, scale = this.scale) {
    Object.assign(this, { x, y, scale, isFitted: false });
    this.element.querySelector(".scene").setAttribute("transform", `translate(${x} ${y}) scale(${scale})`);
    views.set(this.key, [x, y, scale]);
    // Names are cut to fit at each drawing.
    if (this.element.hasAttribute("data-far") !== scale < FAR) redraw();
    this.element.toggleAttribute("data-far", scale < FAR);
  }

  pan(right, down) {
    if (right || down) this.place(this.x + right, this.y + down);
  }

  /** About the pointer, or else the middle. */
  zoom(factor, pointer) {
    const frame = this.element.getBoundingClientRect();
    const x = pointer ? pointer.clientX - frame.left : frame.width / 2;
    const y = pointer ? pointer.clientY - frame.top : frame.height / 2;
    const scale = Math.min(LARGEST, Math.max(SMALLEST, this.scale * factor));
    this.place(x - ((x - this.x) * scale) / this.scale, y - ((y - this.y) * scale) / this.scale, scale);
  }

  reveal(target) {
    const [frame, box] = [this.element, target].map((each) => each.getBoundingClientRect());
    const shift = (near, far) =>
      box[near] < frame[near] ? frame[near] - box[near] + MARGIN : box[far] > frame[far] ? frame[far] - box[far] - MARGIN : 0;
    this.pan(shift("left", "right"), shift("top", "bottom"));
  }

  command(key) {
    const arrow = { ArrowLeft: [80, 0], ArrowRight: [-80, 0], ArrowUp: [0, 80], ArrowDown: [0, -80] }[key];
    const factor = { "+": 1.3, "=": 1.3, "-": 1 / 1.3 }[key];
    if (arrow) this.pan(...arrow);
    else if (factor) this.zoom(factor);
    else if (key === "0") this.fit();
    else return false;
    return true;
  }

  wheel(event) {
    event.preventDefault();
    const pixels = event.deltaY * (event.deltaMode ? 30 : 1);
    // A pinch comes as small steps with Ctrl.
    this.zoom(Math.exp(-Math.max(-0.25, Math.min(0.25, pixels * (event.ctrlKey ? 0.01 : 0.002)))), event);
  }

  drag(start) {
    if (start.button || !start.isPrimary || start.target.closest("button")) return;
    const { element, x, y } = this;
    const dragging = new AbortController();
    const on = (type, listener) => addEventListener(type, listener, { signal: dragging.signal });
    on("pointermove", ({ clientX, clientY, pointerId }) => {
      const [right, down] = [clientX - start.clientX, clientY - start.clientY];
      if (pointerId !== start.pointerId || (!element.hasPointerCapture(pointerId) && Math.hypot(right, down) < 4)) return;
      // Once captured, the pointer's release is no click on the box under it.
      element.setPointerCapture(pointerId);
      this.place(x + right, y + down);
    });
    on("pointerup", () => dragging.abort());
    on("pointercancel", () => dragging.abort());
  }
}
