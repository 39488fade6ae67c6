// Charts of columns over time.

import { h } from "../dom.js";
import { count, number, sum } from "../format.js";
import { section, tabs } from "./page.js";
import { entityLink } from "./text.js";

/** Entities beyond these share one colour. */
const COLOURS = 5;
const SECONDS = { hours: 3600, days: 86400 };

/** @typedef {"hours" | "days"} Span */

/**
 * @param {object} chart
 * @param {[string, number[]][]} chart.layers Each one's colour and values, from the bottom up.
 * @param {(at: number, total: number) => string} chart.describe One column in words.
 * @param {string} chart.summary All of it in words.
 * @param {Child} [chart.legend]
 * @param {string[]} chart.axis Labels that share its width evenly.
 */
export function columns({ layers, describe, summary, legend, axis }) {
  const totals = layers[0][1].map((_, at) => sum(layers.map(([, values]) => values[at])));
  const most = Math.max(...totals) || 1;
  const groups = totals.map((total, at) => {
    let y = 100;
    const parts = layers.map(([colour, values]) => {
      const height = (100 * values[at]) / most;
      y -= height;
      return height > 0 && h("rect", { class: colour, x: at + 0.12, width: 0.76, y, height });
    });
    const slot = h("rect", { class: "slot", x: at, width: 1, y: 0, height: 100 });
    return h("g", {}, h("title", {}, describe(at, total)), slot, parts);
  });
  const box = { viewBox: `0 0 ${totals.length} 100`, preserveAspectRatio: "none" };
  const labels = axis.map((label) => h("span", {}, label));
  return h(
    "figure",
    "card chart",
    h("figcaption", {}, h("span", {}, summary), legend),
    h("svg", { ...box, role: "img", "aria-label": summary }, groups),
    h("div", { class: "axis", "aria-hidden": "true" }, labels),
  );
}

/** @param {number[]} counts */
export function sparkline(counts) {
  const most = Math.max(1, ...counts);
  const bars = counts.map((value, at) => {
    const height = value ? 2 + (18 * value) / most : 0.7;
    return `M${at * 3} ${20 - height}h2V20h-2z`;
  });
  const box = { viewBox: `0 0 ${counts.length * 3} 20`, preserveAspectRatio: "none" };
  const label = count(sum(counts), "entry", "entries");
  const path = h("path", { d: bars.join("") });
  return h("svg", { ...box, class: "spark", role: "img", "aria-label": label }, path);
}

/**
 * The span asked for, or else the shorter if there is anything in it.
 * @param {Visit} visit
 * @param {EntityStatus[]} entities
 * @returns {Span}
 */
export function spanOf(visit, entities) {
  const asked = visit.param("span");
  if (asked === "hours" || asked === "days") return asked;
  return entities.some((entity) => sum(entity.activity.hours)) ? "hours" : "days";
}

/**
 * @param {Visit} visit
 * @param {EntityStatus[]} entities
 * @param {string} now
 */
export function activity(visit, entities, now) {
  const span = spanOf(visit, entities);
  const series = entities
    .map(({ name, activity }) => ({ name, counts: activity[span] }))
    .sort((a, b) => sum(b.counts) - sum(a.counts));
  const totals = series[0].counts.map((_, at) => sum(series.map(({ counts }) => counts[at])));
  const named = series.slice(0, COLOURS).filter(({ counts }) => sum(counts));
  const others = totals.map((total, at) => total - sum(named.map(({ counts }) => counts[at])));
  const label = (/** @type {number} */ at) => bucketName(span, now, totals.length - 1 - at);
  const key = (/** @type {string} */ colour, /** @type {Child} */ name) =>
    h("li", {}, h("i", colour), name);
  const legend = [
    named.map(({ name }, nth) => key(`series-${nth}`, entityLink(name))),
    sum(others) > 0 && key("series-rest", "others"),
  ];
  const peak = `, ${number(Math.max(...totals))} in the busiest ${span.slice(0, -1)}`;
  /** @type {[string, number[]][]} */
  const layers = named.map(({ counts }, nth) => [`series-${nth}`, counts]);
  const chart = columns({
    layers: [...layers, ["series-rest", others]],
    describe: (at, total) => `${label(at)}: ${count(total, "entry", "entries")}`,
    summary: `${count(sum(totals), "entry", "entries")} in the last ${totals.length} ${span}${sum(totals) ? peak : ""}`,
    legend: series.length > 1 && h("ul", "legend", legend),
    axis: [0, 0.25, 0.5, 0.75].map((share) => label(Math.round(share * totals.length))),
  });
  /** @type {[string, string, boolean][]} */
  const spans = [
    ["48 hours", visit.with({ span: "hours" }), span === "hours"],
    ["30 days", visit.with({ span: "days" }), span === "days"],
  ];
  return section("Activity", tabs("Span", spans, "switch"), chart);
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
