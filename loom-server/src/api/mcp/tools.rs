//! The tools: what each takes, and what it does.

use std::sync::LazyLock;

use jiff::Timestamp;
use loom_schemas::{
    AnchorRequest, Heartbeat, Hits, Json, LensRequest, ListQuery, Name, NewEntry, Page,
    SearchQuery, TakeBack,
};
use rmcp::model::{JsonObject, Tool};
use serde_json::{Value, json};

use super::schema::Kind::{Flag, Fraction, Number, Text, Texts};

use super::{
    Backend, Delivery, Handler,
    arguments::Arguments,
    results,
    results::{FRAMING, RESULT_BYTES},
    schema::{Argument, Spec, argument},
};

const PAGE_ENTRIES: usize = 20;

const FILTERS: &[Argument] = &[
    argument("source", Text, "Only this entity"),
    argument("event_type", Text, "Only this type, such as note, prompt, tool_call or thread"),
    argument("runtime", Text, ""),
    argument("session_id", Text, ""),
    argument("project", Text, "Only this project; * for all"),
    argument("branch", Text, "Only this git branch"),
    argument("file", Text, "Only what changed this path, from the repository's top"),
    argument("group", Text, ""),
    argument("level", Number, "0 raw events, 1 threads, 2 to 4 knowledge"),
    argument("since", Text, "A time, or an age such as 2h or 7d"),
    argument("until", Text, "A time or an age"),
    argument("history", Flag, "Include superseded and retracted entries"),
    argument("limit", Number, ""),
];
const ENTITY: Argument = argument("entity", Text, "Your entity's name, unless it is configured");
const OFFSET: Argument = argument("offset", Number, "The next_offset of the part before");

const APPEND: Spec = Spec {
    name: "loom_append",
    about: "Write one entry to the shared memory: a decision, finding or warning that another agent, or a later \
        session, should know. Use event_type working_copy to leave your next session a handover.",
    arguments: &[&[
        argument("content", Text, "Short text that makes sense on its own"),
        argument("source", Text, "Your entity's name, unless it is configured"),
        argument("event_type", Text, "Default note; distress calls your operator at once"),
        argument("session_id", Text, ""),
        argument("project", Text, "The repository or workstream"),
        argument("raw", Text, "The full payload"),
        argument(
            "level",
            Number,
            "0 event (default), 2 group knowledge, 3 fleet knowledge, 4 knowledge base",
        ),
        argument("group", Text, "Required at level 2"),
        argument("refs", Texts, "The turn_ids that this is built on"),
        argument("supersedes", Texts, "The turn_ids that this corrects"),
        argument("discipline", Text, "The discipline that this marks done, or says why not"),
        argument("turn_id", Text, "An id of your own, which makes a retry safe"),
    ]],
    required: &["content"],
    read_only: false,
};

const QUERY: Spec = Spec {
    name: "loom_query",
    about: "List entries of the shared memory by filter, the newest first. Level 1 gives threads: summaries of work.",
    arguments: &[
        FILTERS,
        &[
            argument("order", Text, "desc (default) or asc"),
            argument("after", Number, "List in order of arrival after this seq"),
            argument("around", Text, "A turn_id, to list with what came before and after it"),
            argument("cursor", Text, "The next_cursor of the page before"),
        ],
    ],
    required: &[],
    read_only: true,
};

const SEARCH: Spec = Spec {
    name: "loom_search",
    about: "Search the shared memory with a question, words, a path or a pasted error. Returns snippets, the best \
        first. Then loom_query with around shows a hit's neighbours, and loom_get reads one whole.",
    arguments: &[
        &[argument("query", Text, "Any text"), argument("explain", Flag, "Say why each hit ranks")],
        FILTERS,
    ],
    required: &["query"],
    read_only: true,
};

const GET: Spec = Spec {
    name: "loom_get",
    about: "Read one entry whole, with its payload. A large one comes in parts.",
    arguments: &[&[argument("turn_id", Text, ""), OFFSET]],
    required: &["turn_id"],
    read_only: true,
};

const LENS: Spec = Spec {
    name: "loom_lens",
    about: "Get what you should know now. A session's first call is a briefing: your anchor, a handover and recent \
        work. Later calls with the same session_id give only what is new.",
    arguments: &[&[
        ENTITY,
        argument("session_id", Text, "Any name for this session; keep it the same"),
        argument("project", Text, "Draw only on this project; * for all"),
        argument("focus", Text, "What you are working on"),
        argument("budget_tokens", Number, ""),
        argument("peek", Flag, "Look without marking anything as shown"),
    ]],
    required: &[],
    read_only: false,
};

const RETRACT: Spec = Spec {
    name: "loom_retract",
    about: "Take back entries of your own that are wrong. They are hidden, with what you built on them, and every \
        agent that was shown them is told. To replace one instead, append with supersedes.",
    arguments: &[&[
        argument("turn_ids", Texts, "The entries; a thread's id takes back all that it covers"),
        argument("reason", Text, "Why; their readers are told this"),
        argument("dry_run", Flag, "Only say what would happen"),
    ]],
    required: &["turn_ids"],
    read_only: false,
};

