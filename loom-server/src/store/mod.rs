//! The log and its views as one thing: append to it, and read what was acknowledged.
//! It knows nothing of who may do what.

mod arrivals;
mod cache;
mod damage;
mod home;
mod relay;
mod revision;
mod sharing;
mod view;
mod writer;

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use jiff::Timestamp;
use loom_schemas::{Entry, Hash, Head, Json, Level, Name, NewEntry, TurnId, event_type};
use parking_lot::{MappedRwLockReadGuard, RwLock};
use roaring::RoaringTreemap;
use tokio::sync::watch;

use self::{
    cache::EntryCache,
    relay::Relay,
    writer::{Terms, Writer},
};
pub(crate) use self::{
    cache::SharedEntry,
    home::{OpenError, follows_a_database, has_entries, last_known},
    sharing::{Showing, until_current},
    view::{Selection, View},
    writer::{Appended, Condition, Ticket},
};
use crate::{
    Clock, Options,
    index::{Catalog, Follower, IdKey, IndexError, Standing, Vectors},
    log::{DigestKey, Header, Log, LogError, Record, Ruling, Unchained, files_of},
    projects::ProjectNames,
};

/// How much of the log is read at a time. Each subscriber to the tail holds about this much.
const SCAN_BYTES: usize = 128 << 10;
const FLOOD_ENTRIES: u64 = 2000;
/// The longest that a bulk writer pauses at a time.
const GIVE_WAY: Duration = Duration::from_millis(500);

#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum StoreError {
    /// The entries may or may not be stored. Sending them again, with their ids, is safe.
    #[error("the write could not be made durable: {0}")]
    NotWritten(String),
    /// What the append depended on no longer holds. Nothing of it was stored.
    #[error("the log changed in the meantime")]
    Outdated,
    /// Another server may be.
    #[error("this server is not ready: {0}")]
    NotReady(&'static str),
    #[error("{0}")]
    Unreadable(String),
}

impl From<IndexError> for StoreError {
    fn from(error: IndexError) -> Self {
        Self::Unreadable(error.to_string())
    }
}

impl From<LogError> for StoreError {
    fn from(error: LogError) -> Self {
        Self::Unreadable(error.to_string())
    }
}

pub(crate) struct Store {
    log: Arc<dyn Log>,
    cache: EntryCache,
    clock: Clock,
    catalog: Arc<Catalog>,
    follower: Follower,
    /// Kept without a model too, since an erasure must reach those of an earlier run.
    vectors: RwLock<Vectors>,
    writer: Writer,
    /// Set once the record has been reached, before anything is served.
    digest_key: Arc<OnceLock<DigestKey>>,
    /// `None` if the log is this server's alone.
    relay: Option<Relay>,
    purging: parking_lot::Mutex<()>,
    /// All that was ruled erased up to this `seq` is gone from every file.
    purged: watch::Sender<u64>,
    health: damage::Health,
    /// With the records that they were read from.
    projects: parking_lot::Mutex<(RoaringTreemap, Arc<ProjectNames>)>,
}

impl Store {
    pub(crate) fn open(options: &Options) -> Result<Self, OpenError> {
        let Options { home, database, waits_for_database, clock, .. } = options;
        let (log, shared): (Arc<dyn Log>, _) = match database {
            None => (Arc::new(home::open_own(home)?), None),
            Some(database) => {
                let (log, feed) = home::open_shared(home, database, *waits_for_database)?;
                let log = Arc::new(log);
                (Arc::clone(&log) as _, Some((log, feed)))
            }
        };
        let catalog = Catalog::open(&home.join("index/ids"), &log)?;
        let follower = Follower::start(&home.join("index/search"), &log)?;
        let vectors = RwLock::new(Vectors::open(&home.join("index/vectors"), &*log)?);
        let digest_key = Arc::default();
        let writer =
            Writer::start(Arc::clone(&log), Arc::clone(&catalog), Arc::clone(&digest_key))?;
        let relay =
            shared.map(|(log, feed)| Relay::start(log, feed, Arc::clone(&catalog))).transpose()?;
        Ok(Self {
            log,
            cache: EntryCache::new(),
            clock: clock.clone(),
            catalog,
            follower,
            vectors,
            writer,
            digest_key,
            relay,
            purging: parking_lot::Mutex::default(),
            purged: watch::Sender::new(0),
            health: damage::Health::default(),
            projects: parking_lot::Mutex::default(),
        })
    }

