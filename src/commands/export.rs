//! `loom export`. An import of what it writes means what the loom meant.
//!
//! So nothing is written that an import would bring back to life: no retracted entry, no replaced
//! thread, and no corrected entry unless its correction follows. That takes two passes: the first
//! learns what is current and what corrects the rest, and the second writes.

use std::{
    collections::{HashMap, HashSet},
    io,
};

use anyhow::Result;
use loom_client::Client;
use loom_schemas::{Entry, Filter, Hash, ListQuery, Order, TurnId, limits};

use super::Context;
use crate::{cli::Filters, exit::Exit, output};

/// Stands for an id, in less room.
type Key = u128;

pub(super) async fn run(context: &Context, filters: Filters) -> Result<Exit> {
    let client = context.here(context.client()?)?;
    let head = client.status().await?.head.seq;
    let mut filter = Filter::from(filters);
    filter.history = true;
    let bar = output::progress("exporting {wide_bar} {percent}%", head * 2);
    let mut plan = Plan::default();
    each_entry(&client, &filter, head, |entry| {
        bar.set_position(entry.seq);
        plan.note(&entry);
        Ok(())
    })
    .await?;
    each_entry(&client, &filter, head, |entry| {
        bar.set_position(head + entry.seq);
        plan.prepare(entry).map_or(Ok(()), |entry| bar.suspend(|| output::json(&entry)))
    })
    .await?;
    Ok(Exit::Done)
}

async fn each_entry(
    client: &Client,
    filter: &Filter,
    head: u64,
    mut visit: impl FnMut(Entry) -> io::Result<()>,
) -> Result<()> {
    let mut query = ListQuery::default();
    (query.filter, query.order, query.limit) =
        (filter.clone(), Order::After(0), Some(limits::PAGE_ENTRIES));
    loop {
        let page = client.list(&query).await?;
        let is_last =
            page.next_cursor.is_none() || page.entries.last().is_some_and(|it| it.seq >= head);
        page.entries.into_iter().filter(|entry| entry.seq <= head).try_for_each(&mut visit)?;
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
    /// The entries written so far, by the correction that is still to come.
    corrected: HashMap<Key, Vec<TurnId>>,
    written: HashSet<Key>,
}

impl Plan {
    fn note(&mut self, entry: &Entry) {
        if entry.retracted_utc.is_none() && !(entry.looks_woven() && entry.superseded_by.is_some())
        {
            self.successors.insert(key(&entry.turn_id), entry.superseded_by.as_ref().map(key));
        }
    }

    /// The entry as it is to be written, if it is. A correction names what it stands in place of, even
    /// where the entries between them were taken back.
    fn prepare(&mut self, mut entry: Entry) -> Option<Entry> {
        let own = key(&entry.turn_id);
        if entry.retracted_utc.is_some() || !self.leads_to_current(own) {
            return None;
        }
        entry.supersedes.retain(|id| self.written.contains(&key(id)));
        let mut corrected = self.corrected.remove(&own).unwrap_or_default();
        corrected.retain(|id| !entry.supersedes.contains(id));
        entry.supersedes.append(&mut corrected);
        if let Some(Some(successor)) = self.successors.get(&own) {
            self.corrected.entry(*successor).or_default().push(entry.turn_id.clone());
        }
        self.written.insert(own);
        Some(entry)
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
