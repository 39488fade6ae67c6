// What every view is made of: its title, its sections, and what it says while it has nothing to show.

import { h, link } from "../dom.js";
import { Store } from "../store.js";
import { useLayoutEffect } from "../vendor/hooks.js";
import { to } from "../visit.js";
import { prose } from "./text.js";

/** The link in the bar that is marked. */
export const navigation = new Store("");

const REFUSALS = new Map([
  [403, "Not yours to see"],
  [404, "Not found"],
  [410, "Erased"],
]);

/**
 * @param {object} props
 * @param {string} props.title
 * @param {string} [props.within] The link in the bar that leads to it.
 * @param {Child} [props.heading] If that is more than its title.
 * @param {Child} [props.aside] What stands beside the heading.
 * @param {Child} [props.children]
 */
export function Page({ title, within = "", heading, aside, children }) {
  useLayoutEffect(() => {
    document.title = `${title} · Loom`;
    navigation.set(within);
    return () => {
      document.title = "Loom";
    };
  }, [title, within]);
  const top = [h("h1", { tabIndex: -1 }, heading ?? title), aside && h("div", "controls", aside)];
  return [h("div", "heading", top), children];
}

/** @param {{title: string, text: string}} props */
export function Failure({ title, text }) {
  const back = h("p", {}, link(to(""), "Back to the front page"));
  return h("section", "lone", h(Page, { title }, h("p", {}, sentence(text)), back));
}

/** @param {string} text An error in the loom's words. */
export const sentence = (text) => text.replace(/^[a-z](?=[a-z]* )/, (it) => it.toUpperCase());

/**
 * A whole view, once what it needs is loaded.
 * @template T
 * @param {Loaded<T>} loaded
 * @param {(data: T) => Child} show
 */
export function wholly({ data, problem }, show) {
  if (!problem || problem.isOutage) return once({ data, problem }, show);
  const title = REFUSALS.get(problem.status) ?? "The loom refused that";
  return h(Failure, { title, text: problem.message });
}

/**
 * A part of a view, once what it needs is loaded.
 * @template T
 * @param {Loaded<T>} loaded
 * @param {(data: T) => Child} show
 */
export function once({ data, problem }, show) {
  return [
    problem && h("p", "fault", sentence(problem.message)),
    data === undefined ? !problem && h("p", "loading", "Loading…") : show(data),
  ];
}

/** @param {string} text */
export const nothing = (text) => h("p", "nothing", prose(text));

/**
 * @param {string} title
 * @param {Child} aside What stands beside the title.
 * @param {Child[]} children
 */
export const section = (title, aside, ...children) =>
  h("section", {}, h("div", "heading", h("h2", {}, title), aside), ...children);

/**
 * Links that choose among a few views.
 * @param {string} label
 * @param {[string, string, boolean][]} choices Each one's text and address, and whether it is chosen.
 */
export function tabs(label, choices, kind = "tabs") {
  const links = choices.map(([text, href, chosen]) =>
    h("a", { href, "aria-current": chosen ? "page" : null }, text),
  );
  return h("nav", { class: kind, "aria-label": label }, links);
}
