// Views describe elements with h(), and render() changes only what differs from the last description.
// So focus, selection, scroll and typed text outlive a redraw. A string is always a text node.

const SVG = "http://www.w3.org/2000/svg";
const drawn = new WeakMap();

class Description {
  constructor(tag, props, children) {
    Object.assign(this, { tag, props, children });
  }
}

/**
 * h("a.button", { href }, "Text"). Props are attributes, except: on*, style (an object), class (a list), value,
 * checked, key (its identity among siblings), mounted(element) (once) and updated(element) (after each redraw).
 */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const props = children[0]?.constructor === Object ? { ...children.shift() } : {};
  props.class = [classes, props.class].flat().filter(Boolean).join(" ") || null;
  return new Description(tag || "div", props, children);
}

export function render(parent, children) {
  const hooks = [];
  const focused = document.activeElement;
  patchChildren(parent, [children], hooks);
  // Moving an element among its siblings takes its focus away.
  if (focused?.isConnected && document.activeElement !== focused) focused.focus({ preventScroll: true });
  for (const hook of hooks) hook();
}

/** Children by identity. An absent one keeps its place, so that those after it keep theirs. */
function identify(children, prefix = "", found = new Map()) {
  children.forEach((child, index) => {
    const place = `${prefix}/${index}`;
    if (Array.isArray(child)) identify(child, place, found);
    else if (child instanceof Description) {
      const identity = `${child.tag} ${child.props.key == null ? place : `${prefix}#${child.props.key}`}`;
      found.set(found.has(identity) ? identity + place : identity, child);
    } else if (child != null && child !== false && child !== "") found.set(place, String(child));
  });
  return found;
}

function patchChildren(parent, children, hooks) {
  const wanted = identify(children);
  const before = drawn.get(parent)?.nodes ?? new Map();
  const nodes = new Map();
  for (const [identity, node] of before) if (!wanted.has(identity)) node.remove();
  let next = parent.firstChild;
  for (const [identity, child] of wanted) {
    const node = before.get(identity) ?? create(parent, child);
    if (node === next) next = node.nextSibling;
    else parent.insertBefore(node, next);
    if (child instanceof Description) patchElement(node, child, hooks);
    else patchText(node, child);
    nodes.set(identity, node);
  }
  drawn.set(parent, { ...drawn.get(parent), nodes });
}

function create(parent, child) {
  if (!(child instanceof Description)) return new Text();
  const isSvg = child.tag === "svg" || (parent.namespaceURI === SVG && parent.tagName !== "foreignObject");
  return isSvg ? document.createElementNS(SVG, child.tag) : document.createElement(child.tag);
}

function patchText(node, text) {
  if (node.data === text) return;
  // Appending keeps a selection in a log that grows.
  if (text.startsWith(node.data)) node.appendData(text.slice(node.length));
  else node.data = text;
}

function patchElement(element, { props, children }, hooks) {
  const old = drawn.get(element)?.props;
  if (children.length || drawn.get(element)?.nodes?.size) patchChildren(element, children, hooks);
  for (const name of Object.keys({ ...old, ...props })) setProp(element, name, props[name], old?.[name]);
  drawn.set(element, { ...drawn.get(element), props });
  if (!old && props.mounted) hooks.push(() => props.mounted(element));
  if (props.updated) hooks.push(() => props.updated(element));
}

function setProp(element, name, value, old) {
  if (value === old || name === "key" || name === "mounted" || name === "updated") return;
  if (name === "style") {
    for (const each of Object.keys({ ...old, ...value })) {
      if (value?.[each] !== old?.[each]) element.style.setProperty(each, value?.[each] ?? "");
    }
  } else if (name.startsWith("on") || name === "checked") element[name] = value;
  // A defaultValue shows only until someone types in the field.
  else if (name === "value" || name === "defaultValue") element[name] = value ?? "";
  else if (value == null || value === false) element.removeAttribute(name);
  else element.setAttribute(name, value === true && !name.startsWith("aria-") ? "" : value);
}

/** The only way in for HTML. Give it nothing but a `doc_html`, which the server has made safe. */
export const markdown = (html) => h(".markdown", { key: html, mounted: (element) => (element.innerHTML = html) });

export const redraw = () => dispatchEvent(new Event("redraw"));
