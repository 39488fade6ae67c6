// Shows the view that the address names.

import { get, onSignOut, Problem, signOut, token } from "./api.js";
import { button, fill, h, link, to } from "./dom.js";
import { driftView } from "./drift.js";
import { entityView } from "./entity.js";
import { entryView } from "./entry.js";
import { fleetView } from "./fleet.js";
import { searchView } from "./search.js";
import { signInView } from "./sign-in.js";
import { timelineView } from "./timeline.js";

const REFRESH_MS = 5000;

/** @type {Map<string, (visit: Visit) => Promise<View>>} */
const VIEWS = new Map([
  ["", fleetView],
  ["timeline", timelineView],
  ["search", searchView],
  ["entry", entryView],
  ["entity", entityView],
  ["drift", driftView],
]);

/** @param {string} selector */
const part = (selector) => /** @type {HTMLElement} */ (document.querySelector(selector));
const main = part("main");
const query = /** @type {HTMLInputElement} */ (part("#find input"));
let leave = new AbortController();
let hasWaited = false;

function address() {
  const [, view, name, params] = location.hash.match(/^#?\/?([^/?]*)\/?([^?]*)\??(.*)$/s) ?? [];
  return { view, name, params: new URLSearchParams(params) };
}

/**
 * @param {string} title
 * @param {string} text
 * @returns {View}
 */
function failure(title, text) {
  const back = h("p", {}, link(to(""), "Back to the fleet"));
  return { title, content: h("section", "lone", h("h1", {}, title), h("p", {}, text), back) };
}

/**
 * @param {AbortSignal} signal
 * @returns {Promise<View | Problem>} A problem, if trying again may help.
 */
async function build(signal) {
  const { view, name, params } = address();
  try {
    const render = VIEWS.get(view);
    if (!render) return failure("No such page", "The address names no view of the dashboard.");
    return await render({ name: decodeURIComponent(name), params, signal });
  } catch (error) {
    if (!(error instanceof Problem)) return failure("This cannot be shown", String(error));
    if (error.status === 401) return signInView(start);
    if (error.status === 0 || error.status === 429 || error.status >= 500) return error;
    const titles = new Map([
      [403, "Not yours to see"],
      [404, "Not found"],
      [410, "Erased"],
    ]);
    return failure(titles.get(error.status) ?? "The loom refused that", error.message);
  }
}

/** @param {boolean} isRefresh */
async function show(isRefresh) {
  leave.abort();
  leave = new AbortController();
  const { signal } = leave;
  main.setAttribute("aria-busy", String(!isRefresh));
  const view = await build(signal);
  if (signal.aborted) return;
  main.setAttribute("aria-busy", "false");

  const outage = part("#outage");
  outage.hidden = !(view instanceof Problem);
  if (view instanceof Problem) {
    outage.textContent = `${view.message} ${isRefresh ? "This page may be out of date. " : ""}Trying again…`;
    if (!isRefresh) fill(main, null);
  } else {
    document.title = `${view.title} · Loom`;
    (isRefresh && main.hasChildNodes() ? redraw : arrive)(view.content);
  }
  if (view instanceof Problem || view.refreshes) {
    const timer = setInterval(() => document.hidden || signal.aborted || show(true), REFRESH_MS);
    signal.addEventListener("abort", () => clearInterval(timer));
  }
}

const focusable = () => [...main.querySelectorAll("a, button, input, select, summary, [tabindex]")];

/** @param {Child} content */
function arrive(content) {
  const { view, params } = address();
  const field =
    main.contains(document.activeElement) && document.activeElement?.getAttribute("name");
  fill(main, content);
  for (const tab of document.querySelectorAll("#bar nav a")) {
    tab.setAttribute("aria-current", tab.getAttribute("href") === to(view) ? "page" : "false");
  }
  query.value = view === "search" ? (params.get("q") ?? "") : "";
  // Whoever has just used a filter stays in it. Otherwise a screen reader starts at the heading.
  const target =
    main.querySelector(field ? `[name="${field}"]` : "[autofocus]") ?? main.querySelector("h1");
  if (target instanceof HTMLElement) {
    if (target.tagName === "H1") target.tabIndex = -1;
    target.focus({ preventScroll: true });
  }
  scrollTo(0, 0);
  main.querySelector(".cited mark")?.scrollIntoView({ block: "nearest" });
}

/**
 * Keeps the reader's place: their focus, and for one round any text that they have selected.
 * @param {Child} content
 */
function redraw(content) {
  hasWaited = !hasWaited && getSelection()?.isCollapsed === false;
  if (hasWaited) return;
  const held = document.activeElement;
  /** @param {Element} element */
  const isLike = (element) =>
    element.tagName === held?.tagName && element.getAttribute("href") === held.getAttribute("href");
  const nth = held ? focusable().filter(isLike).indexOf(held) : -1;
  fill(main, content);
  main.querySelector("h1")?.setAttribute("tabindex", "-1");
  const same = focusable().filter(isLike)[nth];
  if (same instanceof HTMLElement) same.focus({ preventScroll: true });
}

async function showAccount() {
  /** @type {Identity | null} */
  const identity = token() ? await get("v1/whoami").catch(() => null) : null;
  const out = button("Sign out", () => {
    signOut();
    startAnew();
  });
  fill(part("#account"), identity && [h("span", {}, identity.name ?? "operator"), out]);
}

function start() {
  showAccount();
  show(false);
}

/** Nothing stays on the page, even while the loom is slow to answer. */
function startAnew() {
  fill(main, null);
  document.title = "Loom";
  start();
}

part("#skip").addEventListener("click", () => main.querySelector("h1")?.focus());
part("#find").addEventListener("submit", (event) => {
  event.preventDefault();
  const { view, params } = address();
  const filters = view === "search" ? Object.fromEntries(params) : {};
  location.hash = to("search", "", { ...filters, q: query.value.trim() });
});
addEventListener("keydown", (event) => {
  const isTyping = event.target instanceof Element && event.target.matches("input, select");
  if (event.key === "/" && !isTyping && !event.ctrlKey && !event.metaKey) {
    event.preventDefault();
    query.select();
  }
});
addEventListener("hashchange", () => show(false));
addEventListener("loom-stale", start);
onSignOut(startAnew);
start();
