//! Several servers on one PostgreSQL cluster.

mod client;
mod connecting;
mod failures;
mod moving;
mod together;

use crate::harness::{Loom, eventually, in_parallel};

/// Servers that start at the same moment.
fn servers<const N: usize>(database: &str, flags: &[&str]) -> [Loom; N] {
    let start = |_| {
        let mut loom = Loom::on(database);
        loom.start_with(flags);
        loom
    };
    in_parallel(N, start).try_into().ok().unwrap()
}

#[track_caller]
fn await_ready(loom: &Loom) {
    eventually("it is ready", || loom.request(None, "GET /readyz", "").0 == 200);
}
