//! Loom's log and the views of it, as one [`Store`]: append to it, and read what was acknowledged.
//!
//! It knows no token, fleet or lens. A feature that needs state of its own gives the store a [`Projection`].
//!
//! | Module | Answers |
//! |---|---|
//! | `log` | What was written, and in what order? |
//! | `catalog` | Where is this id, is that entry current, and what do the projections say? |
//! | `index`, `vectors` | Which entries match, and which are near in meaning? |
//! | `writer` | What becomes of each entry that arrives? |
//! | `view` | What does a reader see at one moment? |
//! | `cluster`, `replicator` | What more is needed when other servers write to the same log? |

#![expect(
    missing_docs,
    reason = "the crate is internal, and a comment that repeats a name is noise"
)]

mod cache;
mod catalog;
mod clock;
mod cluster;
mod derived_files;
mod health;
mod home;
mod index;
mod log;
mod records;
mod replicator;
mod store;
mod vectors;
mod view;
mod writer;

pub use self::{
    cache::SharedEntry,
    catalog::{
        AnyTable, CatalogState, Counts, Derived, Event, History, IdKey, Past, Projection,
        Projections, Retraction, Retractions, Table, Visibility,
    },
    clock::Clock,
    cluster::{ReadRecorded, until_current},
    derived_files::IndexError,
    health::{Damage, FailedWrite},
    home::{OpenError, follows_a_database, has_entries, last_indexed},
    index::{
        Document, Field, Kind, Phrase, Place, Position, Postings, Predicate, SessionDays, Sort,
        analyzer, blocks_of, mentions, time_key,
    },
    log::{
        Audit, Database, DigestKey, Disposition, Filling, Header, InvalidDatabase, Log, LogError,
        Masks, PendingEntry, Record, SegmentLog, Seqs, Tombstones, VisibilityChange, audit,
        audit_database, event_digest, is_default, is_erased,
    },
    records::{
        Shown, SystemRecord, bookkeeping, complete, copy_of, in_place_of, subject_of, with_context,
    },
    store::{Store, StoreError, StoreOptions},
    vectors::{Near, Vector},
    view::{Selection, View},
    writer::{AppendHandle, Appended},
};
