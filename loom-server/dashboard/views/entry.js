// One entry in full; or a thread, whose lines open their sources.

import { getEntries, getEntry, ifThere } from "../api.js";
import { takeBackButtons } from "../corrections/entries.js";
import { escaped, h, link } from "../dom.js";
import { count, shorten, when, words } from "../format.js";
import { useLoad } from "../load.js";
import { entryRow, inSession, list, tagsOf } from "../parts/lists.js";
import { nothing, Page, section, wholly } from "../parts/page.js";
import { payload, valueBlock } from "../parts/payload.js";
import { getRetraction, retractedCard } from "../parts/retraction.js";
import { Copyable, entityLink, Fold, tag } from "../parts/text.js";
import { linesOf, threadLines } from "../parts/threads.js";
import { to } from "../visit.js";
import { getDrifts, reanchoring } from "./drift.js";

const LINKS_SHOWN = 20;
/** The fields that have a place of their own on the page. */
const PLACED = new Set(
  `turn_id seq source event_type runtime ts_utc received_utc level verified by_operator by_person hash
  session_id identity_hash project group content raw context provenance refs supersedes superseded_by
  retracted_utc flagged_utc sources_expired`.split(/\s+/),
);

/** @param {string} id */
async function load(id) {
  const entry = await getEntry(id);
  const { turn_id, source, ts_utc, event_type } = entry;
  /** @param {Params} params */
  const others = async (params) => (linesOf(entry) ? [] : (await getEntries(params)).items);
  /** @type {[Entry[], Entry[], Entry[], Retracted | null, Page<Drift> | null]} */
  const [threads, citing, around, retraction, drifts] = await Promise.all([
    others({ citing: turn_id, event_type: "thread", level: "1", limit: 20 }),
    others({ citing: turn_id, limit: 20 }),
    others({ around: turn_id, limit: 7 }),
    entry.retracted_utc ? ifThere(getRetraction(turn_id)) : null,
    event_type === "drift"
      ? getDrifts({ source, since: ts_utc, order: "asc", history: true })
      : null,
  ]);
  // Anyone may write a thread that cites it, and the weave's own is the one that is meant.
  const thread = threads.find((it) => it.provenance?.written_by === "loom-weave" && linesOf(it));
  const built = citing.filter((other) => other.turn_id !== thread?.turn_id);
  const drift = drifts?.items.find((it) => it.entry.seq === entry.seq);
  return { entry, thread, built, around, retraction, drift };
}

/** @typedef {Awaited<ReturnType<typeof load>>} Loaded */

/** @param {Entry} entry */
function facts(entry) {
  /** @param {string[] | undefined} ids */
  const links = (ids) =>
    ids?.slice(0, LINKS_SHOWN).map((id) => h("div", {}, link(to("entry", id), shorten(id, 40))));
  const trust = entry.verified ? tag("verified", "good") : tag("unverified");
  /** @type {[string, Child][]} */
  const all = [
    ["Kind", h("div", "meta", tagsOf(entry), trust, entry.by_person && tag("typed by a person"))],
    ["Happened", when(entry.ts_utc)],
    ["Arrived", [when(entry.received_utc), `, as number ${entry.seq}`]],
    ["Project", entry.project && link(to("project", entry.project), entry.project)],
    ["Session", entry.session_id && h(Copyable, { text: entry.session_id })],
    ["Runtime", entry.runtime],
    ["Built on", !linesOf(entry) && links(entry.refs)],
    ["Corrects", links(entry.supersedes)],
    ["Identity", entry.identity_hash && h("code", {}, entry.identity_hash)],
    ["Id", h(Copyable, { text: entry.turn_id })],
  ];
  const rows = all.map(
    ([label, value]) => value && h("div", {}, h("dt", {}, label), h("dd", {}, value)),
  );
  return h("dl", "card about", rows);
}

/**
 * What a reader must know before they read it.
 * @param {Entry} entry
 * @param {Retracted | null} retraction
 */
function standing(entry, retraction) {
  const { retracted_utc, superseded_by, flagged_utc } = entry;
  const successor =
    superseded_by && link(to("entry", superseded_by), "Open what has taken its place");
  const what = linesOf(entry) ? "Something that this thread covers" : "This entry";
  return [
    retracted_utc && retractedCard(what, { ...retraction, retracted_utc }, successor),
    !retracted_utc &&
      successor &&
      h("div", "card standing warn", h("p", {}, "This is no longer current."), successor),
    flagged_utc &&
      h(
        "p",
        "card standing warn",
        "Something that this is built on was taken back, ",
        when(flagged_utc),
        ". It may no longer hold.",
      ),
  ];
}

