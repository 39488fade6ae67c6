// Keeps out what the user ignores, has paused or does not share. A change holds at once.

import { homedir } from "node:os";
import { join } from "node:path";
import { Withheld } from "./errors.js";
import { type Config, endpointOf, read, type Settings, serversOf } from "./settings.js";
import { ask } from "./wasm.js";

interface Pause {
  until: string | null;
  project: string | null;
}

interface Connection {
  url: string;
  share: string[];
}

/** Throws `Withheld`. A pause is no concern of what was written before it. */
export function checkCapture({ home, endpoint }: Settings, project: unknown, isNew: boolean): void {
  const pauses = (isNew && read<Pause[]>(join(home, "paused.json"))) || [];
  const paused = pauses.filter((it) => !it.until).map((it) => it.project ?? "*");
  if (paused.includes("*") || covers(paused, project, true)) {
    throw new Withheld(
      "capture is paused, so nothing is sent or stored; `loom pause --off` resumes it",
    );
  }
  if (!project) return;
  const ignored = read<Config>(join(home, "loom.toml"))?.ignore_projects ?? [];
  const given = process.env.LOOM_IGNORE_PROJECTS?.split(",").filter(Boolean) ?? [];
  if (covers([...ignored, ...given], project, true)) {
    throw new Withheld("this project is ignored, so nothing of it is sent or stored");
  }
  const connections = Object.values(
    read<Record<string, Connection>>(join(home, "sharing.json")) ?? {},
  ).filter(({ url }) => serversOf(endpointOf(url)).some((it) => serversOf(endpoint).includes(it)));
  const shared = connections.flatMap((it) => it.share);
  if (connections.length && !shared.includes("*") && !covers(shared, project, false)) {
    throw new Withheld(
      "this project is not shared with that loom, so nothing of it is sent or stored; " +
        "`loom connect RUNTIME --share PATTERN` sets what is",
    );
  }
}

function covers(listed: string[], project: unknown, atAnyHost: boolean): boolean {
  if (!(listed.length && project)) return false;
  const patterns = listed.map((it) => it.replace(/^~(?=\/|$)/, homedir));
  return ask("covers", { patterns, project: `${project}`, at_any_host: atAnyHost });
}