const ANCHOR: Spec = Spec {
    name: "rig_anchor_load",
    about: "Load your anchor, the identity file that your operator wrote, and its identity_hash.",
    arguments: &[&[
        ENTITY,
        argument("session_id", Text, "A session keeps the anchor that it first loaded"),
        OFFSET,
    ]],
    required: &[],
    read_only: false,
};

const HEARTBEAT: Spec = Spec {
    name: "rig_heartbeat",
    about: "Say that you are alive and what you are doing. Returns whether you hold the right anchor, your \
        disciplines, notices, and alerts that say what to do.",
    arguments: &[&[
        ENTITY,
        argument("session_id", Text, ""),
        argument("identity_hash", Text, "From rig_anchor_load"),
        argument("task", Text, "What you are doing"),
        argument("context_used", Fraction, "The share of your context that is full, 0 to 1"),
        argument("route", Text, "The model that you run on"),
    ]],
    required: &[],
    read_only: false,
};

const SPECS: [&Spec; 8] = [&APPEND, &QUERY, &SEARCH, &GET, &LENS, &RETRACT, &ANCHOR, &HEARTBEAT];

pub(super) fn all() -> &'static [Tool] {
    static TOOLS: LazyLock<[Tool; SPECS.len()]> = LazyLock::new(|| SPECS.map(Spec::tool));
    &*TOOLS
}

type Answer = Result<String, String>;

impl<B: Backend> Handler<B> {
    /// `None` if there is no such tool.
    pub(super) async fn call(&self, name: &str, given: JsonObject) -> Option<Answer> {
        // Several clients refuse a whole server for one dotted name, so that spelling is not listed.
        let name = if name == "rig.anchor.load" { ANCHOR.name } else { name };
        let spec = SPECS.into_iter().find(|spec| spec.name == name)?;
        let answer = async {
            let arguments = Arguments::new(spec, given)?;
            if name == APPEND.name {
                // An entry may have any field, so none is unknown.
                return self.append(arguments).await;
            }
            arguments.check_known(spec)?;
            match name {
                "loom_query" => self.query(arguments).await,
                "loom_search" => self.search(arguments).await,
                "loom_get" => self.get(arguments).await,
                "loom_lens" => self.lens(arguments).await,
                "loom_retract" => self.retract(arguments).await,
                "rig_anchor_load" => self.anchor(arguments).await,
                "rig_heartbeat" => self.heartbeat(arguments).await,
                _ => unreachable!("every listed tool has an arm"),
            }
        };
        Some(answer.await)
    }

    async fn append(&self, mut arguments: Arguments) -> Answer {
        // The other tools call it `entity`.
        let named: Option<Name> = arguments.take("entity")?;
        arguments.or_default("source", named.as_deref().or(self.defaults.entity.as_deref()));
        arguments.or_default("runtime", self.defaults.runtime.as_deref());
        let discipline: Option<Name> = arguments.take("discipline")?;
        let mut fields = arguments.into_object();
        let is_for_all = fields.get("project").is_some_and(|project| project == "*");
        fields.retain(|name, value| name != "project" || value != "*");
        let mut entry = NewEntry::parse(Value::Object(fields).to_string().as_bytes())
            .map_err(|rejection| rejection.reason)?;
        // A correction stays in the project and the group of what it corrects.
        if entry.supersedes.is_empty() && !is_for_all {
            entry.project = entry.project.or_else(|| self.defaults.project.clone());
        }
        if let Some(discipline) = discipline {
            entry.context.set("discipline", &discipline);
        }
        match self.backend.append(entry).await? {
            Delivery::Answered(result) if result.status.is_safe() => {
                Ok(Json::of(&result).text().to_owned())
            }
            Delivery::Answered(result) => {
                Err(result.reason().unwrap_or("the entry was refused").to_owned())
            }
            Delivery::Queued { turn_id, beacon } => {
                let note = "The server is away. The entry is safe on disk, and will be sent.";
                let note = beacon.map_or(note.to_owned(), |beacon| format!("{note} {beacon}"));
                Ok(json!({"turn_id": turn_id, "status": "queued", "note": note}).to_string())
            }
        }
    }

    async fn query(&self, mut arguments: Arguments) -> Answer {
        arguments.scope_to(self.defaults.project.as_deref());
        let warning = arguments.warning();
        let mut query = ListQuery::parse(&arguments.into_query(), Timestamp::now())
            .map_err(|error| error.to_string())?;
        let usual = query.around.is_none().then_some(PAGE_ENTRIES);
        query.limit = query.limit.or(usual).map(|limit| limit.min(4 * PAGE_ENTRIES));
        // A page that is too large is asked for again, shorter, so that its cursor skips nothing.
        loop {
            let Page { entries, next_cursor } = self.backend.list(query.clone()).await?;
            let render = |bytes| {
                let summary = |entry| {
                    results::summary(
                        entry,
                        "content",
                        &loom_schemas::Entry::gist(entry).unwrap_or_default(),
                        bytes,
                    )
                };
                let mut result = json!({"note": FRAMING, "entries": entries.iter().map(summary).collect::<Vec<_>>(), "next_cursor": next_cursor});
                warning.as_deref().inspect(|warning| result["warning"] = (*warning).into());
                result
            };
            match results::roomiest(render) {
                Some(text) => return Ok(text),
                None => query.limit = Some(entries.len() * 2 / 3).filter(|limit| *limit > 0),
            }
            if query.limit.is_none() {
                return Err("the next entry is too large to list".into());
            }
        }
    }

