// The pieces that several views share.

import { token } from "./api.js";
import { button, h, link, to } from "./dom.js";
import { ago, readable, shorten, when, words } from "./format.js";

const SUMMARY_LENGTH = 400;
const BLOCK_LENGTH = 20000;
const GRAVE = new Set(["distress", "identity_mismatch", "silent", "undelivered", "drift_review"]);
const TONES = new Map([
  ["distress", "bad"],
  ["gap", "bad"],
  ["drift", "warn"],
  ["interrupt", "warn"],
  ["reanchor", "good"],
  ["resolved", "good"],
  ["thread", "accent"],
  ["prompt", "accent"],
]);

/**
 * @param {string} text
 * @param {string} tone `good`, `warn`, `bad` or `accent`.
 */
export const tag = (text, tone = "") => h("span", `tag ${tone}`, text);

/** @param {string} name */
export const entityLink = (name) => h("a", { href: to("entity", name), class: "name" }, name);

/**
 * The loom's own words, in which backticks enclose a command.
 * @param {string} text
 */
export const prose = (text) =>
  text.split("`").map((part, at) => (at % 2 ? h("code", {}, part) : part));

/** @param {string} text */
export const nothing = (text) => h("p", "nothing", prose(text));

/**
 * @param {string} title
 * @param {Child} aside What stands beside the title.
 * @param {Child[]} children
 */
export function section(title, aside, ...children) {
  return h("section", {}, h("div", "heading", h("h2", {}, title), aside), children);
}

/**
 * Links that choose among a few views.
 * @param {string} label
 * @param {[string, string, boolean][]} choices Each one's text and address, and whether it is chosen.
 */
export function tabs(label, choices, kind = "tabs") {
  const links = choices.map(([text, href, chosen]) =>
    h("a", { href, "aria-current": chosen && "page" }, text),
  );
  return h("nav", { class: kind, "aria-label": label }, links);
}

/** @param {[string, Child, string?][]} figures Each one's label, value and tone. */
export function figures(figures) {
  return h(
    "dl",
    "figures",
    figures.map(([label, value, tone]) =>
      h("div", `card ${tone ?? ""}`, h("dt", {}, label), h("dd", {}, value)),
    ),
  );
}

/**
 * On a phone each row becomes a card, so each cell carries its column's name.
 * @param {string[]} heads One that starts with `>` is of numbers.
 * @param {Child[][]} rows
 */
export function table(heads, rows) {
  const columns = heads.map((head) => ({
    "data-label": head.replace(/^>/, ""),
    class: head.startsWith(">") ? "number" : null,
  }));
  const head = h(
    "tr",
    {},
    columns.map((column) => h("th", { class: column.class, scope: "col" }, column["data-label"])),
  );
  const body = rows.map((row) =>
    h(
      "tr",
      {},
      row.map((cell, at) => h("td", columns[at], cell)),
    ),
  );
  return h("div", "card table", h("table", {}, h("thead", {}, head), h("tbody", {}, body)));
}

/** @param {Alert} alert */
export const toneOf = (alert) => (GRAVE.has(alert.kind) ? "bad" : "warn");

/** @param {[string | null, Alert][]} alerts Each with its entity, if that is to be named. */
export function alertList(alerts) {
  const items = alerts.map(([name, alert]) =>
    h(
      "li",
      `alert ${toneOf(alert)}`,
      h(
        "div",
        "meta",
        tag(words(alert.kind), toneOf(alert)),
        name && entityLink(name),
        alert.detail && h("q", {}, alert.detail),
        h(
          "span",
          "end",
          alert.turn_id && link(to("entry", alert.turn_id), "See the entry"),
          alert.since_utc && ago(alert.since_utc),
        ),
      ),
      h("p", {}, prose(alert.message)),
    ),
  );
  return h("ul", "card list", items);
}

/** @param {Entry} entry */
export function tagsOf(entry) {
  return [
    tag(words(entry.event_type), TONES.get(entry.event_type)),
    entry.context?.failed === true && tag("failed", "bad"),
    entry.level > 1 && tag(`level ${entry.level}`, "accent"),
    entry.group && tag(`group ${entry.group}`),
    entry.superseded_by && tag("superseded", "warn"),
    entry.retracted_utc && tag("retracted", "bad"),
    entry.flagged_utc && tag("flagged", "warn"),
  ];
}

/**
 * An entry in a list.
 * @param {Entry} entry
 * @param {Child} text What to show of it, in place of its start.
 * @param {Child[]} below
 */