/**
 * @param {Entry} thread
 * @param {Entry | null} sought The entry from which the reader came.
 */
function threadBody(thread, sought) {
  const covers = thread.refs && count(thread.refs.length, "entry", "entries");
  const isQuoted = !sought || linesOf(thread)?.some((line) => line.turn_id === sought.turn_id);
  const lead = thread.sources_expired
    ? "Its entries have expired, and these lines remain."
    : `${covers ? `Woven from ${covers}. ` : ""}Each line is a quotation, and opens its entry.`;
  return [
    h("p", "quiet", lead),
    sought &&
      !isQuoted &&
      section("It covers this without quoting it", null, list([entryRow(sought)])),
    !isQuoted && h("h2", {}, "Its lines"),
    threadLines(thread, sought?.turn_id),
  ];
}

/**
 * @param {Visit} visit
 * @param {Loaded} loaded
 */
function entryBody(visit, { entry, thread }) {
  const line = thread && linesOf(thread)?.[Number(visit.param("line") || -1)];
  const cited =
    line?.turn_id === entry.turn_id && line.text ? new RegExp(`(${escaped(line.text)})`) : null;
  const unknown = Object.entries(entry).filter(([key]) => !PLACED.has(key));
  const details = Object.entries({
    Context: entry.context,
    Provenance: entry.provenance,
    "Other fields": unknown.length > 0 && Object.fromEntries(unknown),
  });
  const parts = payload(entry, cited);
  return [
    !thread &&
      visit.param("open") &&
      !entry.retracted_utc &&
      nothing("This entry is in no thread yet."),
    entry.content && h("div", "words", valueBlock(entry.content, cited)),
    parts,
    entry.event_type === "tool_call" &&
      parts &&
      h(Fold, {
        name: "raw",
        summary: "The payload as it is stored",
        contents: () => valueBlock(entry.raw),
      }),
    details.map(([label, value]) => value && section(label, null, valueBlock(value))),
  ];
}

/** @param {Loaded} loaded */
function company({ entry, built, around }) {
  const rows = around.map((other) =>
    entryRow(other, {
      kind: other.seq === entry.seq && "here",
      text: other.retracted_utc && "(retracted)",
    }),
  );
  return [
    built.length > 0 && section("Built on this", null, list(built.map((other) => entryRow(other)))),
    rows.length > 1 && section("Before and after", null, list(rows)),
  ];
}

/** @param {{visit: Visit}} props */
export function EntryView({ visit }) {
  return wholly(
    useLoad("entry", () => load(visit.name)),
    (loaded) => {
      const { entry, thread, around, retraction, drift } = loaded;
      const shown = (visit.param("open") === "thread" && thread) || entry;
      const lines = linesOf(shown);
      const kind = words(shown.event_type).replace(/^./, (first) => first.toUpperCase());
      const at = around.findIndex((other) => other.seq === entry.seq);
      const session = inSession(
        shown,
        lines && shown === entry ? lines[0]?.turn_id : entry.turn_id,
      );
      /** @type {(label: string, other?: Entry) => Child} */
      const step = (label, other) =>
        !lines && at >= 0 && other && link(to("entry", other.turn_id), label);
      const { source, session_id, project, turn_id, retracted_utc } = shown;
      const aside = [
        step("Previous", around[at - 1]),
        step("Next", around[at + 1]),
        !lines && thread && link(to("entry", turn_id, { open: "thread" }), "Open its thread"),
        session && link(session, "Read in its session"),
        lines &&
          link(to("timeline", "", { source, session_id, project, level: "0" }), "See every entry"),
        !(lines && retracted_utc) && takeBackButtons(source, { turn_ids: [turn_id] }, retraction),
      ];
      const contents = () =>
        lines ? threadBody(shown, shown === entry ? null : entry) : entryBody(visit, loaded);
      return h(
        Page,
        {
          title: `${kind} of ${source}`,
          heading: [kind, h("small", {}, " of ", entityLink(source))],
          aside,
        },
        standing(shown, retraction),
        drift && h("p", {}, reanchoring(drift)),
        h(
          "div",
          "columns",
          h(
            "div",
            "cited",
            retracted_utc
              ? h(Fold, { name: "retracted", summary: "Show what it said", contents })
              : contents(),
            !lines && company(loaded),
          ),
          facts(shown),
        ),
      );
    },
  );
}
