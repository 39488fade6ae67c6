// Search.

import { get, getEntry, ifThere } from "../api.js";
import { button, escaped, h, link, marked } from "../dom.js";
import { count, number, shorten } from "../format.js";
import { useLoad } from "../load.js";
import { ENTRY_FIELDS, Filtered } from "../parts/filters.js";
import { entryRow, list, sessionLink } from "../parts/lists.js";
import { nothing, once, Page, section } from "../parts/page.js";
import { getSessions, sessionRow } from "../parts/sessions.js";
import { to, useKept } from "../visit.js";

const HITS = 25;
/** The most that the loom gives. */
const MOST_HITS = 1000;
const ID_LENGTH = 128;
const ID_LIKE = /^\S*[\d_-]\S*$/;

/**
 * Matches other forms of each word too, roughly as the loom does.
 * @param {string[]} words
 */
function patternOf(words) {
  const stems = words.map((word) =>
    word.replace(/(?<=[a-z]{3})(?:([a-z])(?<=\1\1))?(?:ing|ed|s)$/i, ""),
  );
  const all = stems.toSorted((a, b) => b.length - a.length).map(escaped);
  return all.length ? new RegExp(`((?<![a-z0-9])(?:${all.join("|")})[a-z]*)`, "i") : null;
}

/** @param {Hit} hit */
function row({ entry, snippet, repeats, failed, explain }) {
  return entryRow(
    { ...entry, context: { failed } },
    {
      text: marked(snippet, patternOf(explain?.words ?? [])),
      facts: [
        entry.level === 0 &&
          link(to("entry", entry.turn_id, { open: "thread" }), "Open its thread"),
        entry.level === 0 && sessionLink(entry),
        repeats > 0 && h("span", {}, `and ${count(repeats, "more entry", "more entries")} like it`),
      ],
    },
  );
}

/** @param {{id: string}} props */
function ById({ id }) {
  const load = () => Promise.all([ifThere(getEntry(id)), ifThere(getSessions({ session_id: id }))]);
  const [entry, named] = useLoad("by id", load, { isLive: false }).data ?? [];
  const rows = [
    ...(entry
      ? [entryRow(entry, { text: entry.retracted_utc && "This entry is retracted." })]
      : []),
    ...(named?.sessions ?? []).map((session) => sessionRow(session, true)),
  ];
  return rows.length > 0 && section("With this id", null, list(rows));
}

/** @typedef {{hits: Hit[], hasMore: boolean, wanted: number, note?: string}} Found */

/** @param {{text: string, filters: Record<string, string[]>}} props */
function Results({ text, filters }) {
  const first = Math.min(Number(filters.limit?.[0]) || HITS, MOST_HITS);
  const [wanted, setWanted] = useKept("hits", first);
  /** @param {Found | undefined} last */
  const load = async (last) => {
    const limit = Math.min(2 * wanted, MOST_HITS);
    const utc_offset = -new Date().getTimezoneOffset();
    /** @type {{hits: Hit[], note?: string}} */
    const { hits, note } = await get("v1/search", {
      ...filters,
      limit,
      utc_offset,
      compact: true,
      explain: true,
    });
    const hasMore = hits.length > wanted;
    if (last?.wanted !== wanted) return { hits: hits.slice(0, wanted), hasMore, wanted, note };
    // After a take-back, what is gone goes, and the rest keep their places.
    const still = new Map(hits.map((hit) => [hit.entry.turn_id, hit]));
    return { ...last, hits: last.hits.flatMap((hit) => still.get(hit.entry.turn_id) ?? []) };
  };
  const loaded = useLoad("hits", load, { asked: wanted, isLive: false });
  return once(loaded, ({ hits, hasMore, note }) => [
    text.length <= ID_LENGTH && (!hits.length || ID_LIKE.test(text)) && h(ById, { id: text }),
    note && h("p", "quiet", note),
    hits.length
      ? list(hits.map(row))
      : nothing("Nothing matches these words. Try others, or fewer filters."),
    hasMore &&
      h("p", "quiet centred", `These are the best ${number(hits.length)}, and there are more.`),
    hasMore && button("Show more", () => setWanted(Math.min(wanted + HITS, MOST_HITS - 1)), "more"),
  ]);
}

/** @param {{visit: Visit}} props */
export function SearchView({ visit }) {
  const text = visit.param("q");
  const heading = ["Search", text && h("small", {}, " for ", h("q", {}, shorten(text, 200)))];
  /** @param {Record<string, string[]>} filters */
  const show = (filters) =>
    text
      ? h(Results, { text, filters })
      : nothing("Ask a question above, or paste a path, an id or an error.");
  return h(
    Page,
    { title: text ? `${shorten(text, 60)} · Search` : "Search", heading },
    h(Filtered, { visit, fields: ENTRY_FIELDS, show }),
  );
}
