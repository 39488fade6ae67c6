// Prompts and approvals for a session that was started to take them. Each is signed with a secret, which is
// kept only in this page's memory and is never sent.

import { Problem, post } from "../api.js";
import { button, h, submitting, typing } from "../dom.js";
import { isObject } from "../format.js";
import { mayWriteAs } from "../status.js";
import { useEffect, useState } from "../vendor/hooks.js";

/** @typedef {{entry: Entry, status: Record<string, unknown>}} Status */
/** @typedef {{open?: Status, request?: Status, heard?: unknown}} Standing */

/**
 * @param {string} secret
 * @param {string[]} parts
 */
async function sign(secret, parts) {
  const [bytes, method] = [new TextEncoder(), { name: "HMAC", hash: "SHA-256" }];
  const key = await crypto.subtle.importKey("raw", bytes.encode(secret), method, false, ["sign"]);
  return [...new Uint8Array(await crypto.subtle.sign("HMAC", key, bytes.encode(parts.join("\n"))))];
}

/**
 * Whether the session takes input, the approval that it waits for, and the last input that it took.
 * @param {Entry[]} entries
 * @returns {Standing}
 */
function standing(entries) {
  /** @type {Standing} */
  let now = {};
  for (const entry of entries) {
    const status = entry.event_type === "remote.status" && entry.context?.remote;
    if (!isObject(status)) {
      if (["tool_call", "interrupt"].includes(entry.event_type)) now.request = undefined;
    } else if (status.state === "open") now = { open: { entry, status } };
    else if (status.state === "closed") now = {};
    else if (status.state === "heard") now.heard = status.input;
    else now.request = status.state === "asks" ? { entry, status } : undefined;
  }
  return now;
}

/** @param {Standing & {open: Status}} props */
function Controls({ open, request, heard }) {
  const { source, project, session_id = "" } = open.entry;
  const [[secret, setSecret], [draft, setDraft]] = [useState(""), useState("")];
  const [[said, say], [sent, setSent]] = [useState(""), useState({ turn_id: "", prompt: "" })];
  // A prompt stays in its field until the session has it.
  useEffect(() => {
    if (heard !== sent.turn_id) return;
    setDraft((typed) => (typed.trim() === sent.prompt ? "" : typed));
    say("The session has it.");
  }, [heard, sent]);
  /** @param {FormData} form */
  const unlock = async (form) => {
    const typed = String(form.get("secret")).trim();
    const isRight = typed && String(await sign(typed, [session_id])) === String(open.status.check);
    setSecret(isRight ? typed : "");
    say(isRight ? "" : "That is not this session's secret.");
  };
  /**
   * @param {string} kind
   * @param {string} subject What the signature stands for.
   */
  const send = async (kind, subject) => {
    const turn_id = crypto.randomUUID();
    const signature = await sign(secret, [session_id, turn_id, kind, subject]);
    const remote = { kind, signature, text: kind === "prompt" ? subject : undefined };
    const entry = {
      turn_id,
      source,
      project,
      session_id,
      type: "remote.input",
      runtime: "dashboard",
    };
    try {
      /** @type {{masked: number}} */
      const { masked } = await post("v1/entries", {
        ...entry,
        content: `From the dashboard: ${kind}`,
        context: { remote },
      });
      if (masked)
        return say("That holds a credential, so it was masked and the session ignores it.");
      say("Sent, and not yet confirmed. If that stays so, the agent has ended or is cut off.");
      setSent({ turn_id, prompt: remote.text ?? "" });
    } catch (error) {
      say(Problem.of(error).message);
    }
  };
  const shown = request && String(request.status.shown);
  /** @param {string} kind */
  const answer = (kind) => () => send(kind, `${request?.entry.turn_id}\n${shown}`);
  const secretField = h("input", {
    name: "secret",
    type: "password",
    autocomplete: "off",
    required: true,
  });
  const promptField = h("textarea", {
    rows: 3,
    required: true,
    value: draft,
    onInput: typing(setDraft),
  });
  return [
    request && [
      h("p", {}, h("b", {}, `It needs your approval, as ${String(request.status.action)}:`)),
      h("pre", {}, shown),
      secret &&
        h(
          "div",
          "actions",
          button("Refuse", answer("refuse")),
          button("Approve", answer("approve")),
        ),
    ],
    secret
      ? h(
          "form",
          {
            key: "prompt",
            onSubmit: submitting(() => draft.trim() && send("prompt", draft.trim())),
          },
          h("label", {}, "Prompt", promptField),
          h("div", "actions", h("button", {}, "Send")),
        )
      : h(
          "form",
          { key: "secret", onSubmit: submitting(unlock) },
          h("label", {}, "The secret that the agent was started with", secretField),
          h("div", "actions", h("button", {}, "Unlock")),
        ),
    h("p", { role: "status" }, said),
  ];
}

/** @param {{entries: Entry[]}} props */
export function Remote({ entries }) {
  const { open, request, heard } = standing(entries);
  if (!open || !mayWriteAs(open.entry.source)) return null;
  return h(
    "section",
    "card remote",
    h("h2", {}, "Steer this session"),
    isSecureContext
      ? h(Controls, { key: open.entry.turn_id, open, request, heard })
      : h("p", {}, "A browser can sign input only over HTTPS, or at localhost."),
  );
}
