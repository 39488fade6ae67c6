//! What each tool does.

use loom_schemas::{
    AnchorRequest, Entry, Filter, FoundBy, Heartbeat, Hits, Json, LearnRequest, Learned,
    LensRequest, LessonKind, ListQuery, Name, NewEntry, Page, Query, SearchQuery, TakeBack, TurnId,
    peer,
};
use rmcp::model::JsonObject;
use serde_json::{Value, json};

use super::{
    Backend, Delivery, Fixed, Handler,
    arguments::Arguments,
    results::{self, FRAMING, RESULT_BYTES},
    specs::{Ask, Beat, Get, Learn, Lens, LoadAnchor, Retract, TOOLS},
};

const PAGE_ENTRIES: usize = 20;

type Answer = Result<String, String>;

impl<B: Backend> Handler<B> {
    /// `None` if there is no such tool.
    pub(super) async fn call(&self, name: &str, mut given: JsonObject) -> Option<Answer> {
        // Several clients refuse a whole server for one dotted name, so that spelling is not listed.
        let name = if name == "rig.anchor.load" { "rig_anchor_load" } else { name };
        self.defaults.fixed.apply(name, &mut given);
        let arguments = Arguments::new(TOOLS.iter().find(|spec| spec.tool.name == name)?, given);
        let answer = async {
            match name {
                "loom_append" => self.append(arguments.given).await,
                "loom_query" => self.query(arguments).await,
                "loom_search" => self.search(arguments).await,
                "loom_get" => self.get(arguments.read()?).await,
                "loom_lens" => self.lens(arguments.read()?).await,
                "loom_learn" => self.learn(arguments.read()?).await,
                "loom_ask" => self.ask(arguments.read()?).await,
                "loom_retract" => self.retract(arguments.read()?).await,
                "rig_anchor_load" => self.anchor(arguments.read()?).await,
                "rig_heartbeat" => self.heartbeat(arguments.read()?).await,
                _ => unreachable!("every listed tool has an arm"),
            }
        };
        Some(answer.await)
    }

    async fn append(&self, mut fields: JsonObject) -> Answer {
        if !fields.contains_key("content") {
            return Err("content: is missing".into());
        }
        let mut take = |field| {
            let name = fields.shift_remove(field).map(serde_json::from_value::<Name>);
            name.transpose().map_err(|problem| format!("{field}: {problem}"))
        };
        // The other tools call the source `entity`.
        let (entity, discipline) =
            (take("entity")?.or_else(|| self.defaults.entity.clone()), take("discipline")?);
        for (field, default) in [("source", entity), ("runtime", self.defaults.runtime.clone())] {
            default.map(|name| fields.entry(field).or_insert_with(|| json!(name)));
        }
        let is_for_all = fields.get("project").is_some_and(|project| project == "*");
        fields.retain(|name, value| name != "project" || value != "*");
        let mut entry = NewEntry::parse(Value::Object(fields).to_string().as_bytes())
            .map_err(|rejection| rejection.reason)?;
        self.require_own(&entry.supersedes).await?;
        // A correction stays in the project and the group of what it corrects.
        if entry.supersedes.is_empty() && !is_for_all {
            entry.project = entry.project.or_else(|| self.defaults.project.clone());
        }
        if let Some(discipline) = discipline {
            entry.context.set("discipline", &discipline);
        }
        self.deliver(entry).await
    }

    async fn ask(&self, Ask { text, to, answers, entity }: Ask) -> Answer {
        let (entity, Fixed { project, user_id, .. }) = (self.entity(entity)?, &self.defaults.fixed);
        let entry = match (&to, answers) {
            (_, Some(id)) => {
                let question = self.reachable(&id, user_id.as_ref()).await?;
                peer::answer(&entity, &question, &text)
            }
            (Some(to), None) => peer::question(&entity, to, &text),
            (None, None) => return Err("to: is missing; name the entity to ask".into()),
        };
        let mut entry = entry.map_err(|rejection| rejection.reason)?;
        (entry.runtime, entry.project) =
            (self.defaults.runtime.clone(), entry.project.or(project.clone()));
        let sent = self.deliver(entry.with_user_id(user_id.clone())).await?;
        let Some(to) = to else { return Ok(sent) };
        match self.backend.list(ListQuery::newest(1, Filter::of_source(&to))).await {
            Ok(page) if page.entries.is_empty() => {
                Ok(format!("{sent}\nNothing by {to} is known yet. Check that name."))
            }
            _ => Ok(sent),
        }
    }

