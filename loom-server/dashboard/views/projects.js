// The list of projects, which is one person's front page.

import { h, link } from "../dom.js";
import { ago, count } from "../format.js";
import { useLoad } from "../load.js";
import { alertSection, alertsOf } from "../parts/alerts.js";
import { getProjects } from "../parts/filters.js";
import { getLessons } from "../parts/lessons.js";
import { nothing, Page, section, wholly } from "../parts/page.js";
import { SessionList } from "../parts/sessions.js";
import { shortName, tag } from "../parts/text.js";
import { token } from "../token.js";
import { to } from "../visit.js";
import { FleetView, useFleet } from "./fleet.js";

/**
 * A loom with tokens is a fleet's, and one whose entries name no project has only that to show.
 * @param {{visit: Visit}} props
 */
export function FrontView({ visit }) {
  const isFleets = token() || visit.param("span") || visit.param("alerts");
  /** @param {boolean | undefined} hadSome */
  const load = async (hadSome) => hadSome || (!isFleets && (await getProjects()).length > 0);
  return wholly(useLoad("has projects", load), (hasSome) =>
    h(hasSome ? ProjectsView : FleetView, { visit }),
  );
}

async function load() {
  /** @type {[Project[], Lesson[], Lesson[]]} */
  const [projects, lessons, toReview] = await Promise.all([
    getProjects(),
    getLessons({}),
    getLessons({ review: true }),
  ]);
  return { projects, lessons, toReview };
}

/**
 * @param {Project} project
 * @param {Lesson[]} lessons
 * @param {Lesson[]} toReview
 */
function card({ name, entries, last_utc }, lessons, toReview) {
  const [own, waiting] = [lessons, toReview].map((all) => all.filter((it) => it.project === name));
  return h(
    "li",
    { key: name, "data-key": name, class: "card" },
    h("h2", {}, link(to("project", name), shortName(name))),
    name !== shortName(name) && h("p", "quiet", name),
    h(
      "div",
      "facts",
      tag(count(own.length, "lesson"), own.length ? "accent" : ""),
      waiting.length > 0 && tag(`${waiting.length} to review`, "warn"),
      h("span", {}, count(entries, "entry", "entries")),
      ago(last_utc),
    ),
  );
}

/** @param {{visit: Visit}} _ */
export function ProjectsView(_) {
  const fleet = useFleet().data;
  const alerts = fleet ? alertsOf(fleet) : [];
  const title = alerts.length ? `(${alerts.length}) Projects` : "Projects";
  return wholly(useLoad("projects", load), ({ projects, lessons, toReview }) => {
    const cards = projects.map((project) => card(project, lessons, toReview));
    return h(
      Page,
      { title, heading: "Projects", within: "Projects" },
      alertSection(alerts, to("fleet", "", { alerts: "all" })),
      cards.length
        ? h("ul", "projects", cards)
        : nothing("No entry names a project yet. `loom setup` connects the agents on a machine."),
      cards.length > 0 && section("Recent work", null, h(SessionList, { filters: {}, rows: 8 })),
    );
  });
}
