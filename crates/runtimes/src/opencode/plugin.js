// Joins OpenCode to Loom. `loom connect opencode` writes this file, and `--remove` takes it away.
// Version 1 calls `server` and version 2 calls `setup`. Both hand the hook messages in the shape
// of their own exports.
import { hook, mayRecall } from "../connect/bridge.js";

/**
 * The parts of OpenCode's APIs that are used here.
 * @typedef {object} Info
 * @property {string} id
 * @property {string} sessionID
 * @property {string} role
 * @property {unknown} [summary]
 * @property {{completed?: number}} [time]
 * @typedef {object} Part
 * @property {string} id
 * @property {string} type
 * @property {string} sessionID
 * @property {string} messageID
 * @property {string} [text]
 * @property {boolean} [synthetic]
 * @property {{end?: number}} [time]
 * @property {{status: string, time?: {compacted?: number}}} [state]
 * @typedef {{sessionID: string, info: Info & {parentID?: string}, part: Part}} Properties
 * @typedef {{type: string, properties: Properties}} Event1
 * @typedef {{id: string, type: string, time: {created: number, completed?: number}}} Step
 * @typedef {{sessionID: string, text: string, model: object}} Data
 * @typedef {{type: string, created: number, data: Data, location?: {directory: string}}} Event2
 * @typedef {{id?: string, content: {type: string, text?: string}[]}} Message
 * @typedef {{text: string, files?: unknown[], agents?: unknown[]}} Prompt
 * @typedef {{sessionID: string, messageID: string, prompt: Prompt}} Prompted
 * @typedef {{exit?: number | null}} Metadata
 * @typedef {object} Called
 * @property {string} sessionID
 * @property {string} messageID
 * @property {string} id
 * @property {string} tool
 * @property {string} status
 * @property {unknown} input
 * @property {{content?: object[] | string, metadata?: Metadata}} [result]
 * @typedef {{prompt: Prompted, context: {messages: Message[]}, "execute.after": Called}} Hooks
 * @typedef {<K extends keyof Hooks>(name: K, run: (it: Hooks[K]) => unknown) => unknown} Register
 * @typedef {object} Session
 * @property {Register} hook
 * @property {(it: {sessionID: string}) => Promise<{parentID?: string}>} get
 * @property {(it: {sessionID: string}) => Promise<Step[]>} context
 * @typedef {object} Context
 * @property {{directory: string}} location
 * @property {Session} session
 * @property {{hook: Register}} tool
 * @property {{subscribe(): AsyncIterable<Event2>}} event
 * @property {{get(key: string): Promise<unknown>, set(key: string, it: unknown): Promise<unknown>}} storage
 */

/** The sessions that have been prompted in one folder. */
class Sessions {
  /** @type {Map<string, boolean>} Whether each is a subagent's. */
  known = new Map();

  /** @param {string} cwd */
  constructor(cwd) {
    this.cwd = cwd;
  }

  /**
   * @param {string} name
   * @param {string} session_id
   * @param {object} more
   */
  tell(name, session_id, more = {}) {
    const is_subagent = this.known.get(session_id) ?? false;
    return hook({ hook_event_name: name, session_id, cwd: this.cwd, is_subagent, ...more });
  }

  /**
   * What a call that has just ended recalls, if anything.
   * @param {string} session_id
   * @param {string} tool
   * @param {{input: unknown, content: unknown, metadata?: Metadata}} call
   */
  async recall(session_id, tool, call) {
    if (!mayRecall(session_id, call.input, Boolean(call.metadata?.exit))) return undefined;
    const part = { type: "tool", id: "call", name: tool, state: { status: "completed", ...call } };
    const message = { id: "result", type: "assistant", time: {}, content: [part] };
    return (await this.tell("tool_result", session_id, { messages: [message] })).context;
  }

  async end() {
    await Promise.all([...this.known.keys()].map((id) => this.tell("exit", id)));
  }
}

