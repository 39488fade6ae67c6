//! Scores entries by their own words and meaning, and by what stands around them.
//!
//! The index proposes candidates by plain BM25, and the vectors by nearness. Their neighbours join
//! them, and all are scored afresh from the positions of the query's words.

use foldhash::{HashMap, HashSet};
use loom_schemas::Explanation;
use loom_store::{
    Document, Field, Kind, Postings, Predicate, SessionDays, StoreError, Vector, time_key,
};

use super::{Found, Search, nearness::Nearness, query::Query};

/// How many entries each way of finding them proposes, at the least.
const CANDIDATES: usize = 100;
/// BM25's constants. One mention says most of what many do.
const SATURATION: f32 = 0.7;
const LENGTH_PENALTY: f32 = 0.6;
/// Words that come within this many of each other count again, by this much.
const PASSAGE_WORDS: u32 = 15;
const PASSAGE: f32 = 1.0;
/// The weight of tool output and of a short question, beside that of a statement.
const ASIDE: f32 = 0.85;
const QUESTION_WORDS: f32 = 15.0;
/// The weight of an earlier asking of the very question that is put.
const SAME_QUESTION: f32 = 0.5;
/// The weight of a short remark that only leads up to something.
const LEAD_IN: f32 = 0.7;
const LEAD_IN_WORDS: f32 = 40.0;

/// What the entries one and two places away count for. A tool call's neighbours count half.
const NEIGHBOURS: [f32; 2] = [1.0, 0.8];
/// An entry gains this much of the words that only its neighbours have, and of their own scores.
const COMPLEMENT: f32 = 0.55;
const NEIGHBOUR: f32 = 0.1;
/// It gains this much of the best score within so many places, and of the best in its session.
const VICINITY_ENTRIES: usize = 8;
const VICINITY: f32 = 0.4;
const SESSION: f32 = 0.3;
/// A longer entry says for itself what it is about, and gains less from what stands around it.
const SHORT_WORDS: f32 = 100.0;

/// The most that an entry loses with age, and that if the query asks how things stand now. Half of
/// it is lost after so many days.
const AGE: f32 = 0.2;
const AGE_IF_LATEST: f32 = 0.5;
const AGE_DAYS: f32 = 30.0;

const NAMED_SOURCE: f32 = 1.7;
const NAMED_DATE: f32 = 2.5;
/// What an entry of a named source or date has before any of its words count.
const NAMED_BASE: f32 = 0.15;
/// More than all else can add up to.
pub(super) const EXACT: f32 = 100.0;

struct Candidate {
    document: Document,
    /// What each term gives it, as a share of the best entry's text.
    terms: Vec<f32>,
    /// In words.
    length: f32,
    /// From 0 to 1.
    own: f32,
    passage: Option<usize>,
    why: Explanation,
}

pub(super) fn rank(
    search: &Search,
    postings: &Postings,
    query: &Query,
    meaning: Option<&Vector>,
    limit: usize,
) -> Result<Vec<Found>, StoreError> {
    let (wanted, distinct) = (CANDIDATES.max(2 * limit), !search.selection.has_history());
    let nearness =
        meaning.map(|vector| Nearness::of(search.store, postings, vector, wanted)).transpose()?;
    let mut seeds = propose(postings, query, wanted, distinct)?;
    seeds
        .extend(postings.with_seqs(&nearness.iter().flat_map(Nearness::seqs).collect::<Vec<_>>())?);

    let session_days = SessionDays::of(postings, &seeds, NEIGHBOURS.len() + VICINITY_ENTRIES)?;
    let near = seeds.iter().flat_map(|seed| session_days.around(seed, NEIGHBOURS.len()));
    let mut documents = seeds.clone();
    documents.extend(near.map(|(_, place)| postings.document(*place)));
    documents.sort_unstable_by_key(|document| document.position.seq);
    documents.dedup_by_key(|document| document.position.seq);

    let mut candidates = by_words(postings, query, &documents)?;
    nearness.inspect(|nearness| add_meaning(&mut candidates, nearness));
    add_context(&mut candidates, &session_days);
    add_kinds(&mut candidates, query);
    add_recency(&mut candidates, query);
    let named = postings.which(&documents, &Field::Source.among(&query.sources))?;
    add_names(&mut candidates, query, &named);

    // Keywords, or a text that is found as it is, ask only for entries that match.
    let only_matches = !query.is_sentence || candidates.iter().any(|hit| hit.why.exact > 0.0);
    candidates.retain(|hit| hit.own + hit.why.exact > 0.0 || (!only_matches && hit.score() > 0.0));
    sort(&mut candidates);
    confirm_exact(search, query, &mut candidates)?;
    Ok(best(candidates, limit, distinct))
}

