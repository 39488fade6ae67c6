// Trusts a server as the `loom` command does: by an authority, or by its own certificate, byte for byte.

import { X509Certificate } from "node:crypto";
import { readFileSync } from "node:fs";
import { Agent, type AgentOptions, type RequestOptions } from "node:https";
import type { Duplex } from "node:stream";
import type { TLSSocket } from "node:tls";
import { InvalidSetting } from "./errors.js";

const CERTIFICATE = /-----BEGIN CERTIFICATE-----[^-]*-----END CERTIFICATE-----/g;

export class TrustingAgent extends Agent {
  readonly #pinned: Buffer[];

  constructor(options: AgentOptions, caCert: string) {
    const certificates = read(caCert);
    const ca = certificates.map(String);
    // A resumed session shows no certificate.
    super({ ...options, ca, rejectUnauthorized: false, maxCachedSessions: 0 });
    this.#pinned = certificates.map((it) => it.raw);
  }

  /** A request gets the socket only once that is trusted, so no token is sent before. */
  override createConnection(
    options: RequestOptions,
    done?: (error: Error | null, socket: Duplex) => void,
  ): undefined {
    const socket = super.createConnection(options) as TLSSocket;
    const fail = (error: Error) => done?.(error, socket.destroy());
    const giveUp = () => socket.destroy(new Error("no reply in time"));
    socket.once("error", fail).once("timeout", giveUp);
    socket.once("secureConnect", () => {
      socket.off("error", fail).off("timeout", giveUp);
      const { raw } = socket.getPeerCertificate();
      if (socket.authorized || this.#pinned.some((it) => raw?.equals(it))) done?.(null, socket);
      else fail(new Error("an unknown certificate"));
    });
  }
}

function read(path: string): X509Certificate[] {
  try {
    const found = readFileSync(path, "utf8").match(CERTIFICATE);
    if (!found) throw new Error("it holds no certificate");
    return found.map((text) => new X509Certificate(text));
  } catch (error) {
    throw new InvalidSetting(`${path}: ${(error as Error).message}`);
  }
}
