// One entry in full; or a thread, whose lines open their sources.

import { get } from "./api.js";
import { escaped, h, link, marked, to } from "./dom.js";
import { count, isObject, readable, shorten, when, words } from "./format.js";
import { block, entityLink, entryRow, nothing, section, tag, tagsOf } from "./parts.js";

const LINKS_SHOWN = 20;
const TONES = new Map([
  ["asked", "accent"],
  ["decided", "accent"],
  ["failed", "bad"],
  ["error", "bad"],
  ["fixed", "good"],
  ["passed", "good"],
  ["published", "good"],
  ["changed", "warn"],
]);
/** The fields that have a place of their own on the page. */
const PLACED = new Set(
  `turn_id seq source event_type runtime ts_utc received_utc level verified by_operator hash session_id
  identity_hash project group content raw context provenance refs supersedes superseded_by retracted_utc
  flagged_utc sources_expired`.split(/\s+/),
);

/**
 * @param {Visit} visit
 * @returns {Promise<View>}
 */
export async function entryView({ name, params }) {
  /** @type {Entry} */
  const entry = await get(`v1/entry?turn_id=${encodeURIComponent(name)}`);
  const lines = linesOf(entry);
  if (lines) return threadView(entry, lines, null);

  /** @type {[Page, Page]} */
  const [citing, around] = await Promise.all([
    get("v1/entries", { citing: entry.turn_id, limit: "10" }),
    get("v1/entries", { around: entry.turn_id, limit: "7" }),
  ]);
  const thread = citing.entries.find(linesOf);
  if (thread && params.get("open") === "thread")
    return threadView(thread, linesOf(thread) ?? [], entry);

  const cited = thread && linesOf(thread)?.[Number(params.get("line") ?? -1)];
  const text = cited?.turn_id === entry.turn_id ? cited.text : null;
  const pattern = text ? new RegExp(`(${escaped(text)})`) : null;
  /** @param {unknown} value */
  const full = (value) => {
    const whole = readable(value);
    return block(whole, (part) => marked(part, pattern), text !== null && whole.includes(text));
  };
  const neighbours = around.entries.map((other) => {
    const row = entryRow(other);
    row.classList.toggle("here", other.seq === entry.seq);
    return row;
  });
  const built = citing.entries.filter((other) => other !== thread);
  const unwoven = !thread && params.has("open") && nothing("This entry is in no thread yet.");
  const body = [
    unwoven,
    entry.content && h("div", "words", full(entry.content)),
    payloadOf(entry).map(([label, value]) => section(label, null, full(value))),
    built.length > 0 &&
      section(
        "Built on this",
        null,
        h(
          "ul",
          "card list",
          built.map((other) => entryRow(other)),
        ),
      ),
    neighbours.length > 1 && section("Before and after", null, h("ul", "card list", neighbours)),
  ];
  const aside =
    thread && h("a", { href: to("entry", thread.turn_id), class: "button" }, "Open its thread");
  return page(entry, words(entry.event_type), aside, h("div", "cited", body));
}

/**
 * Anyone can write an entry that looks like a thread, so its shape is checked.
 * @param {Entry} entry
 * @returns {ThreadLine[] | null}
 */
function linesOf(entry) {
  const lines = entry.context?.lines;
  /** @param {unknown} line */
  const isLine = (line) =>
    isObject(line) && ["kind", "text", "turn_id"].every((key) => typeof line[key] === "string");
  const isThread = entry.level === 1 && entry.event_type === "thread";
  return isThread && Array.isArray(lines) && lines.every(isLine) ? lines : null;
}

/**
 * @param {Entry} entry
 * @returns {[string, unknown][]}
 */
function payloadOf(entry) {
  const { raw, context, provenance } = entry;
  /** @type {[string, unknown][]} */
  const parts =
    isObject(raw) && Object.keys(raw).length <= 4 ? Object.entries(raw) : [["payload", raw]];
  const unknown = Object.entries(entry).filter(([key]) => !PLACED.has(key));
  parts.push(
    ["context", context],
    ["provenance", provenance],
    ["other fields", unknown.length ? Object.fromEntries(unknown) : undefined],
  );
  return parts.filter(([, value]) => value !== undefined && value !== "");
}