fn propose(
    postings: &Postings,
    query: &Query,
    limit: usize,
    distinct: bool,
) -> Result<Vec<Document>, StoreError> {
    let terms = || query.terms.iter().map(|term| (&term.phrase, term.weight));
    let mut seeds = postings.best(terms(), None, limit, distinct)?;
    if !query.exact.is_empty() {
        let phrases = query.exact.iter().map(|term| (&term.phrase, term.weight));
        seeds.extend(postings.best(phrases, None, limit, distinct)?);
    }
    let during =
        |span: &std::ops::Range<_>| Predicate::Since(span.start).and(!Predicate::Since(span.end));
    let dates = Predicate::Any(query.dates.iter().map(during).collect());
    let sources = Field::Source.among(&query.sources);
    for (named, count) in [(dates, query.dates.len()), (sources, query.sources.len())] {
        if count > 0 {
            let matching = postings.best(terms(), Some(&named), limit / 2, distinct)?;
            // "What happened yesterday?" has no word to go by.
            let room = limit / 2 - matching.len();
            seeds.extend(matching);
            if room > 0 && query.is_sentence {
                seeds.extend(postings.best([].into_iter(), Some(&named), room, distinct)?);
            }
        }
    }
    Ok(seeds)
}

#[expect(clippy::cast_precision_loss, reason = "a score needs no more")]
fn by_words(
    postings: &Postings,
    query: &Query,
    documents: &[Document],
) -> Result<Vec<Candidate>, StoreError> {
    let blank = |document: &Document| Candidate {
        document: *document,
        terms: vec![0.0; query.terms.len()],
        length: postings.length(document),
        own: 0.0,
        passage: None,
        why: Explanation::default(),
    };
    let mut candidates: Vec<_> = documents.iter().map(blank).collect();
    let average = postings.average_length();
    let mut mentions = vec![Vec::new(); documents.len()];
    let mut weights = Vec::new();
    for (nth, term) in query.terms.iter().enumerate() {
        weights.push(term.weight * postings.rarity(&term.phrase)?);
        let places = postings.places(documents, &term.phrase)?.into_iter().enumerate();
        for (at, places) in places.filter(|(_, places)| !places.is_empty()) {
            let count = places.len() as f32;
            let half = SATURATION
                * (1.0 - LENGTH_PENALTY + LENGTH_PENALTY * candidates[at].length / average);
            candidates[at].terms[nth] = weights[nth] * count * (SATURATION + 1.0) / (count + half);
            candidates[at].why.words.push(term.text.clone());
            mentions[at].extend(places.into_iter().map(|place| (place, nth)));
        }
    }
    for term in &query.exact {
        for (candidate, places) in
            candidates.iter_mut().zip(postings.places(documents, &term.phrase)?)
        {
            candidate.why.exact += if places.is_empty() { 0.0 } else { term.weight };
        }
    }

    for (candidate, mut mentions) in candidates.iter_mut().zip(mentions) {
        mentions.sort_unstable();
        let passage = densest(&mentions, PASSAGE_WORDS, &weights).map_or(0.0, |(weight, _)| weight);
        let kind = if candidate.document.kind == Kind::ToolCall { ASIDE } else { 1.0 };
        candidate.own = kind * (candidate.terms.iter().sum::<f32>() + PASSAGE * passage);
        candidate.terms.iter_mut().for_each(|score| *score *= kind);
    }
    // If the query only names a source, the best mention of that name still counts for little.
    let strongest = query.terms.iter().map(|term| term.weight).fold(f32::EPSILON, f32::max);
    let top = candidates.iter().map(|hit| hit.own).fold(f32::EPSILON, f32::max) / strongest;
    for candidate in &mut candidates {
        candidate.terms.iter_mut().for_each(|score| *score /= top);
        candidate.own /= top;
        candidate.why.text = candidate.own;
    }
    Ok(candidates)
}

