// The types of Loom's requests and replies. `scripts/generate` writes this file.

export const LISTS = ["source", "event_type", "runtime", "session_id", "project", "branch", "file", "group", "user_id", "level"];

/** A stored entry (schema 0.2). */
export interface Entry {
  /** The entry's id. */
  turn_id: string;
  /** Its place in the order of arrival, from 1, with no gaps. */
  seq: number;
  /** The entity that it came from. */
  source: string;
  /** What kind of event it is. */
  event_type: string;
  /** The runtime that wrote it. */
  runtime: string;
  /** When it happened. */
  ts_utc: string;
  /** How distilled it is. */
  level: number;
  /** The instance that wrote it. */
  session_id?: string | null;
  /** The SHA-256 of that instance's anchor. */
  identity_hash?: string | null;
  /** The repository or workstream. */
  project?: string | null;
  /** The group that it belongs to. */
  group?: string | null;
  /** Short readable text. */
  content?: string | null;
  /** The full payload, as sent. */
  raw?: unknown;
  /** Structured detail. */
  context?: Record<string, unknown>;
  /** Who and what wrote it. */
  provenance?: Record<string, unknown>;
  /** The entries that it is built on. */
  refs?: Array<string>;
  /** The entries that it corrects. */
  supersedes?: Array<string>;
  /** When the server stored it. */
  received_utc: string;
  /** Whether it was written with its source's own token. */
  verified: boolean;
  /** Whether it is verified, and that token is an operator's. */
  by_operator?: boolean;
  /** Whether it is a prompt that Loom's own hook, import or agent saw a person type. */
  by_person?: boolean;
  /** The hash chain up to and including this entry. */
  hash: string;
  /** The entry that has since corrected it. */
  superseded_by?: string | null;
  /** When it was retracted. */
  retracted_utc?: string | null;
  /** When something that it is built on was taken back. It may no longer hold. */
  flagged_utc?: string | null;
  /** Whether it is a thread whose entries have expired, so that only its own lines remain. */
  sources_expired?: boolean;
  /** The end user that it belongs to: a text or a number. Only a read that names them is given
   * it. */
  user_id?: unknown;
}

/** A hit's score is (`text` + `meaning` + `reranked` + `neighbours` + `session` + `named`) ×
 * `kind` × `source` × `date` × `recency` + 100 × `exact`. */
export interface Explanation {
  /** The words and identifiers of the query that the entry has. */
  words?: Array<string>;
  /** What those give. */
  text?: number;
  /** What its meaning gives. */
  meaning?: number;
  /** What the reranker gives it. */
  reranked?: number;
  /** What the two entries on each side of it in its session give. */
  neighbours?: number;
  /** What the best matches near it, and in its session, give. */
  session?: number;
  /** What it has for being of a source or a date that the query names. */
  named?: number;
  /** Less than 1 if it is itself a short question. */
  kind?: number;
  /** More than 1 if the query names its source. */
  source?: number;
  /** More than 1 if the query names its date. */
  date?: number;
  /** Less than 1 if it is older than the newest good match. */
  recency?: number;
  /** How much it has of the whole query, its quoted parts and its lines; half more if to the
   * letter. */
  exact?: number;
}

/** One entry that a search found. */
export interface Hit {
  /** How well it matches. Comparable only within one search. */
  score: number;
  /** The text around the match. */
  snippet: string;
  /** How many other entries say the same, and are left out. */
  repeats?: number;
  /** Whether it is a call or a request that failed. */
  failed?: boolean;
  /** Why it ranks as it does, if that was asked for. */
  explain?: Explanation | null;
  /** The entry. */
  entry: Entry;
}

/** An entry's score in a lens is the product of these. Those that are 1 are left out. */
export interface Ranking {
  /** How near it is to the entity's own concerns: its project, then what it watches. */
  perimeter?: number;
  /** The priority of its type. */
  priority?: number;
  /** Less than 1 for a routine step, and for what a thread sums up. */
  substance?: number;
  /** More for a thread, and more again for knowledge. */
  level?: number;
  /** Less with age, and double for what has come since the last tick. */
  recency?: number;
  /** How well it fits the focus. */
  focus?: number;
  /** Less for each better entry from the same source. */
  crowding?: number;
}