export function entryRow(entry, text = null, ...below) {
  const start = () =>
    shorten(entry.content ?? readable(entry.raw) ?? "", SUMMARY_LENGTH).replace(/\n\s*\n/g, "\n");
  return h(
    "li",
    { class: "entry", "data-type": entry.event_type },
    h(
      "div",
      "meta",
      entityLink(entry.source),
      tagsOf(entry),
      entry.project && h("span", "project", entry.project),
      h("span", "end", when(entry.ts_utc)),
    ),
    h(
      "a",
      { href: to("entry", entry.turn_id), class: "text" },
      text || start().trim() || "(no text)",
    ),
    below,
  );
}

/**
 * Text in full. Of a very long one, the rest waits to be asked for.
 * @param {string} text
 * @param {(text: string) => Child} render
 * @param {boolean} whole
 */
export function block(text, render = (text) => text, whole = false) {
  const pre = h("pre", {}, render(whole ? text : text.slice(0, BLOCK_LENGTH)));
  const more = button("Show the rest", () => shown.replaceWith(block(text, render, true)));
  const shown = h("div", "card block", pre, !whole && text.length > BLOCK_LENGTH && more);
  return shown;
}

/**
 * A list that grows by a page at each press of a button.
 * @param {Node[]} items
 * @param {string | null} cursor
 * @param {(cursor: string) => Promise<[Node[], string | null]>} next
 */
export function paged(items, cursor, next) {
  const list = h("ul", "card list", items);
  const more = button("Show older", async () => {
    if (!cursor) return;
    const asked = cursor;
    cursor = null;
    try {
      const [page, after] = await next(asked);
      list.append(...page);
      if (page[0] instanceof Element) page[0].querySelector("a")?.focus();
      [cursor, more.hidden, more.textContent] = [after, !after, "Show older"];
    } catch (error) {
      [cursor, more.textContent] = [
        asked,
        `${error instanceof Error ? error.message : error} Try again`,
      ];
    }
  });
  more.className = "more";
  more.hidden = !cursor;
  return { list, more };
}

/**
 * A form whose fields are parameters of the address.
 * @param {(params: Record<string, string>) => string} address
 * @param {URLSearchParams} params
 * @param {[string, string, [string, string][]?][]} fields Each one's name, label and any choices.
 */
export function filterForm(address, params, fields) {
  const controls = fields.map(([name, label, choices]) => {
    const value = params.get(name) ?? "";
    if (!choices)
      return h(
        "label",
        {},
        label,
        h("input", { name, value, autocomplete: "off", autocapitalize: "none" }),
      );
    const all = choices.some(([known]) => known === value) ? choices : [...choices, [value, value]];
    return h(
      "label",
      {},
      label,
      h(
        "select",
        { name },
        all.map(([key, text]) => h("option", { value: key, selected: key === value }, text)),
      ),
    );
  });
  const form = h("form", "filters", controls, h("button", {}, "Apply"));
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    const given = [...new FormData(form)].map(([name, value]) => [name, String(value).trim()]);
    location.hash = address({ ...Object.fromEntries(params), ...Object.fromEntries(given) });
  });
  return form;
}

/** @type {[string, string, [string, string][]?][]} */
export const ENTRY_FILTERS = [
  ["source", "Entity"],
  ["event_type", "Type"],
  ["project", "Project"],
  ["session_id", "Session"],
  [
    "level",
    "Level",
    [
      ["", "Any"],
      ["0", "Events"],
      ["1", "Threads"],
      ["2", "Group knowledge"],
      ["3", "Fleet knowledge"],
      ["4", "Knowledge base"],
    ],
  ],
  [
    "since",
    "Since",
    [
      ["", "Any time"],
      ["1h", "An hour ago"],
      ["1d", "A day ago"],
      ["7d", "A week ago"],
      ["30d", "30 days ago"],
    ],
  ],
];

/**
 * How to write the first entry.
 * @param {"h1" | "h2"} heading
 */
export function firstSteps(heading = "h1") {
  const url = new URL("v1/entries", location.href.split("#")[0]).href;
  const signedIn = token() ? ' -H "Authorization: Bearer $LOOM_TOKEN"' : "";
  const entry = signedIn ? '{"source":"NAME",' : '{"source":"cairn",';
  return h(
    "section",
    "lone",
    h(heading, {}, "Nothing has been written yet"),
    h("p", {}, "Write the first entry, and this page will show it."),
    block(`curl ${url}${signedIn} \\\n  -d '${entry}"content":"rotated the edge certificate"}'`),
    h("p", {}, "Or connect the agent runtimes on a machine, and import their history."),
    block("loom setup"),
    h(
      "p",
      {},
      prose("`loom entity add NAME` gives an agent an anchor, a lens and disciplines to keep."),
    ),
  );
}
