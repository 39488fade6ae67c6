// Joins pi to Loom. `loom connect pi` writes this file, and `--remove` takes it away.
import { hook } from "../connect/bridge.js";

/**
 * The parts of pi's API that are used here.
 * @typedef {{id: string, type: string, message?: {role: string}}} Entry
 * @typedef {{prompt?: string, compactionEntry?: {summary: string}}} Event
 * @typedef {object} Context
 * @property {string} cwd
 * @property {{getSessionId(): string, getEntries(): Entry[]}} sessionManager
 * @property {{notify(text: string, level: "warning"): void}} ui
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
  function tell(name, { cwd, sessionManager }, more = {}) {
    const entries = sessionManager.getEntries();
    const records = entries.slice(sent).filter((it) => it.message && it.message.role !== "system");
    sent = entries.length;
    const session_id = sessionManager.getSessionId();
    return hook({ hook_event_name: name, session_id, cwd, records, ...more });
  }

  pi.on("session_start", (_, { sessionManager }) => {
    sent = sessionManager.getEntries().length;
    isFirst = true;
  });
  pi.on("before_agent_start", async ({ prompt }, context) => {
    const answer = await tell("before_agent_start", context, { prompt, is_first: isFirst });
    isFirst = false;
    if (answer.warning) context.ui.notify(answer.warning, "warning");
    if (!answer.context) return undefined;
    return { message: { customType: "loom", content: answer.context, display: false } };
  });
  // Nothing waits for these two but the next hook.
  pi.on("turn_end", (_, context) => void tell("turn_end", context));
  pi.on("session_compact", ({ compactionEntry }, context) => {
    void tell("session_compact", context, { summary: compactionEntry?.summary });
  });
  pi.on("session_shutdown", async (_, context) => void (await tell("session_shutdown", context)));
}
