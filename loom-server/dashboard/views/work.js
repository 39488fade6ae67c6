// What the fleet does by itself: the tasks under way, the jobs, and the queues for shared models.

import { get, getEntries } from "../api.js";
import { h, link } from "../dom.js";
import {
  ago,
  bytes,
  count,
  duration,
  exactly,
  isObject,
  number,
  shorten,
  when,
} from "../format.js";
import { useLoad } from "../load.js";
import { list } from "../parts/lists.js";
import { nothing, once, Page, section } from "../parts/page.js";
import { table } from "../parts/tables.js";
import { entityLink, shortName, tag } from "../parts/text.js";
import { to } from "../visit.js";
import { taskRow } from "./board.js";
import { Decisions } from "./decisions.js";
import { useFleet } from "./fleet.js";

/** Of the boards that were changed last, so many are read. */
const BOARDS = 8;
const TONES = { running: "accent", succeeded: "good", failed: "bad", lost: "bad" };

async function loadBoards() {
  const { items } = await getEntries({ runtime: "todo", limit: 200 });
  const projects = [...new Set(items.flatMap((entry) => entry.project ?? []))].slice(0, BOARDS);
  /** @type {(project: string) => Promise<{tasks: Task[], now_utc: string}>} */
  const board = (project) => get("v1/board", { project });
  return Promise.all(projects.map(async (project) => ({ project, ...(await board(project)) })));
}

function Swarm() {
  return once(useLoad("boards", loadBoards), (boards) => {
    if (!boards.length) return nothing("No board has a task. `loom swarm` works through a board.");
    return boards.map(({ project, tasks, now_utc }) => {
      const states = Object.entries(Object.groupBy(tasks, (task) => task.state));
      const underWay = tasks.filter((task) => ["claimed", "review"].includes(task.state));
      const facts = states.map(([state, own]) => h("span", {}, `${own?.length} ${state}`));
      return h(
        "div",
        { key: project, class: "board-summary" },
        h(
          "div",
          "facts",
          link(to("project", project, { tab: "board" }), shortName(project)),
          facts,
        ),
        underWay.length > 0 && list(underWay.map((task) => taskRow(task, "accent", now_utc))),
      );
    });
  });
}

/** @param {Job["spec"]["when"]} schedule */
function scheduleOf({ cron, every_seconds, at }) {
  if (cron) return [h("code", {}, cron.pattern), ` ${cron.zone}`];
  return at ? ["once, ", when(at)] : `every ${exactly(every_seconds ?? 0)}`;
}

/**
 * @param {Job} job
 * @returns {[string, ...Child[]]}
 */
function jobRow({ turn_id, entity, spec, problem, due_utc, next_utc, run, run_id }) {
  const does = typeof spec.action === "string" ? spec.action : Object.values(spec.action)[0];
  const next = due_utc ? [tag("due", "warn"), " ", ago(due_utc)] : next_utc && when(next_utc);
  return [
    turn_id,
    [link(to("entry", turn_id), spec.name), h("div", "task", shorten(does, 120))],
    entityLink(entity),
    scheduleOf(spec.when),
    problem ? [tag("never", "bad"), ` ${problem}`] : next,
    run && [
      link(to("entry", run_id ?? turn_id), tag(run.state, TONES[run.state])),
      ` on ${run.host}`,
      run.failures > 1 && `, ${count(run.failures, "failure")} in a row`,
    ],
  ];
}

function Jobs() {
  /** @returns {Promise<{jobs: Job[]}>} */
  const load = () => get("v1/jobs");
  return once(useLoad("jobs", load), ({ jobs }) =>
    jobs.length
      ? table(["Job", "Entity", "When", "Next", "Last run"], jobs.map(jobRow))
      : nothing("There is no job. `loom schedule add` adds one."),
  );
}

function Room() {
  /** @returns {Promise<{claims: Claim[], now_utc: string}>} */
  const load = () => get("v1/room");
  return once(useLoad("room", load), ({ claims, now_utc }) => {
    /** @type {(claim: Claim) => [string, ...Child[]]} */
    const row = ({ id, entity, room, model, state, since_utc, priority, host }) => [
      `${entity} ${id}`,
      [model, h("div", "task", room)],
      tag(state, state === "holding" ? "good" : ""),
      duration((Date.parse(now_utc) - Date.parse(since_utc)) / 1000),
      entityLink(entity),
      priority,
      host,
    ];
    return claims.length
      ? table(["Model", "State", "For", "Entity", "Priority", "Machine"], claims.map(row))
      : nothing("Nobody holds or waits for a shared model.");
  });
}

function Machines() {
  const hosts = (useFleet().data?.entities ?? []).flatMap((entity) => entity.hosts);
  hosts.sort((a, b) => Date.parse(a.reported_utc) - Date.parse(b.reported_utc));
  const latest = new Map(hosts.flatMap((it) => (it.host ? [[it.host, it]] : [])));
  /** @type {(machine: [string, Host]) => [string, ...Child[]]} */
  const row = ([name, { health, reported_utc }]) => {
    const { load, cpus, memory_free_bytes: free } = isObject(health) ? health : {};
    return [
      name,
      name,
      ago(reported_utc),
      typeof load === "number" && load.toFixed(2),
      typeof cpus === "number" && number(cpus),
      typeof free === "number" && bytes(free),
    ];
  };
  const heads = ["Machine", "Heard", ">Load", ">Processors", ">Free memory"];
  return latest.size > 0 && section("Machines", null, table(heads, [...latest].map(row)));
}

export function WorkView() {
  return h(
    Page,
    { title: "Work", within: "Work" },
    section("The swarm", null, h(Swarm, {})),
    section("Jobs", null, h(Jobs, {})),
    section("The room", null, h(Room, {})),
    h(Machines, {}),
    section("Decisions", null, h(Decisions, {})),
  );
}
