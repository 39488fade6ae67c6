use std::collections::HashSet;

use loom_client::{
    Delivery, Entry, Filter, Lesson, Level, ListQuery, Name, SearchQuery, TakeBack, TurnId,
};
use loom_schemas::{
    event_type,
    text::{count, framed, label, quotation, shorten},
};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    code,
    session_context::SessionContext,
    tool::{Context, Failure, Output, Tool, ToolResult, given},
};

const HITS: usize = 8;
const HIT_BYTES: usize = 1200;
const ENTRY_BYTES: usize = 16 << 10;
/// How many learnings are looked through, and how many entries one call may name.
const LEARNINGS: usize = 200;
const IDS: usize = 50;

/// Your lasting memory, which the fleet shares, and a map of the code. learn stores one fact that will
/// still matter, in words that stand alone. recall searches all that is stored, or with an id reads one
/// entry. retract takes back an entry of yours that is wrong, and tells those who were shown it. reflect
/// lists what you have learnt here; with a text and ids, it stores one conclusion that cites those entries,
/// in place of those that are your learnings. prune lists your learnings that are repeated or unfounded;
/// with ids, it retracts them. index brings the map up to date. pack gives the code that matters for the
/// task in text, and what is known of those files.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Rem {
    action: Action,
    /// The fact, the words to search for, the reason to retract, or the task.
    text: Option<String>,
    /// The entry to read or retract. For learn, an entry of yours that this corrects.
    id: Option<String>,
    /// For reflect and prune.
    ids: Option<Vec<String>>,
    /// For pack: the most tokens that it may take, 4000 unless given.
    budget: Option<usize>,
    /// For learn: it holds in every project, and not only in this one.
    everywhere: Option<bool>,
    /// For learn: make it the knowledge of this group, and of nobody outside it.
    group: Option<String>,
    /// For learn: the discipline of yours that this records as done.
    discipline: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Action {
    Learn,
    Recall,
    Retract,
    Reflect,
    Prune,
    Index,
    Pack,
}

impl Tool for Rem {
    const NAME: &str = "rem";

    fn is_read_only(&self) -> bool {
        match self.action {
            Action::Recall | Action::Index | Action::Pack => true,
            Action::Reflect => given(self.text.as_ref()).is_none(),
            Action::Prune => self.id.is_none() && self.ids.is_none(),
            Action::Learn | Action::Retract => false,
        }
    }

    fn group(&self) -> Option<&str> {
        given(self.group.as_ref())
    }

    async fn run(self, context: &Context) -> ToolResult {
        let session = &context.session;
        let ids = self.id.iter().chain(self.ids.iter().flatten()).filter_map(|id| given(Some(id)));
        let ids = ids.map(str::parse).collect::<Result<Vec<TurnId>, _>>()?;
        if ids.len() > IDS {
            return Err(format!("Give at most {IDS} ids.").into());
        }
        match (self.action, given(self.text.as_ref()), ids.as_slice()) {
            (Action::Learn, Some(text), _) => {
                self.learn(session, text, own_entries(session, &ids).await?, Vec::new()).await
            }
            (Action::Recall, _, [id, ..]) => {
                let entry = readable(session, id).await?;
                let texts: Vec<_> = entry.texts().collect();
                Ok(Output::of(framed(&quote(&entry, &shorten(&texts.join("\n"), ENTRY_BYTES)))))
            }
            (Action::Recall, Some(text), []) => recall(session, text).await,
            (Action::Retract, _, []) => Err("retract needs an id.".into()),
            (Action::Reflect, Some(text), _) => self.reflect(session, text, &ids).await,
            (Action::Reflect, None, _) => {
                Ok(listed(&learnings(session).await?, "You have learnt nothing here."))
            }
            (Action::Prune, _, []) => {
                Ok(listed(&doubtful(learnings(session).await?), "None is repeated or unfounded."))
            }
            (Action::Retract | Action::Prune, reason, _) => retract(session, &ids, reason).await,
            (Action::Index, ..) => context.unless_stopped(code::index(session)).await,
            (Action::Pack, task, _) => {
                context
                    .unless_stopped(code::pack(task.unwrap_or_default(), self.budget, context))
                    .await
            }
            (Action::Learn | Action::Recall, None, _) => Err("That needs a text.".into()),
        }
    }
}

impl Rem {
    async fn reflect(&self, session: &SessionContext, text: &str, ids: &[TurnId]) -> ToolResult {
        let (mut replaced, mut cited) = (Vec::new(), Vec::new());
        for id in ids {
            let entry = readable(session, id).await?;
            if let Some(group) =
                entry.group.as_deref().filter(|group| Some(*group) != Tool::group(self))
            {
                return Err(format!(
                    "Not stored: {id} is the knowledge of the group {group}. Give that as group."
                )
                .into());
            }
            // One that holds elsewhere too is still needed there.
            let is_own_learning = entry.source == session.author.entity()
                && entry.event_type == event_type::LEARNING
                && (entry.project.as_deref() == session.agent.named_project()
                    || self.everywhere == Some(true));
            if is_own_learning { &mut replaced } else { &mut cited }.push(entry.turn_id);
        }
        self.learn(session, text, replaced, cited).await
    }

