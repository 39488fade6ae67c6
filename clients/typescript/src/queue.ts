// One entity's offline queue, in the folder and the format of the `loom` command's.
//
// Node.js has no file locks, so both packages do without. They append to files of their own, which the
// command sends like any other. A sender first claims a file, by renaming it. A writer that finds its file
// renamed writes its lines again, so no line is missed, and their ids make a second copy harmless.

import { randomUUID } from "node:crypto";
import { existsSync, readdirSync, statSync } from "node:fs";
import { mkdir, open, rename, unlink } from "node:fs/promises";
import { dirname, join } from "node:path";
import { decode, type Fields, linesOf } from "./json.js";

const OWN = "-packages.";
const SET_ASIDE = "set-aside.ndjson";
const BATCH_ENTRIES = 1000;
const BATCH_BYTES = 8 << 20;
const NEWLINE = 10;

/** What a flush did. */
export interface Flushed {
  stored: number;
  duplicate: number;
  /** Lines that were refused, and are kept with the reason. */
  setAside: number;
}

/** The server's word on one entry. */
export interface Result {
  status: "stored" | "duplicate" | "conflict" | "rejected";
  turn_id?: string;
  seq?: number;
  error?: string;
}

export interface Line {
  text: string;
  entry: Fields;
}

type Send = (lines: Line[]) => Promise<Result[]>;

export class Queue {
  readonly folder: string;
  /** The last write, so that entries are queued in the order in which they were given. */
  #written: Promise<unknown> = Promise.resolve();

  constructor(folder: string) {
    this.folder = folder;
  }

  push(lines: string[]): Promise<void> {
    const name = `${new Date().toISOString().slice(0, 10)}${OWN}jsonl`;
    const writing = this.#written.then(() => this.#append(name, lines));
    this.#written = writing.catch(() => {});
    return writing;
  }

  isEmpty(): boolean {
    return this.#names().length === 0;
  }

  /** Sends the oldest first. If `send` throws, the rest stays queued. */
  async send(send: Send, flushed: Flushed): Promise<void> {
    for (const name of this.#names()) {
      const claimed = join(this.folder, name.replace(/jsonl$/, `${newId()}.claimed`));
      try {
        await rename(join(this.folder, name), claimed);
        for await (const batch of batches(claimed)) await this.#sendBatch(batch, send, flushed);
        await unlink(claimed);
      } catch (error) {
        // If it has gone, another sender has it.
        if ((error as NodeJS.ErrnoException).code !== "ENOENT") throw error;
      }
    }
  }

  async #sendBatch(texts: string[], send: Send, flushed: Flushed): Promise<void> {
    const [lines, refusals] = [[] as Line[], [] as string[]];
    for (const text of texts) {
      const entry = decode(text);
      if (entry) lines.push({ text, entry });
      else refusals.push(refusal(JSON.stringify(text), "it is no JSON object"));
    }
    for (const [at, result] of (await send(lines)).entries()) {
      const reason = refusalIn(result);
      if (reason) refusals.push(refusal(lines[at]?.text ?? "null", reason));
      else flushed[result.status === "stored" ? "stored" : "duplicate"] += 1;
    }
    if (refusals.length) await this.#append(SET_ASIDE, refusals);
    flushed.setAside += refusals.length;
  }

  #names(): string[] {
    try {
      const names = existsSync(this.folder) ? readdirSync(this.folder) : [];
      return names.filter((it) => it.includes(OWN) && /\.(jsonl|claimed)$/.test(it)).sort();
    } catch {
      return [];
    }
  }

  async #append(name: string, lines: string[]): Promise<void> {
    const created = await mkdir(this.folder, { recursive: true, mode: 0o700 });
    while (!(await appendOnce(join(this.folder, name), `${lines.join("\n")}\n`)));
    await sync(this.folder);
    for (
      let folder = this.folder;
      created && folder.startsWith(created);
      folder = dirname(folder)
    ) {
      await sync(dirname(folder));
    }
  }
}

/** A UUID of version 7, so that ids sort by their time. */
export function newId(): string {
  const time = Date.now().toString(16).padStart(12, "0");
  return `${time.slice(0, 8)}-${time.slice(8)}-7${randomUUID().slice(15)}`;
}

/** Why the server does not have an entry, if it does not. */
export function refusalIn({ status, error }: Result): string | undefined {
  if (status === "stored" || status === "duplicate") return undefined;
  return error ?? "its turn_id is taken by another entry";
}

/** Returns whether the file is still unclaimed. */
async function appendOnce(path: string, text: string): Promise<boolean> {
  const file = await open(path, "a+", 0o600);
  try {
    const { size, ino } = await file.stat({ bigint: true });
    // Half a line, left by a writer that died, must not swallow the next one.
    const last = Buffer.from([NEWLINE]);
    if (size) await file.read(last, 0, 1, Number(size) - 1);
    const bytes = Buffer.from(last[0] === NEWLINE ? text : `\n${text}`);
    if ((await file.write(bytes)).bytesWritten < bytes.length) throw new Error("the disk is full");
    await file.sync();
    return statSync(path, { bigint: true, throwIfNoEntry: false })?.ino === ino;
  } finally {
    await file.close();
  }
}

async function sync(folder: string): Promise<void> {
  const handle = await open(folder);
  await handle.sync().finally(() => handle.close());
}

async function* batches(path: string): AsyncGenerator<string[]> {
  const file = await open(path);
  let [batch, size] = [[] as string[], 0];
  for await (const line of linesOf(file.createReadStream())) {
    if (line.trim()) batch.push(line);
    size += line.length;
    if (batch.length === BATCH_ENTRIES || size >= BATCH_BYTES) {
      yield batch;
      [batch, size] = [[], 0];
    }
  }
  if (batch.length) yield batch;
}

function refusal(entry: string, reason: string): string {
  const about = JSON.stringify({ reason, at: new Date(), id: newId() });
  return `${about.slice(0, -1)},"entry":${entry}}`;
}
