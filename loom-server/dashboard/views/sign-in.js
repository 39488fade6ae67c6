// Asks for a token.

import { call, Problem } from "../api.js";
import { h, submitting } from "../dom.js";
import { Page, sentence } from "../parts/page.js";
import { prose } from "../parts/text.js";
import { keepToken, token } from "../token.js";
import { useLayoutEffect, useRef, useState } from "../vendor/hooks.js";

const HELP =
  "To make a token that sees the whole fleet, run `loom token add me --operator` on the server's machine.";

/** @param {{done: () => void}} props */
export function SignInView({ done }) {
  const [fault, setFault] = useState(token() ? "Your token is no longer valid." : "");
  const field = useRef(/** @type {HTMLInputElement | null} */ (null));
  useLayoutEffect(() => {
    if (token()) keepToken(null);
    field.current?.focus();
  }, []);
  const onSubmit = submitting(async (form) => {
    const secret = String(form.get("token")).trim();
    try {
      if (!/^[!-~]+$/.test(secret)) throw new Problem(401, "That is not a token.");
      await call("v1/whoami", { secret });
      keepToken(secret, form.has("lasting"));
      done();
    } catch (error) {
      setFault(sentence(Problem.of(error).message));
      field.current?.select();
    }
  });
  const secret = {
    type: "password",
    name: "token",
    required: true,
    autocomplete: "current-password",
  };
  const lasting = h("input", { type: "checkbox", name: "lasting" });
  return h(
    "form",
    { class: "card sign-in", onSubmit },
    h(Page, { title: "Sign in" }),
    h("label", {}, "Token", h("input", { ...secret, ref: field })),
    h("label", "check", lasting, "Stay signed in on this device"),
    h("p", { class: "fault", role: "alert" }, fault),
    h("button", "primary", "Sign in"),
    h("p", "quiet", prose(HELP)),
  );
}
