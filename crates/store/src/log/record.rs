//! An entry as bytes, and the hash chain over them.
//!
//! The chain covers the header and a salted digest of the body. So a body can be destroyed with
//! its salt, leaving the digest: the chain still verifies, and no guess can be checked against it.

use std::borrow::Cow;

use jiff::Timestamp;
use loom_schemas::{Entry, Hash, Head, Json, Level, Name, Object, TurnId};
use serde::{Deserialize, Serialize};

use super::{LogError, Result, visibility_change::VisibilityChange};
use crate::records::SystemRecord;

const SALT_BYTES: usize = 16;
const USUAL_HEADER_BYTES: usize = 256;
const USUAL_BODY_BYTES: usize = 1024;
const ERASED: u8 = 0;
const WITH_BODY: u8 = 1;

/// Ids, names, times and links: what is kept of an entry for ever.
#[derive(Debug, Serialize, Deserialize)]
pub struct Header {
    pub seq: u64,
    pub turn_id: TurnId,
    pub source: Name,
    pub event_type: Name,
    pub ts_utc: Timestamp,
    pub received_utc: Timestamp,
    #[serde(default, skip_serializing_if = "is_default")]
    pub level: Level,
    #[serde(default, skip_serializing_if = "is_default")]
    pub verified: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub by_operator: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub group: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub refs: Vec<TurnId>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub supersedes: Vec<TurnId>,
}

/// All the rest. It borrows when written and owns when read.
#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "is_default")])]
#[derive(Serialize, Deserialize)]
struct Body<'a> {
    #[serde_with(skip_apply)]
    runtime: Cow<'a, Name>,
    session_id: Cow<'a, Option<String>>,
    identity_hash: Cow<'a, Option<String>>,
    project: Cow<'a, Option<String>>,
    content: Cow<'a, Option<String>>,
    raw: Cow<'a, Option<Json>>,
    context: Cow<'a, Object>,
    provenance: Cow<'a, Object>,
    extra: Cow<'a, Object>,
    by_person: bool,
}

/// For serde, to leave out a field that says nothing.
pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// An entry whose body is encoded and digested, so that little is left for the one writer to do.
#[derive(Debug)]
pub struct PendingEntry {
    /// Its `seq` and `hash` mean nothing yet.
    pub entry: Entry,
    salted_body: Vec<u8>,
    digest: Hash,
}

impl PendingEntry {
    pub fn new(entry: Entry) -> Self {
        let mut salted_body = Vec::with_capacity(USUAL_BODY_BYTES);
        salted_body.extend(rand::random::<[u8; SALT_BYTES]>());
        encode(
            &mut salted_body,
            &Body {
                runtime: Cow::Borrowed(&entry.runtime),
                session_id: Cow::Borrowed(&entry.session_id),
                identity_hash: Cow::Borrowed(&entry.identity_hash),
                project: Cow::Borrowed(&entry.project),
                content: Cow::Borrowed(&entry.content),
                raw: Cow::Borrowed(&entry.raw),
                context: Cow::Borrowed(&entry.context),
                provenance: Cow::Borrowed(&entry.provenance),
                extra: Cow::Borrowed(&entry.extra),
                by_person: entry.by_person,
            },
        );
        Self { entry, digest: Hash::of(&[&salted_body]), salted_body }
    }

    pub(crate) fn body_bytes(&self) -> usize {
        self.salted_body.len()
    }

    /// Places the entry after `previous`.
    pub fn chain(self, previous: Head) -> (Entry, Record) {
        let Self { mut entry, salted_body, digest } = self;
        entry.seq = previous.seq + 1;
        let mut header = Vec::with_capacity(USUAL_HEADER_BYTES);
        encode(
            &mut header,
            &Header {
                seq: entry.seq,
                turn_id: entry.turn_id.clone(),
                source: entry.source.clone(),
                event_type: entry.event_type.clone(),
                ts_utc: entry.ts_utc,
                received_utc: entry.received_utc,
                level: entry.level,
                verified: entry.verified,
                by_operator: entry.by_operator,
                group: entry.group.clone(),
                refs: entry.refs.clone(),
                supersedes: entry.supersedes.clone(),
            },
        );
        entry.hash = link(previous.hash, &header, digest);
        let record =
            Parts { hash: entry.hash, header: &header, is_erased: false, rest: &salted_body }
                .assemble(entry.seq);
        (entry, record)
    }
}

fn encode(out: &mut Vec<u8>, part: &impl Serialize) {
    serde_json::to_writer(out, part).expect("an entry has a JSON form");
}

fn link(previous: Hash, header: &[u8], digest: Hash) -> Hash {
    Hash::of(&[&previous.0, header, &digest.0])
}

/// Whether an entry was read from a record that has no body. Any other has `content` or `raw`.
pub fn is_erased(entry: &Entry) -> bool {
    entry.content.is_none() && entry.raw.is_none()
}

/// One entry as the log keeps it: `hash | header length | header`, then `1 | salt | body`, or
/// `0 | digest` once it is erased.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Record {
    pub seq: u64,
    pub(super) bytes: Vec<u8>,
}