    pub(crate) fn now(&self) -> Timestamp {
        self.clock.now()
    }

    /// Takes the key that the servers share, or else this one's own. Returns the one that it took.
    pub(crate) fn agree_on_key(&self, own: DigestKey) -> Result<DigestKey, StoreError> {
        let key = self.relay.as_ref().map_or(Ok(own), |relay| relay.log.digest_key(own));
        let key = key.map_err(|error| StoreError::NotWritten(error.to_string()))?;
        Ok(*self.digest_key.get_or_init(|| key))
    }

    pub(crate) fn digest_key(&self) -> Option<DigestKey> {
        self.digest_key.get().copied()
    }

    /// Whether the log has this entry, in this very history.
    pub(crate) fn has(&self, head: Head) -> Result<bool, StoreError> {
        Ok((1..=self.log.head().seq).contains(&head.seq)
            && self.log.read(head.seq)?.head()? == head)
    }

    pub(crate) fn seq_of_digest(&self, id: u128) -> Result<Option<u64>, StoreError> {
        Ok(self.catalog.seq_of(IdKey(id))?)
    }

    /// Finishes the appends under way, and leaves the files ready for a quick start.
    pub(crate) fn close(&self) -> Result<(), IndexError> {
        let _purging = self.purging.lock();
        self.writer.stop();
        self.relay.iter().for_each(Relay::stop);
        let sealed = self.log.seal();
        self.follower.stop();
        self.catalog.close()?;
        Ok(sealed?)
    }

    /// Hands entries to the writer. They are appended whether or not the ticket is kept.
    pub(crate) fn append(&self, entries: Vec<Entry>) -> Ticket {
        self.submit(entries, Terms::default())
    }

    /// The same, but an entry may supersede only its own source's.
    pub(crate) fn append_own(&self, entries: Vec<Entry>) -> Ticket {
        self.submit(entries, Terms { own_only: true, ..Terms::default() })
    }

    /// Appends all of the entries, if `condition` holds at that moment, or none.
    pub(crate) fn append_if(&self, entries: Vec<Entry>, condition: Condition) -> Ticket {
        self.submit(entries, Terms { condition: Some(condition), ..Terms::default() })
    }

    fn submit(&self, entries: Vec<Entry>, terms: Terms) -> Ticket {
        self.writer.submit(entries.into_iter().map(Unchained::new).collect(), terms)
    }

    /// Returns once all that has been ruled erased is gone from every file. Callers who come
    /// together share one rewrite.
    pub(crate) fn purge(&self) -> Result<(), StoreError> {
        let _alone = self.purging.lock();
        let standing = self.standing();
        let (head, last_erasure) = (standing.head.seq, standing.last_erasure);
        drop(standing);
        self.catalog.purge()?;
        let erased = Arc::clone(&self.standing().erased);
        self.cache.retain(|seq| !erased.contains(seq));
        self.vectors.write().erase(&erased).map_err(IndexError::from)?;
        self.follower.purge_to(last_erasure)?;
        self.purged.send_replace(head);
        Ok(())
    }

    /// Makes a little of the log smaller. Returns whether there may be more to do.
    pub(crate) fn compact(&self) -> Result<bool, StoreError> {
        Ok(self.log.compact()?)
    }

    /// Whether writers are well ahead of the search index, so that it needs the processors most.
    pub(crate) fn is_flooded(&self) -> bool {
        self.log.head().seq > self.follower.finder().seq + FLOOD_ENTRIES
    }

    /// Pauses a bulk writer for readers who wait for the search index, which it would outrun.
    pub(crate) fn give_way_to_readers(&self) {
        self.follower.wait_for_readers(GIVE_WAY);
    }

