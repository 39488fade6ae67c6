"""The types of Loom's requests and replies. `scripts/generate` writes this file."""

from datetime import datetime
from typing import Any, Literal, TypedDict

from ._model import Model

LISTS = ["source", "event_type", "runtime", "session_id", "project", "branch", "file", "group", "user_id", "level"]


class Entry(Model):
    """A stored entry (schema 0.2)."""

    turn_id: str
    """The entry's id."""
    seq: int
    """Its place in the order of arrival, from 1, with no gaps."""
    source: str
    """The entity that it came from."""
    event_type: str
    """What kind of event it is."""
    runtime: str
    """The runtime that wrote it."""
    ts_utc: str
    """When it happened."""
    level: int
    """How distilled it is."""
    session_id: str | None
    """The instance that wrote it."""
    identity_hash: str | None
    """The SHA-256 of that instance's anchor."""
    project: str | None
    """The repository or workstream."""
    group: str | None
    """The group that it belongs to."""
    content: str | None
    """Short readable text."""
    raw: Any
    """The full payload, as sent."""
    context: dict[str, Any]
    """Structured detail."""
    provenance: dict[str, Any]
    """Who and what wrote it."""
    refs: list[str]
    """The entries that it is built on."""
    supersedes: list[str]
    """The entries that it corrects."""
    received_utc: str
    """When the server stored it."""
    verified: bool
    """Whether it was written with its source's own token."""
    by_operator: bool
    """Whether it is verified, and that token is an operator's."""
    by_person: bool
    """Whether it is a prompt that Loom's own hook, import or agent saw a person type."""
    hash: str
    """The hash chain up to and including this entry."""
    superseded_by: str | None
    """The entry that has since corrected it."""
    retracted_utc: str | None
    """When it was retracted."""
    flagged_utc: str | None
    """When something that it is built on was taken back. It may no longer hold."""
    sources_expired: bool
    """Whether it is a thread whose entries have expired, so that only its own lines remain."""
    user_id: Any
    """The end user that it belongs to: a text or a number. Only a read that names them is
    given it."""


class Explanation(Model):
    """A hit's score is (`text` + `meaning` + `reranked` + `neighbours` + `session` + `named`)
    × `kind` × `source` × `date` × `recency` + 100 × `exact`."""

    words: list[str]
    """The words and identifiers of the query that the entry has."""
    text: float | None
    """What those give."""
    meaning: float | None
    """What its meaning gives."""
    reranked: float | None
    """What the reranker gives it."""
    neighbours: float | None
    """What the two entries on each side of it in its session give."""
    session: float | None
    """What the best matches near it, and in its session, give."""
    named: float | None
    """What it has for being of a source or a date that the query names."""
    kind: float | None
    """Less than 1 if it is itself a short question."""
    source: float | None
    """More than 1 if the query names its source."""
    date: float | None
    """More than 1 if the query names its date."""
    recency: float | None
    """Less than 1 if it is older than the newest good match."""
    exact: float | None
    """How much it has of the whole query, its quoted parts and its lines; half more if to the
    letter."""


class Hit(Model):
    """One entry that a search found."""

    score: float
    """How well it matches. Comparable only within one search."""
    snippet: str
    """The text around the match."""
    repeats: int
    """How many other entries say the same, and are left out."""
    failed: bool
    """Whether it is a call or a request that failed."""
    explain: Explanation | None
    """Why it ranks as it does, if that was asked for."""
    entry: Entry
    """The entry."""


class Ranking(Model):
    """An entry's score in a lens is the product of these. Those that are 1 are left out."""

    perimeter: float | None
    """How near it is to the entity's own concerns: its project, then what it watches."""
    priority: float | None
    """The priority of its type."""
    substance: float | None
    """Less than 1 for a routine step, and for what a thread sums up."""
    level: float | None
    """More for a thread, and more again for knowledge."""
    recency: float | None
    """Less with age, and double for what has come since the last tick."""
    focus: float | None
    """How well it fits the focus."""
    crowding: float | None
    """Less for each better entry from the same source."""


