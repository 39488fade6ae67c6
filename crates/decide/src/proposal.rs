//! Proposals and their settlements, as entries.
//!
//! A settlement holds answers and none of the items' words, so erasing a proposal leaves no copy of those.

use std::collections::HashMap;

use loom_client::{Client, Entry, Filter, ListQuery, Name, NewEntry, TurnId};
use loom_schemas::{
    Masker, event_type,
    text::{clip, count},
};
use serde::{Deserialize, Serialize};

use crate::{Question, RUNTIME};

/// The sentence model reads no further.
const ITEM_BYTES: usize = 1000;
/// An entry is settled whole, so it holds no more than a reviewer takes at once.
const ITEMS_PER_ENTRY: usize = 20;
/// So many of the newest entries are read.
const ENTRIES: usize = 100_000;

/// One thing that a question was asked of.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Item {
    /// Its words.
    pub text: String,
    /// What was proposed. An item that came with its right answer has none.
    pub answer: Option<String>,
    /// How sure the model was, from 0 to 1.
    pub confidence: Option<f32>,
}

impl Item {
    /// One with no answer yet. It is masked before it is cut, since nothing can tell half of a secret.
    pub fn of(text: &str, masker: &Masker) -> Self {
        let text = clip(&masker.mask_words(text.trim()), ITEM_BYTES).into();
        Self { text, answer: None, confidence: None }
    }
}

/// An entry's `context.proposal`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Proposal {
    /// What was asked.
    pub question: Question,
    /// Who answered.
    pub model: Option<String>,
    /// In the order in which they were given.
    pub items: Vec<Item>,
}

impl Proposal {
    /// It as entries, each with the source, the place and the `refs` of `template`.
    pub fn entries(&self, template: &NewEntry) -> Vec<NewEntry> {
        let entry = |items: &[Item]| {
            let mut entry = of_type(template.clone(), event_type::PROPOSAL, TurnId::generate());
            entry.content =
                Some(format!("{} to settle: {}", count(items.len(), "item"), self.question.text));
            let (question, model) = (self.question.clone(), self.model.clone());
            entry.context.set("proposal", &Self { question, model, items: items.into() });
            entry
        };
        self.items.chunks(ITEMS_PER_ENTRY).map(entry).collect()
    }
}

/// A stored proposal, and what has come of it.
#[derive(Clone, Debug)]
pub struct Decision {
    entry: NewEntry,
    /// What was proposed.
    pub proposal: Proposal,
    /// The reviewer's answer for each item that it could judge. `None` until it is settled.
    pub settled: Option<Vec<Option<String>>>,
}

impl Decision {
    /// One that waits, from the entry of its proposal.
    pub fn of(mut entry: NewEntry) -> Option<Self> {
        let proposal: Proposal = entry.context.take("proposal")?.to()?;
        proposal.question.check().ok().map(|()| Self { entry, proposal, settled: None })
    }

    /// The entry that settles it. Its id follows from the proposal's, so only the first reviewer's counts.
    pub fn settlement(&self, reviewer: &Name, answers: &[Option<String>]) -> NewEntry {
        let NewEntry { turn_id, project, group, .. } = self.entry.clone();
        let id = TurnId::derive(&[RUNTIME, turn_id.as_deref().unwrap_or_default()]);
        let text = format!("Settled {}", count(answers.iter().flatten().count(), "item"));
        let mut entry = of_type(NewEntry::new(reviewer.clone(), text), event_type::SETTLEMENT, id);
        // A compact list has no `refs`.
        entry.context.set("proposal", &turn_id);
        (entry.project, entry.group, entry.refs) = (project, group, Vec::from_iter(turn_id));
        entry.context.set("answers", answers);
        entry
    }

    /// Each item that has a settled answer, with that.
    pub fn answers(&self) -> impl Iterator<Item = (&Item, &str)> {
        let all = self.proposal.items.iter().zip(self.settled.iter().flatten());
        all.filter_map(|(item, answer)| {
            Some((item, self.proposal.question.label(answer.as_ref()?)?))
        })
    }
}

/// Those that the client may read, the oldest first.
pub async fn decisions(client: &Client) -> loom_client::Result<Vec<Decision>> {
    let list = async |kind, history| {
        let mut filter = Filter::default().with_event_type(kind);
        filter.history = history;
        let page = client.list_up_to(ListQuery::newest(1, filter), ENTRIES).await;
        page.map(|page| page.entries)
    };
    // A settlement that was retracted still has its id, so its proposal is neither used nor reviewed again.
    let of_settlement = |entry: Entry| {
        let answers = entry.context.get("answers").filter(|_| entry.retracted_utc.is_none());
        Some((entry.refs.into_iter().next()?, answers.unwrap_or_default()))
    };
    let settlements = list(event_type::SETTLEMENT, true).await?.into_iter();
    let mut settled: HashMap<_, _> = settlements.filter_map(of_settlement).collect();
    let proposals = list(event_type::PROPOSAL, false).await?.into_iter().rev();
    let decision = |entry: Entry| {
        Some(Decision { settled: settled.remove(&entry.turn_id), ..Decision::of(entry.into())? })
    };
    Ok(proposals.filter_map(decision).collect())
}

pub(crate) fn of_type(entry: NewEntry, kind: &'static str, id: TurnId) -> NewEntry {
    entry.with_turn_id(id).with_event_type(Name::known(kind)).with_runtime(Name::known(RUNTIME))
}