/** @param {{directory: string}} input */
async function server({ directory }) {
  const sessions = new Sessions(directory);
  /** @type {Map<string, Info>} The newest assistant message of each session. */
  const speaking = new Map();
  /** @type {Map<string, string | undefined>} */
  const summaries = new Map();
  /** @type {Map<string, Part[]>} The texts of each session's message, which wait for its tokens. */
  const texts = new Map();

  /** @param {Info} info */
  function completed(info) {
    const parts = texts.get(info.sessionID) ?? [];
    texts.delete(info.sessionID);
    void sessions.tell("message", info.sessionID, { messages: [{ info, parts }] });
  }

  /** @param {Part} part */
  function ended(part) {
    const info = speaking.get(part.sessionID);
    // A fork announces its parent's messages again, before it is prompted.
    if (info?.id !== part.messageID || !sessions.known.has(part.sessionID)) return;
    const isText = part.type === "text" && part.time?.end !== undefined;
    if (isText && info.summary === true) summaries.set(part.sessionID, part.text);
    else if (isText && !info.time?.completed) {
      texts.set(part.sessionID, [...(texts.get(part.sessionID) ?? []), part]);
    } else if (isText || ["completed", "error"].includes(part.state?.status ?? "")) {
      void sessions.tell("message", part.sessionID, { messages: [{ info, parts: [part] }] });
    }
  }

  return {
    /**
     * @param {unknown} _
     * @param {{message: Info, parts: Part[]}} output
     */
    async "chat.message"(_, { message: info, parts }) {
      const { id: messageID, sessionID } = info;
      const is_first = !sessions.known.has(sessionID);
      if (is_first) sessions.known.set(sessionID, false);
      const typed = parts.filter((part) => part.type === "text" && !part.synthetic);
      const prompt = typed.map((part) => part.text).join("\n");
      const messages = [{ info, parts: typed }];
      const is_headless = ["run", "github"].some((word) => process.argv.includes(word));
      const more = { prompt, is_first, is_headless, messages };
      const { context } = await sessions.tell("prompt", sessionID, more);
      if (!context) return;
      const id = `prt_${messageID.slice(4)}loom`;
      parts.unshift({
        id,
        sessionID,
        messageID,
        type: "text",
        text: `${context}\n`,
        synthetic: true,
      });
    },
    /**
     * @param {{tool: string, sessionID: string, args: unknown}} call
     * @param {{output?: string, metadata?: Metadata}} result
     */
    async "tool.execute.after"({ tool, sessionID, args: input }, result) {
      if (typeof result?.output !== "string") return;
      const { output: content, metadata } = result;
      const context = await sessions.recall(sessionID, tool, { input, content, metadata });
      if (context) result.output += `\n${context}`;
    },
    /** @param {{event: Event1}} input */
    async event({ event: { type, properties } }) {
      const { info, part, sessionID } = properties ?? {};
      if (type === "session.created" && info.parentID) sessions.known.set(info.id, true);
      if (type === "message.updated" && info.role === "assistant") {
        speaking.set(info.sessionID, info);
        if (info.time?.completed && sessions.known.has(info.sessionID)) completed(info);
      }
      if (type === "message.part.updated") ended(part);
      if (type === "session.compacted") {
        void sessions.tell("compacted", sessionID, { summary: summaries.get(sessionID) });
      }
    },
    dispose() {
      for (const info of speaking.values()) if (texts.has(info.sessionID)) completed(info);
      return sessions.end();
    },
  };
}

