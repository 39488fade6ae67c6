// A lesson with its evidence, and what may be done to it.

import { get, getEntry, ifThere } from "../api.js";
import { lessonButtons } from "../corrections/lessons.js";
import { h, link } from "../dom.js";
import { count, day } from "../format.js";
import { useLoad } from "../load.js";
import { to } from "../visit.js";
import { entryRow, list, sessionLink } from "./lists.js";
import { once } from "./page.js";
import { Copyable, Fold, tag } from "./text.js";

const TONES = new Map([
  ["confirmed", "good"],
  ["active", "accent"],
  ["suggested", "warn"],
]);
const FINDERS = new Map([
  ["person", "written by a person"],
  ["weave", "found by the weave"],
  ["agent", "kept by an agent"],
  ["dream", "proposed in a dream"],
  ["import", "imported"],
]);

/**
 * @param {Params} params
 * @returns {Promise<Lesson[]>}
 */
export async function getLessons(params) {
  /** @type {{lessons: Lesson[]}} */
  const { lessons } = await get("v1/lessons", params);
  return lessons;
}

/** @param {Lesson} lesson */
export const isInForce = ({ state }) => state === "active" || state === "confirmed";

/** @param {{ids: string[]}} props */
function Evidence({ ids }) {
  const load = () => Promise.all(ids.map((id) => ifThere(getEntry(id))));
  return once(useLoad(`evidence ${ids[0]}`, load, { asked: ids, isLive: false }), (entries) =>
    list(
      entries.map((entry) =>
        entry && !entry.retracted_utc
          ? entryRow(entry, { facts: sessionLink(entry) })
          : h("li", "quiet", "This entry has expired, or was taken back."),
      ),
    ),
  );
}

/** @param {Lesson} lesson */
function factsOf(lesson) {
  const { sessions, told, repeats, paths, branch, read_from, rewritten } = lesson;
  return [
    FINDERS.get(lesson.found_by),
    read_from && `from ${read_from}`,
    paths && `only for ${paths.join(" and ")}`,
    branch && `only on ${branch}`,
    sessions > 1 && `seen in ${count(sessions, "session")}`,
    told > 0 && `told ${count(told, "time")}`,
    repeats > 0 && `came up again in ${count(repeats, "session")} since`,
    rewritten && `${rewritten.join(" and ")} has since been rewritten`,
  ].map((fact) => fact && h("span", {}, fact));
}

/**
 * @param {Lesson} lesson
 * @param {Lesson[]} all Those that it may name.
 * @param {Child} [note] Why it needs a look.
 */
export function lessonRow(lesson, all, note) {
  const { turn_id, kind, state, text, evidence, said_after, conflicts = [] } = lesson;
  const rivals = all.filter((other) => conflicts.includes(other.turn_id));
  const successor = all.find((other) => other.turn_id === lesson.replaced_by);
  const isCommand = kind === "howto" && lesson.found_by === "weave";
  return h(
    "li",
    { key: turn_id, class: "lesson", "data-key": turn_id, "data-kind": kind },
    said_after && h("p", "quiet", "After asking ", h("q", {}, said_after)),
    h("p", "wording", isCommand ? h(Copyable, { text }) : text),
    note && h("p", "note", note),
    rivals.map((other) => h("p", "note", "It may disagree with ", h("q", {}, other.text))),
    successor && h("p", "quiet", "Replaced by ", h("q", {}, successor.text)),
    h(
      "div",
      "facts",
      tag(`${state} ${kind}`, TONES.get(state)),
      lesson.project === null && tag("every project"),
      lesson.group && tag(`group ${lesson.group}`),
      lesson.user_id && tag(`user ${lesson.user_id}`),
      lesson.is_anothers && tag(`${lesson.source}'s`),
      link(to("entry", turn_id), day(lesson.ts_utc)),
      factsOf(lesson),
    ),
    h(
      "div",
      "foot",
      evidence.length > 0 &&
        h(Fold, {
          name: turn_id,
          summary: `Evidence (${evidence.length})`,
          contents: () => h(Evidence, { ids: evidence }),
        }),
      h("div", "actions", lessonButtons(lesson)),
    ),
  );
}
