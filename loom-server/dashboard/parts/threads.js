// A thread, as its lines or as a card.

import { h, link } from "../dom.js";
import { isObject, shorten, when, words } from "../format.js";
import { to } from "../visit.js";
import { inSession } from "./lists.js";
import { entityLink, tag } from "./text.js";

const PASSAGE_LENGTH = 300;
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

/**
 * Anyone can write an entry that looks like a thread, so its shape is checked.
 * @param {Entry} entry
 * @returns {ThreadLine[] | null}
 */
export function linesOf(entry) {
  const lines = entry.context?.lines;
  /** @param {unknown} line */
  const isLine = (line) =>
    isObject(line) && ["kind", "text", "turn_id"].every((key) => typeof line[key] === "string");
  const isThread = entry.level === 1 && entry.event_type === "thread";
  return isThread && Array.isArray(lines) && lines.every(isLine) ? lines : null;
}

/**
 * @param {Entry} thread
 * @param {string} [sought] The id of the entry whose lines are marked.
 */
export function threadLines(thread, sought) {
  const items = linesOf(thread)?.map((line, at) => {
    const label = line.kind === "event" ? words(String(line.event_type)) : line.kind;
    const times = typeof line.count === "number" && h("small", {}, ` ×${line.count}`);
    const href = thread.sources_expired ? null : to("entry", line.turn_id, { line: String(at) });
    return h(
      "li",
      { "data-kind": line.kind, class: line.turn_id === sought ? "here sought" : null },
      h(
        "a",
        { href },
        tag(label, TONES.get(line.kind)),
        h("span", "said", line.text, line.cut && "…", times),
      ),
    );
  });
  return h("ol", "card list lines", items);
}

/**
 * The text of each run of lines that are of some kinds and quote one entry.
 * @param {ThreadLine[]} lines
 * @param {string[]} kinds
 */
function passages(lines, ...kinds) {
  /** @type {Map<string, string>} */
  const texts = new Map();
  for (const { kind, text, turn_id } of lines.filter((line) => kinds.includes(line.kind))) {
    const start = texts.get(turn_id);
    texts.set(turn_id, start ? `${start}${kind === "error" ? " → " : " "}${text}` : text);
  }
  return [...texts.values()].map((text) => shorten(text.replaceAll("**", ""), PASSAGE_LENGTH));
}

/**
 * What was asked in a task, why it was done so, what failed and what came of it.
 * @param {Entry} thread
 */
export function taskCard(thread) {
  const lines = linesOf(thread) ?? [];
  // After the first answer, a task is mostly being committed.
  const answers = passages(lines, "said", "ended").sort((a, b) => b.length - a.length);
  /** @type {[string, string[]][]} */
  const parts = [
    ["Why", passages(lines, "decided")],
    ["Failed", passages(lines, "failed", "error").slice(0, 2)],
    ["Said", answers.slice(0, 1)],
    ["Published", passages(lines, "published")],
  ];
  const session = inSession(thread, lines[0]?.turn_id);
  const [asked = thread.content] = passages(lines, "asked", "assigned");
  return h(
    "li",
    { key: thread.turn_id, "data-key": thread.turn_id },
    h(
      "div",
      "meta",
      entityLink(thread.source),
      session && link(session, "Read in its session"),
      h("span", "end", when(thread.ts_utc)),
    ),
    h("a", { href: to("entry", thread.turn_id), class: "text asked" }, asked || "(no text)"),
    h(
      "dl",
      "story",
      parts.map(([label, texts]) => texts.map((it) => [h("dt", {}, label), h("dd", {}, it)])),
    ),
  );
}
