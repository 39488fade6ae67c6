// Adds, edits, confirms and forgets lessons.

import { get, getEntry, ifThere, post } from "../api.js";
import { h } from "../dom.js";
import { useLoad } from "../load.js";
import { shortName } from "../parts/text.js";
import { identity, mayWrite } from "../status.js";
import { useEffect, useState } from "../vendor/hooks.js";
import { Correction, choice, dialog, field, opener, together } from "./dialog.js";

/** @type {[string, string][]} */
const KINDS = [
  ["rule", "Rule: an instruction to follow"],
  ["decision", "Decision: a choice and its reason"],
  ["pitfall", "Pitfall: an error and the way round it"],
  ["howto", "How-to: a command that works here"],
  ["fact", "Fact: anything else"],
];

/**
 * @param {string} lead
 * @param {Lesson[]} lessons
 */
function quoted(lead, lessons) {
  const rows = lessons.map((lesson) => h("li", {}, lesson.text));
  return lessons.length > 0 && [h("p", {}, lead), h("ul", "quoted", rows)];
}

/**
 * @param {string} turn_id
 * @param {{undo?: boolean, dry_run?: boolean}} how
 * @returns {Promise<Lesson & {shown_to: string[], overruled: Lesson[]}>}
 */
const forget = (turn_id, how) => post("v1/lessons/forget", { turn_id, ...how });

/** @param {string[]} names */
const notices = (names) =>
  names.length
    ? `${together(names)} had been told it, and will get a notice.`
    : "No agent has been told it, so none gets a notice.";

/**
 * Who is told a lesson that comes into force, and when.
 * @param {Lesson} lesson
 */
function audienceOf({ kind, project, paths, branch, group, user_id }) {
  const isOperator = identity.value?.operator;
  const place = project === null ? "any project" : shortName(project);
  const whose = isOperator || project !== null ? "Every agent" : "Each of your own agents";
  const who = `${whose}${group ? ` of the group ${group}` : ""} that works in ${place}${user_id ? ` for ${user_id}` : ""}`;
  const moment = paths
    ? `when it opens ${paths.join(" or ")}`
    : "at its next prompt, and in later briefings";
  const force =
    kind === "rule" && !isOperator ? " It instructs your own agents, and informs others." : "";
  return `${who}${branch ? `, on ${branch},` : ""} is told it ${moment}.${force}`;
}

/** @param {{project: string | null, old?: Lesson}} props */
function Write({ project, old }) {
  const groups = identity.value?.groups ?? [];
  const [text, kind] = [useState(old?.text ?? ""), useState(old?.kind ?? "rule")];
  const [place, path, group] = [useState(project ? "here" : "all"), useState(""), useState("")];
  // Its words must not outlast their erasure.
  const stored = useLoad(null, async () => old && ifThere(getEntry(old.turn_id)), {
    isLive: false,
  });
  useEffect(() => {
    if (stored.data === null) dialog.set(null);
  }, [stored.data]);
  const request = {
    text: text[0],
    kind: kind[0],
    ...(place[0] === "here" ? { project } : { everywhere: true }),
    paths: path[0].trim() ? [path[0].trim()] : [],
    group: group[0] || null,
    replaces: old ? [old.turn_id] : [],
  };
  const preview = async () => {
    /** @type {[Lesson & {is_new: boolean, replaced?: string[], restated?: string[]}, {lessons: Lesson[]}]} */
    const [plan, { lessons }] = await Promise.all([
      post("v1/lessons", { ...request, dry_run: true }),
      get("v1/lessons", { state: ["suggested", "active", "confirmed"] }),
    ]);
    if (!plan.is_new) {
      return {
        touches: quoted("The loom has this already:", [plan]),
        told: "Nobody.",
        isIdle: true,
      };
    }
    /** @param {string[]} ids */
    const named = (ids = []) => lessons.filter((lesson) => ids.includes(lesson.turn_id));
    const replaced = named(plan.replaced);
    const reversed = replaced.filter((it) => it.may_change && !plan.restated?.includes(it.turn_id));
    const readers = await Promise.all(reversed.map((it) => forget(it.turn_id, { dry_run: true })));
    const names = [...new Set(readers.flatMap((it) => it.shown_to))];
    return {
      plan: [plan.replaced, plan.conflicts],
      touches: [
        quoted(`It adds this, as a confirmed ${plan.kind}:`, [plan]),
        quoted("It replaces:", replaced),
        quoted("It may disagree with these, and agents are told both:", named(plan.conflicts)),
      ],
      told: [
        audienceOf(plan),
        names.length > 0 && ` ${together(names)} had been told the old one, and will get a notice.`,
      ],
    };
  };
  const act = () => post("v1/lessons", request).then(() => "The lesson is kept.");
  const title = old ? "Edit the lesson" : "Add a lesson";
  /** @type {[string, string][]} */
  const places = [
    ["here", `In ${shortName(project ?? "")}`],
    ["all", "In every project"],
  ];
  return h(
    Correction,
    { title, verb: old ? "Save" : "Add", request, isBlank: true, preview, act },
    field("Lesson", text, { rows: 4, required: true }),
    choice("Kind", kind, KINDS),
    project && choice("Holds", place, places),
    !old && field("Only for these files, as in db/*.sql", path),
    !old &&
      groups.length > 0 &&
      choice("Readers", group, [["", "Everyone"], ...new Map(groups.map((name) => [name, name]))]),
  );
}

