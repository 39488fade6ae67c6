// The drift log.

import { get } from "./api.js";
import { h, link, to } from "./dom.js";
import { duration, readable, shorten } from "./format.js";
import { entryRow, filterForm, nothing, paged, tag } from "./parts.js";

/**
 * @param {Visit} visit
 * @returns {Promise<View>}
 */
export async function driftView({ params }) {
  const content = [
    h("h1", {}, "Drift"),
    filterForm((given) => to("drift", "", given), params, [
      ["source", "Entity"],
      ["project", "Project"],
    ]),
    await driftLog(Object.fromEntries(params)),
  ];
  return { title: "Drift", content };
}

/** @param {Record<string, string>} filters */
export async function driftLog(filters) {
  /**
   * @param {string} cursor
   * @returns {Promise<[Node[], string | null]>}
   */
  const page = async (cursor) => {
    /** @type {DriftLog} */
    const log = await get("v1/drift", { ...filters, cursor });
    return [log.drifts.map(row), log.next_cursor];
  };
  const [rows, cursor] = await page("");
  if (!rows.length)
    return nothing(
      "No drift is on record. An agent that strays says so with an entry of type `drift`.",
    );
  const { list, more } = paged(rows, cursor, page);
  return [list, more];
}

/** @param {DriftLog["drifts"][number]} drift */
function row({ entry, reanchor, reanchored_utc }) {
  const wait = (Date.parse(reanchored_utc ?? "") - Date.parse(entry.ts_utc)) / 1000;
  /**
   * @param {string} label
   * @param {unknown} value
   */
  const fact = (label, value) =>
    value !== undefined && h("span", {}, `${label}: ${shorten(readable(value), 200)}`);
  return entryRow(
    entry,
    null,
    h(
      "div",
      "facts",
      reanchor
        ? link(to("entry", reanchor), tag(`reanchored ${duration(wait)} later`, "good"))
        : tag("not reanchored", "bad"),
      fact("From", entry.context?.identity_anchor),
      fact("Delta", entry.context?.drift_delta),
    ),
  );
}
