// Writes that never wait: the network within a short deadline, and otherwise the queue.

import { join } from "node:path";
import { checkCapture } from "./capture.js";
import { InvalidSetting, LoomError, Refused, Rejected, Unreachable, Withheld } from "./errors.js";
import { READ_TIMEOUT, type Transport } from "./http.js";
import { encode, type Fields } from "./json.js";
import { type Flushed, type Line, newId, Queue, type Result, refusalIn } from "./queue.js";
import { fileNameOf, nameOf, type Settings } from "./settings.js";
import { ask, mayHide } from "./wasm.js";

/** A write's deadline grows by a millisecond for each this many bytes. */
const BYTES_PER_MILLISECOND = 1 << 10;
/** The seconds before each try to send the queue, and then before every later one. */
const WAITS = [2, 5, 15, 30];
const LONGEST_WAIT = 60;

/** Where an entry is now. Either way it is on a disk. */
export interface Delivery {
  turn_id: string;
  /** Its place in the log, if the server has it. */
  seq?: number | undefined;
  /** Whether the server had it already. */
  duplicate: boolean;
  /** Whether it waits in the offline queue. */
  queued: boolean;
  /** Why it does. */
  reason?: string;
}

export const warn = (message: string) => process.emitWarning(message, "LoomWarning");

export class Writer {
  readonly #settings: Settings;
  readonly #transport: Transport;
  readonly #queues = new Map<string, Queue>();
  #sending: Promise<Flushed> | undefined;
  #retry: NodeJS.Timeout | undefined;

  constructor(settings: Settings, transport: Transport) {
    this.#settings = settings;
    this.#transport = transport;
    if (settings.entity) this.#queueOf(settings.entity);
  }

  async write(entries: Fields[]): Promise<Delivery[]> {
    const { masking, writeDeadline } = this.#settings;
    for (const entry of entries) {
      checkCapture(this.#settings, entry.project, true);
      // Fixed before the first try: the server may store the entry and its reply be lost.
      entry.turn_id ||= newId();
      entry.ts_utc ||= new Date();
    }
    const queues = entries.map((entry) => this.#queueOf(entry.source));
    const lines = entries.map(encode);
    const isWaiting = () => [...new Set(queues)].some((queue) => !queue.isEmpty());
    // The server refuses a correction that overtakes what it corrects.
    if (entries.some((it) => it.supersedes) && isWaiting()) {
      return this.#enqueue(lines, queues, "it supersedes an entry that may still be queued");
    }
    const sent = lines.some((line) => mayHide(masking, line))
      ? ask("entries", { masking, lines, for_queue: false }).map((it) => it.line)
      : lines;
    let results: Result[];
    try {
      results = await this.#post(sent, writeDeadline);
    } catch (error) {
      if (!(error instanceof Unreachable || error instanceof Refused)) throw error;
      return this.#enqueue(lines, queues, error.message);
    }
    // If this fails, the entries stay queued for the next try.
    if (!this.#sending && isWaiting()) this.flush().catch(() => {});
    return results.map(deliveryOf);
  }

  async flush(): Promise<Flushed> {
    while (this.#sending) await this.#sending.catch(() => {});
    this.#sending = this.#sendQueues().finally(() => {
      this.#sending = undefined;
    });
    return this.#sending;
  }

  async close(): Promise<void> {
    await this.#sending?.catch(() => {});
    clearTimeout(this.#retry);
    this.#retry = undefined;
  }

  #queueOf(source: unknown): Queue {
    if (typeof source !== "string") {
      throw new InvalidSetting('say who writes, with new Loom({ entity: "…" }) or LOOM_ENTITY');
    }
    const name = nameOf(source);
    const queue =
      this.#queues.get(name) ?? new Queue(join(this.#settings.queues, fileNameOf(name)));
    this.#queues.set(name, queue);
    return queue;
  }

  async #enqueue(lines: string[], queues: Queue[], reason: string): Promise<Delivery[]> {
    const masked = ask("entries", { masking: this.#settings.masking, lines, for_queue: true });
    for (const queue of new Set(queues)) {
      const own = masked.filter((_, at) => queues[at] === queue).map((it) => it.line);
      await queue.push(own).catch((cause: Error) => {
        const problem = `the offline queue at ${queue.folder} cannot be used: ${cause.message}`;
        throw new LoomError(`${reason}, and ${problem}`, { cause });
      });
    }
    if (!this.#retry) {
      warn(`${reason}; entries wait in ${this.#settings.queues}`);
      this.#retryLater(0);
    }
    return masked.map(({ turn_id }) => ({ turn_id, duplicate: false, queued: true, reason }));
  }

  #retryLater(tries: number): void {
    const retry = async () => {
      await this.flush().catch(() => {});
      this.#retry = undefined;
      if ([...this.#queues.values()].some((it) => !it.isEmpty())) this.#retryLater(tries + 1);
    };
    // It keeps no program from ending.
    this.#retry = setTimeout(retry, 1000 * (WAITS[tries] ?? LONGEST_WAIT)).unref();
  }

  async #sendQueues(): Promise<Flushed> {
    const flushed = { stored: 0, duplicate: 0, setAside: 0 };
    for (const [entity, queue] of this.#queues) {
      if (queue.isEmpty()) continue;
      await this.#checkFitFor(entity);
      await queue.send((lines) => this.#sendQueued(lines), flushed);
    }
    if (flushed.setAside) {
      warn(`${flushed.setAside} queued entries were refused; see \`loom queue status\``);
    }
    return flushed;
  }

  /** With another entity's token every line would be refused, and that is no fault of theirs. */
  async #checkFitFor(entity: string): Promise<void> {
    const { name, operator } = await this.#transport.call<Fields>("/v1/whoami");
    if (operator || !name || name === entity) return;
    throw new Refused(
      `the token is that of ${name}, and the queue of ${entity} needs its own`,
      403,
    );
  }

  async #sendQueued(lines: Line[]): Promise<Result[]> {
    const withheld = lines.map(({ entry }): Result | undefined => {
      try {
        checkCapture(this.#settings, entry.project, false);
        return undefined;
      } catch (error) {
        if (error instanceof Withheld) return { status: "rejected", error: error.message };
        throw error;
      }
    });
    const sent = lines.filter((_, at) => !withheld[at]).map((it) => it.text);
    const results = await this.#post(sent, READ_TIMEOUT);
    return withheld.flatMap((refusal) => refusal ?? results.splice(0, 1));
  }

  async #post(lines: string[], deadline: number): Promise<Result[]> {
    if (!lines.length) return [];
    const body = lines.join("\n");
    const timeout = deadline + body.length / BYTES_PER_MILLISECOND;
    const reply = await this.#transport.exchange("/v1/entries", body, timeout);
    // Only a receipt that accounts for every entry counts, whatever the status says.
    const { results, stored } = reply.body ?? {};
    if (Array.isArray(results) && results.length === lines.length && stored !== undefined) {
      return results;
    }
    throw this.#transport.problem(reply);
  }
}

function deliveryOf(result: Result): Delivery {
  const reason = refusalIn(result);
  if (reason) throw new Rejected(reason);
  const { turn_id = "", seq, status } = result;
  return { turn_id, seq, duplicate: status === "duplicate", queued: false };
}
