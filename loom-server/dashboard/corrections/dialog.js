// The one way in which the page changes the loom. A dialog first asks the loom what the change would
// touch and who would be told, and makes it only once that is shown, and still true. No address opens or
// answers one.

import { Problem } from "../api.js";
import { button, h, submitting, typing } from "../dom.js";
import { useLoad } from "../load.js";
import { once, sentence } from "../parts/page.js";
import { focusHeading } from "../place.js";
import { noteCorrection } from "../status.js";
import { Store, useStore } from "../store.js";
import { useEffect, useLayoutEffect, useRef, useState } from "../vendor/hooks.js";

const WAITING = {
  checking: "Waiting for the loom…",
  acting: "The loom has been asked to do it. Closing this does not stop it.",
};

/** @type {Store<Child>} */
export const dialog = new Store(/** @type {Child} */ (null));
/** What came of the last correction, and the address at which that is said. */
const outcome = new Store(/** @type {{words: Child, address: string} | null} */ (null));

let openings = 0;

/** @param {Child} words */
const report = (words) => outcome.set({ words, address: location.hash });

export function forgetCorrections() {
  dialog.set(null);
  outcome.set(null);
}

/**
 * A browser reports a dialog closed some time after closing it, so the last one may still be mounted. The
 * key makes each opening a new dialog.
 * @param {string} label
 * @param {() => Child} make
 */
export const opener = (label, make) =>
  button(label, () => dialog.set(h(make, { key: ++openings })), "small");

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
 * @property {unknown} [plan] What those two say, as data. If it changes, they must be seen again.
 * @property {boolean} [isIdle] Whether it would change nothing.
 */

/** @typedef {"asking" | "again" | "checking" | "acting"} Stage */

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
  const [stage, setStage] = useState(/** @type {Stage} */ ("asking"));
  const [fault, setFault] = useState("");
  const [changes, setChanges] = useState(0);
  const isPreviewed = previewed === typed;
  const effects = useLoad(null, async () => (isPreviewed ? preview() : null), {
    asked: isPreviewed && [typed, changes],
    isLive: false,
  });
  const isShown = isPreviewed && effects.isCurrent;
  const isBusy = stage === "checking" || stage === "acting";
  const isReady = isShown && effects.data && !effects.data.isIdle && !isBusy;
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

  // The dialog may be closed at any step, and another be opened.
  const change = async () => {
    let isSent = false;
    try {
      setStage("checking");
      const { plan } = await preview();
      if (!element.current) return;
      if (JSON.stringify(plan) !== JSON.stringify(effects.data?.plan)) {
        setFault("The loom has changed meanwhile, so nothing was done. Read this again.");
        setChanges(changes + 1);
        setStage(stage);
        return;
      }
      isSent = true;
      setStage("acting");
      report(await act());
      if (element.current) dialog.set(null);
    } catch (error) {
      const { message, status } = Problem.of(error);
      const words = sentence(message) + (isSent && !status ? " It may yet make the change." : "");
      if (element.current) setFault(words);
      else if (isSent) report(words);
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
  const cancel = button(stage === "acting" ? "Close" : "Cancel", () => dialog.set(null));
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
  const onClose = () => element.current && dialog.set(null);
  return h(
    "dialog",
    { ref: element, "aria-labelledby": "dialog-title", onClose },
    h(
      "form",
      { onSubmit },
      h("h2", { id: "dialog-title" }, title),
      children,
      h("div", { class: "effects", "aria-live": "polite" }, isPreviewed && shown),
      fault && h("p", { class: "fault", role: "alert" }, fault),
      isBusy && h("p", { role: "status" }, WAITING[stage]),
      buttons,
    ),
  );
}

/** Says what the last correction did, until the view is left. */
export function Outcome() {
  const last = useStore(outcome);
  const card = useRef(/** @type {HTMLElement | null} */ (null));
  useLayoutEffect(() => {
    if (outcome.value?.address !== location.hash) outcome.set(null);
  }, []);
  // What opened the dialog has often gone with the change.
  useEffect(() => {
    if (!dialog.value) card.current?.focus();
  }, [last]);
  const dismiss = () => {
    outcome.set(null);
    focusHeading();
  };
  const attributes = { class: "card", ref: card, tabIndex: -1 };
  const note = last && h("div", attributes, last.words, button("Dismiss", dismiss, "small"));
  return h("div", { id: "outcome", "aria-live": "polite" }, note);
}
