// A project's tasks, in their order, and who holds them.

import { get } from "../api.js";
import { h, link } from "../dom.js";
import { count, duration, number } from "../format.js";
import { useLoad } from "../load.js";
import { list } from "../parts/lists.js";
import { nothing, once, section } from "../parts/page.js";
import { entityLink, tag } from "../parts/text.js";
import { to } from "../visit.js";

/** Each state with its title and its tone. */
const STATES = [
  ["claimed", "Being done", "accent"],
  ["review", "In review", "accent"],
  ["ready", "Ready, in the order in which they are taken", ""],
  ["blocked", "Waiting for other tasks", "warn"],
  ["failed", "Failed", "bad"],
  ["done", "Done", "good"],
  ["dropped", "Dropped", ""],
];

/** @param {number[]} numbers */
const listed = (numbers) => numbers.map((it) => `#${it}`).join(", ");

/**
 * @param {Task} task
 * @param {string} tone
 * @param {string} now
 */
export function taskRow(task, tone, now) {
  const { state, after, waits_for, changed_by, lapses_utc, attempts, note } = task;
  const { entity, session } = changed_by;
  const left = (Date.parse(lapses_utc ?? "") - Date.parse(now)) / 1000;
  const hasActor = !["ready", "blocked"].includes(state);
  return h(
    "li",
    { key: task.number, "data-key": `task ${task.number}`, class: "board-task" },
    h("p", "wording", h("b", {}, `#${task.number} `), task.text),
    note && h("p", "quiet", h("q", {}, note)),
    h(
      "div",
      "facts",
      tag(state, tone),
      hasActor && h("span", {}, state === "claimed" ? "held by " : "by ", entityLink(entity)),
      hasActor && session && link(to("session", session, { source: entity }), "Read its session"),
      left > 0 && h("span", {}, `the claim lapses in ${duration(left)}`),
      left <= 0 && h("span", {}, `the claim of ${entity} has lapsed`),
      waits_for.length > 0 && h("span", {}, `waits for ${listed(waits_for)}`),
      after.length > waits_for.length && h("span", {}, `comes after ${listed(after)}`),
      attempts > 1 && h("span", {}, `claimed ${count(attempts, "time")}`),
      h("span", {}, `added by ${task.added_by}`),
    ),
  );
}

/** @param {{project: string}} props */
export function BoardTab({ project }) {
  /** @returns {Promise<{tasks: Task[], now_utc: string}>} */
  const load = () => get("v1/board", { project });
  return once(useLoad("board", load), ({ tasks, now_utc }) => {
    if (!tasks.length) {
      return nothing(
        "The board is empty. In a checkout, `loom todo add 'Mend the tests'` adds a task.",
      );
    }
    return STATES.map(([state, title, tone]) => {
      const rows = tasks.filter((it) => it.state === state).map((it) => taskRow(it, tone, now_utc));
      return rows.length > 0 && section(`${title} (${number(rows.length)})`, null, list(rows));
    });
  });
}