/** An entry that a tick shows. */
export interface LensItem {
  /** The entry's id. */
  turn_id: string;
  /** Its place in the log. */
  seq: number;
  /** The entity that it came from. */
  source: string;
  /** Its type. */
  event_type: string;
  /** Its level. */
  level: number;
  /** When it happened. */
  ts_utc: string;
  /** Whether it was written with its source's own token. */
  verified: boolean;
  /** Why it is shown. */
  reason: string;
  /** The part of it that is shown. */
  content: string;
  /** The files that a lesson names, for a client that can see whether they are still there. */
  names_files?: Array<string>;
  /** Why it ranks as it does, if that was asked for. */
  ranking?: Ranking | null;
}

/** Why something was not recalled. */
export interface PassedOver {
  /** The entry's short id, unless the reason holds for all. */
  turn_id?: string | null;
  /** The reason. */
  reason: string;
}

/** A message from the loom to an entity. */
export interface Notice {
  /** What it is about: `retracted`, `redacted`, `restored`, `flagged`, `cleared` or `replaced`. */
  kind: string;
  /** The entries that it is about; at most 100 of them. */
  turn_ids: Array<string>;
  /** The reason that was given, in the words of whoever gave it. */
  reason?: string | null;
  /** What happened, and what to do. */
  message: string;
}

/** What an alert is about. */
export type AlertKind = "distress" | "identity_mismatch" | "drift_review" | "silent" | "undelivered" | "queue_failing" | "set_aside" | "broken_file" | "anchor_stale" | "discipline_overdue" | "job_failing" | "job_overdue" | "context_high" | "rules_overflow" | "weave_behind" | "writes_failing" | "log_damaged" | "observer_failing" | "other";

/** Something that needs doing. */
export interface Alert {
  /** What it is about. */
  kind: AlertKind;
  /** What is wrong and what to do, in the loom's own words. */
  message: string;
  /** It stays the same for as long as its cause does, across restarts too. */
  id: string;
  /** Since when it holds, if that is known. */
  since_utc?: string | null;
  /** The session, if it is about one. */
  session_id?: string | null;
  /** The entry, if it is about one. */
  turn_id?: string | null;
  /** What the entity itself said of it. */
  detail?: string | null;
}

/** What one tick shows. */
export interface LensReply {
  /** The tick's number, counted for each entity from 1. */
  tick: number;
  /** In a briefing, the anchor. One too large for the budget is cut, and comes as a string. */
  anchor?: unknown;
  /** In a briefing, the SHA-256 of the anchor's file. */
  identity_hash?: string | null;
  /** The session's working copy, or in a briefing the last session's. */
  working_copy?: LensItem | null;
  /** Peers' answers and questions, lessons, and then the memory that passed the filter, the
   * most useful first. */
  entries: Array<LensItem>;
  /** What the request's `prompt`, `error` or `files` recalled. */
  recalled?: Array<LensItem>;
  /** One line that tells a person what was recalled. */
  recall_summary?: string | null;
  /** With `explain`, why more was not recalled. */
  passed_over?: Array<PassedOver>;
  /** Entries from outside the filter. */
  surprises: Array<LensItem>;
  /** Messages from the loom itself. */
  notices: Array<Notice>;
  /** The entity's alerts that the session has not been told of in the last hour. */
  alerts?: Array<Alert>;
  /** How many of the entries considered did not fit. */
  left_out: number;
  /** All of the above, ready for a prompt. Empty if a later tick has nothing new. */
  text: string;
}

/** Whether a session holds the anchor that it should. */
export type IdentityCheck = "ok" | "mismatch" | "unknown";

/** Something that an entity must do regularly. */
export interface Discipline {
  /** Its name. */
  name: string;
  /** How often it is due. */
  every_seconds: number;
  /** When it was last done, if ever. */
  last_done_utc?: string | null;
  /** How long ago that is. */
  age_seconds?: number | null;
  /** Whether it is due. */
  overdue: boolean;
}

/** How much of what an entity wrote the loom has. */
export interface Completeness {
  /** Entries that it has written, the weave's threads aside. */
  stored: number;
  /** Entries that wait in its queues, as last reported. */
  queued: number;
  /** Entries that full queues have given up. */
  undelivered: number;
  /** Lines that its queues have set aside, as last reported. */
  set_aside: number;
  /** Raw entries that are in no thread yet. */
  unwoven: number;
  /** The time of its last entry or stored heartbeat. */
  last_seen_utc?: string | null;
}

