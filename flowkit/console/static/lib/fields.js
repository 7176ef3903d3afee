// The parts of a form.

import { h } from "./dom.js";

const labelled = (label, control, hint) => h(".field", h("label", h("span", label), control), hint && h("small", hint));

export const field = (label, name, { tag = "input", hint, ...props } = {}) =>
  labelled(label, h(tag, { name, spellcheck: "false", ...props }), hint);

/** `options` are [value, text]. */
export const select = (props, options) =>
  h("select", props, options.map(([value, text]) => h("option", { key: value, value }, text)));

export const selectField = (label, name, options, value) => labelled(label, select({ name, value }, options));

export const checkbox = (label, name, checked = false) =>
  h("label.check", h("input", { type: "checkbox", name, checked }), label);

export const timeField = (label, name, props) => field(`${label} (UTC)`, name, { type: "datetime-local", ...props });

/** A timeField's value in ISO 8601. */
export const utc = (value) => (value ? `${value}Z` : null);

/** Checks that text is a JSON object, and gives it unchanged, since parsing would round large numbers. */
export function jsonObject(text, what) {
  let value;
  try {
    value = JSON.parse(text);
  } catch (error) {
    throw new Error(`${what} is not JSON: ${error.message}`);
  }
  if (value === null || typeof value !== "object" || Array.isArray(value)) {
    throw new Error(`${what} must be a JSON object, such as {"name": "value"}.`);
  }
  return text;
}

/** A chosen file's text. `file.text()` would put U+FFFD in place of what is not UTF-8, and say nothing. */
export async function textOf(file) {
  const bytes = await file.arrayBuffer();
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(bytes);
  } catch {
    throw new Error(`${file.name} is not UTF-8 text. Save it as UTF-8, and choose it again.`);
  }
}