/** @param {{lesson: Lesson, undo: boolean}} props */
function Confirm({ lesson: { turn_id }, undo }) {
  const preview = async () => {
    /** @type {Lesson} */
    const lesson = await post("v1/lessons/confirm", { turn_id, undo, dry_run: true });
    if (undo) {
      return { touches: quoted("It stands again as Loom found it:", [lesson]), told: "Nobody." };
    }
    const lead = "It then comes before other lessons, and only a person can replace it:";
    const known = lesson.state === "active" && " A session that has it already is not told again.";
    return { touches: quoted(lead, [lesson]), told: [audienceOf(lesson), known] };
  };
  const done = undo ? "The lesson is no longer confirmed." : "The lesson is confirmed.";
  const act = () => post("v1/lessons/confirm", { turn_id, undo }).then(() => done);
  const verb = undo ? "Unconfirm" : "Confirm";
  return h(Correction, { title: `${verb} the lesson`, verb, preview, act });
}

/** @param {{lesson: Lesson, undo: boolean}} props */
function Forget({ lesson, undo }) {
  const preview = async () => {
    const plan = await forget(lesson.turn_id, { undo, dry_run: true });
    const lead = undo
      ? "It holds again:"
      : "It is no longer told, nor learnt again from its evidence:";
    const earlier = undo ? "It replaces again:" : "What it had replaced holds again:";
    return {
      touches: [quoted(lead, [plan]), quoted(earlier, plan.overruled)],
      told: notices(plan.shown_to),
    };
  };
  const act = async () => {
    await forget(lesson.turn_id, { undo });
    const back = opener("Undo…", () => h(Forget, { lesson, undo: true }));
    return undo ? "The lesson is back." : ["The lesson is forgotten.", back];
  };
  const verb = undo ? "Bring back" : "Forget";
  return h(Correction, { title: `${verb} the lesson`, verb, preview, act });
}

/** @param {string} project */
export const addButton = (project) =>
  mayWrite() && opener("Add a lesson…", () => h(Write, { project }));

/** @param {Lesson} lesson */
export function lessonButtons(lesson) {
  const { state, project, found_by, may_change, is_anothers } = lesson;
  if (!may_change || state === "replaced") return null;
  if (state === "forgotten") return opener("Bring back…", () => h(Forget, { lesson, undo: true }));
  const undo = state === "confirmed" && !is_anothers;
  return [
    !(undo && found_by === "person") &&
      opener(undo ? "Unconfirm…" : "Confirm…", () => h(Confirm, { lesson, undo })),
    opener("Edit…", () => h(Write, { project, old: lesson })),
    opener("Forget…", () => h(Forget, { lesson, undo: false })),
  ];
}
