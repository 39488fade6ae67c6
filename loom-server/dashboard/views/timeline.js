// Entries as they arrive.

import { button, h } from "../dom.js";
import { count } from "../format.js";
import { ENTRY_FIELDS, Filtered } from "../parts/filters.js";
import { firstSteps, NOTHING_YET } from "../parts/first-steps.js";
import { entryRow, list, useEntries } from "../parts/lists.js";
import { nothing, once, Page } from "../parts/page.js";
import { outage, status } from "../status.js";
import { useStore } from "../store.js";
import { useKept } from "../visit.js";

/** @param {{filters: Record<string, string[]>}} props */
function Timeline({ filters }) {
  const label = filters.order?.[0] === "asc" || filters.after ? "Show later" : "Show older";
  const { loaded, more } = useEntries("timeline", filters, { label });
  // In a pause, what arrived after this `seq` is held back. A take-back still shows.
  const [pausedAt, setPausedAt] = useKept("paused at", /** @type {number | null} */ (null));
  const all = loaded.data?.items ?? [];
  const shown = all.filter((entry) => pausedAt === null || entry.seq <= pausedAt);
  const held = all.length - shown.length;
  const isLive = !useStore(outage) && !loaded.problem;
  const pause =
    pausedAt === null
      ? button("Pause", () => setPausedAt(Math.max(0, ...all.map((entry) => entry.seq))))
      : button(`Resume${held ? ` (${count(held, "new entry", "new entries")})` : ""}`, () =>
          setPausedAt(null),
        );
  const state = !isLive ? "Not live" : pausedAt === null ? "Live" : "Paused";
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
