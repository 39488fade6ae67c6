// Resolves a call for help.

import { post } from "../api.js";
import { h } from "../dom.js";
import { mayWriteAs } from "../status.js";
import { useState } from "../vendor/hooks.js";
import { Correction, field, opener } from "./dialog.js";

/** @param {{entity: string, alert: Alert}} props */
function Resolve({ entity, alert }) {
  const words = useState("");
  const preview = async () => ({
    touches: h(
      "p",
      {},
      `It ends this one alert, by adding an entry of type resolved as ${entity}.`,
    ),
    told: `Any channel that was sent the alert is told that it has cleared. ${entity} is no longer reminded of it.`,
  });
  const act = async () => {
    const content = words[0].trim();
    await post("v1/entries", { source: entity, type: "resolved", refs: [alert.turn_id], content });
    return "The alert is resolved.";
  };
  return h(
    Correction,
    { title: `Resolve the call of ${entity}`, verb: "Resolve", preview, act },
    field("What was done", words, { required: true, pattern: ".*\\S.*" }),
  );
}

/**
 * @param {string} entity
 * @param {Alert} alert
 */
export function resolveButton(entity, alert) {
  const isCall = ["distress", "undelivered"].includes(alert.kind) && alert.turn_id;
  return isCall && mayWriteAs(entity) && opener("Resolve…", () => h(Resolve, { entity, alert }));
}
