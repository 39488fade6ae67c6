// End users' ids. An entry with none reaches everybody, so whatever may be a slip is refused.

import { InvalidSetting } from "./errors.js";
import type { Fields } from "./json.js";

/** One user's id. */
export function userOf(given: unknown): string {
  const isId = typeof given === "string" || typeof given === "bigint" || Number.isFinite(given);
  if (isId && !["", "*", "-"].includes(`${given}`.trim())) return `${given}`;
  throw new InvalidSetting(`user_id: "${String(given)}" names no user; give a text or a number`);
}

/** The fields that are set, held to the user that the client is `bound` to. */
export function withUser(fields: object, bound: string | undefined, isFilter: boolean): Fields {
  const given = onlySet(fields);
  const misspelt = Object.keys(given).find(
    (key) => key !== "user_id" && /^user(_?id)?$/i.test(key),
  );
  if (misspelt) throw new InvalidSetting(`${misspelt} is no field; write user_id`);
  const named = given.user_id ?? bound;
  if (named === undefined) return given;
  const isList = isFilter && Array.isArray(named);
  const users = (isList ? named : [named]).map((it: unknown) =>
    isFilter && (it === "*" || it === "-") ? it : userOf(it),
  );
  if (bound && !(users.length && users.every((it) => it === bound || it === "-"))) {
    throw new InvalidSetting("user_id: this client is for another user");
  }
  return { ...given, user_id: isList ? users : users[0] };
}

export function onlySet(fields: object): Fields {
  return Object.fromEntries(
    Object.entries(fields).filter(([, it]) => it !== undefined && it !== null),
  );
}
