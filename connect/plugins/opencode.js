// Joins OpenCode to Loom. `loom connect opencode` writes this file, and `--remove` takes it away.
// Version 1 calls `server` and version 2 calls `setup`. Both hand the hook messages in the shape
// of their own exports.
import { hook } from "./bridge.js";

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
 * @typedef {{cost?: number, tokens?: object, error?: object}} Ending
 * @typedef {{sessionID: string, assistantMessageID: string, text: string, model: object}} Step
 * @typedef {Step & Ending} Data
 * @typedef {{type: string, created: number, data: Data, location?: {directory: string}}} Event2
 * @typedef {{id?: string, content: {type: string, text?: string}[]}} Message
 * @typedef {{sessionID: string, messageID: string, prompt: {text: string}}} Prompted
 * @typedef {object} Called
 * @property {string} sessionID
 * @property {string} messageID
 * @property {string} id
 * @property {string} tool
 * @property {string} status
 * @property {unknown} input
 * @property {{content?: unknown, metadata?: unknown}} [result]
 * @property {{message?: string}} [error]
 * @typedef {{prompt: Prompted, context: {messages: Message[]}, "execute.after": Called}} Hooks
 * @typedef {<K extends keyof Hooks>(name: K, run: (it: Hooks[K]) => unknown) => unknown} Register
 * @typedef {object} Context
 * @property {{directory: string}} location
 * @property {{hook: Register, get(it: {sessionID: string}): Promise<{parentID?: string}>}} session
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
      const { context } = await sessions.tell("prompt", sessionID, { prompt, is_first, messages });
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
  /** @type {Map<string, {id: string, content: object[]}>} The texts that wait for their step's tokens. */
  const texts = new Map();
  /** @type {Map<string, object>} */
  const models = new Map();

  /**
   * @param {string} sessionID
   * @param {string} id
   * @param {object[]} content
   * @param {Ending} ending
   */
  function ended(sessionID, id, content, { cost, tokens, error } = {}) {
    const time = { created: Date.now(), completed: Date.now() };
    const model = models.get(sessionID);
    const message = { id, type: "assistant", time, model, content, cost, tokens, error };
    void sessions.tell("message", sessionID, { messages: [message] });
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

  await session.hook("prompt", async ({ sessionID, messageID: id, prompt: { text } }) => {
    const is_first = !sessions.known.has(sessionID);
    if (is_first) {
      const found = await session.get({ sessionID }).catch(() => undefined);
      sessions.known.set(sessionID, Boolean(found?.parentID));
      const kept = await storage.get(`recalled/${sessionID}`).catch(() => undefined);
      if (kept) recalled.set(sessionID, /** @type {Record<string, string>} */ (kept));
    }
    const messages = [{ id, type: "user", text }];
    const has_forgotten = is_first && !recalled.has(sessionID);
    const more = { prompt: text, is_first, has_forgotten, messages };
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
  await tool.hook("execute.after", (called) => {
    const { id, tool: name, status, input, result, error } = called;
    const { content, metadata } = result ?? {};
    const state = { status, input, content, metadata, error: error?.message };
    ended(called.sessionID, called.messageID, [{ type: "tool", id, name, state }]);
  });
  (async () => {
    for await (const { type, data } of event.subscribe()) {
      if (!sessions.known.has(data?.sessionID)) continue;
      const { sessionID, assistantMessageID, text, model } = data;
      if (type === "session.step.started") models.set(sessionID, model);
      const content = texts.get(sessionID)?.content ?? [];
      if (type === "session.text.ended") {
        content.push({ type: "text", text, time: { created: Date.now() } });
        texts.set(sessionID, { id: assistantMessageID, content });
      }
      if (type === "session.step.ended" || type === "session.step.failed") {
        texts.delete(sessionID);
        ended(sessionID, assistantMessageID, content, data);
      }
      if (type === "session.compaction.ended") {
        void sessions.tell("compacted", sessionID, { summary: text });
      }
    }
  })().catch(() => {});
  return () => {
    for (const [sessionID, { id, content }] of texts) ended(sessionID, id, content);
    return sessions.end();
  };
}

export default { id: "loom", server, setup };
