// A model of the Vercel AI SDK with a memory. Usage: with_ai.ts PROMPT [--stream]
import { openai } from "@ai-sdk/openai";
import { generateText, jsonSchema, stepCountIs, streamText, tool } from "ai";
import { Loom } from "loom-fabric";
import { withMemory } from "loom-fabric/ai";

const shell = tool({
  inputSchema: jsonSchema<{ command: string }>({
    type: "object",
    properties: { command: { type: "string" } },
  }),
  execute: ({ command }) => `no answer to ${command}`,
});

const loom = new Loom({ entity: "support", project: "shop" });
const customer = loom.scoped({ user_id: "u-1042", session_id: "chat-1" });
const request = {
  model: withMemory(openai.chat("gpt-4.1"), customer),
  system: "Be brief.",
  prompt: process.argv[2] ?? "Hello",
  tools: { shell },
  stopWhen: stepCountIs(3),
};
const result = process.argv[3] === "--stream" ? streamText(request) : await generateText(request);
console.log(await result.text);
