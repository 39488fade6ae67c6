// Asks the loom every second how it stands. That one question tells the page when to read again, and
// when the loom is gone: a stream that a stopped server holds open looks just like a quiet one.

import { call, Problem, reach } from "./api.js";
import { Store } from "./store.js";

const INTERVAL_MS = 1000;
const PATIENCE_MS = 4000;

/** Notifies at each answer. `corrections` counts those that were made from this page. */
export const status = new Store({ entries: 0, last_take_back: 0, corrections: 0 });
/** @type {Store<Problem | null>} Why the last question had no answer. */
export const outage = new Store(/** @type {Problem | null} */ (null));
/** @type {Store<Identity | null>} Null until the loom has answered this token. */
export const identity = new Store(/** @type {Identity | null} */ (null));

/** Rises when the token changes, so that a late answer to the last one is dropped. */
let signIns = 0;

async function ask() {
  const asker = signIns;
  try {
    /** @type {[{entries: number, last_take_back: number}, Identity]} */
    const [{ entries, last_take_back }, caller] = await Promise.all([
      call("v1/status", { patience: PATIENCE_MS }),
      identity.value ?? call("v1/whoami", { patience: PATIENCE_MS }),
    ]);
    if (asker !== signIns) return;
    outage.set(null);
    status.set({ ...status.value, entries, last_take_back });
    reach.isOfAllUsers = caller.operator;
    identity.set(caller);
  } catch (error) {
    const problem = Problem.of(error);
    if (asker !== signIns) return;
    if (problem.status === 401) identity.set(null);
    if (problem.message !== outage.value?.message) outage.set(problem);
  }
}

export async function watchStatus() {
  for (;;) {
    // With no token that works, there is nothing to ask until one is typed.
    if (!document.hidden && outage.value?.status !== 401) await ask();
    await new Promise((resolve) => setTimeout(resolve, document.hidden ? 200 : INTERVAL_MS));
  }
}

/** For when the token has changed. */
export function identifyAnew() {
  signIns += 1;
  identity.set(null);
  outage.set(null);
  ask();
}

/** Has all that is shown read again at once. */
export function noteCorrection() {
  status.set({ ...status.value, corrections: status.value.corrections + 1 });
}

/** @param {string} entity */
export const speaksFor = (entity) => identity.value?.operator || identity.value?.name === entity;
export const mayWrite = () => identity.value !== null && !identity.value.read_only;
/** @param {string} entity */
export const mayWriteAs = (entity) => mayWrite() && speaksFor(entity);
