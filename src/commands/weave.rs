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
        (0, 0) => output::line("Nothing new to weave."),
        (threads, superseded) => {
            let (entries, threads) =
                (count(report.entries, "entry", "entries"), count(threads, "thread", "threads"));
            let replacing =
                format!(", replacing {}", count(superseded, "older thread", "older threads"));
            output::line(format_args!(
                "Wove {entries} into {threads}{}.",
                if superseded > 0 { &replacing } else { "" }
            ))
        }
    })
}
