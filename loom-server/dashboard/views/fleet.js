// The fleet: what needs doing, and who is doing what.

import { get } from "../api.js";
import { button, h, typing } from "../dom.js";
import { ago, count, dollars, number, setClock, sum } from "../format.js";
import { useLoad } from "../load.js";
import { alertSection, alertsOf, toneOf, urgencyOf } from "../parts/alerts.js";
import { activity, spanOf, sparkline } from "../parts/chart.js";
import { firstSteps, NOTHING_YET } from "../parts/first-steps.js";
import { nothing, Page, section, wholly } from "../parts/page.js";
import { figures, table } from "../parts/tables.js";
import { entityLink, tag } from "../parts/text.js";
import { outage } from "../status.js";
import { useStore } from "../store.js";
import { useKept } from "../visit.js";

/** More entities than these wait to be asked for. */
const ENTITIES_SHOWN = 10;

export const useFleet = () =>
  useLoad("fleet", async () => {
    /** @type {Fleet} */
    const fleet = await get("v1/entities");
    setClock(fleet.now_utc);
    return fleet;
  });

/** @param {EntityStatus} entity */
export function stateOf({ alerts, drifting_since_utc, sessions, last_seen_utc, ...entity }) {
  if (alerts.some((alert) => alert.kind === "distress")) return tag("in distress", "bad");
  if (alerts.length) return tag(count(alerts.length, "alert"), toneOf(alerts[0]));
  if (drifting_since_utc) return tag("drifting", "warn");
  if (sessions.length) return tag("at work", "good");
  return entity.class && tag(last_seen_utc ? "resting" : "not started");
}

/**
 * The most urgent first, then those at work, and otherwise by name, so that rows seldom change places.
 * @param {EntityStatus} entity
 */
const concernOf = ({ alerts, sessions }) =>
  Math.min(sessions.length ? 3 : 4, ...alerts.map(urgencyOf));

/**
 * @param {EntityStatus} entity
 * @param {"hours" | "days"} span
 * @returns {[string, ...Child[]]}
 */
function row(entity, span) {
  const task = entity.sessions.find((session) => session.task)?.task;
  const { stored, queued, undelivered, set_aside, unwoven } = entity;
  return [
    entity.name,
    [entityLink(entity.name), task && h("div", "task", task)],
    stateOf(entity),
    ago(entity.last_seen_utc),
    sparkline(entity.activity[span]),
    ...[stored, queued, undelivered, set_aside, unwoven].map((value) => value > 0 && number(value)),
    dollars(entity.cost),
  ];
}

/** @param {{entities: EntityStatus[], span: "hours" | "days"}} props */
function Entities({ entities, span }) {
  const [sought, setSought] = useKept("entity sought", "");
  const [isWhole, setWhole] = useKept("all entities", false);
  const found = entities
    .filter(({ name }) => name.includes(sought.trim().toLowerCase()))
    .sort((a, b) => concernOf(a) - concernOf(b));
  const shown = isWhole ? found : found.slice(0, ENTITIES_SHOWN);
  const field = { type: "search", "aria-label": "Find an entity", placeholder: "Find an entity" };
  const heads = [
    "Entity",
    "State",
    "Last seen",
    `Last ${span === "hours" ? "48 hours" : "30 days"}`,
  ];
  const counts = [">Stored", ">Queued", ">Undelivered", ">Set aside", ">Unwoven", ">Cost to date"];
  const rows = shown.map((entity) => row(entity, span));
  return section(
    "Entities",
    entities.length > ENTITIES_SHOWN &&
      h("input", { ...field, value: sought, onInput: typing(setSought) }),
    rows.length ? table([...heads, ...counts], rows) : nothing("No entity has such a name."),
    shown.length < found.length &&
      button(`Show all ${number(found.length)}`, () => setWhole(true), "more"),
  );
}

/** @param {{visit: Visit}} props */
export function FleetView({ visit }) {
  const [loaded, problem] = [useFleet(), useStore(outage)];
  return wholly(loaded, (fleet) => {
    const { entities, complete } = fleet;
    const alerts = alertsOf(fleet);
    if (!entities.length && !alerts.length) {
      return h(
        "section",
        "lone",
        h(Page, { title: "Welcome", heading: NOTHING_YET }, firstSteps()),
      );
    }
    /** @param {(entity: EntityStatus) => number} figure */
    const total = (figure) => sum(entities.map(figure));
    const isKnown = !problem && !loaded.problem;
    const calm = complete ? "Nothing needs you." : "You have no alert of your own.";
    const atWork = number(total((it) => Number(it.sessions.length > 0)));
    const title = alerts.length ? `(${alerts.length}) Fleet` : "Fleet";
    return h(
      Page,
      { title, heading: "Fleet", within: "Fleet" },
      !complete &&
        h(
          "p",
          "quiet",
          "You see your own alerts, and of others only what you may read. An operator sees all.",
        ),
      figures([
        [
          complete ? "Alerts" : "Your alerts",
          isKnown ? number(alerts.length) : "?",
          alerts.length ? toneOf(alerts[0]) : isKnown ? "good" : "",
        ],
        complete && ["At work", [atWork, h("small", {}, ` of ${number(entities.length)}`)]],
        [
          complete ? "Entries stored" : "Entries that you may read",
          number(total((it) => it.stored)),
        ],
        [complete ? "Still queued" : "Your queue", number(total((it) => it.queued))],
      ]),
      alertSection(
        alerts,
        !visit.param("alerts") && visit.with({ alerts: "all" }),
        nothing(isKnown ? calm : "Until the loom answers, its alerts are not known."),
      ),
      total((it) => it.stored) === 0
        ? h("section", "lone", h("h2", {}, NOTHING_YET), firstSteps())
        : activity(visit, entities, fleet.now_utc),
      entities.length > 0 && h(Entities, { entities, span: spanOf(visit, entities) }),
    );
  });
}