/// Of the stretches no wider than `width`, the first with the most weight of different terms: that
/// weight, and where it begins. `mentions` are places, in order, each with its term.
pub(super) fn densest(
    mentions: &[(u32, usize)],
    width: u32,
    weights: &[f32],
) -> Option<(f32, u32)> {
    let mut counts = vec![0_u32; weights.len()];
    let (mut start, mut weight, mut best) = (0, 0.0, None);
    for &(place, term) in mentions {
        counts[term] += 1;
        weight += if counts[term] == 1 { weights[term] } else { 0.0 };
        while let (first, term) = mentions[start]
            && (place - first >= width || counts[term] > 1)
        {
            counts[term] -= 1;
            weight -= if counts[term] == 0 { weights[term] } else { 0.0 };
            start += 1;
        }
        // Rounding must not make a later stretch of the same terms win.
        if best.is_none_or(|(most, _)| weight > most * 1.001) {
            best = Some((weight, mentions[start].0));
        }
    }
    best
}

/// Words and meaning count alike. An entry that has no vector yet goes by its words alone.
fn add_meaning(candidates: &mut [Candidate], nearness: &Nearness) {
    for candidate in candidates.iter_mut() {
        if let Some((meaning, passage)) = nearness.at(candidate.document.position.seq) {
            (candidate.why.text, candidate.why.meaning) = (candidate.own / 2.0, meaning / 2.0);
            candidate.own = candidate.why.text + candidate.why.meaning;
            candidate.passage = passage;
        }
    }
    // A distant meaning does not become a full match for lack of a better.
    let top = candidates.iter().map(|candidate| candidate.own).fold(0.5, f32::max);
    for Candidate { own, why, .. } in candidates {
        (*own, why.text, why.meaning) = (*own / top, why.text / top, why.meaning / top);
    }
}

/// An answer often has few of the question's words, since what led up to it had them.
fn add_context(candidates: &mut [Candidate], session_days: &SessionDays) {
    let by_seq: HashMap<_, _> =
        candidates.iter().map(|hit| (hit.document.position.seq, hit)).collect();
    let mut session_best: HashMap<u64, f32> = HashMap::default();
    for Candidate { document, own, .. } in
        candidates.iter().filter(|hit| hit.document.session_day != 0)
    {
        let best = session_best.entry(document.session_day).or_default();
        *best = best.max(*own);
    }
    let context = |this: &Candidate| {
        let around = session_days.around(&this.document, VICINITY_ENTRIES);
        let around =
            around.filter_map(|(distance, it)| Some((distance, by_seq.get(&it.position.seq)?)));
        let (mut lent, mut beside, mut vicinity) = (this.terms.clone(), 0.0, this.own);
        for (distance, other) in around {
            vicinity = vicinity.max(other.own);
            if let Some(closeness) = NEIGHBOURS.get(distance - 1) {
                beside += other.own;
                lent.iter_mut()
                    .zip(&other.terms)
                    .for_each(|(it, has)| *it = it.max(closeness * has));
            }
        }
        let complement = lent.iter().sum::<f32>() - this.terms.iter().sum::<f32>();
        let share = if this.document.kind == Kind::ToolCall { 0.5 } else { 1.0 };
        let session = session_best.get(&this.document.session_day).copied().unwrap_or(this.own);
        let need = (SHORT_WORDS / this.length).min(1.0);
        let lifted = |best: f32| this.own + need.sqrt() * (best - this.own);
        (
            need * share * (COMPLEMENT * complement + NEIGHBOUR * beside),
            VICINITY * lifted(vicinity) + SESSION * lifted(session),
        )
    };
    let contexts: Vec<_> = candidates.iter().map(context).collect();
    for (candidate, context) in candidates.iter_mut().zip(contexts) {
        (candidate.why.neighbours, candidate.why.session) = context;
    }
}

