//! The entries with the highest BM25 scores, by the `MaxScore` method.
//!
//! The bar is the score of the last of the best so far. Common words may add up to less than that, and then no
//! entry can pass it with those alone. So in each segment only the other words' lists are read through, one
//! after another, and the common ones are looked up for the few entries that are still in the running.

use std::{
    collections::{BTreeMap, BinaryHeap},
    mem,
};

use foldhash::HashMap;
use tantivy::{DocAddress, DocId, fieldnorm::FieldNormReader};

use super::{Document, Phrase, Place, Postings};
use crate::{
    derived_files::Result,
    index::{
        Predicate,
        id_set::IdSet,
        segment::{Segment, Words},
    },
};

/// BM25's usual constants.
const SATURATION: f32 = 1.2;
const LENGTH_PENALTY: f32 = 0.75;
/// To look an entry up in a list costs about as much as to read this many of the list's.
const LOOKUP_COST: usize = 8;

struct Clause {
    /// For each segment.
    words: Vec<Option<Words>>,
    /// What it adds for an entry that has it very many times.
    most: f32,
}

struct Scorer {
    /// The weakest first.
    clauses: Vec<Clause>,
    /// For each length as the index keeps it, how many mentions give half of the most.
    halves: [f32; 256],
    /// By entry. They are all 0 between segments.
    sums: Vec<f32>,
}

impl Postings<'_> {
    /// The `limit` best by plain BM25 that also pass `within`. With `distinct`, only the best of
    /// each set of repeats, so that a noisy job cannot take every place.
    pub fn best<'p>(
        &self,
        phrases: impl Iterator<Item = (&'p Phrase, f32)>,
        within: Option<&Predicate>,
        limit: usize,
        distinct: bool,
    ) -> Result<Vec<Document>> {
        let mut scorer = Scorer::new(self, phrases)?;
        let mut best = Leaders { by_rank: BTreeMap::new(), ranks: HashMap::default(), limit };
        for (number, segment) in (0..).zip(self.segments) {
            let mut passing = self.passing(number)?.clone();
            if let Some(within) = within {
                passing = IdSet::intersection(
                    vec![passing, within.matches(segment)?],
                    &[],
                    segment.len(),
                );
            }
            let found = scorer.score(segment, number, &passing, best.bar())?;
            // With the best first, few that are let in have to leave again.
            let mut found: BinaryHeap<_> =
                found.into_iter().map(|(id, score)| (score.to_bits(), id)).collect();
            while let Some((score, id)) = found.pop()
                && let score = f32::from_bits(score)
                && score > best.bar()
            {
                if let Some(place) = self.place(DocAddress::new(number, id))? {
                    best.offer(score, place, distinct.then(|| segment.columns.gist(id)));
                }
            }
        }
        Ok(best.by_rank.into_values().rev().map(|(place, _)| self.document(place)).collect())
    }
}

impl Scorer {
    #[expect(clippy::cast_precision_loss, reason = "a score needs no more")]
    fn new<'p>(
        postings: &Postings,
        phrases: impl Iterator<Item = (&'p Phrase, f32)>,
    ) -> Result<Self> {
        let clause = |(phrase, weight): (&Phrase, f32)| {
            let rarity: Result<f32> =
                phrase.terms().map(|(_, word)| postings.rarity_of(word)).sum();
            Ok(Clause {
                words: postings.locate(phrase)?,
                most: weight * rarity? * (1.0 + SATURATION),
            })
        };
        let mut clauses = phrases.map(clause).collect::<Result<Vec<_>>>()?;
        clauses.sort_by(|a, b| a.most.total_cmp(&b.most));
        let (mut halves, average) = ([0.0; 256], postings.average_length());
        for (id, half) in (0..=u8::MAX).zip(&mut halves) {
            let length = FieldNormReader::id_to_fieldnorm(id) as f32;
            *half = SATURATION * (1.0 - LENGTH_PENALTY + LENGTH_PENALTY * length / average);
        }
        Ok(Self { clauses, halves, sums: Vec::new() })
    }

