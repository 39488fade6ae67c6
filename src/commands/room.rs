//! `loom room`.

use std::{collections::BTreeMap, io};

use anyhow::Result;
use bytesize::ByteSize;
use jiff::Timestamp;
use loom_agent::Resident;
use loom_client::{Fleet, Vitals, host_name};
use loom_schemas::{
    room::{Claims, LiveClaim},
    time::format_duration,
};
use serde::Serialize;
use serde_json::json;

use super::Context;
use crate::{
    cli::{Room, RoomCommand},
    exit::Exit,
    output,
};

#[derive(Serialize)]
struct Machine {
    #[serde(flatten)]
    vitals: Vitals,
    reported_utc: Timestamp,
}

pub(super) async fn run(context: &Context, Room { command }: Room) -> Result<Exit> {
    let home = context.settings.home();
    let resident = Resident::of(home);
    if let Some(RoomCommand::Stop) = command {
        if let Some(resident) = &resident {
            resident.stop(home).await?;
        }
        return context.print(&json!({"stopped": resident}), || match &resident {
            Some(resident) => say!("{} is stopped.", resident.model),
            None => say!("No model that Loom has started runs here."),
        });
    }
    let client = context.client()?;
    let Claims { claims, now_utc } = client.room().await?;
    let mut machines = machines_of(client.fleet().await?);
    machines.insert(host_name(), Machine { vitals: Vitals::here(home), reported_utc: now_utc });
    let result = json!({"claims": claims, "machines": machines, "started_here": resident});
    context.print(&result, || {
        print_claims(&claims, now_utc)?;
        if let Some(Resident { model, port, .. }) = &resident {
            say!("Loom has started {model} here, on port {port}.")?;
        }
        say!("")?;
        print_machines(&machines, now_utc)
    })
}

/// The last word of each machine that the caller may know of.
fn machines_of(fleet: Fleet) -> BTreeMap<String, Machine> {
    let mut hosts: Vec<_> = fleet.entities.into_iter().flat_map(|entity| entity.hosts).collect();
    hosts.sort_by_key(|host| host.reported_utc);
    let machines = hosts.into_iter().filter_map(|host| {
        Some((host.host?, Machine { vitals: host.health?.to()?, reported_utc: host.reported_utc }))
    });
    machines.collect()
}

fn print_claims(claims: &[LiveClaim], now: Timestamp) -> io::Result<()> {
    if claims.is_empty() {
        return say!("Nobody holds or waits for a shared model.");
    }
    let row = |LiveClaim { claim, since_utc }: &LiveClaim| {
        [
            claim.room.clone(),
            claim.model.clone(),
            claim.state.to_string(),
            format_duration(now.duration_since(*since_utc)),
            claim.entity.to_string(),
            claim.priority.to_string(),
            claim.host.clone(),
        ]
    };
    let heads = ["ROOM", "MODEL", "STATE", ">FOR", "ENTITY", "PRIORITY", "MACHINE"];
    output::table(heads, &claims.iter().map(row).collect::<Vec<_>>())
}

fn print_machines(machines: &BTreeMap<String, Machine>, now: Timestamp) -> io::Result<()> {
    let bytes = |bytes: Option<u64>| bytes.map(|it| ByteSize(it).to_string()).unwrap_or_default();
    let row = |(name, Machine { vitals, reported_utc }): (&String, &Machine)| {
        [
            name.clone(),
            vitals.load.map(|load| format!("{load:.2}")).unwrap_or_default(),
            vitals.cpus.map(|cpus| cpus.to_string()).unwrap_or_default(),
            bytes(vitals.memory_free_bytes),
            bytes(vitals.memory_bytes),
            bytes(vitals.disk_free_bytes),
            format!("{} ago", format_duration(now.duration_since(*reported_utc))),
        ]
    };
    let heads = ["MACHINE", ">LOAD", ">CPUS", ">FREE MEMORY", ">MEMORY", ">FREE DISK", "HEARD"];
    output::table(heads, &machines.iter().map(row).collect::<Vec<_>>())
}
