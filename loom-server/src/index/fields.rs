//! What the search index holds of an entry. It stores no entry: hits are read from the log.

use std::borrow::Cow;

use jiff::Timestamp;
use loom_schemas::{Entry, Filter};
use loom_weave::Stretch;
use tantivy::{
    TantivyDocument, Term,
    schema::{self, FAST, IndexRecordOption, Schema, TextFieldIndexing, TextOptions},
};

pub(super) const SEQ: &str = "seq";
pub(super) const TIME: &str = "time";
pub(super) const ANALYZER: &str = "loom";

// Fields are numbered in the order in which `schema` adds them.
pub(super) const SEQ_FIELD: schema::Field = schema::Field::from_field_id(0);
pub(super) const TIME_FIELD: schema::Field = schema::Field::from_field_id(1);
pub(super) const TEXT_FIELD: schema::Field = schema::Field::from_field_id(2);

/// Something that entries are looked up by, as a whole value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Field {
    Source,
    EventType,
    Runtime,
    Session,
    Project,
    Group,
    Level,
    /// The entity that a bookkeeping entry is about.
    Subject,
    /// The key of a thread's stretch.
    Stretch,
}

impl Field {
    const ALL: [Self; 9] = [
        Self::Source,
        Self::EventType,
        Self::Runtime,
        Self::Session,
        Self::Project,
        Self::Group,
        Self::Level,
        Self::Subject,
        Self::Stretch,
    ];

    /// The one definition of a field, for the index and for entries that it has yet to reach.
    pub(super) fn value(self, entry: &Entry) -> Option<Cow<'_, str>> {
        Some(match self {
            Self::Source => entry.source.as_str().into(),
            Self::EventType => entry.event_type.as_str().into(),
            Self::Runtime => entry.runtime.as_str().into(),
            Self::Session => entry.session_id.as_deref()?.into(),
            Self::Project => entry.project.as_deref().unwrap_or(Filter::NO_PROJECT).into(),
            Self::Group => entry.group.as_deref()?.into(),
            Self::Level => entry.level.to_string().into(),
            Self::Subject if entry.source.is_bookkeeper() => {
                entry.context.get::<String>("entity")?.into()
            }
            Self::Stretch if entry.looks_woven() => Stretch::of(entry).key().to_string().into(),
            Self::Subject | Self::Stretch => return None,
        })
    }

    pub(super) fn id(self) -> schema::Field {
        schema::Field::from_field_id(TEXT_FIELD.field_id() + 1 + self as u32)
    }

    pub(super) fn term(self, value: &str) -> Term {
        Term::from_field_text(self.id(), value)
    }
}

pub(super) fn schema() -> Schema {
    let mut builder = Schema::builder();
    builder.add_u64_field(SEQ, FAST);
    builder.add_i64_field(TIME, FAST);
    let words = TextFieldIndexing::default()
        .set_tokenizer(ANALYZER)
        .set_index_option(IndexRecordOption::WithFreqsAndPositions);
    builder.add_text_field("text", TextOptions::default().set_indexing_options(words));
    for field in Field::ALL {
        let whole = TextFieldIndexing::default().set_tokenizer("raw").set_fieldnorms(false);
        let added = builder.add_text_field(
            &format!("{field:?}"),
            TextOptions::default().set_indexing_options(whole),
        );
        assert_eq!(added, field.id());
    }
    builder.build()
}

pub(super) fn document(entry: &Entry) -> TantivyDocument {
    let mut document = TantivyDocument::new();
    document.add_u64(SEQ_FIELD, entry.seq);
    document.add_i64(TIME_FIELD, time_key(entry.ts_utc));
    for text in entry.texts() {
        document.add_text(TEXT_FIELD, text);
    }
    for field in Field::ALL {
        if let Some(value) = field.value(entry) {
            document.add_text(field.id(), value);
        }
    }
    document
}

/// Nanoseconds since 1970. Times before 1678 or after 2261 count as those ends.
pub(super) fn time_key(time: Timestamp) -> i64 {
    i64::try_from(time.as_nanosecond()).unwrap_or(if time < Timestamp::UNIX_EPOCH {
        i64::MIN
    } else {
        i64::MAX
    })
}
