// Where the loom is, and who is calling, found as the `loom` command finds them.

import { createHash } from "node:crypto";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { homedir } from "node:os";
import { isAbsolute, join, resolve } from "node:path";
import { parse, TomlError } from "smol-toml";
import { InvalidSetting } from "./errors.js";

const DEFAULT_ADDRESS = "127.0.0.1:7466";
const WRITE_DEADLINE = "0.75s";
const MILLISECONDS: Record<string, number> = { s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000 };
const NAME_BYTES = 128;
const FILE_NAME_BYTES = 200;

/** What a client may be given. Each outranks the environment, and that outranks every file. */
export interface Given {
  /** Who is calling. */
  entity?: string | undefined;
  /** The server's address, or several with commas between. */
  url?: string | undefined;
  token?: string | undefined;
  /** Loom's home folder. */
  home?: string | undefined;
  /** How many milliseconds a write tries the server before it is queued. */
  writeDeadline?: number | undefined;
}

/** The keys of `loom.toml` that a client reads. */
export interface Config {
  url?: string;
  token?: string;
  entity?: string;
  listen?: string;
  queue_dir?: string;
  ca_cert?: string;
  write_deadline?: string;
  mask?: boolean;
  secret_patterns?: string[];
  secret_files?: string[];
  ignore_projects?: string[];
}

export type Masking = Required<Pick<Config, "mask" | "secret_patterns" | "secret_files">>;

/** The addresses of a loom's servers, and the token to show them. */
export interface Endpoint {
  urls: string[];
  token: string | undefined;
  caCert: string | undefined;
}

export interface Settings {
  home: string;
  entity: string | undefined;
  endpoint: Endpoint;
  queues: string;
  writeDeadline: number;
  masking: Masking;
}

export function resolveSettings(given: Given): Settings {
  const home = resolve(given.home || env("HOME") || join(dataFolder(), "loom"));
  const config = read<Config>(join(home, "loom.toml")) ?? {};
  const callers = [given.entity, env("ENTITY") ?? config.entity].flatMap((it) =>
    it === undefined ? [] : [nameOf(it)],
  );
  const noMask = env("NO_MASK");
  return {
    home,
    entity: callers[0],
    endpoint: findEndpoint(home, config, callers, given),
    queues: resolve(env("QUEUE_DIR") ?? resolve(home, config.queue_dir ?? "queue")),
    writeDeadline:
      given.writeDeadline ??
      milliseconds(env("WRITE_DEADLINE") ?? config.write_deadline ?? WRITE_DEADLINE),
    masking: {
      mask: noMask ? !/^(1|true|yes|on)$/i.test(noMask) : (config.mask ?? true),
      secret_patterns: config.secret_patterns ?? [],
      secret_files: config.secret_files ?? [],
    },
  };
}

export function nameOf(entity: string): string {
  const name = entity.trim().toLowerCase();
  if (!name || Buffer.byteLength(name) > NAME_BYTES || /\p{Cc}/u.test(name)) {
    throw new InvalidSetting(`entity: give 1 to ${NAME_BYTES} bytes, with no control character`);
  }
  return name;
}

export function fileNameOf(name: string): string {
  const escaped = name.replace(/[/\\%]/g, encodeURIComponent).replace(/^\./, "%2E");
  const isLong = Buffer.byteLength(escaped) > FILE_NAME_BYTES;
  return isLong ? createHash("sha256").update(name).digest("hex") : escaped;
}

/** A TOML or JSON file of Loom's home, if there is one. */
export function read<T>(path: string): T | undefined {
  if (!existsSync(path)) return undefined;
  try {
    const text = new TextDecoder("utf-8", { fatal: true }).decode(readFileSync(path));
    return path.endsWith(".toml") ? (parse(text) as T) : JSON.parse(text);
  } catch (error) {
    // The parsers' own messages quote the file, which may hold a token.
    if (error instanceof TomlError)
      throw new InvalidSetting(`${path}: line ${error.line}: not TOML`);
    const problem = error instanceof SyntaxError ? "not JSON" : (error as Error).message;
    throw new InvalidSetting(`${path}: ${problem}`);
  }
}

