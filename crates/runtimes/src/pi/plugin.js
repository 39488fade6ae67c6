// Joins pi to Loom. `loom connect pi` writes this file, and `--remove` takes it away.
import { hook, mayRecall } from "../connect/bridge.js";

/**
 * The parts of pi's API that are used here.
 * @typedef {{id: string, type: string, message?: {role: string}}} Entry
 * @typedef {object} Event
 * @property {string} [prompt]
 * @property {{summary: string}} [compactionEntry]
 * @property {string} [toolName]
 * @property {unknown} [input]
 * @property {object[]} [content]
 * @property {unknown} [structuredContent]
 * @property {boolean} [isError]
 * @property {string} [parentToolCallId]
 * @typedef {object} Context
 * @property {string} cwd
 * @property {boolean} [hasUI]
 * @property {{getSessionId(): string, getEntries(): Entry[]}} sessionManager
 * @property {{notify(text: string, level: "info" | "warning"): void}} ui
 * @typedef {{on(name: string, handler: (event: Event, context: Context) => unknown): void}} Pi
 */

/** @param {Pi} pi */
export default function loom(pi) {
  /** How many of the session's entries have been handed over, or were there before. */
  let sent = 0;
  let isFirst = true;

  /**
   * @param {string} name
   * @param {Context} context
   * @param {object} more
   */
  function tell(name, { cwd, hasUI, sessionManager }, more = {}) {
    const entries = sessionManager.getEntries();
    const records = entries.slice(sent).filter((it) => it.message && it.message.role !== "system");
    sent = entries.length;
    const session_id = sessionManager.getSessionId();
    const is_headless = hasUI === false;
    return hook({ hook_event_name: name, session_id, cwd, is_headless, records, ...more });
  }

  /**
   * @param {string | undefined} words
   * @param {Context} context
   */
  function show(words, { ui }) {
    if (words) ui.notify(words, words.startsWith("Loom recalled") ? "info" : "warning");
  }

  pi.on("session_start", (_, { sessionManager }) => {
    sent = sessionManager.getEntries().length;
    isFirst = true;
  });
  pi.on("before_agent_start", async ({ prompt }, context) => {
    const answer = await tell("before_agent_start", context, { prompt, is_first: isFirst });
    isFirst = false;
    show(answer.warning, context);
    if (!answer.context) return undefined;
    return { message: { customType: "loom", content: answer.context, display: false } };
  });
  pi.on("tool_result", async (event, context) => {
    const { toolName: name, input, content = [], structuredContent, isError = false } = event;
    const { cwd, sessionManager } = context;
    const session_id = sessionManager.getSessionId();
    // The result of a call that a script made goes to that script, and not to the model.
    if (event.parentToolCallId || !mayRecall(session_id, input, isError)) return undefined;
    const about = { call: { name, arguments: input }, content, isError };
    const answer = await hook({ hook_event_name: "tool_result", session_id, cwd, ...about });
    show(answer.warning, context);
    if (!answer.context) return undefined;
    return { content: [...content, { type: "text", text: answer.context }], structuredContent };
  });
  // Nothing waits for these two but the next hook.
  pi.on("turn_end", (_, context) => void tell("turn_end", context));
  pi.on("session_compact", ({ compactionEntry }, context) => {
    void tell("session_compact", context, { summary: compactionEntry?.summary });
  });
  pi.on("session_shutdown", async (_, context) => void (await tell("session_shutdown", context)));
}
