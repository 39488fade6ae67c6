// What an entity's lens would show, and what it has shown.

import { entityPath, post } from "../api.js";
import { h, link } from "../dom.js";
import { when } from "../format.js";
import { useLoad } from "../load.js";
import { Filtered } from "../parts/filters.js";
import { list, useList } from "../parts/lists.js";
import { nothing, once, section } from "../parts/page.js";
import { Copyable, Fold, projectLink } from "../parts/text.js";
import { getTicks, gistOf, told, wouldTell } from "../parts/ticks.js";
import { to, useKept } from "../visit.js";

/** @typedef {{name: string, project?: string, focus?: string, session_id?: string}} Asked */

/** @param {Asked} props */
function WouldShow({ name, project, focus, session_id }) {
  /** @returns {Promise<LensReply>} */
  const load = () =>
    post(`${entityPath(name)}/lens`, { project, focus, session_id, peek: true, explain: true });
  return once(useLoad("peek", load), (reply) =>
    reply.text ? wouldTell(reply) : nothing("That session has been shown all there is."),
  );
}

/** @param {Asked} props */
function HasShown({ name, project, session_id }) {
  const { loaded, more } = useList(
    "ticks",
    (page) => getTicks(name, { project, session_id, ...page }),
    (tick) => String(tick.tick),
    { rows: 10 },
  );
  return [
    once(loaded, ({ items }) =>
      items.length ? h(Ticks, { name, ticks: items }) : nothing("No tick is on record."),
    ),
    more,
  ];
}

/** @param {{name: string, ticks: PastTick[]}} props */
function Ticks({ name, ticks }) {
  const [opened] = useKept("tick opened", ticks[0].tick);
  const rows = ticks.map((tick) => {
    const { session_id, project } = tick;
    const summary = h(
      "span",
      "meta",
      h("b", {}, `Tick ${tick.tick}`),
      h("span", {}, gistOf(tick)),
      h("span", "end", when(tick.ts_utc)),
    );
    const contents = () => [
      h(
        "div",
        "facts",
        project && projectLink(project),
        session_id && h(Copyable, { text: session_id }),
        session_id && link(to("session", session_id, { source: name }), "Read the session"),
        tick.subagent && h("span", {}, `for the subagent ${tick.subagent}`),
      ),
      told(tick.text, tick.shown),
    ];
    const key = `tick ${tick.tick}`;
    const fold = h(Fold, { name: key, summary, contents, isOpen: tick.tick === opened });
    return h("li", { key, "data-key": key, class: "tick" }, fold);
  });
  return list(rows);
}

/** @param {{visit: Visit, name: string}} props */
export function LensTab({ visit, name }) {
  /** @param {Record<string, string[]>} filters */
  const show = ({ project, focus, session_id }) => {
    const asked = { name, project: project?.[0], focus: focus?.[0], session_id: session_id?.[0] };
    const aside = h("span", "quiet", "Looking changes nothing.");
    return [
      section("What it would show", aside, h(WouldShow, asked)),
      section("What it has shown", null, h(HasShown, asked)),
    ];
  };
  return h(Filtered, {
    visit,
    fields: ["project", "focus", "session_id"],
    takesSeveral: false,
    show,
  });
}
