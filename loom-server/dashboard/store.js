import { useLayoutEffect, useReducer } from "./vendor/hooks.js";

/**
 * A value that several components share.
 * @template T
 */
export class Store {
  /** @type {Set<() => void>} */
  #listeners = new Set();

  /** @param {T} value */
  constructor(value) {
    this.value = value;
  }

  /** @param {T} value */
  set(value) {
    if (value === this.value) return;
    this.value = value;
    this.notify();
  }

  notify() {
    for (const listener of [...this.#listeners]) listener();
  }

  /**
   * @param {() => void} listener
   * @returns {() => void} Ends the listening.
   */
  listen(listener) {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }
}

/**
 * The value. The component is drawn again when it changes.
 * @template T
 * @param {Store<T>} store
 */
export function useStore(store) {
  const [, redraw] = useReducer((/** @type {number} */ drawn) => drawn + 1, 0);
  useLayoutEffect(() => store.listen(() => redraw(null)), [store]);
  return store.value;
}
