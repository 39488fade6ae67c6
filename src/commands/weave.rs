//! `loom weave`.

use std::{pin::pin, time::Duration};

use anyhow::Result;
use loom_schemas::text::count;

use super::Context;
use crate::{exit::Exit, output};

const PROGRESS_INTERVAL: Duration = Duration::from_millis(300);

pub(super) async fn run(context: &Context) -> Result<Exit> {
    let client = context.client()?;
    let waiting = client.status().await?.behind.weave;
    let bar = output::progress("weaving {wide_bar} {human_pos}/{human_len} entries", waiting);
    let mut weaving = pin!(client.weave());
    let report = loop {
        match tokio::time::timeout(PROGRESS_INTERVAL, &mut weaving).await {
            Ok(report) => break report?,
            // This also notices a server that has hung, which a request without a time limit cannot.
            Err(_) => bar.set_position(waiting.saturating_sub(client.status().await?.behind.weave)),
        }
    };
    drop(bar);
    context.print(&report, || match (report.threads, report.superseded) {
        (0, 0) => say!("Nothing new to weave."),
        (threads, superseded) => {
            let (entries, threads) = (count(report.entries, "entry"), count(threads, "thread"));
            let replacing = format!(", replacing {}", count(superseded, "older thread"));
            say!("Wove {entries} into {threads}{}.", if superseded > 0 { &replacing } else { "" })
        }
    })
}
