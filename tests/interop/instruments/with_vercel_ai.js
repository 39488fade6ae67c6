// The argument is the integration's class in @ai-sdk/otel.
import { openai } from "@ai-sdk/openai";
import * as integrations from "@ai-sdk/otel";
import { OTLPTraceExporter } from "@opentelemetry/exporter-trace-otlp-http";
import { detectResources, envDetector } from "@opentelemetry/resources";
import { BatchSpanProcessor, NodeTracerProvider } from "@opentelemetry/sdk-trace-node";
import { generateText, jsonSchema, registerTelemetry, stepCountIs, tool } from "ai";

const provider = new NodeTracerProvider({
  resource: detectResources({ detectors: [envDetector] }),
  spanProcessors: [new BatchSpanProcessor(new OTLPTraceExporter())],
});
provider.register();
registerTelemetry(new integrations[process.argv[2]]());

const shell = tool({
  inputSchema: jsonSchema({ type: "object", properties: { command: { type: "string" } } }),
  execute: ({ command }) => `no answer to ${command}`,
});
await generateText({
  model: openai.chat("m"),
  system: "Be brief.",
  prompt: "run: ping relay",
  tools: { shell },
  stopWhen: stepCountIs(3),
});
await provider.shutdown();
