// Calls the loom, with the token if there is one.

const TOKEN = "loom-token";
/** Changes at each sign-out. A tab's own token holds only until then, even if the tab is asleep. */
const SIGN_OUT = "loom-sign-out";
const RECONNECT_MS = 2000;

export class Problem extends Error {
  /**
   * @param {number} status 0 if nothing answered.
   * @param {string} detail
   */
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }
}

const lastSignOut = () => localStorage.getItem(SIGN_OUT) ?? "";

export function token() {
  if ((sessionStorage.getItem(SIGN_OUT) ?? "") !== lastSignOut()) sessionStorage.removeItem(TOKEN);
  return sessionStorage.getItem(TOKEN) ?? localStorage.getItem(TOKEN);
}

/** Signs every window of this browser out. */
export function signOut() {
  keepToken(null);
  localStorage.setItem(SIGN_OUT, String(Date.now()));
}

/** @param {() => void} react Called when another window has signed out. */
export function onSignOut(react) {
  let known = lastSignOut();
  const check = () => {
    if (known === lastSignOut()) return;
    known = lastSignOut();
    react();
  };
  for (const event of ["storage", "pageshow"]) addEventListener(event, check);
}

/**
 * @param {string | null} secret Null forgets it.
 * @param {boolean} lasting Whether it outlives the tab.
 */
export function keepToken(secret, lasting = false) {
  sessionStorage.removeItem(TOKEN);
  localStorage.removeItem(TOKEN);
  sessionStorage.setItem(SIGN_OUT, lastSignOut());
  if (secret) (lasting ? localStorage : sessionStorage).setItem(TOKEN, secret);
}

/**
 * @param {string} path Relative, so that a proxy may serve the loom under a prefix.
 * @param {RequestInit} options
 * @param {string | null} secret
 */
export async function call(path, options = {}, secret = token()) {
  const headers = secret ? { authorization: `Bearer ${secret}` } : undefined;
  const response = await fetch(path, { ...options, headers, cache: "no-store" }).catch(() => {
    throw new Problem(0, "The loom does not answer.");
  });
  if (response.ok) return response;
  const problem = await response.json().catch(() => null);
  throw new Problem(response.status, problem?.detail ?? `The reply had status ${response.status}.`);
}

/**
 * Keeps the digits of a number that is too long for JavaScript, where the browser can.
 * @param {string} _key
 * @param {unknown} value
 * @param {{source?: string}} [context]
 */
function exact(_key, value, context) {
  const { rawJSON } = /** @type {{rawJSON?: (text: string) => unknown}} */ (JSON);
  const isRounded = Number.isInteger(value) && !Number.isSafeInteger(value);
  return isRounded && rawJSON && context?.source ? rawJSON(context.source) : value;
}

/**
 * @template T
 * @param {string} path
 * @param {URLSearchParams | Record<string, string>} params
 * @returns {Promise<T>}
 */
export async function get(path, params = {}) {
  const query = new URLSearchParams(params);
  const text = await (await call(query.size ? `${path}?${query}` : path)).text();
  return JSON.parse(text, path.startsWith("v1/entry?") ? exact : undefined);
}

/**
 * @template T
 * @param {string} path
 * @param {object} body
 * @returns {Promise<T>}
 */
export async function post(path, body) {
  return (await call(path, { method: "POST", body: JSON.stringify(body) })).json();
}

/** @param {AbortSignal} signal */
function whenVisible(signal) {
  return new Promise((resolve) => {
    if (!document.hidden) return resolve(null);
    document.addEventListener("visibilitychange", resolve, { once: true, signal });
  });
}

/**
 * Gives `arrive` each entry after `seq`, until `signal` aborts. `EventSource` cannot send a token.
 * @param {URLSearchParams} filters
 * @param {number} seq
 * @param {AbortSignal} signal
 * @param {{arrive: (entries: Entry[]) => void, connect: (problem: Problem | null) => void}} on
 */
export async function follow(filters, seq, signal, on) {
  const query = new URLSearchParams(filters);
  query.set("after", String(seq));
  while (!signal.aborted) {
    // A browser allows six connections to a server, so a tab that nobody sees gives up its own.
    await whenVisible(signal);
    const hidden = new AbortController();
    const either = AbortSignal.any([signal, hidden.signal]);
    document.addEventListener("visibilitychange", () => hidden.abort(), { signal: either });
    try {
      const response = await call(`v1/tail?${query}`, { signal: either });
      on.connect(null);
      for await (const entries of events(response)) {
        query.set("after", String(entries[entries.length - 1].seq));
        on.arrive(entries);
      }
    } catch (error) {
      if (either.aborted) continue;
      on.connect(error instanceof Problem ? error : new Problem(0, "The connection was lost."));
      if (error instanceof Problem && error.status === 400) return;
    }
    hidden.abort();
    await new Promise((resolve) => setTimeout(resolve, RECONNECT_MS));
  }
}

/**
 * @param {Response} response
 * @returns {AsyncGenerator<Entry[]>}
 */
async function* events(response) {
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let chunk = await reader?.read(); chunk?.value; chunk = await reader?.read()) {
    const lines = chunk.value.split("\n");
    lines[0] = rest + lines[0];
    rest = lines.pop() ?? "";
    const data = lines.filter((line) => line.startsWith("data: "));
    if (data.length) yield data.map((line) => JSON.parse(line.slice("data: ".length)));
  }
}
