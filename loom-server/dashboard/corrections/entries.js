// Retracts entries, restores them, and erases them.

import { getEntry, ifThere, post } from "../api.js";
import { h } from "../dom.js";
import { count, shorten, words } from "../format.js";
import { identity, mayWriteAs } from "../status.js";
import { useState } from "../vendor/hooks.js";
import { Correction, field, opener, together } from "./dialog.js";

const QUOTED = 3;

/** @typedef {{turn_ids: string[]} | {session_id: string, source: string}} Target */

/** @param {string[]} ids */
const entries = (ids) => count(ids.length, "entry", "entries");

/** @param {string[]} ids */
async function quoted(ids) {
  const found = await Promise.all(ids.slice(0, QUOTED).map((id) => ifThere(getEntry(id))));
  const rows = found.map(
    (it) =>
      it &&
      h(
        "li",
        {},
        `${words(it.event_type)}: `,
        shorten((it.content ?? "(no text)").replace(/\s+/g, " "), 70),
      ),
  );
  const more = ids.length > QUOTED && h("li", {}, `and ${ids.length - QUOTED} more`);
  return ids.length > 0 && h("ul", "quoted", rows, more);
}

/**
 * @param {"retract" | "redact"} route
 * @param {object} request
 * @param {string} lead What becomes of the entries.
 * @returns {Promise<import("./dialog.js").Effects>}
 */
async function effectsOf(route, request, lead) {
  /** @type {TakenBack} */
  const plan = await post(`v1/${route}`, { ...request, dry_run: true });
  const { turn_ids, flagged, shown_to, advice = [] } = plan;
  // Lessons come last, and matter more than threads.
  const built = plan.derived.filter((id) => !flagged.includes(id)).reverse();
  const [asked, derived, others] = await Promise.all([turn_ids, built, flagged].map(quoted));
  const [follow, flag] =
    "undo" in request ? ["come back", "The flag is lifted from"] : ["go", "It flags"];
  return {
    // Threads are left out, since each weaving gives them new ids.
    plan: [turn_ids, flagged, shown_to],
    isIdle: turn_ids.length === 0,
    touches: [
      h(
        "p",
        {},
        asked ? `${lead} ${entries(turn_ids)}:` : "There is nothing that it would change.",
      ),
      asked,
      derived &&
        h("p", {}, `These are built on that, and ${follow} with it. A thread is woven again.`),
      derived,
      others && h("p", {}, `${flag} ${entries(flagged)} of other authors, who get a notice:`),
      others,
      asked && advice.map((line) => h("p", "quiet", line.replaceAll("`", ""))),
    ],
    told: shown_to.length
      ? `${together(shown_to)} had been shown some of it, and will get a notice.`
      : "Nobody has been shown it, so nobody is told.",
  };
}

/** @param {{target: Target}} props */
function Retract({ target }) {
  const reason = useState("");
  const preview = () => effectsOf("retract", target, "It hides");
  const act = async () => {
    /** @type {TakenBack} */
    const { turn_ids } = await post("v1/retract", { ...target, reason: reason[0] });
    return [`Retracted ${entries(turn_ids)}.`, undoButton(target)];
  };
  return h(
    Correction,
    { title: "Retract", verb: "Retract", preview, act },
    h("p", {}, "What is retracted is hidden from every agent. You can undo that."),
    field("Reason, which goes with the notice", reason),
  );
}

/** @param {{target: Target}} props */
function Restore({ target }) {
  const request = { ...target, undo: true };
  const preview = () => effectsOf("retract", request, "It brings back");
  const act = async () => {
    /** @type {TakenBack} */
    const { turn_ids } = await post("v1/retract", request);
    return `Restored ${entries(turn_ids)}.`;
  };
  return h(Correction, { title: "Undo the retraction", verb: "Restore", preview, act });
}

/** @param {{target: Target}} props */
function Redact({ target }) {
  const [reason, text] = [useState(""), useState("")];
  const request = text[0] ? { text: text[0] } : target;
  const preview = () =>
    effectsOf("redact", request, text[0] ? "It masks the text in" : "It erases");
  const act = async () => {
    /** @type {TakenBack} */
    const { turn_ids } = await post("v1/redact", { ...request, reason: reason[0] });
    return `${text[0] ? "Masked the text in" : "Erased"} ${entries(turn_ids)}.`;
  };
  return h(
    Correction,
    { title: "Redact", verb: "Erase", request, isErasure: true, preview, act },
    h("p", {}, "What is redacted is erased from the loom's files."),
    field("Only this text, such as a key, wherever it stands", text, { autocomplete: "off" }),
    field("Reason, which goes with the notice", reason),
  );
}

/** @param {Target} target */
const undoButton = (target) => opener("Undo…", () => h(Restore, { target }));

/**
 * @param {string} source Whose entries they are.
 * @param {Target} target
 * @param {Retracted | null} retraction
 */
export const takeBackButtons = (source, target, retraction = null) =>
  source !== "loom" &&
  mayWriteAs(source) && [
    retraction
      ? (identity.value?.operator || !retraction.by_operator) && undoButton(target)
      : opener("Retract…", () => h(Retract, { target })),
    opener("Redact…", () => h(Redact, { target })),
  ];
