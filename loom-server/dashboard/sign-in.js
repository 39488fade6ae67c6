// Asks for a token.

import { call, keepToken, token } from "./api.js";
import { h } from "./dom.js";
import { prose } from "./parts.js";

/**
 * @param {() => void} done
 * @returns {View}
 */
export function signInView(done) {
  const fault = h(
    "p",
    { class: "fault", role: "alert" },
    token() && "Your token is no longer valid.",
  );
  keepToken(null);
  const secret = h("input", {
    type: "password",
    name: "token",
    required: true,
    autofocus: true,
    autocomplete: "current-password",
  });
  const lasting = h("input", { type: "checkbox" });
  const form = h(
    "form",
    "card sign-in",
    h("h1", {}, "Sign in"),
    h("label", {}, "Token", secret),
    h("label", "check", lasting, "Stay signed in on this device"),
    fault,
    h("button", "primary", "Sign in"),
    h(
      "p",
      "quiet",
      prose(
        "To make a token that sees the whole fleet, run `loom token add NAME --operator` on the server's machine.",
      ),
    ),
  );
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    const given = secret.value.trim();
    try {
      if (!/^[!-~]+$/.test(given)) throw new Error("That is not a token.");
      await call("v1/whoami", {}, given);
      keepToken(given, lasting.checked);
      done();
    } catch (error) {
      fault.textContent = error instanceof Error ? error.message : String(error);
      secret.select();
    }
  });
  return { title: "Sign in", content: form };
}
