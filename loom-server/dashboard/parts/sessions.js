// Lists of sessions.

import { get } from "../api.js";
import { button, h } from "../dom.js";
import { count, when } from "../format.js";
import { useLoad } from "../load.js";
import { to, useKept } from "../visit.js";
import { list } from "./lists.js";
import { nothing, once } from "./page.js";
import { entityLink, projectLink } from "./text.js";

/** The most that the loom lists at once. */
const MOST = 200;

/**
 * @param {Params} params
 * @returns {Promise<{sessions: SessionSummary[], has_more: boolean}>}
 */
export const getSessions = (params) => get("v1/sessions", params);

/** @param {SessionSummary} session */
export const addressOf = ({ session_id, source }) => to("session", session_id, { source });

/**
 * @param {SessionSummary} session
 * @param {boolean} namesProject
 */
export function sessionRow(session, namesProject) {
  const href = addressOf(session);
  return h(
    "li",
    { key: href, "data-key": href, class: "session" },
    h(
      "div",
      "meta",
      entityLink(session.source),
      namesProject && session.project && projectLink(session.project),
      h("span", "quiet", count(session.entries, "entry", "entries")),
      h("span", "end", when(session.last_utc)),
    ),
    h("a", { href, class: "text" }, session.title || "(no text)"),
  );
}

/**
 * The last active first.
 * @param {{filters: Params, rows: number, grows?: boolean}} props
 */
export function SessionList({ filters, rows, grows }) {
  const [limit, setLimit] = useKept("sessions", rows);
  const loaded = useLoad("sessions", () => getSessions({ ...filters, limit }), { asked: limit });
  return once(loaded, ({ sessions, has_more }) => {
    if (!sessions.length) return nothing("No session is on record here.");
    const more =
      limit < MOST
        ? button("Show older", () => setLimit(Math.min(limit + rows, MOST)), "more")
        : h("p", "quiet", `These are the last ${MOST}. Set “Until” to see earlier ones.`);
    return [
      list(sessions.map((it) => sessionRow(it, !filters.project))),
      grows && has_more && more,
    ];
  });
}