    /// Those of `passing` that score above the bar. With no clause, all score alike.
    #[expect(clippy::cast_precision_loss, reason = "a score needs no more")]
    fn score(
        &mut self,
        segment: &Segment,
        number: u32,
        passing: &IdSet,
        bar: f32,
    ) -> Result<Vec<(DocId, f32)>> {
        let Self { clauses, halves, sums } = self;
        let all_with = |score| {
            passing.within(segment.columns.whole().ids).into_iter().map(move |id| (id, score))
        };
        if clauses.is_empty() {
            return Ok(all_with(1.0).collect());
        }
        let share = |id, count: u32| {
            count as f32 / (count as f32 + halves[usize::from(segment.lengths.fieldnorm_id(id))])
        };
        let present =
            clauses.iter().filter_map(|it| Some((it.words[number as usize].as_ref()?, it.most)));
        let present: Vec<_> = present.collect();
        // What the weakest so many can add.
        let most_of = |weakest: usize| present[..weakest].iter().map(|(_, most)| most).sum::<f32>();
        let mut weak = (0..present.len()).take_while(|at| most_of(at + 1) <= bar).count();
        let listed: usize = present[weak..].iter().map(|(words, _)| words.most()).sum();

        let mut found = Vec::new();
        if listed > 0 && passing.has_fewer_than(listed / LOOKUP_COST + 1) {
            weak = present.len();
            found.extend(all_with(0.0));
        } else if listed > 0 {
            sums.resize(sums.len().max(segment.len()), 0.0);
            let mut touched = Vec::with_capacity(listed);
            for (words, most) in &present[weak..] {
                segment.scan(words, |id, count| {
                    if passing.contains(id) {
                        touched.push(id);
                        sums[id as usize] += most * share(id, count);
                    }
                })?;
            }
            let least = (bar - most_of(weak)).max(0.0);
            let scored = touched.into_iter().map(|id| (id, mem::take(&mut sums[id as usize])));
            found.extend(scored.filter(|(_, score)| *score > least));
            if weak > 0 {
                found.sort_by_key(|(id, _)| *id);
            }
        }
        for (at, (words, most)) in present[..weak].iter().enumerate().rev() {
            if found.is_empty() {
                break;
            }
            let ids: Vec<_> = found.iter().map(|(id, _)| *id).collect();
            for ((id, score), count) in found.iter_mut().zip(segment.counts(words, &ids)?) {
                *score += most * share(*id, count);
            }
            let least = bar - most_of(at);
            found.retain(|(_, score)| *score > least);
        }
        found.retain(|(_, score)| *score > 0.0);
        Ok(found)
    }
}

/// The bits of positive floats are ordered as the floats are. Ties go to the newer.
type Rank = (u32, u64);

/// The best entries so far.
struct Leaders {
    /// Each with its gist, if repeats are left out.
    by_rank: BTreeMap<Rank, (Place, Option<u64>)>,
    /// By gist.
    ranks: HashMap<u64, Rank>,
    limit: usize,
}

impl Leaders {
    /// The score to beat.
    fn bar(&self) -> f32 {
        let last = self.by_rank.keys().next().filter(|_| self.by_rank.len() == self.limit);
        last.map_or(f32::MIN, |(bits, _)| f32::from_bits(*bits).next_down())
    }

    fn offer(&mut self, score: f32, place: Place, gist: Option<u64>) {
        let rank = (score.to_bits(), place.position.seq);
        if let Some(gist) = gist {
            match self.ranks.get(&gist) {
                Some(repeat) if rank < *repeat => return,
                repeat => drop(repeat.map(|repeat| self.by_rank.remove(repeat))),
            }
            self.ranks.insert(gist, rank);
        }
        self.by_rank.insert(rank, (place, gist));
        if self.by_rank.len() > self.limit {
            let worst = self.by_rank.pop_first().and_then(|(_, (_, gist))| gist);
            worst.map(|gist| self.ranks.remove(&gist));
        }
    }
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;
    use loom_schemas::{Entry, Name, NewEntry};

    use super::*;
    use crate::{
        index::{Field, IndexSnapshot, analyzer},
        records::complete,
    };

    #[test]
    fn the_few_best_are_the_first_of_all() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut text = |most| {
            let word = |_| format!("w{:.0}", 200_f32.powf(random.f32()));
            (0..most).map(word).collect::<Vec<_>>().join(" ")
        };
        let entry = |seq: u64| {
            let new = NewEntry::new(Name::known("w"), text(3 + seq % 20));
            let new = new.with_project((seq % 50).to_string());
            Entry { seq, ..complete(new, Name::known("w"), Timestamp::UNIX_EPOCH) }
        };
        let entries: Vec<_> = (1..=2000).map(entry).collect();
        let index = IndexSnapshot::of_entries(&entries);
        for filter in [Predicate::All(Vec::new()), Field::Project.is("7")] {
            let postings = Postings::of(&index, &filter, &|seq| seq % 9 != 0);
            let may_see = postings.may_see().unwrap();
            assert!(
                entries.iter().all(|it| may_see(it.seq) == (it.seq % 9 != 0 && filter.holds(it)))
            );
            for _ in 0..60 {
                let texts = [text(1), text(1), text(1), text(2)];
                let phrases = texts.each_ref().map(|text| Phrase::of(&analyzer::words(text)));
                let best = |limit| {
                    let found = postings.best(phrases.iter().zip([1.0; 4]), None, limit, false);
                    found.unwrap().iter().map(|it| it.position.seq).collect::<Vec<_>>()
                };
                let (few, mut all) = (best(5), best(usize::MAX));
                assert_eq!(few, all[..all.len().min(5)], "{texts:?}");
                let any = Predicate::Any(texts.clone().map(Predicate::Mentions).into());
                let wanted = entries
                    .iter()
                    .filter(|it| it.seq % 9 != 0 && filter.holds(it) && any.holds(it));
                all.sort_unstable();
                assert!(wanted.map(|it| it.seq).eq(all), "{texts:?}");
            }
        }
    }
}
