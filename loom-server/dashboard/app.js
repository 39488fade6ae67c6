// The frame of the page, and the view that the address names.

import { dialog, forgetCorrections, Outcome } from "./corrections/dialog.js";
import { button, h, link, submitting } from "./dom.js";
import { Failure, navigation } from "./parts/page.js";
import { begin, focusHeading, placeNow, returnTo } from "./place.js";
import { identifyAnew, identity, outage, watchStatus } from "./status.js";
import { useStore } from "./store.js";
import { onSignOut, signOut, token } from "./token.js";
import { useEffect, useLayoutEffect, useRef } from "./vendor/hooks.js";
import { render } from "./vendor/preact.js";
import { DriftView } from "./views/drift.js";
import { EntityView } from "./views/entity.js";
import { EntryView } from "./views/entry.js";
import { FleetView } from "./views/fleet.js";
import { ProjectView } from "./views/project.js";
import { FrontView, ProjectsView } from "./views/projects.js";
import { SearchView } from "./views/search.js";
import { SessionView } from "./views/session.js";
import { SignInView } from "./views/sign-in.js";
import { TimelineView } from "./views/timeline.js";
import { WeekView } from "./views/week.js";
import { WorkView } from "./views/work.js";
import { current, followHistory, forgetVisits, go, to } from "./visit.js";

/** @type {Map<string, (props: {visit: Visit}) => Child>} A view that needs a name ends in `/`. */
const VIEWS = new Map([
  ["", FrontView],
  ["projects", ProjectsView],
  ["project/", ProjectView],
  ["session/", SessionView],
  ["week", WeekView],
  ["fleet", FleetView],
  ["work", WorkView],
  ["entity/", EntityView],
  ["timeline", TimelineView],
  ["search", SearchView],
  ["entry/", EntryView],
  ["drift", DriftView],
]);
const SECTIONS = ["Projects", "Week", "Fleet", "Work", "Timeline", "Drift"];

/** @type {Place | null} */
let left = null;

/** Nothing stays on the page, even while the loom is slow to answer. */
function startAnew() {
  forgetCorrections();
  forgetVisits();
  identifyAnew();
}

/** What was searched for is the last reader's too. */
function leave() {
  if (current.value.view === "search") history.replaceState(null, "", to(""));
  startAnew();
}

/** @param {{visit: Visit}} props */
function SearchBox({ visit }) {
  const field = useRef(/** @type {HTMLInputElement | null} */ (null));
  const isSearch = visit.view === "search";
  useLayoutEffect(() => {
    if (field.current) field.current.value = isSearch ? visit.param("q") : "";
    field.current?.classList.remove("edited");
  }, [visit]);
  useEffect(() => {
    /** @param {KeyboardEvent} event */
    const press = (event) => {
      const isTyping = document.activeElement?.matches("input, select, textarea, dialog *");
      if (event.key !== "/" || isTyping || event.ctrlKey || event.metaKey) return;
      event.preventDefault();
      field.current?.select();
    };
    addEventListener("keydown", press);
    return () => removeEventListener("keydown", press);
  }, []);
  const onSubmit = submitting((form) =>
    go(to("search", "", { ...(isSearch && visit.params), q: String(form.get("q")).trim() })),
  );
  const input = h("input", {
    ref: field,
    name: "q",
    type: "search",
    placeholder: "Search the loom",
    "aria-label": "Search the loom",
    "aria-keyshortcuts": "/",
    autocomplete: "off",
    onFocus: () => field.current?.classList.add("edited"),
  });
  return h("search", {}, h("form", { id: "find", onSubmit }, input, h("kbd", {}, "/")));
}

/** @param {{visit: Visit}} props */
function Bar({ visit }) {
  const [section, caller] = [useStore(navigation), useStore(identity)];
  const links = SECTIONS.map((name) =>
    h(
      "a",
      { href: to(name.toLowerCase()), "aria-current": name === section ? "page" : null },
      name,
    ),
  );
  const signEveryWindowOut = () => {
    signOut();
    leave();
  };
  return [
    h("nav", { "aria-label": "Views" }, links),
    h(SearchBox, { visit }),
    token() &&
      h(
        "div",
        { id: "account" },
        caller && h("span", {}, caller.name ?? "operator"),
        button("Sign out", signEveryWindowOut),
      ),
  ];
}

/** @param {{visit: Visit}} props */
function View({ visit }) {
  useLayoutEffect(() => {
    if (!visit.place) scrollTo(0, 0);
    // One load may lead to the next, so the count must stay at none until the page is drawn.
    let timer = 0;
    const arrive = () => {
      if (visit.loading.value > 0) return;
      stop();
      if (visit.place) returnTo(visit.place);
      else begin(left);
    };
    const wait = () => {
      clearTimeout(timer);
      timer = setTimeout(arrive);
    };
    const stop = visit.loading.listen(wait);
    wait();
    return () => {
      stop();
      clearTimeout(timer);
      dialog.set(null);
    };
  }, []);
  const view = VIEWS.get(visit.name ? `${visit.view}/` : visit.view);
  if (view) return h(view, { visit });
  return h(Failure, { title: "No such page", text: "The address names no view of the dashboard." });
}

function App() {
  const [visit, caller, problem] = [useStore(current), useStore(identity), useStore(outage)];
  const needsToken = problem?.status === 401;
  const brand = [h("img", { src: "assets/icon.svg", alt: "", width: 24, height: 24 }), "Loom"];
  const stale = caller && "What this page shows may be out of date. ";
  return [
    h(
      "header",
      { id: "bar" },
      h("button", { id: "skip", type: "button", onClick: focusHeading }, "Skip to the content"),
      h("div", { id: "brand" }, link(to(""), brand)),
      !needsToken && h(Bar, { visit }),
    ),
    problem &&
      !needsToken &&
      h("p", { id: "outage", role: "alert" }, `${problem.message} `, stale, "Trying again…"),
    h(
      "main",
      {},
      needsToken ? h(SignInView, { done: startAnew }) : caller && h(View, { key: visit.id, visit }),
      useStore(dialog),
      h(Outcome, { key: `${visit.id} outcome` }),
    ),
  ];
}

followHistory(() => {
  left = placeNow();
  return left;
});
onSignOut(leave);
render(h(App, {}), /** @type {HTMLElement} */ (document.getElementById("app")));
watchStatus();