class LensItem(Model):
    """An entry that a tick shows."""

    turn_id: str
    """The entry's id."""
    seq: int
    """Its place in the log."""
    source: str
    """The entity that it came from."""
    event_type: str
    """Its type."""
    level: int
    """Its level."""
    ts_utc: str
    """When it happened."""
    verified: bool
    """Whether it was written with its source's own token."""
    reason: str
    """Why it is shown."""
    content: str
    """The part of it that is shown."""
    names_files: list[str]
    """The files that a lesson names, for a client that can see whether they are still there."""
    ranking: Ranking | None
    """Why it ranks as it does, if that was asked for."""


class PassedOver(Model):
    """Why something was not recalled."""

    turn_id: str | None
    """The entry's short id, unless the reason holds for all."""
    reason: str
    """The reason."""


class Notice(Model):
    """A message from the loom to an entity."""

    kind: str
    """What it is about: `retracted`, `redacted`, `restored`, `flagged`, `cleared` or
    `replaced`."""
    turn_ids: list[str]
    """The entries that it is about; at most 100 of them."""
    reason: str | None
    """The reason that was given, in the words of whoever gave it."""
    message: str
    """What happened, and what to do."""


AlertKind = Literal["distress", "identity_mismatch", "drift_review", "silent", "undelivered", "queue_failing", "set_aside", "broken_file", "anchor_stale", "discipline_overdue", "job_failing", "job_overdue", "context_high", "rules_overflow", "weave_behind", "writes_failing", "log_damaged", "observer_failing", "other"]


class Alert(Model):
    """Something that needs doing."""

    kind: AlertKind
    """What it is about."""
    message: str
    """What is wrong and what to do, in the loom's own words."""
    id: str
    """It stays the same for as long as its cause does, across restarts too."""
    since_utc: str | None
    """Since when it holds, if that is known."""
    session_id: str | None
    """The session, if it is about one."""
    turn_id: str | None
    """The entry, if it is about one."""
    detail: str | None
    """What the entity itself said of it."""


class LensReply(Model):
    """What one tick shows."""

    tick: int
    """The tick's number, counted for each entity from 1."""
    anchor: Any
    """In a briefing, the anchor. One too large for the budget is cut, and comes as a string."""
    identity_hash: str | None
    """In a briefing, the SHA-256 of the anchor's file."""
    working_copy: LensItem | None
    """The session's working copy, or in a briefing the last session's."""
    entries: list[LensItem]
    """Peers' answers and questions, lessons, and then the memory that passed the filter, the
    most useful first."""
    recalled: list[LensItem]
    """What the request's `prompt`, `error` or `files` recalled."""
    recall_summary: str | None
    """One line that tells a person what was recalled."""
    passed_over: list[PassedOver]
    """With `explain`, why more was not recalled."""
    surprises: list[LensItem]
    """Entries from outside the filter."""
    notices: list[Notice]
    """Messages from the loom itself."""
    alerts: list[Alert]
    """The entity's alerts that the session has not been told of in the last hour."""
    left_out: int
    """How many of the entries considered did not fit."""
    text: str
    """All of the above, ready for a prompt. Empty if a later tick has nothing new."""


IdentityCheck = Literal["ok", "mismatch", "unknown"]


class Discipline(Model):
    """Something that an entity must do regularly."""

    name: str
    """Its name."""
    every_seconds: int
    """How often it is due."""
    last_done_utc: str | None
    """When it was last done, if ever."""
    age_seconds: int | None
    """How long ago that is."""
    overdue: bool
    """Whether it is due."""


class Completeness(Model):
    """How much of what an entity wrote the loom has."""

    stored: int
    """Entries that it has written, the weave's threads aside."""
    queued: int
    """Entries that wait in its queues, as last reported."""
    undelivered: int
    """Entries that full queues have given up."""
    set_aside: int
    """Lines that its queues have set aside, as last reported."""
    unwoven: int
    """Raw entries that are in no thread yet."""
    last_seen_utc: str | None
    """The time of its last entry or stored heartbeat."""


