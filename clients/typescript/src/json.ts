// JSON as Loom takes and gives it.

import type { Readable } from "node:stream";
import { Rejected } from "./errors.js";

export type Fields = Record<string, unknown>;

/** The fields that hold a reply's words, the fullest first. */
const WORDS = ["text", "content", "entry", "snippet"];

export function encode(value: unknown): string {
  try {
    return JSON.stringify(value);
  } catch (error) {
    throw new Rejected(`it cannot be written as JSON: ${(error as Error).message}`);
  }
}

/** `undefined` if the text is no JSON object. */
export function decode(text: string): Fields | undefined {
  try {
    const value: unknown = JSON.parse(text);
    return value?.constructor === Object ? (value as Fields) : undefined;
  } catch {
    return undefined;
  }
}

/** A stream's lines. `readline` would also end one at U+2028, which JSON allows in a string. */
export async function* linesOf(stream: Readable): AsyncGenerator<string> {
  let rest = "";
  for await (const chunk of stream.setEncoding("utf8")) {
    const [first = "", ...others] = (chunk as string).split("\n");
    const lines = [rest + first, ...others];
    rest = lines.pop() ?? "";
    yield* lines;
  }
  if (rest) yield rest;
}

/** Makes a reply print its words, as in `${hit}`. It stays a plain object. */
export function printable<T extends object>(reply: T): T {
  const { entry } = reply as Fields;
  if (entry) printable(entry);
  const value = () => wordsOf(reply) ?? JSON.stringify(reply);
  return Object.defineProperty(reply, "toString", { value });
}

function wordsOf(reply: unknown): string | undefined {
  if (typeof reply === "string") return reply;
  if (!reply) return undefined;
  return WORDS.map((key) => wordsOf((reply as Fields)[key])).find((it) => it !== undefined);
}
