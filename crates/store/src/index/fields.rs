//! What the search index holds of an entry. It stores no entry: hits are read from the log.

use std::{
    borrow::Cow,
    hash::{BuildHasher, BuildHasherDefault, Hash, Hasher},
};

use jiff::Timestamp;
use loom_schemas::{Entry, Filter, Json, Level, event_type};
use loom_weave::{Signatures, Stretch};
use roaring::RoaringTreemap;
use siphasher::sip::SipHasher13;
use tantivy::{
    Index, IndexBuilder, IndexSettings, Term,
    schema::{
        self, FAST, IndexRecordOption, NumericOptions, Schema, TextFieldIndexing, TextOptions,
    },
    store::Compressor,
};

use crate::records::{Shown, subject_of};

pub(super) const SEQ: &str = "seq";
pub(super) const TIME: &str = "time";
pub(super) const SESSION_DAY: &str = "sitting";
pub(super) const GIST: &str = "gist";
pub(super) const KIND: &str = "kind";
/// Nearly every entry has a gist of its own, and a term for each would be much of the cost of indexing.
const GIST_BUCKETS: u64 = 1 << 14;
/// `context` may hold anything, and a longer text is no branch or path.
const TERM_BYTES: usize = 512;

// Fields are numbered in the order in which `schema` adds them.
pub(super) const SESSION_DAY_FIELD: schema::Field = schema::Field::from_field_id(2);
const GIST_BUCKET_FIELD: schema::Field = schema::Field::from_field_id(5);
pub(super) const TEXT_FIELD: schema::Field = schema::Field::from_field_id(6);
pub(super) const COUNT: usize = TEXT_FIELD.field_id() as usize + 1 + Field::ALL.len();

/// What kind of text an entry is, as far as ranking cares.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Statement,
    Question,
    /// It ends in a colon, as in "Let me run the tests:".
    LeadIn,
    ToolCall,
}

impl Kind {
    pub(super) const ALL: [Self; 4] =
        [Self::Statement, Self::Question, Self::LeadIn, Self::ToolCall];

    fn of(entry: &Entry) -> Self {
        match entry.content.as_deref().map(str::trim_end) {
            _ if entry.event_type == event_type::TOOL_CALL => Self::ToolCall,
            Some(text) if text.ends_with(['?', '？']) => Self::Question,
            Some(text) if text.ends_with(':') => Self::LeadIn,
            _ => Self::Statement,
        }
    }
}

/// Something that entries are looked up by, as a whole value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Field {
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
    /// `yes`, if there is a group.
    HasGroup,
    /// Each id in `refs`.
    Ref,
    /// Each `seq` that a bookkeeping entry says was shown, and the [block](blocks_of) of each that was read.
    Shown,
    Branch,
    /// Each file that was changed.
    File,
    /// The clone that the work was done in.
    Checkout,
    /// `yes`, if that is known.
    HasCheckout,
    /// Each [signature](Signatures) of a failed call's error.
    Error,
    /// The end user.
    User,
    /// `yes`, if there is one.
    HasUser,
    /// The OpenTelemetry trace that it came from.
    Trace,
    /// The span that may yet name its user.
    AwaitedSpan,
    /// `yes`, if there is one.
    HasAwaitedSpan,
}

impl Field {
    const ALL: [Self; 22] = [
        Self::Source,
        Self::EventType,
        Self::Runtime,
        Self::Session,
        Self::Project,
        Self::Group,
        Self::Level,
        Self::Subject,
        Self::Stretch,
        Self::HasGroup,
        Self::Ref,
        Self::Shown,
        Self::Branch,
        Self::File,
        Self::Checkout,
        Self::HasCheckout,
        Self::Error,
        Self::User,
        Self::HasUser,
        Self::Trace,
        Self::AwaitedSpan,
        Self::HasAwaitedSpan,
    ];

    /// Those whose values can be listed, or matched by a pattern.
    pub(super) const LISTED: [Self; 5] =
        [Self::Source, Self::Session, Self::Project, Self::Branch, Self::File];

