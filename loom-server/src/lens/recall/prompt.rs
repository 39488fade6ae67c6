//! Recall at a prompt: the earlier tasks and notes on its subject.
//!
//! The index proposes memories, and each is scored here by BM25, in which what was asked and committed
//! counts for more than what was answered. A word's rarity is taken among memories, since tool output
//! would make the words of talk look rare. Scores are in units of one rare word, fully matched.
//!
//! A memory is shown only if its score reaches a bar, and so must the first card's own words. The bar rises
//! with the prompt's length, and is lower for a note or a shared identifier. In a session that is under way,
//! most prompts follow up the work in hand. There the bar is higher, and only the words that the session has
//! not been using count towards it.

#![expect(clippy::cast_precision_loss, reason = "a score needs no more")]

use std::collections::HashSet;

use loom_schemas::{Entry, GIT_RUNTIME, Line, LineKind, event_type, text::clip};
use loom_store::{Field, Sort};
use loom_weave::{Card, subject::is_trivial};

use super::{
    Recall,
    subject::{Counter, Kind, Term, name_a_subject, terms_of},
};
use crate::{
    Result,
    lens::{
        candidates::{Body, Candidate, is_work},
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
const FOLLOWS_UP: &str = "the prompt follows up the work in hand";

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

/// The score that a memory must reach, in a new session and in one that is under way.
const BAR: Bar = Bar { share: 0.4, least: 0.4 };
const BAR_UNDER_WAY: Bar = Bar { share: 0.55, least: 1.2 };
/// Tasks of one project share many words. So unless a note or a name shows that the subject is known, one
/// task must pass a bar this much higher before any is shown.
const WITHOUT_NAME: f32 = 1.5;
/// A prompt with less of its weight in new words is a follow-up. Up to the second share, it is one unless
/// it brings in a name.
const NEW_SHARE: f32 = 0.4;
const NEW_SUBJECT_SHARE: f32 = 0.85;
/// A further card must score this much of the best. The newest may be a correction, and needs less.
const NEAR_BEST: f32 = 0.6;
const NEWEST_NEAR_BEST: f32 = 0.4;
/// A note that corrects another seldom repeats its phrases, and so needs less again.
const NEWEST_NOTE_NEAR_BEST: f32 = 0.3;
/// A word of this weight is rare enough to be the subject of a "why" by itself.
const RARE: f32 = 0.8;

/// So much of the root of the prompt's weight, and no less than `least`.
struct Bar {
    share: f32,
    least: f32,
}

/// A prompt's terms, each with its weight, and whether the session has been using it.
struct Query<'a> {
    prompt: &'a str,
    terms: &'a [Term],
    counter: Counter<'a>,
    weights: Vec<f32>,
    is_in_hand: Vec<bool>,
    bar: Bar,
    asks_why: bool,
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
        let asks_why = clip(prompt.trim_start(), 4).trim_end().eq_ignore_ascii_case("why");
        if is_trivial(prompt) || !(asks_why || name_a_subject(terms.iter())) {
            recall.pass_over(None, "the prompt names no subject");
            return Ok(());
        }
        let counter = Counter::of(&terms);
        let in_hand = self.work_in_hand(prompt, &counter, terms.len())?;
        let bar = if in_hand.is_some() { BAR_UNDER_WAY } else { BAR };
        let is_in_hand = in_hand.unwrap_or_else(|| vec![false; terms.len()]);
        let mut query = Query {
            prompt,
            terms: &terms,
            counter,
            weights: Vec::new(),
            is_in_hand,
            bar,
            asks_why,
        };
        let mut matches = self.matches(&mut query)?;
        if query.new_share() < NEW_SHARE {
            recall.pass_over(None, FOLLOWS_UP);
            return Ok(());
        }
        if matches.is_empty() {
            recall.pass_over(None, "no memory has the prompt's words");
        }
        matches.sort_by(|a, b| b.score.total_cmp(&a.score));
        let mut passing = Vec::new();
        for (nth, found) in matches.into_iter().enumerate() {
            match query.refusal(&found) {
                None => passing.push(found),
                Some(why) if nth < EXPLAINED => recall.pass_over(Some(found.entry.seq), why),
                Some(_) => {}
            }
        }
        if let Some(best) = passing.first().filter(|_| !passing.iter().any(|it| query.is_sure(it)))
        {
            let (score, bar) = (best.new_score, WITHOUT_NAME * query.bar());
            recall.pass_over(
                Some(best.entry.seq),
                format!("it scores {score:.2} with no name, and the bar for that is {bar:.2}"),
            );
            return Ok(());
        }
        self.choose(passing, &query, recall)?;
        recall.on_subject.sort_by_key(|card| std::cmp::Reverse(card.happened));
        Ok(())
    }

    /// Gives the best few their cards. `passing` is in order.
    fn choose(&self, mut passing: Vec<Match>, query: &Query, recall: &mut Recall) -> Result<()> {
        let best = passing.first().map_or(0.0, |it| it.score);
        let share = |it: &Match| {
            if it.entry.is_derived() { NEWEST_NEAR_BEST } else { NEWEST_NOTE_NEAR_BEST }
        };
        passing.retain(|it| it.score >= share(it) * best);
        let newest =
            passing.iter().map(|it| (it.entry.happened_utc(), it.entry.seq)).max().map(|it| it.1);
        // It takes the last place, if it would have none.
        if let Some(at) =
            passing.iter().position(|it| Some(it.entry.seq) == newest).filter(|at| *at >= CARDS)
        {
            passing[CARDS - 1..=at].rotate_right(1);
        }
        let (mut places, mut asks) =
            (CARDS.saturating_sub(recall.candidates().count()), HashSet::new());
        for found in passing.into_iter().take(CARDS + EXPLAINED) {
            let (seq, words) = (found.entry.seq, query.words(&found));
            let refusal = if recall.candidates().any(|card| card.entry.seq == seq) {
                continue;
            } else if places == 0 || (found.score < NEAR_BEST * best && Some(seq) != newest) {
                "others fit better"
            } else if self.session.seen.contains(seq) {
                // It keeps its place, or the same prompt again would dig up ever poorer ones.
                places -= 1;
                "the session has been shown it"
            } else {
                let reason = format!(
                    "fits the prompt, with {:.2} for a bar of {:.2}",
                    found.new_score,
                    query.bar()
                );
                match self.memory(found.entry, &reason, query)? {
                    Some(card) if asks.is_empty() && !query.is_shown_by(&card) => {
                        "its card would have too few of the prompt's new words"
                    }
                    Some(card) if asks.insert(card.first_line().to_owned()) => {
                        places -= 1;
                        if recall.words.is_empty() {
                            recall.words = words;
                        }
                        recall.on_subject.push(card);
                        continue;
                    }
                    Some(_) => "another says the same",
                    None => "nothing came of it",
                }
            };
            recall.pass_over(Some(seq), refusal);
        }
        Ok(())
    }

    fn memory(&self, entry: Entry, reason: &str, query: &Query) -> Result<Option<Candidate>> {
        if !entry.is_derived() {
            return Ok(self.excerpt(entry, reason, |text| query.fit(text)));
        }
        // People send a prompt again when they have broken off its first try.
        let is_repeat =
            |line: &&Line| line.kind == LineKind::Asked && query.prompt.contains(&line.text);
        self.card(entry, reason, |lines, keep| {
            Card::of(lines, keep, |text| query.fit(text))
                .filter(|card| !card.lines(lines).iter().all(is_repeat))
        })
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
        let proposed = self.view.with_postings(&selection, |postings| {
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
            let best = postings.best(boosted.into_iter(), None, PROPOSED, true)?;
            Ok(best.iter().map(|document| document.position.seq).collect::<Vec<_>>())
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

    /// How much of its weight is in words that the session has not been using.
    fn new_share(&self) -> f32 {
        self.weight(|at| !self.is_in_hand[at]) / self.weight(|_| true).max(f32::EPSILON)
    }

    fn has_name(&self, found: &Match) -> bool {
        found.new_terms.iter().any(|at| self.terms[*at].kind == Kind::Name)
    }

    fn bar(&self) -> f32 {
        self.bar.least.max(self.bar.share * self.weight(|_| true).sqrt())
    }

    /// Whether a memory leaves no doubt that the prompt's subject has come up before.
    fn is_sure(&self, found: &Match) -> bool {
        !(found.entry.is_derived() || found.entry.runtime == GIT_RUNTIME)
            || self.has_name(found)
            || self.asks_why
            || found.new_score >= WITHOUT_NAME * self.bar()
    }

    /// Those of the prompt's new words that a memory has, as they were typed.
    fn words(&self, found: &Match) -> Vec<String> {
        let terms = found.new_terms.iter().map(|at| &self.terms[*at]);
        terms
            .filter(|it| !matches!(it.kind, Kind::Pair | Kind::Part))
            .map(|term| term.text.clone())
            .collect()
    }

    /// Why a memory is not relevant enough, if it is not.
    fn refusal(&self, found: &Match) -> Option<String> {
        let terms = || found.new_terms.iter().map(|at| &self.terms[*at]);
        let is_rare = |at: &usize| self.terms[*at].kind == Kind::Word && self.weights[*at] >= RARE;
        let words = Some(self.words(found).join(", ")).filter(|it| !it.is_empty());
        let words = words.as_deref().unwrap_or("none whole");
        if !(name_a_subject(terms()) || (self.asks_why && found.new_terms.iter().any(is_rare))) {
            Some(format!("it has too few of the prompt's new words ({words})"))
        } else if self.new_share() < NEW_SUBJECT_SHARE && !self.has_name(found) {
            Some(FOLLOWS_UP.to_owned())
        } else {
            let (score, bar) = (found.new_score, self.bar());
            (score < bar)
                .then(|| format!("it scores {score:.2} for {words}, and the bar is {bar:.2}"))
        }
    }

    /// A long task may have the prompt's words here and there, in lines that no card has room for.
    fn is_shown_by(&self, memory: &Candidate) -> bool {
        let Body::Card { text, .. } = &memory.body else { return true };
        let weights = self.weights_in(text).into_iter().zip(&self.is_in_hand);
        weights.filter_map(|(weight, is_old)| (!is_old).then_some(weight)).sum::<f32>()
            >= self.bar()
    }

    /// The weight of the terms that a text has.
    fn fit(&self, text: &str) -> f32 {
        self.weights_in(text).into_iter().sum()
    }

    /// Each term's weight if the text has it, and otherwise zero.
    fn weights_in(&self, text: &str) -> Vec<f32> {
        let mut weights = vec![0.0; self.terms.len()];
        self.counter.read(text, |at| weights[at] = self.weights[at]);
        weights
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
