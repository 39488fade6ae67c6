// A session, from its first prompt down.

import { getEntries, Problem, readPages } from "../api.js";
import { takeBackButtons } from "../corrections/entries.js";
import { button, h, link } from "../dom.js";
import { count, shorten, when } from "../format.js";
import { useLoad } from "../load.js";
import { hasFailed, list } from "../parts/lists.js";
import { Page, wholly } from "../parts/page.js";
import { getRetraction, retractedCard } from "../parts/retraction.js";
import { addressOf, getSessions, sessionRow } from "../parts/sessions.js";
import { Copyable, entityLink, projectLink } from "../parts/text.js";
import { getTicks } from "../parts/ticks.js";
import { settle } from "../place.js";
import { speaksFor } from "../status.js";
import { to, useKept } from "../visit.js";
import { Conversation } from "./conversation.js";
import { Remote } from "./remote.js";

/** More entries than these wait to be asked for. */
const ENTRIES = 10_000;

/**
 * Entries are read in their order of arrival, so that a later load need read only the new ones.
 * @param {Params} filters
 * @param {number} most
 * @param {Entry[]} known
 */
async function readOn(filters, most, known) {
  const after = String(known.at(-1)?.seq ?? 0);
  const { items, cursor } = await readPages(
    (cursor) => getEntries({ ...filters, after, cursor }),
    (items) => known.length + items.length >= most,
  );
  const replaced = new Set(items.flatMap((entry) => entry.supersedes ?? []));
  const kept = known.filter((entry) => !replaced.has(entry.turn_id));
  return { entries: items.length ? [...kept, ...items] : known, hasMore: cursor !== null };
}

/** @param {{session: SessionSummary}} props */
function Neighbours({ session }) {
  const { session_id, source, project, started_utc } = session;
  /** @param {Params} params */
  const nearest = async (params) => {
    const { sessions } = await getSessions({ project: project ?? "-", limit: 8, ...params });
    return sessions.filter((it) => it.session_id !== session_id || it.source !== source);
  };
  const load = async () => {
    const [earlier, later] = await Promise.all([
      nearest({ until: started_utc }),
      nearest({ since: started_utc, order: "asc" }),
    ]);
    const began = (/** @type {SessionSummary} */ it) => Date.parse(it.started_utc);
    const before = earlier.sort((a, b) => began(b) - began(a))[0];
    return { before, after: later.find((it) => began(it) > began(session)) };
  };
  const { before, after } = useLoad("neighbours", load, { isLive: false }).data ?? {};
  return [
    before && link(addressOf(before), "Previous session"),
    after && link(addressOf(after), "Next session"),
  ];
}

/**
 * Moves to the next or the last row of a kind, and takes the focus along.
 * @param {string} selector
 * @param {1 | -1} direction
 */
function moveTo(selector, direction) {
  const rows = [...document.querySelectorAll(`.conversation > ${selector}`)];
  const first = document.querySelector(".conversation li") ?? document.body;
  const margin = Number.parseFloat(getComputedStyle(first).scrollMarginTop);
  /** @param {number} edge */
  const isPast = (edge) => direction * (edge - margin) > 4;
  // A row that is not laid out has no sure place, so its group answers for it where it can.
  /** @param {Element} row */
  const isBeyond = (row) => {
    const { top, bottom } = (row.parentElement ?? row).getBoundingClientRect();
    return isPast(top) === isPast(bottom) ? isPast(top) : isPast(row.getBoundingClientRect().top);
  };
  const row = direction > 0 ? rows.find(isBeyond) : rows.findLast(isBeyond);
  if (!(row instanceof HTMLElement)) return;
  settle(() => row.scrollIntoView());
  row.focus({ preventScroll: true });
}

/** @param {{visit: Visit, session: SessionSummary}} props */
function Session({ visit, session }) {
  const { session_id, source, project, title, started_utc } = session;
  const [most, setMost] = useKept("entries", ENTRIES);
  const filters = { session_id, source };
  /** @type {import("../load.js").Loader<{entries: Entry[], hasMore: boolean}>} */
  const load = async (last, isIntact) => {
    if (last && isIntact && last.hasMore) return last;
    const read = await readOn(filters, most, last && isIntact ? last.entries : []);
    return read.entries === last?.entries ? last : read;
  };
  const loaded = useLoad("entries", load, { asked: most });
  const ticks = useLoad("ticks", async () => {
    if (!speaksFor(source)) return [];
    return (await readPages((cursor) => getTicks(source, { session_id, order: "asc", cursor })))
      .items;
  });
  return wholly(loaded, ({ entries, hasMore }) => {
    const failures = entries.filter(hasFailed).length;
    const moves = [
      button("Prompt ↑", () => moveTo("ol > .prompt", -1), "small"),
      button("Prompt ↓", () => moveTo("ol > .prompt", 1), "small"),
      failures > 0 && button("Failure ↓", () => moveTo("ol > .failed", 1), "small"),
      button("End", () => moveTo(":last-child > :last-child", 1), "small"),
    ];
    const heading = shorten(title, 100) || "Session";
    return h(
      Page,
      { title: heading, within: "Projects", aside: takeBackButtons(source, filters) },
      h(
        "div",
        "facts lead",
        entityLink(source),
        project && projectLink(project),
        when(started_utc),
        link(to("timeline", "", filters), count(session.entries, "entry", "entries")),
        failures > 0 && h("span", {}, `${failures} failed`),
        h(Copyable, { text: session_id }),
        h(Neighbours, { session }),
      ),
      !speaksFor(source) &&
        h("p", "quiet", `What Loom told ${source} is shown only to it, and to operators.`),
      h("nav", { class: "moves", "aria-label": "Within the session" }, moves),
      h(Conversation, { entries, ticks: ticks.data ?? [], sought: visit.param("at") }),
      !hasMore && h(Remote, { entries }),
      hasMore && button("Show what follows", () => setMost(most + ENTRIES), "more"),
    );
  });
}

/** @param {{entry: Entry, retraction: Retracted}} props The entry is any of the session's. */
function RetractedSession({ entry: { session_id = "", source }, retraction }) {
  const filters = { session_id, source };
  return h(
    Page,
    { title: "Session", within: "Projects", aside: takeBackButtons(source, filters, retraction) },
    retractedCard("This session", retraction),
    h("p", {}, link(to("timeline", "", { ...filters, history: "true" }), "See what it had")),
  );
}

/** @param {{visit: Visit}} props */
export function SessionView({ visit }) {
  const filters = { session_id: visit.name, source: visit.param("source") };
  const load = async () => {
    const { sessions } = await getSessions(filters);
    if (sessions.length) return { sessions };
    const { items } = await getEntries({ ...filters, level: "0", history: true, limit: 50 });
    const entry = items.find((it) => it.retracted_utc);
    if (entry) return { sessions, gone: { entry, retraction: await getRetraction(entry.turn_id) } };
    throw new Problem(404, `No entry that you may read is of the session ${visit.name}.`);
  };
  return wholly(useLoad("session", load), ({ sessions, gone }) => {
    if (gone) return h(RetractedSession, gone);
    if (sessions.length === 1) return h(Session, { visit, session: sessions[0] });
    const rows = sessions.map((session) => sessionRow(session, true));
    return h(Page, { title: "Several entities have a session with this id" }, list(rows));
  });
}
