//! `loom export`. An import of what it writes means what the loom meant.
//!
//! So nothing is written that an import would bring back to life: no retracted entry, no replaced
//! thread, and no corrected entry unless its correction follows. That takes two passes: the first
//! learns what is current and what corrects the rest, and the second writes. An entry is written before
//! its correction even where it is stored after it, as a masked copy is.

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use loom_client::Client;
use loom_schemas::{Entry, Filter, Hash, ListQuery, TurnId};

use super::Context;
use crate::{cli::Filters, exit::Exit, output};

/// Stands for an id, in less room.
type Key = u128;

pub(super) async fn run(context: &Context, filters: Filters) -> Result<Exit> {
    let client = context.here(context.client()?)?;
    let head = client.status().await?.head.seq;
    let mut filter = Filter::from(filters);
    filter.history = true;
    if filter.user_id.is_empty() {
        if client.whoami().await?.operator {
            filter.user_id.push(Filter::ANY_USER.into());
        } else {
            note!(
                "Any entries of end users are left out. Name one with --user, or export as an operator."
            );
        }
    }
    let bar = output::progress("exporting {wide_bar} {percent}%", head * 2);
    let mut plan = Plan::default();
    each_entry(&client, &filter, head, async |entry| {
        bar.set_position(entry.seq);
        plan.note(&entry);
        Ok(())
    })
    .await?;
    each_entry(&client, &filter, head, async |entry| {
        bar.set_position(head + entry.seq);
        let mut waiting = Vec::from_iter(plan.wants(&entry).then_some(entry));
        while let Some(entry) = waiting.pop() {
            if let Some(id) = plan.unwritten_before(&entry) {
                waiting.extend([entry, client.get(id).await?]);
            } else {
                bar.suspend(|| output::json(&plan.prepare(entry)))?;
            }
        }
        Ok(())
    })
    .await?;
    Ok(Exit::Done)
}

async fn each_entry(
    client: &Client,
    filter: &Filter,
    head: u64,
    mut visit: impl AsyncFnMut(Entry) -> Result<()>,
) -> Result<()> {
    let mut query = ListQuery::from_start(filter.clone());
    loop {
        let page = client.list(&query).await?;
        let is_last =
            page.next_cursor.is_none() || page.entries.last().is_some_and(|it| it.seq >= head);
        for entry in page.entries.into_iter().filter(|entry| entry.seq <= head) {
            visit(entry).await?;
        }
        if is_last {
            return Ok(());
        }
        query.cursor = page.next_cursor;
    }
}

#[derive(Default)]
struct Plan {
    /// Of each entry that may be written, the one that corrects it.
    successors: HashMap<Key, Option<Key>>,
    /// Of each entry, those that it corrects.
    corrected: HashMap<Key, Vec<TurnId>>,
    written: HashSet<Key>,
}

impl Plan {
    fn note(&mut self, entry: &Entry) {
        let successor = entry.superseded_by.as_ref().map(key);
        if entry.retracted_utc.is_some() || (entry.is_derived() && successor.is_some()) {
            return;
        }
        self.successors.insert(key(&entry.turn_id), successor);
        if let Some(successor) = successor {
            self.corrected.entry(successor).or_default().push(entry.turn_id.clone());
        }
    }

    fn wants(&self, entry: &Entry) -> bool {
        let own = key(&entry.turn_id);
        entry.retracted_utc.is_none() && !self.written.contains(&own) && self.leads_to_current(own)
    }

    fn unwritten_before(&self, entry: &Entry) -> Option<&TurnId> {
        let corrected = self.corrected.get(&key(&entry.turn_id))?;
        corrected.iter().find(|id| !self.written.contains(&key(id)))
    }

    /// The entry as it is to be written. A correction names what it stands in place of, even where the
    /// entries between them were taken back.
    fn prepare(&mut self, mut entry: Entry) -> Entry {
        let own = key(&entry.turn_id);
        entry.supersedes.retain(|id| self.written.contains(&key(id)));
        let mut corrected = self.corrected.remove(&own).unwrap_or_default();
        corrected.retain(|id| !entry.supersedes.contains(id));
        entry.supersedes.append(&mut corrected);
        self.written.insert(own);
        entry
    }

    fn leads_to_current(&self, from: Key) -> bool {
        let chain = std::iter::successors(Some(from), |key| *self.successors.get(key)?);
        chain
            .take(self.successors.len() + 1)
            .last()
            .is_some_and(|last| self.successors.get(&last) == Some(&None))
    }
}

fn key(id: &TurnId) -> Key {
    Hash::of(&[id.as_bytes()]).short()
}
