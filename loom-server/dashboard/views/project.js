// One project: what Loom knows of it, its sessions, its files and its board.

import { mergeButton, partButton } from "../corrections/projects.js";
import { h, link } from "../dom.js";
import { ago, count } from "../format.js";
import { useLoad } from "../load.js";
import { Filtered, getProjects, projectsCalled } from "../parts/filters.js";
import { Failure, Page, tabs, wholly } from "../parts/page.js";
import { SessionList } from "../parts/sessions.js";
import { shortName } from "../parts/text.js";
import { to } from "../visit.js";
import { BoardTab } from "./board.js";
import { FilesTab } from "./files.js";
import { MemoryTab } from "./memory.js";

/** @typedef {{visit: Visit, project: string}} Tab */

/** @param {Tab} props */
function SessionsTab({ visit, project }) {
  /** @param {Record<string, string[]>} filters */
  const show = ({ source, branch, since, until }) =>
    h(SessionList, { filters: { project, source, branch, since, until }, rows: 25, grows: true });
  return h(Filtered, { visit, fields: ["source", "branch", "since", "until"], show });
}

/** @type {[string, string, (props: Tab) => Child][]} */
const TABS = [
  ["", "Memory", MemoryTab],
  ["sessions", "Sessions", SessionsTab],
  ["files", "Files", FilesTab],
  ["board", "Board", BoardTab],
];

/** @param {{visit: Visit}} props */
export function ProjectView({ visit }) {
  return wholly(useLoad("projects", getProjects), (projects) => {
    const [project, other] = projectsCalled(visit.name, projects);
    if (!project || other) {
      const text = `${other ? "Several projects are" : "No project that you may read is"} called ${visit.name}.`;
      return h(Failure, { title: "Not found", text });
    }
    const { name, other_names, entries, last_utc } = project;
    const [chosen, , tab] = TABS.find(([key]) => key === visit.param("tab")) ?? TABS[0];
    const aside = [
      link(to("week", "", { project: name }), "Its week"),
      link(to("timeline", "", { project: name }), "Its timeline"),
      mergeButton(project, projects),
    ];
    return h(
      Page,
      { title: shortName(name), within: "Projects", aside },
      h(
        "div",
        "facts lead",
        name !== shortName(name) && h("span", {}, name),
        h("span", {}, count(entries, "entry", "entries")),
        h("span", {}, "last active ", ago(last_utc)),
        other_names.map((from) => h("span", {}, `also ${from} `, partButton(from, name))),
      ),
      tabs(
        "About this project",
        TABS.map(([key, label]) => [label, to("project", name, { tab: key }), key === chosen]),
      ),
      h(tab, { key: name, visit, project: name }),
    );
  });
}
