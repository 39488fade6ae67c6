/**
 * A client for Loom, the shared memory of a fleet of AI agents.
 *
 * ```ts
 * const loom = new Loom({ entity: "support" });
 * await loom.append("Refunds over 200 euros need a second approval.");
 * for (const hit of await loom.search("refund approval")) console.log(`${hit}`);
 * ```
 * @module
 */

export { Loom, type LoomOptions, type Scope } from "./client.js";
export * from "./errors.js";
export type { Flushed } from "./queue.js";
export type * from "./types.js";
export type { Delivery } from "./writer.js";
