// What an entity's lens would show, and what it has shown.

import { get, Problem, post } from "./api.js";
import { h, link, to } from "./dom.js";
import { count, shorten, when } from "./format.js";
import { block, filterForm, nothing, paged, section } from "./parts.js";

/**
 * @param {string} name
 * @param {URLSearchParams} params
 */
export async function lensTab(name, params) {
  const path = `v1/entities/${encodeURIComponent(name)}`;
  const [preview, past] = await Promise.all([wouldShow(path, params), hasShown(path)]);
  const form = filterForm((given) => to("entity", name, given), params, [
    ["project", "Project"],
    ["focus", "Focus"],
    ["session_id", "Session"],
  ]);
  return [
    section("What it would show", h("span", "quiet", "Looking changes nothing."), form, preview),
    section("What it has shown", null, past),
  ];
}

/**
 * @param {string} path
 * @param {URLSearchParams} params
 */
async function wouldShow(path, params) {
  const [project, focus, session_id] = ["project", "focus", "session_id"].map((key) =>
    params.get(key),
  );
  try {
    /** @type {LensReply} */
    const reply = await post(`${path}/lens`, { project, focus, session_id, peek: true });
    if (!reply.text) return nothing("That session has been shown all there is.");
    const items = [reply.working_copy ?? [], reply.entries, reply.surprises].flat();
    const reasons = items.map((item) =>
      h(
        "li",
        {},
        link(to("entry", item.turn_id), `${item.source}: ${shorten(item.content, 70)}`),
        h("div", "quiet", item.reason),
      ),
    );
    return h(
      "div",
      "columns",
      block(reply.text),
      reasons.length > 0 && h("ul", { class: "card list reasons", "aria-label": "Why" }, reasons),
    );
  } catch (error) {
    // A broken lens.json is no reason to hide what was shown before.
    if (error instanceof Problem && error.status === 422) return h("p", "fault", error.message);
    throw error;
  }
}

/** @param {string} path */
async function hasShown(path) {
  /**
   * @param {string} cursor
   * @returns {Promise<[Node[], string | null]>}
   */
  const page = async (cursor) => {
    /** @type {PastTicks} */
    const { ticks, next_cursor } = await get(`${path}/ticks`, { cursor });
    return [ticks.map(tickRow), next_cursor];
  };
  const [rows, cursor] = await page("");
  if (!rows.length) return nothing("No tick is on record.");
  const { list, more } = paged(rows, cursor, page);
  list.querySelector("details")?.setAttribute("open", "");
  return [list, more];
}

/** @param {PastTicks["ticks"][number]} tick */
function tickRow(tick) {
  const summary = h(
    "summary",
    {},
    h(
      "span",
      "meta",
      h("b", {}, `Tick ${tick.tick}`),
      h(
        "span",
        {},
        count(tick.shown.length, "entry", "entries"),
        tick.left_out > 0 && `, and ${tick.left_out} left out`,
      ),
      [tick.project, tick.session_id].map((label) => label && h("span", "project", label)),
      h("span", "end", when(tick.ts_utc)),
    ),
  );
  const items = tick.shown.map(({ turn_id, reason, summary }) =>
    h(
      "li",
      {},
      link(to("entry", turn_id), summary ?? "Since replaced or taken back"),
      h("div", "quiet", reason),
    ),
  );
  return h("li", {}, h("details", {}, summary, h("ul", "shown", items)));
}