class HeartbeatReply(Model):
    """What a heartbeat is told."""

    identity: IdentityCheck
    """How its `identity_hash` compares."""
    disciplines: list[Discipline]
    """Every discipline of the entity."""
    alerts: list[Alert]
    """The entity's alerts, but for those of its other sessions."""
    notices: list[Notice]
    """Notices that no heartbeat of the entity has been given yet."""
    completeness: Completeness
    """How much of what the entity wrote the loom has."""


LessonKind = Literal["rule", "pitfall", "decision", "howto", "fact"]


LessonState = Literal["forgotten", "replaced", "suggested", "active", "confirmed"]


FoundBy = Literal["person", "weave", "agent", "dream", "import"]


class Lesson(Model):
    """A small, lasting piece of knowledge."""

    turn_id: str
    """The id of its entry."""
    seq: int
    """That entry's place in the log. `@` and this number is its short id."""
    kind: LessonKind
    """What it is."""
    state: LessonState
    """How it stands."""
    text: str
    """What it says. An agent or a model may have worded it, unless it is a rule."""
    project: str | None
    """Its project. Null if it holds everywhere."""
    evidence: list[str]
    """The entries that it quotes, and then the last few in which it came up again."""
    found_by: FoundBy
    """Who found it."""
    source: str
    """The entity whose work it comes from."""
    ts_utc: str
    """When it was said or done."""
    group: str | None
    """The group that may read it."""
    user_id: str | None
    """The end user that it is for."""
    paths: list[str]
    """It holds only for files that fit one of these, in which `*` stands for any text."""
    branch: str | None
    """It holds only on this git branch."""
    names_files: list[str]
    """The files that its text names."""
    said_after: str | None
    """What the person had asked before, if their words need that to make sense."""
    rewording: str | None
    """How an agent or a model would put a rule. It is shown only to people."""
    error: str | None
    """The line by which a pitfall's error is known."""
    command: str | None
    """The form of the command that has the pitfall, if other commands give that error too."""
    read_from: str | None
    """The file that it was read from."""
    is_overview: bool
    """Whether it is a dream's overview of its project."""
    sessions: int
    """In how many sessions it has come up."""
    told: int
    """How often it has been told."""
    repeats: int
    """In how many sessions the instruction was repeated, or the error recurred, after it was
    first told."""
    conflicts: list[str]
    """The lessons that may disagree with it."""
    replaced_by: str | None
    """The lesson that has overruled it."""
    rewritten: list[str]
    """Those of the files that it names which have been written anew since."""
    is_anothers: bool
    """Whether it is another person's than the caller's, and no operator has confirmed it."""
    may_change: bool
    """Whether the caller may confirm, replace and forget it."""
    may_hold_everywhere: bool
    """Whether a person might want it to hold everywhere."""


