//! Recall at a prompt: the earlier tasks and notes on its subject.
//!
//! The index proposes memories, and each is scored here by BM25, in which what was asked and committed
//! counts for more than what was answered. A word's rarity is taken among memories, since tool output
//! would make the words of talk look rare. Scores are in units of one rare word, fully matched.
//!
//! A memory is shown only if its score reaches a bar, which rises with the prompt's length. In a session
//! that is under way, most prompts follow up the work in hand. There the bar is higher, and only the words
//! that the session has not been using count towards it.

#![expect(clippy::cast_precision_loss, reason = "a score needs no more")]

use std::collections::HashSet;

use loom_schemas::{Entry, Line, LineKind, event_type, text::clip};
use loom_store::{Field, Predicate, Sort};
use loom_weave::{Card, subject::is_trivial};

use super::{
    Recall,
    subject::{Counter, Kind, Term, name_a_subject, terms_of},
};
use crate::{
    Result,
    lens::{
        candidates::{Candidate, is_work},
        tick::Scene,
    },
};

const CARDS: usize = 3;
const PROPOSED: usize = 40;
/// Rarity is taken among so many of the newest memories, and so many imagined ones that have no word.
const SAMPLE: usize = 1000;
const PRIOR: f32 = 20.0;
/// So many of the session's last prompts and replies are the work in hand.
const RECENT: usize = 30;
/// A session that has said fewer words has none.
const RECENT_WORDS: usize = 30;
const TEXT_BYTES: usize = 4000;
const EXPLAINED: usize = 5;

// BM25's constants, the usual length of a memory in words, and the weight of its ask and its commits.
const SATURATION: f32 = 2.0;
const LENGTH_PENALTY: f32 = 0.35;
const USUAL_WORDS: f32 = 200.0;
const HEAD: f32 = 4.0;
const HEAD_COMMITS: usize = 4;
const BODY_FILES: usize = 20;
/// What the oldest memory loses beside the newest, and what is left of a task that changed nothing.
const AGE: f32 = 0.2;
const ONLY_TALK: f32 = 0.85;

/// The bar is this much of the root of the prompt's weight, and no lower than the second.
const BAR: (f32, f32) = (0.4, 0.4);
const BAR_UNDER_WAY: (f32, f32) = (0.55, 1.2);
/// A prompt with less of its weight in new words is a follow-up.
const NEW_SHARE: f32 = 0.4;
/// A further card must score this much of the best.
const NEAR_BEST: f32 = 0.6;

/// A prompt's terms, each with its weight, and whether the session has been using it.
struct Query<'a> {
    terms: &'a [Term],
    counter: Counter<'a>,
    weights: Vec<f32>,
    is_in_hand: Vec<bool>,
}

struct Match {
    entry: Entry,
    score: f32,
    /// The part of the score that is from words new to the session, and those words' indexes.
    new_score: f32,
    new_terms: Vec<usize>,
}

