/**
 * Memory for a model of the Vercel AI SDK.
 * @module
 */

import { type LanguageModelMiddleware, wrapLanguageModel } from "ai";
import { hasLostUser, type Loom, recordStep } from "./client.js";
import { LoomError, Withheld } from "./errors.js";
import { newId } from "./queue.js";
import { ask } from "./wasm.js";
import { warn } from "./writer.js";

type Model = Parameters<typeof wrapLanguageModel>[0]["model"];
type Prompt = Parameters<
  NonNullable<LanguageModelMiddleware["transformParams"]>
>[0]["params"]["prompt"];

const LENS_TIMEOUT = 2000;
const FOCUS_CHARACTERS = 1000;
const TURNS_KEPT = 256;

/**
 * A model that is given its lens, and whose prompts, tool calls and replies are recorded. No fault of Loom's
 * stops it. For an end user or a conversation, pass `loom.scoped({ user_id, session_id })`.
 */
export function withMemory(model: Model, loom: Loom): ReturnType<typeof wrapLanguageModel> {
  const lenses = new Map<string, string>();

  // Instructions are no part of the history, so each turn needs the whole briefing. The turn's later
  // requests get the same text, which keeps the provider's cache of the prompt.
  async function lensFor(messages: Prompt): Promise<string> {
    const { prompt, start, is_new } = ask("turn", { messages: withoutFiles(messages) });
    const key = `${start} ${prompt}`;
    const known = is_new ? undefined : lenses.get(key);
    const focus = prompt?.slice(0, FOCUS_CHARACTERS);
    const request = { prompt, focus, without_tools: true, timeout: LENS_TIMEOUT };
    const text = known ?? (await loom.lens({ ...request, show: "briefing" })).text;
    lenses.set(key, text);
    for (const oldest of [...lenses.keys()].slice(0, -TURNS_KEPT)) lenses.delete(oldest);
    return text;
  }

  async function record(prompt: Prompt, content: { type: string }[]): Promise<void> {
    if (loom[hasLostUser]) return;
    const [reply = {}] = withoutFiles([{ role: "assistant", content }]);
    const fields = { runtime: "vercel-ai", turn_id: newId() };
    await loom[recordStep](withoutFiles(prompt), reply, fields).catch(
      reporter("a step was not recorded"),
    );
  }

  const middleware: LanguageModelMiddleware = {
    async transformParams({ params }) {
      if (loom[hasLostUser]) {
        warn("a model has no user_id though others of its client had, so it has no memory");
        return params;
      }
      const lens = await lensFor(params.prompt).catch(
        reporter("the model goes without its memory"),
      );
      if (!lens) return params;
      // Some providers take system messages only at the start.
      const at = params.prompt.findIndex((message) => message.role !== "system");
      return {
        ...params,
        prompt: params.prompt.toSpliced(at, 0, { role: "system", content: lens }),
      };
    },
    async wrapGenerate({ doGenerate, params }) {
      const result = await doGenerate();
      await record(params.prompt, result.content);
      return result;
    },
    async wrapStream({ doStream, params }) {
      const result = await doStream();
      const reply = { type: "text", text: "" };
      let hasFailed = false;
      const recorder: Transformer = {
        transform(part, controller) {
          if (part.type === "text-delta") reply.text += part.delta;
          hasFailed ||= part.type === "error";
          controller.enqueue(part);
        },
        flush: async () => (hasFailed ? undefined : record(params.prompt, [reply])),
      };
      return { ...result, stream: result.stream.pipeThrough(new TransformStream(recorder)) };
    },
  };
  return wrapLanguageModel({ model, middleware });
}

/** A file's bytes are never recorded, and would be slow to write as JSON. */
function withoutFiles(
  messages: { role: string; content: string | { type: string }[] }[],
): object[] {
  return messages.map(({ role, content }) => ({
    role,
    content:
      typeof content === "string" ? content : content.filter((it) => !it.type.endsWith("file")),
  }));
}

function reporter(effect: string): (error: unknown) => undefined {
  return (error) => {
    if (!(error instanceof LoomError)) throw error;
    if (!(error instanceof Withheld)) warn(`${effect}: ${error.message}`);
  };
}
