// The form that narrows a list. Its fields are the parameters of the address.

import { get } from "../api.js";
import { button, h, submitting } from "../dom.js";
import { words } from "../format.js";
import { useLoad } from "../load.js";
import { useState } from "../vendor/hooks.js";
import { go, grouped, useKept } from "../visit.js";
import { once } from "./page.js";
import { Fold, shortName } from "./text.js";

const TYPES =
  `prompt model_response tool_call thread lesson note working_copy coordination interrupt commit
  drift reanchor distress resolved`.split(/\s+/);
const AGES = ["1h", "1d", "7d", "30d"];

/**
 * @typedef {object} Field
 * @property {string} label
 * @property {[string, string][]} [choices] The values that it may have, with their words.
 * @property {string[]} [hints]
 * @property {boolean} [isSingle] Whether it takes no second value.
 */

/** @type {Record<string, Field>} */
const FIELDS = {
  source: { label: "Entity" },
  event_type: { label: "Type", hints: TYPES.map(words) },
  project: { label: "Project" },
  session_id: { label: "Session" },
  since: { label: "Since", hints: AGES, isSingle: true },
  until: { label: "Until", hints: AGES, isSingle: true },
  level: {
    label: "Level",
    choices: ["Events", "Threads", "Group knowledge", "Fleet knowledge", "Knowledge base"].map(
      (text, level) => [String(level), text],
    ),
  },
  group: { label: "Group" },
  user_id: { label: "End user" },
  branch: { label: "Branch" },
  file: { label: "Changed file" },
  runtime: { label: "Runtime" },
  history: { label: "History", choices: [["true", "With what was retracted"]], isSingle: true },
  order: { label: "Order", choices: [["asc", "Oldest first"]], isSingle: true },
  focus: { label: "Focus", isSingle: true },
};

/** The fields of a list of entries. The first four are always in sight. */
export const ENTRY_FIELDS =
  "source event_type project since until session_id level group user_id branch file runtime history".split(
    " ",
  );

/** @returns {Promise<Project[]>} */
export async function getProjects() {
  /** @type {{projects: Project[]}} */
  const { projects } = await get("v1/projects");
  return projects;
}

/** @returns {Promise<Record<string, string[]>>} */
async function getHints() {
  /** @type {[Fleet, Project[]]} */
  const [{ entities }, projects] = await Promise.all([get("v1/entities"), getProjects()]);
  const sessions = entities.flatMap((it) => it.sessions.flatMap((it) => it.session_id ?? []));
  const names = (/** @type {{name: string}[]} */ all) => all.map((it) => it.name);
  return { source: names(entities), project: names(projects), session_id: sessions };
}

/**
 * The projects that a name stands for: the one that has it, or else those whose names end in it.
 * @param {string} name
 * @param {Project[]} projects
 */
export function projectsCalled(name, projects) {
  const exact = projects.filter((it) => [it.name, ...it.other_names].includes(name));
  const ending = `/${name.toLowerCase()}`;
  /** @param {Project} project */
  const isMeant = (project) =>
    `/${project.name}`.toLowerCase().endsWith(ending) || shortName(project.name) === name;
  return exact.length ? exact : projects.filter(isMeant);
}

/**
 * The parameters as the loom takes them, from the words that the page shows.
 * @param {Record<string, string[]>} params
 * @returns {Promise<Record<string, string[]>>}
 */
async function forTheLoom(params) {
  const projects = params.project ? await getProjects() : [];
  const project = params.project?.flatMap((name) => {
    const meant = projectsCalled(name, projects);
    return meant.length ? meant.map((it) => it.name) : name;
  });
  const event_type = params.event_type?.flatMap((type) => [type, type.replaceAll(" ", "_")]);
  return { ...params, project, event_type };
}

/** @param {{name: string, values: string[], hints: string[], takesSeveral: boolean}} props */
function Control({ name, values, hints, takesSeveral }) {
  const { label, choices, isSingle } = FIELDS[name];
  const [added, setAdded] = useState(0);
  /** @param {string} value */
  const select = (value) => {
    const all = new Map([["", "Any"], [value, value || "Any"], ...(choices ?? [])]);
    const options = [...all].map(([key, text]) =>
      h("option", { value: key, defaultSelected: key === value }, text),
    );
    return h("select", { name }, options);
  };
  const attributes = { name, list: `hints-${name}`, autocomplete: "off", autocapitalize: "none" };
  const fields = [...values, ...Array(values.length ? added : 1).fill("")].map((value, at) =>
    h(
      "label",
      {},
      at ? `or ${label.toLowerCase()}` : label,
      choices ? select(value) : h("input", { ...attributes, defaultValue: value }),
    ),
  );
  const options = hints.map((value) => h("option", { value }));
  return [
    fields,
    takesSeveral && !isSingle && values.length > 0 && button("or…", () => setAdded(added + 1)),
    h("datalist", { id: `hints-${name}` }, options),
  ];
}

/**
 * The form stays even if the loom refuses what was typed in it.
 * @param {object} props
 * @param {Visit} props.visit
 * @param {string[]} props.fields
 * @param {boolean} [props.takesSeveral] Whether a field may have a second value.
 * @param {(filters: Record<string, string[]>) => Child} props.show
 */
export function Filtered({ visit, fields, takesSeveral = true, show }) {
  const [isInUse, setInUse] = useKept("filters in use", false);
  const hints = useLoad("hints", async () => (isInUse ? getHints() : null), {
    asked: isInUse,
    isLive: false,
  });
  const filters = useLoad("filters", () => forTheLoom(visit.params), { isLive: false });
  /** @param {string} name */
  const control = (name) =>
    h(Control, {
      name,
      values: visit.params[name] ?? [],
      hints: FIELDS[name].hints ?? hints.data?.[name] ?? [],
      takesSeveral,
    });
  const inSight = fields.filter((name, at) => at < 4 || visit.params[name]);
  const others = fields.filter((name) => !inSight.includes(name));
  const onSubmit = submitting((form) => {
    const typed = grouped(form);
    const values = fields.map((name) => [name, typed[name]?.map((value) => value.trim())]);
    go(visit.with(Object.fromEntries(values)));
  });
  const more = h(Fold, {
    name: "filters",
    summary: "More filters",
    contents: () => h("div", "filters", others.map(control)),
  });
  return [
    h(
      "form",
      { class: "filtering", onSubmit, onFocusIn: () => setInUse(true) },
      h("div", "filters", inSight.map(control), h("button", {}, "Apply")),
      others.length > 0 && more,
    ),
    once(filters, show),
  ];
}