export function endpointOf(url: string, token?: string, caCert?: string): Endpoint {
  if (token && !/^[!-~]*$/.test(token.trim())) {
    throw new InvalidSetting("the token has a space or another character that no token has");
  }
  const urls = url.trim().replace(/,+$/, "").split(",").map(tidy);
  return { urls, token: token?.trim() || undefined, caCert };
}

/** Each of its servers, spelt so that `localhost` and `127.0.0.1` are one. */
export function serversOf({ urls }: Endpoint): string[] {
  return urls.map((url) => {
    const { hostname, port, protocol } = new URL(url);
    return /^(localhost|127(\.\d+){3}|\[::1\])$/.test(hostname) ? port || protocol : url;
  });
}

function findEndpoint(home: string, config: Config, callers: string[], given: Given): Endpoint {
  const [own, logins] = [ownServer(home), join(home, "logins")];
  let saved = callers
    .map((it) => readEndpoint(join(logins, `${fileNameOf(it)}.json`)))
    .find(Boolean);
  if (!(callers.length || own || config.url || config.token)) saved = onlyLogin(logins);
  const listen = config.listen?.replace(/^(0\.0\.0\.0|\[::\]):/, "127.0.0.1:");
  saved ??= endpointOf(config.url ?? own?.urls.join() ?? listen ?? DEFAULT_ADDRESS, config.token);
  const url = given.url || env("URL") || saved.urls.join();
  const named = filled(endpointOf(url, given.token || env("TOKEN"), env("CA_CERT")), saved);
  named.caCert ??= config.ca_cert && resolve(home, config.ca_cert);
  return filled(named, own);
}

/** A saved token goes only to the address that it was saved with. */
function filled(endpoint: Endpoint, saved: Endpoint | undefined): Endpoint {
  if (!saved || !serversOf(endpoint).every((it) => serversOf(saved).includes(it))) return endpoint;
  const { urls, token = saved.token, caCert = saved.caCert } = endpoint;
  return { urls, token, caCert };
}

function readEndpoint(path: string): Endpoint | undefined {
  const saved = read<Pick<Config, "url" | "token" | "ca_cert">>(path);
  if (saved === undefined) return undefined;
  if (!saved?.url) throw new InvalidSetting(`${path}: it has no url`);
  return endpointOf(saved.url, saved.token, saved.ca_cert);
}

function onlyLogin(folder: string): Endpoint | undefined {
  const names = existsSync(folder) ? readdirSync(folder).filter((it) => it.endsWith(".json")) : [];
  const logins = names.map((name) => readEndpoint(join(folder, name)));
  return new Set(logins.map((it) => JSON.stringify(it))).size === 1 ? logins[0] : undefined;
}

/** The server that last ran in this home, for those who may read its key. */
function ownServer(home: string): Endpoint | undefined {
  try {
    return readEndpoint(join(home, "operator.json"));
  } catch {
    return undefined;
  }
}

function env(name: string): string | undefined {
  const value = process.env[`LOOM_${name}`];
  return value?.trim() ? value : undefined;
}

function dataFolder(): string {
  if (process.platform === "darwin") return join(homedir(), "Library/Application Support");
  const given = process.env.XDG_DATA_HOME ?? "";
  return isAbsolute(given) ? given : join(homedir(), ".local/share");
}

function milliseconds(duration: string): number {
  if (!/^( *\d+(\.\d+)? *[smhd])+ *$/.test(duration)) {
    throw new InvalidSetting(`write_deadline: "${duration}" is not a duration such as 0.5s`);
  }
  const parts = [...duration.matchAll(/([\d.]+) *(\w)/g)];
  return parts.reduce(
    (sum, [, size, unit = ""]) => sum + Number(size) * (MILLISECONDS[unit] ?? 0),
    0,
  );
}

function tidy(given: string): string {
  if (given.includes("@")) {
    throw new InvalidSetting("a loom's address takes no password; give a token in LOOM_TOKEN");
  }
  const whole = given.includes("://") ? given.trim() : `http://${given.trim()}`;
  const url = URL.canParse(whole) ? new URL(whole) : undefined;
  if (url && /^https?:$/.test(url.protocol) && !url.search) return url.href.replace(/\/+$/, "");
  const example = `http://${DEFAULT_ADDRESS}`;
  throw new InvalidSetting(`"${given}" is not a loom's address; write it as in ${example}`);
}