    async fn deliver(&self, entry: NewEntry) -> Answer {
        match self.backend.append(entry).await? {
            Delivery::Answered(result) if result.status.is_safe() => {
                Ok(Json::of(&result).text().to_owned())
            }
            Delivery::Answered(result) => {
                Err(result.reason().unwrap_or("the entry was refused").to_owned())
            }
            Delivery::Queued { turn_id, direct_alert } => {
                let note = "The server is away. The entry is safe on disk, and will be sent.";
                let note = direct_alert
                    .map_or(note.to_owned(), |direct_alert| format!("{note} {direct_alert}"));
                Ok(json!({"turn_id": turn_id, "status": "queued", "note": note}).to_string())
            }
        }
    }

    async fn query(&self, mut arguments: Arguments<'_>) -> Answer {
        arguments.scope_to(self.defaults.project.as_deref());
        let warning = arguments.warning();
        let mut query = ListQuery::of(&arguments.values()?).map_err(|error| error.to_string())?;
        let usual = query.around.is_none().then_some(PAGE_ENTRIES);
        query.limit = query.limit.or(usual).map(|limit| limit.min(4 * PAGE_ENTRIES));
        // A page that is too large is asked for again, shorter, so that its cursor skips nothing.
        loop {
            let Page { entries, next_cursor } = self.backend.list(query.clone()).await?;
            let render = |bytes| {
                let summary = |entry: &Entry| {
                    results::summary(entry, "content", &entry.gist().unwrap_or_default(), bytes)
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

    async fn search(&self, mut arguments: Arguments<'_>) -> Answer {
        arguments.scope_to(self.defaults.project.as_deref());
        let warning = arguments.warning();
        let mut values = arguments.values()?;
        values["q"] = values.as_object_mut().and_then(|it| it.remove("query")).into();
        let mut query = SearchQuery::of(&values).map_err(|error| error.to_string())?;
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
                    let weaker = hits.len() - count;
                    result["left_out"] =
                        format!("{weaker} weaker hits; narrow the search with filters").into();
                }
                result
            })
        };
        (0..=hits.len().min(4 * PAGE_ENTRIES))
            .rev()
            .find_map(shown)
            .ok_or_else(|| "no hit fits in a result".into())
    }

    async fn get(&self, Get { turn_id, offset, user_id }: Get) -> Answer {
        let entry = self.reachable(&turn_id, user_id.as_ref()).await?;
        results::whole_or_part(Json::of(&entry).text(), offset.unwrap_or(0))
    }

    /// A short id is easy to guess, so another user's or project's entry is refused.
    async fn reachable(&self, turn_id: &TurnId, user_id: Option<&String>) -> Result<Entry, String> {
        let entry = self.backend.get(turn_id.clone()).await?;
        if entry.user_id().is_some_and(|own| Some(&own) != user_id) {
            return Err(format!("{turn_id} is an end user's entry, and this call is not for them"));
        }
        let fixed = self.defaults.fixed.project.as_ref();
        if entry.project.as_ref().zip(fixed).is_some_and(|(own, fixed)| own != fixed) {
            return Err(format!("{turn_id} is another project's entry"));
        }
        Ok(entry)
    }

