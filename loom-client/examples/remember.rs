//! Writes a note as the entity `example`, then prints that entity's briefing.
//!
//! ```text
//! cargo run -p loom-client --example remember -- "the staging database is read-only"
//! ```

use loom_client::{Delivery, LensRequest, Name, NewEntry, Settings};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let text = std::env::args().nth(1).ok_or("give the text to remember")?;
    let entity: Name = "example".parse()?;
    let client = Settings::from_env()?.client(Some(&entity))?;

    let mut entry = NewEntry::new(entity.clone(), text);
    entry.context.set("confidence", &0.9);
    match client.append(entry).await? {
        Delivery::Stored { seq, .. } => {
            println!("stored at seq {seq}");
            println!("{}", client.lens(&entity, &LensRequest::default()).await?.text);
        }
        Delivery::Queued(queued) => println!("queued, since {}", queued.reason),
    }
    Ok(())
}
