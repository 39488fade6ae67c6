//! Binary quantisation: one bit for each dimension of each vector, which says if it is above the mean there.
//!
//! Vectors that are near each other differ in few of those bits, and a million can be compared in a few
//! milliseconds. Unlike a graph such as HNSW, this has no file of its own for an erasure to reach, and is as
//! accurate under any filter.
//!
//! Only the dimensions in which the query stands out are compared. The others add little to a cosine, and
//! their bits would only be noise.

use std::{cmp::Reverse, ops::Range};

use rten_simd::{Isa, SimdOp};

use super::vector::unit_parts;

/// How many vectors are proposed for an exact comparison.
const SHORTLIST: usize = 1500;
/// How many of those may have the very same bits, so that a noisy job cannot take every place.
const REPEATS: usize = 5;
/// So many vectors are compared at once.
const LANES: usize = 16;
/// The distances of so many blocks are found at a time, within the processor's cache.
const STRETCH: usize = 256;
const WORD_BITS: usize = u64::BITS as usize;
/// The share of a query's dimensions that count. For normal parts, -1, 0 and 1 then stand for them best.
const COUNTED_PERCENT: usize = 54;
/// How much of the mean is taken from a query. Among real sentences, this finds more neighbours than none or all.
const MEAN_SHARE: f32 = 0.5;

/// One number for each vector of a block.
type Lanes = [u64; LANES];

#[derive(Default)]
pub(super) struct Signs {
    mean: Vec<f32>,
    /// For each block of vectors, their words for each 64 dimensions. A search reads straight through.
    words: Vec<Lanes>,
    count: usize,
}

/// The nearest sorts first, and of repeats the newest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Candidate {
    distance: u64,
    digest: u64,
    seq: Reverse<u64>,
    place: usize,
}

/// Finds the blocks that have a vector within `bar` of a query, with the numbers of bits by which theirs differ.
struct Within<'a> {
    words: &'a [Lanes],
    /// For each 64 dimensions, the query's signs, and which of them count.
    query: &'a [(u64, u64)],
    bar: u64,
    found: &'a mut Vec<(usize, Lanes)>,
}

impl SimdOp for Within<'_> {
    type Output = ();

    #[expect(clippy::inline_always, reason = "it is then compiled for each instruction set")]
    #[inline(always)]
    fn eval<I: Isa>(self, _: I) {
        for (number, block) in self.words.chunks_exact(self.query.len()).enumerate() {
            let mut distances = [0; LANES];
            for (words, (signs, counted)) in block.iter().zip(self.query) {
                for (distance, word) in distances.iter_mut().zip(words) {
                    *distance += u64::from(((word ^ signs) & counted).count_ones());
                }
            }
            // With no early exit, it takes one branch and not sixteen.
            let mut is_near = false;
            for distance in distances {
                is_near |= distance <= self.bar;
            }
            if is_near {
                self.found.push((number, distances));
            }
        }
    }
}

impl Signs {
    pub(super) fn around(mean: Vec<f32>) -> Self {
        Self { mean, ..Self::default() }
    }

    pub(super) fn push(&mut self, vector: &[u8]) {
        let (place, width) = (self.count, self.width());
        self.count += 1;
        self.words.resize(self.count.div_ceil(LANES) * width, Lanes::default());
        let above = unit_parts(vector).zip(&self.mean).map(|(part, mean)| part > *mean);
        self.set(place, &pack(above));
    }

    pub(super) fn clear(&mut self, place: usize) {
        if place < self.count {
            self.set(place, &vec![0; self.width()]);
        }
    }

    /// The places of the vectors that are most likely the nearest. `seqs` has each one's entry.
    pub(super) fn shortlist(
        &self,
        query: &[u8],
        seqs: &[u64],
        is_wanted: impl Fn(u64) -> bool,
    ) -> Vec<usize> {
        let (query, mut found, mut bar) = (self.masked_signs(query), Vec::new(), u64::MAX);
        let mut blocks = Vec::new();
        for (stretch, words) in self.words.chunks(STRETCH * self.width().max(1)).enumerate() {
            Within { words, query: &query, bar, found: &mut blocks }.dispatch();
            for (block, distances) in blocks.drain(..) {
                let places = (stretch * STRETCH + block) * LANES..self.count;
                for (place, distance) in places.zip(distances) {
                    if distance <= bar && is_wanted(seqs[place]) {
                        let (digest, seq) = (self.digest(place), Reverse(seqs[place]));
                        found.push(Candidate { distance, digest, seq, place });
                    }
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

    /// How many words a vector has.
    fn width(&self) -> usize {
        self.mean.len().div_ceil(WORD_BITS)
    }

    fn block_of(&self, place: usize) -> Range<usize> {
        let start = place / LANES * self.width();
        start..start + self.width()
    }

    fn set(&mut self, place: usize, words: &[u64]) {
        let block = self.block_of(place);
        for (lanes, word) in self.words[block].iter_mut().zip(words) {
            lanes[place % LANES] = *word;
        }
    }

    fn digest(&self, place: usize) -> u64 {
        let words = self.words[self.block_of(place)].iter().map(|lanes| lanes[place % LANES]);
        words.fold(0, |digest, word| digest.rotate_left(7) ^ word)
    }

    fn masked_signs(&self, query: &[u8]) -> Vec<(u64, u64)> {
        let parts = unit_parts(query).zip(&self.mean).map(|(part, mean)| part - mean * MEAN_SHARE);
        let parts: Vec<_> = parts.collect();
        let mut sizes: Vec<_> = parts.iter().map(|part| part.abs()).collect();
        sizes.sort_unstable_by(|a, b| b.total_cmp(a));
        let least = sizes.get(sizes.len() * COUNTED_PERCENT / 100).copied().unwrap_or(0.0);
        let counted = pack(parts.iter().map(|part| part.abs() >= least));
        pack(parts.iter().map(|part| *part > 0.0)).into_iter().zip(counted).collect()
    }
}

fn pack(bits: impl Iterator<Item = bool>) -> Vec<u64> {
    let word = |bits: &[bool]| bits.iter().fold(0, |word, bit| word << 1 | u64::from(*bit));
    bits.collect::<Vec<_>>().chunks(WORD_BITS).map(word).collect()
}

fn keep_nearest(found: &mut Vec<Candidate>) {
    // It begins with those that were kept, whose order this sort makes use of.
    found.sort();
    let alike = found.chunk_by(|a, b| (a.distance, a.digest) == (b.distance, b.digest));
    *found = alike.flat_map(|alike| alike.iter().take(REPEATS)).take(SHORTLIST).copied().collect();
}