/** What a heartbeat is told. */
export interface HeartbeatReply {
  /** How its `identity_hash` compares. */
  identity: IdentityCheck;
  /** Every discipline of the entity. */
  disciplines: Array<Discipline>;
  /** The entity's alerts, but for those of its other sessions. */
  alerts: Array<Alert>;
  /** Notices that no heartbeat of the entity has been given yet. */
  notices: Array<Notice>;
  /** How much of what the entity wrote the loom has. */
  completeness: Completeness;
}

/** What a lesson is: a standing instruction, an error and the way round it, a choice and its
 * reason, a command that works here, or anything else. */
export type LessonKind = "rule" | "pitfall" | "decision" | "howto" | "fact";

/** How a lesson stands. Those that are `active` or `confirmed` are in force. */
export type LessonState = "forgotten" | "replaced" | "suggested" | "active" | "confirmed";

/** Who found a lesson. */
export type FoundBy = "person" | "weave" | "agent" | "dream" | "import";

/** A small, lasting piece of knowledge. */
export interface Lesson {
  /** The id of its entry. */
  turn_id: string;
  /** That entry's place in the log. `@` and this number is its short id. */
  seq: number;
  /** What it is. */
  kind: LessonKind;
  /** How it stands. */
  state: LessonState;
  /** What it says. An agent or a model may have worded it, unless it is a rule. */
  text: string;
  /** Its project. Null if it holds everywhere. */
  project?: string | null;
  /** The entries that it quotes, and then the last few in which it came up again. */
  evidence: Array<string>;
  /** Who found it. */
  found_by: FoundBy;
  /** The entity whose work it comes from. */
  source: string;
  /** When it was said or done. */
  ts_utc: string;
  /** The group that may read it. */
  group?: string | null;
  /** The end user that it is for. */
  user_id?: string | null;
  /** It holds only for files that fit one of these, in which `*` stands for any text. */
  paths?: Array<string>;
  /** It holds only on this git branch. */
  branch?: string | null;
  /** The files that its text names. */
  names_files?: Array<string>;
  /** What the person had asked before, if their words need that to make sense. */
  said_after?: string | null;
  /** How an agent or a model would put a rule. It is shown only to people. */
  rewording?: string | null;
  /** The line by which a pitfall's error is known. */
  error?: string | null;
  /** The form of the command that has the pitfall, if other commands give that error too. */
  command?: string | null;
  /** The file that it was read from. */
  read_from?: string | null;
  /** Whether it is a dream's overview of its project. */
  is_overview?: boolean;
  /** In how many sessions it has come up. */
  sessions: number;
  /** How often it has been told. */
  told: number;
  /** In how many sessions the instruction was repeated, or the error recurred, after it was
   * first told. */
  repeats: number;
  /** The lessons that may disagree with it. */
  conflicts?: Array<string>;
  /** The lesson that has overruled it. */
  replaced_by?: string | null;
  /** Those of the files that it names which have been written anew since. */
  rewritten?: Array<string>;
  /** Whether it is another person's than the caller's, and no operator has confirmed it. */
  is_anothers?: boolean;
  /** Whether the caller may confirm, replace and forget it. */
  may_change?: boolean;
  /** Whether a person might want it to hold everywhere. */
  may_hold_everywhere?: boolean;
}

/** What became of a request to add a lesson. */
export interface Learned {
  /** The id of its entry. */
  turn_id: string;
  /** That entry's place in the log. `@` and this number is its short id. */
  seq: number;
  /** What it is. */
  kind: LessonKind;
  /** How it stands. */
  state: LessonState;
  /** What it says. An agent or a model may have worded it, unless it is a rule. */
  text: string;
  /** Its project. Null if it holds everywhere. */
  project?: string | null;
  /** The entries that it quotes, and then the last few in which it came up again. */
  evidence: Array<string>;
  /** Who found it. */
  found_by: FoundBy;
  /** The entity whose work it comes from. */
  source: string;
  /** When it was said or done. */
  ts_utc: string;
  /** The group that may read it. */
  group?: string | null;
  /** The end user that it is for. */
  user_id?: string | null;
  /** It holds only for files that fit one of these, in which `*` stands for any text. */
  paths?: Array<string>;
  /** It holds only on this git branch. */
  branch?: string | null;
  /** The files that its text names. */
  names_files?: Array<string>;
  /** What the person had asked before, if their words need that to make sense. */
  said_after?: string | null;
  /** How an agent or a model would put a rule. It is shown only to people. */
  rewording?: string | null;
  /** The line by which a pitfall's error is known. */
  error?: string | null;
  /** The form of the command that has the pitfall, if other commands give that error too. */
  command?: string | null;
  /** The file that it was read from. */
  read_from?: string | null;
  /** Whether it is a dream's overview of its project. */
  is_overview?: boolean;
  /** In how many sessions it has come up. */
  sessions: number;
  /** How often it has been told. */
  told: number;
  /** In how many sessions the instruction was repeated, or the error recurred, after it was
   * first told. */
  repeats: number;
  /** The lessons that may disagree with it. */
  conflicts?: Array<string>;
  /** The lesson that has overruled it. */
  replaced_by?: string | null;
  /** Those of the files that it names which have been written anew since. */
  rewritten?: Array<string>;
  /** Whether it is another person's than the caller's, and no operator has confirmed it. */
  is_anothers?: boolean;
  /** Whether the caller may confirm, replace and forget it. */
  may_change?: boolean;
  /** Whether a person might want it to hold everywhere. */
  may_hold_everywhere?: boolean;
  /** Whether the loom did not have it before. */
  is_new: boolean;
  /** The lessons that it has overruled. */
  replaced?: Array<string>;
  /** Those of them that said the same, so that nobody gets a notice. */
  restated?: Array<string>;
  /** Why it is only suggested, if it is. */
  note?: string | null;
}

