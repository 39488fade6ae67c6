// What `loom report` says of seven days.

import { get, getEntries } from "../api.js";
import { h, link } from "../dom.js";
import { brief, count, day, dollars, number, sum, when } from "../format.js";
import { useLoad } from "../load.js";
import { columns } from "../parts/chart.js";
import { Filtered } from "../parts/filters.js";
import { list } from "../parts/lists.js";
import { nothing, once, Page, section, tabs } from "../parts/page.js";
import { bar, figures, table } from "../parts/tables.js";
import { entityLink, Fold, projectLink, tag } from "../parts/text.js";
import { to } from "../visit.js";

const DAYS = 7;

/** @param {Totals} totals */
const tokensOf = ({ tokens: { input, output, cache_read, cache_write } }) =>
  sum([input, output, cache_read, cache_write].map((part) => part ?? 0));

/** @typedef {{label: string, of: (totals: Totals) => number, show: (totals: Totals) => string}} Measure */
/** @type {Record<string, Measure>} */
const MEASURES = {
  tasks: { label: "Work", of: (it) => it.tasks, show: (it) => count(it.tasks, "task") },
  tokens: { label: "Tokens", of: tokensOf, show: (it) => `${brief(tokensOf(it))} tokens` },
  cost: {
    label: "Cost",
    of: ({ cost }) => (cost.reported_usd ?? 0) + (cost.estimated_usd ?? 0),
    show: ({ cost }) => dollars(cost) || "no known cost",
  },
};

/**
 * A day in the device's zone, as in 2026-03-05.
 * @param {Date} date
 */
const dateOf = (date) => date.toLocaleDateString("sv");

/**
 * The midnight so many days after another.
 * @param {Date} date
 * @param {number} days
 */
const later = (date, days) => new Date(date.getFullYear(), date.getMonth(), date.getDate() + days);

/**
 * @param {Date[]} days
 * @param {WeekReport} report
 * @param {Measure} measure
 */
function byDay(days, report, { of, show }) {
  const rows = days.map((date) => report.days.find((row) => row.name === dateOf(date)));
  const names = days.map((it) =>
    it.toLocaleDateString(undefined, { weekday: "short", day: "numeric" }),
  );
  const values = rows.map((row) => (row ? of(row) : 0));
  const busiest = values.indexOf(Math.max(...values));
  const peak = rows[busiest];
  return columns({
    layers: [["series-0", values]],
    describe: (at) => `${names[at]}: ${rows[at] ? show(rows[at]) : "nothing"}`,
    summary: `${show(report.total)} in all${peak && of(peak) ? `, and ${show(peak)} on ${names[busiest]}` : ""}`,
    axis: names,
  });
}

/**
 * @param {string} head
 * @param {Subtotal[]} rows
 * @param {Measure} measure
 * @param {(name: string) => Child} show
 */
function subtotals(head, rows, measure, show) {
  const most = Math.max(...rows.map(measure.of)) || 1;
  const sorted = head === "Day" ? rows : rows.toSorted((a, b) => measure.of(b) - measure.of(a));
  return table(
    [head, ">Sessions", ">Tasks", ">Calls", ">Failed", ">Commits", ">Tokens", ">Cached", ">Cost"],
    sorted.map((row) => [
      `${head} ${row.name}`,
      [row.name === "-" ? `No ${head.toLowerCase()}` : show(row.name), bar(measure.of(row) / most)],
      ...[row.sessions, row.tasks, row.calls, row.failures, row.commits].map(
        (value) => value > 0 && number(value),
      ),
      tokensOf(row) > 0 && brief(tokensOf(row)),
      row.cache_hit_rate !== null && `${Math.round(100 * row.cache_hit_rate)}%`,
      dollars(row.cost),
    ]),
  );
}

/** @param {Lesson[]} lessons */
function lessonTable(lessons) {
  const most = Math.max(...lessons.map((lesson) => lesson.told));
  return table(
    ["Lesson", "Project", ">Times told", ">Repeats since"],
    lessons.map(({ turn_id, kind, text, project, told, repeats }) => [
      turn_id,
      [
        tag(kind),
        " ",
        h("a", { href: to("entry", turn_id), class: "text" }, text),
        bar(told / most),
      ],
      project ? projectLink(project) : "Every project",
      number(told),
      number(repeats),
    ]),
  );
}

