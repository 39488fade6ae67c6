//! `loom fleet`, `heartbeat` and `drift`.

use std::io;

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use loom_schemas::{
    Completeness, Discipline, Drift, DriftLog, EntityStatus, Fleet, Heartbeat, HeartbeatReply,
    IdentityCheck, Json, ListQuery, limits,
    text::{figure, one_line},
    time::{format_duration, format_exactly},
};

use super::Context;
use crate::{cli, exit::Exit, output};

const TASK_BYTES: usize = 48;

pub(super) async fn fleet(context: &Context, arguments: &cli::Fleet) -> Result<Exit> {
    let fleet = context.client()?.fleet().await?;
    let of_entities = fleet.entities.iter().map(|entity| (entity.name.as_str(), &entity.alerts));
    let mut alerts: Vec<_> = (of_entities.chain([("loom", &fleet.alerts)]))
        .flat_map(|(name, alerts)| alerts.iter().map(move |alert| (name, alert)))
        .collect();
    alerts.sort_by_key(|(_, alert)| alert.kind);
    context.print(&fleet, || {
        if !arguments.check {
            print_entities(&fleet)?;
            output::line(if alerts.is_empty() { "\nNo alerts." } else { "" })?;
        }
        alerts.iter().try_for_each(|(name, alert)| output::alert(name, alert))
    })?;
    if !fleet.complete {
        warning!("an entity's token sees only its own alerts; an operator's sees all");
    }
    Ok(Exit::failed_if(arguments.check && !alerts.is_empty()))
}

fn print_entities(Fleet { now_utc, entities, .. }: &Fleet) -> io::Result<()> {
    if entities.is_empty() {
        return say!("No entities yet. Write an entry, or run `loom entity add NAME`.");
    }
    let row = |entity: &EntityStatus| {
        let Completeness { stored, queued, undelivered, set_aside, unwoven, last_seen_utc } =
            entity.completeness;
        let number = |number: u64| match number {
            0 => "-".to_owned(),
            _ => figure(number),
        };
        let task = entity.sessions.iter().find_map(|session| session.task.as_deref());
        [
            entity.name.to_string(),
            seen(last_seen_utc, *now_utc),
            number(stored),
            number(queued),
            number(undelivered),
            number(set_aside),
            number(unwoven),
            entity.cost.to_string(),
            number(entity.alerts.len() as u64),
            one_line(task.unwrap_or_default(), TASK_BYTES),
        ]
    };
    output::table(
        [
            "ENTITY",
            ">LAST SEEN",
            ">STORED",
            ">QUEUED",
            ">UNDELIVERED",
            ">SET ASIDE",
            ">UNWOVEN",
            ">COST TO DATE",
            ">ALERTS",
            "TASK",
        ],
        &entities.iter().map(row).collect::<Vec<_>>(),
    )
}

/// By the server's clock, which this machine's may not match.
pub(super) fn seen(time: Option<Timestamp>, now: Timestamp) -> String {
    time.map_or("never".into(), |time| format!("{} ago", format_duration(now.duration_since(time))))
}

pub(super) fn print_discipline(discipline: &Discipline) -> io::Result<()> {
    let done = match discipline.age_seconds {
        Some(age) => format!("done {} ago", format_duration(SignedDuration::from_secs(age))),
        None => "never done".to_owned(),
    };
    let every = format_exactly(SignedDuration::from_secs(discipline.every_seconds));
    let name = &discipline.name;
    let overdue = if discipline.overdue { ", overdue" } else { "" };
    say!("discipline {name}: due every {every}, {done}{overdue}")
}

pub(super) async fn heartbeat(context: &Context, arguments: cli::Heartbeat) -> Result<Exit> {
    let entity = context.caller(arguments.name, "its name").await?;
    let beat = Heartbeat::default()
        .with_session_id(arguments.session)
        .with_identity_hash(arguments.identity_hash)
        .with_task(arguments.task)
        .with_context_used(arguments.context_used)
        .with_route(arguments.route.map(|route| Json::of(&route)))
        .with_ended(arguments.ended.then_some(true));
    let reply = context.here_for(&entity)?.heartbeat(&entity, beat).await?;
    context.print(&reply, || {
        let HeartbeatReply { identity, disciplines, alerts, notices, completeness } = &reply;
        output::line(match identity {
            IdentityCheck::Ok => "identity: ok",
            IdentityCheck::Mismatch => "identity: mismatch",
            IdentityCheck::Unknown => "identity: unknown",
        })?;
        print_completeness(completeness)?;
        disciplines.iter().try_for_each(print_discipline)?;
        for notice in notices {
            let ids: Vec<_> = notice.turn_ids.iter().map(|id| one_line(id, usize::MAX)).collect();
            say!("\n{}\n    Ids: {}", notice.message, ids.join(", "))?;
            if let Some(reason) = &notice.reason {
                say!("    “{}”", one_line(reason, usize::MAX))?;
            }
        }
        output::line(if alerts.is_empty() { "\nNo alerts." } else { "" })?;
        alerts.iter().try_for_each(|alert| output::alert(&entity, alert))
    })
}

pub(super) fn print_completeness(completeness: &Completeness) -> io::Result<()> {
    let counts = output::tally([
        (completeness.stored, "stored"),
        (completeness.unwoven, "not yet woven"),
        (completeness.queued, "still queued"),
        (completeness.undelivered, "undelivered"),
        (completeness.set_aside, "set aside"),
    ]);
    say!("entries: {counts}")
}

pub(super) async fn drift(context: &Context, arguments: cli::Drift) -> Result<Exit> {
    let (client, mut query) = (context.client()?, ListQuery::default());
    query.filter = arguments.filters.into();
    let mut log = DriftLog { drifts: Vec::new(), next_cursor: None };
    while log.drifts.len() < arguments.limit {
        query.limit = Some((arguments.limit - log.drifts.len()).min(limits::PAGE_ENTRIES));
        let page = client.drift_log(&query).await?;
        log.drifts.extend(page.drifts);
        query.cursor.clone_from(&page.next_cursor);
        log.next_cursor = page.next_cursor;
        if log.next_cursor.is_none() {
            break;
        }
    }
    context.print(&log, || {
        if log.drifts.is_empty() {
            note!("No drift is on record.");
        }
        log.drifts.iter().try_for_each(print_drift)
    })
}

fn print_drift(Drift { entry, reanchored_utc, .. }: &Drift) -> io::Result<()> {
    output::summary(entry, &entry.gist().unwrap_or_default())?;
    for (label, key) in [("from", "identity_anchor"), ("delta", "drift_delta")] {
        if let Some(value) = entry.context.get::<Json>(key) {
            say!("    {label}: {}", one_line(&output::readable(&value), 240))?;
        }
    }
    output::line(match reanchored_utc.map(|time| time.duration_since(entry.ts_utc)) {
        Some(wait) => format!("    reanchored {} later", format_duration(wait)),
        None => "    NOT REANCHORED".to_owned(),
    })
}
