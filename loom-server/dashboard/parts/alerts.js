// What needs a person.

import { resolveButton } from "../corrections/alerts.js";
import { h, link } from "../dom.js";
import { ago, number, words } from "../format.js";
import { to } from "../visit.js";
import { section } from "./page.js";
import { entityLink, prose, tag } from "./text.js";

const ALERTS_SHOWN = 5;
const GRAVE = new Set(["distress", "identity_mismatch", "silent", "undelivered", "drift_review"]);

/** @param {Alert} alert */
export const toneOf = (alert) => (GRAVE.has(alert.kind) ? "bad" : "warn");

/**
 * Distress is 0, and what is least urgent 2.
 * @param {Alert} alert
 */
export const urgencyOf = (alert) =>
  Number(alert.kind !== "distress") + Number(toneOf(alert) !== "bad");

/**
 * The most urgent first.
 * @param {Pick<Fleet, "alerts" | "entities">} fleet
 * @returns {(Alert & {entity?: string})[]}
 */
export function alertsOf({ alerts, entities }) {
  const own = entities.flatMap(({ name, alerts }) => alerts.map((it) => ({ ...it, entity: name })));
  return [...alerts, ...own].sort((a, b) => urgencyOf(a) - urgencyOf(b));
}

/** @param {Alert & {entity?: string}} alert */
function row(alert) {
  const { id, kind, entity, detail, turn_id, since_utc, message } = alert;
  return h(
    "li",
    { key: id, class: `alert ${toneOf(alert)}` },
    h(
      "div",
      "meta",
      tag(words(kind), toneOf(alert)),
      entity && entityLink(entity),
      detail && h("q", {}, detail),
      h(
        "span",
        "end",
        turn_id && link(to("entry", turn_id), "See the entry"),
        since_utc && ago(since_utc),
      ),
    ),
    // That one quotes a file, in which anything may look like a command.
    h("p", {}, kind === "broken_file" ? message : prose(message)),
    entity && resolveButton(entity, alert),
  );
}

/**
 * @param {(Alert & {entity?: string})[]} alerts
 * @param {string | false} all The address of a view that has them all, if this one may leave some out.
 * @param {Child} [ifNone]
 */
export function alertSection(alerts, all, ifNone) {
  const shown = all ? alerts.slice(0, ALERTS_SHOWN) : alerts;
  const more =
    all && shown.length < alerts.length && link(all, `Show all ${number(alerts.length)}`);
  const body = alerts.length ? h("ul", "card list", shown.map(row)) : ifNone;
  return body && section("Alerts", more, body);
}