    /// The one definition of a field, for the index and for a scan of the log.
    pub fn values(self, entry: &Entry) -> impl Iterator<Item = Cow<'_, str>> {
        let is_bookkeeping = entry.source.is_bookkeeper();
        let mut many = Vec::new();
        let one: Option<Cow<str>> = match self {
            Self::Source => Some(entry.source.as_str().into()),
            Self::EventType => Some(entry.event_type.as_str().into()),
            Self::Runtime => Some(entry.runtime.as_str().into()),
            Self::Session => entry.session_id.as_deref().map(Into::into),
            Self::Project => Some(entry.project.as_deref().unwrap_or(Filter::NO_PROJECT).into()),
            Self::Group => entry.group.as_deref().map(Into::into),
            Self::HasGroup => entry.group.as_ref().map(|_| "yes".into()),
            Self::Level => Some(entry.level.to_string().into()),
            Self::Subject => subject_of(entry).map(|name| name.to_string().into()),
            Self::Stretch if entry.is_derived() => {
                Some(Stretch::of(entry).key().to_string().into())
            }
            Self::Ref => {
                many.extend(entry.refs.iter().map(|id| id.as_str().into()));
                None
            }
            Self::Shown if is_bookkeeping => {
                let Shown { seen, read } = Shown::of(entry);
                many.extend(seen.iter().map(|seq| seq.to_string().into()));
                many.extend(blocks_of(&read).map(Into::into));
                None
            }
            Self::Branch => entry.branch().filter(|it| it.len() <= TERM_BYTES).map(Into::into),
            Self::File => {
                let files = entry.files().into_iter().filter(|file| file.len() <= TERM_BYTES);
                many.extend(files.map(Into::into));
                None
            }
            Self::Checkout => entry.checkout().filter(|it| it.len() <= TERM_BYTES).map(Into::into),
            Self::HasCheckout => entry.checkout().map(|_| "yes".into()),
            Self::Error => {
                many.extend(Signatures::of_entry(entry).iter().map(|it| it.to_owned().into()));
                None
            }
            Self::User => entry.user_id().map(Into::into),
            Self::HasUser => entry.user_id().map(|_| "yes".into()),
            Self::Trace if entry.runtime == "otel" => {
                entry.provenance.get::<String>("trace_id").map(Into::into)
            }
            Self::AwaitedSpan => entry.awaited_span().map(Into::into),
            Self::HasAwaitedSpan => entry.awaited_span().map(|_| "yes".into()),
            Self::Stretch | Self::Shown | Self::Trace => None,
        };
        one.into_iter().chain(many)
    }

    pub(super) fn id(self) -> schema::Field {
        schema::Field::from_field_id(TEXT_FIELD.field_id() + 1 + self as u32)
    }

    /// Whether the index has a digest of each value, and not the value.
    fn is_digested(self) -> bool {
        matches!(self, Self::Ref | Self::User | Self::Trace | Self::AwaitedSpan)
    }

    pub(super) fn term(self, value: &str) -> Term {
        match self {
            _ if self.is_digested() => Term::from_field_u64(self.id(), digest(value)),
            _ => Term::from_field_text(self.id(), value),
        }
    }
}

/// An export reads millions of entries, which would be too many terms. So reads are found by the thousand.
pub fn blocks_of(seqs: &RoaringTreemap) -> impl Iterator<Item = String> + use<> {
    let blocks: RoaringTreemap = seqs.iter().map(|seq| seq >> 10).collect();
    blocks.into_iter().map(|block| format!("block {block}"))
}

pub(super) fn builder() -> IndexBuilder {
    let settings = IndexSettings {
        docstore_compression: Compressor::None,
        docstore_compress_dedicated_thread: false,
        ..IndexSettings::default()
    };
    Index::builder().schema(schema()).settings(settings)
}