    async fn lens(&self, call: Lens) -> Answer {
        let mut request = LensRequest::default()
            .with_session_id(call.session_id)
            .with_project(call.project.or_else(|| self.defaults.project.clone()))
            .with_user_id(call.user_id)
            .with_focus(call.focus)
            .recalling(call.prompt, call.error, call.file)
            .with_budget_tokens(call.budget_tokens)
            .with_peek(call.peek);
        // Escaping can double the text, and a tick that is recorded as shown must not be cut.
        request.max_bytes = Some(RESULT_BYTES / 2);
        let nothing = if request.show.is_some() { "Nothing is recalled." } else { "Nothing new." };
        let reply = self.backend.lens(self.entity(call.entity)?, request).await?;
        Ok(if reply.text.is_empty() { nothing.to_owned() } else { reply.text })
    }

    async fn learn(&self, call: Learn) -> Answer {
        let request = LearnRequest::default()
            .with_found_by(FoundBy::Agent)
            .with_kind(call.kind)
            .with_text(call.text)
            .with_user_id(call.user_id)
            .with_quotes(Vec::from_iter(call.quote))
            .with_replaces(Vec::from_iter(call.replaces))
            .with_project(call.project.or_else(|| self.defaults.project.clone()))
            .with_source(self.defaults.entity.clone());
        let Some(Learned { lesson, is_new, note, .. }) = self.backend.learn(request).await? else {
            return Ok("The server is away. The lesson is safe on disk, and will be checked when it is back.".into());
        };
        let (id, state) = (TurnId::short(lesson.seq), lesson.state);
        let why = note.map(|note| format!(", since {note}")).unwrap_or_default();
        let words = match lesson.kind {
            LessonKind::Rule => format!(" Its words are: {}", lesson.text),
            _ => String::new(),
        };
        Ok(format!(
            "{} {id}. It is {state}{why}.{words}",
            if is_new { "Kept as" } else { "The loom has this as" }
        ))
    }

    async fn retract(&self, call: Retract) -> Answer {
        const IDS_LISTED: usize = 20;
        self.require_own(&call.turn_ids).await?;
        let request = TakeBack::default()
            .with_turn_ids(call.turn_ids)
            .with_reason(call.reason)
            .with_dry_run(call.dry_run.unwrap_or(false));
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

    async fn anchor(&self, call: LoadAnchor) -> Answer {
        let request = AnchorRequest::default().with_session_id(call.session_id);
        let offset = call.offset.unwrap_or(0);
        let (reply, age) = self.backend.anchor(self.entity(call.entity)?, request).await?;
        let mut document = loom_schemas::Object::default();
        document.set("identity_hash", &reply.identity_hash);
        document.set("anchor", &reply.anchor);
        if let Some(age) = age {
            document.set("cached", &format!("The server is away. This copy is {age} old."));
        }
        results::whole_or_part(Json::of(&document).text(), offset)
    }

    async fn heartbeat(&self, call: Beat) -> Answer {
        let beat = Heartbeat::default()
            .with_session_id(call.session_id)
            .with_identity_hash(call.identity_hash)
            .with_task(call.task)
            .with_context_used(call.context_used)
            .with_route(call.route.map(|route| Json::of(&route)));
        let reply = self.backend.heartbeat(self.entity(call.entity)?, beat).await?;
        Ok(results::heartbeat(&reply))
    }

    /// Whoever talks to the model must not change what other users or projects are told.
    async fn require_own(&self, ids: &[TurnId]) -> Result<(), String> {
        let Fixed { user_id, project, .. } = &self.defaults.fixed;
        for id in ids.iter().filter(|_| user_id.is_some() || project.is_some()) {
            let entry = self.backend.get(id.clone()).await?;
            if user_id.is_some() && entry.user_id() != *user_id {
                return Err(format!("{id} is not this user's entry, so it cannot be changed here"));
            }
            if project.is_some() && entry.project != *project {
                return Err(format!(
                    "{id} is not this project's entry, so it cannot be changed here"
                ));
            }
        }
        Ok(())
    }

    fn entity(&self, named: Option<Name>) -> Result<Name, String> {
        let entity = named.or_else(|| self.defaults.entity.clone());
        entity.ok_or_else(|| "entity: is missing; give your entity's name".into())
    }
}
