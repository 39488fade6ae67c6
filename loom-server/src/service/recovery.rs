//! Keeps the [ledger](crate::ledger) in step with the log, and the log with the ledger after a restore.

use std::{collections::BTreeMap, io};

use loom_schemas::{Hash, Head, Name};
use roaring::RoaringTreemap;

use super::{Error, Service};
use crate::{
    index::{Field, Keyring, Predicate},
    ledger::Line,
    log::{DigestKey, Fate, Ruling, Tombstones, id_digest},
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
        let mut lost = Vec::new();
        for line in self.ledger.read().map_err(unusable)? {
            if self.store.has(line.head)? {
                *noted = line.head.seq.max(*noted);
            } else {
                lost.push(line);
            }
        }
        if self.ledger.is_locked() && !self.store.standing().keyring.is_locked {
            self.store.append(vec![Keyring::lock(self.now())]).wait()?;
        }
        if !lost.is_empty() {
            self.apply_again(&lost)?;
            let (lines, newest) = self.lines_after(0)?;
            self.ledger.replace(&lines).map_err(unusable)?;
            *noted = newest;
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
        let Ruling { retracted, redacted, restored, mut tombstones, lifted, by_operator, .. } =
            Ruling::of(&entry).unwrap_or_default();
        let id = |seq| Ok::<_, StoreError>(id_digest(&self.store.header(seq)?.turn_id));
        let hidden = if by_operator { Fate::RetractedByOperator } else { Fate::Retracted };
        for seq in &*retracted | &*redacted {
            tombstones
                .ids
                .insert(id(seq)?, if redacted.contains(seq) { Fate::Erased } else { hidden });
        }
        let restored = restored.iter().map(id).collect::<Result<_, _>>()?;
        let (head, revoked) = (Head { seq, hash: entry.hash }, Keyring::revoked_by(&entry));
        Ok(Line { head, tombstones, lifted, restored, revoked })
    }

    fn apply_again(&self, lost: &[Line]) -> Result<(), Error> {
        let mut tombstones = Tombstones::default();
        for line in lost {
            tombstones.extend(&line.tombstones);
            tombstones.lift(&line.lifted);
            for id in &line.restored {
                tombstones.ids.remove(id);
            }
        }
        let mut ruling = Ruling { by_operator: true, ..Ruling::default() };
        let mut absent = BTreeMap::new();
        for (id, fate) in std::mem::take(&mut tombstones.ids) {
            let Some(seq) = self.store.seq_of_digest(id)? else {
                absent.insert(id, fate);
                continue;
            };
            let standing = self.store.standing();
            ruling.retracted.extend((!standing.retracted.contains_key(&seq)).then_some(seq));
            ruling
                .redacted
                .extend((fate == Fate::Erased && !standing.redacted.contains(seq)).then_some(seq));
        }
        tombstones.ids = absent;
        ruling.tombstones = tombstones;
        *ruling.withdrawn = self.threads_citing(&ruling.retracted)?;

        let revoked = lost.iter().filter_map(|line| line.revoked.as_ref());
        let mut entries: Vec<_> =
            revoked.map(|token| Keyring::revocation(token, self.now())).collect();
        tracing::warn!(
            entries = ruling.retracted.len(),
            tokens = entries.len(),
            "the log is older than this home's ledger, so what was taken back or revoked since is so again"
        );
        entries.extend(
            ruling.takes_back().then(|| ruling_entry(&ruling, &Name::bookkeeper(), self.now())),
        );
        self.store.append(entries).wait()?;
        Ok(self.store.purge()?)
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
