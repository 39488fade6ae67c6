// The drift log.

import { get } from "../api.js";
import { h, link } from "../dom.js";
import { duration, readable, shorten } from "../format.js";
import { Filtered } from "../parts/filters.js";
import { entryRow, list, useList } from "../parts/lists.js";
import { nothing, once, Page } from "../parts/page.js";
import { tag } from "../parts/text.js";
import { to } from "../visit.js";

/**
 * @param {Params} params
 * @returns {Promise<Page<Drift>>}
 */
export async function getDrifts(params) {
  /** @type {{drifts: Drift[], next_cursor: string | null}} */
  const page = await get("v1/drift", params);
  return { items: page.drifts, cursor: page.next_cursor };
}

/** @param {Drift} drift */
export function reanchoring({ entry, reanchor, reanchored_utc }) {
  const wait = (Date.parse(reanchored_utc ?? "") - Date.parse(entry.ts_utc)) / 1000;
  return reanchor
    ? link(to("entry", reanchor), tag(`reanchored ${duration(wait)} later`, "good"))
    : tag("not reanchored", "bad");
}

/** @param {Drift} drift */
function row(drift) {
  const { identity_anchor, drift_delta } = drift.entry.context ?? {};
  const facts = Object.entries({ From: identity_anchor, Delta: drift_delta }).map(
    ([label, value]) =>
      value !== undefined && h("span", {}, `${label}: ${shorten(readable(value), 200)}`),
  );
  return entryRow(drift.entry, { facts: [reanchoring(drift), facts] });
}

/** @param {{filters: Params}} props */
export function DriftLog({ filters }) {
  const { loaded, more } = useList(
    "drifts",
    (page) => getDrifts({ ...filters, ...page }),
    (drift) => drift.entry.turn_id,
  );
  const none = "No drift is on record. An agent that strays says so with an entry of type “drift”.";
  return [once(loaded, ({ items }) => (items.length ? list(items.map(row)) : nothing(none))), more];
}

/** @param {{visit: Visit}} props */
export function DriftView({ visit }) {
  const fields = ["source", "project", "since", "until"];
  return h(
    Page,
    { title: "Drift", within: "Drift" },
    h(Filtered, { visit, fields, show: (filters) => h(DriftLog, { filters }) }),
  );
}
