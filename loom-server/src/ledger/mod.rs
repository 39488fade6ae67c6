//! What a home remembers beside its log, so that an older or a damaged log cannot undo it.
//!
//! A restore, a salvage or a failover can lose the end of a log, and with it a redaction, a revocation,
//! a job's removal or the loom's first token. So each of those is also noted here, by digests of ids and with no text.
//! A server that finds a line which its log lacks applies it again before it serves.

mod file;

use std::{
    io,
    sync::{Arc, OnceLock},
};

use loom_schemas::{Hash, Head, Name};
use loom_store::{
    DigestKey, Disposition, Field, IdKey, Store, StoreError, SystemRecord, VisibilityChange,
    copy_of, until_current,
};
use parking_lot::Mutex;
use roaring::{MultiOps, RoaringTreemap};

pub(crate) use self::file::LedgerFile;
use self::file::Line;
use crate::{
    Error, Result,
    access::{TokenRevoked, TokenTable},
    schedule::{self, ScheduleState},
};

/// Keeps the ledger in step with the log, and the log with the ledger after a restore.
pub(crate) struct Ledger {
    store: Arc<Store>,
    file: LedgerFile,
    /// The last entry that the file has a line for. It is held while that is written.
    noted: Mutex<u64>,
    recovered: OnceLock<()>,
}

impl Ledger {
    pub(crate) fn new(store: Arc<Store>, file: LedgerFile) -> Self {
        Self { store, file, noted: Mutex::default(), recovered: OnceLock::new() }
    }

    /// Looks at the entries that a restore must not undo: takings-back, changes of tokens, and removals of jobs.
    fn binding<T>(&self, look: impl FnOnce([&RoaringTreemap; 3]) -> T) -> T {
        let state = self.store.state();
        look([
            &state.visibility.take_backs,
            &state.projection::<TokenTable>().records,
            &state.projection::<ScheduleState>().removals,
        ])
    }

    /// Whether [`Self::recover`] is done, so that requests may be served.
    pub(crate) fn has_recovered(&self) -> bool {
        self.recovered.get().is_some()
    }

    /// Applies again whatever the ledger has and the log has lost. It needs the whole record at hand.
    pub(crate) fn recover(&self) -> Result<()> {
        let mut noted = self.noted.lock();
        if self.has_recovered() {
            return Ok(());
        }
        let own = self.file.key().map_err(unusable)?.unwrap_or(DigestKey(Hash(rand::random())));
        // A full disk must not keep the log from being read. The first taking-back tries again.
        let _ = self.file.keep_key(self.store.agree_on_key(own)?);
        let mut lines = self.file.read().map_err(unusable)?;
        for line in &mut lines {
            if self.store.has(line.head)? {
                *noted = line.head.seq.max(*noted);
            } else {
                line.head = Head::default();
            }
        }
        let lost: Vec<_> = lines.iter().filter(|line| line.head.seq == 0).collect();
        if !lost.is_empty() {
            // Else a crash from here on would leave a log that seems to have lost its end.
            self.file.replace(&lines).map_err(unusable)?;
        }
        if self.file.is_locked() && !self.store.projection::<TokenTable>().is_locked {
            self.store.append(vec![TokenRevoked::entry(None, self.store.now())]).wait()?;
        }
        if !lost.is_empty() {
            tracing::warn!(
                changes = lost.len(),
                "the log is older than this home's ledger, so what was taken back or revoked since is so again"
            );
            lost.into_iter().try_for_each(|line| self.apply_again(line))?;
            let (lines, newest) = self.lines_after(0)?;
            self.file.replace(&lines).map_err(unusable)?;
            *noted = newest;
            // It is all hidden, and an erasure that fails is tried again.
            let _ = self.store.purge();
        }
        drop(noted);
        self.recovered.get_or_init(|| ());
        // The log has it all, and the next round tries again.
        let _ = self.update();
        Ok(())
    }

    pub(crate) fn is_behind(&self) -> bool {
        let last = self.binding(|kinds| kinds.into_iter().filter_map(RoaringTreemap::max).max());
        self.has_recovered() && self.noted.try_lock().is_some_and(|noted| last > Some(*noted))
    }

    /// Notes the binding entries that have come since the last time.
    pub(crate) fn update(&self) -> Result<()> {
        let mut noted = self.noted.lock();
        if !self.has_recovered() {
            return Ok(());
        }
        let (lines, last) = self.lines_after(*noted)?;
        if lines.is_empty() {
            return Ok(());
        }
        if self.store.projection::<TokenTable>().is_locked {
            self.file.lock().map_err(unusable)?;
        }
        self.store.digest_key().map_or(Ok(()), |key| self.file.keep_key(key)).map_err(unusable)?;
        self.file.append(&lines).map_err(unusable)?;
        *noted = last;
        Ok(())
    }

