// Entries as they arrive.

import { getEntries } from "../api.js";
import { button, h } from "../dom.js";
import { count } from "../format.js";
import { useLoad } from "../load.js";
import { ENTRY_FIELDS, Filtered } from "../parts/filters.js";
import { firstSteps, NOTHING_YET } from "../parts/first-steps.js";
import { entryRow, list, useEntries } from "../parts/lists.js";
import { nothing, once, Page } from "../parts/page.js";
import { outage, status } from "../status.js";
import { useStore } from "../store.js";
import { useKept } from "../visit.js";

/** So many entries are counted in a pause. */
const COUNTED = 100;

/** @typedef {{seq: number, until: string}} Pause */

/**
 * @param {Entry[]} entries
 * @returns {Pause}
 */
function pauseAt(entries) {
  const newest = Math.max(0, ...entries.map((entry) => Date.parse(entry.ts_utc)));
  const seq = Math.max(0, ...entries.map((entry) => entry.seq));
  return { seq, until: new Date(newest + 1).toISOString() };
}

/** @param {{filters: Record<string, string[]>}} props */
function Timeline({ filters }) {
  const isOldestFirst = filters.order?.[0] === "asc" || Boolean(filters.after);
  // In a pause, what arrived after this `seq` is held back. A take-back still shows.
  const [paused, setPaused] = useKept("paused", /** @type {Pause | null} */ (null));
  // Without a bound, a flood would push the paused rows out of the list.
  const bound = paused && !isOldestFirst && { until: paused.until };
  const label = isOldestFirst ? "Show later" : "Show older";
  const { loaded, more } = useEntries("timeline", { ...filters, ...bound }, { label });
  const shown = (loaded.data?.items ?? []).filter((entry) => !paused || entry.seq <= paused.seq);
  const loadNews = async () =>
    paused && getEntries({ ...filters, order: null, after: paused.seq, limit: COUNTED });
  const news = useLoad("held", loadNews, { asked: paused }).data;
  const held = news?.items.length ?? 0;
  const isLive = !useStore(outage) && !loaded.problem;
  const waiting = `${news?.cursor ? "over " : ""}${count(held, "new entry", "new entries")}`;
  const pause = paused
    ? button(held ? `Resume (${waiting})` : "Resume", () => setPaused(null))
    : button("Pause", () => setPaused(pauseAt(shown)));
  const state = !isLive ? "Not live" : paused ? "Paused" : "Live";
  const none = status.value.entries
    ? nothing("No entry matches. Any that does will appear here.")
    : h("section", "lone", h("h2", {}, NOTHING_YET), firstSteps());
  return [
    h(
      "div",
      "controls",
      h("span", { class: isLive ? "live" : "live off", role: "status" }, state),
      pause,
    ),
    once(loaded, () =>
      shown.length ? list(shown.map((entry) => entryRow(entry))) : !held && none,
    ),
    more,
  ];
}

/** @param {{visit: Visit}} props */
export function TimelineView({ visit }) {
  const fields = [...ENTRY_FIELDS, "order"];
  return h(
    Page,
    { title: "Timeline", within: "Timeline" },
    h(Filtered, { visit, fields, show: (filters) => h(Timeline, { filters }) }),
  );
}
