//! The vectors of entries' passages, in the order in which they were made. One entry's stand together.
//!
//! The file `vectors` holds a byte for each dimension, and `seqs` each vector's entry. Whatever lies beyond the
//! count in `checkpoint` is dropped at the next start. Memory holds the `seq`s and, once there is a model, the
//! vectors' `signs`. A search compares all those, and reads only the likeliest vectors from the file.
//!
//! # Locks
//!
//! Whoever changes the files holds `writing` throughout, and takes `memory` only once they are synced. A search
//! reads under `memory` alone, and so waits for no disk.

mod signs;
mod vector;

use std::{
    collections::HashMap,
    fs::{self, File},
    io,
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use loom_disk::{Disk, RealDisk};
use loom_schemas::{Head, Json};
use parking_lot::{Mutex, RwLock};
use roaring::RoaringTreemap;
use serde::{Deserialize, Serialize};

pub use self::vector::Vector;
use self::{
    signs::Signs,
    vector::{dot, length, unit_parts},
};
use crate::{
    Seqs,
    derived_files::{Checkpoint, IndexError, Result, open_or_rebuild},
    log::Log,
};

/// How many vectors are read at a time, when all are.
const BLOCK: usize = 512;

/// An entry, and its passage that is nearest to a query.
#[derive(Clone, Copy, Debug)]
pub struct Near {
    pub seq: u64,
    pub cosine: f32,
    pub passage: usize,
}

#[derive(Clone, Serialize, Deserialize)]
struct Saved {
    checkpoint: Checkpoint,
    model: String,
    width: usize,
    count: usize,
    /// The entries that have been considered, whether or not they have vectors.
    done: Seqs,
}

pub struct Vectors {
    file: File,
    writing: Mutex<Writing>,
    memory: RwLock<Memory>,
}

struct Writing {
    dir: PathBuf,
    seqs_file: File,
    saved: Saved,
    /// The entries whose vectors are known to be gone.
    erased: RoaringTreemap,
    /// How many vectors there were when their mean was taken.
    averaged: usize,
}

#[derive(Default)]
struct Memory {
    seqs: Vec<u64>,
    entries: Arc<RoaringTreemap>,
    signs: Signs,
}

impl Vectors {
    pub(crate) fn open(dir: &Path, log: &dyn Log) -> Result<Self> {
        open_or_rebuild(dir, || {
            let saved = match RealDisk.read(&dir.join("checkpoint"))? {
                Some(bytes) => serde_json::from_slice(&bytes).map_err(io::Error::from)?,
                None => Saved::nothing(String::new(), 0),
            };
            saved.checkpoint.confirm(log)?;
            let open = |name, width: usize| {
                let file = File::options()
                    .read(true)
                    .write(true)
                    .create(true)
                    .truncate(false)
                    .open(dir.join(name))?;
                let size = (saved.count * width) as u64;
                if file.metadata()?.len() < size {
                    return Err(IndexError::Unusable("lacks some of its vectors".into()));
                }
                file.set_len(size)?;
                Ok(file)
            };
            let (file, seqs_file) = (open("vectors", saved.width)?, open("seqs", 8)?);
            let seqs = fs::read(dir.join("seqs"))?;
            let seqs = seqs.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect();
            let (dir, erased) = (dir.to_owned(), RoaringTreemap::new());
            Ok(Self {
                file,
                writing: Writing { dir, seqs_file, saved, erased, averaged: 0 }.into(),
                memory: Memory { seqs, ..Memory::default() }.into(),
            })
        })
    }

    /// The entries that have been considered.
    pub fn done(&self) -> RoaringTreemap {
        self.writing.lock().saved.done.0.clone()
    }

    /// Those of them that have vectors.
    pub fn entries(&self) -> Arc<RoaringTreemap> {
        Arc::clone(&self.memory.read().entries)
    }

    /// Makes ready to add and to search. It starts again unless the vectors are this model's.
    pub fn adopt(&self, model: &str, width: usize) -> io::Result<()> {
        let mut writing = self.writing.lock();
        if writing.saved.model != model {
            writing.save(Saved::nothing(model.to_owned(), width))?;
            *self.memory.write() = Memory::default();
            self.file.set_len(0)?;
            writing.seqs_file.set_len(0)?;
        }
        let entries = Arc::new(self.memory.read().seqs.iter().collect());
        self.memory.write().entries = entries;
        self.find_signs(&mut writing)
    }

    /// Adds the vectors of the entries that are now `done`, of which none is beyond `head`.
    pub(crate) fn add(
        &self,
        mut added: Vec<(u64, Vector)>,
        done: RoaringTreemap,
        head: Head,
    ) -> io::Result<()> {
        let mut writing = self.writing.lock();
        added.retain(|(seq, _)| !writing.erased.contains(*seq));
        let Saved { count, width, .. } = writing.saved;
        let vectors: Vec<u8> = added.iter().flat_map(|(_, vector)| &vector.0).copied().collect();
        let seqs: Vec<u8> = added.iter().flat_map(|(seq, _)| seq.to_le_bytes()).collect();
        for (file, bytes, width) in [(&self.file, vectors, width), (&writing.seqs_file, seqs, 8)] {
            file.write_all_at(&bytes, (count * width) as u64)?;
            file.sync_data()?;
        }
        let (count, done) = (count + added.len(), Seqs(done | &*writing.saved.done));
        let (checkpoint, model) = (Checkpoint::at(head), writing.saved.model.clone());
        writing.save(Saved { checkpoint, model, width, count, done })?;

        let mut memory = self.memory.write();
        for (seq, vector) in &added {
            memory.seqs.push(*seq);
            memory.signs.push(&vector.0);
            Arc::make_mut(&mut memory.entries).insert(*seq);
        }
        drop(memory);
        if count > 2 * writing.averaged { self.find_signs(&mut writing) } else { Ok(()) }
    }

    /// Overwrites these entries' vectors, since much of a text can be got back from its vector.
    pub(crate) fn erase(&self, erased: &RoaringTreemap) -> io::Result<()> {
        let mut writing = self.writing.lock();
        let (Saved { width, count, .. }, newly) = (&writing.saved, erased - &writing.erased);
        let memory = self.memory.read();
        let seqs = (0..).zip(&memory.seqs).take_while(|_| !newly.is_empty());
        let places: Vec<usize> =
            seqs.filter_map(|(place, seq)| newly.contains(*seq).then_some(place)).collect();
        drop(memory);
        let mut held = vec![0; *width];
        for at in places.iter().map(|place| (place * width) as u64) {
            self.file.read_exact_at(&mut held, at)?;
            if held.iter().any(|byte| *byte != 0) {
                held.fill(0);
                self.file.write_all_at(&held, at)?;
            }
        }
        // An `add` that failed may have left some beyond the end.
        self.file.set_len((count * width) as u64)?;
        self.file.sync_data()?;
        let mut memory = self.memory.write();
        for place in places {
            memory.signs.clear(place);
        }
        writing.erased.clone_from(erased);
        Ok(())
    }

    /// The thousand or so wanted entries that are nearest, in order. Of many more, it may miss a few.
    pub fn nearest(
        &self,
        Vector(query): &Vector,
        is_wanted: impl Fn(u64) -> bool,
    ) -> Result<Vec<Near>> {
        let Memory { seqs, signs, .. } = &*self.memory.read();
        let (mut held, scale) = (vec![0; query.len()], length(query));
        let mut nearest = HashMap::<u64, Near>::new();
        for place in signs.shortlist(query, seqs, is_wanted) {
            self.file.read_exact_at(&mut held, (place * query.len()) as u64)?;
            let (seq, cosine) = (seqs[place], dot(query, &held) / (scale * length(&held)));
            if nearest.get(&seq).is_none_or(|other| other.cosine < cosine) {
                let passage = seqs[..place].iter().rev().take_while(|other| **other == seq).count();
                nearest.insert(seq, Near { seq, cosine, passage });
            }
        }
        let mut nearest: Vec<_> = nearest.into_values().collect();
        nearest.sort_unstable_by(|a, b| b.cosine.total_cmp(&a.cosine).then(b.seq.cmp(&a.seq)));
        Ok(nearest)
    }

    /// A model's vectors all lean one way, so bits that were taken around zero would mostly agree.
    #[expect(clippy::cast_precision_loss, reason = "a mean needs no more")]
    fn find_signs(&self, writing: &mut Writing) -> io::Result<()> {
        let Saved { width, count, .. } = writing.saved;
        let each = |visit: &mut dyn FnMut(&[u8])| {
            (0..count).step_by(BLOCK).try_for_each(|start| {
                let mut block = vec![0; BLOCK.min(count - start) * width];
                self.file.read_exact_at(&mut block, (start * width) as u64)?;
                block.chunks_exact(width).for_each(&mut *visit);
                io::Result::Ok(())
            })
        };
        let (mut mean, share) = (vec![0.0; width], (count as f32).recip());
        each(&mut |vector| {
            mean.iter_mut().zip(unit_parts(vector)).for_each(|(sum, part)| *sum += part * share);
        })?;
        let mut signs = Signs::around(mean);
        each(&mut |vector| signs.push(vector))?;
        (self.memory.write().signs, writing.averaged) = (signs, count);
        Ok(())
    }
}

impl Saved {
    fn nothing(model: String, width: usize) -> Self {
        let (checkpoint, done) = (Checkpoint::at(Head::default()), Seqs(RoaringTreemap::new()));
        Self { checkpoint, model, width, count: 0, done }
    }
}

impl Writing {
    fn save(&mut self, saved: Saved) -> io::Result<()> {
        RealDisk.replace(&self.dir.join("checkpoint"), Json::of(&saved).text().as_bytes())?;
        self.saved = saved;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use loom_disk::sim::SimDisk;

    use super::*;
    use crate::log::SegmentLog;

    #[test]
    fn the_nearest_are_found_among_many_and_past_a_flood_of_repeats() {
        let (dir, mut random) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(1));
        let log = SegmentLog::open_with(Arc::new(SimDisk::new(0)), Path::new("log"), 1 << 20);
        let log = log.unwrap();
        let open = || {
            let vectors = Vectors::open(dir.path(), &log).unwrap();
            vectors.adopt("a model", 100).map(|()| vectors).unwrap()
        };
        // All parts are positive, so only bits that are taken around the mean tell them apart.
        let topic: Vec<f32> = (0..100).map(|_| random.f32()).collect();
        let mut like = |share: f32| {
            let parts = topic.iter().map(|part| 1.0 + share * part + (1.0 - share) * random.f32());
            Vector::of(&parts.collect::<Vec<_>>())
        };
        let (query, repeat) = (like(1.0), like(0.95));
        let mut all: Vec<_> = (1..=8000).map(|seq| (seq, like(0.0))).collect();
        all.extend((8001..=12_000).map(|seq| (seq, repeat.clone())));
        all.extend([(20_000, like(0.0)), (20_000, like(0.8)), (20_001, like(0.7))]);
        let vectors = open();
        for part in all.chunks(5000) {
            vectors.add(part.to_vec(), RoaringTreemap::new(), Head::default()).unwrap();
        }
        let others = |vectors: &Vectors, is_wanted: fn(u64) -> bool| {
            let nearest = vectors.nearest(&query, is_wanted).unwrap().into_iter();
            let first = nearest.take(100).find(|near| !(8001..=12_000).contains(&near.seq));
            first.map(|near| (near.seq, near.passage))
        };
        for vectors in [&vectors, &open()] {
            assert_eq!(others(vectors, |_| true), Some((20_000, 1)));
            assert_eq!(others(vectors, |seq| seq % 2 == 1), Some((20_001, 0)));
        }
        vectors.erase(&RoaringTreemap::from([20_000, 20_002])).unwrap();
        vectors.add(vec![(20_002, query.clone())], RoaringTreemap::new(), Head::default()).unwrap();
        assert_eq!(others(&open(), |_| true), Some((20_001, 0)));
    }
}