/** What came of forgetting a lesson, or of undoing that. */
export interface Forgotten {
  /** The id of its entry. */
  turn_id: string;
  /** That entry's place in the log. `@` and this number is its short id. */
  seq: number;
  /** What it is. */
  kind: LessonKind;
  /** How it stands. */
  state: LessonState;
  /** What it says. An agent or a model may have worded it, unless it is a rule. */
  text: string;
  /** Its project. Null if it holds everywhere. */
  project?: string | null;
  /** The entries that it quotes, and then the last few in which it came up again. */
  evidence: Array<string>;
  /** Who found it. */
  found_by: FoundBy;
  /** The entity whose work it comes from. */
  source: string;
  /** When it was said or done. */
  ts_utc: string;
  /** The group that may read it. */
  group?: string | null;
  /** The end user that it is for. */
  user_id?: string | null;
  /** It holds only for files that fit one of these, in which `*` stands for any text. */
  paths?: Array<string>;
  /** It holds only on this git branch. */
  branch?: string | null;
  /** The files that its text names. */
  names_files?: Array<string>;
  /** What the person had asked before, if their words need that to make sense. */
  said_after?: string | null;
  /** How an agent or a model would put a rule. It is shown only to people. */
  rewording?: string | null;
  /** The line by which a pitfall's error is known. */
  error?: string | null;
  /** The form of the command that has the pitfall, if other commands give that error too. */
  command?: string | null;
  /** The file that it was read from. */
  read_from?: string | null;
  /** Whether it is a dream's overview of its project. */
  is_overview?: boolean;
  /** In how many sessions it has come up. */
  sessions: number;
  /** How often it has been told. */
  told: number;
  /** In how many sessions the instruction was repeated, or the error recurred, after it was
   * first told. */
  repeats: number;
  /** The lessons that may disagree with it. */
  conflicts?: Array<string>;
  /** The lesson that has overruled it. */
  replaced_by?: string | null;
  /** Those of the files that it names which have been written anew since. */
  rewritten?: Array<string>;
  /** Whether it is another person's than the caller's, and no operator has confirmed it. */
  is_anothers?: boolean;
  /** Whether the caller may confirm, replace and forget it. */
  may_change?: boolean;
  /** Whether a person might want it to hold everywhere. */
  may_hold_everywhere?: boolean;
  /** The entities that were told it, and get a notice. */
  shown_to: Array<string>;
  /** The lessons that it had overruled. They hold while it is forgotten. */
  overruled: Array<Lesson>;
}

/** Where a secret was found. It does not hold the secret. */
export interface FoundSecret {
  /** The entry. */
  turn_id: string;
  /** What stands just before the secret, and then the mask. */
  excerpt: string;
}

/** What was taken back, or would be. */
export interface TakenBack {
  /** The entries that were asked for, less any that were taken back already. */
  turn_ids: Array<string>;
  /** The threads and the knowledge built on them. */
  derived: Array<string>;
  /** Those of `derived` that are another's, and so are only flagged. */
  flagged: Array<string>;
  /** The entities that were shown any of this, and get a notice. */
  shown_to: Array<string>;
  /** Whether nothing was changed. */
  dry_run: boolean;
  /** After a redaction by text, the masked copies. */
  copies?: Array<string>;
  /** The threads that were named, and stand for their entries. */
  threads?: Array<string>;
  /** In a redaction of secrets, the first 200 that were found. */
  secrets?: Array<FoundSecret>;
  /** After a redaction, where copies may remain and what to do. */
  advice?: Array<string>;
}