impl Scene<'_> {
    pub(super) fn recall_subject(&self, prompt: &str, recall: &mut Recall) -> Result<()> {
        let terms = terms_of(prompt);
        if is_trivial(prompt) || !name_a_subject(terms.iter()) {
            recall.pass_over(None, "the prompt names no subject");
            return Ok(());
        }
        let counter = Counter::of(&terms);
        let in_hand = self.work_in_hand(prompt, &counter, terms.len())?;
        let (least, share) =
            if in_hand.is_some() { (BAR_UNDER_WAY.1, BAR_UNDER_WAY.0) } else { (BAR.1, BAR.0) };
        let is_in_hand = in_hand.unwrap_or_else(|| vec![false; terms.len()]);
        let mut query = Query { terms: &terms, counter, weights: Vec::new(), is_in_hand };
        let mut matches = self.matches(&mut query)?;
        let whole = query.weight(|_| true);
        if query.weight(|at| !query.is_in_hand[at]) < NEW_SHARE * whole {
            recall.pass_over(None, "the prompt follows up the work in hand");
            return Ok(());
        }
        if matches.is_empty() {
            recall.pass_over(None, "no memory has the prompt's words");
        }
        matches.sort_by(|a, b| b.score.total_cmp(&a.score));
        let (bar, best) =
            (least.max(share * whole.sqrt()), matches.first().map_or(0.0, |it| it.score));

        let (mut places, mut openings) =
            (CARDS.saturating_sub(recall.candidates().count()), HashSet::new());
        for Match { entry, score, new_score, new_terms } in
            matches.into_iter().take(CARDS + EXPLAINED)
        {
            let (id, found) = (entry.turn_id.clone(), new_terms.iter().map(|at| &terms[*at]));
            let words = found.clone().filter(|it| !matches!(it.kind, Kind::Pair | Kind::Part));
            let words: Vec<_> = words.map(|term| term.text.clone()).collect();
            let refusal = if !name_a_subject(found) {
                format!("it has too few of the prompt's new words ({})", words.join(", "))
            } else if new_score < bar {
                format!(
                    "it scores {new_score:.2} for {}, and the bar is {bar:.2}",
                    words.join(", ")
                )
            } else if places == 0 || score < NEAR_BEST * best {
                "others fit better".to_owned()
            } else if recall.candidates().any(|card| card.entry.seq == entry.seq) {
                continue;
            } else if self.session.seen.contains(entry.seq) {
                // It keeps its place, or the same prompt again would dig up ever poorer ones.
                places -= 1;
                "the session has been shown it".to_owned()
            } else {
                let reason = format!("fits the prompt, with {new_score:.2} for a bar of {bar:.2}");
                match self.memory(entry, &reason, &query)? {
                    Some(card) if openings.insert(card.text().to_owned()) => {
                        places -= 1;
                        if recall.words.is_empty() {
                            recall.words = words;
                        }
                        recall.on_subject.push(card);
                        continue;
                    }
                    Some(_) => "another says the same".to_owned(),
                    None => "nothing came of it".to_owned(),
                }
            };
            recall.pass_over(Some(&id), refusal);
        }
        recall.on_subject.sort_by_key(|card| std::cmp::Reverse(card.happened));
        Ok(())
    }

    fn memory(&self, entry: Entry, reason: &str, query: &Query) -> Result<Option<Candidate>> {
        if !entry.is_derived() {
            return Ok(self.excerpt(entry, reason, |text| query.fit(text)));
        }
        self.card(entry, reason, |lines, keep| Card::of(lines, keep, |text| query.fit(text)))
    }

    /// For each term, whether the session has lately used it. `None` if the session is not under way.
    fn work_in_hand(
        &self,
        prompt: &str,
        counter: &Counter,
        terms: usize,
    ) -> Result<Option<Vec<bool>>> {
        if self.tick.session.is_none() || self.tick.subagent.is_some() {
            return Ok(None);
        }
        let talk = Field::EventType.among([event_type::PROMPT, event_type::MODEL_RESPONSE]);
        let recent = self.view.entries(
            self.filter.in_context(self.session).and(talk),
            Sort::NewestFirst,
            RECENT,
        )?;
        // The prompt itself is being stored just now, and may have arrived.
        let is_this_one = |entry: &&Entry| {
            entry.event_type == event_type::PROMPT
                && entry
                    .content
                    .as_deref()
                    .is_some_and(|it| prompt.trim_start().starts_with(clip(it, 100)))
        };
        let (mut is_used, mut words) = (vec![false; terms], 0);
        for entry in recent.iter().skip_while(is_this_one) {
            words += counter.read(&entry.gist().unwrap_or_default(), |at| is_used[at] = true);
        }
        Ok((words >= RECENT_WORDS).then_some(is_used))
    }

    /// Also gives the query its weights.
    fn matches(&self, query: &mut Query) -> Result<Vec<Match>> {
        let selection = self.filter.memories(self.session).into();
        let newest = self.view.positions(&selection, Sort::NewestFirst, SAMPLE, |_| true)?;
        let seqs: Vec<_> = newest.iter().map(|position| position.seq).collect();
        let rarity = |having: usize| {
            let having = having.max(1) as f32;
            ((seqs.len() as f32 + PRIOR - having + 0.5) / (having + 0.5)).ln_1p()
        };
        let proposed = self.view.with_indexed(&selection, |postings| {
            let sample = postings.with_seqs(&seqs)?;
            let mut boosted = Vec::new();
            for term in query.terms {
                let places = postings.places(&sample, &term.phrase)?;
                let weight = term.weight()
                    * rarity(places.iter().filter(|it| !it.is_empty()).count())
                    / rarity(1);
                query.weights.push(weight);
                if term.kind != Kind::Pair {
                    boosted.push((&term.phrase, weight / postings.rarity(&term.phrase)?));
                }
            }
            let best =
                postings.best(boosted.into_iter(), &Predicate::All(Vec::new()), PROPOSED, true)?;
            let indexed: HashSet<_> = sample.iter().map(|document| document.position.seq).collect();
            let unindexed =
                seqs.iter().copied().filter(|seq| !indexed.contains(seq)).take(PROPOSED);
            Ok(best
                .iter()
                .map(|document| document.position.seq)
                .chain(unindexed)
                .collect::<Vec<_>>())
        })?;
        let mut matches = Vec::new();
        for seq in proposed {
            let age = seqs
                .iter()
                .position(|it| *it == seq)
                .map_or(1.0, |at| at as f32 / seqs.len() as f32);
            matches.extend(query.score(self.store.entry(seq)?, 1.0 - AGE * age));
        }
        Ok(matches)
    }
}

