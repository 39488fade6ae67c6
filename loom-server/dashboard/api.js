// Calls the loom, with the token if there is one.

import { token } from "./token.js";

const PATIENCE_MS = 120_000;
const PAGE_ENTRIES = 1000;

export class Problem extends Error {
  /**
   * @param {number} status 0 if nothing answered.
   * @param {string} detail
   */
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }

  /** Whether it says nothing of what was asked, so that asking again may help. */
  get isOutage() {
    return this.status === 0 || this.status === 429 || this.status >= 500;
  }

  /** @param {unknown} error */
  static of(error) {
    if (error instanceof Problem) return error;
    reportError(error);
    return new Problem(400, "The dashboard could not read the loom's answer.");
  }
}

/**
 * Keeps the digits of a number that is too long for JavaScript, where the browser can.
 * @param {string} _key
 * @param {unknown} value
 * @param {{source?: string}} [context]
 */
function exact(_key, value, context) {
  const { rawJSON } = /** @type {{rawJSON?: (text: string) => unknown}} */ (JSON);
  const isRounded = typeof value === "number" && /\d{16}/.test(context?.source ?? "");
  return isRounded && rawJSON && context?.source ? rawJSON(context.source) : value;
}

/**
 * @template T
 * @param {string} path Relative, so that a proxy may serve the loom under a prefix.
 * @param {{body?: object, secret?: string | null, patience?: number, isExact?: boolean}} options
 * @returns {Promise<T>}
 */
export async function call(path, options = {}) {
  const { body, secret = token(), patience = PATIENCE_MS, isExact } = options;
  const request = fetch(path, {
    method: body ? "POST" : "GET",
    body: JSON.stringify(body),
    headers: secret ? { authorization: `Bearer ${secret}` } : undefined,
    cache: "no-store",
    signal: AbortSignal.timeout(patience),
  });
  const { ok, status, text } = await request
    .then(async (reply) => ({ ok: reply.ok, status: reply.status, text: await reply.text() }))
    .catch(() => ({ ok: false, status: 0, text: "" }));
  if (ok) return JSON.parse(text, isExact ? exact : undefined);
  // A proxy in between may answer in its own way.
  const problem = await new Response(text).json().catch(() => null);
  const fallback = status ? `The reply had status ${status}.` : "The loom does not answer.";
  throw new Problem(status, problem?.detail ?? fallback);
}

/**
 * Empty values are left out, and a list gives its name several times.
 * @param {Params} params
 */
export function queryOf(params) {
  const pairs = Object.entries(params).flatMap(([name, value]) =>
    [value].flat().flatMap((one) => (one ? [[name, String(one)]] : [])),
  );
  return pairs.length ? `?${new URLSearchParams(pairs)}` : "";
}

/** The routes that leave out the entries of end users, unless they are asked for. */
const BY_USER = /^v1\/(entries|search|sessions|files|lessons|drift|entities\/.*\/ticks)$/;
/** An operator is shown them all, so that each can be read and corrected. */
export const reach = { isOfAllUsers: false };

/**
 * @template T
 * @param {string} path
 * @param {Params} params
 * @returns {Promise<T>}
 */
export function get(path, params = {}) {
  const isWidened = reach.isOfAllUsers && BY_USER.test(path) && !params.user_id;
  return call(path + queryOf(isWidened ? { ...params, user_id: "*" } : params));
}

/**
 * @template T
 * @param {string} path
 * @param {object} body
 * @returns {Promise<T>}
 */
export const post = (path, body) => call(path, { body });

/**
 * @param {string} turn_id
 * @returns {Promise<Entry>}
 */
export const getEntry = (turn_id) => call(`v1/entry${queryOf({ turn_id })}`, { isExact: true });

/**
 * Entries without their payloads.
 * @param {Params} params
 * @returns {Promise<Page<Entry>>}
 */
export async function getEntries(params) {
  /** @type {{entries: Entry[], next_cursor: string | null}} */
  const page = await get("v1/entries", { limit: PAGE_ENTRIES, ...params, compact: true });
  return { items: page.entries, cursor: page.next_cursor };
}

/**
 * A browser takes `.` and `..` out of a path, however they are spelt. The loom trims a name.
 * @param {string} name
 */
export const entityPath = (name) =>
  `v1/entities/${encodeURIComponent(/^\.\.?$/.test(name) ? `${name} ` : name)}`;

/**
 * Reads a list from its start, a page at a time, until it has enough.
 * @template T
 * @param {(cursor: string | null) => Promise<Page<T>>} read
 * @param {(items: T[]) => boolean} isEnough
 * @returns {Promise<Page<T>>}
 */
export async function readPages(read, isEnough = () => false) {
  let { items, cursor } = await read(null);
  while (cursor && !isEnough(items)) {
    const page = await read(cursor);
    [items, cursor] = [[...items, ...page.items], page.cursor];
  }
  return { items, cursor };
}

/**
 * Null if the loom answers that there is no such thing, or none for this token.
 * @template T
 * @param {Promise<T>} request
 */
export const ifThere = (request) =>
  request.catch((error) => {
    if (error instanceof Problem && !error.isOutage && error.status !== 401) return null;
    throw error;
  });
