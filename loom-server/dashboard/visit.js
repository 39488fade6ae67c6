// Addresses, and what the page remembers of each step in the browser's history: what was loaded, what was
// unfolded, and where the reader was. So Back returns to the very place.

import { queryOf } from "./api.js";
import { Store, useStore } from "./store.js";

const VISITS_KEPT = 20;

export class Visit {
  /** @type {Map<string, unknown>} */
  #kept = new Map();
  /** @type {Place | null} Where the reader was on leaving. */
  place = null;
  /** How many of the view's first loads are under way. */
  loading = new Store(0);

  constructor() {
    const [, view, name, query] = location.hash.match(/^#?\/?([^/?]*)\/?([^?]*)\??(.*)$/s) ?? [];
    this.id = `${Date.now()}.${Math.random()}`;
    this.hash = location.hash;
    this.view = view;
    // Unlike `decodeURIComponent`, this takes a stray `%` for itself.
    this.name = new URLSearchParams(`=${name.replace(/[+&]/g, encodeURIComponent)}`).get("") ?? "";
    /** @type {Record<string, string[]>} */
    this.params = grouped(new URLSearchParams(query));
  }

  /** @param {string} name */
  param(name) {
    return this.params[name]?.[0] ?? "";
  }

  /**
   * Its address with some parameters changed.
   * @param {Params} changes
   */
  with(changes) {
    return to(this.view, this.name, { ...this.params, ...changes });
  }

  /**
   * @template T
   * @param {string} name
   * @param {() => T} make
   * @returns {T}
   */
  keep(name, make) {
    if (!this.#kept.has(name)) this.#kept.set(name, make());
    return /** @type {T} */ (this.#kept.get(name));
  }
}

/**
 * The values that each name has, less the empty ones.
 * @param {URLSearchParams | FormData} pairs
 */
export function grouped(pairs) {
  /** @type {Record<string, string[]>} */
  const params = Object.create(null);
  for (const [name, value] of pairs) {
    if (value) params[name] = [...(params[name] ?? []), String(value)];
  }
  return params;
}

/** @type {Map<string, Visit>} */
const visits = new Map();

function arrive() {
  const known = visits.get(history.state?.visit);
  const visit = known?.hash === location.hash ? known : new Visit();
  history.replaceState({ visit: visit.id }, "");
  visits.delete(visit.id);
  visits.set(visit.id, visit);
  for (const id of [...visits.keys()].slice(0, -VISITS_KEPT)) visits.delete(id);
  return visit;
}

export const current = new Store(arrive());

/** @param {() => Place} placeNow */
export function followHistory(placeNow) {
  history.scrollRestoration = "manual";
  addEventListener("hashchange", () => {
    current.value.place = placeNow();
    current.set(arrive());
  });
}

/** Nothing that one token has read is shown to the next. */
export function forgetVisits() {
  visits.clear();
  current.set(arrive());
}

/**
 * Goes to an address. If that is the present one, the view starts afresh.
 * @param {string} address
 */
export function go(address) {
  if (address === location.hash) {
    history.replaceState(null, "");
    current.set(arrive());
  } else {
    location.hash = address;
  }
}

/**
 * The address of a view. It is all in the fragment, so a query reaches no proxy's log.
 * @param {string} view
 * @param {string} name
 * @param {Params} params
 */
export const to = (view, name = "", params = {}) =>
  `#/${view}${name && `/${encodeURIComponent(name)}`}${queryOf(params)}`;

/**
 * Like `useState`, and still there after Back.
 * @template T
 * @param {string} name
 * @param {T} first
 * @returns {[T, (value: T) => void]}
 */
export function useKept(name, first) {
  const store = current.value.keep(name, () => new Store(first));
  return [useStore(store), (value) => store.set(value)];
}