impl Query<'_> {
    /// That of the single words and names that `counts` accepts.
    fn weight(&self, counts: impl Fn(usize) -> bool) -> f32 {
        let terms =
            (0..self.terms.len()).filter(|at| self.terms[*at].kind != Kind::Pair && counts(*at));
        terms.map(|at| self.weights[at]).sum()
    }

    /// The weight of the terms that a text has.
    fn fit(&self, text: &str) -> f32 {
        let mut weights = vec![0.0; self.terms.len()];
        self.counter.read(text, |at| weights[at] = self.weights[at]);
        weights.into_iter().sum()
    }

    /// `None` if it has none of the terms.
    fn score(&self, entry: Entry, mut factor: f32) -> Option<Match> {
        let (mut counts, mut words) = (vec![0.0; self.terms.len()], 0);
        let mut read =
            |text: &str, weight: f32| words += self.counter.read(text, |at| counts[at] += weight);
        if let Some(thread) = entry.thread() {
            let of = |kinds: &'static [LineKind]| {
                thread.lines.iter().filter(|line| kinds.contains(&line.kind))
            };
            let subject = |line: &'_ Line| line.text.split_once("] ").map(|(_, it)| it.to_owned());
            of(&[LineKind::Asked, LineKind::Assigned]).for_each(|line| read(&line.text, HEAD));
            of(&[LineKind::Published])
                .filter_map(subject)
                .take(HEAD_COMMITS)
                .for_each(|it| read(&it, HEAD));
            let body = of(&[LineKind::Said, LineKind::Ended, LineKind::Decided]);
            body.chain(of(&[LineKind::Changed]).take(BODY_FILES))
                .for_each(|line| read(&line.text, 1.0));
            factor *=
                of(&[LineKind::Changed, LineKind::Published]).next().map_or(ONLY_TALK, |_| 1.0);
        } else if is_work(&entry) {
            return None;
        } else {
            read(clip(&entry.gist()?, TEXT_BYTES), HEAD);
        }
        let half =
            SATURATION * (1.0 - LENGTH_PENALTY + LENGTH_PENALTY * words as f32 / USUAL_WORDS);
        let score = |at: &usize| factor * self.weights[*at] * counts[*at] / (counts[*at] + half);
        let found: Vec<_> = (0..counts.len()).filter(|at| counts[*at] > 0.0).collect();
        let new_terms: Vec<_> = found.iter().copied().filter(|at| !self.is_in_hand[*at]).collect();
        (!found.is_empty()).then(|| Match {
            score: found.iter().map(score).sum(),
            new_score: new_terms.iter().map(score).sum(),
            new_terms,
            entry,
        })
    }
}
