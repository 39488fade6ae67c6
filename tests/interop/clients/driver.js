// Makes the calls that the conformance suite asks for. Usage: driver.js ENTITY
import { createInterface } from "node:readline";
import { Loom, LoomError } from "loom-fabric";

let loom = new Loom({ entity: process.argv[2] });

async function call(method, text, fields) {
  if (method === "scoped") {
    loom = loom.scoped(fields);
    return null;
  }
  const answer = await loom[method](...(text === null ? [fields] : [text, fields]));
  if (method === "tail") for await (const entry of answer) return entry;
  return method === "flush" ? { ...answer, set_aside: answer.setAside } : answer;
}

for await (const line of createInterface(process.stdin)) {
  try {
    console.log(JSON.stringify({ ok: await call(...JSON.parse(line)) }));
  } catch (error) {
    if (!(error instanceof LoomError)) throw error;
    console.log(JSON.stringify({ error: error.name, message: error.message }));
  }
}