/** An entry to store (schema 0.2). */
export interface NewEntry {
  /** The entry's id. Generated if absent. */
  turn_id?: string | null | undefined;
  /** The entity that it comes from. */
  source?: string | null | undefined;
  /** What kind of event it is; by default `note`. */
  event_type?: string | null | undefined;
  /** The runtime that writes it; by default `raw`. */
  runtime?: string | null | undefined;
  /** When it happened; by default now. ISO 8601, RFC 2822, `date -u` output or an epoch number. */
  ts_utc?: Date | string | number | null | undefined;
  /** How distilled it is; by default 0. */
  level?: number | null | undefined;
  /** The instance that writes it. */
  session_id?: string | null | undefined;
  /** The SHA-256 of that instance's anchor. */
  identity_hash?: string | null | undefined;
  /** The repository or workstream. */
  project?: string | null | undefined;
  /** The group that it belongs to. Required at level 2. */
  group?: string | null | undefined;
  /** Short readable text. Required unless `raw` is given. */
  content?: string | null | undefined;
  /** The full payload: a string or any JSON. */
  raw?: unknown;
  /** Structured detail. */
  context?: Record<string, unknown> | undefined;
  /** Who and what wrote it: usually `written_by`, `instance_hash` and `model`. */
  provenance?: Record<string, unknown> | undefined;
  /** The entries that it is built on. */
  refs?: Array<string> | undefined;
  /** The stored entries that it corrects. */
  supersedes?: Array<string> | undefined;
  /** The end user that it belongs to: a text or a number. Only a read that names them is given
   * it. */
  user_id?: string | number | undefined;
}

/** An entry to store (schema 0.2). */
export interface EntryFields {
  /** The entry's id. Generated if absent. */
  turn_id?: string | null | undefined;
  /** The entity that it comes from. */
  source?: string | null | undefined;
  /** What kind of event it is; by default `note`. */
  event_type?: string | null | undefined;
  /** The runtime that writes it; by default `raw`. */
  runtime?: string | null | undefined;
  /** When it happened; by default now. ISO 8601, RFC 2822, `date -u` output or an epoch number. */
  ts_utc?: Date | string | number | null | undefined;
  /** How distilled it is; by default 0. */
  level?: number | null | undefined;
  /** The instance that writes it. */
  session_id?: string | null | undefined;
  /** The SHA-256 of that instance's anchor. */
  identity_hash?: string | null | undefined;
  /** The repository or workstream. */
  project?: string | null | undefined;
  /** The group that it belongs to. Required at level 2. */
  group?: string | null | undefined;
  /** The full payload: a string or any JSON. */
  raw?: unknown;
  /** Structured detail. */
  context?: Record<string, unknown> | undefined;
  /** Who and what wrote it: usually `written_by`, `instance_hash` and `model`. */
  provenance?: Record<string, unknown> | undefined;
  /** The entries that it is built on. */
  refs?: Array<string> | undefined;
  /** The stored entries that it corrects. */
  supersedes?: Array<string> | undefined;
  /** The end user that it belongs to: a text or a number. Only a read that names them is given
   * it. */
  user_id?: string | number | undefined;
}

/** Asks for the entries that best match a text. */
export interface SearchOptions {
  /** The entity. Bookkeeping appears only when `loom` is asked for. */
  source?: string | Array<string> | undefined;
  /** The kind of event, such as note, prompt or thread. */
  event_type?: string | Array<string> | undefined;
  /** The runtime that wrote the entry. */
  runtime?: string | Array<string> | undefined;
  /** The session. */
  session_id?: string | Array<string> | undefined;
  /** The project; `-` for entries that have none, and `*` for all. */
  project?: string | Array<string> | undefined;
  /** The git branch; `*` stands for any text. */
  branch?: string | Array<string> | undefined;
  /** A file that was changed, from the top of its repository; `*` stands for any text. */
  file?: string | Array<string> | undefined;
  /** The group. */
  group?: string | Array<string> | undefined;
  /** The end user, whose entries are otherwise left out; `-` for entries that have none, and
   * for an operator `*` for all. */
  user_id?: string | number | Array<string | number> | undefined;
  /** 0 for raw events, 1 for threads, 2 to 4 for knowledge. */
  level?: number | Array<number> | undefined;
  /** The earliest `ts_utc`, inclusive: a time, or an age such as `2h`. */
  since?: Date | string | null | undefined;
  /** The latest `ts_utc`, exclusive: a time, or an age. */
  until?: Date | string | null | undefined;
  /** Include superseded and retracted entries. */
  history?: boolean | undefined;
  /** The most hits to return, 1 to 1,000. The default is 10. */
  limit?: number | null | undefined;
  /** Say why each hit ranks as it does. */
  explain?: boolean | undefined;
  /** Leave out each entry's `raw`, `refs` and `context`, and its `content` unless that is a
   * call's one line. */
  compact?: boolean | undefined;
  /** The minutes by which the caller's clock is ahead of UTC, for dates in the text such as
   * "yesterday". */
  utc_offset?: number | null | undefined;
}