fn schema() -> Schema {
    let mut builder = Schema::builder();
    builder.add_u64_field(SEQ, FAST);
    builder.add_i64_field(TIME, FAST);
    let looked_up = NumericOptions::default().set_indexed();
    builder.add_u64_field(SESSION_DAY, looked_up.clone().set_fast());
    builder.add_u64_field(GIST, FAST);
    builder.add_u64_field(KIND, FAST);
    builder.add_u64_field("gist bucket", looked_up.clone());
    let words =
        TextFieldIndexing::default().set_index_option(IndexRecordOption::WithFreqsAndPositions);
    builder.add_text_field("text", TextOptions::default().set_indexing_options(words));
    for field in Field::ALL {
        let whole = TextFieldIndexing::default().set_fieldnorms(false);
        let name = format!("{field:?}");
        let added = if field.is_digested() {
            builder.add_u64_field(&name, looked_up.clone())
        } else {
            builder.add_text_field(&name, TextOptions::default().set_indexing_options(whole))
        };
        assert_eq!(added, field.id());
    }
    builder.build()
}

/// What the index has of an entry in its columns.
#[derive(Clone, Default)]
pub(super) struct Numbers {
    pub(super) time: i64,
    pub(super) seq: u64,
    pub(super) session_day: u64,
    pub(super) gist: u64,
    pub(super) kind: u64,
}

impl Numbers {
    pub(super) fn of(entry: &Entry, texts: &[Cow<str>]) -> Self {
        let (time, kind) = (time_key(entry.ts_utc), Kind::of(entry) as u64);
        Self {
            time,
            seq: entry.seq,
            session_day: session_day(entry),
            gist: gist(entry, texts),
            kind,
        }
    }

    /// All but the time, each with its column.
    pub(super) fn unsigned(&self) -> [(&'static str, u64); 4] {
        [(SEQ, self.seq), (SESSION_DAY, self.session_day), (GIST, self.gist), (KIND, self.kind)]
    }
}

/// An entry's terms, but for its words.
pub(super) fn terms<'a>(
    entry: &'a Entry,
    numbers: &Numbers,
) -> impl Iterator<Item = Term> + use<'a> {
    let of_field = move |field: Field| field.values(entry).map(move |value| field.term(&value));
    let looked_up = [session_day_term(numbers.session_day), gist_term(numbers.gist)];
    looked_up.into_iter().chain(Field::ALL.into_iter().flat_map(of_field))
}

pub(super) fn session_day_term(session_day: u64) -> Term {
    Term::from_field_u64(SESSION_DAY_FIELD, session_day)
}

fn gist(entry: &Entry, texts: &[Cow<str>]) -> u64 {
    let mut gist = SipHasher13::new();
    (&entry.source, &entry.event_type, &entry.project, &entry.group, entry.level.get())
        .hash(&mut gist);
    entry.context.get::<Json>("drift_delta").as_ref().map(Json::text).hash(&mut gist);
    for text in texts {
        loom_weave::likeness(&entry.event_type, text).hash(&mut gist);
    }
    gist.finish()
}

/// The term of the entries with this gist, and of a few others.
pub(super) fn gist_term(gist: u64) -> Term {
    Term::from_field_u64(GIST_BUCKET_FIELD, gist % GIST_BUCKETS)
}

/// Stands for an id. The index pays for each random byte of a term, and an id has 36.
fn digest(id: &str) -> u64 {
    (loom_schemas::Hash::of(&[id.as_bytes()]).short() >> 64) as u64
}

/// One day of one session, whoever spoke in it; or 0 for an entry that has no neighbours.
fn session_day(entry: &Entry) -> u64 {
    if entry.session_id.is_none() || entry.level != Level::RAW {
        return 0;
    }
    let day = entry.ts_utc.as_second().div_euclid(24 * 60 * 60);
    BuildHasherDefault::<SipHasher13>::new().hash_one((&entry.session_id, &entry.project, day))
}

/// Nanoseconds since 1970. Times before 1678 or after 2261 count as those ends.
pub fn time_key(time: Timestamp) -> i64 {
    i64::try_from(time.as_nanosecond()).unwrap_or(if time < Timestamp::UNIX_EPOCH {
        i64::MIN
    } else {
        i64::MAX
    })
}