    pub(crate) fn discard_torn(&self) -> Result<(), StoreError> {
        Ok(self.log.discard_torn()?)
    }

    /// Gives `emit` the name and bytes of each file of a copy of the log.
    pub(crate) fn copy_log<E: From<LogError>>(
        &self,
        emit: impl FnMut(&str, &[u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        let head = self.standing().head.seq;
        // A body that is erased meanwhile is missing from the copy, so the copy needs that ruling too.
        files_of(&*self.log, || head.max(self.standing().last_erasure), emit)
    }

    pub(crate) fn vectors(&self) -> &RwLock<Vectors> {
        &self.vectors
    }

    /// Tells of each new head.
    pub(crate) fn follow(&self) -> watch::Receiver<u64> {
        self.catalog.follow()
    }

    /// Holds up the writer for as long as it is kept.
    pub(crate) fn standing(&self) -> MappedRwLockReadGuard<'_, Standing> {
        self.catalog.standing()
    }

    /// A reader's view of all that is acknowledged by now.
    pub(crate) fn view(&self) -> View<'_> {
        View::of(self)
    }

    /// The same, with all the bookkeeping that reads have handed over without waiting for it.
    pub(crate) fn settled_view(&self) -> View<'_> {
        // If that could not be written, there is nothing to wait for.
        let _ = self.wait_for_bookkeeping(self.append(Vec::new()));
        let mut view = View::of(self);
        view.searchable = view.head;
        view
    }

    pub(crate) fn seq_of(&self, id: &TurnId) -> Result<Option<u64>, StoreError> {
        Ok(self.catalog.seq_of(IdKey::of(id))?)
    }

    pub(crate) fn bookkeeping(&self, id: &TurnId) -> Result<Option<Entry>, StoreError> {
        self.catalog.seq_of(IdKey::of_bookkeeping(id))?.map(|seq| self.entry(seq)).transpose()
    }

    pub(crate) fn entry(&self, seq: u64) -> Result<Entry, StoreError> {
        self.shared_entry(seq).map(SharedEntry::into_owned)
    }

    /// The same, with no copy made unless something has since happened to the entry.
    pub(crate) fn shared_entry(&self, seq: u64) -> Result<SharedEntry, StoreError> {
        let standing = self.standing();
        let (is_erased, is_as_written) =
            (standing.erased.contains(seq), standing.is_as_written(seq));
        drop(standing);
        if is_erased {
            return self.entry_once(seq).map(Into::into);
        }
        let entry = self.checked(seq, self.cache.read(&*self.log, seq))?;
        if is_as_written {
            Ok(entry)
        } else {
            self.with_standing(entry.into_owned()).map(Into::into)
        }
    }

    /// The same, for an entry that will not soon be read again.
    pub(crate) fn entry_once(&self, seq: u64) -> Result<Entry, StoreError> {
        self.with_standing(self.checked(seq, self.log.read(seq))?.entry()?)
    }

    /// What is kept of an entry for ever. Cheaper than reading all of it.
    pub(crate) fn header(&self, seq: u64) -> Result<Header, StoreError> {
        Ok(self.checked(seq, self.log.read(seq))?.header()?)
    }

    /// The last `seq` that arrived before a time.
    pub(crate) fn last_arrived_before(
        &self,
        head: u64,
        time: Timestamp,
    ) -> Result<u64, StoreError> {
        let (mut old, mut young) = (0, head + 1);
        while young - old > 1 {
            let middle = old.midpoint(young);
            // A damaged entry arrived no later than the next.
            let arrival = (middle..young).find_map(|seq| match self.header(seq) {
                Err(_) if self.is_damaged(seq) => None,
                header => Some(header.map(|header| header.received_utc)),
            });
            let is_old = arrival.transpose()?.is_some_and(|arrival| arrival < time);
            *if is_old { &mut old } else { &mut young } = middle;
        }
        Ok(old)
    }

    /// Which names are one project's.
    pub(crate) fn projects(&self) -> Result<Arc<ProjectNames>, StoreError> {
        let standing = self.standing();
        let mut records = standing.project_records.clone();
        records -= &*standing.erased;
        drop(standing);
        self.damage().inspect(|damage| records -= &*damage.seqs);
        let mut known = self.projects.lock();
        if known.0 != records {
            let read = records.iter().map(|seq| self.entry_once(seq)).collect::<Result<_, _>>()?;
            *known = (records, Arc::new(ProjectNames::of(read)));
        }
        Ok(Arc::clone(&known.1))
    }

    /// The places of those of `ids` that are stored.
    pub(crate) fn places(&self, ids: &[TurnId]) -> Result<RoaringTreemap, StoreError> {
        ids.iter().filter_map(|id| self.seq_of(id).transpose()).collect()
    }

    /// The next stretch of the log, as it is stored.
    pub(crate) fn records_after(&self, seq: u64) -> Result<Vec<Record>, StoreError> {
        let next = seq.saturating_add(1);
        self.checked(next, self.log.scan(next, SCAN_BYTES))
    }

    fn with_standing(&self, mut entry: Entry) -> Result<Entry, StoreError> {
        let standing = self.standing();
        entry.retracted_utc = standing.retracted.get(&entry.seq).map(|retraction| retraction.at);
        entry.flagged_utc = standing.flagged.get(&entry.seq).copied();
        entry.sources_expired = standing.sealed.contains(entry.seq);
        let successor = standing.superseder(entry.seq);
        let may_quote_retracted =
            standing.retired.contains(entry.seq) && !standing.retracted.is_empty();
        drop(standing);
        if may_quote_retracted {
            let (covered, standing) = (self.places(&entry.refs)?, self.standing());
            let retractions =
                covered.iter().filter_map(|seq| standing.retracted.get(&standing.latest_copy(seq)));
            entry.retracted_utc = retractions.map(|it| it.at).chain(entry.retracted_utc).min();
        }
        // Whoever may read the entry may not be able to read a successor in some other group.
        let is_as_public =
            |successor: &Header| successor.group.is_none() || successor.group == entry.group;
        let successor = successor.map(|seq| self.header(seq)).transpose()?.filter(is_as_public);
        entry.superseded_by = successor.map(|successor| successor.turn_id);
        Ok(entry)
    }
}

