// What Loom knows of a project, and would tell an agent there.

import { addButton } from "../corrections/lessons.js";
import { button, h, link } from "../dom.js";
import { number } from "../format.js";
import { useLoad } from "../load.js";
import { getLessons, isInForce, lessonRow } from "../parts/lessons.js";
import { list } from "../parts/lists.js";
import { nothing, once, section } from "../parts/page.js";
import { SessionList } from "../parts/sessions.js";
import { Fold } from "../parts/text.js";
import { to } from "../visit.js";
import { ChangedFiles } from "./files.js";
import { PromptTrial } from "./prompt-trial.js";

const STATES = ["suggested", "active", "confirmed", "replaced", "forgotten"];
const KINDS = [
  ["rule", "Rules"],
  ["decision", "Decisions"],
  ["pitfall", "Pitfalls"],
  ["howto", "How-tos"],
  ["fact", "Facts"],
];
/** More lessons than these in a list are folded. */
const IN_SIGHT = 5;

/** @param {Lesson} lesson */
function whyToReview(lesson) {
  if (lesson.state === "suggested" || lesson.conflicts) return null;
  return lesson.may_hold_everywhere
    ? "It may hold in every project. Edit it to make it so."
    : "It keeps coming up though agents are told it. Plainer words may help.";
}

/**
 * @param {string} name
 * @param {Child[]} rows
 */
function shortList(name, rows, inSight = IN_SIGHT) {
  const rest = rows.slice(inSight);
  const summary = `${number(rest.length)} more`;
  return [
    list(rows.slice(0, inSight)),
    rest.length > 0 && h(Fold, { name, summary, contents: () => list(rest) }),
  ];
}

function showReview() {
  const review = document.getElementById("review");
  review?.focus({ preventScroll: true });
  review?.scrollIntoView();
}

/** @param {{project: string}} props */
function Lessons({ project }) {
  const load = () =>
    Promise.all([getLessons({ project, state: STATES }), getLessons({ project, review: true })]);
  return once(useLoad("lessons", load), ([all, toReview]) => {
    const [inForce, past] = [
      all.filter(isInForce),
      all.filter((it) => /replaced|forgotten/.test(it.state)),
    ];
    // Another person's suggestion is theirs to review, and is listed for what it is.
    const others = all.filter((it) => it.state === "suggested" && it.is_anothers);
    /** @param {Lesson[]} lessons */
    const rows = (lessons) => lessons.map((lesson) => lessonRow(lesson, all));
    const kinds = KINDS.map(([kind, title]) => {
      const own = inForce.filter((lesson) => lesson.kind === kind);
      return own.length > 0 && [h("h3", {}, title), shortList(kind, rows(own), 2 * IN_SIGHT)];
    });
    const waiting = toReview.map((lesson) => lessonRow(lesson, all, whyToReview(lesson)));
    /** @type {(summary: string, lessons: Lesson[]) => Child} */
    const folded = (summary, lessons) =>
      lessons.length > 0 &&
      h(Fold, {
        name: summary,
        summary: `${summary} (${lessons.length})`,
        contents: () => list(rows(lessons)),
      });
    return [
      section(
        "Lessons",
        h(
          "div",
          "actions",
          waiting.length > 0 && button(`${number(waiting.length)} to review`, showReview, "small"),
          addButton(project),
        ),
        inForce.length
          ? kinds
          : nothing(
              "None yet. Tell an agent here “Always …” or “From now on …”, and Loom keeps it.",
            ),
        folded("Suggested to other people", others),
        folded("Replaced and forgotten", past),
      ),
      waiting.length > 0 &&
        h(
          "div",
          { id: "review", tabIndex: -1 },
          section("To review", null, shortList("review", waiting)),
        ),
    ];
  });
}

/** @param {{project: string}} props */
export function MemoryTab({ project }) {
  /** @param {string} tab */
  const all = (tab) => link(to("project", project, { tab }), `All ${tab}`);
  return h(
    "div",
    "columns wider",
    h("div", "stack", h(PromptTrial, { project }), h(Lessons, { project })),
    h(
      "div",
      "stack",
      section("Recent work", all("sessions"), h(SessionList, { filters: { project }, rows: 6 })),
      section("Most changed files", all("files"), h(ChangedFiles, { project, rows: 8 })),
    ),
  );
}