/** The parameters of `GET /v1/entries`. */
export interface ListOptions {
  /** The entity. Bookkeeping appears only when `loom` is asked for. */
  source?: string | Array<string> | undefined;
  /** The kind of event, such as note, prompt or thread. */
  event_type?: string | Array<string> | undefined;
  /** The runtime that wrote the entry. */
  runtime?: string | Array<string> | undefined;
  /** The session. */
  session_id?: string | Array<string> | undefined;
  /** The project; `-` for entries that have none, and `*` for all. */
  project?: string | Array<string> | undefined;
  /** The git branch; `*` stands for any text. */
  branch?: string | Array<string> | undefined;
  /** A file that was changed, from the top of its repository; `*` stands for any text. */
  file?: string | Array<string> | undefined;
  /** The group. */
  group?: string | Array<string> | undefined;
  /** The end user, whose entries are otherwise left out; `-` for entries that have none, and
   * for an operator `*` for all. */
  user_id?: string | number | Array<string | number> | undefined;
  /** 0 for raw events, 1 for threads, 2 to 4 for knowledge. */
  level?: number | Array<number> | undefined;
  /** The earliest `ts_utc`, inclusive: a time, or an age such as `2h`. */
  since?: Date | string | undefined;
  /** The latest `ts_utc`, exclusive: a time, or an age. */
  until?: Date | string | undefined;
  /** Include superseded and retracted entries. */
  history?: boolean | undefined;
  /** `desc` (the default) or `asc`, by `ts_utc`. */
  order?: string | undefined;
  /** List in order of arrival, starting after this `seq`. */
  after?: number | undefined;
  /** The most entries to return, 1 to 1,000. The default is 50. */
  limit?: number | undefined;
  /** The `next_cursor` of the page before. */
  cursor?: string | undefined;
  /** List this entry amid those before and after it in its session, or else from its source: 11
   * in all by default. */
  around?: string | undefined;
  /** Only entries with this id in their `refs`, such as its thread. */
  citing?: string | undefined;
  /** Leave out each entry's `raw` and `refs`. One with no `content` gets the start of its `raw`
   * as that. */
  compact?: boolean | undefined;
}

/** The parameters of `GET /v1/tail`. */
export interface TailOptions {
  /** The entity. Bookkeeping appears only when `loom` is asked for. */
  source?: string | Array<string> | undefined;
  /** The kind of event, such as note, prompt or thread. */
  event_type?: string | Array<string> | undefined;
  /** The runtime that wrote the entry. */
  runtime?: string | Array<string> | undefined;
  /** The session. */
  session_id?: string | Array<string> | undefined;
  /** The project; `-` for entries that have none, and `*` for all. */
  project?: string | Array<string> | undefined;
  /** The git branch; `*` stands for any text. */
  branch?: string | Array<string> | undefined;
  /** A file that was changed, from the top of its repository; `*` stands for any text. */
  file?: string | Array<string> | undefined;
  /** The group. */
  group?: string | Array<string> | undefined;
  /** The end user, whose entries are otherwise left out; `-` for entries that have none, and
   * for an operator `*` for all. */
  user_id?: string | number | Array<string | number> | undefined;
  /** 0 for raw events, 1 for threads, 2 to 4 for knowledge. */
  level?: number | Array<number> | undefined;
  /** The earliest `ts_utc`, inclusive: a time, or an age such as `2h`. */
  since?: Date | string | undefined;
  /** The latest `ts_utc`, exclusive: a time, or an age. */
  until?: Date | string | undefined;
  /** Include superseded and retracted entries. */
  history?: boolean | undefined;
  /** Start after this `seq`, not at the end of the log. `Last-Event-ID` overrides it. */
  after?: number | undefined;
}