class Learned(Model):
    """What became of a request to add a lesson."""

    turn_id: str
    """The id of its entry."""
    seq: int
    """That entry's place in the log. `@` and this number is its short id."""
    kind: LessonKind
    """What it is."""
    state: LessonState
    """How it stands."""
    text: str
    """What it says. An agent or a model may have worded it, unless it is a rule."""
    project: str | None
    """Its project. Null if it holds everywhere."""
    evidence: list[str]
    """The entries that it quotes, and then the last few in which it came up again."""
    found_by: FoundBy
    """Who found it."""
    source: str
    """The entity whose work it comes from."""
    ts_utc: str
    """When it was said or done."""
    group: str | None
    """The group that may read it."""
    user_id: str | None
    """The end user that it is for."""
    paths: list[str]
    """It holds only for files that fit one of these, in which `*` stands for any text."""
    branch: str | None
    """It holds only on this git branch."""
    names_files: list[str]
    """The files that its text names."""
    said_after: str | None
    """What the person had asked before, if their words need that to make sense."""
    rewording: str | None
    """How an agent or a model would put a rule. It is shown only to people."""
    error: str | None
    """The line by which a pitfall's error is known."""
    command: str | None
    """The form of the command that has the pitfall, if other commands give that error too."""
    read_from: str | None
    """The file that it was read from."""
    is_overview: bool
    """Whether it is a dream's overview of its project."""
    sessions: int
    """In how many sessions it has come up."""
    told: int
    """How often it has been told."""
    repeats: int
    """In how many sessions the instruction was repeated, or the error recurred, after it was
    first told."""
    conflicts: list[str]
    """The lessons that may disagree with it."""
    replaced_by: str | None
    """The lesson that has overruled it."""
    rewritten: list[str]
    """Those of the files that it names which have been written anew since."""
    is_anothers: bool
    """Whether it is another person's than the caller's, and no operator has confirmed it."""
    may_change: bool
    """Whether the caller may confirm, replace and forget it."""
    may_hold_everywhere: bool
    """Whether a person might want it to hold everywhere."""
    is_new: bool
    """Whether the loom did not have it before."""
    replaced: list[str]
    """The lessons that it has overruled."""
    restated: list[str]
    """Those of them that said the same, so that nobody gets a notice."""
    note: str | None
    """Why it is only suggested, if it is."""


class Forgotten(Model):
    """What came of forgetting a lesson, or of undoing that."""

    turn_id: str
    """The id of its entry."""
    seq: int
    """That entry's place in the log. `@` and this number is its short id."""
    kind: LessonKind
    """What it is."""
    state: LessonState
    """How it stands."""
    text: str
    """What it says. An agent or a model may have worded it, unless it is a rule."""
    project: str | None
    """Its project. Null if it holds everywhere."""
    evidence: list[str]
    """The entries that it quotes, and then the last few in which it came up again."""
    found_by: FoundBy
    """Who found it."""
    source: str
    """The entity whose work it comes from."""
    ts_utc: str
    """When it was said or done."""
    group: str | None
    """The group that may read it."""
    user_id: str | None
    """The end user that it is for."""
    paths: list[str]
    """It holds only for files that fit one of these, in which `*` stands for any text."""
    branch: str | None
    """It holds only on this git branch."""
    names_files: list[str]
    """The files that its text names."""
    said_after: str | None
    """What the person had asked before, if their words need that to make sense."""
    rewording: str | None
    """How an agent or a model would put a rule. It is shown only to people."""
    error: str | None
    """The line by which a pitfall's error is known."""
    command: str | None
    """The form of the command that has the pitfall, if other commands give that error too."""
    read_from: str | None
    """The file that it was read from."""
    is_overview: bool
    """Whether it is a dream's overview of its project."""
    sessions: int
    """In how many sessions it has come up."""
    told: int
    """How often it has been told."""
    repeats: int
    """In how many sessions the instruction was repeated, or the error recurred, after it was
    first told."""
    conflicts: list[str]
    """The lessons that may disagree with it."""
    replaced_by: str | None
    """The lesson that has overruled it."""
    rewritten: list[str]
    """Those of the files that it names which have been written anew since."""
    is_anothers: bool
    """Whether it is another person's than the caller's, and no operator has confirmed it."""
    may_change: bool
    """Whether the caller may confirm, replace and forget it."""
    may_hold_everywhere: bool
    """Whether a person might want it to hold everywhere."""
    shown_to: list[str]
    """The entities that were told it, and get a notice."""
    overruled: list[Lesson]
    """The lessons that it had overruled. They hold while it is forgotten."""


class FoundSecret(Model):
    """Where a secret was found. It does not hold the secret."""

    turn_id: str
    """The entry."""
    excerpt: str
    """What stands just before the secret, and then the mask."""


