// Shows a model's reply. Marked only parses it, and the elements are made here from a fixed few, so no
// markup in a reply takes effect, and nothing is fetched for it.

import { h } from "../dom.js";
import { useMemo } from "../vendor/hooks.js";
import { Lexer } from "../vendor/marked.js";

/** A longer text is shown as it is, since some take long to parse. */
const PARSED_LENGTH = 30_000;
const DEEPEST = 20;
const TAGS = new Map([
  ["paragraph", "p"],
  ["blockquote", "blockquote"],
  ["list_item", "li"],
  ["strong", "strong"],
  ["em", "em"],
  ["del", "del"],
]);

/**
 * @param {import("marked").Token} given
 * @param {number} depth
 * @returns {Child}
 */
function element(given, depth) {
  const token = /** @type {import("marked").MarkedToken} */ (given);
  /** @param {import("marked").Token[]} tokens */
  const inner = (tokens) => tokens.map((it) => element(it, depth + 1));
  if (depth > DEEPEST) return token.raw;
  switch (token.type) {
    case "space":
      return null;
    case "br":
    case "hr":
      return h(token.type);
    case "text":
      return token.tokens ? inner(token.tokens) : token.text;
    case "escape":
      return token.text;
    case "codespan":
      return h("code", {}, token.text);
    case "code":
      return h("pre", {}, token.text);
    // A reply's headings are no part of the page's outline.
    case "heading":
      return h("p", "title", inner(token.tokens));
    case "list":
      return h(token.ordered ? "ol" : "ul", { start: token.start || null }, inner(token.items));
    case "link":
      return /^https?:\/\//i.test(token.href) ? outsideLink(token, inner(token.tokens)) : token.raw;
    case "table": {
      /** @param {import("marked").Tokens.TableCell[]} cells */
      const row = (cells) =>
        h(
          "tr",
          {},
          cells.map((it) => h(it.header && it.text ? "th" : "td", {}, inner(it.tokens))),
        );
      const table = h("table", {}, h("tbody", {}, [token.header, ...token.rows].map(row)));
      return h("div", { class: "wide", tabIndex: 0 }, table);
    }
    default: {
      const tag = TAGS.get(token.type);
      return tag && "tokens" in token ? h(tag, {}, inner(token.tokens)) : token.raw;
    }
  }
}

/**
 * It names where it leads, since its words may say otherwise.
 * @param {{href: string, text: string}} token
 * @param {Child} words
 */
function outsideLink({ href, text }, words) {
  const place = text !== href && h("small", {}, ` (${href})`);
  return h("a", { href, target: "_blank", rel: "noopener noreferrer" }, words, place);
}

/** @param {{text: string}} props */
export function Markdown({ text }) {
  return useMemo(() => {
    try {
      const tokens = text.length <= PARSED_LENGTH && Lexer.lex(text);
      if (tokens) return h("div", "markdown", ...tokens.map((token) => element(token, 0)));
    } catch {
      // Thousands of nested quotations overflow the parser's stack.
    }
    return h("div", "plain", text);
  }, [text]);
}
