// The parts of the API's replies that the dashboard reads. `/openapi.json` has the whole.

type Child = import("preact").ComponentChildren;
type Visit = import("./visit.js").Visit;
type Loaded<T> = import("./load.js").Loaded<T>;
type Params = Record<string, string | string[] | number | boolean | null | undefined>;

/** Where a reader is in a view: by the row at its top, and by what has the focus. */
interface Place {
  scrollY: number;
  key?: string | null;
  top: number;
  link: string | null;
  field: string | null;
}

interface Identity {
  name: string | null;
  operator: boolean;
  groups: string[];
  read_only?: boolean;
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
  by_person?: boolean;
  session_id?: string;
  identity_hash?: string;
  project?: string;
  group?: string;
  user_id?: unknown;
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

/** A part of any list. Its cursor is null if nothing follows. */
interface Page<T> {
  items: T[];
  cursor: string | null;
}

interface Hit {
  snippet: string;
  repeats: number;
  failed?: boolean;
  entry: Entry;
  explain?: { words: string[] };
}

interface Alert {
  id: string;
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
    problems: string[];
  };
}

interface Drift {
  entry: Entry;
  reanchor: string | null;
  reanchored_utc: string | null;
}

/** Why a lens showed an entry, or passed over it. */
interface Reason {
  turn_id?: string;
  reason: string;
  summary?: string;
  ranking?: Record<string, number>;
}

interface LensItem extends Reason {
  source: string;
  content: string;
}

interface LensReply {
  text: string;
  working_copy: LensItem | null;
  entries: LensItem[];
  recalled: LensItem[];
  surprises: LensItem[];
  passed_over?: Reason[];
}

interface PastTick {
  tick: number;
  ts_utc: string;
  session_id: string | null;
  subagent?: string;
  cue?: "prompt" | "call";
  project: string | null;
  text: string | null;
  shown: Reason[];
  left_out: number;
}

interface Project {
  name: string;
  other_names: string[];
  entries: number;
  last_utc: string;
}

interface SessionSummary {
  session_id: string;
  source: string;
  project: string | null;
  started_utc: string;
  last_utc: string;
  entries: number;
  title: string;
}

interface ChangedFile {
  path: string;
  tasks: number;
  last_utc: string;
}

interface Lesson {
  turn_id: string;
  kind: string;
  state: string;
  text: string;
  project: string | null;
  evidence: string[];
  found_by: string;
  source: string;
  ts_utc: string;
  sessions: number;
  told: number;
  repeats: number;
  may_change: boolean;
  group?: string;
  user_id?: string;
  paths?: string[];
  branch?: string;
  said_after?: string;
  read_from?: string;
  conflicts?: string[];
  replaced_by?: string;
  rewritten?: string[];
  is_anothers?: boolean;
  may_hold_everywhere?: boolean;
}

interface TakenBack {
  turn_ids: string[];
  derived: string[];
  flagged: string[];
  shown_to: string[];
  advice?: string[];
}

interface Retracted {
  retracted_utc: string;
  by: string | null;
  by_operator: boolean;
  reason: string | null;
}

interface Task {
  number: number;
  text: string;
  state: string;
  after: number[];
  waits_for: number[];
  added_by: string;
  changed_by: { entity: string; session: string | null };
  note: string | null;
  attempts: number;
  lapses_utc: string | null;
}

interface Job {
  turn_id: string;
  entity: string;
  spec: {
    name: string;
    when: { cron?: { pattern: string; zone: string }; every_seconds?: number; at?: string };
    action: string | Record<string, string>;
  };
  problem?: string;
  due_utc?: string;
  next_utc?: string;
  run?: { state: "running" | "succeeded" | "failed" | "lost"; host: string; failures: number };
  run_id?: string;
}

interface Claim {
  id: string;
  entity: string;
  host: string;
  room: string;
  model: string;
  priority: string;
  state: string;
  since_utc: string;
}

interface Totals {
  sessions: number;
  sessions_without_tokens: number;
  tasks: number;
  calls: number;
  failures: number;
  commits: number;
  tokens: Record<string, number | undefined>;
  cache_hit_rate: number | null;
  cost: Cost;
}

interface Subtotal extends Totals {
  name: string;
}

interface TaskSummary {
  turn_id: string;
  started_utc: string;
  project: string;
  agent: string;
  session_id: string | null;
  asked: string;
  ended: string | null;
  commits: string[];
  failures: number;
}

interface WeekReport {
  total: Totals;
  projects: Subtotal[];
  agents: Subtotal[];
  models: Subtotal[];
  days: Subtotal[];
  tasks: TaskSummary[];
  unpriced_models: string[];
  lessons: Lesson[];
}
