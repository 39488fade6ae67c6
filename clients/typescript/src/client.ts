// One method for each thing that a program asks of a loom.

import { checkCapture } from "./capture.js";
import { InvalidSetting, Refused } from "./errors.js";
import { Transport } from "./http.js";
import { encode, type Fields, printable } from "./json.js";
import type { Flushed } from "./queue.js";
import { type Given, resolveSettings, type Settings } from "./settings.js";
import { follow } from "./tail.js";
import type * as types from "./types.js";
import { LISTS } from "./types.js";
import { onlySet, userOf, withUser } from "./users.js";
import { ask, mayHide } from "./wasm.js";
import { type Delivery, Writer } from "./writer.js";

const PAGE_ENTRIES = 1000;
/** The fields of a request that hold a user's own words. */
const WORDS = ["q", "focus", "prompt", "error", "command", "task", "quotes", "reason"];

/**
 * The project is the default of writes and reads, and the session that of writes, the lens and heartbeats. A
 * user binds the client: it reads theirs and what has no user, and changes only theirs.
 */
export interface Scope {
  project?: string | undefined;
  user_id?: string | number;
  session_id?: string | undefined;
}

export interface LoomOptions extends Given, Scope {}

/** What a client shares with its scoped copies. */
class Shared {
  readonly settings: Settings;
  readonly transport: Transport;
  readonly writer: Writer;
  hasServedUsers = false;

  constructor(given: Given) {
    this.settings = resolveSettings(given);
    this.transport = new Transport(this.settings.endpoint, this.settings.entity);
    this.writer = new Writer(this.settings, this.transport);
  }
}

/** These two are for an adapter, and no part of the package's interface. */
export const recordStep = Symbol("recordStep");
export const hasLostUser = Symbol("hasLostUser");
const SHARED = Symbol("shared");

/** A connection to one loom, with the offline queue behind it. */
export class Loom {
  readonly scope: Readonly<Scope>;
  readonly #shared: Shared;
  readonly #user: string | undefined;

  /** What is not given is found as the `loom` command finds it. */
  constructor(options: LoomOptions = {}) {
    const known = "entity url token home writeDeadline project user_id session_id".split(" ");
    // A misspelt `user_id` would leave a person's entries open to every reader.
    const unknown = Object.keys(options).find((key) => !known.includes(key));
    if (unknown) throw new InvalidSetting(`${unknown} is no option; use ${known.join(", ")}`);
    const user_id = "user_id" in options ? userOf(options.user_id) : undefined;
    this.scope = onlySet({ project: options.project, user_id, session_id: options.session_id });
    this.#user = user_id;
    this.#shared = (options as { [SHARED]?: Shared })[SHARED] ?? new Shared(options);
    this.#shared.hasServedUsers ||= user_id !== undefined;
  }

