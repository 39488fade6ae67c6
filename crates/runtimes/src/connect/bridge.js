import { spawn } from "node:child_process";

const COMMAND = ["loom"];
/** The hook ends itself within a second. This is for a program that is not the hook. */
const TIMEOUT_MS = 5000;

/** @typedef {{context?: string, warning?: string}} Answer */

/** @type {Promise<Answer>} */
let last = Promise.resolve({});

/**
 * Runs `loom hook` once the runs before it are over, so that events keep their order.
 * It never fails: the agent goes on without its memory.
 * @param {object} input
 * @returns {Promise<Answer>}
 */
export function hook(input) {
  last = last.then(() => run(input)).catch(() => ({}));
  return last;
}

/** Each file that a session has asked about. */
const opened = new Set();

/**
 * Whether a call could recall anything, and so is worth waiting for a run of the hook.
 * @param {string} session
 * @param {unknown} input
 * @param {boolean} failed
 */
export function mayRecall(session, input, failed) {
  const { path, filePath } = /** @type {Record<string, unknown>} */ (input ?? {});
  const key = JSON.stringify([session, path ?? filePath]);
  const isFirst = (path ?? filePath) !== undefined && !opened.has(key);
  opened.add(key);
  return failed || isFirst;
}

/**
 * @param {object} input
 * @returns {Promise<Answer>}
 */
async function run(input) {
  const text = JSON.stringify(input);
  const [program, ...words] = COMMAND;
  const child = spawn(program, words, {
    stdio: ["pipe", "pipe", "ignore"],
    timeout: TIMEOUT_MS,
    // A runtime that exits may signal its whole process group, just as its last reply is being stored.
    detached: true,
  });
  let printed = "";
  child.stdout.setEncoding("utf8").on("data", (chunk) => {
    printed += chunk;
  });
  child.stdin.on("error", () => {}).end(text);
  await new Promise((done, fail) => child.on("close", done).on("error", fail));
  return JSON.parse(printed || "{}");
}
