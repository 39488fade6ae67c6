// Shows what an agent would be told at a prompt. The prompt is kept out of the address.

import { entityPath, post } from "../api.js";
import { h, submitting } from "../dom.js";
import { useLoad } from "../load.js";
import { once, section } from "../parts/page.js";
import { getSessions } from "../parts/sessions.js";
import { Fold } from "../parts/text.js";
import { itemsOf, wouldTell } from "../parts/ticks.js";
import { identity, speaksFor } from "../status.js";
import { useKept } from "../visit.js";

/** @typedef {{project: string, agent: string, prompt: string, time: number}} Trial */

/**
 * @param {Trial} trial
 * @param {{show: "recall" | "briefing", prompt?: string}} moment
 * @returns {Promise<LensReply>}
 */
const peek = ({ project, agent }, moment) =>
  post(`${entityPath(agent)}/lens`, { project, ...moment, peek: true, explain: true });

/**
 * A session is told nothing twice, so what its briefing has is not recalled.
 * @param {string} agent
 * @param {LensReply} recall
 * @param {LensReply} briefing
 */
function recalled(agent, recall, briefing) {
  const briefed = new Set(itemsOf(briefing).map((it) => it.turn_id));
  const items = itemsOf(recall);
  const known = items.filter((it) => briefed.has(it.turn_id)).length;
  const fresh = recall.text ? "this:" : "nothing more.";
  const partly = `this, less the ${known} of these that a new session has from its briefing:`;
  const wholly = "nothing more, since a new session has all of this from its briefing:";
  const what = known === 0 ? fresh : known < items.length ? partly : wholly;
  return [h("p", {}, `At this prompt, ${agent} would be told ${what}`), wouldTell(recall, briefed)];
}

/** @param {{trial: Trial}} props */
function Answers({ trial }) {
  const { agent, prompt } = trial;
  const load = () =>
    Promise.all([
      peek(trial, { show: "briefing" }),
      prompt ? peek(trial, { show: "recall", prompt }) : null,
    ]);
  const loaded = useLoad("trial", load, { asked: trial, isLive: false });
  return once(loaded.isCurrent ? loaded : {}, ([briefing, recall]) => [
    recall && recalled(agent, recall, briefing),
    h(Fold, {
      name: `briefing ${Boolean(prompt)}`,
      summary: "What it is told as any session here starts",
      contents: () => wouldTell(briefing),
      isOpen: !prompt,
    }),
  ]);
}

/** @param {{project: string}} props */
export function PromptTrial({ project }) {
  const [trial, setTrial] = useKept("trial", /** @type {Trial | null} */ (null));
  const load = async () => {
    const { sessions } = await getSessions({ project });
    const names = [...new Set(sessions.map((it) => it.source))].filter(speaksFor);
    return names.length ? names : [identity.value?.name ?? "agent"];
  };
  const agents = useLoad("agents", load, { isLive: false }).data ?? [];
  const onSubmit = submitting((form) => {
    const [agent, prompt] = [form.get("agent"), form.get("prompt")].map((it) => String(it).trim());
    if (agents.length) setTrial({ project, agent, prompt, time: Date.now() });
  });
  /** @param {KeyboardEvent} event */
  const onKeyDown = (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    /** @type {HTMLTextAreaElement} */ (event.target).form?.requestSubmit();
  };
  const text = { name: "prompt", rows: 1, defaultValue: trial?.prompt, onKeyDown };
  const options = agents.map((name) =>
    h("option", { key: name, defaultSelected: name === trial?.agent }, name),
  );
  return section(
    "What would an agent be told?",
    null,
    h(
      "form",
      { class: "filters trial", onSubmit },
      h("label", {}, "A prompt, or an error", h("textarea", text)),
      h("label", {}, "Agent", h("select", { name: "agent" }, options)),
      h("button", "primary", "Try it"),
    ),
    h("div", { class: "answers", "aria-live": "polite" }, trial && h(Answers, { trial })),
  );
}