/// Fills in the defaults. The writer fills in `seq` and `hash`.
pub(crate) fn complete(new: NewEntry, source: Name, now: Timestamp) -> Entry {
    Entry {
        turn_id: new.turn_id.unwrap_or_else(TurnId::generate),
        seq: 0,
        source,
        event_type: new.event_type.unwrap_or_else(|| Name::known(event_type::NOTE)),
        runtime: new.runtime.unwrap_or_else(|| Name::known("raw")),
        ts_utc: new.ts_utc.unwrap_or(now),
        level: new.level.unwrap_or(Level::RAW),
        session_id: new.session_id,
        identity_hash: new.identity_hash,
        project: new.project,
        group: new.group,
        content: new.content,
        raw: new.raw,
        context: new.context,
        provenance: new.provenance,
        refs: new.refs,
        supersedes: new.supersedes,
        extra: new.extra,
        received_utc: now,
        verified: false,
        hash: Hash::default(),
        by_operator: false,
        by_person: false,
        superseded_by: None,
        retracted_utc: None,
        flagged_utc: None,
        sources_expired: false,
    }
}

/// The loom's own note about an entity.
pub(crate) fn bookkeeping(
    event_type: &'static str,
    subject: &Name,
    content: String,
    now: Timestamp,
) -> Entry {
    let mut new = NewEntry::new(Name::bookkeeper(), content);
    new.event_type = Some(Name::known(event_type));
    new.context.set("entity", subject);
    complete(new, Name::bookkeeper(), now)
}

pub(crate) fn ruling_entry(ruling: &Ruling, subject: &Name, now: Timestamp) -> Entry {
    let mut entry = bookkeeping(
        Ruling::TYPE,
        subject,
        "earlier entries stand otherwise from here on".into(),
        now,
    );
    entry.context = Json::of(ruling).to().unwrap_or_default();
    entry.context.set("entity", subject);
    entry
}
