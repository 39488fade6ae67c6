// One entity: how it stands, its drift, its lens and its files.

import { get, Problem } from "./api.js";
import { activity, spanOf } from "./chart.js";
import { h, link, to } from "./dom.js";
import { driftLog } from "./drift.js";
import { stateOf } from "./fleet.js";
import { ago, bytes, exactly, isObject, number, readable, setClock, shorten } from "./format.js";
import { lensTab } from "./lens.js";
import {
  alertList,
  block,
  entryRow,
  figures,
  nothing,
  section,
  table,
  tabs,
  tag,
} from "./parts.js";

/**
 * @param {Visit} visit
 * @returns {Promise<View>}
 */
export async function entityView({ name, params }) {
  /** @type {EntityDetail | null} */
  const detail = await get(`v1/entities/${encodeURIComponent(name)}`).then(
    (found) => found,
    (error) => {
      // Another entity may still read what this one wrote.
      if (error instanceof Problem && error.status === 403) return null;
      throw error;
    },
  );
  if (detail) setClock(detail.now_utc);
  /** @type {[string, string, (() => Child | Promise<Child>) | null][]} */
  const all = [
    ["", "Overview", () => (detail ? overview(detail, params) : latest(name))],
    ["drift", "Drift", () => driftLog({ source: name })],
    ["lens", "Lens", detail && (() => lensTab(name, params))],
    ["files", "Files", detail && (() => files(detail))],
  ];
  const offered = all.filter(([, , render]) => render);
  const [chosen, , render] = offered.find(([tab]) => tab === params.get("tab")) ?? all[0];
  const content = [
    h(
      "div",
      "heading",
      h("h1", {}, name),
      detail &&
        h(
          "div",
          "meta",
          stateOf(detail.status),
          tag(detail.status.class ?? ""),
          h("span", "quiet", "last seen ", ago(detail.status.last_seen_utc)),
        ),
    ),
    tabs(
      "About this entity",
      offered.map(([tab, label]) => [label, to("entity", name, { tab }), tab === chosen]),
    ),
    await render?.(),
  ];
  return { title: name, content, refreshes: chosen === "" };
}

/**
 * @param {EntityDetail} detail
 * @param {URLSearchParams} params
 */
async function overview({ status, now_utc }, params) {
  const { name, alerts, sessions, disciplines, hosts } = status;
  const duties = disciplines.map((it) => [
    it.name,
    it.overdue ? tag("overdue", "warn") : tag("kept", "good"),
    exactly(it.every_seconds),
    ago(it.last_done_utc),
  ]);
  return [
    figures([
      ["Stored", number(status.stored)],
      ["Still queued", number(status.queued)],
      ["Undelivered", number(status.undelivered), status.undelivered ? "bad" : ""],
      ["Set aside", number(status.set_aside), status.set_aside ? "warn" : ""],
      ["Not yet woven", number(status.unwoven)],
    ]),
    alerts.length > 0 && section("Alerts", null, alertList(alerts.map((alert) => [null, alert]))),
    activity([status], spanOf(params, [status]), now_utc, (span) => to("entity", name, { span })),
    sessions.length > 0 &&
      section(
        "Sessions under way",
        null,
        table(
          ["Session", "Task", "Model", "Context", "Anchor loaded", "Last seen"],
          sessions.map((it) => sessionRow(name, it)),
        ),
      ),
    duties.length > 0 &&
      section(
        "Disciplines",
        null,
        table(["Discipline", "State", "Due every", "Last done"], duties),
      ),
    hosts.length > 0 &&
      section(
        "Machines",
        null,
        table(
          ["Machine", "Reported", ">Queued", ">Load", ">Free memory", ">Free disk"],
          hosts.map(hostRow),
        ),
      ),
    await latest(name),
  ];
}

/** @param {string} source */
async function latest(source) {
  /** @type {Page} */
  const { entries } = await get("v1/entries", { source, limit: "6" });
  const list = entries.length
    ? h(
        "ul",
        "card list",
        entries.map((entry) => entryRow(entry)),
      )
    : nothing("It has written nothing that you may read.");
  return section("Latest", link(to("timeline", "", { source }), "Open in the timeline"), list);
}

/**
 * @param {string} source
 * @param {Session} session
 */
function sessionRow(
  source,
  { session_id, task, route, context_used, anchor_loaded_utc, last_seen_utc },
) {
  const model = isObject(route) ? (route.model ?? route) : route;
  const meter = h("meter", { value: context_used, high: 0.7, optimum: 0, "aria-hidden": "true" });
  return [
    session_id
      ? link(to("timeline", "", { source, session_id }), shorten(session_id, 20))
      : "No session",
    task,
    model !== null && shorten(readable(model), 60),
    context_used !== null && h("span", "gauge", meter, `${Math.round(context_used * 100)}%`),
    ago(anchor_loaded_utc),
    ago(last_seen_utc),
  ];
}

/** @param {Host} host */
function hostRow({ host, reported_utc, queue, health }) {
  const { load, memory_free_bytes, disk_free_bytes } = isObject(health) ? health : {};
  const free = [memory_free_bytes, disk_free_bytes].map(
    (size) => typeof size === "number" && bytes(size),
  );
  return [
    host ?? "Unnamed",
    ago(reported_utc),
    queue && number(queue.queued),
    typeof load === "number" && load.toFixed(2),
    ...free,
  ];
}

/** @param {EntityDetail} detail */
function files({ files }) {
  const { anchor, lens, entity } = files;
  const shown = Object.entries({ anchor, lens, entity }).map(([name, contents]) =>
    section(
      `${name}.json`,
      name === "anchor" &&
        files.identity_hash &&
        h(
          "code",
          { title: files.identity_hash },
          `identity_hash ${files.identity_hash.slice(0, 12)}…`,
        ),
      contents === null
        ? nothing("There is none. `loom entity add` writes one to start from.")
        : block(readable(contents)),
    ),
  );
  return [
    h(
      "p",
      "quiet",
      "They are in ",
      h("code", {}, files.dir),
      " on the server's machine. An edit needs no restart.",
    ),
    shown,
  ];
}
