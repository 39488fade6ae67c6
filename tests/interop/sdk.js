// Lists and calls every tool with the TypeScript SDK, and prints the name of each that answered well.
import assert from "node:assert/strict";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import calls from "./calls.json" with { type: "json" };

const { env } = process;
const client = new Client({ name: "loom-tests", version: "0" });
await client.connect(
  process.argv[2] === "http"
    ? new StreamableHTTPClientTransport(new URL("/mcp", env.LOOM_URL))
    : new StdioClientTransport({ command: env.LOOM_BIN, args: ["mcp"], env, cwd: env.LOOM_HOME }),
);

const { tools } = await client.listTools();
assert.deepEqual(tools.map(({ name }) => name).sort(), calls.map(({ tool }) => tool).sort());
for (const call of calls) {
  const result = await client.callTool({ name: call.tool, arguments: call.arguments });
  assert.ok(
    !result.isError && result.content[0].text.includes(call.expect),
    JSON.stringify(result),
  );
  console.log(call.tool);
}
await client.close();
