// Numbers, times and payloads, as a person reads them.

import { h } from "./dom.js";

/** @type {[string, number][]} */
const UNITS = [
  ["d", 86400],
  ["h", 3600],
  ["min", 60],
  ["s", 1],
];

/** How far the server's clock is ahead of this device's. */
let skew = 0;

/** @param {string} serverTime */
export function setClock(serverTime) {
  skew = Date.parse(serverTime) - Date.now();
}

/** @param {number} value */
export const number = (value) => value.toLocaleString("en");

/**
 * @param {number} value
 * @param {string} one
 * @param {string} many
 */
export const count = (value, one, many = `${one}s`) =>
  `${number(value)} ${value === 1 ? one : many}`;

/**
 * As in 1.2M.
 * @param {number} value
 */
export const brief = (value) =>
  value.toLocaleString("en", { notation: "compact", maximumSignificantDigits: 3 });

/** @param {number[]} values */
export const sum = (values) => values.reduce((total, value) => total + value, 0);

/** @param {number} seconds */
export function duration(seconds) {
  const [name, size] = UNITS.find(([, size]) => seconds >= size) ?? ["s", 1];
  return `${Math.floor(Math.max(0, seconds) / size)}\u00a0${name}`;
}

/**
 * In the largest unit that loses nothing.
 * @param {number} seconds
 */
export function exactly(seconds) {
  const [name, size] = UNITS.find(([, size]) => seconds % size === 0) ?? ["s", 1];
  return `${seconds / size}\u00a0${name}`;
}

/**
 * An estimate has a `~`, and what has no price is never zero.
 * @param {Cost} cost
 */
export function dollars({ reported_usd, estimated_usd, unpriced_tokens }) {
  if (reported_usd === null && estimated_usd === null) return unpriced_tokens > 0 && "unknown";
  const known = (reported_usd ?? 0) + (estimated_usd ?? 0);
  const figure = known > 0 && known < 0.005 ? "<$0.01" : `$${known.toFixed(2)}`;
  return `${estimated_usd === null ? "" : "~"}${figure}${unpriced_tokens > 0 ? " + unknown" : ""}`;
}

/** @param {number} value */
export const bytes = (value) => `${(value / 2 ** 30).toFixed(1)}\u00a0GiB`;

/** @param {string | null} time */
export function ago(time) {
  if (!time) return "never";
  const seconds = (Date.now() + skew - Date.parse(time)) / 1000;
  const text = seconds < 60 ? "just now" : `${duration(seconds)} ago`;
  return h("time", { datetime: time, title: time }, text);
}

/**
 * In the device's own zone, with the date unless that is today's.
 * @param {string} time
 */
export function when(time) {
  const [date, today] = [new Date(time), new Date()];
  const isToday = date.toDateString() === today.toDateString();
  const text = date.toLocaleString(undefined, {
    year: date.getFullYear() === today.getFullYear() ? undefined : "numeric",
    month: isToday ? undefined : "short",
    day: isToday ? undefined : "numeric",
    hour: "2-digit",
    minute: "2-digit",
    second: isToday ? "2-digit" : undefined,
    hourCycle: "h23",
  });
  return h("time", { datetime: time, title: time }, text);
}

/** @param {string | Date} time */
export const day = (time) => new Date(time).toLocaleDateString(undefined, { dateStyle: "medium" });

/**
 * A string as it is, and other JSON indented.
 * @param {unknown} value
 */
export const readable = (value) =>
  typeof value === "string" ? value : JSON.stringify(value, null, 2);

/**
 * @param {unknown} value
 * @returns {value is Record<string, unknown>}
 */
export const isObject = (value) =>
  typeof value === "object" && value !== null && Object.getPrototypeOf(value) === Object.prototype;

/**
 * @param {string} text
 * @param {number} length
 */
export const shorten = (text, length) =>
  text.length > length ? `${text.slice(0, length)}…` : text;

/** @param {string} name As in `anchor_stale`. */
export const words = (name) => name.replaceAll("_", " ");
