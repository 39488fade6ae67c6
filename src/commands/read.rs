//! `loom log`, `show`, `search` and `status`.

use std::{io, time::Duration};

use anyhow::Result;
use loom_client::Client;
use loom_schemas::{
    Entry, Hit, ListQuery, Order, Page, SearchQuery, TailQuery, TurnId, limits, text::count,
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
    let mut query = ListQuery::newest(arguments.limit, arguments.filters.into());
    query.around = arguments.around;
    query.after = arguments.after;
    query.order = matches!(arguments.order, Some(Direction::Asc)).then_some(Order::OldestFirst);
    if arguments.follow {
        return follow(context, &client, query, arguments.limit).await;
    }
    let page = list(&client, query, arguments.limit).await?;
    context.print(&page, || {
        page.entries.iter().try_for_each(summary)?;
        if page.entries.is_empty() {
            output::note("No entries.");
        } else if page.next_cursor.is_some() {
            output::note("There are more: raise --limit, or add a filter.");
        }
        Ok(())
    })
}

/// Up to `limit` entries, over as many pages as that takes.
async fn list(client: &Client, mut query: ListQuery, limit: usize) -> Result<Page> {
    let mut entries = Vec::new();
    while entries.len() < limit {
        query.limit = Some((limit - entries.len()).min(limits::PAGE_ENTRIES));
        let page = client.list(&query).await?;
        entries.extend(page.entries);
        query.cursor = page.next_cursor;
        if query.cursor.is_none() {
            break;
        }
    }
    Ok(Page { entries, next_cursor: query.cursor })
}

async fn follow(
    context: &Context,
    client: &Client,
    query: ListQuery,
    limit: usize,
) -> Result<Exit> {
    let print = |entry: &Entry| context.print(entry, || summary(entry));
    let head = client.status().await?.head.seq;
    let mut from = TailQuery::default();
    from.filter = query.filter.clone();
    from.after = query.after.or(Some(head));
    if query.after.is_none() && query.order.is_none() {
        for entry in
            list(client, query, limit).await?.entries.iter().rev().filter(|entry| entry.seq <= head)
        {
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
                    output::warning(format_args!("{error}; waiting for it to return"));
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
    let mut query = SearchQuery::new(arguments.query.join(" "));
    query.filter = arguments.filters.into();
    (query.limit, query.explain) = (Some(arguments.limit), arguments.explain);
    let found = context.here(context.client()?)?.search(&query).await?;
    context.print(&found, || {
        if found.hits.is_empty() {
            output::note("Nothing matches.");
        }
        found.note.iter().for_each(|note| output::note(format_args!("Note: {note}.")));
        found.hits.iter().try_for_each(print_hit)
    })
}

fn print_hit(Hit { score, snippet, repeats, explain, entry }: &Hit) -> io::Result<()> {
    output::summary(entry, snippet)?;
    if *repeats > 0 {
        output::line(format_args!("    (and {} like it)", count(*repeats, "more", "more")))?;
    }
    let Some(why) = explain else { return Ok(()) };
    let parts = [
        ("text", why.text),
        ("meaning", why.meaning),
        ("neighbours", why.neighbours),
        ("session", why.session),
        ("named", why.named),
    ];
    let parts =
        parts.iter().filter(|(_, part)| *part > 0.0).map(|(name, it)| format!("{name} {it:.2}"));
    let factors = [("kind", why.kind), ("source", why.source), ("date", why.date)];
    let factors = output::factors(factors.map(|(name, factor)| (name, factor.into())));
    let exact = if why.exact > 0.0 { " + an exact match" } else { "" };
    let (sum, words) = (parts.collect::<Vec<_>>().join(" + "), why.words.join(", "));
    let words = if words.is_empty() { "none of the words" } else { &words };
    output::line(format_args!("    {score:.2} = ({sum}){factors}{exact}; it has {words}"))
}

pub(super) async fn status(context: &Context) -> Result<Exit> {
    let client = context.client()?;
    let status = client.status().await?;
    let (own, mut result) = (env!("CARGO_PKG_VERSION"), serde_json::to_value(&status)?);
    result["client_version"] = own.into();
    context.print(&result, || {
        let entries = count(status.entries, "entry", "entries");
        output::line(format_args!(
            "{}: {entries}, {} still to weave",
            client.endpoint().url(),
            status.behind.weave
        ))?;
        if status.semantic != "off" {
            let behind = status.behind.embeddings;
            output::line(format_args!(
                "semantic search: {}; {behind} still to embed",
                status.semantic
            ))?;
        }
        let server =
            if status.version.is_empty() { "older, and does not say" } else { &status.version };
        output::line(format_args!("version: client {own}, server {server}"))?;
        output::line(format_args!("head {}:{}", status.head.seq, status.head.hash))
    })
}