/// A short question seldom holds an answer, least of all the earlier asking of the same one.
fn add_kinds(candidates: &mut [Candidate], query: &Query) {
    for Candidate { document, length, why, .. } in candidates {
        why.kind = match document.kind {
            Kind::Question
                if query.is_question
                    && why.exact > 0.0
                    && *length <= query.length + QUESTION_WORDS =>
            {
                why.exact = 0.0;
                SAME_QUESTION
            }
            Kind::Question if *length <= QUESTION_WORDS => ASIDE,
            Kind::LeadIn if *length <= LEAD_IN_WORDS => LEAD_IN,
            _ => 1.0,
        };
    }
}

/// Of two entries that match alike, the newer is more likely still to hold.
#[expect(clippy::cast_precision_loss, reason = "a score needs no more")]
fn add_recency(candidates: &mut [Candidate], query: &Query) {
    const DAY_NANOSECONDS: f32 = 86_400e9;
    let most = match query.wants_latest {
        _ if !query.dates.is_empty() => 0.0,
        true => AGE_IF_LATEST,
        false => AGE,
    };
    for Candidate { document, why, .. } in candidates {
        let days = time_key(query.now).saturating_sub(document.position.time).max(0) as f32
            / DAY_NANOSECONDS;
        let days = days.floor();
        why.recency = 1.0 - most * days / (days + AGE_DAYS);
    }
}

fn add_names(candidates: &mut [Candidate], query: &Query, of_named_source: &[bool]) {
    for (Candidate { document, why, .. }, is_named) in candidates.iter_mut().zip(of_named_source) {
        let time = document.position.time;
        let is_dated =
            query.dates.iter().any(|it| (time_key(it.start)..time_key(it.end)).contains(&time));
        why.source = if *is_named { NAMED_SOURCE } else { 1.0 };
        why.date = if is_dated { NAMED_DATE } else { 1.0 };
        why.named = if *is_named || is_dated { NAMED_BASE } else { 0.0 };
    }
}

/// The index ignores endings and punctuation. The very text goes before a match that differs so.
fn confirm_exact(
    search: &Search,
    query: &Query,
    sorted: &mut [Candidate],
) -> Result<(), StoreError> {
    let plain = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ").to_lowercase();
    let wanted: Vec<_> = query.exact.iter().map(|term| plain(&term.text)).collect();
    let exact = sorted.partition_point(|candidate| candidate.why.exact > 0.0).min(CANDIDATES / 2);
    if exact > 1 {
        for candidate in &mut sorted[..exact] {
            let entry = search.store.entry(candidate.document.position.seq)?;
            if entry
                .texts()
                .map(|text| plain(&text))
                .any(|text| wanted.iter().any(|it| text.contains(it)))
            {
                candidate.why.exact *= 1.5;
            }
        }
        sort(&mut sorted[..exact]);
    }
    Ok(())
}

fn best(mut sorted: Vec<Candidate>, limit: usize, distinct: bool) -> Vec<Found> {
    let mut gists = HashSet::default();
    sorted.retain(|candidate| !distinct || gists.insert(candidate.document.gist));
    let found = |candidate: Candidate| Found {
        seq: candidate.document.position.seq,
        score: candidate.score(),
        gist: candidate.document.gist,
        repeats: 0,
        passage: candidate.passage,
        why: candidate.why,
    };
    sorted.into_iter().take(limit).map(found).collect()
}

/// Ties go to the newer.
fn sort(candidates: &mut [Candidate]) {
    candidates.sort_by(|a, b| {
        b.score().total_cmp(&a.score()).then(b.document.position.cmp(&a.document.position))
    });
}

impl Candidate {
    fn score(&self) -> f32 {
        let why = &self.why;
        let found = self.own + why.neighbours + why.session + why.named;
        found * why.kind * why.source * why.date * why.recency + EXACT * why.exact
    }
}