/** A name that a checkout has had. */
export interface FormerName {
  /** The project. */
  name: string | undefined;
  /** Before this time, the name may have been another repository's. */
  since_utc?: string | null | undefined;
}

/** The clone of a repository that a session works in. */
export interface Checkout {
  /** The `provenance.checkout` of the entries that were written in it. */
  id: string | undefined;
  /** The projects under which its work may have been stored without that id. */
  former_names?: Array<FormerName> | undefined;
}

/** What a tick shows. A session's first is a briefing, unless it asks for `recall`. */
export type Show = "briefing" | "news" | "anchor" | "recall";

/** Asks for one tick of an entity's lens. */
export interface LensRequest {
  /** The session. Its first tick is a briefing; without one, every tick is. */
  session_id?: string | null | undefined;
  /** Draw only from this project, from entries with none, and from watched projects. */
  project?: string | null | undefined;
  /** The end user that the session serves. Their entries are drawn on too, and no other user's. */
  user_id?: string | number | undefined;
  /** The clone that the session works in. What was done there under another name comes to
   * `project`. */
  checkout?: Checkout | null | undefined;
  /** Text to be relevant to. */
  focus?: string | null | undefined;
  /** What the session has just been asked. Earlier work on its subject is recalled, if there is
   * any. */
  prompt?: string | null | undefined;
  /** What a call has just failed with. How that error was got round before is recalled. */
  error?: string | null | undefined;
  /** The command that failed, which helps to choose among the ways round its `error`. */
  command?: string | null | undefined;
  /** A change to shared infrastructure that is about to be made, as in `terraform apply`. The
   * lessons that name its program are recalled, and the last work that made such a change. */
  change?: string | null | undefined;
  /** Up to four files that have just been opened, from the project's top folder. What was
   * decided about them is recalled. */
  files?: Array<string> | undefined;
  /** The session's git branch. Recalled work names its own if that is another. */
  branch?: string | null | undefined;
  /** Any name for a subagent of the session, which has a context of its own and so is shown
   * things afresh. */
  subagent?: string | null | undefined;
  /** The digest of each line of the instruction files that the runtime has loaded. Such lessons
   * are not briefed. */
  loaded?: Array<number> | undefined;
  /** The most that `text` may take, at three bytes a token, in place of the lens's own budget. */
  budget_tokens?: number | null | undefined;
  /** A ceiling on `text` whatever the budget, for a runtime that caps what it is given. */
  max_bytes?: number | null | undefined;
  /** Show what the tick would give, and change nothing. */
  peek?: boolean | null | undefined;
  /** What to show, in place of all that the session has not been shown. */
  show?: Show | null | undefined;
  /** Leave out the anchor and the session's own working copy, for a session that keeps those
   * itself. */
  memory_only?: boolean | null | undefined;
  /** Whether nobody is at the session, so that its agent is not invited to keep a rule from its
   * `prompt`. */
  headless?: boolean | null | undefined;
  /** Whether the model lacks Loom's tools, so that `text` names none, and is empty if there is
   * nothing to tell. */
  without_tools?: boolean | null | undefined;
  /** Give each entry of the reply its `ranking`, and say what was `passed_over`. */
  explain?: boolean | null | undefined;
  /** The last `tick` of this session that reached the caller, or 0. If the one before this did
   * not, what it showed is shown again. */
  received?: number | null | undefined;
}

/** How an offline queue stands. */
export interface QueueReport {
  /** Entries that wait to be sent. */
  queued?: number | undefined;
  /** Lines that were refused. */
  set_aside?: number | undefined;
  /** Entries given up past the cap, of which no `gap` has yet told. */
  undelivered?: number | undefined;
  /** Since when sending has failed. */
  failing_since?: string | null | undefined;
  /** Why it last failed. */
  error?: string | null | undefined;
}

/** What a session says of itself. A field that is left out keeps its last value. */
export interface Heartbeat {
  /** The session. */
  session_id?: string | null | undefined;
  /** The hash of the anchor that it holds. */
  identity_hash?: string | null | undefined;
  /** What it is doing. An empty text says that it is idle. */
  task?: string | null | undefined;
  /** The share of its context window that is full, from 0 to 1. */
  context_used?: number | null | undefined;
  /** How the offline queue on its machine stands. */
  queue?: QueueReport | null | undefined;
  /** Its machine's vitals, as any JSON. `host` in it tells one machine's queue from another's. */
  health?: unknown;
  /** The model that it uses, and how that is doing, as any JSON. */
  route?: unknown;
  /** Whether this is the session's last word. */
  ended?: boolean | null | undefined;
}