pub(super) struct Parts<'a> {
    pub(super) hash: Hash,
    pub(super) header: &'a [u8],
    pub(super) is_erased: bool,
    /// The salt and the body, or their digest.
    pub(super) rest: &'a [u8],
}

impl Parts<'_> {
    pub(super) fn assemble(&self, seq: u64) -> Record {
        let Self { hash, header, is_erased, rest } = *self;
        let header_len = u32::try_from(header.len()).expect("an entry is at most a few MiB");
        let tag = if is_erased { ERASED } else { WITH_BODY };
        Record {
            seq,
            bytes: [&hash.0[..], &header_len.to_le_bytes(), header, &[tag], rest].concat(),
        }
    }

    fn digest(&self) -> Hash {
        match self.rest.first_chunk() {
            Some(digest) if self.is_erased => Hash(*digest),
            _ => Hash::of(&[self.rest]),
        }
    }
}

impl Record {
    /// The log's head if this is its last record.
    pub fn head(&self) -> Result<Head> {
        Ok(Head { seq: self.seq, hash: self.parts()?.hash })
    }

    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Whether its bytes hold this text.
    pub fn holds(&self, text: &str) -> bool {
        memchr::memmem::find(&self.bytes, text.as_bytes()).is_some()
    }

    /// Whether this record's hash is the one that its contents give after `previous`.
    pub fn follows(&self, previous: Head) -> bool {
        let is_linked =
            |parts: Parts| parts.hash == link(previous.hash, parts.header, parts.digest());
        self.seq == previous.seq + 1 && self.parts().is_ok_and(is_linked)
    }

    /// A copy of the record with the hash that it has after `previous`.
    pub fn relinked(&self, previous: Hash) -> Result<Self> {
        let parts = self.parts()?;
        Ok(Parts { hash: link(previous, parts.header, parts.digest()), ..parts }.assemble(self.seq))
    }

    pub fn is_erased(&self) -> bool {
        self.parts().is_ok_and(|parts| parts.is_erased)
    }

    /// A copy of the record without its body and salt.
    pub fn erased(&self) -> Result<Self> {
        let parts = self.parts()?;
        Ok(Parts { is_erased: true, rest: &parts.digest().0, ..parts }.assemble(self.seq))
    }

    pub fn header(&self) -> Result<Header> {
        serde_json::from_slice(self.parts()?.header).map_err(|error| self.unreadable(error))
    }

    pub fn entry(&self) -> Result<Entry> {
        let (header, Parts { hash, is_erased, rest, .. }) = (self.header()?, self.parts()?);
        let body = if is_erased { br#"{"runtime":"raw"}"# } else { &rest[SALT_BYTES..] };
        let body: Body = serde_json::from_slice(body).map_err(|error| self.unreadable(error))?;
        Ok(Entry {
            turn_id: header.turn_id,
            seq: header.seq,
            source: header.source,
            event_type: header.event_type,
            runtime: body.runtime.into_owned(),
            ts_utc: header.ts_utc,
            level: header.level,
            session_id: body.session_id.into_owned(),
            identity_hash: body.identity_hash.into_owned(),
            project: body.project.into_owned(),
            group: header.group,
            content: body.content.into_owned(),
            raw: body.raw.into_owned(),
            context: body.context.into_owned(),
            provenance: body.provenance.into_owned(),
            refs: header.refs,
            supersedes: header.supersedes,
            extra: body.extra.into_owned(),
            received_utc: header.received_utc,
            verified: header.verified,
            by_operator: header.by_operator,
            by_person: body.by_person,
            hash,
            superseded_by: None,
            retracted_utc: None,
            flagged_utc: None,
            sources_expired: false,
        })
    }

    /// Its ruling, if it is one. Few records need decoding to tell.
    pub(super) fn change(&self) -> Result<Option<VisibilityChange>> {
        let may_be =
            memchr::memmem::find(self.parts()?.header, VisibilityChange::TYPE.as_bytes()).is_some();
        Ok(if may_be { VisibilityChange::from_entry(&self.entry()?) } else { None })
    }

    pub(super) fn parts(&self) -> Result<Parts<'_>> {
        let split = || {
            let (hash, rest) = self.bytes.split_first_chunk()?;
            let (header_len, rest) = rest.split_first_chunk()?;
            let (header, rest) = rest.split_at_checked(u32::from_le_bytes(*header_len) as usize)?;
            let (&tag, rest) = rest.split_first()?;
            let adds_up = (tag == ERASED && rest.len() == size_of::<Hash>())
                || (tag == WITH_BODY && rest.len() > SALT_BYTES);
            adds_up.then_some(Parts { hash: Hash(*hash), header, is_erased: tag == ERASED, rest })
        };
        split().ok_or_else(|| self.unreadable("its parts do not add up"))
    }

    fn unreadable(&self, cause: impl std::fmt::Display) -> LogError {
        LogError::Unreadable { seq: self.seq, cause: cause.to_string() }
    }
}
