// Text in its small forms: tags, names, commands, blocks and folds.

import { button, h } from "../dom.js";
import { useEffect, useRef, useState } from "../vendor/hooks.js";
import { to, useKept } from "../visit.js";

const BLOCK_LENGTH = 20_000;
const COPIED_MS = 2000;
/** A name in the loom's words, which it quotes as a shell would if it is not plain. */
const NAME = String.raw`(?<!\S)'[^']*'(?:\\''[^']*')*`;
const NAME_OR_COMMAND = new RegExp(`(${NAME}|\`loom(?:${NAME}|[^\`])*\`)`);

/**
 * @param {Child} text
 * @param {string} tone `good`, `warn`, `bad` or `accent`.
 */
export const tag = (text, tone = "") => h("span", `tag ${tone}`, text);

/** @param {string} name */
export const entityLink = (name) => h("a", { href: to("entity", name), class: "name" }, name);

/**
 * The end of a project's name, by which people know it.
 * @param {string} name
 */
export const shortName = (name) => name.match(/[^/]+(?=\/*$)/)?.[0] ?? name;

/** @param {string} name */
export const projectLink = (name) =>
  h("a", { href: to("project", name), class: "project", title: name }, shortName(name));

/**
 * A command or an id, with a button that copies it.
 * @param {{text: string, isBlock?: boolean}} props
 */
export function Copyable({ text, isBlock }) {
  const [label, setLabel] = useState("Copy");
  const shown = useRef(/** @type {HTMLElement | null} */ (null));
  useEffect(() => {
    const timer = setTimeout(() => setLabel("Copy"), COPIED_MS);
    return () => clearTimeout(timer);
  }, [label]);
  const copy = async () => {
    try {
      await navigator.clipboard.writeText(text);
      setLabel("Copied");
    } catch {
      // A page that came by plain HTTP from another machine has no clipboard.
      if (shown.current) getSelection()?.selectAllChildren(shown.current);
      setLabel("Selected");
    }
  };
  return h(
    isBlock ? "div" : "span",
    isBlock ? "card block copyable" : "copyable",
    h(isBlock ? "pre" : "code", { ref: shown }, text),
    button(label, copy, "small"),
  );
}

/**
 * The loom's own words, in which backticks enclose a command.
 * @param {string} text
 */
export const prose = (text) =>
  text
    .split(NAME_OR_COMMAND)
    .map((part, at) =>
      at % 2 && part.startsWith("`") ? h(Copyable, { text: part.slice(1, -1) }) : part,
    );

/**
 * Text in full. Of a very long one, the rest waits to be asked for.
 * @param {{text: string, render?: (text: string) => Child, isWhole?: boolean}} props
 */
export function Block({ text, render = (text) => text, isWhole = false }) {
  const [isAskedFor, setAskedFor] = useState(false);
  const isCut = !isWhole && !isAskedFor && text.length > BLOCK_LENGTH;
  return h(
    "div",
    "card block",
    h("pre", {}, render(isCut ? text.slice(0, BLOCK_LENGTH) : text)),
    isCut && button("Show the rest", () => setAskedFor(true)),
  );
}

/**
 * Its contents are made only while it is open, and it is still open after Back.
 * @param {{name: string, summary: Child, contents: () => Child, isOpen?: boolean}} props
 */
export function Fold({ name, summary, contents, isOpen = false }) {
  const [open, setOpen] = useKept(`fold ${name}`, isOpen);
  /** @param {Event} event */
  const onToggle = (event) => setOpen(/** @type {HTMLDetailsElement} */ (event.target).open);
  const body = open && h("div", "unfolded", contents());
  return h("details", { open, onToggle }, h("summary", {}, summary), body);
}
