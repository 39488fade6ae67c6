use loom_client::{Delivery, Entry, Filter, Level, Name, SearchQuery, TakeBack, TurnId};
use loom_schemas::{
    event_type,
    text::{count, framed, label, quotation, shorten},
};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    session_context::SessionContext,
    tool::{Context, Failure, Output, Tool, ToolResult},
};

const HITS: usize = 8;
const HIT_BYTES: usize = 1200;
const ENTRY_BYTES: usize = 16 << 10;

/// Your lasting memory, which the fleet shares. learn stores one fact that will still matter, in words
/// that stand alone. recall searches all that is stored, or with an id reads one entry. retract takes
/// back an entry of yours that is wrong, and tells those who were shown it.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Rem {
    action: Action,
    /// The fact to learn, the words to search for, or the reason to retract.
    text: Option<String>,
    /// The entry to read or retract. For learn, an entry of yours that this corrects.
    id: Option<String>,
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
}

impl Tool for Rem {
    const NAME: &str = "rem";

    fn is_read_only(&self) -> bool {
        self.action == Action::Recall
    }

    fn group(&self) -> Option<&str> {
        given(self.group.as_ref())
    }

    async fn run(self, Context { session, .. }: &Context) -> ToolResult {
        let id = given(self.id.as_ref()).map(str::parse::<TurnId>).transpose()?;
        match (self.action, given(self.text.as_ref()), id) {
            (Action::Learn, Some(text), corrects) => self.learn(session, text, corrects).await,
            (Action::Recall, _, Some(id)) => {
                let entry = session.author.client.get(&id).await?;
                if entry.user_id().is_some() {
                    return Err("Refused: that entry is an end user's.".into());
                }
                let texts: Vec<_> = entry.texts().collect();
                Ok(Output::of(framed(&quote(&entry, &shorten(&texts.join("\n"), ENTRY_BYTES)))))
            }
            (Action::Recall, Some(text), None) => recall(session, text).await,
            (Action::Retract, reason, Some(id)) => retract(session, id, reason).await,
            (Action::Retract, _, None) => Err("retract needs an id.".into()),
            (Action::Learn | Action::Recall, None, _) => Err("That needs a text.".into()),
        }
    }
}

impl Rem {
    async fn learn(
        &self,
        session: &SessionContext,
        text: &str,
        corrects: Option<TurnId>,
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
        if let Some(id) = corrects {
            may_take_back(session, &id).await?;
            entry.supersedes.push(id);
        }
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

/// Models often fill in a field that they have no use for with nothing.
fn given(field: Option<&String>) -> Option<&str> {
    field.map(|text| text.trim()).filter(|text| !text.is_empty())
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

async fn retract(session: &SessionContext, id: TurnId, reason: Option<&str>) -> ToolResult {
    may_take_back(session, &id).await?;
    let request = TakeBack::default().with_turn_ids(vec![id]).with_reason(reason.map(Into::into));
    let taken = session.author.client.retract(&request).await?;
    Ok(Output::of(format!(
        "Retracted. It had been shown to {}.",
        count(taken.shown_to.len(), "entity")
    )))
}
