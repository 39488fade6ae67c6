// Activity over time.

import { h, svg } from "./dom.js";
import { count, number, sum } from "./format.js";
import { entityLink, section, tabs } from "./parts.js";

/** Entities beyond these share one colour. */
const COLOURS = 5;
const SECONDS = { hours: 3600, days: 86400 };

/** @typedef {"hours" | "days"} Span */

/**
 * The span asked for, or else the shorter if there is anything in it.
 * @param {URLSearchParams} params
 * @param {EntityStatus[]} entities
 * @returns {Span}
 */
export function spanOf(params, entities) {
  const asked = params.get("span");
  if (asked === "hours" || asked === "days") return asked;
  return entities.some((entity) => sum(entity.activity.hours)) ? "hours" : "days";
}

/** @param {number[]} counts */
export function sparkline(counts) {
  const most = Math.max(1, ...counts);
  const bars = counts.map((value, at) => {
    const height = value ? 2 + (18 * value) / most : 0.7;
    return `M${at * 3} ${20 - height}h2V20h-2z`;
  });
  const attributes = {
    class: "spark",
    viewBox: `0 0 ${counts.length * 3} 20`,
    preserveAspectRatio: "none",
  };
  return svg(
    "svg",
    { ...attributes, role: "img", "aria-label": count(sum(counts), "entry", "entries") },
    svg("path", { d: bars.join("") }),
  );
}

/**
 * @param {EntityStatus[]} entities
 * @param {Span} span
 * @param {string} now
 * @param {(span: Span) => string} address
 */
export function activity(entities, span, now, address) {
  const series = entities
    .map(({ name, activity }) => ({ name, counts: activity[span] }))
    .sort((a, b) => sum(b.counts) - sum(a.counts));
  const totals = series[0].counts.map((_, at) => sum(series.map(({ counts }) => counts[at])));
  const named = series.slice(0, COLOURS).filter(({ counts }) => sum(counts));
  const others = totals.map((total, at) => total - sum(named.map(({ counts }) => counts[at])));
  const layers = [...named.map(({ counts }) => counts), others];
  const colour = (/** @type {number} */ nth) =>
    nth < named.length ? `series-${nth}` : "series-rest";
  const label = (/** @type {number} */ at) => bucketName(span, now, totals.length - 1 - at);
  const most = Math.max(1, ...totals);

  const bars = totals.map((total, at) => {
    let top = 100;
    const parts = layers.map((counts, nth) => {
      const height = (100 * counts[at]) / most;
      top -= height;
      return (
        height > 0 && svg("rect", { class: colour(nth), x: at + 0.12, width: 0.76, y: top, height })
      );
    });
    const whole = svg("rect", { class: "slot", x: at, width: 1, y: 0, height: 100 });
    return svg(
      "g",
      {},
      svg("title", {}, `${label(at)}: ${count(total, "entry", "entries")}`),
      whole,
      parts,
    );
  });
  const summary = `${count(sum(totals), "entry", "entries")} in the last ${totals.length} ${span}`;
  const key = (/** @type {number} */ nth, /** @type {Child} */ name) =>
    h("li", {}, h("i", colour(nth)), name);
  const legend = [
    named.map(({ name }, nth) => key(nth, entityLink(name))),
    sum(others) > 0 && key(COLOURS, "others"),
  ];
  const ticks = [0, 0.25, 0.5, 0.75].map((share) =>
    h("span", {}, label(Math.round(share * totals.length))),
  );

  return section(
    "Activity",
    tabs(
      "Span",
      [
        ["48 hours", address("hours"), span === "hours"],
        ["30 days", address("days"), span === "days"],
      ],
      "switch",
    ),
    h(
      "figure",
      "card chart",
      h(
        "figcaption",
        {},
        h(
          "span",
          {},
          summary,
          sum(totals) > 0 && `, ${number(most)} in the busiest ${span.slice(0, -1)}`,
        ),
        series.length > 1 && h("ul", "legend", legend),
      ),
      svg(
        "svg",
        {
          viewBox: `0 0 ${totals.length} 100`,
          preserveAspectRatio: "none",
          role: "img",
          "aria-label": summary,
        },
        bars,
      ),
      h("div", { class: "axis", "aria-hidden": "true" }, ticks),
    ),
  );
}

/**
 * @param {Span} span
 * @param {string} now
 * @param {number} back How many buckets before the one that is under way.
 */
function bucketName(span, now, back) {
  const size = SECONDS[span] * 1000;
  const start = new Date((Math.floor(Date.parse(now) / size) - back) * size);
  return span === "days"
    ? start.toLocaleDateString(undefined, { month: "short", day: "numeric", timeZone: "UTC" })
    : start.toLocaleString(undefined, {
        weekday: "short",
        hour: "2-digit",
        minute: "2-digit",
        hourCycle: "h23",
      });
}
