//! Makes the calls that the clients' conformance suite asks for, in `tests/interop/clients`. Each line of
//! input is `[method, text, fields]`, and gets one line of JSON.

use std::{error::Error as StdError, io::stdin};

use loom_client::{Client, Delivery, Error, Name, NewEntry, Settings};
use serde_json::{Value, from_value, json, to_value};

#[tokio::main]
async fn main() -> Result<(), Box<dyn StdError>> {
    let entity: Name = std::env::args().nth(1).ok_or("give the entity")?.parse()?;
    let client = Settings::from_env()?.client(Some(&entity))?.with_drainer(None);
    for line in stdin().lines() {
        let (method, text, fields): (String, Value, Value) = serde_json::from_str(&line?)?;
        let answer = match call(&client, &entity, &method, text, fields).await {
            Ok(answer) => json!({"ok": answer}),
            Err(error) => json!({"error": kind_of(&*error), "message": error.to_string()}),
        };
        println!("{answer}");
    }
    Ok(())
}

async fn call(
    client: &Client,
    entity: &Name,
    method: &str,
    text: Value,
    fields: Value,
) -> Result<Value, Box<dyn StdError>> {
    let with = |key: &str, value: Value| {
        let mut fields = fields.clone();
        fields[key] = value;
        fields
    };
    Ok(match method {
        "append" => {
            let entry = NewEntry::parse(with("content", text).to_string().as_bytes());
            let entry = entry.map_err(Error::from)?.with_source(entity.clone());
            match client.append(entry).await? {
                Delivery::Stored { turn_id, duplicate, .. } => {
                    json!({"turn_id": turn_id, "queued": false, "duplicate": duplicate})
                }
                Delivery::Queued(it) => {
                    json!({"turn_id": it.turn_ids[0], "queued": true, "reason": it.reason})
                }
            }
        }
        "flush" => to_value(client.flush(&client.queues().of(entity)).await?)?,
        "search" => to_value(client.search(&from_value(with("q", text))?).await?.hits)?,
        "lens" => to_value(client.lens(entity, &from_value(fields)?).await?)?,
        "heartbeat" => to_value(client.heartbeat(entity, from_value(fields)?).await?)?,
        "learn" => to_value(client.learn(&from_value(with("text", text))?).await?)?,
        "lessons" => to_value(client.lessons(&from_value(fields)?).await?.lessons)?,
        "retract" => {
            to_value(client.retract(&from_value(with("turn_ids", json!([text])))?).await?)?
        }
        "tail" => to_value(client.tail(from_value(fields)?).await?.next_entry().await?)?,
        _ => return Err(format!("{method} is no method").into()),
    })
}

fn kind_of(error: &(dyn StdError + 'static)) -> &'static str {
    match error.downcast_ref() {
        Some(Error::Unreachable { .. }) => "Unreachable",
        Some(Error::Refused { .. }) => "Refused",
        Some(Error::Rejected(_)) => "Rejected",
        Some(Error::Withheld(_)) => "Withheld",
        _ => "LoomError",
    }
}
