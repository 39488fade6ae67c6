// Builds elements. A string only ever becomes a text node, so stored text stays text.

/** @typedef {Record<string, string | number | boolean | null | undefined>} Attributes */

/**
 * @template {Element} E
 * @param {E} element
 * @param {Attributes} attributes
 * @param {Child} children
 */
function dress(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== undefined && value !== null && value !== false) {
      element.setAttribute(name, value === true ? "" : String(value));
    }
  }
  return fill(element, children);
}

/**
 * @param {Child} child
 * @returns {(Node | string)[]}
 */
function nodes(child) {
  if (Array.isArray(child)) return child.flatMap(nodes);
  return child ? [child] : [];
}

/**
 * @template {Element} E
 * @param {E} element
 * @param {Child} children
 */
export function fill(element, children) {
  element.replaceChildren(...nodes(children));
  return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} K
 * @param {K} tag
 * @param {Attributes | string} attributes Or just its class.
 * @param {Child[]} children
 */
export function h(tag, attributes = {}, ...children) {
  const given = typeof attributes === "string" ? { class: attributes } : attributes;
  return dress(document.createElement(tag), given, children);
}

/**
 * @param {string} tag
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
export function svg(tag, attributes, ...children) {
  return dress(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/**
 * @param {string} label
 * @param {(button: HTMLButtonElement) => unknown} act
 */
export function button(label, act) {
  const element = h("button", { type: "button" }, label);
  element.addEventListener("click", () => act(element));
  return element;
}

/**
 * The address of a view. It is all in the fragment, so a query reaches no proxy's log.
 * @param {string} view
 * @param {string} name
 * @param {Record<string, string | null | undefined>} params
 */
export function to(view, name = "", params = {}) {
  const query = new URLSearchParams();
  for (const [key, value] of Object.entries(params)) if (value) query.set(key, value);
  return `#/${view}${name && `/${encodeURIComponent(name)}`}${query.size ? `?${query}` : ""}`;
}

/**
 * @param {string} href From `to`.
 * @param {Child[]} children
 */
export function link(href, ...children) {
  return h("a", { href }, children);
}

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
export function escaped(text) {
  return text.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&");
}