/**
 * @param {Entry} thread
 * @param {ThreadLine[]} lines
 * @param {Entry | null} sought The entry from which the reader came.
 */
function threadView(thread, lines, sought) {
  const items = lines.map((line, at) => {
    const label = line.kind === "event" ? words(String(line.event_type)) : line.kind;
    const parts = [
      tag(label, TONES.get(line.kind)),
      h(
        "span",
        "said",
        line.text,
        line.cut && "…",
        line.count ? h("small", {}, ` ×${line.count}`) : null,
      ),
    ];
    const href = !thread.sources_expired && to("entry", line.turn_id, { line: String(at) });
    return h(
      "li",
      { "data-kind": line.kind, class: line.turn_id === sought?.turn_id && "here" },
      h("a", { href }, parts),
    );
  });
  const covers = count(thread.refs?.length ?? 0, "entry", "entries");
  const isQuoted = !sought || lines.some((line) => line.turn_id === sought.turn_id);
  const body = [
    h(
      "p",
      "quiet",
      thread.sources_expired
        ? `Its ${covers} have expired, and these lines remain.`
        : `Woven from ${covers}. Each line is quoted from one of them, and opens it.`,
    ),
    sought &&
      !isQuoted &&
      section("It covers this without quoting it", null, h("ul", "card list", entryRow(sought))),
    !isQuoted && h("h2", {}, "Its lines"),
    h("ol", "card list lines", items),
  ];
  const filters = {
    source: thread.source,
    session_id: thread.session_id,
    project: thread.project,
    level: "0",
  };
  return page(
    thread,
    "thread",
    h("a", { href: to("timeline", "", filters), class: "button" }, "See every entry"),
    body,
  );
}

/**
 * @param {Entry} entry
 * @param {string} kind
 * @param {Child} action
 * @param {Child} body
 * @returns {View}
 */
function page(entry, kind, action, body) {
  const title = `${kind[0].toUpperCase()}${kind.slice(1)}`;
  const content = [
    h(
      "div",
      "heading",
      h("h1", {}, title, h("small", {}, " of ", entityLink(entry.source))),
      action,
    ),
    h("div", "columns", h("div", {}, body), facts(entry)),
  ];
  return { title: `${title} of ${entry.source}`, content };
}

/** @param {Entry} entry */
function facts(entry) {
  /** @param {string[] | undefined} ids */
  const links = (ids) =>
    ids?.slice(0, LINKS_SHOWN).map((id) => h("div", {}, link(to("entry", id), shorten(id, 40))));
  /** @type {[string, Child][]} */
  const all = [
    [
      "Kind",
      h("div", "meta", tagsOf(entry), entry.verified ? tag("verified", "good") : tag("unverified")),
    ],
    ["Happened", when(entry.ts_utc)],
    ["Arrived", [when(entry.received_utc), `, as number ${entry.seq}`]],
    [
      "Project",
      entry.project && link(to("timeline", "", { project: entry.project }), entry.project),
    ],
    [
      "Session",
      entry.session_id &&
        link(to("timeline", "", { session_id: entry.session_id }), entry.session_id),
    ],
    ["Runtime", entry.runtime],
    ["Built on", !linesOf(entry) && links(entry.refs)],
    ["Corrects", links(entry.supersedes)],
    ["Corrected by", entry.superseded_by && links([entry.superseded_by])],
    ["Identity", entry.identity_hash && h("code", {}, entry.identity_hash)],
    ["Id", h("code", {}, entry.turn_id)],
  ];
  return h(
    "dl",
    "card about",
    all.map(([label, value]) => value && h("div", {}, h("dt", {}, label), h("dd", {}, value))),
  );
}
