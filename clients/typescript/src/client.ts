// One method for each thing that a program asks of a loom.

import { checkCapture } from "./capture.js";
import { InvalidSetting } from "./errors.js";
import { Transport } from "./http.js";
import { encode, type Fields, printable } from "./json.js";
import { type Flushed, newId } from "./queue.js";
import { type Given, resolveSettings, type Settings } from "./settings.js";
import { follow } from "./tail.js";
import type * as types from "./types.js";
import { LISTS } from "./types.js";
import { ask, mayHide } from "./wasm.js";
import { type Delivery, Writer } from "./writer.js";

const PAGE_ENTRIES = 1000;
/** The fields of a request that hold a user's own words. */
const WORDS = ["q", "focus", "prompt", "error", "command", "task", "quotes", "reason"];

/**
 * Writes and reads have this project and end user, unless they name others. The session goes with writes,
 * the lens and heartbeats. None of the three narrows a retraction or an erasure.
 */
export interface Scope {
  project?: string | undefined;
  user_id?: string | number | undefined;
  session_id?: string | undefined;
}

export interface LoomOptions extends Given, Scope {}

/** What a client shares with its scoped copies. */
class Shared {
  readonly settings: Settings;
  readonly transport: Transport;
  readonly writer: Writer;

  constructor(given: Given) {
    this.settings = resolveSettings(given);
    this.transport = new Transport(this.settings.endpoint, this.settings.entity);
    this.writer = new Writer(this.settings, this.transport);
  }
}

/** For an adapter, and no part of the package's interface. */
export const recordStep = Symbol("recordStep");
const SHARED = Symbol("shared");

/** A connection to one loom, with the offline queue behind it. */
export class Loom {
  readonly scope: Readonly<Scope>;
  readonly #shared: Shared;

  /** What is not given is found as the `loom` command finds it. */
  constructor(options: LoomOptions = {}) {
    const known = "entity url token home writeDeadline project user_id session_id".split(" ");
    // A misspelt `user_id` would leave a person's entries open to every reader.
    const unknown = Object.keys(options).find((key) => !known.includes(key));
    if (unknown) throw new InvalidSetting(`${unknown} is no option; use ${known.join(", ")}`);
    const { project, user_id, session_id } = options;
    this.scope = given({ project, user_id, session_id });
    this.#shared = (options as { [SHARED]?: Shared })[SHARED] ?? new Shared(options);
  }

  /** A cheap copy, with a project, an end user or a session of its own. */
  scoped(scope: Scope): Loom {
    const options = { ...this.scope, ...given(scope), [SHARED]: this.#shared };
    return new Loom(options);
  }

  /** Stores one entry, or queues it if the server does not answer in time. */
  async append(text: string | undefined, fields: types.EntryFields = {}): Promise<Delivery> {
    const [delivery] = await this.appendAll([{ content: text, ...fields }]);
    return delivery as Delivery;
  }

  /** Stores entries in one request, or queues them all. If one is rejected, others may be stored. */
  async appendAll(entries: types.NewEntry[]): Promise<Delivery[]> {
    const { settings, writer } = this.#shared;
    return writer.write(
      entries.map((it) => ({ source: settings.entity, ...this.scope, ...given(it) })),
    );
  }

  /**
   * Stores the prompts, replies and tool calls of a list of chat messages, in the form of OpenAI, Anthropic
   * or the Vercel AI SDK. Recording a session's list again, when it has grown, stores only what is new.
   */
  record(messages: readonly object[], fields: types.EntryFields = {}): Promise<Delivery[]> {
    return this.#record(messages, fields, false);
  }

  /** Stores the reply at the end of `messages`, and the prompt or the results that it answers. */
  [recordStep](messages: readonly object[], fields: types.EntryFields): Promise<Delivery[]> {
    return this.#record(messages, fields, true);
  }

  /** Sends the offline queue now. If that fails, what is unsent stays queued. */
  flush(): Promise<Flushed> {
    return this.#shared.writer.flush();
  }

  /** Finds the entries that best match a text. */
  async search(query: string, filters: types.SearchOptions = {}): Promise<types.Hit[]> {
    const request = { q: query, utc_offset: -new Date().getTimezoneOffset(), ...filters };
    const found = await this.#post<{ hits: types.Hit[] }>(
      "/v1/search",
      withLists(this.#reading(request)),
    );
    return found.hits.map(printable);
  }

  /** Lists up to `limit` entries, by default 50, the newest first. */
  async entries(filters: types.ListOptions = {}): Promise<types.Entry[]> {
    const [query, entries, limit] = [
      this.#reading(filters),
      [] as types.Entry[],
      filters.limit ?? 50,
    ];
    while (entries.length < limit) {
      query.limit = Math.min(limit - entries.length, PAGE_ENTRIES);
      const page = await this.#get<{ entries: types.Entry[]; next_cursor?: string }>(
        "/v1/entries",
        query,
      );
      entries.push(...page.entries.map(printable));
      query.cursor = page.next_cursor;
      if (!query.cursor) break;
    }
    return entries;
  }

