//! Where a masked copy differs from its original. It is all numbers, and is enough to make the copy
//! again from a backup that has only the original.

use std::collections::BTreeMap;

use loom_schemas::{MASK, NewEntry};
use serde::{Deserialize, Serialize};

/// For each text of an entry's body that was changed, by its number, the bytes that stay of it. A
/// mask stands between each range and the next.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Masks(BTreeMap<usize, Vec<(usize, usize)>>);

impl Masks {
    /// `None` if the copy is of another shape than its original.
    pub fn between(original: NewEntry, copy: NewEntry) -> Option<Self> {
        let (before, after) = (texts(original), texts(copy));
        let changed = before.iter().zip(&after).enumerate().filter(|(_, (a, b))| a != b);
        let all = vec![(0, 0); 2];
        let masks = changed.map(|(nth, (a, b))| (nth, kept(a, b).unwrap_or_else(|| all.clone())));
        (before.len() == after.len()).then(|| Self(masks.collect()))
    }

    pub fn apply(&self, mut entry: NewEntry) -> NewEntry {
        let mut numbers = 0..;
        entry.rewrite_texts(|text| {
            let ranges = self.0.get(&numbers.next()?)?.iter();
            let pieces = ranges.map(|(start, end)| text.get(*start..*end).unwrap_or_default());
            Some(pieces.collect::<Vec<_>>().join(MASK))
        });
        entry
    }
}

fn texts(mut entry: NewEntry) -> Vec<String> {
    let mut texts = Vec::new();
    entry.rewrite_texts(|text| {
        texts.push(text.to_owned());
        None
    });
    texts
}

/// Any places in `original` that spell the pieces of `copy` will do, so the first are taken.
fn kept(original: &str, copy: &str) -> Option<Vec<(usize, usize)>> {
    let mut end = 0;
    let place = |piece: &str| {
        let start = end + original[end..].find(piece)?;
        end = start + piece.len();
        Some((start, end))
    };
    copy.split(MASK).map(place).collect()
}
