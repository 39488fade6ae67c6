// The parts of the API's replies that the dashboard reads. `/openapi.json` has the whole.

/** What a view is given: the rest of its path, its parameters, and a signal that it has been left. */
interface Visit {
  name: string;
  params: URLSearchParams;
  signal: AbortSignal;
}

interface View {
  title: string;
  content: Child;
  /** Whether to draw it again every few seconds. */
  refreshes?: boolean;
}

type Child = Node | string | null | undefined | false | Child[];

interface Identity {
  name: string | null;
  operator: boolean;
}

interface ThreadLine {
  kind: string;
  text: string;
  turn_id: string;
  event_type: string;
  cut?: boolean;
  count?: number;
}

interface Entry {
  turn_id: string;
  seq: number;
  source: string;
  event_type: string;
  runtime: string;
  ts_utc: string;
  received_utc: string;
  level: number;
  verified: boolean;
  session_id?: string;
  identity_hash?: string;
  project?: string;
  group?: string;
  content?: string;
  raw?: unknown;
  context?: Record<string, unknown>;
  provenance?: Record<string, unknown>;
  refs?: string[];
  supersedes?: string[];
  superseded_by?: string;
  retracted_utc?: string;
  flagged_utc?: string;
  sources_expired?: boolean;
}

interface Page {
  entries: Entry[];
  next_cursor: string | null;
}

interface Hits {
  hits: { snippet: string; repeats: number; entry: Entry; explain?: { words: string[] } }[];
  note?: string;
}

interface Alert {
  kind: string;
  message: string;
  since_utc?: string;
  turn_id?: string;
  detail?: string;
}

interface Session {
  session_id: string | null;
  last_seen_utc: string;
  anchor_loaded_utc: string | null;
  task: string | null;
  context_used: number | null;
  route: unknown;
}

interface Host {
  host: string | null;
  reported_utc: string;
  queue: { queued: number } | null;
  health: unknown;
}

interface Cost {
  reported_usd: number | null;
  estimated_usd: number | null;
  unpriced_tokens: number;
}

interface EntityStatus {
  name: string;
  cost: Cost;
  class: string | null;
  alerts: Alert[];
  stored: number;
  queued: number;
  undelivered: number;
  set_aside: number;
  unwoven: number;
  last_seen_utc: string | null;
  disciplines: {
    name: string;
    every_seconds: number;
    last_done_utc: string | null;
    overdue: boolean;
  }[];
  sessions: Session[];
  hosts: Host[];
  drifting_since_utc: string | null;
  activity: { hours: number[]; days: number[] };
}

interface Fleet {
  now_utc: string;
  entities: EntityStatus[];
  alerts: Alert[];
  complete: boolean;
}

interface EntityDetail {
  now_utc: string;
  status: EntityStatus;
  files: {
    dir: string;
    anchor: unknown;
    identity_hash: string | null;
    lens: unknown;
    entity: unknown;
  };
}

interface DriftLog {
  drifts: { entry: Entry; reanchor: string | null; reanchored_utc: string | null }[];
  next_cursor: string | null;
}

interface LensItem {
  turn_id: string;
  source: string;
  content: string;
  reason: string;
}

interface LensReply {
  text: string;
  working_copy: LensItem | null;
  entries: LensItem[];
  surprises: LensItem[];
}

interface PastTicks {
  ticks: {
    tick: number;
    ts_utc: string;
    session_id: string | null;
    project: string | null;
    left_out: number;
    shown: { turn_id: string; reason: string; summary?: string }[];
  }[];
  next_cursor: string | null;
}
