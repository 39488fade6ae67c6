//! Binary quantisation: one bit for each dimension of each vector, which says if it is above the mean there.
//!
//! Vectors that are near each other differ in few of those bits, and a million can be compared in a few
//! milliseconds. Unlike a graph such as HNSW, this has no file of its own for an erasure to reach, and is as
//! accurate under any filter.

use std::cmp::Reverse;

use rten_simd::{Isa, SimdOp};

use super::vector::unit_parts;

/// How many vectors are proposed for an exact comparison.
const SHORTLIST: usize = 1500;
/// How many of those may have the very same bits, so that a noisy job cannot take every place.
const REPEATS: usize = 5;
/// The distances of so many vectors are summed at a time, within the processor's cache.
const STRETCH: usize = 1024;
const WORD_BITS: usize = u64::BITS as usize;

#[derive(Default)]
pub(super) struct Signs {
    mean: Vec<f32>,
    /// For each 64 dimensions, a word for each vector. The compiler can then compare several vectors at once.
    columns: Vec<Vec<u64>>,
}

/// The nearest sorts first, and of repeats the newest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Candidate {
    distance: u64,
    digest: u64,
    seq: Reverse<u64>,
    place: usize,
}

/// The numbers of bits by which a stretch of vectors differ from a query.
struct Distances<'a> {
    columns: &'a [Vec<u64>],
    start: usize,
    query: &'a [u64],
}

impl SimdOp for Distances<'_> {
    type Output = [u64; STRETCH];

    #[expect(clippy::inline_always, reason = "it is then compiled for each instruction set")]
    #[inline(always)]
    fn eval<I: Isa>(self, _: I) -> Self::Output {
        let mut distances = [0; STRETCH];
        for (column, own) in self.columns.iter().zip(self.query) {
            for (distance, word) in distances.iter_mut().zip(&column[self.start..]) {
                *distance += u64::from((word ^ own).count_ones());
            }
        }
        distances
    }
}

impl Signs {
    pub(super) fn around(mean: Vec<f32>) -> Self {
        Self { columns: vec![Vec::new(); mean.len().div_ceil(WORD_BITS)], mean }
    }

    pub(super) fn push(&mut self, vector: &[u8]) {
        let words = self.words(vector);
        self.columns.iter_mut().zip(words).for_each(|(column, word)| column.push(word));
    }

    pub(super) fn clear(&mut self, place: usize) {
        self.columns.iter_mut().for_each(|column| column[place] = 0);
    }

    /// The places of the vectors that are most likely the nearest. `seqs` has each one's entry.
    pub(super) fn shortlist(
        &self,
        query: &[u8],
        seqs: &[u64],
        is_wanted: impl Fn(u64) -> bool,
    ) -> Vec<usize> {
        let (query, mut found, mut bar) = (self.words(query), Vec::new(), u64::MAX);
        for (start, seqs) in (0..).step_by(STRETCH).zip(seqs.chunks(STRETCH)) {
            let distances = Distances { columns: &self.columns, start, query: &query }.dispatch();
            for ((place, seq), distance) in (start..).zip(seqs).zip(distances) {
                if distance <= bar && is_wanted(*seq) {
                    let words = self.columns.iter().map(|column| column[place]);
                    let digest = words.fold(0, |digest: u64, word| digest.rotate_left(7) ^ word);
                    found.push(Candidate { distance, digest, seq: Reverse(*seq), place });
                }
            }
            if found.len() >= 2 * SHORTLIST {
                keep_nearest(&mut found);
                bar = found.get(SHORTLIST - 1).map_or(bar, |last| last.distance);
            }
        }
        if found.len() > SHORTLIST {
            keep_nearest(&mut found);
        }
        found.iter().map(|candidate| candidate.place).collect()
    }

    fn words(&self, vector: &[u8]) -> Vec<u64> {
        let mut words = vec![0; self.columns.len()];
        for (at, (part, mean)) in unit_parts(vector).zip(&self.mean).enumerate() {
            words[at / WORD_BITS] |= u64::from(part > *mean) << (at % WORD_BITS);
        }
        words
    }
}

fn keep_nearest(found: &mut Vec<Candidate>) {
    found.sort_unstable();
    let alike = found.chunk_by(|a, b| (a.distance, a.digest) == (b.distance, b.digest));
    *found = alike.flat_map(|alike| alike.iter().take(REPEATS)).take(SHORTLIST).copied().collect();
}