class TakenBack(Model):
    """What was taken back, or would be."""

    turn_ids: list[str]
    """The entries that were asked for, less any that were taken back already."""
    derived: list[str]
    """The threads and the knowledge built on them."""
    flagged: list[str]
    """Those of `derived` that are another's, and so are only flagged."""
    shown_to: list[str]
    """The entities that were shown any of this, and get a notice."""
    dry_run: bool
    """Whether nothing was changed."""
    copies: list[str]
    """After a redaction by text, the masked copies."""
    threads: list[str]
    """The threads that were named, and stand for their entries."""
    secrets: list[FoundSecret]
    """In a redaction of secrets, the first 200 that were found."""
    advice: list[str]
    """After a redaction, where copies may remain and what to do."""


class NewEntry(TypedDict, total=False):
    """An entry to store (schema 0.2)."""

    turn_id: str | None
    """The entry's id. Generated if absent."""
    source: str | None
    """The entity that it comes from."""
    event_type: str | None
    """What kind of event it is; by default `note`."""
    runtime: str | None
    """The runtime that writes it; by default `raw`."""
    ts_utc: datetime | str | float | None
    """When it happened; by default now. ISO 8601, RFC 2822, `date -u` output or an epoch
    number."""
    level: int | None
    """How distilled it is; by default 0."""
    session_id: str | None
    """The instance that writes it."""
    identity_hash: str | None
    """The SHA-256 of that instance's anchor."""
    project: str | None
    """The repository or workstream."""
    group: str | None
    """The group that it belongs to. Required at level 2."""
    content: str | None
    """Short readable text. Required unless `raw` is given."""
    raw: Any
    """The full payload: a string or any JSON."""
    context: dict[str, Any] | None
    """Structured detail."""
    provenance: dict[str, Any] | None
    """Who and what wrote it: usually `written_by`, `instance_hash` and `model`."""
    refs: list[str] | None
    """The entries that it is built on."""
    supersedes: list[str] | None
    """The stored entries that it corrects."""
    user_id: str | int | None
    """The end user that it belongs to: a text or a number. Only a read that names them is
    given it."""


class EntryFields(TypedDict, total=False):
    """An entry to store (schema 0.2)."""

    turn_id: str | None
    """The entry's id. Generated if absent."""
    source: str | None
    """The entity that it comes from."""
    event_type: str | None
    """What kind of event it is; by default `note`."""
    runtime: str | None
    """The runtime that writes it; by default `raw`."""
    ts_utc: datetime | str | float | None
    """When it happened; by default now. ISO 8601, RFC 2822, `date -u` output or an epoch
    number."""
    level: int | None
    """How distilled it is; by default 0."""
    session_id: str | None
    """The instance that writes it."""
    identity_hash: str | None
    """The SHA-256 of that instance's anchor."""
    project: str | None
    """The repository or workstream."""
    group: str | None
    """The group that it belongs to. Required at level 2."""
    raw: Any
    """The full payload: a string or any JSON."""
    context: dict[str, Any] | None
    """Structured detail."""
    provenance: dict[str, Any] | None
    """Who and what wrote it: usually `written_by`, `instance_hash` and `model`."""
    refs: list[str] | None
    """The entries that it is built on."""
    supersedes: list[str] | None
    """The stored entries that it corrects."""
    user_id: str | int | None
    """The end user that it belongs to: a text or a number. Only a read that names them is
    given it."""


