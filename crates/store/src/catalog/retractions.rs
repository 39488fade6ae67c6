//! Which entries are retracted, when, and by whom.

use jiff::Timestamp;
use roaring::RoaringTreemap;
use serde::{Deserialize, Serialize};

use super::{AnyTable, Table};

/// A change of more entries than this is kept as one set, since a row for each would hold up the writer.
const ROWS: u64 = 256;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Retraction {
    pub at: Timestamp,
    pub by_operator: bool,
    /// Whether the entry was only built on what was asked for.
    pub cascaded: bool,
}

/// Each entry of `all` is either in `rows` or in one of the `sets`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Retractions {
    all: RoaringTreemap,
    #[serde(skip)]
    rows: Table<u64, Retraction>,
    sets: Vec<(RoaringTreemap, Retraction)>,
}

impl Retractions {
    pub fn get(&self, seq: u64) -> Option<Retraction> {
        let of_set = || self.sets.iter().find(|(seqs, _)| seqs.contains(seq)).map(|(_, it)| it);
        self.all.contains(seq).then(|| self.rows.get(&seq).or_else(of_set).copied())?
    }

    pub fn all(&self) -> &RoaringTreemap {
        &self.all
    }

    pub(super) fn table(&mut self) -> &mut dyn AnyTable {
        &mut self.rows
    }

    pub(super) fn insert(&mut self, seqs: RoaringTreemap, retraction: Retraction) {
        self.remove(&seqs);
        self.all |= &seqs;
        if seqs.len() > ROWS {
            self.sets.push((seqs, retraction));
        } else {
            seqs.iter().for_each(|seq| self.rows.set(seq, Some(retraction)));
        }
    }

    pub(super) fn remove(&mut self, seqs: &RoaringTreemap) {
        let mut left = seqs & &self.all;
        self.all -= &left;
        self.sets.retain_mut(|(set, _)| {
            let common = &left & &*set;
            left -= &common;
            *set -= common;
            !set.is_empty()
        });
        left.iter().for_each(|seq| self.rows.set(seq, None));
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn large_and_small_changes_come_to_the_last_word_on_each_entry() {
        let (mut kept, mut expected) = (Retractions::default(), BTreeMap::new());
        let mut random = fastrand::Rng::with_seed(1);
        for second in 0..200 {
            let first = random.u64(..1000);
            let seqs: RoaringTreemap = (first..first + random.u64(..2 * ROWS)).collect();
            let at = Timestamp::from_second(second).unwrap();
            if random.bool() {
                expected.extend(seqs.iter().map(|seq| (seq, at)));
                kept.insert(seqs, Retraction { at, by_operator: false, cascaded: false });
            } else {
                expected.retain(|seq, _| !seqs.contains(*seq));
                kept.remove(&seqs);
            }
            let all = (0..2000).filter_map(|seq| Some((seq, kept.get(seq)?.at)));
            assert_eq!(all.collect::<BTreeMap<_, _>>(), expected);
        }
    }
}
