// Why a call failed, by what the caller can do about it.

/** Any error of this package's. */
export class LoomError extends Error {
  override name = "LoomError";
}

/** An argument, an environment variable or a file in Loom's home is wrong. */
export class InvalidSetting extends LoomError {
  override name = "InvalidSetting";
}

/** No loom answered. Start one, or try again later. */
export class Unreachable extends LoomError {
  override name = "Unreachable";
}

/** The server answered with a problem. */
export class Refused extends LoomError {
  override name = "Refused";
  /** The HTTP status. */
  readonly status: number;

  constructor(detail: string, status: number) {
    super(detail);
    this.status = status;
  }
}

/** An entry is not valid, or its id is taken. Sending it again will not help. */
export class Rejected extends LoomError {
  override name = "Rejected";
}

/** The project is ignored or not shared, or capture is paused. Nothing was sent or queued. */
export class Withheld extends LoomError {
  override name = "Withheld";
}
