//! Keeps the [ledger](crate::ledger) in step with the log, and the log with the ledger after a restore.

use std::io;

use loom_schemas::{Hash, Head, Name};
use roaring::RoaringTreemap;

use super::{Error, Service, take_back::copy_of};
use crate::{
    index::{Field, IdKey, Keyring, Predicate},
    ledger::Line,
    log::{DigestKey, Fate, Ruling},
    store::{Selection, StoreError, ruling_entry},
};

impl Service {
    /// Whether [`Self::recover`] is done, so that requests may be served.
    pub(super) fn has_recovered(&self) -> bool {
        self.recovered.get().is_some()
    }

    /// Applies again whatever the ledger has and the log has lost. It needs the whole record at hand.
    pub(super) fn recover(&self) -> Result<(), Error> {
        let mut noted = self.noted.lock();
        if self.has_recovered() {
            return Ok(());
        }
        let own = self.ledger.key().map_err(unusable)?.unwrap_or(DigestKey(Hash(rand::random())));
        // A full disk must not keep the log from being read. The first taking-back tries again.
        let _ = self.ledger.keep_key(self.store.agree_on_key(own)?);
        let mut lines = self.ledger.read().map_err(unusable)?;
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
            self.ledger.replace(&lines).map_err(unusable)?;
        }
        if self.ledger.is_locked() && !self.store.standing().keyring.is_locked {
            self.store.append(vec![Keyring::lock(self.now())]).wait()?;
        }
        if !lost.is_empty() {
            tracing::warn!(
                changes = lost.len(),
                "the log is older than this home's ledger, so what was taken back or revoked since is so again"
            );
            lost.into_iter().try_for_each(|line| self.apply_again(line))?;
            let (lines, newest) = self.lines_after(0)?;
            self.ledger.replace(&lines).map_err(unusable)?;
            *noted = newest;
            // It is all hidden, and an erasure that fails is tried again.
            let _ = self.store.purge();
        }
        drop(noted);
        self.recovered.get_or_init(|| ());
        // The log has it all, and the next round tries again.
        let _ = self.update_ledger();
        Ok(())
    }

    pub(super) fn owes_the_ledger(&self) -> bool {
        let last = self.store.standing().binding.max();
        self.has_recovered() && self.noted.try_lock().is_some_and(|noted| last > Some(*noted))
    }

    /// Notes the takings-back and the changes of tokens that have come since the last time.
    pub(crate) fn update_ledger(&self) -> Result<(), Error> {
        let mut noted = self.noted.lock();
        if !self.has_recovered() {
            return Ok(());
        }
        let (lines, last) = self.lines_after(*noted)?;
        if lines.is_empty() {
            return Ok(());
        }
        if self.store.standing().keyring.is_locked {
            self.ledger.lock().map_err(unusable)?;
        }
        self.store
            .digest_key()
            .map_or(Ok(()), |key| self.ledger.keep_key(key))
            .map_err(unusable)?;
        self.ledger.append(&lines).map_err(unusable)?;
        *noted = last;
        Ok(())
    }

    /// Also returns the `seq` of the last.
    fn lines_after(&self, seq: u64) -> Result<(Vec<Line>, u64), StoreError> {
        let mut seqs = self.store.standing().binding.clone();
        seqs.remove_range(..=seq);
        let lines = seqs.iter().map(|seq| self.line_of(seq)).collect::<Result<_, _>>()?;
        Ok((lines, seqs.max().unwrap_or(seq)))
    }

    fn line_of(&self, seq: u64) -> Result<Line, StoreError> {
        let entry = self.store.entry_once(seq)?;
        let ruling = Ruling::of(&entry).unwrap_or_default();
        let id = |seq| {
            let header = self.store.header(seq)?;
            Ok::<_, StoreError>(IdKey::written_by(&header.source, &header.turn_id).0)
        };
        let ids = |seqs: &RoaringTreemap| seqs.iter().map(id).collect::<Result<Vec<_>, _>>();
        let hidden = if ruling.by_operator { Fate::RetractedByOperator } else { Fate::Retracted };
        let mut tombstones = ruling.tombstones;
        tombstones.ids.extend(ids(&ruling.retracted)?.into_iter().map(|id| (id, hidden)));
        tombstones.ids.extend(ids(&ruling.redacted)?.into_iter().map(|id| (id, Fate::Erased)));
        let masks = ruling.masks.into_iter().map(|(seq, masks)| Ok((id(seq)?, masks)));
        Ok(Line {
            head: Head { seq, hash: entry.hash },
            tombstones,
            lifted: ruling.lifted,
            cascaded: ids(&ruling.cascaded)?,
            flagged: ids(&ruling.flagged)?,
            masks: masks.collect::<Result<_, StoreError>>()?,
            restored: ids(&ruling.restored)?,
            revoked: Keyring::revoked_by(&entry),
        })
    }

    /// Doing it twice changes nothing more.
    fn apply_again(&self, line: &Line) -> Result<(), Error> {
        let by_operator = line.tombstones.ids.values().all(|fate| *fate != Fate::Retracted);
        let mut ruling = Ruling { by_operator, ..Ruling::default() };
        for (ids, seqs) in
            [(&line.cascaded, &mut ruling.cascaded), (&line.flagged, &mut ruling.flagged)]
        {
            for id in ids {
                seqs.extend(self.store.seq_of_digest(*id)?);
            }
        }
        (ruling.tombstones, ruling.lifted) = (line.tombstones.clone(), line.lifted.clone());
        let mut entries: Vec<_> =
            line.revoked.iter().map(|it| Keyring::revocation(it, self.now())).collect();
        for (id, fate) in &line.tombstones.ids {
            let Some(seq) = self.store.seq_of_digest(*id)? else { continue };
            ruling.tombstones.ids.remove(id);
            if self.store.standing().erased.contains(seq) {
                continue;
            }
            ruling.retracted.insert(seq);
            ruling.redacted.extend((*fate == Fate::Erased).then_some(seq));
            if let Some(masks) = line.masks.get(id) {
                let original = self.store.entry(seq)?;
                entries.push(copy_of(&original, masks.apply(original.clone().into()), self.now()));
                ruling.masks.insert(seq, masks.clone());
            }
        }
        for id in &line.restored {
            match self.store.seq_of_digest(*id)? {
                Some(seq) if self.store.standing().redacted.contains(seq) => {}
                Some(seq) => ruling.restored.extend([seq]),
                None => ruling.lifted.ids.extend([(*id, Fate::Retracted)]),
            }
        }
        *ruling.withdrawn = self.threads_citing(&ruling.retracted)?;
        entries.extend(
            ruling.takes_back().then(|| ruling_entry(&ruling, &Name::bookkeeper(), self.now())),
        );
        self.store.append_unless(entries, &self.store.view(), |_, _| false)?;
        Ok(())
    }

    /// The current threads that cover any of these entries.
    fn threads_citing(&self, seqs: &RoaringTreemap) -> Result<RoaringTreemap, StoreError> {
        let ids = seqs.iter().map(|seq| Ok(self.store.header(seq)?.turn_id));
        let citing = Predicate::one_of(Field::Ref, ids.collect::<Result<Vec<_>, StoreError>>()?);
        let is_thread =
            |position: crate::index::Position| self.store.standing().is_woven(position.seq);
        self.store.view().seqs(&Selection::from(citing), usize::MAX, is_thread)
    }
}

#[expect(clippy::needless_pass_by_value, reason = "it is passed to `map_err`")]
fn unusable(error: io::Error) -> Error {
    Error::Unavailable(format!("the ledger in the server's home cannot be used: {error}"))
}
