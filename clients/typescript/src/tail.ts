// Follows entries as they arrive.

import { setTimeout as sleep } from "node:timers/promises";
import { Refused } from "./errors.js";
import type { Transport } from "./http.js";
import { linesOf, printable } from "./json.js";
import type { Entry } from "./types.js";

/** The server sends a comment every 15 seconds, so a longer silence is a dead connection. */
const SILENCE = 45_000;
const RETRY_WAIT = 1000;
const DATA = "data:";

/** It waits for a server that goes away, and misses nothing. */
export async function* follow(
  transport: Transport,
  pathAfter: (seq: number) => string,
  start: number | Promise<number>,
  signal: AbortSignal | undefined,
): AsyncGenerator<Entry, void> {
  let after = await start;
  while (!signal?.aborted) {
    const ending = new AbortController();
    const end = () => ending.abort();
    const silence = setTimeout(end, SILENCE);
    signal?.addEventListener("abort", end);
    try {
      for await (const line of linesOf(await transport.stream(pathAfter(after), ending.signal))) {
        silence.refresh();
        if (!line.startsWith(DATA)) continue;
        const entry: Entry = JSON.parse(line.slice(DATA.length));
        after = entry.seq;
        yield printable(entry);
      }
    } catch (error) {
      if (error instanceof Refused && error.status < 500 && error.status !== 429) throw error;
    } finally {
      clearTimeout(silence);
      signal?.removeEventListener("abort", end);
    }
    await sleep(RETRY_WAIT, undefined, { signal }).catch(() => {});
  }
}
