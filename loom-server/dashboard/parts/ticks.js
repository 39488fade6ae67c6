// What a lens has told an agent, or would tell it, with the reasons.

import { entityPath, get } from "../api.js";
import { h, link } from "../dom.js";
import { count, shorten } from "../format.js";
import { to } from "../visit.js";
import { Block } from "./text.js";

const TICKS_IN_A_PAGE = 100;

/**
 * @param {string} entity
 * @param {Params} params
 * @returns {Promise<Page<PastTick>>}
 */
export async function getTicks(entity, params) {
  const limit = Math.min(Number(params.limit ?? TICKS_IN_A_PAGE), TICKS_IN_A_PAGE);
  /** @type {{ticks: PastTick[], next_cursor: string | null}} */
  const page = await get(`${entityPath(entity)}/ticks`, { ...params, limit });
  return { items: page.ticks, cursor: page.next_cursor };
}

/** @param {Record<string, number>} ranking The factors that are not 1. */
function score(ranking) {
  const factors = Object.entries(ranking);
  const product = factors.reduce((all, [, factor]) => all * factor, 1);
  const parts = factors.map(([name, factor]) => ` × ${name} ${factor.toFixed(2)}`);
  return `${product.toFixed(2)} = 1${parts.join("")}`;
}

/**
 * @param {string | null} text
 * @param {Reason[]} reasons
 */
export function told(text, reasons) {
  const rows = reasons.map(({ turn_id, summary, reason, ranking }) =>
    h(
      "li",
      {},
      turn_id && link(to("entry", turn_id), shorten(summary ?? "Since taken back, or expired", 90)),
      h("div", "quiet", reason),
      ranking && h("div", "quiet", score(ranking)),
    ),
  );
  return h(
    "div",
    "columns told",
    text && h(Block, { text, isWhole: true }),
    rows.length > 0 && h("ul", { class: "card list reasons", "aria-label": "Why" }, rows),
  );
}

/** @param {LensReply} reply */
export const itemsOf = ({ working_copy, entries, recalled, surprises }) =>
  [working_copy ?? [], entries, recalled, surprises].flat();

/**
 * @param {LensReply} reply
 * @param {Set<unknown>} briefed The ids of what the session has already.
 */
export function wouldTell(reply, briefed = new Set()) {
  const { text, passed_over = [] } = reply;
  const shown = itemsOf(reply).map((it) => ({
    ...it,
    summary: `${it.source}: ${it.content}`,
    reason: briefed.has(it.turn_id) ? `In the briefing already; ${it.reason}` : it.reason,
  }));
  const passed = passed_over.map(({ turn_id, reason }) => ({
    turn_id,
    summary: turn_id,
    reason: `Not recalled: ${reason}`,
  }));
  return told(text, [...shown, ...passed]);
}

/**
 * What a tick had, by the titles in its text.
 * @param {PastTick} tick
 */
export function gistOf({ text, shown, left_out }) {
  const titles = [...(text ?? "").matchAll(/^## ([^,;\n]*)/gm)].map(([, title]) => title);
  const rest = left_out > 0 ? `, and ${count(left_out, "entry", "entries")} left out` : "";
  if (text === null) return count(shown.length, "entry", "entries") + rest;
  if (!titles.length) return text ? "That there is nothing for it" : "Nothing was new";
  return [...new Set(titles)].join(" · ") + rest;
}
