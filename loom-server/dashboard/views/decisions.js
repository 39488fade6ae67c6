// The latest proposed answers with what a reviewer made of them, and the last training.
// Any writer can write these entries, so nothing is taken for granted of their shape.

import { getEntries } from "../api.js";
import { h, link } from "../dom.js";
import { ago, isObject, shorten } from "../format.js";
import { useLoad } from "../load.js";
import { nothing, once } from "../parts/page.js";
import { table } from "../parts/tables.js";
import { tag } from "../parts/text.js";
import { to } from "../visit.js";

const ITEMS_SHOWN = 20;
const SETTLEMENTS = 500;

/** @param {unknown} value */
const fieldsOf = (value) => (isObject(value) ? value : {});
/** @param {unknown} value */
const listOf = (value) => (Array.isArray(value) ? /** @type {unknown[]} */ (value) : []);
/** @param {unknown} value */
const textOf = (value) => (["string", "number"].includes(typeof value) ? String(value) : "");

/**
 * @param {string} kind
 * @param {number} limit
 */
const newest = async (kind, limit) =>
  (await getEntries({ event_type: `decide.${kind}`, limit })).items;

/**
 * @param {Entry} entry
 * @param {Entry[]} settlements
 * @returns {[string, ...Child[]][]}
 */
function rowsOf({ turn_id, context }, settlements) {
  const { question, items } = fieldsOf(context?.proposal);
  const settlement = settlements.find((it) => it.context?.proposal === turn_id);
  return listOf(items).map((item, at) => {
    const { text, answer, confidence } = fieldsOf(item);
    const settled = textOf(listOf(settlement?.context?.answers)[at]);
    const tone = !answer ? "" : settled === answer ? "good" : "bad";
    return [
      `${turn_id} ${at}`,
      [
        link(to("entry", turn_id), shorten(textOf(text), 120) || "(no text)"),
        h("div", "task", shorten(textOf(fieldsOf(question).text), 120)),
      ],
      textOf(answer),
      typeof confidence === "number" && confidence.toFixed(2),
      settlement ? settled && tag(settled, tone) : "waiting",
    ];
  });
}

/** @param {Entry} entry */
function training({ turn_id, context, ts_utc }) {
  const outcome = fieldsOf(context?.training).promoted === true ? "promoted" : "not promoted";
  const candidate = link(to("entry", turn_id), `The last candidate was ${outcome}`);
  return h("p", "quiet", candidate, ", ", ago(ts_utc), ".");
}

export function Decisions() {
  const load = () =>
    Promise.all([
      newest("proposal", ITEMS_SHOWN),
      newest("settlement", SETTLEMENTS),
      newest("training", 1),
    ]);
  return once(useLoad("decisions", load), ([proposals, settlements, trainings]) => {
    const rows = proposals.flatMap((entry) => rowsOf(entry, settlements)).slice(0, ITEMS_SHOWN);
    return [
      rows.length
        ? table(["Item", "Proposed", ">Confidence", "Settled"], rows)
        : nothing("Nothing has been proposed. `loom decide serve` runs a decision server."),
      trainings.map(training),
    ];
  });
}
