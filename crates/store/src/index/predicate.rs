//! Which entries a read wants, in a form that both the index and a plain scan can answer.

use std::{
    collections::BTreeSet,
    ops::{Bound, Not},
};

use jiff::Timestamp;
use loom_schemas::{Entry, Filter, Name};
use tantivy::{
    SegmentReader, Term,
    query::{
        AllQuery, BooleanQuery, EmptyQuery, Occur, Query, RangeQuery, TermQuery, TermSetQuery,
    },
    schema::IndexRecordOption,
};
use wildmatch::WildMatch;

use super::{analyzer, fields, fields::Field, postings::Phrase};

#[derive(Clone, Debug)]
pub enum Predicate {
    Is(Field, String),
    /// Has any of very many values.
    OneOf(Field, BTreeSet<String>),
    /// The value fits a pattern, in which `*` stands for any text.
    Like(Field, WildMatch),
    /// The entry's text has these words, in a row.
    Mentions(String),
    Since(Timestamp),
    /// Arrived after this `seq`.
    After(u64),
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
        Predicate::OneOf(self, values.into_iter().map(|value| value.to_string()).collect())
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

    /// Rules a segment out for far less than a query costs there, which keeps a search for
    /// something rare from slowing as the index grows.
    pub(super) fn may_hold_in(&self, segment: &SegmentReader) -> bool {
        match self {
            Self::Is(field, value) => {
                let count =
                    segment.inverted_index(field.id()).map(|it| it.doc_freq(&field.term(value)));
                !matches!(count, Ok(Ok(0)))
            }
            // The narrowest condition tends to be added last.
            Self::All(parts) => parts.iter().rev().all(|part| part.may_hold_in(segment)),
            Self::Any(parts) => parts.iter().any(|part| part.may_hold_in(segment)),
            _ => true,
        }
    }

    pub fn holds(&self, entry: &Entry) -> bool {
        match self {
            Self::Is(field, wanted) => field.values(entry).any(|value| value == *wanted),
            Self::OneOf(field, wanted) => field.values(entry).any(|value| wanted.contains(&*value)),
            Self::Like(field, pattern) => field.values(entry).any(|value| pattern.matches(&value)),
            Self::Mentions(phrase) => entry.texts().any(|text| analyzer::mentions(&text, phrase)),
            Self::Since(time) => fields::time_key(entry.ts_utc) >= fields::time_key(*time),
            Self::After(seq) => entry.seq > *seq,
            Self::Not(inner) => !inner.holds(entry),
            Self::All(parts) => parts.iter().all(|part| part.holds(entry)),
            Self::Any(parts) => parts.iter().any(|part| part.holds(entry)),
        }
    }

    pub(super) fn query(&self, segments: &[SegmentReader]) -> tantivy::Result<Box<dyn Query>> {
        let from = |bound| Box::new(RangeQuery::new(bound, Bound::Unbounded));
        Ok(match self {
            _ if self.is_impossible() => Box::new(EmptyQuery),
            Self::Is(field, value) => {
                Box::new(TermQuery::new(field.term(value), IndexRecordOption::Basic))
            }
            Self::OneOf(field, values) => {
                Box::new(TermSetQuery::new(values.iter().map(|value| field.term(value))))
            }
            Self::Like(field, pattern) => {
                let values = field.indexed_values(segments, |value| pattern.matches(value))?;
                Self::OneOf(*field, values).query(segments)?
            }
            Self::Mentions(phrase) => Phrase::of(&analyzer::words(phrase)).query(),
            Self::Since(time) => from(Bound::Included(Term::from_field_i64(
                fields::TIME_FIELD,
                fields::time_key(*time),
            ))),
            Self::After(seq) => {
                from(Bound::Excluded(Term::from_field_u64(fields::SEQ_FIELD, *seq)))
            }
            Self::Not(_) | Self::All(_) => {
                let (mut wanted, mut unwanted) = (Vec::new(), Vec::new());
                self.conditions(&mut wanted, &mut unwanted);
                let clause = |occur, part: &Self| Ok((occur, part.query(segments)?));
                let mut clauses = (wanted.iter().map(|part| clause(Occur::Must, part)))
                    .chain(unwanted.iter().map(|part| clause(Occur::MustNot, part)))
                    .collect::<tantivy::Result<Vec<_>>>()?;
                if wanted.is_empty() {
                    clauses.push((Occur::Must, Box::new(AllQuery)));
                }
                Box::new(BooleanQuery::new(clauses))
            }
            Self::Any(_) => {
                let mut parts = Vec::new();
                self.alternatives(&mut parts);
                let parts = parts.iter().map(|part| part.query(segments));
                Box::new(BooleanQuery::union(parts.collect::<Result<_, _>>()?))
            }
        })
    }

    /// Gathers what must hold and what must not, with nesting undone, since the index pays for each level.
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
            _ if self.is_impossible() => {}
            _ => found.push(self),
        }
    }

    /// As far as its form shows.
    fn is_impossible(&self) -> bool {
        match self {
            Self::All(parts) => parts.iter().any(Self::is_impossible),
            Self::Any(parts) => parts.iter().all(Self::is_impossible),
            _ => false,
        }
    }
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
        match random.u8(..if depth == 0 { 3 } else { 9 }) {
            0 => Field::Project.is(&random.u8(..4)),
            1 => Field::Session.is(&random.u8(..6)),
            2 => Predicate::After(random.u64(..70)),
            3 | 4 => !any_predicate(random, depth - 1),
            5 | 6 => Predicate::All(parts(random)),
            _ => Predicate::Any(parts(random)),
        }
    }

    #[test]
    fn the_index_and_a_scan_agree_however_conditions_are_nested() {
        let entry = |seq: u64| {
            let new = NewEntry::new(Name::known("cairn"), "a note")
                .with_project((seq % 3).to_string())
                .with_session_id((seq % 5).to_string());
            Entry { seq, ..complete(new, Name::known("cairn"), Timestamp::UNIX_EPOCH) }
        };
        let entries: Vec<_> = (1..=60).map(entry).collect();
        let (snapshot, mut random) =
            (IndexSnapshot::of_entries(&entries).unwrap(), Rng::with_seed(1));
        for _ in 0..3000 {
            let predicate = any_predicate(&mut random, 4);
            let found = snapshot.list(&predicate, Sort::FirstArrived, 100, |_| true).unwrap();
            let expected = entries.iter().filter(|it| predicate.holds(it)).map(|entry| entry.seq);
            assert!(found.iter().map(|position| position.seq).eq(expected), "{predicate:?}");
        }
    }
}
