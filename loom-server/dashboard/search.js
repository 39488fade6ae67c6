// Search.

import { get } from "./api.js";
import { escaped, h, link, marked, to } from "./dom.js";
import { count } from "./format.js";
import { ENTRY_FILTERS, entryRow, filterForm, nothing } from "./parts.js";

const HITS = 25;

/**
 * @param {Visit} visit
 * @returns {Promise<View>}
 */
export async function searchView({ params }) {
  const text = params.get("q") ?? "";
  const head = [
    h("h1", {}, "Search", text && h("small", {}, " for ", h("q", {}, text))),
    filterForm((given) => to("search", "", given), params, ENTRY_FILTERS),
  ];
  if (!text) {
    return {
      title: "Search",
      content: [head, nothing("Ask a question above, or paste a path, an id or an error.")],
    };
  }
  const asked = {
    limit: String(HITS),
    ...Object.fromEntries(params),
    compact: "true",
    explain: "true",
  };
  /** @type {Hits} */
  const { hits, note } = await get("v1/search", asked);
  const rows = hits.map(({ entry, snippet, repeats, explain }) =>
    entryRow(
      entry,
      marked(snippet, wordsOf(explain?.words ?? [])),
      h(
        "div",
        "facts",
        entry.level === 0 &&
          link(to("entry", entry.turn_id, { open: "thread" }), "Open its thread"),
        repeats > 0 && h("span", {}, `and ${count(repeats, "more entry", "more entries")} like it`),
      ),
    ),
  );
  const content = [
    head,
    note && h("p", "quiet", note),
    rows.length
      ? h("ul", "card list", rows)
      : nothing("Nothing matches. Try other words, or fewer filters."),
  ];
  return { title: `${text} · Search`, content };
}

/**
 * Matches other forms of each word too, roughly as the loom does.
 * @param {string[]} words
 */
function wordsOf(words) {
  const stems = words.map((word) =>
    word.replace(/(?<=[a-z]{3})(?:([a-z])(?<=\1\1))?(?:ing|ed|s)$/i, ""),
  );
  const all = stems.toSorted((a, b) => b.length - a.length).map(escaped);
  return all.length ? new RegExp(`((?<![a-z0-9])(?:${all.join("|")})[a-z]*)`, "i") : null;
}
