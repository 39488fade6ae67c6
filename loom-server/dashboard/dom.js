// Describes elements. A string only ever becomes a text node, so stored text stays text.

import { createElement } from "./vendor/preact.js";

/**
 * @template P
 * @overload
 * @param {(props: P) => Child} component
 * @param {NoInfer<Omit<P, "children">> & {key?: string | number}} props
 * @param {...Child[]} children
 * @returns {Child}
 */
/**
 * @overload
 * @param {string} tag
 * @param {Record<string, unknown> | string} [attributes] Or just its class.
 * @param {...Child[]} children
 * @returns {Child}
 */
/**
 * @param {any} type
 * @param {any} props
 * @param {Child[]} children
 * @returns {Child}
 */
export function h(type, props = {}, ...children) {
  return createElement(type, typeof props === "string" ? { class: props } : props, ...children);
}

/**
 * @param {Child} label
 * @param {() => unknown} act
 * @param {string} [kind] Its class.
 */
export const button = (label, act, kind) =>
  h("button", { type: "button", class: kind, onClick: () => act() }, label);

/**
 * @param {string} href From `to`.
 * @param {Child[]} children
 */
export const link = (href, ...children) => h("a", { href }, ...children);

/**
 * A handler for a form, which never leaves the page.
 * @param {(form: FormData) => unknown} act
 */
export const submitting = (act) => (/** @type {SubmitEvent} */ event) => {
  event.preventDefault();
  act(new FormData(/** @type {HTMLFormElement} */ (event.currentTarget)));
};

/**
 * A handler for what is typed or chosen in a field.
 * @param {(value: string) => unknown} act
 */
export const typing = (act) => (/** @type {Event} */ event) =>
  act(/** @type {HTMLInputElement} */ (event.currentTarget).value);

/**
 * `text` with each match of `pattern` marked.
 * @param {string} text
 * @param {RegExp | null} pattern With one group, around all of it.
 */
export function marked(text, pattern) {
  if (!pattern) return text;
  return text.split(pattern).map((part, at) => (at % 2 ? h("mark", {}, part) : part));
}

/** @param {string} text */
export const escaped = (text) => text.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&");