/** @param {Context} context */
async function setup({ location, session, tool, event, storage }) {
  const sessions = new Sessions(location.directory);
  /** @type {Map<string, Record<string, string>>} By session, what Loom said at each prompt. */
  const recalled = new Map();
  /** @type {Map<string, object>} */
  const models = new Map();
  /** @type {Map<string, number>} When each was first prompted. A fork has its parent's steps before that. */
  const began = new Map();
  /** @type {Set<string>} The steps that the hook has been told of. */
  const told = new Set();

  /**
   * Tells of the steps that have ended, as OpenCode has stored them. Events would do, but the last
   * can come after the plugin is closed.
   * @param {string} sessionID
   */
  async function tellSteps(sessionID) {
    const all = await session.context({ sessionID }).catch(() => []);
    const since = began.get(sessionID) ?? Date.now();
    const ended = all.filter((it) => it.type === "assistant" && (it.time.completed ?? 0) >= since);
    const messages = ended.filter(({ id }) => !told.has(id) && told.add(id));
    if (messages.length) await sessions.tell("message", sessionID, { messages });
  }

  /**
   * OpenCode's messages do not keep it, and a later process must show the model the same.
   * @param {string} sessionID
   * @param {Record<string, string>} said
   */
  async function keep(sessionID, said) {
    recalled.set(sessionID, said);
    await storage.set(`recalled/${sessionID}`, said).catch(() => {});
  }

  await session.hook("prompt", async ({ sessionID, messageID: id, prompt }) => {
    const { text, files, agents } = prompt;
    const is_first = !sessions.known.has(sessionID);
    if (is_first) {
      began.set(sessionID, Date.now());
      const found = await session.get({ sessionID }).catch(() => undefined);
      sessions.known.set(sessionID, Boolean(found?.parentID));
      const kept = await storage.get(`recalled/${sessionID}`).catch(() => undefined);
      if (kept) recalled.set(sessionID, /** @type {Record<string, string>} */ (kept));
    }
    const messages = [{ id, type: "user", text }];
    const has_forgotten = is_first && !recalled.has(sessionID);
    // Only `opencode run` and editors send a prompt in this shape.
    const is_headless = Boolean(files && !agents) && process.env.OPENCODE_CLIENT !== "acp";
    const more = { prompt: text, is_first, is_headless, has_forgotten, messages };
    const { context } = await sessions.tell("prompt", sessionID, more);
    if (context) await keep(sessionID, { ...recalled.get(sessionID), [id]: `${context}\n` });
  });
  // Beside its prompt and not in the system prompt, which would spoil the provider's cache.
  await session.hook("context", ({ messages }) => {
    const said = Object.assign({}, ...recalled.values());
    for (const { id, content } of messages) {
      const text = id && said[id];
      if (text && content[0]?.text !== text) content.unshift({ type: "text", text });
    }
  });
  await tool.hook("execute.after", async (called) => {
    const { sessionID, messageID, id, tool: name, status, input, result } = called;
    // Only the stored step tells a refusal from a failure.
    if (status !== "completed") return;
    const state = { status, input, content: result?.content, metadata: result?.metadata };
    const context = await sessions.recall(sessionID, name, state);
    if (context && Array.isArray(result?.content)) {
      result.content = [...result.content, { type: "text", text: context }];
    } else if (context && result) result.content = `${result.content ?? ""}\n${context}`;
    const [time, content] = [{ created: Date.now() }, [{ type: "tool", id, name, state }]];
    const message = {
      id: messageID,
      type: "assistant",
      time,
      model: models.get(sessionID),
      content,
    };
    void sessions.tell("message", sessionID, { messages: [message] });
  });
  (async () => {
    for await (const { type, data } of event.subscribe()) {
      if (!sessions.known.has(data?.sessionID)) continue;
      const { sessionID, text, model } = data;
      if (type === "session.step.started") models.set(sessionID, model);
      if (/^session\.(step\.(ended|failed)|execution\.)/.test(type)) void tellSteps(sessionID);
      if (type === "session.compaction.ended") {
        void sessions.tell("compacted", sessionID, { summary: text });
      }
    }
  })().catch(() => {});
  return async () => {
    await Promise.all([...sessions.known.keys()].map(tellSteps));
    await sessions.end();
  };
}

export default { id: "loom", server, setup };
