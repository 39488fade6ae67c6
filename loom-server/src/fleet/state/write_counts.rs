//! How much an entity has written, and when.

use std::collections::BTreeMap;

use jiff::Timestamp;
use loom_schemas::{Activity, Entry};
use serde::{Deserialize, Serialize};

use super::marks::Mark;

type Hours = Buckets<3600, 48>;
type Days = Buckets<86_400, 30>;

/// One entity's entries in one group. It rests on headers alone, so an erasure changes nothing.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct WriteCounts {
    pub(crate) entries: u64,
    pub(crate) last: Option<Mark>,
    hours: Hours,
    days: Days,
}

impl WriteCounts {
    pub(super) fn add(&mut self, entry: &Entry) {
        let mark = Mark::of(entry);
        self.entries += 1;
        mark.advance(&mut self.last);
        self.hours.add(mark.at, entry.received_utc);
        self.days.add(mark.at, entry.received_utc);
    }

    pub(crate) fn activity(counts: &[&Self], now: Timestamp) -> Activity {
        Activity {
            hours: Hours::sum(counts.iter().map(|count| &count.hours), now),
            days: Days::sum(counts.iter().map(|count| &count.days), now),
        }
    }
}

/// Counts for the last `KEPT` spans of `SECONDS` each.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Buckets<const SECONDS: i64, const KEPT: usize>(BTreeMap<i64, u64>);

impl<const SECONDS: i64, const KEPT: usize> Buckets<SECONDS, KEPT> {
    fn bucket(time: Timestamp) -> i64 {
        time.as_second().div_euclid(SECONDS)
    }

    /// Where a bucket is in a list that ends at `now`.
    fn place(bucket: i64, now: Timestamp) -> Option<usize> {
        (KEPT - 1).checked_sub(usize::try_from(Self::bucket(now) - bucket).ok()?)
    }

    fn add(&mut self, time: Timestamp, now: Timestamp) {
        if Self::place(Self::bucket(time), now).is_some() {
            *self.0.entry(Self::bucket(time)).or_default() += 1;
        }
        if self.0.len() > KEPT {
            self.0.pop_first();
        }
    }

    fn sum<'a>(all: impl Iterator<Item = &'a Self>, now: Timestamp) -> Vec<u64> {
        let mut sums = vec![0; KEPT];
        for (bucket, count) in all.flat_map(|buckets| &buckets.0) {
            if let Some(place) = Self::place(*bucket, now) {
                sums[place] += count;
            }
        }
        sums
    }
}
