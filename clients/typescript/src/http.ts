// Requests to the first of a loom's servers that will take them, each within one deadline. `fetch` cannot be
// given a certificate to trust, so this uses Node's own modules.

import * as http from "node:http";
import * as https from "node:https";
import { text } from "node:stream/consumers";
import { type LoomError, Refused, Unreachable } from "./errors.js";
import { decode, type Fields } from "./json.js";
import type { Endpoint } from "./settings.js";
import { TrustingAgent } from "./tls.js";

export const READ_TIMEOUT = 30_000;
/** Less than the server's own limit, so that no request meets a connection as it closes. */
const IDLE_TIMEOUT = 10_000;
const BUSY = [429, 502, 503, 504];

export interface Reply {
  status: number;
  /** Missing if it is no JSON object. */
  body: Fields | undefined;
}

export class Transport {
  /** The one that last answered is first. */
  #urls: string[];
  readonly #address: string;
  readonly #plain: http.Agent;
  readonly #secure: https.Agent;
  readonly #headers: Record<string, string>;

  constructor({ urls, token, caCert }: Endpoint, entity: string | undefined) {
    this.#urls = urls;
    this.#address = urls.join();
    const pool = { keepAlive: true, timeout: IDLE_TIMEOUT };
    this.#plain = new http.Agent(pool);
    this.#secure = caCert ? new TrustingAgent(pool, caCert) : new https.Agent(pool);
    this.#headers = {
      "content-type": "application/json",
      "user-agent": "loom-fabric-typescript",
      ...(entity && { "loom-entity": encodeURIComponent(entity) }),
      ...(token && { authorization: `Bearer ${token}` }),
    };
  }

  /** The JSON of a success. */
  async call<T>(path: string, body?: string, timeout = READ_TIMEOUT): Promise<T> {
    const reply = await this.exchange(path, body, timeout);
    if (reply.status !== 200 || !reply.body) throw this.problem(reply);
    return reply.body as T;
  }

  /** Each server but the last gets half of the time that is left. */
  async exchange(path: string, body: string | undefined, timeout: number): Promise<Reply> {
    const [urls, end] = [this.#urls, performance.now() + timeout];
    let reply: Reply | undefined;
    let cause = "";
    for (const [nth, url] of urls.entries()) {
      const share = (end - performance.now()) / (nth + 1 === urls.length ? 1 : 2);
      const signal = AbortSignal.timeout(Math.max(0, Math.ceil(share)));
      try {
        reply = await replyOf(await this.#send(url + path, body, signal));
      } catch (error) {
        cause = signal.aborted ? "no reply in time" : causeOf(error);
        continue;
      }
      if (!BUSY.includes(reply.status)) {
        this.#urls = [...urls.slice(nth), ...urls.slice(0, nth)];
        break;
      }
    }
    if (reply) return reply;
    throw this.#unreachable(cause);
  }

  /** A success whose body is still to be read. */
  async stream(path: string, signal: AbortSignal): Promise<http.IncomingMessage> {
    try {
      const response = await this.#send(this.#urls[0] + path, undefined, signal);
      if (response.statusCode !== 200) throw this.problem(await replyOf(response));
      return response;
    } catch (error) {
      this.#urls = [...this.#urls.slice(1), ...this.#urls.slice(0, 1)];
      throw error;
    }
  }

  problem({ status, body }: Reply): LoomError {
    if (typeof body?.detail === "string" && body.status) return new Refused(body.detail, status);
    return this.#unreachable(`something else answered, with the status ${status}`);
  }

  close(): void {
    this.#plain.destroy();
    this.#secure.destroy();
  }

  #send(url: string, body: string | undefined, signal: AbortSignal): Promise<http.IncomingMessage> {
    const isSecure = url.startsWith("https:");
    const [agent, method] = [isSecure ? this.#secure : this.#plain, body ? "POST" : "GET"];
    const options = { agent, method, headers: this.#headers, signal };
    return new Promise((resolve, reject) => {
      const request = (isSecure ? https : http).request(url, options, resolve);
      // A request that has no socket yet would report its end only once it gets one.
      signal.addEventListener("abort", () => reject(signal.reason), { once: true });
      let isAnswered = false;
      request.once("response", () => {
        isAnswered = true;
      });
      request.on("error", (error: NodeJS.ErrnoException) => {
        // The server may have closed it while it was idle, as at a restart.
        const wasClosed = request.reusedSocket && !isAnswered && error.code === "ECONNRESET";
        if (wasClosed) resolve(this.#send(url, body, signal));
        else reject(error);
      });
      request.end(body);
    });
  }

  #unreachable(cause: string): Unreachable {
    return new Unreachable(`no loom answers at ${this.#address} (${cause})`);
  }
}

function causeOf(error: unknown): string {
  const { code, message } = error as NodeJS.ErrnoException;
  if (code === "ECONNREFUSED") return "connection refused";
  if (!message.includes("certificate")) return message || `${code}`;
  return "its certificate is not trusted; name that, or its authority's, in LOOM_CA_CERT";
}

async function replyOf(response: http.IncomingMessage): Promise<Reply> {
  return { status: response.statusCode ?? 0, body: decode(await text(response)) };
}
