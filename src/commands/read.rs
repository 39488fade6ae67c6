//! `loom log`, `show`, `search` and `status`.

use std::{io, time::Duration};

use anyhow::Result;
use loom_client::Client;
use loom_schemas::{
    Entry, Hit, ListQuery, Order, SearchQuery, TailQuery, TurnId,
    text::{count, count_as},
};

use super::Context;
use crate::{
    cli::{Direction, Log, Search},
    exit::Exit,
    output,
};

const RECONNECT_INTERVAL: Duration = Duration::from_secs(1);

pub(super) async fn log(context: &Context, arguments: Log) -> Result<Exit> {
    let client = context.here(context.client()?)?;
    let query = ListQuery::newest(arguments.limit, arguments.filters.into())
        .with_around(arguments.around)
        .with_after(arguments.after)
        .with_order(matches!(arguments.order, Some(Direction::Asc)).then_some(Order::OldestFirst));
    if arguments.follow {
        return follow(context, &client, query, arguments.limit).await;
    }
    let page = client.list_up_to(query, arguments.limit).await?;
    context.print(&page, || {
        page.entries.iter().try_for_each(summary)?;
        if page.entries.is_empty() {
            note!("No entries.");
        } else if page.next_cursor.is_some() {
            note!("There are more: raise --limit, or add a filter.");
        }
        Ok(())
    })
}

async fn follow(
    context: &Context,
    client: &Client,
    query: ListQuery,
    limit: usize,
) -> Result<Exit> {
    let print = |entry: &Entry| context.print(entry, || summary(entry));
    let head = client.status().await?.head.seq;
    let from = TailQuery::default()
        .with_filter(query.filter.clone())
        .with_after(query.after.or(Some(head)));
    if query.after.is_none() && query.order.is_none() {
        let newest = client.list_up_to(query, limit).await?.entries;
        for entry in newest.iter().rev().filter(|entry| entry.seq <= head) {
            print(entry)?;
        }
    }

    let mut tail = client.tail(from).await?;
    let mut has_warned = false;
    loop {
        match tail.next_entry().await {
            Ok(entry) => {
                has_warned = false;
                print(&entry)?;
            }
            Err(error) if error.is_outage() => {
                if !std::mem::replace(&mut has_warned, true) {
                    warning!("{error}; waiting for it to return");
                }
                tokio::time::sleep(RECONNECT_INTERVAL).await;
            }
            Err(error) => return Err(error.into()),
        }
    }
}

fn summary(entry: &Entry) -> io::Result<()> {
    let payload =
        || entry.gist().unwrap_or_else(|| entry.raw.as_ref().map_or("", |raw| raw.text()).into());
    output::summary(entry, &entry.content.as_deref().map_or_else(payload, Into::into))
}

pub(super) async fn show(context: &Context, id: &TurnId) -> Result<Exit> {
    let entry = context.here(context.client()?)?.get(id).await?;
    context.print(&entry, || output::whole(&entry))
}

pub(super) async fn search(context: &Context, arguments: Search) -> Result<Exit> {
    let query = SearchQuery::new(arguments.query.join(" "))
        .with_filter(arguments.filters)
        .with_limit(arguments.limit)
        .with_explain(arguments.explain);
    let found = context.here(context.client()?)?.search(&query).await?;
    context.print(&found, || {
        if found.hits.is_empty() {
            note!("Nothing matches.");
        }
        found.note.iter().for_each(|note| note!("Note: {note}."));
        found.hits.iter().try_for_each(print_hit)
    })
}

fn print_hit(Hit { score, snippet, repeats, explain, entry, .. }: &Hit) -> io::Result<()> {
    output::summary(entry, snippet)?;
    if *repeats > 0 {
        say!("    (and {} like it)", count_as(*repeats, "more", "more"))?;
    }
    let Some(why) = explain else { return Ok(()) };
    let parts = [
        ("text", why.text),
        ("meaning", why.meaning),
        ("reranked", why.reranked),
        ("neighbours", why.neighbours),
        ("session", why.session),
        ("named", why.named),
    ];
    let parts =
        parts.iter().filter(|(_, part)| *part > 0.0).map(|(name, it)| format!("{name} {it:.2}"));
    let factors =
        [("kind", why.kind), ("source", why.source), ("date", why.date), ("recency", why.recency)];
    let factors = output::factors(factors.map(|(name, factor)| (name, factor.into())));
    let exact = if why.exact > 0.0 { " + an exact match" } else { "" };
    let (sum, words) = (parts.collect::<Vec<_>>().join(" + "), why.words.join(", "));
    let words = if words.is_empty() { "none of the words" } else { &words };
    say!("    {score:.2} = ({sum}){factors}{exact}; it has {words}")
}

pub(super) async fn status(context: &Context) -> Result<Exit> {
    let client = context.client()?;
    let status = client.status().await?;
    let (own, mut result) = (env!("CARGO_PKG_VERSION"), serde_json::to_value(&status)?);
    result["client_version"] = own.into();
    context.print(&result, || {
        let entries = count(status.entries, "entry");
        say!("{}: {entries}, {} still to weave", client.endpoint().url(), status.behind.weave)?;
        if status.semantic != "off" {
            let behind = status.behind.embeddings;
            say!("semantic search: {}; {behind} still to embed", status.semantic)?;
        }
        let server =
            if status.version.is_empty() { "older, and does not say" } else { &status.version };
        say!("version: client {own}, server {server}")?;
        say!("head {}:{}", status.head.seq, status.head.hash)
    })
}
