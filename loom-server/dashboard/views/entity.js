// One entity: how it stands, its drift, its lens and its files.

import { call, entityPath, getEntries, Problem } from "../api.js";
import { h, link } from "../dom.js";
import { ago, bytes, exactly, isObject, number, readable, setClock, shorten } from "../format.js";
import { useLoad } from "../load.js";
import { alertSection, alertsOf } from "../parts/alerts.js";
import { activity } from "../parts/chart.js";
import { entryRow, list } from "../parts/lists.js";
import { nothing, once, Page, section, tabs, wholly } from "../parts/page.js";
import { SessionList } from "../parts/sessions.js";
import { figures, table } from "../parts/tables.js";
import { Block, Copyable, tag } from "../parts/text.js";
import { speaksFor } from "../status.js";
import { to } from "../visit.js";
import { DriftLog } from "./drift.js";
import { stateOf } from "./fleet.js";
import { LensTab } from "./lens.js";

/** @param {{source: string}} props */
function Latest({ source }) {
  const body = once(
    useLoad("latest", () => getEntries({ source, limit: 6 })),
    ({ items }) =>
      items.length
        ? list(items.map((entry) => entryRow(entry)))
        : nothing("It has written nothing that you may read."),
  );
  return section("Latest", link(to("timeline", "", { source }), "Open in the timeline"), body);
}

/**
 * @param {string} source
 * @param {Session} session
 * @returns {[string, ...Child[]]}
 */
function sessionRow(source, session) {
  const { session_id, task, route, context_used, anchor_loaded_utc, last_seen_utc } = session;
  const model = isObject(route) ? (route.model ?? route) : route;
  const meter = h("meter", { value: context_used, high: 0.7, optimum: 0, "aria-hidden": "true" });
  return [
    `session ${session_id}`,
    session_id
      ? [h(Copyable, { text: session_id }), link(to("session", session_id, { source }), "Read it")]
      : "No session",
    task,
    model !== null && shorten(readable(model), 60),
    context_used !== null && h("span", "gauge", meter, `${Math.round(context_used * 100)}%`),
    ago(anchor_loaded_utc),
    ago(last_seen_utc),
  ];
}

/**
 * @param {Host} host
 * @returns {[string, ...Child[]]}
 */
function hostRow({ host, reported_utc, queue, health }) {
  const { load, memory_free_bytes, disk_free_bytes } = isObject(health) ? health : {};
  const free = [memory_free_bytes, disk_free_bytes].map(
    (size) => typeof size === "number" && bytes(size),
  );
  return [
    `host ${host}`,
    host ?? "Unnamed",
    ago(reported_utc),
    queue && number(queue.queued),
    typeof load === "number" && load.toFixed(2),
    ...free,
  ];
}

/**
 * @param {Visit} visit
 * @param {EntityDetail} detail
 */
function overview(visit, { status, now_utc }) {
  const { name, sessions, disciplines, hosts } = status;
  /** @type {(title: string, ...rest: Parameters<typeof table>) => Child} */
  const tabled = (title, heads, rows) =>
    rows.length > 0 && section(title, null, table(heads, rows));
  return [
    figures([
      ["Stored", number(status.stored)],
      ["Still queued", number(status.queued)],
      ["Undelivered", number(status.undelivered), status.undelivered ? "bad" : ""],
      ["Set aside", number(status.set_aside), status.set_aside ? "warn" : ""],
      ["Not yet woven", number(status.unwoven)],
    ]),
    alertSection(alertsOf({ alerts: [], entities: [status] }), false),
    activity(visit, [status], now_utc),
    tabled(
      "Sessions under way",
      ["Session", "Task", "Model", "Context", "Anchor loaded", "Last seen"],
      sessions.map((it) => sessionRow(name, it)),
    ),
    tabled(
      "Disciplines",
      ["Discipline", "State", "Due every", "Last done"],
      disciplines.map((it) => [
        `discipline ${it.name}`,
        it.name,
        it.overdue ? tag("overdue", "warn") : tag("kept", "good"),
        exactly(it.every_seconds),
        ago(it.last_done_utc),
      ]),
    ),
    tabled(
      "Machines",
      ["Machine", "Reported", ">Queued", ">Load", ">Free memory", ">Free disk"],
      hosts.map(hostRow),
    ),
  ];
}

/** @param {EntityDetail["files"]} files */
function filesTab({ dir, anchor, lens, entity, identity_hash, problems }) {
  const shown = Object.entries({ anchor, lens, entity }).map(([name, contents]) => {
    const faults = problems.filter((problem) => problem.startsWith(`${dir}/${name}.json`));
    const hash = name === "anchor" && identity_hash;
    return section(
      `${name}.json`,
      faults.length > 0 && tag("cannot be used as it is", "bad"),
      faults.map((fault) => h("p", "fault", fault)),
      contents === null
        ? !faults.length &&
            nothing("There is none. `loom entity add --help` says how to start one.")
        : h(Block, { text: readable(contents) }),
      hash && h("p", "quiet", "Its identity_hash is ", h(Copyable, { text: hash })),
    );
  });
  const place = h(Copyable, { text: dir });
  return [
    h("p", "quiet", "An edit needs no restart. On the server's machine they are in ", place),
    shown,
  ];
}

/** @param {{visit: Visit}} props */
export function EntityView({ visit }) {
  const name = visit.name.trim().toLowerCase();
  const load = async () => {
    if (speaksFor(name)) {
      /** @type {EntityDetail} */
      const detail = await call(entityPath(name), { isExact: visit.param("tab") === "files" });
      setClock(detail.now_utc);
      return detail;
    }
    // Another entity may still read what this one wrote.
    if ((await getEntries({ source: name, limit: 1 })).items.length) return null;
    throw new Problem(404, `No entry that you may read is by ${name}.`);
  };
  return wholly(useLoad("entity", load), (detail) => {
    const filters = { source: name };
    /** @type {[string, string, Child][]} */
    const all = [
      ["", "Overview", [detail && overview(visit, detail), h(Latest, filters)]],
      ["sessions", "Sessions", h(SessionList, { filters, rows: 25, grows: true })],
      ["drift", "Drift", h(DriftLog, { filters })],
      ["lens", "Lens", detail && h(LensTab, { visit, name })],
      ["files", "Files", detail && filesTab(detail.files)],
    ];
    const offered = all.filter(([, , content]) => content);
    const [chosen, , content] = offered.find(([tab]) => tab === visit.param("tab")) ?? all[0];
    const aside = detail && [
      stateOf(detail.status),
      detail.status.class && tag(detail.status.class),
      h("span", "quiet", "last seen ", ago(detail.status.last_seen_utc)),
    ];
    return h(
      Page,
      { title: name, within: "Fleet", aside },
      tabs(
        "About this entity",
        offered.map(([tab, label]) => [label, to("entity", name, { tab }), tab === chosen]),
      ),
      content,
    );
  });
}