    /// Also returns the `seq` of the last.
    fn lines_after(&self, seq: u64) -> Result<(Vec<Line>, u64), StoreError> {
        let mut seqs = self.binding(|kinds| kinds.union());
        seqs.remove_range(..=seq);
        let lines = seqs.iter().map(|seq| self.line_of(seq)).collect::<Result<_, _>>()?;
        Ok((lines, seqs.max().unwrap_or(seq)))
    }

    fn line_of(&self, seq: u64) -> Result<Line, StoreError> {
        let entry = self.store.entry_once(seq)?;
        let mut change = VisibilityChange::from_entry(&entry).unwrap_or_default();
        // A runner would start a job that came back, so a log that has lost its removal retracts it.
        *change.retracted |= schedule::removed_by(&self.store, &entry)?;
        let id = |seq| {
            let header = self.store.header(seq)?;
            Ok::<_, StoreError>(IdKey::written_by(&header.source, &header.turn_id).0)
        };
        let ids = |seqs: &RoaringTreemap| seqs.iter().map(id).collect::<Result<Vec<_>, _>>();
        let hidden = if change.by_operator {
            Disposition::RetractedByOperator
        } else {
            Disposition::Retracted
        };
        let mut tombstones = change.tombstones;
        tombstones.ids.extend(ids(&change.retracted)?.into_iter().map(|id| (id, hidden)));
        tombstones
            .ids
            .extend(ids(&change.redacted)?.into_iter().map(|id| (id, Disposition::Erased)));
        let masks = change.masks.into_iter().map(|(seq, masks)| Ok((id(seq)?, masks)));
        Ok(Line {
            head: Head { seq, hash: entry.hash },
            tombstones,
            lifted: change.lifted,
            cascaded: ids(&change.cascaded)?,
            flagged: ids(&change.flagged)?,
            masks: masks.collect::<Result<_, StoreError>>()?,
            restored: ids(&change.restored)?,
            revoked: TokenRevoked::from_entry(&entry).and_then(|revoked| revoked.token),
        })
    }

    /// Doing it twice changes nothing more.
    fn apply_again(&self, line: &Line) -> Result<()> {
        let by_operator =
            line.tombstones.ids.values().all(|disposition| *disposition != Disposition::Retracted);
        let mut change = VisibilityChange { by_operator, ..VisibilityChange::default() };
        for (ids, seqs) in
            [(&line.cascaded, &mut change.cascaded), (&line.flagged, &mut change.flagged)]
        {
            for id in ids {
                seqs.extend(self.store.seq_of_digest(*id)?);
            }
        }
        (change.tombstones, change.lifted) = (line.tombstones.clone(), line.lifted.clone());
        let mut entries: Vec<_> =
            line.revoked.iter().map(|it| TokenRevoked::entry(Some(it), self.store.now())).collect();
        for (id, disposition) in &line.tombstones.ids {
            let Some(seq) = self.store.seq_of_digest(*id)? else { continue };
            change.tombstones.ids.remove(id);
            if self.store.visibility().erased.contains(seq) {
                continue;
            }
            change.retracted.insert(seq);
            change.redacted.extend((*disposition == Disposition::Erased).then_some(seq));
            if let Some(masks) = line.masks.get(id) {
                let original = self.store.entry(seq)?;
                entries.push(copy_of(
                    &original,
                    masks.apply(original.clone().into()),
                    self.store.now(),
                ));
                change.masks.insert(seq, masks.clone());
            }
        }
        for id in &line.restored {
            match self.store.seq_of_digest(*id)? {
                Some(seq) if self.store.visibility().redacted.contains(seq) => {}
                Some(seq) => change.restored.extend([seq]),
                None => change.lifted.ids.extend([(*id, Disposition::Retracted)]),
            }
        }
        *change.withdrawn = self.threads_citing(&change.retracted)?;
        entries.extend(
            change.takes_back().then(|| change.to_entry(&Name::bookkeeper(), self.store.now())),
        );
        until_current(|| {
            let is_stored =
                self.store.append_unless(entries.clone(), &self.store.view(), |_, _| false)?;
            Ok::<_, StoreError>(is_stored.then_some(()))
        })?;
        Ok(())
    }

    /// The current threads that cover any of these entries.
    fn threads_citing(&self, seqs: &RoaringTreemap) -> Result<RoaringTreemap, StoreError> {
        let ids = seqs.iter().map(|seq| Ok(self.store.header(seq)?.turn_id));
        let citing = Field::Ref.one_of(ids.collect::<Result<Vec<_>, StoreError>>()?);
        let is_thread = |seq| self.store.is_derived(seq);
        self.store.view().all_where(citing, is_thread)
    }
}

#[expect(clippy::needless_pass_by_value, reason = "it is passed to `map_err`")]
fn unusable(error: io::Error) -> Error {
    Error::Unavailable(format!("the ledger in the server's home cannot be used: {error}"))
}
