//! Which entries a read wants, in a form that both the index and a plain scan can answer.

use std::{borrow::Borrow, collections::BTreeSet, io, ops::Not, sync::Arc};

use jiff::Timestamp;
use loom_schemas::{Entry, Filter, Name};
use roaring::RoaringTreemap;
use tantivy::{DocId, Term};
use wildmatch::WildMatch;

use super::{
    analyzer, fields,
    fields::Field,
    id_set::IdSet,
    postings::Phrase,
    segment::{Segment, Words},
    set_cache::SetKey,
};

#[derive(Clone, Debug)]
pub enum Predicate {
    Is(Field, String),
    /// Has any of very many values.
    OneOf(Field, BTreeSet<Term>),
    /// The value fits a pattern, in which `*` stands for any text.
    Like(Field, WildMatch),
    /// The entry's text has these words, in a row.
    Mentions(String),
    Since(Timestamp),
    /// Arrived after this `seq`.
    After(u64),
    /// Has one of these `seq`s.
    Among(Arc<RoaringTreemap>),
    Not(Box<Self>),
    /// With no parts, everything.
    All(Vec<Self>),
    /// With no parts, nothing.
    Any(Vec<Self>),
}

impl Field {
    /// The entries that have this value in the field.
    pub fn is(self, value: &(impl ToString + ?Sized)) -> Predicate {
        Predicate::Is(self, value.to_string())
    }

    /// The entries that have any of a few values.
    pub fn among(self, values: impl IntoIterator<Item: ToString>) -> Predicate {
        Predicate::Any(values.into_iter().map(|value| self.is(&value)).collect())
    }

    /// The entries that have any of very many values.
    pub fn one_of(self, values: impl IntoIterator<Item: ToString>) -> Predicate {
        Predicate::OneOf(
            self,
            values.into_iter().map(|value| self.term(&value.to_string())).collect(),
        )
    }

    /// The entries whose value fits any pattern, in which `*` stands for any text.
    pub fn like_any(self, patterns: impl IntoIterator<Item: ToString>) -> Predicate {
        let one = |pattern: String| {
            if pattern.contains('*') {
                Predicate::Like(self, WildMatch::new(&pattern))
            } else {
                Predicate::Is(self, pattern)
            }
        };
        Predicate::Any(patterns.into_iter().map(|pattern| one(pattern.to_string())).collect())
    }
}

impl Predicate {
    /// The server's own records.
    pub fn bookkeeping() -> Self {
        Field::Source.is(&Name::bookkeeper())
    }

    /// The server's own records of some types.
    pub fn records(types: &[&str]) -> Self {
        Self::bookkeeping().and(Field::EventType.among(types))
    }

    /// The entries of any of these end users, among whom [`Filter::NO_USER`] may be.
    pub fn of_users(users: impl IntoIterator<Item: AsRef<str>>) -> Self {
        let of_one = |user: &str| match user {
            Filter::NO_USER => !Field::HasUser.is("yes"),
            _ => Field::User.is(user),
        };
        Self::Any(users.into_iter().map(|user| of_one(user.as_ref())).collect())
    }

    pub fn and(self, other: Self) -> Self {
        match self {
            Self::All(mut parts) => {
                parts.push(other);
                Self::All(parts)
            }
            _ => Self::All(vec![self, other]),
        }
    }

    /// All of a filter but `history`, which is about standing and not about the entry.
    pub fn of(filter: &Filter) -> Self {
        let lists = [
            Field::Source.among(&filter.source),
            Field::EventType.among(&filter.event_type),
            Field::Runtime.among(&filter.runtime),
            Field::Session.among(&filter.session_id),
            Field::Project.among(
                filter.project.iter().filter(|_| !filter.project.iter().any(|it| it == "*")),
            ),
            Field::Group.among(&filter.group),
            Self::of_users(filter.users()),
            Field::Level.among(&filter.level),
            Field::Branch.like_any(&filter.branch),
            Field::File.like_any(&filter.file),
        ];
        let given = lists
            .into_iter()
            .filter(|list| !matches!(list, Self::Any(values) if values.is_empty()));
        Self::All(
            given
                .chain(filter.since.map(Self::Since))
                .chain(filter.until.map(|until| !Self::Since(until)))
                .chain((!filter.wants_bookkeeping()).then(|| !Self::bookkeeping()))
                .collect(),
        )
    }

    /// A `seq` that all its entries come after.
    pub(super) fn after(&self) -> u64 {
        match self {
            Self::After(seq) => *seq,
            Self::All(parts) => parts.iter().map(Self::after).max().unwrap_or(0),
            _ => 0,
        }
    }