/** Adds a lesson. */
export interface LearnOptions {
  /** `rule`, `pitfall`, `decision`, `howto` or `fact`. The default is that of what it replaces,
   * or else `rule`. */
  kind?: LessonKind | null | undefined;
  /** Its project. Give this or `everywhere`. */
  project?: string | null | undefined;
  /** Make it hold in every project. Only a person may. */
  everywhere?: boolean | undefined;
  /** Narrow it to files that fit one of these, in which `*` stands for any text. */
  paths?: Array<string> | undefined;
  /** Narrow it to this git branch. */
  branch?: string | null | undefined;
  /** The group that may read it, unless its evidence has one. */
  group?: string | null | undefined;
  /** The end user that it is for. Only a lens that names them is told it. */
  user_id?: string | number | undefined;
  /** The lessons that it overrules. */
  replaces?: Array<string> | undefined;
  /** `person` (the default), which confirms it; or `agent`, `dream` or `import`, which only
   * propose it. */
  found_by?: FoundBy | undefined;
  /** A proposal's evidence, word for word. For a rule, whole sentences that a person typed. */
  quotes?: Array<string> | undefined;
  /** The entity that it is stored under. The default is the caller's. */
  source?: string | null | undefined;
  /** The files that its text names, so that it can say if one goes. */
  names_files?: Array<string> | undefined;
  /** The file that it was read from. */
  read_from?: string | null | undefined;
  /** Whether it is the project's overview, which takes the place of the last. */
  is_overview?: boolean | undefined;
  /** Say what would be kept, and change nothing. */
  dry_run?: boolean | undefined;
}

/** The parameters of `GET /v1/lessons`. */
export interface LessonOptions {
  /** Only those that hold in this project; `-` for those that hold everywhere. The default is
   * every project. */
  project?: string | undefined;
  /** `suggested`, `active`, `confirmed`, `replaced` or `forgotten`. The default is those in
   * force. */
  state?: string | Array<string> | undefined;
  /** `rule`, `pitfall`, `decision`, `howto` or `fact`. */
  kind?: string | Array<string> | undefined;
  /** Only those that name this file, or are narrowed to it. */
  file?: string | undefined;
  /** Also those for this end user; for an operator, `*` for all. */
  user_id?: string | number | undefined;
  /** List what a person should look at: lessons that do not work, those that may disagree, and
   * suggestions. */
  review?: boolean | undefined;
}

/** Asks to retract or redact entries: by `turn_ids`, or by `session_id`, `source`, `project` or
 * `user_id` with any other filters. A filter takes one value or a list. */
export interface TakeBackOptions {
  /** The entries of this session. */
  session_id?: string | Array<string> | undefined;
  /** The entries of this entity. */
  source?: string | Array<string> | undefined;
  /** Only those of this type. */
  event_type?: string | Array<string> | undefined;
  /** Only those of this runtime. */
  runtime?: string | Array<string> | undefined;
  /** The entries of this project. */
  project?: string | Array<string> | undefined;
  /** Only those of this branch. */
  branch?: string | Array<string> | undefined;
  /** Only those that changed this file. */
  file?: string | Array<string> | undefined;
  /** Only those of this group. */
  group?: string | Array<string> | undefined;
  /** The entries of this end user. */
  user_id?: string | number | Array<string | number> | undefined;
  /** Only those of this level. */
  level?: number | Array<number> | undefined;
  /** Only those from this time on, or this age. */
  since?: Date | string | null | undefined;
  /** Only those before this time or age. */
  until?: Date | string | null | undefined;
  /** To redact only: replace every entry that holds this text with a masked copy. It is never
   * stored. */
  text?: string | null | undefined;
  /** To redact only: replace every entry that the masking rules find a secret in with a masked
   * copy. */
  secrets?: boolean | undefined;
  /** With `secrets`: regular expressions for more of them, beside the server's. */
  secret_patterns?: Array<string> | undefined;
  /** With `secrets`: patterns for more files of them, beside the server's. */
  secret_files?: Array<string> | undefined;
  /** Why. Those who were shown the entries are told this. */
  reason?: string | null | undefined;
  /** Say what would happen, and change nothing. */
  dry_run?: boolean | undefined;
  /** To retract only: reverse the retraction of these entries. */
  undo?: boolean | undefined;
}