    async fn search(&self, mut arguments: Arguments) -> Answer {
        let text: Option<String> = arguments.take("query")?;
        arguments.or_default("q", text.as_deref());
        arguments.scope_to(self.defaults.project.as_deref());
        let warning = arguments.warning();
        let mut query = SearchQuery::parse(&arguments.into_query(), Timestamp::now())
            .map_err(|error| error.to_string())?;
        query.compact = true;
        let Hits { hits, note, .. } = self.backend.search(query).await?;
        let shown = |count: usize| {
            results::roomiest(|bytes| {
                let shown: Vec<_> =
                    hits[..count].iter().map(|hit| results::hit(hit, bytes)).collect();
                let mut result = json!({"note": FRAMING, "hits": shown});
                if let Some(note) = &note {
                    result["search"] = note.as_str().into();
                }
                warning.as_deref().inspect(|warning| result["warning"] = (*warning).into());
                if count < hits.len() {
                    result["left_out"] = format!(
                        "{} weaker hits; narrow the search with filters",
                        hits.len() - count
                    )
                    .into();
                }
                result
            })
        };
        (0..=hits.len().min(4 * PAGE_ENTRIES))
            .rev()
            .find_map(shown)
            .ok_or_else(|| "no hit fits in a result".into())
    }

    async fn get(&self, mut arguments: Arguments) -> Answer {
        let id = arguments.take("turn_id")?.ok_or("turn_id: is missing")?;
        let offset = arguments.take("offset")?.unwrap_or(0);
        results::whole_or_part(Json::of(&self.backend.get(id).await?).text(), offset)
    }

    async fn lens(&self, mut arguments: Arguments) -> Answer {
        arguments.or_default("project", self.defaults.project.as_deref());
        let mut request = LensRequest::default();
        request.session_id = arguments.take("session_id")?;
        request.project = arguments.take("project")?;
        request.focus = arguments.take("focus")?;
        request.budget_tokens = arguments.take("budget_tokens")?;
        request.peek = arguments.take("peek")?;
        // Escaping can double the text, and a tick that is recorded as shown must not be cut.
        request.max_bytes = Some(RESULT_BYTES / 2);
        let reply = self.backend.lens(self.entity(&mut arguments)?, request).await?;
        Ok(if reply.text.is_empty() { "Nothing new.".to_owned() } else { reply.text })
    }

    async fn retract(&self, mut arguments: Arguments) -> Answer {
        const IDS_LISTED: usize = 20;
        let mut request = TakeBack::default();
        request.turn_ids = arguments.take_all("turn_ids")?;
        if request.turn_ids.is_empty() {
            return Err("turn_ids: is empty; name the entries".into());
        }
        request.reason = arguments.take("reason")?;
        request.dry_run = arguments.take("dry_run")?.unwrap_or(false);
        let mut result = json!(self.backend.retract(request).await?);
        let mut counts = JsonObject::new();
        for (name, list) in result.as_object_mut().into_iter().flatten() {
            if let Some(list) = list.as_array_mut().filter(|list| list.len() > IDS_LISTED) {
                counts.insert(name.clone(), list.len().into());
                list.truncate(IDS_LISTED);
            }
        }
        if !counts.is_empty() {
            result["in_all"] = counts.into();
        }
        Ok(result.to_string())
    }

    async fn anchor(&self, mut arguments: Arguments) -> Answer {
        let mut request = AnchorRequest::default();
        request.session_id = arguments.take("session_id")?;
        let offset = arguments.take("offset")?.unwrap_or(0);
        let (reply, age) = self.backend.anchor(self.entity(&mut arguments)?, request).await?;
        let mut document = loom_schemas::Object::default();
        document.set("identity_hash", &reply.identity_hash);
        document.set("anchor", &reply.anchor);
        if let Some(age) = age {
            document.set("cached", &format!("The server is away. This copy is {age} old."));
        }
        results::whole_or_part(Json::of(&document).text(), offset)
    }

    async fn heartbeat(&self, mut arguments: Arguments) -> Answer {
        let mut beat = Heartbeat::default();
        beat.session_id = arguments.take("session_id")?;
        beat.identity_hash = arguments.take("identity_hash")?;
        beat.task = arguments.take("task")?;
        beat.context_used = arguments.take("context_used")?;
        beat.route = arguments.take::<String>("route")?.map(|route| Json::of(&route));
        let reply = self.backend.heartbeat(self.entity(&mut arguments)?, beat).await?;
        Ok(results::heartbeat(&reply))
    }

    fn entity(&self, arguments: &mut Arguments) -> Result<Name, String> {
        let entity = arguments.take("entity")?.or_else(|| self.defaults.entity.clone());
        entity.ok_or_else(|| "entity: is missing; give your entity's name".into())
    }
}
