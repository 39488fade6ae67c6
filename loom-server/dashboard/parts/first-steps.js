// What an empty loom shows.

import { h } from "../dom.js";
import { identity } from "../status.js";
import { token } from "../token.js";
import { Copyable, prose } from "./text.js";

export const NOTHING_YET = "Nothing has been written yet";

export function firstSteps() {
  const url = new URL("v1/entries", location.href.split("#")[0]).href;
  const header = token() ? ' -H "Authorization: Bearer $LOOM_TOKEN"' : "";
  // A token that has a name writes under it.
  const source = identity.value?.name ? "" : '"source":"cairn",';
  const command = `curl ${url}${header} \\\n  -d '{${source}"content":"rotated the edge certificate"}'`;
  return [
    h("p", {}, "Write the first entry, and this page will show it."),
    h(Copyable, { text: command, isBlock: true }),
    header && h("p", "quiet", "First set LOOM_TOKEN to a token that may write."),
    h("p", {}, "Or connect the agent runtimes on a machine, and import their history."),
    h(Copyable, { text: "loom setup", isBlock: true }),
    h(
      "p",
      {},
      prose(
        "`loom entity add cairn` gives an agent called cairn an anchor, a lens and disciplines.",
      ),
    ),
  ];
}