  /** A cheap copy for a project, an end user or a session. */
  scoped(scope: Scope): Loom {
    if ("user_id" in scope) userOf(scope.user_id);
    const options = { ...this.scope, ...this.#given(scope), [SHARED]: this.#shared };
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
      entries.map((it) => ({ source: settings.entity, ...this.scope, ...this.#given(it) })),
    );
  }

  /**
   * Stores the prompts, replies and tool calls of a list of chat messages, in the form of OpenAI, Anthropic
   * or the Vercel AI SDK. Recording a session's list again, when it has grown, stores only what is new. If
   * you pass only a part of it, also pass a `turn_id` for that part.
   */
  record(messages: readonly object[], fields: types.EntryFields = {}): Promise<Delivery[]> {
    return this.#record(messages, fields);
  }

  /** Stores a reply, and the prompt or the results that it answers. */
  [recordStep](request: object[], reply: object, fields: types.EntryFields): Promise<Delivery[]> {
    return this.#record([...request, reply], fields, request.length);
  }

  /** Whether it has no user, though another copy of the same client has had one. */
  get [hasLostUser](): boolean {
    return this.#shared.hasServedUsers && !this.#user;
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
      withLists(this.#filter(request)),
    );
    return found.hits.map(printable);
  }

  /** Lists up to `limit` entries, by default 50, the newest first. */
  async entries(filters: types.ListOptions = {}): Promise<types.Entry[]> {
    const [query, entries, limit] = [
      this.#filter(filters),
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
    const entry = await this.#get<types.Entry>("/v1/entry", { turn_id: turnId });
    if (this.#user && `${entry.user_id ?? this.#user}` !== this.#user) {
      throw new Refused(`${turnId} is another user's entry`, 403);
    }
    return printable(entry);
  }

  /** Follows entries as they arrive, after the `seq` in `after` or else from now, until `signal` aborts. */
  tail(
    options: types.TailOptions & { signal?: AbortSignal } = {},
  ): AsyncGenerator<types.Entry, void> {
    const { signal, ...filters } = options;
    const query = this.#filter(filters);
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
    const body = { ...this.scope, ...this.#given(request, true) };
    this.#checkQuery(body.project);
    return printable(await this.#post<types.LensReply>(this.#ownPath("lens"), body, timeout));
  }

  /** Says that the entity is alive, and what it is doing. */
  async heartbeat(beat: types.Heartbeat = {}): Promise<types.HeartbeatReply> {
    return this.#post(this.#ownPath("heartbeat"), {
      session_id: this.scope.session_id,
      ...onlySet(beat),
    });
  }

  /** Adds a lesson, by default a confirmed rule. For a model's idea, pass `found_by: "agent"`. */
  async learn(text: string, request: types.LearnOptions = {}): Promise<types.Learned> {
    const { settings } = this.#shared;
    const body = this.#reading({ text: this.#outgoing(text), ...request });
    await this.#checkOwn(request.replaces ?? []);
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
    await this.#checkOwn([turnId]);
    return printable(
      await this.#post<types.Lesson>("/v1/lessons/confirm", { turn_id: turnId, undo }),
    );
  }

  /** Forgets a lesson, or undoes that. */
  async forget(turnId: string, { undo = false } = {}): Promise<types.Forgotten> {
    await this.#checkOwn([turnId]);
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
    replyAt?: number,
  ): Promise<Delivery[]> {
    const { turn_id, ...fields } = {
      source: this.#entity(own.source),
      ...this.scope,
      ...this.#given(own),
    } as types.EntryFields;
    const whose = [fields.source, fields.project, fields.user_id, fields.session_id, turn_id];
    const lines = ask("conversation", {
      masking: this.#shared.settings.masking,
      source: fields.source,
      messages,
      seed: encode(whose),
      reply_at: replyAt,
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
    if (which === undefined)
      throw new InvalidSetting("say what to take back, by ids or by filters");
    const isIds = typeof which === "string" || Array.isArray(which);
    const own = { ...(isIds ? { turn_ids: [which].flat() } : which), ...options };
    if (isIds) await this.#checkOwn([which].flat());
    // A filter that is undefined is left for the server to refuse: without it, more would be taken.
    const request = isIds
      ? own
      : { ...own, ...this.#given(own, true), ...onlySet({ user_id: this.#user }) };
    // What is still queued would arrive afterwards.
    await this.flush();
    return this.#post(path, withLists(request));
  }

  #given(fields: object, isFilter = false): Fields {
    return withUser(fields, this.#user, isFilter);
  }

  async #checkOwn(turnIds: string[]): Promise<void> {
    for (const turnId of this.#user ? turnIds : []) {
      if (((await this.get(turnId)).user_id ?? undefined) === undefined) {
        throw new Refused(`${turnId} is not this user's, so it cannot be changed here`, 403);
      }
    }
  }

  #reading(fields: object): Fields {
    this.#checkQuery(this.scope.project);
    return { ...onlySet({ project: this.scope.project }), ...this.#given(fields, true) };
  }

  #filter(filters: object): Fields {
    return this.#reading({ user_id: this.#user && [this.#user, "-"], ...onlySet(filters) });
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
