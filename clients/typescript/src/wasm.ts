// Loom's own rules for masking, checking and shaping entries, which run as WebAssembly. A plain write to a
// server that answers does without them.

import { readFileSync } from "node:fs";
import { Rejected } from "./errors.js";
import { encode, type Fields } from "./json.js";
import type { Masking } from "./settings.js";

interface Exports {
  memory: WebAssembly.Memory;
  resize(length: number): number;
  run(): number;
}

interface Answers {
  entries: { turn_id: string; line: string }[];
  words: string;
  conversation: string[];
  turn: { prompt: string | null; start: number | null; is_new: boolean };
  covers: boolean;
}

let loaded: Exports | undefined;

export function ask<Name extends keyof Answers>(request: Name, fields: Fields): Answers[Name] {
  loaded ??= load();
  const { memory, resize, run } = loaded;
  // Resizing may move the memory, so it comes first.
  const view = (length: number) => {
    const start = resize(length) >>> 0;
    return Buffer.from(memory.buffer, start, length);
  };
  const text = encode({ [request]: fields });
  view(Buffer.byteLength(text)).write(text);
  const answer = JSON.parse(view(run()).toString());
  if ("Err" in answer) throw new Rejected(answer.Err);
  return answer.Ok;
}

/** Whether a rule that the server cannot know may find something in a text. */
export function mayHide({ secret_patterns, secret_files }: Masking, text: string): boolean {
  return secret_patterns.length + secret_files.length > 0 || /<private>/i.test(text);
}

function load(): Exports {
  const module = new WebAssembly.Module(readFileSync(new URL("../loom.wasm", import.meta.url)));
  return new WebAssembly.Instance(module).exports as unknown as Exports;
}
