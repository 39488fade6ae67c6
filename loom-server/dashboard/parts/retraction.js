// Says that something was retracted, by whom and why.

import { get } from "../api.js";
import { h } from "../dom.js";
import { when } from "../format.js";

/**
 * @param {string} turn_id
 * @returns {Promise<Retracted>}
 */
export const getRetraction = (turn_id) => get("v1/retraction", { turn_id });

/**
 * @param {string} what
 * @param {Pick<Retracted, "retracted_utc"> & Partial<Retracted>} retraction
 * @param {Child} [more]
 */
export const retractedCard = (what, { retracted_utc, by, reason }, more) =>
  h(
    "div",
    "card standing bad",
    h(
      "p",
      {},
      h("b", {}, `${what} was retracted`),
      by && ` by ${by}`,
      ", ",
      when(retracted_utc),
      ". No agent is shown it.",
    ),
    h("p", {}, reason ? ["The reason: ", h("q", {}, reason)] : "No reason was given."),
    more,
  );