class SearchOptions(TypedDict, total=False):
    """Asks for the entries that best match a text."""

    source: str | list[str] | None
    """The entity. Bookkeeping appears only when `loom` is asked for."""
    event_type: str | list[str] | None
    """The kind of event, such as note, prompt or thread."""
    runtime: str | list[str] | None
    """The runtime that wrote the entry."""
    session_id: str | list[str] | None
    """The session."""
    project: str | list[str] | None
    """The project; `-` for entries that have none, and `*` for all."""
    branch: str | list[str] | None
    """The git branch; `*` stands for any text."""
    file: str | list[str] | None
    """A file that was changed, from the top of its repository; `*` stands for any text."""
    group: str | list[str] | None
    """The group."""
    user_id: str | int | list[str | int] | None
    """The end user, whose entries are otherwise left out; `-` for entries that have none, and
    for an operator `*` for all."""
    level: int | list[int] | None
    """0 for raw events, 1 for threads, 2 to 4 for knowledge."""
    since: datetime | str | None
    """The earliest `ts_utc`, inclusive: a time, or an age such as `2h`."""
    until: datetime | str | None
    """The latest `ts_utc`, exclusive: a time, or an age."""
    history: bool | None
    """Include superseded and retracted entries."""
    limit: int | None
    """The most hits to return, 1 to 1,000. The default is 10."""
    explain: bool | None
    """Say why each hit ranks as it does."""
    compact: bool | None
    """Leave out each entry's `raw`, `refs` and `context`, and its `content` unless that is a
    call's one line."""
    utc_offset: int | None
    """The minutes by which the caller's clock is ahead of UTC, for dates in the text such as
    "yesterday"."""


class ListOptions(TypedDict, total=False):
    """The parameters of `GET /v1/entries`."""

    source: str | list[str] | None
    """The entity. Bookkeeping appears only when `loom` is asked for."""
    event_type: str | list[str] | None
    """The kind of event, such as note, prompt or thread."""
    runtime: str | list[str] | None
    """The runtime that wrote the entry."""
    session_id: str | list[str] | None
    """The session."""
    project: str | list[str] | None
    """The project; `-` for entries that have none, and `*` for all."""
    branch: str | list[str] | None
    """The git branch; `*` stands for any text."""
    file: str | list[str] | None
    """A file that was changed, from the top of its repository; `*` stands for any text."""
    group: str | list[str] | None
    """The group."""
    user_id: str | int | list[str | int] | None
    """The end user, whose entries are otherwise left out; `-` for entries that have none, and
    for an operator `*` for all."""
    level: int | list[int] | None
    """0 for raw events, 1 for threads, 2 to 4 for knowledge."""
    since: datetime | str | None
    """The earliest `ts_utc`, inclusive: a time, or an age such as `2h`."""
    until: datetime | str | None
    """The latest `ts_utc`, exclusive: a time, or an age."""
    history: bool | None
    """Include superseded and retracted entries."""
    order: str | None
    """`desc` (the default) or `asc`, by `ts_utc`."""
    after: int | None
    """List in order of arrival, starting after this `seq`."""
    limit: int | None
    """The most entries to return, 1 to 1,000. The default is 50."""
    cursor: str | None
    """The `next_cursor` of the page before."""
    around: str | None
    """List this entry amid those before and after it in its session, or else from its source:
    11 in all by default."""
    citing: str | None
    """Only entries with this id in their `refs`, such as its thread."""
    compact: bool | None
    """Leave out each entry's `raw` and `refs`. One with no `content` gets the start of its
    `raw` as that."""


class TailOptions(TypedDict, total=False):
    """The parameters of `GET /v1/tail`."""

    source: str | list[str] | None
    """The entity. Bookkeeping appears only when `loom` is asked for."""
    event_type: str | list[str] | None
    """The kind of event, such as note, prompt or thread."""
    runtime: str | list[str] | None
    """The runtime that wrote the entry."""
    session_id: str | list[str] | None
    """The session."""
    project: str | list[str] | None
    """The project; `-` for entries that have none, and `*` for all."""
    branch: str | list[str] | None
    """The git branch; `*` stands for any text."""
    file: str | list[str] | None
    """A file that was changed, from the top of its repository; `*` stands for any text."""
    group: str | list[str] | None
    """The group."""
    user_id: str | int | list[str | int] | None
    """The end user, whose entries are otherwise left out; `-` for entries that have none, and
    for an operator `*` for all."""
    level: int | list[int] | None
    """0 for raw events, 1 for threads, 2 to 4 for knowledge."""
    since: datetime | str | None
    """The earliest `ts_utc`, inclusive: a time, or an age such as `2h`."""
    until: datetime | str | None
    """The latest `ts_utc`, exclusive: a time, or an age."""
    history: bool | None
    """Include superseded and retracted entries."""
    after: int | None
    """Start after this `seq`, not at the end of the log. `Last-Event-ID` overrides it."""


