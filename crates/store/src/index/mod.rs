//! The text index: which entries have these words, or this value in that field?
//!
//! It stores no entry. A hit is a `seq`, and the entry is read from the log. `fields` defines what is indexed.
//! The index is made of `segment`s. Those `on_disk` are in tantivy's format: `segment_builder` writes them,
//! `indexer` commits and merges them, and `worker` is the thread that drives it. For what is not yet committed,
//! `recent` keeps a few `in_memory`.
//!
//! A [`Predicate`] asks for entries in a form that both a segment and a plain scan can answer. A segment answers
//! with an `id_set`, made from those in `set_cache`. An [`IndexSnapshot`] lists entries, and [`Postings`] reads their
//! words.
//!
//! # Invariants
//!
//! - The files are behind the log, by a second or a few, and never ahead of it. No write waits for them. A reader
//!   makes up the difference in memory, and waits for a commit only if that is very large.
//!   While the index is rebuilt, a reader may instead take a partial snapshot, and is told how much that lacks.
//! - Each commit names the log's head that it reached. An index whose head is not in the log is rebuilt.
//! - It does not know which entries are hidden. A reader leaves those out, by its view's set.
//! - An erased entry keeps only its header's fields, and only if it has `refs`, so that what was built on
//!   it can still be found. Its words are in no file once [`IndexWorker::purge_to`] has returned.
//!
//! # Locks
//!
//! The worker has one mutex, with a condition variable on which readers ask for a commit and are told of
//! it. It is held only to swap the snapshot, and no other lock is taken under it. Before it comes `extending`,
//! which the one reader holds who is building a segment. A snapshot never changes.

pub mod analyzer;
mod columns;
mod directory;
mod fields;
mod having_seq;
mod id_set;
mod in_memory;
mod indexer;
mod inverter;
mod on_disk;
mod postings;
mod predicate;
mod recent;
mod segment;
mod segment_builder;
mod set_cache;
mod snapshot;
mod stems;
mod worker;

pub use self::{
    analyzer::mentions,
    fields::{Field, Kind, blocks_of, time_key},
    postings::{Document, Phrase, Place, Postings, SessionDays},
    predicate::Predicate,
    snapshot::{Position, Sort},
};
pub(crate) use self::{indexer::saved_index_head, snapshot::IndexSnapshot, worker::IndexWorker};

/// The least that tantivy accepts for a writer of documents, which is never given any.
const UNUSED_ARENA_BYTES: usize = 15_000_000;
