// Finds the edits in a tool's input, in whichever runtime's form, and shows them as diffs.

import { h } from "../dom.js";
import { isObject } from "../format.js";
import { structuredPatch } from "../vendor/diff.js";
import { Block } from "./text.js";

const PATIENCE_MS = 500;
const PATHS = ["file_path", "filePath", "notebook_path", "path"];
const PAIRS = [
  ["old_string", "new_string"],
  ["oldString", "newString"],
  ["oldText", "newText"],
  ["old_str", "new_str"],
  ["old", "new"],
];

/** @typedef {{path: string, lines: string[]}} Edit Each line begins as in a unified diff. */

/**
 * @param {string} mark
 * @param {string} text
 */
const marking = (mark, text) =>
  text
    ? text
        .replace(/\n$/, "")
        .split("\n")
        .map((line) => mark + line)
    : [];

/**
 * @param {string} before
 * @param {string} after
 */
function difference(before, after) {
  const [old, fresh] = [before, after].map((text) => text.replace(/(?<=[^\n])$/, "\n"));
  const patch = structuredPatch("", "", old, fresh, "", "", { context: 3, timeout: PATIENCE_MS });
  const hunks = patch?.hunks.flatMap(({ lines }, nth) => (nth ? ["@@", ...lines] : lines));
  return hunks ?? [...marking("-", before), ...marking("+", after)];
}

/**
 * @param {unknown} input
 * @param {string} outer The file that the enclosing input names.
 * @returns {Edit[]}
 */
export function editsIn(input, outer = "") {
  if (typeof input === "string") {
    return input.startsWith("*** Begin Patch") ? [{ path: outer, lines: marking("", input) }] : [];
  }
  if (Array.isArray(input)) return input.flatMap((item) => editsIn(item, outer));
  if (!isObject(input)) return [];
  const text = (/** @type {string} */ key) => (typeof input[key] === "string" ? input[key] : null);
  const path = PATHS.map(text).find(Boolean) ?? outer;
  for (const [before, after] of PAIRS.map((pair) => pair.map(text))) {
    if (before !== null && after !== null) return [{ path, lines: difference(before, after) }];
  }
  const [patch, whole] = [text("unified_diff"), text("content") ?? text("new_source")];
  if (patch !== null) return [{ path, lines: marking("", patch) }];
  if (whole !== null && path) {
    return [{ path, lines: marking(input.type === "delete" ? "-" : "+", whole) }];
  }
  // Codex keys each change by its file.
  return Object.entries(input).flatMap(([key, value]) =>
    editsIn(value, isObject(value) && "type" in value ? key : path),
  );
}

/** @param {string} line */
function lineOf(line) {
  if (/^(@@|\*\*\* )/.test(line)) return h("span", "hunk", `${line}\n`);
  return h({ "+": "ins", "-": "del" }[line[0]] ?? "span", {}, `${line}\n`);
}

/** @param {Edit} edit */
export const diff = ({ path, lines }) =>
  h(
    "div",
    "diff",
    path && h("code", {}, path),
    h(Block, { text: lines.join("\n"), render: (text) => text.split("\n").map(lineOf) }),
  );
