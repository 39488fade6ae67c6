//! Which entries a read wants, in a form that both the index and a plain scan can answer.

use std::{
    collections::BTreeSet,
    ops::{Bound, Not},
};

use jiff::Timestamp;
use loom_schemas::{Entry, Filter, Name};
use tantivy::{
    Searcher, SegmentReader, Term,
    query::{
        AllQuery, BooleanQuery, EmptyQuery, Occur, Query, RangeQuery, TermQuery, TermSetQuery,
    },
    schema::IndexRecordOption,
};
use wildmatch::WildMatch;

use super::{
    analyzer,
    fields::{self, Field},
    postings::Phrase,
};

#[derive(Clone, Debug)]
pub(crate) enum Predicate {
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

impl Predicate {
    pub(crate) fn is(field: Field, value: &(impl ToString + ?Sized)) -> Self {
        Self::Is(field, value.to_string())
    }

    pub(crate) fn among(field: Field, values: impl IntoIterator<Item: ToString>) -> Self {
        Self::Any(values.into_iter().map(|value| Self::is(field, &value)).collect())
    }

    pub(crate) fn one_of(field: Field, values: impl IntoIterator<Item: ToString>) -> Self {
        Self::OneOf(field, values.into_iter().map(|value| value.to_string()).collect())
    }

    pub(crate) fn like_any(field: Field, patterns: impl IntoIterator<Item: ToString>) -> Self {
        let one = |pattern: String| {
            if pattern.contains('*') {
                Self::Like(field, WildMatch::new(&pattern))
            } else {
                Self::Is(field, pattern)
            }
        };
        Self::Any(patterns.into_iter().map(|pattern| one(pattern.to_string())).collect())
    }

    pub(crate) fn bookkeeping() -> Self {
        Self::is(Field::Source, &Name::bookkeeper())
    }

    #[must_use]
    pub(crate) fn and(self, other: Self) -> Self {
        match self {
            Self::All(mut parts) => {
                parts.push(other);
                Self::All(parts)
            }
            _ => Self::All(vec![self, other]),
        }
    }

    /// All of a filter but `history`, which is about standing and not about the entry.
    pub(crate) fn of(filter: &Filter) -> Self {
        let lists = [
            Self::among(Field::Source, &filter.source),
            Self::among(Field::EventType, &filter.event_type),
            Self::among(Field::Runtime, &filter.runtime),
            Self::among(Field::Session, &filter.session_id),
            Self::among(
                Field::Project,
                filter.project.iter().filter(|_| !filter.project.iter().any(|it| it == "*")),
            ),
            Self::among(Field::Group, &filter.group),
            Self::among(Field::Level, &filter.level),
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

    pub(crate) fn holds(&self, entry: &Entry) -> bool {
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

    pub(super) fn query(&self, searcher: &Searcher) -> tantivy::Result<Box<dyn Query>> {
        let from = |bound| Box::new(RangeQuery::new(bound, Bound::Unbounded));
        Ok(match self {
            Self::Is(field, value) => {
                Box::new(TermQuery::new(field.term(value), IndexRecordOption::Basic))
            }
            Self::OneOf(field, values) => {
                Box::new(TermSetQuery::new(values.iter().map(|value| field.term(value))))
            }
            Self::Like(field, pattern) => {
                let mut values = BTreeSet::new();
                for segment in searcher.segment_readers() {
                    let index = segment.inverted_index(field.id())?;
                    let mut terms = index.terms().stream()?;
                    while let Some((value, _)) = terms.next() {
                        values.extend(
                            str::from_utf8(value)
                                .ok()
                                .filter(|it| pattern.matches(it))
                                .map(str::to_owned),
                        );
                    }
                }
                Self::among(*field, values).query(searcher)?
            }
            Self::Mentions(phrase) => Phrase::of(&analyzer::words(phrase)).query(),
            Self::Since(time) => from(Bound::Included(Term::from_field_i64(
                fields::TIME_FIELD,
                fields::time_key(*time),
            ))),
            Self::After(seq) => {
                from(Bound::Excluded(Term::from_field_u64(fields::SEQ_FIELD, *seq)))
            }
            Self::Not(_) => Self::All(vec![self.clone()]).query(searcher)?,
            Self::All(parts) => {
                let mut clauses: Vec<(Occur, Box<dyn Query>)> = Vec::new();
                for part in parts {
                    clauses.push(match part {
                        Self::Not(inner) => (Occur::MustNot, inner.query(searcher)?),
                        _ => (Occur::Must, part.query(searcher)?),
                    });
                }
                if clauses.iter().all(|(occur, _)| *occur == Occur::MustNot) {
                    clauses.push((Occur::Must, Box::new(AllQuery)));
                }
                Box::new(BooleanQuery::new(clauses))
            }
            Self::Any(parts) if parts.is_empty() => Box::new(EmptyQuery),
            Self::Any(parts) => Box::new(BooleanQuery::union(
                parts.iter().map(|part| part.query(searcher)).collect::<Result<_, _>>()?,
            )),
        })
    }
}

impl Not for Predicate {
    type Output = Self;

    fn not(self) -> Self {
        Self::Not(Box::new(self))
    }
}