  /** Reads one entry. */
  async get(turnId: string): Promise<types.Entry> {
    return printable(await this.#get<types.Entry>("/v1/entry", { turn_id: turnId }));
  }

  /** Follows entries as they arrive, after the `seq` in `after` or else from now, until `signal` aborts. */
  tail(
    options: types.TailOptions & { signal?: AbortSignal } = {},
  ): AsyncGenerator<types.Entry, void> {
    const { signal, ...filters } = options;
    const query = this.#reading(filters);
    const head = async () =>
      (await this.#get<{ head: { seq: number } }>("/v1/status", {})).head.seq;
    const start = Promise.resolve(filters.after ?? head());
    // Its failure is thrown at whoever waits for the first entry.
    start.catch(() => {});
    const pathAfter = (after: number) => pathOf("/v1/tail", { ...query, after });
    return follow(this.#shared.transport, pathAfter, start, signal);
  }

  /** What the entity should know now. Put its `text` into the model's prompt. `timeout` is in milliseconds. */
  async lens(options: types.LensRequest & { timeout?: number } = {}): Promise<types.LensReply> {
    const { timeout, ...request } = options;
    const body = { ...this.scope, ...given(request) };
    this.#checkQuery(body.project);
    return printable(await this.#post<types.LensReply>(this.#ownPath("lens"), body, timeout));
  }

  /** Says that the entity is alive, and what it is doing. */
  async heartbeat(beat: types.Heartbeat = {}): Promise<types.HeartbeatReply> {
    return this.#post(this.#ownPath("heartbeat"), {
      session_id: this.scope.session_id,
      ...given(beat),
    });
  }

  /** Adds a lesson, by default a confirmed rule. For a model's idea, pass `found_by: "agent"`. */
  async learn(text: string, request: types.LearnOptions = {}): Promise<types.Learned> {
    const { settings } = this.#shared;
    const body = this.#reading({ text: this.#outgoing(text), ...request });
    if (request.everywhere && !request.project) body.project = undefined;
    checkCapture(settings, body.project, true);
    return printable(
      await this.#post<types.Learned>("/v1/lessons", { source: settings.entity, ...body }),
    );
  }

  /** Lists lessons, by default those in force. */
  async lessons(filters: types.LessonOptions = {}): Promise<types.Lesson[]> {
    const found = await this.#get<{ lessons: types.Lesson[] }>(
      "/v1/lessons",
      this.#reading(filters),
    );
    return found.lessons.map(printable);
  }

  /** Confirms a lesson, or undoes that. */
  async confirm(turnId: string, { undo = false } = {}): Promise<types.Lesson> {
    return printable(
      await this.#post<types.Lesson>("/v1/lessons/confirm", { turn_id: turnId, undo }),
    );
  }

  /** Forgets a lesson, or undoes that. */
  async forget(turnId: string, { undo = false } = {}): Promise<types.Forgotten> {
    return printable(
      await this.#post<types.Forgotten>("/v1/lessons/forget", { turn_id: turnId, undo }),
    );
  }

  /** Hides entries, and what is built on them. `undo` brings them back. */
  retract(which: Selection, options: types.TakeBackOptions = {}): Promise<types.TakenBack> {
    return this.#takeBack("/v1/retract", which, options);
  }

  /** Erases entries for good, or a `text` wherever it is stored. */
  redact(which: Selection, options: types.TakeBackOptions = {}): Promise<types.TakenBack> {
    return this.#takeBack("/v1/redact", which, options);
  }

  /** Closes its connections, and stops trying to send the queue, which stays on disk. */
  async close(): Promise<void> {
    await this.#shared.writer.close();
    this.#shared.transport.close();
  }

  async #record(
    messages: readonly object[],
    own: types.EntryFields,
    isStep: boolean,
  ): Promise<Delivery[]> {
    const { turn_id, ...fields } = {
      source: this.#entity(own.source),
      ...this.scope,
      ...given(own),
    } as types.EntryFields;
    const whose = [fields.source, fields.project, fields.user_id, fields.session_id, turn_id];
    const lines = ask("conversation", {
      masking: this.#shared.settings.masking,
      source: fields.source,
      messages,
      seed: isStep ? newId() : encode(whose),
      last_step: isStep,
    });
    const entries = lines.map((line): types.NewEntry => {
      const entry: types.NewEntry = JSON.parse(line);
      const context = { ...fields.context, ...entry.context };
      const provenance = { ...fields.provenance, ...entry.provenance };
      return { ...entry, ...fields, context, provenance };
    });
    return this.appendAll(entries);
  }

