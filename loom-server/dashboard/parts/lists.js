// Lists of entries, and lists that grow a page at a time.

import { getEntries, readPages } from "../api.js";
import { button, h, link } from "../dom.js";
import { readable, shorten, when, words } from "../format.js";
import { useLoad } from "../load.js";
import { to, useKept } from "../visit.js";
import { entityLink, projectLink, tag } from "./text.js";

const SUMMARY_LENGTH = 400;
const PAGE_ROWS = 50;
/** New rows push the oldest out past this many, as under an import they would fill the tab's memory. */
const LIVE_ROWS = 500;
const TONES = new Map([
  ["distress", "bad"],
  ["gap", "bad"],
  ["drift", "warn"],
  ["interrupt", "warn"],
  ["reanchor", "good"],
  ["resolved", "good"],
  ["thread", "accent"],
  ["prompt", "accent"],
]);

/** @param {Entry} entry */
export const hasFailed = (entry) => entry.context?.failed === true;

/** @param {Entry} entry */
export const tagsOf = (entry) => [
  tag(words(entry.event_type), TONES.get(entry.event_type)),
  hasFailed(entry) && tag("failed", "bad"),
  entry.level > 1 && tag(`level ${entry.level}`, "accent"),
  entry.group && tag(`group ${entry.group}`),
  entry.user_id != null && tag(`user ${shorten(readable(entry.user_id) ?? "", 40)}`),
  entry.superseded_by && tag("superseded", "warn"),
  entry.retracted_utc && tag("retracted", "bad"),
  entry.flagged_utc && tag("flagged", "warn"),
];

/**
 * The address of an entry's session, at that entry.
 * @param {Entry} entry
 * @param {string} at
 */
export const inSession = ({ session_id, source, turn_id }, at = turn_id) =>
  session_id && to("session", session_id, { source, at });

/**
 * An entry in a list.
 * @param {Entry} entry
 * @param {{text?: Child, facts?: Child, kind?: string | false}} more `text` stands in place of its start.
 */
export function entryRow(entry, { text, facts, kind } = {}) {
  const { turn_id, event_type, content, raw } = entry;
  const start = shorten(content ?? readable(raw) ?? "", SUMMARY_LENGTH).replace(/\n\s*\n/g, "\n");
  return h(
    "li",
    { key: turn_id, class: `entry ${kind || ""}`, "data-key": turn_id, "data-type": event_type },
    h(
      "div",
      "meta",
      entityLink(entry.source),
      tagsOf(entry),
      entry.project && projectLink(entry.project),
      h("span", "end", when(entry.ts_utc)),
    ),
    h("a", { href: to("entry", turn_id), class: "text" }, text || start.trim() || "(no text)"),
    facts && h("div", "facts", facts),
  );
}

/** @param {Entry} entry */
export function sessionLink(entry) {
  const address = inSession(entry);
  return address && link(address, "Read in its session");
}

/** @param {Child[]} rows */
export const list = (rows) => h("ul", "card list", rows);

/**
 * A list that keeps up with the loom. Each load reads it from its start in one go, so it can have no
 * gap and no row twice. It reads as far as the last did, so that no row goes from under the reader.
 * @template T
 * @param {string} name
 * @param {(params: Params) => Promise<Page<T>>} read
 * @param {(item: T) => string} keyOf
 * @param {{rows?: number, isLive?: boolean, label?: string}} options
 */
export function useList(name, read, keyOf, options = {}) {
  const { rows = PAGE_ROWS, isLive = true, label = "Show older" } = options;
  const [wanted, setWanted] = useKept(`rows ${name}`, rows);
  /** @param {Page<T> | undefined} last */
  const load = async (last) => {
    const known = new Set(last?.items.map(keyOf));
    const end = last?.items.slice(-1).map(keyOf)[0];
    /** @param {T[]} items */
    const hasEnd = (items) => !end || items.some((item) => keyOf(item) === end);
    const limit = Math.min(Math.max(wanted, known.size + (end ? 10 : 0)), 20 * rows);
    const page = await readPages(
      (cursor) => read({ cursor, limit }),
      (items) => items.length >= wanted && (hasEnd(items) || items.length >= wanted + LIVE_ROWS),
    );
    // If the last row is gone itself, the list ends at the one before.
    const reach = page.items.findLastIndex((item) => known.has(keyOf(item))) + 1;
    const length = Math.max(wanted, Math.min(reach, wanted + LIVE_ROWS));
    const hasMore = page.items.length > length;
    return { items: page.items.slice(0, length), cursor: hasMore ? "more" : page.cursor };
  };
  const loaded = useLoad(name, load, { asked: wanted, isLive });
  const grow = () => setWanted((loaded.data?.items.length ?? 0) + rows);
  return { loaded, more: loaded.data?.cursor && button(label, grow, "more") };
}

/**
 * @param {string} name
 * @param {Params} filters
 * @param {Parameters<typeof useList>[3]} [options]
 */
export const useEntries = (name, filters, options) =>
  useList(
    name,
    (page) => getEntries({ ...filters, ...page }),
    (entry) => entry.turn_id,
    options,
  );
