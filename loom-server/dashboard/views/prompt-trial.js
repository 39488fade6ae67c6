// Shows what an agent would be told at a prompt. The prompt is kept out of the address.

import { entityPath, post } from "../api.js";
import { h, submitting } from "../dom.js";
import { useLoad } from "../load.js";
import { once, section } from "../parts/page.js";
import { getSessions } from "../parts/sessions.js";
import { Fold } from "../parts/text.js";
import { wouldTell } from "../parts/ticks.js";
import { identity, speaksFor } from "../status.js";
import { useKept } from "../visit.js";

/** @typedef {{project: string, agent: string, prompt: string, time: number}} Trial */

/** @param {{trial: Trial, show: "recall" | "briefing"}} props */
function Answer({ trial, show }) {
  const { project, agent } = trial;
  const prompt = show === "recall" ? trial.prompt : null;
  /** @returns {Promise<LensReply>} */
  const load = () =>
    post(`${entityPath(agent)}/lens`, { project, prompt, show, peek: true, explain: true });
  const loaded = useLoad(`trial ${show}`, load, { asked: trial, isLive: false });
  return once(loaded.isCurrent ? loaded : {}, (reply) => [
    prompt &&
      h(
        "p",
        {},
        `At this prompt, ${agent} would be told ${reply.text ? "this:" : "nothing more."}`,
      ),
    wouldTell(reply),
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
    h(
      "div",
      { class: "answers", "aria-live": "polite" },
      trial?.prompt && h(Answer, { trial, show: "recall" }),
      trial &&
        h(Fold, {
          name: `briefing ${Boolean(trial.prompt)}`,
          summary: "What it is told as any session here starts",
          contents: () => h(Answer, { trial, show: "briefing" }),
          isOpen: !trial.prompt,
        }),
    ),
  );
}
