// Figures and tables.

import { h } from "../dom.js";

/** @param {([string, Child, string?] | false)[]} all Each one's label, value and tone. */
export function figures(all) {
  const cards = all.map(
    (it) => it && h("div", `card ${it[2] ?? ""}`, h("dt", {}, it[0]), h("dd", {}, it[1])),
  );
  return h("dl", "figures", cards);
}

/**
 * On a phone each row becomes a card, so each cell carries its column's name.
 * @param {string[]} heads One that starts with `>` is of numbers.
 * @param {[string, ...Child[]][]} rows Each begins with a key that tells it from the others.
 */
export function table(heads, rows) {
  const columns = heads.map((head) => ({
    "data-label": head.replace(/^>/, ""),
    class: head.startsWith(">") ? "number" : null,
  }));
  const head = columns.map((it) => h("th", { class: it.class, scope: "col" }, it["data-label"]));
  const body = rows.map(([key, ...cells]) =>
    h(
      "tr",
      { key, "data-key": key },
      cells.map((cell, at) => h("td", columns[at], cell)),
    ),
  );
  const parts = [h("thead", {}, h("tr", {}, head)), h("tbody", {}, body)];
  return h("div", "card table", h("table", {}, parts));
}

/** @param {number} share From 0 to 1. The figure must stand beside it. */
export const bar = (share) =>
  h("span", "bar", h("span", { style: { width: `${(100 * share).toFixed(1)}%` } }));
