// The one way in which a view reads from the loom.
//
// A view says how to load something, and gets what was last loaded. It is loaded again when the loom has
// new entries, every few seconds for what changes without any, and at once after a take-back or a
// correction. Preact then changes only what differs, so the scroll position, the focus and a selection stay.
//
// - One request at a time is under way for each thing, and one that is slow is repeated less often.
// - What was loaded before a take-back is never shown again, even after Back.
// - If the loom is away, the last answer stays, under a warning. If it refuses, the answer goes.

import { Problem } from "./api.js";
import { status } from "./status.js";
import { Store, useStore } from "./store.js";
import { useLayoutEffect, useMemo } from "./vendor/hooks.js";
import { current } from "./visit.js";

const REFRESH_MS = 5000;
/** The pause before something is loaded again is this many times as long as the load took. */
const PAUSE_FACTOR = 5;

/**
 * @template T
 * @typedef {object} Loaded
 * @property {T} [data]
 * @property {Problem} [problem]
 * @property {string} [asked] What that is the answer to.
 */

/**
 * @template T
 * @typedef {(last: T | undefined, isIntact: boolean) => Promise<T>} Loader It is given what it last loaded,
 *   and whether that answers the same question, with nothing taken back since.
 */

/**
 * @template T
 * @extends {Store<Loaded<T>>}
 */
class Resource extends Store {
  /** @type {{load: Loader<T>, asked: string, isLive: boolean} | null} Null while no component shows it. */
  wanted = null;
  /** @type {T | undefined} */
  last;
  /** How things stood when the last load began. */
  began = { ...status.value, asked: "" };
  ended = -Infinity;
  took = 0;
  isLoading = false;

  get isIntact() {
    const [then, now] = [this.began, status.value];
    return then.last_take_back === now.last_take_back && then.corrections === now.corrections;
  }

  get isDue() {
    if (!this.wanted || this.isLoading) return false;
    if (this.ended < 0 || !this.isIntact || this.began.asked !== this.wanted.asked) return true;
    const rested = performance.now() - this.ended;
    if (this.value.problem?.isOutage) return rested > REFRESH_MS / 5;
    const hasNews = this.began.entries !== status.value.entries || rested > REFRESH_MS;
    return this.wanted.isLive && hasNews && rested > PAUSE_FACTOR * this.took;
  }

  async refresh() {
    while (this.wanted && this.isDue) {
      const [{ load, asked }, start] = [this.wanted, performance.now()];
      const isIntact = this.isIntact && this.began.asked === asked && this.last !== undefined;
      [this.began, this.isLoading] = [{ ...status.value, asked }, true];
      try {
        const data = await load(this.last, isIntact);
        this.last = data;
        if (data !== this.value.data || asked !== this.value.asked || this.value.problem) {
          this.set({ data, asked });
        }
      } catch (error) {
        const problem = Problem.of(error);
        this.last = isIntact && problem.isOutage ? this.last : undefined;
        this.set({ data: this.last, problem, asked });
      }
      this.ended = performance.now();
      [this.took, this.isLoading] = [Math.min(this.ended - start, 2 * REFRESH_MS), false];
    }
  }
}

/**
 * @template T
 * @param {string | null} name Tells it from all else that the view loads. With none, Back does not keep it.
 * @param {Loader<T>} load
 * @param {{asked?: unknown, isLive?: boolean}} options When `asked` changes it is loaded again, and the
 *   last answer stays meanwhile. One that is not live does not follow new entries.
 * @returns {Loaded<T> & {isCurrent: boolean}}
 */
export function useLoad(name, load, { asked: question = null, isLive = true } = {}) {
  const resource = useMemo(() => {
    /** @type {() => Resource<T>} */
    const make = () => new Resource({});
    const kept = name === null ? make() : current.value.keep(`load ${name}`, make);
    if (!kept.isIntact) kept.value = {};
    return kept;
  }, [name]);
  const asked = JSON.stringify(question);
  const loaded = useStore(resource);
  useLayoutEffect(() => {
    resource.wanted = { load, asked, isLive };
    resource.refresh();
  });
  useLayoutEffect(() => {
    const stop = status.listen(() => resource.refresh());
    return () => {
      stop();
      resource.wanted = null;
    };
  }, [resource]);

  const isAwaited = loaded.data === undefined && !loaded.problem;
  useLayoutEffect(() => {
    if (!isAwaited) return;
    const { loading } = current.value;
    loading.set(loading.value + 1);
    return () => loading.set(loading.value - 1);
  }, [isAwaited]);
  return { ...loaded, isCurrent: loaded.asked === asked };
}
