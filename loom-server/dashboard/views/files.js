// A project's most changed files, and why one is as it is.

import { get } from "../api.js";
import { h, link, submitting } from "../dom.js";
import { count, when } from "../format.js";
import { useLoad } from "../load.js";
import { getLessons, lessonRow } from "../parts/lessons.js";
import { entryRow, list, useEntries } from "../parts/lists.js";
import { nothing, once, section } from "../parts/page.js";
import { bar } from "../parts/tables.js";
import { Copyable } from "../parts/text.js";
import { linesOf, taskCard } from "../parts/threads.js";
import { go, to } from "../visit.js";

/**
 * @param {string} project
 * @param {string} path
 */
const whyOf = (project, path) => to("project", project, { tab: "files", path });

/** @param {{project: string, rows: number}} props */
export function ChangedFiles({ project, rows }) {
  /** @returns {Promise<{files: ChangedFile[], tasks: number}>} */
  const load = () => get("v1/files", { project });
  return once(useLoad("files", load), ({ files, tasks }) => {
    if (!files.length) return nothing("No task that is woven has changed a file here.");
    const items = files
      .slice(0, rows)
      .map((file) =>
        h(
          "li",
          { key: file.path, "data-key": file.path, class: "file" },
          link(whyOf(project, file.path), h("code", {}, file.path)),
          h(
            "div",
            "facts",
            bar(file.tasks / files[0].tasks),
            count(file.tasks, "task"),
            h("span", "end", when(file.last_utc)),
          ),
        ),
      );
    return [
      list(items),
      h("p", "quiet", `Of the last ${count(tasks, "task")}. Each opens its reasons.`),
    ];
  });
}

/** @param {string} word */
const forShell = (word) =>
  /^[\w./][\w./@+-]*$/.test(word) ? word : `'./${word.replaceAll("'", "'\\''")}'`;

/** @param {{project: string, path: string}} props */
function Why({ project, path }) {
  const lessons = useLoad("lessons", () => getLessons({ project, file: path })).data ?? [];
  const filters = { project, file: path, event_type: ["thread", "commit"] };
  const { loaded, more } = useEntries("history", filters, { rows: 20 });
  return section(
    `Why ${path} is as it is`,
    link(to("project", project, { tab: "files" }), "All files"),
    lessons.length > 0 && list(lessons.map((lesson) => lessonRow(lesson, lessons))),
    once(loaded, ({ items }) =>
      items.length
        ? list(items.map((entry) => (linesOf(entry) ? taskCard(entry) : entryRow(entry))))
        : nothing("No task and no commit that the loom knows has changed it."),
    ),
    more,
    h(
      "p",
      "quiet",
      "In a checkout, this also follows renames and single lines: ",
      h(Copyable, { text: `loom why ${forShell(path)}` }),
    ),
  );
}

/** @param {{visit: Visit, project: string}} props */
export function FilesTab({ visit, project }) {
  const path = visit.param("path");
  const onSubmit = submitting((form) =>
    go(whyOf(project, String(form.get("path")).trim().replace(/^\.\//, ""))),
  );
  const field = h("input", { name: "path", defaultValue: path, autocapitalize: "none" });
  return [
    h(
      "form",
      { class: "filters trial", onSubmit },
      h("label", {}, "A file, from the top of the repository", field),
      h("button", {}, "Ask why"),
    ),
    path
      ? h(Why, { project, path })
      : section("Most changed files", null, h(ChangedFiles, { project, rows: Infinity })),
  ];
}