    async fn learn(
        &self,
        session: &SessionContext,
        text: &str,
        replaced: Vec<TurnId>,
        cited: Vec<TurnId>,
    ) -> ToolResult {
        let mut entry = session.author.said(event_type::LEARNING, text);
        // What is learnt in a repository stays there. A bare folder is nobody's project.
        entry.project =
            session.agent.named_project().filter(|_| self.everywhere != Some(true)).map(Into::into);
        if let Some(project) = session.agent.named_project().filter(|_| entry.project.is_none()) {
            entry.context.set("learnt_in", project);
        }
        entry.group = self.group().map(Into::into);
        if let Some(group) = self.group().filter(|group| !session.agent.is_member_of(group)) {
            return Err(format!("Not stored: you are in no group {group}.").into());
        }
        entry.level = Some(if entry.group.is_some() { Level::GROUP } else { Level::THREAD });
        (entry.supersedes, entry.refs) = (replaced, cited);
        if let Some(name) = given(self.discipline.as_ref()) {
            let (name, known) =
                (name.parse::<Name>()?, session.agent.config().disciplines.as_ref());
            if !known.is_some_and(|known| known.contains_key(&name)) {
                return Err(format!("Not stored: you have no discipline {name}.").into());
            }
            entry.context.set("discipline", &name);
        }
        let refs = Vec::from_iter(entry.turn_id.clone());
        let text = match session.author.append(entry, &*session.frontend).await? {
            Delivery::Stored { .. } => format!("Stored, with id {}.", refs[0]),
            Delivery::Queued(_) => format!("Queued until the loom is back, with id {}.", refs[0]),
        };
        Ok(Output { refs, ..Output::of(text) })
    }
}

async fn readable(session: &SessionContext, id: &TurnId) -> Result<Entry, Failure> {
    let entry = session.author.client.get(id).await?;
    if entry.user_id().is_some() {
        Err("Refused: that entry is an end user's.".into())
    } else {
        Ok(entry)
    }
}

/// The entity's own that hold here, the newest first.
async fn learnings(session: &SessionContext) -> Result<Vec<Entry>, Failure> {
    let mut filter =
        Filter::of_source(&session.author.entity()).with_event_type(event_type::LEARNING);
    filter.project = vec![session.agent.project().into(), Filter::NO_PROJECT.into()];
    Ok(session.author.client.list(&ListQuery::newest(LEARNINGS, filter)).await?.entries)
}

/// Those that a newer one repeats, or that were built on something since taken back.
fn doubtful(mut learnings: Vec<Entry>) -> Vec<Entry> {
    let mut said = HashSet::new();
    learnings.retain(|entry| {
        let words = Lesson::digest_of(entry.content.as_deref().unwrap_or_default());
        entry.flagged_utc.is_some()
            || !said.insert((words, entry.project.clone(), entry.group.clone()))
    });
    learnings
}

fn listed(entries: &[Entry], if_none: &str) -> Output {
    let quotes = entries
        .iter()
        .take(IDS)
        .map(|it| quote(it, &shorten(it.content.as_deref().unwrap_or_default(), HIT_BYTES)));
    let quotes: Vec<_> = quotes.collect();
    Output::of(if quotes.is_empty() { if_none.into() } else { framed(&quotes.join("\n")) })
}

async fn recall(session: &SessionContext, text: &str) -> ToolResult {
    let mut query = SearchQuery::new(text);
    query.filter.project = vec![session.agent.project().into(), Filter::NO_PROJECT.into()];
    query.limit = Some(HITS * 2);
    let mut hits = session.author.client.search(&query).await?.hits;
    // The best match would else be the very prompt that the model is working on.
    hits.retain(|hit| {
        hit.entry.level > Level::RAW
            || hit.entry.session_id.as_ref() != Some(&session.author.session)
    });
    let quotes = hits.iter().take(HITS).map(|hit| {
        let whole = hit
            .entry
            .content
            .as_ref()
            .filter(|content| content.len() <= HIT_BYTES && hit.entry.raw.is_none());
        quote(&hit.entry, &shorten(whole.unwrap_or(&hit.snippet), HIT_BYTES))
    });
    let quotes: Vec<_> = quotes.collect();
    Ok(Output::of(if quotes.is_empty() {
        "Nothing was found.".into()
    } else {
        framed(&quotes.join("\n"))
    }))
}

fn quote(entry: &Entry, text: &str) -> String {
    let standing = match entry {
        Entry { retracted_utc: Some(_), .. } => ", retracted",
        Entry { superseded_by: Some(_), .. } => ", since corrected",
        Entry { flagged_utc: Some(_), .. } => ", built on something since taken back",
        _ => "",
    };
    let (kind, day, id) =
        (label(&entry.event_type), entry.ts_utc.strftime("%F"), label(&entry.turn_id));
    format!("{}, {kind}{standing}, {day}, id {id}:\n{}", entry.attribution(), quotation(text))
}

/// On an open loom, or with an operator's token, the server would let it take back anyone's.
async fn may_take_back(session: &SessionContext, id: &TurnId) -> Result<(), Failure> {
    let entry = session.author.client.get(id).await?;
    if entry.source != session.author.entity() {
        return Err(format!(
            "Refused: that entry is from {}. Learn what is right, with no id.",
            label(&entry.source)
        )
        .into());
    }
    if entry.runtime == loom_schemas::board::RUNTIME {
        session.as_lead("take back a change of the board").await?;
        return Err("Refused: that entry is part of the board.".into());
    }
    Ok(())
}

/// All of them, if it may take all back.
async fn own_entries(session: &SessionContext, ids: &[TurnId]) -> Result<Vec<TurnId>, Failure> {
    for id in ids {
        may_take_back(session, id).await?;
    }
    Ok(ids.to_vec())
}

async fn retract(session: &SessionContext, ids: &[TurnId], reason: Option<&str>) -> ToolResult {
    if session.agent.assignment().is_some() {
        session.as_lead("take anything back").await?;
    }
    let ids = own_entries(session, ids).await?;
    let request = TakeBack::default().with_turn_ids(ids).with_reason(reason.map(Into::into));
    let taken = session.author.client.retract(&request).await?;
    Ok(Output::of(format!(
        "Retracted. It had been shown to {}.",
        count(taken.shown_to.len(), "entity")
    )))
}
