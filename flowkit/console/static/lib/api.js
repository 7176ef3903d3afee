// A view calls need() for what it shows. Whatever the latest drawing needed is kept fresh, and the rest is forgotten.

import { redraw } from "./dom.js";
import { parseJson } from "./json.js";
import { address } from "./route.js";

export class Loading extends Error {}

export class ApiError extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

const UNREACHABLE = "The server does not answer. Check that flowkit is still running.";
const UNREADABLE = "The answer is not the console's. Check what else is at this address, such as a proxy.";
const SLOW = new ApiError(0, "The server is slow to answer.");
const [SECONDS_UNTIL_SLOW, SECONDS_UNTIL_LOST, SECONDS_AFTER_REFUSAL] = [5, 60, 5];
const entries = new Map();
const changes = new Map();
let drawing = 0;

export const url = (path, query) => address(["api", ...path], query);

async function request(target, options) {
  let response, text, answer;
  try {
    response = await fetch(target, options);
    text = await response.text();
    answer = parseJson(text);
  } catch {
    if (text === undefined) throw new ApiError(0, UNREACHABLE);
    if (response.ok) throw new ApiError(0, UNREADABLE);
  }
  if (!response.ok) throw new ApiError(response.status, answer?.error?.message ?? `The server answered HTTP ${response.status}.`);
  return answer;
}

/** Asks for a change. `body` is an object, or JSON text. While one is under way, the same is not sent again. */
export function send(method, target, body) {
  const text = typeof body === "string" ? body : JSON.stringify(body);
  const key = `${method} ${target} ${text}`;
  if (!changes.has(key)) changes.set(key, change(method, target, text).finally(() => changes.delete(key)));
  return changes.get(key);
}

async function change(method, target, body) {
  dispatchEvent(new Event("changing"));
  try {
    return await request(target, { method, headers: { "content-type": "application/json" }, body });
  } catch (error) {
    throw error.status ? error : new ApiError(0, `${error.message} This may or may not have been done.`);
  } finally {
    for (const entry of entries.values()) if (entry.every < Infinity) refresh(entry);
  }
}

export const post = (path, body) => send("POST", url(path), body);

/** The answer, asked for again `every` so many seconds and when `version` changes. Throws Loading or ApiError. */
export function need(path, query, { every = 1, version } = {}) {
  const target = url(path, query);
  const isNew = !entries.has(target);
  if (isNew) entries.set(target, { target, forgotten: new AbortController() });
  const entry = entries.get(target);
  if (isNew || entry.version !== version) refresh(entry);
  // Where two views need the same answer, the more eager one sets the pace.
  Object.assign(entry, { every: entry.drawing === drawing ? Math.min(every, entry.every) : every, version, drawing });
  if (entry.error && !(entry.data && isPassing(entry.error))) throw entry.error;
  if (!entry.data) throw new Loading();
  return entry.data;
}

export const ONCE = { every: Infinity };

/** What `read` gives, or nothing while that cannot be had. */
export function optional(read) {
  try {
    return read();
  } catch (error) {
    if (error instanceof Loading || error instanceof ApiError) return undefined;
    throw error;
  }
}

const isPassing = (error) => error.status === 0 || error.status === 401 || error.status >= 500;

/** An address has one request under way at most, so answers cannot overtake each other, and slow ones still show. */
async function refresh(entry) {
  entry.isOutdated = entry.isBusy;
  if (entry.isBusy) return;
  Object.assign(entry, { isBusy: true, age: 0 });
  const lost = AbortSignal.timeout(SECONDS_UNTIL_LOST * 1000);
  const answer = await request(entry.target, { signal: AbortSignal.any([lost, entry.forgotten.signal]) }).then(
    (data) => ({ data, error: null }),
    // What the server has since refused must not come back as old data when it goes down.
    (error) => (isPassing(error) ? { error } : { error, data: undefined }),
  );
  if (entry.forgotten.signal.aborted) return;
  Object.assign(entry, answer, { isBusy: false });
  if (entry.isOutdated) refresh(entry);
  redraw();
}

const isLate = (entry) => entry.isBusy && entry.age >= SECONDS_UNTIL_SLOW;

/** Runs `draw`, and forgets the answers that it no longer needs. */
export function tracking(draw) {
  drawing += 1;
  const result = draw();
  for (const [target, entry] of entries) {
    if (entry.drawing === drawing) continue;
    entries.delete(target);
    // A browser opens few connections to a server, and the next page would wait behind this one's.
    entry.forgotten.abort();
  }
  return result;
}

/** The error, if any, for which the page shows old data or none. */
export function trouble() {
  const all = [...entries.values()];
  const stale = all.find(({ error, data }) => error && isPassing(error) && (data || error.status < 500));
  return stale?.error ?? (all.some(isLate) ? SLOW : undefined);
}

function poll() {
  if (document.hidden) return;
  for (const entry of entries.values()) {
    entry.age += 1;
    const retry = !entry.error ? Infinity : isPassing(entry.error) ? 1 : SECONDS_AFTER_REFUSAL;
    if (isLate(entry)) redraw();
    else if (!entry.isBusy && entry.age >= Math.min(entry.every, retry)) refresh(entry);
  }
}

setInterval(poll, 1000);
document.addEventListener("visibilitychange", poll);