  async #takeBack(
    path: string,
    which: Selection,
    options: types.TakeBackOptions,
  ): Promise<types.TakenBack> {
    const isIds = typeof which === "string" || Array.isArray(which);
    const request = { ...(isIds ? { turn_ids: [which].flat() } : which), ...options };
    // What is still queued would arrive afterwards.
    await this.flush();
    // A filter that is undefined is left for the server to refuse: without it, more would be taken.
    return this.#post(path, withLists({ ...request, ...given(request) }));
  }

  #reading(filters: object): Fields {
    const { project, user_id } = this.scope;
    this.#checkQuery(project);
    return given({ project, user_id, ...given(filters) });
  }

  #checkQuery(project: unknown): void {
    if (project) checkCapture(this.#shared.settings, project, true);
  }

  #get<T>(route: string, query: Fields): Promise<T> {
    return this.#shared.transport.call(pathOf(route, query));
  }

  #post<T>(path: string, body: Fields, timeout?: number): Promise<T> {
    const words = WORDS.filter((key) => key in body).map((key) => [key, this.#outgoing(body[key])]);
    return this.#shared.transport.call(
      path,
      encode({ ...body, ...Object.fromEntries(words) }),
      timeout,
    );
  }

  /** Words as they may leave this machine: masked by the rules that the server cannot know. */
  #outgoing(text: unknown): unknown {
    const { masking } = this.#shared.settings;
    if (Array.isArray(text)) return text.map((it) => this.#outgoing(it));
    return typeof text === "string" && mayHide(masking, text)
      ? ask("words", { masking, text })
      : text;
  }

  #entity(named?: string | null): string {
    const entity = named ?? this.#shared.settings.entity;
    if (entity) return entity;
    throw new InvalidSetting('say who is calling, with new Loom({ entity: "…" }) or LOOM_ENTITY');
  }

  #ownPath(action: string): string {
    return `/v1/entities/${encodeURIComponent(this.#entity())}/${action}`;
  }
}

/** An entry's id, several of them, or filters. */
type Selection = string | string[] | types.TakeBackOptions;

function given(fields: object): Fields {
  const set: Fields = Object.fromEntries(
    Object.entries(fields).filter(([, value]) => value !== undefined && value !== null),
  );
  // An entry keeps any field that it does not know, so nothing else would catch this one.
  if ("userId" in set) throw new InvalidSetting("userId is no field; write user_id");
  const users = set.user_id;
  if (users !== undefined) set.user_id = Array.isArray(users) ? users.map(userOf) : userOf(users);
  return set;
}

function userOf(id: unknown): string {
  if (`${id}`.trim()) return `${id}`;
  // It would count as none, and so reach everybody.
  throw new InvalidSetting("user_id: is empty; give the user's id, or leave it out for no user");
}

function withLists(request: Fields): Fields {
  const lists = LISTS.filter((key) => key in request).map((key) => [key, [request[key]].flat()]);
  return { ...request, ...Object.fromEntries(lists) };
}

function pathOf(route: string, query: Fields): string {
  // By way of JSON, for its spelling of times.
  const pairs = Object.entries(JSON.parse(encode(query))).flatMap(([key, value]) =>
    [value].flat().map((it) => [key, `${it}`]),
  );
  return `${route}?${new URLSearchParams(pairs)}`;
}