/** @param {TaskSummary} task */
function taskRow({
  turn_id,
  agent,
  project,
  session_id,
  asked,
  ended,
  commits,
  failures,
  started_utc,
}) {
  const href = session_id
    ? to("session", session_id, { source: agent, at: turn_id })
    : to("entry", turn_id);
  return h(
    "li",
    { key: turn_id, "data-key": turn_id },
    h(
      "div",
      "meta",
      entityLink(agent),
      project !== "-" && projectLink(project),
      commits.length > 0 && tag(count(commits.length, "commit"), "good"),
      failures > 0 && tag(`${failures} failed`, "bad"),
      h("span", "end", when(started_utc)),
    ),
    h("a", { href, class: "text asked" }, asked || "(no text)"),
    ended && h("p", "quiet", ended),
  );
}

/** @param {{visit: Visit, days: Date[], filters: Params}} props */
function Week({ visit, days, filters }) {
  const [since, until] = [days[0], later(days[0], DAYS)].map((date) => date.toISOString());
  const time_zone = Intl.DateTimeFormat().resolvedOptions().timeZone;
  /** @returns {Promise<[WeekReport, Page<Entry>]>} */
  const load = () =>
    Promise.all([
      get("v1/report", { ...filters, since, until, time_zone }),
      getEntries({ ...filters, until: since, level: "0", limit: 1 }),
    ]);
  const chosen = Object.hasOwn(MEASURES, visit.param("by")) ? visit.param("by") : "tasks";
  const measure = MEASURES[chosen];
  return once(useLoad("report", load), ([report, earlier]) => {
    const { total, tasks, unpriced_models, lessons } = report;
    const last = earlier.items[0] && new Date(earlier.items[0].ts_utc);
    const switches = tabs(
      "Measure",
      Object.entries(MEASURES).map(([by, { label }]) => [label, visit.with({ by }), by === chosen]),
      "switch",
    );
    const work = [
      figures([
        ["Sessions", number(total.sessions)],
        ["Tasks", number(total.tasks)],
        ["Commits", number(total.commits)],
        ["Tokens", tokensOf(total) ? brief(tokensOf(total)) : "unknown"],
        [
          "Cost",
          MEASURES.cost.of(total)
            ? dollars(total.cost)
            : h("small", {}, dollars(total.cost) || "unknown"),
        ],
      ]),
      h(
        "p",
        "quiet",
        total.cost.estimated_usd !== null && "A cost with ~ is estimated from list prices. ",
        total.sessions_without_tokens > 0 &&
          `${count(total.sessions_without_tokens, "session")} recorded no tokens. `,
        unpriced_models.length > 0 && `No price is known for ${unpriced_models.join(", ")}.`,
      ),
      section(
        "By day",
        switches,
        byDay(days, report, measure),
        h(Fold, {
          name: "days",
          summary: "As a table",
          contents: () => subtotals("Day", report.days, measure, String),
        }),
      ),
      section("By project", null, subtotals("Project", report.projects, measure, projectLink)),
      section("By agent", null, subtotals("Agent", report.agents, measure, entityLink)),
      report.models.length > 0 &&
        section("By model", null, subtotals("Model", report.models, measure, String)),
      tasks.length > 0 &&
        h(Fold, {
          name: "tasks",
          summary: `What was asked (${tasks.length < total.tasks ? "the last " : ""}${number(tasks.length)})`,
          contents: () => list(tasks.toReversed().map(taskRow)),
        }),
    ];
    const none = [
      nothing("No work is on record for these days."),
      last &&
        h("p", {}, link(visit.with({ ending: dateOf(last) }), "Go to the last week with work")),
    ];
    return [
      report.days.length ? work : none,
      lessons.length > 0 &&
        section(
          "Do the lessons help?",
          null,
          h(
            "p",
            "quiet",
            "These count all time. A repeat is a session in which a person said the rule again, or the error came again, after agents were first told it.",
          ),
          lessonTable(lessons),
        ),
    ];
  });
}

/** @param {{visit: Visit}} props */
export function WeekView({ visit }) {
  const [today, asked] = [later(new Date(), 0), new Date(`${visit.param("ending")}T00:00`)];
  const last = Number.isNaN(asked.getTime()) || asked > today ? today : asked;
  const days = Array.from({ length: DAYS }, (_, nth) => later(last, nth + 1 - DAYS));
  /** @param {number} weeks */
  const shifted = (weeks) => visit.with({ ending: dateOf(later(last, weeks * DAYS)) });
  const heading = ["The week", h("small", {}, " from ", day(days[0]), " to ", day(last))];
  const aside = [link(shifted(-1), "Week before"), last < today && link(shifted(1), "Week after")];
  /** @param {Record<string, string[]>} filters */
  const show = ({ project, source, branch }) =>
    h(Week, { visit, days, filters: { project, source, branch } });
  return h(
    Page,
    { title: "The week", within: "Week", heading, aside },
    h(Filtered, { visit, fields: ["project", "source", "branch"], show }),
  );
}