class FormerName(TypedDict, total=False):
    """A name that a checkout has had."""

    name: str
    """The project."""
    since_utc: str | None
    """Before this time, the name may have been another repository's."""


class Checkout(TypedDict, total=False):
    """The clone of a repository that a session works in."""

    id: str
    """The `provenance.checkout` of the entries that were written in it."""
    former_names: list[FormerName] | None
    """The projects under which its work may have been stored without that id."""


Show = Literal["briefing", "news", "anchor", "recall"]


class LensRequest(TypedDict, total=False):
    """Asks for one tick of an entity's lens."""

    session_id: str | None
    """The session. Its first tick is a briefing; without one, every tick is."""
    project: str | None
    """Draw only from this project, from entries with none, and from watched projects."""
    user_id: str | int | None
    """The end user that the session serves. Their entries are drawn on too, and no other
    user's."""
    checkout: Checkout | None
    """The clone that the session works in. What was done there under another name comes to
    `project`."""
    focus: str | None
    """Text to be relevant to."""
    prompt: str | None
    """What the session has just been asked. Earlier work on its subject is recalled, if there
    is any."""
    error: str | None
    """What a call has just failed with. How that error was got round before is recalled."""
    command: str | None
    """The command that failed, which helps to choose among the ways round its `error`."""
    change: str | None
    """A change to shared infrastructure that is about to be made, as in `terraform apply`. The
    lessons that name its program are recalled, and the last work that made such a change."""
    files: list[str] | None
    """Up to four files that have just been opened, from the project's top folder. What was
    decided about them is recalled."""
    branch: str | None
    """The session's git branch. Recalled work names its own if that is another."""
    subagent: str | None
    """Any name for a subagent of the session, which has a context of its own and so is shown
    things afresh."""
    loaded: list[int] | None
    """The digest of each line of the instruction files that the runtime has loaded. Such
    lessons are not briefed."""
    budget_tokens: int | None
    """The most that `text` may take, at three bytes a token, in place of the lens's own
    budget."""
    max_bytes: int | None
    """A ceiling on `text` whatever the budget, for a runtime that caps what it is given."""
    peek: bool | None
    """Show what the tick would give, and change nothing."""
    show: Show | None
    """What to show, in place of all that the session has not been shown."""
    memory_only: bool | None
    """Leave out the anchor and the session's own working copy, for a session that keeps those
    itself."""
    headless: bool | None
    """Whether nobody is at the session, so that its agent is not invited to keep a rule from
    its `prompt`."""
    without_tools: bool | None
    """Whether the model lacks Loom's tools, so that `text` names none, and is empty if there
    is nothing to tell."""
    explain: bool | None
    """Give each entry of the reply its `ranking`, and say what was `passed_over`."""
    received: int | None
    """The last `tick` of this session that reached the caller, or 0. If the one before this
    did not, what it showed is shown again."""


class QueueReport(TypedDict, total=False):
    """How an offline queue stands."""

    queued: int | None
    """Entries that wait to be sent."""
    set_aside: int | None
    """Lines that were refused."""
    undelivered: int | None
    """Entries given up past the cap, of which no `gap` has yet told."""
    failing_since: str | None
    """Since when sending has failed."""
    error: str | None
    """Why it last failed."""


class Heartbeat(TypedDict, total=False):
    """What a session says of itself. A field that is left out keeps its last value."""

    session_id: str | None
    """The session."""
    identity_hash: str | None
    """The hash of the anchor that it holds."""
    task: str | None
    """What it is doing. An empty text says that it is idle."""
    context_used: float | None
    """The share of its context window that is full, from 0 to 1."""
    queue: QueueReport | None
    """How the offline queue on its machine stands."""
    health: Any
    """Its machine's vitals, as any JSON. `host` in it tells one machine's queue from
    another's."""
    route: Any
    """The model that it uses, and how that is doing, as any JSON."""
    ended: bool | None
    """Whether this is the session's last word."""


