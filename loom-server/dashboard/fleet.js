// The fleet: what needs doing, and who is doing what.

import { get } from "./api.js";
import { activity, spanOf, sparkline } from "./chart.js";
import { h, link, to } from "./dom.js";
import { ago, count, dollars, number, setClock, sum } from "./format.js";
import {
  alertList,
  entityLink,
  figures,
  firstSteps,
  nothing,
  section,
  table,
  tag,
  toneOf,
} from "./parts.js";

const ALERTS_SHOWN = 5;

/**
 * @param {Visit} visit
 * @returns {Promise<View>}
 */
export async function fleetView({ params }) {
  /** @type {Fleet} */
  const fleet = await get("v1/entities");
  const { entities } = fleet;
  setClock(fleet.now_utc);
  if (!entities.length && !fleet.alerts.length)
    return { title: "Welcome", content: firstSteps(), refreshes: true };

  /** @type {[string | null, Alert][]} */
  const alerts = fleet.alerts.map((alert) => [null, alert]);
  for (const entity of entities)
    for (const alert of entity.alerts) alerts.push([entity.name, alert]);
  const rank = (/** @type {Alert} */ alert) =>
    Number(alert.kind !== "distress") + Number(toneOf(alert) !== "bad");
  alerts.sort(([, a], [, b]) => rank(a) - rank(b));
  const shown = params.has("alerts") ? alerts : alerts.slice(0, ALERTS_SHOWN);
  const address = (/** @type {Record<string, string>} */ change) =>
    to("", "", { ...Object.fromEntries(params), ...change });
  const span = spanOf(params, entities);
  const total = (/** @type {(entity: EntityStatus) => number} */ figure) =>
    sum(entities.map(figure));

  const content = [
    h("h1", {}, "Fleet"),
    !fleet.complete &&
      h(
        "p",
        "quiet",
        "You see your own alerts, and of others only what you may read. An operator sees all.",
      ),
    figures([
      ["Alerts", number(alerts.length), alerts.length ? toneOf(alerts[0][1]) : "good"],
      [
        "At work",
        [
          number(total((it) => Number(it.sessions.length > 0))),
          h("small", {}, ` of ${number(entities.length)}`),
        ],
      ],
      ["Entries stored", number(total((it) => it.stored))],
      ["Still queued", number(total((it) => it.queued))],
    ]),
    section(
      "Alerts",
      shown.length < alerts.length &&
        link(address({ alerts: "all" }), `Show all ${number(alerts.length)}`),
      alerts.length ? alertList(shown) : nothing("Nothing needs you."),
    ),
    total((it) => it.stored) === 0
      ? firstSteps("h2")
      : activity(entities, span, fleet.now_utc, (span) => address({ span })),
    section(
      "Entities",
      null,
      table(
        [
          "Entity",
          "State",
          "Last seen",
          `Last ${span === "hours" ? "48 hours" : "30 days"}`,
          ">Stored",
          ">Queued",
          ">Undelivered",
          ">Set aside",
          ">Unwoven",
          ">Cost to date",
        ],
        entities.toSorted(byConcern).map((entity) => row(entity, span)),
      ),
    ),
  ];
  return { title: alerts.length ? `(${alerts.length}) Fleet` : "Fleet", content, refreshes: true };
}

/**
 * Those with alerts first, then by name, so that rows do not change places as entities write.
 * @param {EntityStatus} a
 * @param {EntityStatus} b
 */
function byConcern(a, b) {
  return Math.sign(b.alerts.length) - Math.sign(a.alerts.length);
}

/** @param {EntityStatus} entity */
export function stateOf(entity) {
  if (entity.alerts.length)
    return tag(count(entity.alerts.length, "alert"), toneOf(entity.alerts[0]));
  if (entity.drifting_since_utc) return tag("drifting", "warn");
  if (entity.sessions.length) return tag("at work", "good");
  return entity.class && tag(entity.last_seen_utc ? "resting" : "not started");
}

/**
 * @param {EntityStatus} entity
 * @param {"hours" | "days"} span
 */
function row(entity, span) {
  const task = entity.sessions.find((session) => session.task)?.task;
  const { stored, queued, undelivered, set_aside, unwoven } = entity;
  return [
    [entityLink(entity.name), task && h("div", "task", task)],
    stateOf(entity),
    ago(entity.last_seen_utc),
    sparkline(entity.activity[span]),
    ...[stored, queued, undelivered, set_aside, unwoven].map((value) => value > 0 && number(value)),
    dollars(entity.cost),
  ];
}
