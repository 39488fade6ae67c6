// The one way in which the page changes the loom. A dialog first asks the loom what the change would
// touch and who would be told, and makes it only once that is shown. No address opens or answers one.

import { Problem } from "../api.js";
import { button, h, submitting, typing } from "../dom.js";
import { useLoad } from "../load.js";
import { once, sentence } from "../parts/page.js";
import { noteCorrection } from "../status.js";
import { Store, useStore } from "../store.js";
import { useLayoutEffect, useRef, useState } from "../vendor/hooks.js";

/** @type {Store<Child>} */
export const dialog = new Store(/** @type {Child} */ (null));
/** What came of the last correction. */
const outcome = new Store(/** @type {Child} */ (null));

/**
 * @param {string} label
 * @param {() => Child} make
 */
export const opener = (label, make) => button(label, () => dialog.set(make()), "small");

/**
 * @param {string} label
 * @param {[string, (value: string) => void]} state
 * @param {Record<string, unknown>} attributes With `rows`, it has several lines.
 */
export const field = (label, [value, set], attributes = {}) =>
  h(
    "label",
    {},
    label,
    h(attributes.rows ? "textarea" : "input", { value, onInput: typing(set), ...attributes }),
  );

/**
 * @param {string} label
 * @param {[string, (value: string) => void]} state
 * @param {[string, string][]} choices Each one's value and words.
 */
export function choice(label, [value, set], choices) {
  const options = choices.map(([key, text]) => h("option", { value: key }, text));
  return h("label", {}, label, h("select", { value, onChange: typing(set) }, options));
}

/** @param {string[]} names */
export const together = (names) => new Intl.ListFormat("en").format(names);

/**
 * @typedef {object} Effects
 * @property {Child} touches
 * @property {Child} told
 * @property {boolean} [isIdle] Whether it would change nothing.
 */

/**
 * @param {object} props
 * @param {string} props.title
 * @param {string} props.verb On the button that makes the change.
 * @param {unknown} [props.request] What the effects depend on. Once it changes, they must be seen again.
 * @param {boolean} [props.isBlank] Whether there is something to fill in first.
 * @param {boolean} [props.isErasure] Whether it cannot be undone, and so is asked twice.
 * @param {() => Promise<Effects>} props.preview
 * @param {() => Promise<Child>} props.act Gives the words that say what was done.
 * @param {Child} [props.children] Its fields.
 */
export function Correction({ title, verb, request, isBlank, isErasure, preview, act, children }) {
  const element = useRef(/** @type {HTMLDialogElement | null} */ (null));
  const typed = JSON.stringify(request ?? "");
  const [previewed, setPreviewed] = useState(isBlank ? null : typed);
  const [stage, setStage] = useState(/** @type {"asking" | "again" | "acting"} */ ("asking"));
  const [fault, setFault] = useState("");
  const isPreviewed = previewed === typed;
  const effects = useLoad(null, async () => (isPreviewed ? preview() : null), {
    asked: isPreviewed && typed,
    isLive: false,
  });
  const isShown = isPreviewed && effects.isCurrent;
  const isReady = isShown && effects.data && !effects.data.isIdle && stage !== "acting";
  const isLastWord = stage === "again" && isShown;

  useLayoutEffect(() => {
    const opened = document.activeElement;
    element.current?.showModal();
    return () => queueMicrotask(() => opened instanceof HTMLElement && opened.focus());
  }, []);
  // So that a second press of a key, or a double click, erases nothing.
  useLayoutEffect(() => {
    if (isLastWord) element.current?.querySelector("button")?.focus();
  }, [isLastWord]);

  const change = async () => {
    setStage("acting");
    try {
      outcome.set(await act());
      dialog.set(null);
    } catch (error) {
      const problem = Problem.of(error);
      setFault(sentence(problem.message) + (problem.status ? "" : " It may yet make the change."));
      setStage("asking");
    }
    noteCorrection();
  };
  const onSubmit = submitting(() => {
    setFault("");
    if (!isPreviewed) {
      setPreviewed(typed);
      setStage("asking");
    } else if (isReady) {
      if (isErasure) setStage("again");
      else change();
    }
  });
  const shown = once(isShown ? effects : {}, (it) => [
    it && [h("h3", {}, "What it touches"), it.touches],
    it && [h("h3", {}, "Who is told"), h("p", {}, it.told)],
  ]);
  const cancel = button("Cancel", () => dialog.set(null));
  const next = {
    class: isErasure ? "danger" : "primary",
    "aria-disabled": isPreviewed && !isReady,
  };
  const buttons = isLastWord
    ? [
        h("p", "fault", "This cannot be undone."),
        h("div", "actions last", cancel, button(`${verb} for good`, change, "danger")),
      ]
    : h("div", "actions", cancel, h("button", next, isPreviewed ? verb : "Continue"));
  return h(
    "dialog",
    { ref: element, "aria-labelledby": "dialog-title", onClose: () => dialog.set(null) },
    h(
      "form",
      { onSubmit },
      h("h2", { id: "dialog-title" }, title),
      children,
      h("div", { class: "effects", "aria-live": "polite" }, isPreviewed && shown),
      fault && h("p", { class: "fault", role: "alert" }, fault),
      buttons,
    ),
  );
}

/** Says what the last correction did, until the view is left. */
export function Outcome() {
  const words = useStore(outcome);
  useLayoutEffect(() => () => outcome.set(null), []);
  const note =
    words &&
    h(
      "div",
      "card",
      words,
      button("Dismiss", () => outcome.set(null), "small"),
    );
  return h("div", { id: "outcome", "aria-live": "polite" }, note);
}
