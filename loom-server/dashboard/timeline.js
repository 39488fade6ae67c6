// Entries as they arrive.

import { follow, get } from "./api.js";
import { button, fill, h, to } from "./dom.js";
import { count } from "./format.js";
import { ENTRY_FILTERS, entryRow, filterForm, firstSteps, nothing, paged } from "./parts.js";

/** Past this many live rows the oldest go, as under an import they would fill the tab's memory. */
const LIVE_ROWS = 300;
const TAKE_BACK_CHECK_MS = 3000;

/**
 * @param {Visit} visit
 * @returns {Promise<View>}
 */
export async function timelineView({ params, signal }) {
  // The head is read first, so that no entry falls between the list and the tail.
  /** @type {{entries: number, head: {seq: number}, last_take_back: number}} */
  const status = await get("v1/status");
  const listed = new Set();
  /** @param {Entry} entry */
  const row = (entry) => {
    const element = entryRow(entry);
    element.dataset.id = entry.turn_id;
    return element;
  };
  /**
   * @param {string} cursor
   * @returns {Promise<[HTMLElement[], string | null]>}
   */
  const page = async (cursor) => {
    /** @type {Page} */
    const { entries, next_cursor } = await get(
      "v1/entries",
      new URLSearchParams([...params, ["cursor", cursor]]),
    );
    const fresh = entries.filter((entry) => !listed.has(entry.seq));
    for (const entry of fresh) listed.add(entry.seq);
    return [fresh.map(row), next_cursor];
  };
  const { list, more } = paged(...(await page("")), page);
  const empty = status.entries
    ? nothing("No entry matches. Any that does will appear here.")
    : firstSteps("h2");
  const showEmptiness = () => {
    list.hidden = !list.hasChildNodes();
    empty.hidden = !list.hidden;
  };
  showEmptiness();

  const light = h("span", { class: "live", role: "status" });
  /** @type {HTMLElement[]} */
  let shown = [];
  /** @type {Entry[] | null} What has arrived during a pause. */
  let held = null;
  /** @param {Entry[]} entries */
  const arrive = (entries) => {
    if (held) {
      held = [...held, ...entries].slice(-LIVE_ROWS);
      pause.textContent = `Resume (${count(held.length, "new entry", "new entries")})`;
      return;
    }
    for (const entry of entries.slice(-LIVE_ROWS).filter(({ seq }) => !listed.has(seq))) {
      const replaced = new Set(entry.supersedes);
      for (const old of replaced.size ? [...list.querySelectorAll("li")] : []) {
        if (replaced.has(old.dataset.id ?? "")) old.remove();
      }
      const element = row(entry);
      element.classList.add("fresh");
      list.prepend(element);
      shown.push(element);
    }
    for (const old of shown.slice(0, -LIVE_ROWS)) old.remove();
    shown = shown.slice(-LIVE_ROWS);
    showEmptiness();
  };
  const pause = button("Pause", () => {
    const waiting = held;
    held = waiting ? null : [];
    pause.textContent = waiting ? "Pause" : "Resume";
    if (waiting) arrive(waiting);
  });
  follow(params, status.head.seq, signal, {
    arrive,
    connect(problem) {
      if (problem?.status === 401) dispatchEvent(new Event("loom-stale"));
      light.classList.toggle("off", problem !== null);
      fill(
        light,
        problem?.status === 400
          ? `Not live: ${problem.message}`
          : problem
            ? "Reconnecting…"
            : "Live",
      );
    },
  });
  // The tail tells only of what arrives.
  const timer = setInterval(async () => {
    const latest = document.hidden ? null : await get("v1/status").catch(() => null);
    if (latest && latest.last_take_back !== status.last_take_back && !signal.aborted) {
      dispatchEvent(new Event("loom-stale"));
    }
  }, TAKE_BACK_CHECK_MS);
  signal.addEventListener("abort", () => clearInterval(timer));
  if (signal.aborted) clearInterval(timer);

  const content = [
    h("div", "heading", h("h1", {}, "Timeline"), h("div", "controls", light, pause)),
    filterForm((given) => to("timeline", "", given), params, ENTRY_FILTERS),
    empty,
    list,
    more,
  ];
  return { title: "Timeline", content };
}
