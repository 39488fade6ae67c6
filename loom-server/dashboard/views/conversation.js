// A session's entries as a conversation, with what Loom told the agent where it was told.
//
// A session may have thousands of entries. So calls are folded and fetch their payloads only when opened,
// a row is drawn again only if it has changed, and the browser lays out only the rows near those in sight.
// It does that by groups, since watching thousands of single rows costs it more than drawing them.

import { getEntry } from "../api.js";
import { button, h, link } from "../dom.js";
import { count, shorten, when, words } from "../format.js";
import { useLoad } from "../load.js";
import { hasFailed } from "../parts/lists.js";
import { Markdown } from "../parts/markdown.js";
import { once } from "../parts/page.js";
import { payload } from "../parts/payload.js";
import { Fold, tag } from "../parts/text.js";
import { linesOf, threadLines } from "../parts/threads.js";
import { gistOf, told } from "../parts/ticks.js";
import { useMemo } from "../vendor/hooks.js";
import { to, useKept } from "../visit.js";

const ROWS_IN_A_GROUP = 40;
const CALLS_IN_A_FOLD = 50;
const FILES_NAMED = 4;
/** A hook stores its event and asks for its tick at once, so either may have the earlier time. */
const SAME_HOOK_MS = 5000;
const UNSHOWN = /^(usage|reanchor|remote\.(status|input)|decide\.proposal)$/;
const CUES = { prompt: ["prompt", "coordination"], call: ["tool_call"] };

/** @typedef {{key: string, entries: Entry[], tick?: PastTick}} Row One entry, a run of calls or a tick. */

/** @param {Entry} entry */
function isShown({ event_type, level, context, sources_expired }) {
  if (event_type === "thread" && level === 1) return sources_expired === true;
  return !UNSHOWN.test(event_type) && context?.calls_only !== true;
}

/** @param {Entry} entry */
const isQuietCall = (entry) => entry.event_type === "tool_call" && !hasFailed(entry);

/**
 * How many of the entries come before a tick.
 * @param {PastTick} tick
 * @param {{entry: Entry, time: number, arrived: number}[]} timed
 */
function placeOf({ ts_utc, cue }, timed) {
  const taken = Date.parse(ts_utc);
  let [place, nearest] = [-1, SAME_HOOK_MS];
  for (const [at, { entry, time, arrived }] of cue ? timed.entries() : []) {
    const gap = Math.min(Math.abs(time - taken), Math.abs(arrived - taken));
    if (cue && gap <= nearest && CUES[cue].includes(entry.event_type)) [place, nearest] = [at, gap];
  }
  return 1 + (place >= 0 ? place : timed.findLastIndex(({ time }) => time <= taken));
}

/**
 * @param {Entry[]} entries
 * @param {PastTick[]} ticks
 */
function rowsOf(entries, ticks) {
  const timed = entries
    .filter(isShown)
    .map((entry) => ({
      entry,
      time: Date.parse(entry.ts_utc),
      arrived: Date.parse(entry.received_utc),
    }))
    .sort((a, b) => a.time - b.time);
  /** @type {Row[][]} The ticks that come before each entry. */
  const before = [];
  for (const tick of ticks.filter(({ text, shown }) => text || shown.length)) {
    const place = placeOf(tick, timed);
    before[place] = [...(before[place] ?? []), { key: `tick ${tick.tick}`, entries: [], tick }];
  }
  const rows = before[0] ?? [];
  for (const [at, { entry }] of timed.entries()) {
    const run = rows.at(-1)?.entries ?? [];
    const goesOn = run[0] && isQuietCall(run[0]) && isQuietCall(entry);
    if (goesOn && run.length < CALLS_IN_A_FOLD) run.push(entry);
    else rows.push({ key: entry.turn_id, entries: [entry] });
    rows.push(...(before[at + 1] ?? []));
  }
  return rows;
}

/** @param {{id: string, show: (entry: Entry) => Child}} props */
function Whole({ id, show }) {
  return once(
    useLoad(`entry ${id}`, () => getEntry(id), { isLive: false }),
    show,
  );
}

/** @param {Entry} entry */
const timeLink = (entry) => h("span", "end", link(to("entry", entry.turn_id), when(entry.ts_utc)));

/** @param {Entry} entry */
const filesOf = ({ context }) => (Array.isArray(context?.files) ? context.files.map(String) : []);

/**
 * @param {Entry} entry
 * @param {string} sought
 */
function call(entry, sought) {
  const { turn_id, content, context } = entry;
  const summary = [
    hasFailed(entry) && tag("failed", "bad"),
    context?.refused === true && tag("refused", "warn"),
    context?.subagent === true && tag("subagent"),
    h("code", {}, shorten(content ?? "(no text)", 240)),
  ];
  /** @param {Entry} whole */
  const show = (whole) => [payload(whole), h("div", "meta", timeLink(whole))];
  const contents = () => h(Whole, { id: turn_id, show });
  const fold = h(Fold, { name: turn_id, summary, contents, isOpen: turn_id === sought });
  return h("div", { key: turn_id, class: turn_id === sought ? "call sought" : "call" }, fold);
}

