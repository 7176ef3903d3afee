// JSON whose integers stay exact. One too large for a Number is read as a BigInt, and written back as it came.

const LONG_INTEGER = /(?<![\d.])\d{16}/;

const exactly = (_key, value, { source } = {}) =>
  (typeof value === "number" && !Number.isSafeInteger(value) && /^-?\d+$/.test(source) ? BigInt(source) : value);

/** A reviver slows parsing several times over, so it is used only on text that may need it. */
export const parseJson = (text) => JSON.parse(text, LONG_INTEGER.test(text) ? exactly : undefined);

// JSON.stringify looks here, and without it refuses a BigInt.
BigInt.prototype.toJSON = function () {
  return JSON.rawJSON(String(this));
};