    pub fn holds(&self, entry: &Entry) -> bool {
        match self {
            Self::Is(field, wanted) => field.values(entry).any(|value| value == *wanted),
            Self::OneOf(field, wanted) => {
                field.values(entry).any(|value| wanted.contains(&field.term(&value)))
            }
            Self::Like(field, pattern) => field.values(entry).any(|value| pattern.matches(&value)),
            Self::Mentions(phrase) => entry.texts().any(|text| analyzer::mentions(&text, phrase)),
            Self::Since(time) => fields::time_key(entry.ts_utc) >= fields::time_key(*time),
            Self::After(seq) => entry.seq > *seq,
            Self::Among(seqs) => seqs.contains(entry.seq),
            Self::Not(inner) => !inner.holds(entry),
            Self::All(parts) => parts.iter().all(|part| part.holds(entry)),
            Self::Any(parts) => parts.iter().any(|part| part.holds(entry)),
        }
    }

    /// The entries of a segment for which it holds.
    pub(super) fn matches(&self, segment: &Segment) -> io::Result<IdSet> {
        match self {
            Self::Is(field, value) => segment.set(
                || SetKey::Is(*field, value.clone()),
                || holders(segment, [field.term(value)]),
            ),
            Self::OneOf(_, terms) => Ok(IdSet::of(holders(segment, terms)?, segment.len())),
            Self::Like(field, pattern) => {
                let find = || {
                    let values = segment.terms.values(*field, &|value| pattern.matches(value))?;
                    holders(segment, values.iter().map(|value| field.term(value)))
                };
                segment.set(|| SetKey::Like(*field, pattern.to_string()), find)
            }
            Self::Mentions(text) => {
                segment.set(|| SetKey::Mentions(text.clone()), || mentioning(segment, text))
            }
            Self::Since(time) => {
                let time = fields::time_key(*time);
                Ok(segment.columns.ids_from(|it| it.time >= time))
            }
            Self::After(seq) => Ok(segment.columns.ids_from(|it| it.seq > *seq)),
            Self::Among(seqs) => {
                let (span, mut seqs) = (segment.columns.seqs(), seqs.iter());
                seqs.advance_to(*span.start());
                let seqs: Vec<_> = seqs.take_while(|seq| span.contains(seq)).collect();
                Ok(IdSet::of(segment.columns.ids_of(&seqs), segment.len()))
            }
            Self::Not(_) | Self::All(_) => self.matches_all(segment),
            Self::Any(parts) => {
                let sets = parts.iter().map(|part| part.matches(segment));
                Ok(IdSet::union(sets.collect::<io::Result<_>>()?, segment.len()))
            }
        }
    }

    fn matches_all(&self, segment: &Segment) -> io::Result<IdSet> {
        let (mut wanted, mut unwanted, mut sets) = (Vec::new(), Vec::new(), Vec::new());
        self.conditions(&mut wanted, &mut unwanted);
        // The narrowest condition tends to be added last, and often rules the segment out. To read a column
        // costs the most.
        wanted.sort_by_key(|part| !matches!(part, Self::Since(_) | Self::After(_)));
        while let Some(part) = wanted.pop() {
            match part.matches(segment)? {
                IdSet::List(few) => {
                    let mut ids = few.to_vec();
                    ids.retain(|id| sets.iter().all(|set: &IdSet| set.contains(*id)));
                    wanted
                        .iter()
                        .rev()
                        .try_for_each(|part| part.retain(segment, &mut ids, true))?;
                    unwanted.iter().try_for_each(|part| part.retain(segment, &mut ids, false))?;
                    return Ok(IdSet::List(ids.into()));
                }
                set @ IdSet::Bits(_) if set.is_empty() => return Ok(set),
                set @ IdSet::Bits(_) => sets.push(set),
            }
        }
        let unwanted = unwanted.iter().map(|part| part.matches(segment));
        let mut unwanted = unwanted.collect::<io::Result<Vec<_>>>()?;
        unwanted.retain(|set| !set.is_empty());
        Ok(IdSet::intersection(sets, &unwanted, segment.len()))
    }

    /// Keeps those of a few entries, which are in order, for which it holds or for which it does not. That makes
    /// no set of its own, and asks nothing more once none is left.
    pub(super) fn retain(
        &self,
        segment: &Segment,
        ids: &mut Vec<DocId>,
        holds: bool,
    ) -> io::Result<()> {
        let position = |id: &DocId| segment.columns.position(*id);
        match (self, holds) {
            _ if ids.is_empty() => {}
            (Self::Since(time), _) => {
                ids.retain(|id| (position(id).time >= fields::time_key(*time)) == holds);
            }
            (Self::After(seq), _) => ids.retain(|id| (position(id).seq > *seq) == holds),
            (Self::Among(seqs), _) => ids.retain(|id| seqs.contains(position(id).seq) == holds),
            (Self::Not(inner), _) => inner.retain(segment, ids, !holds)?,
            (Self::All(parts), true) | (Self::Any(parts), false) => {
                parts.iter().rev().try_for_each(|part| part.retain(segment, ids, holds))?;
            }
            (Self::All(_) | Self::Any(_), _) => {
                let mut others = ids.clone();
                self.retain(segment, &mut others, !holds)?;
                let mut others = others.into_iter().peekable();
                ids.retain(|id| others.next_if_eq(id).is_none());
            }
            _ => match self.matches(segment)? {
                IdSet::List(none) if none.is_empty() && !holds => {}
                set => ids.retain(|id| set.contains(*id) == holds),
            },
        }
        Ok(())
    }

