// Makes two projects one, and parts them again.

import { get, post } from "../api.js";
import { h } from "../dom.js";
import { count } from "../format.js";
import { identity, mayWrite } from "../status.js";
import { useState } from "../vendor/hooks.js";
import { go, to } from "../visit.js";
import { Correction, choice, opener, together } from "./dialog.js";

const mayMerge = () => mayWrite() && identity.value?.operator;

/** @param {Project} project */
async function contentsOf({ name, entries }) {
  /** @type {{lessons: Lesson[]}} */
  const { lessons } = await get("v1/lessons", { project: name });
  const own = lessons.filter((lesson) => lesson.project !== null);
  return `${name} has ${count(entries, "entry", "entries")} and ${count(own.length, "lesson")} in force`;
}

/** @param {string[]} project */
async function agentsIn(project) {
  /** @type {{sessions: SessionSummary[]}} */
  const { sessions } = await get("v1/sessions", { project });
  const names = [...new Set(sessions.map((session) => session.source))];
  return names.length ? `, such as ${together(names)},` : "";
}

/** @param {{project: Project, others: Project[]}} props */
function Merge({ project, others }) {
  const chosen = useState(others[0].name);
  const other = others.find((it) => it.name === chosen[0]) ?? others[0];
  const request = { from: project.name, into: other.name };
  const preview = async () => {
    const contents = await Promise.all([project, other].map(contentsOf));
    const rows = contents.map((line) => h("li", {}, line));
    return {
      touches: [
        h("ul", "quoted", rows),
        h("p", {}, `They become one project, listed as ${other.name}. You can undo that.`),
      ],
      told: `No notice is sent. Agents that work in either${await agentsIn(Object.values(request))} are from then on told the work and the lessons of both.`,
    };
  };
  const act = async () => {
    await post("v1/projects/merge", request);
    go(to("project", other.name));
    return "The projects are merged.";
  };
  return h(
    Correction,
    { title: `Merge ${project.name}`, verb: "Merge", request, isBlank: true, preview, act },
    choice("Into", chosen, [...new Map(others.map(({ name }) => [name, name]))]),
  );
}

/** @param {{from: string, into: string}} props */
function Part({ from, into }) {
  const preview = async () => ({
    touches: h("p", {}, `The entries and the lessons of ${from} are no longer those of ${into}.`),
    told: "No notice is sent. From then on, an agent is told only of the one that it works in.",
  });
  const act = () =>
    post("v1/projects/merge", { from, into, undo: true }).then(() => "The projects are parted.");
  return h(Correction, { title: "Undo the merge", verb: "Part them", preview, act });
}

/**
 * @param {Project} project
 * @param {Project[]} all
 */
export function mergeButton(project, all) {
  const others = all.filter((other) => other.name !== project.name);
  return mayMerge() && others.length > 0 && opener("Merge…", () => h(Merge, { project, others }));
}

/**
 * @param {string} from One of the other names of a project.
 * @param {string} into
 */
export const partButton = (from, into) =>
  mayMerge() && opener("Part…", () => h(Part, { from, into }));