class LearnOptions(TypedDict, total=False):
    """Adds a lesson."""

    kind: LessonKind | None
    """`rule`, `pitfall`, `decision`, `howto` or `fact`. The default is that of what it
    replaces, or else `rule`."""
    project: str | None
    """Its project. Give this or `everywhere`."""
    everywhere: bool | None
    """Make it hold in every project. Only a person may."""
    paths: list[str] | None
    """Narrow it to files that fit one of these, in which `*` stands for any text."""
    branch: str | None
    """Narrow it to this git branch."""
    group: str | None
    """The group that may read it, unless its evidence has one."""
    user_id: str | int | None
    """The end user that it is for. Only a lens that names them is told it."""
    replaces: list[str] | None
    """The lessons that it overrules."""
    found_by: FoundBy | None
    """`person` (the default), which confirms it; or `agent`, `dream` or `import`, which only
    propose it."""
    quotes: list[str] | None
    """A proposal's evidence, word for word. For a rule, whole sentences that a person typed."""
    source: str | None
    """The entity that it is stored under. The default is the caller's."""
    names_files: list[str] | None
    """The files that its text names, so that it can say if one goes."""
    read_from: str | None
    """The file that it was read from."""
    is_overview: bool | None
    """Whether it is the project's overview, which takes the place of the last."""
    dry_run: bool | None
    """Say what would be kept, and change nothing."""


class LessonOptions(TypedDict, total=False):
    """The parameters of `GET /v1/lessons`."""

    project: str | None
    """Only those that hold in this project; `-` for those that hold everywhere. The default is
    every project."""
    state: str | list[str] | None
    """`suggested`, `active`, `confirmed`, `replaced` or `forgotten`. The default is those in
    force."""
    kind: str | list[str] | None
    """`rule`, `pitfall`, `decision`, `howto` or `fact`."""
    file: str | None
    """Only those that name this file, or are narrowed to it."""
    user_id: str | int | None
    """Also those for this end user; for an operator, `*` for all."""
    review: bool | None
    """List what a person should look at: lessons that do not work, those that may disagree,
    and suggestions."""


class TakeBackOptions(TypedDict, total=False):
    """Asks to retract or redact entries: by `turn_ids`, or by `session_id`, `source`,
    `project` or `user_id` with any other filters. A filter takes one value or a list."""

    session_id: str | list[str] | None
    """The entries of this session."""
    source: str | list[str] | None
    """The entries of this entity."""
    event_type: str | list[str] | None
    """Only those of this type."""
    runtime: str | list[str] | None
    """Only those of this runtime."""
    project: str | list[str] | None
    """The entries of this project."""
    branch: str | list[str] | None
    """Only those of this branch."""
    file: str | list[str] | None
    """Only those that changed this file."""
    group: str | list[str] | None
    """Only those of this group."""
    user_id: str | int | list[str | int] | None
    """The entries of this end user."""
    level: int | list[int] | None
    """Only those of this level."""
    since: datetime | str | None
    """Only those from this time on, or this age."""
    until: datetime | str | None
    """Only those before this time or age."""
    text: str | None
    """To redact only: replace every entry that holds this text with a masked copy. It is never
    stored."""
    secrets: bool | None
    """To redact only: replace every entry that the masking rules find a secret in with a
    masked copy."""
    secret_patterns: list[str] | None
    """With `secrets`: regular expressions for more of them, beside the server's."""
    secret_files: list[str] | None
    """With `secrets`: patterns for more files of them, beside the server's."""
    reason: str | None
    """Why. Those who were shown the entries are told this."""
    dry_run: bool | None
    """Say what would happen, and change nothing."""
    undo: bool | None
    """To retract only: reverse the retraction of these entries."""
