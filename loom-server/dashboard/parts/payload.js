// An entry's `raw`, as a person reads it.

import { h, marked } from "../dom.js";
import { isObject, readable, words } from "../format.js";
import { diff, editsIn } from "./diff.js";
import { Block, Copyable } from "./text.js";

/** An object with more keys is shown as its JSON. */
const PARTS = 8;

/**
 * @param {unknown} value
 * @param {RegExp | null} cited What to mark in it.
 */
export function valueBlock(value, cited = null) {
  const text = readable(value);
  return h(Block, { text, render: (part) => marked(part, cited), isWhole: cited?.test(text) });
}

/**
 * Each part under its name, so that no string is shown with its escapes.
 * @param {unknown} value
 * @param {string} label
 * @returns {[string, unknown][]}
 */
const partsOf = (value, label) =>
  isObject(value) && Object.keys(value).length <= PARTS ? Object.entries(value) : [[label, value]];

/**
 * @param {Entry} entry
 * @param {RegExp | null} cited
 */
export function payload({ raw, event_type }, cited = null) {
  const isCall = event_type === "tool_call";
  const parts = partsOf(raw, "payload").flatMap(([label, value]) => {
    const edits = isCall && label === "input" ? editsIn(value) : [];
    if (edits.length) return edits.map(diff);
    return (isCall && label === "input" ? partsOf(value, label) : [[label, value]]).map(
      ([name, part]) => {
        if (part === undefined || part === null || part === "") return null;
        const isCommand = isCall && name === "command" && typeof part === "string" && !cited;
        const body = isCommand
          ? h(Copyable, { text: part, isBlock: true })
          : valueBlock(part, cited);
        return h("div", "part", h("div", "label", words(String(name))), body);
      },
    );
  });
  return parts.some(Boolean) && h("div", "payload", parts);
}