/**
 * @param {Entry[]} run
 * @param {string} sought
 */
function calls(run, sought) {
  if (run.length === 1) return call(run[0], sought);
  const tools = new Set(run.flatMap(({ context }) => (context?.tool ? String(context.tool) : [])));
  const files = [...new Set(run.flatMap(filesOf))];
  const named = files.slice(0, FILES_NAMED).map((path) => path.split("/").at(-1));
  const others = files.length > FILES_NAMED ? ` and ${files.length - FILES_NAMED} more` : "";
  const summary = [
    h("b", {}, count(run.length, "call")),
    ` ${shorten([...tools].join(", "), 100)}`,
    files.length > 0 && [" · changed ", h("code", {}, named.join(", ")), others],
  ];
  return h(Fold, {
    name: `calls ${run[0].turn_id}`,
    summary,
    contents: () => run.map((entry) => call(entry, sought)),
    isOpen: run.some((entry) => entry.turn_id === sought),
  });
}

/** @param {Entry} entry */
function speakerOf({ event_type, source, by_person, context }) {
  const sender = typeof context?.sender === "string" ? context.sender : null;
  if (event_type === "model_response") return source;
  if (event_type === "prompt")
    return by_person ? "Person" : sender ? `Prompt (${sender})` : "Prompt";
  return words(event_type) + (sender ? ` (${sender})` : "");
}

/** @param {{entry: Entry}} props */
function Message({ entry }) {
  const { turn_id, event_type, content = "", context } = entry;
  const [isWhole, setWhole] = useKept(`whole ${turn_id}`, false);
  /** @param {string} text */
  const said = (text) =>
    event_type === "model_response" ? h(Markdown, { text }) : h("div", "plain", text);
  /** @param {Entry} whole */
  const show = ({ raw }) => said(typeof raw === "string" ? raw : content);
  const head = h(
    "div",
    "meta",
    h("b", {}, speakerOf(entry)),
    context?.subagent === true && tag("subagent"),
    hasFailed(entry) && tag("failed", "bad"),
    entry.flagged_utc && tag("flagged", "warn"),
    timeLink(entry),
  );
  if (linesOf(entry)) {
    return [
      head,
      h("p", "quiet", "Its entries have expired, and these lines remain."),
      threadLines(entry),
    ];
  }
  if (event_type === "working_copy") {
    const contents = () => [said(content), h("div", "meta", timeLink(entry))];
    return h(Fold, { name: turn_id, summary: "It left a working copy", contents });
  }
  const isCut = content.length > 900 && content.endsWith("…") && !isWhole;
  return [
    head,
    isWhole ? h(Whole, { id: turn_id, show }) : said(content),
    isCut && button("Show the rest", () => setWhole(true), "small"),
  ];
}

/** @param {PastTick} tick */
function telling(tick) {
  const lead = h("b", {}, tick.subagent ? "Loom told a subagent: " : "Loom told it: ");
  const contents = () => told(tick.text, tick.shown);
  return h(Fold, { name: `tick ${tick.tick}`, summary: [lead, gistOf(tick)], contents });
}

/** @param {{row: Row, sought: string}} props */
function RowItem({ row: { key, entries, tick }, sought }) {
  const version = JSON.stringify([tick, entries.map((it) => [it.seq, it.flagged_utc])]);
  return useMemo(() => {
    const attributes = (/** @type {string} */ kind) => ({
      class: kind,
      "data-key": key,
      tabIndex: -1,
    });
    if (tick) return h("li", attributes("tick"), telling(tick));
    const [entry] = entries;
    const tone = hasFailed(entry) ? "failed" : "";
    if (entry.event_type === "tool_call") {
      return h("li", attributes(`calls ${tone}`), calls(entries, sought));
    }
    const kind = { prompt: "prompt", model_response: "reply" }[entry.event_type] ?? "event";
    const mark = entry.turn_id === sought ? "sought" : "";
    return h("li", attributes(`${kind} ${tone} ${mark}`), h(Message, { entry }));
  }, [version]);
}

/** @param {{entries: Entry[], ticks: PastTick[], sought: string}} props */
export function Conversation({ entries, ticks, sought }) {
  return useMemo(() => {
    const rows = rowsOf(entries, ticks).map((row) => h(RowItem, { key: row.key, row, sought }));
    const groups = [];
    while (rows.length) groups.push(h("ol", {}, rows.splice(0, ROWS_IN_A_GROUP)));
    return h("div", "conversation", groups);
  }, [entries, JSON.stringify(ticks)]);
}