    /// Whether it plainly holds for none of the server's own records.
    pub(super) fn shuns_bookkeeping(&self) -> bool {
        let mut unwanted = Vec::new();
        self.conditions(&mut Vec::new(), &mut unwanted);
        let bookkeeper = Name::bookkeeper();
        unwanted
            .iter()
            .any(|it| matches!(it, Self::Is(Field::Source, name) if bookkeeper == name.as_str()))
    }

    /// Gathers what must hold and what must not, with nesting undone, so that one empty set ends the work.
    fn conditions<'a>(&'a self, wanted: &mut Vec<&'a Self>, unwanted: &mut Vec<&'a Self>) {
        match self {
            Self::All(parts) => parts.iter().for_each(|part| part.conditions(wanted, unwanted)),
            Self::Any(parts) if parts.len() == 1 => parts[0].conditions(wanted, unwanted),
            Self::Not(inner) => inner.alternatives(unwanted),
            _ => wanted.push(self),
        }
    }

    /// Gathers the parts of which one must hold, likewise.
    fn alternatives<'a>(&'a self, found: &mut Vec<&'a Self>) {
        match self {
            Self::Any(parts) => parts.iter().for_each(|part| part.alternatives(found)),
            _ => found.push(self),
        }
    }
}

/// The entries that have any of these terms.
fn holders(
    segment: &Segment,
    terms: impl IntoIterator<Item: Borrow<Term>>,
) -> io::Result<Vec<DocId>> {
    let mut ids = Vec::new();
    for term in terms {
        ids.append(&mut segment.terms.holders(term.borrow())?);
    }
    Ok(ids)
}

fn mentioning(segment: &Segment, text: &str) -> io::Result<Vec<DocId>> {
    let (phrase, mut ids) = (Phrase::of(&analyzer::words(text)), Vec::new());
    let lists = phrase.terms().map(|(offset, word)| Ok((offset, segment.terms.find(&word)?)));
    if let Some(words) = Words::of(lists.collect::<io::Result<Vec<_>>>()?.into_iter()) {
        segment.scan(&words, |id, _| ids.push(id))?;
    }
    Ok(ids)
}

impl Not for Predicate {
    type Output = Self;

    fn not(self) -> Self {
        Self::Not(Box::new(self))
    }
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;
    use loom_schemas::NewEntry;

    use super::*;
    use crate::{
        index::{IndexSnapshot, Sort},
        records::complete,
    };

    fn any_predicate(random: &mut Rng, depth: u8) -> Predicate {
        let parts = |random: &mut Rng| {
            (0..random.u8(..4)).map(|_| any_predicate(random, depth - 1)).collect()
        };
        match random.u8(..if depth == 0 { 7 } else { 13 }) {
            0 => Field::Project.is(&random.u8(..4)),
            1 => Field::Session.is(&random.u8(..6)),
            2 => Predicate::After(random.u64(..70)),
            3 => Predicate::Since(Timestamp::from_second(random.i64(0..12)).unwrap()),
            4 => Field::Session.one_of([random.u8(..6), random.u8(..6)]),
            5 => Field::Project.like_any([format!("{}*", random.u8(..4))]),
            6 => Predicate::Among(Arc::new((0..20).map(|_| random.u64(..70)).collect())),
            7 | 8 => !any_predicate(random, depth - 1),
            9 | 10 => Predicate::All(parts(random)),
            _ => Predicate::Any(parts(random)),
        }
    }

    #[test]
    fn the_index_and_a_scan_agree_however_conditions_are_nested() {
        let entry = |seq: u64| {
            let new = NewEntry::new(Name::known("cairn"), "a note")
                .with_project((seq % 3).to_string())
                .with_session_id((seq % 5).to_string());
            let time = Timestamp::from_second((seq * 7 % 11).cast_signed()).unwrap();
            Entry { seq, ..complete(new, Name::known("cairn"), time) }
        };
        let entries: Vec<_> = (1..=60).map(entry).collect();
        let (snapshot, mut random) = (IndexSnapshot::of_entries(&entries), Rng::with_seed(1));
        for _ in 0..3000 {
            let predicate = any_predicate(&mut random, 4);
            let found = snapshot.list(&predicate, Sort::FirstArrived, 100, |_| true).unwrap();
            let expected = entries.iter().filter(|it| predicate.holds(it)).map(|entry| entry.seq);
            assert!(found.iter().map(|position| position.seq).eq(expected), "{predicate:?}");
        }
    }
}
