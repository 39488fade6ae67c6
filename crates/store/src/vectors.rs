//! The vectors of entries' passages, in the order in which they were made. One entry's stand together.
//!
//! `vectors` holds a byte for each dimension and `seqs` each vector's entry. Whatever lies beyond
//! the count in `checkpoint` is dropped at the next start. Only the `seq`s are kept in memory.

use std::{
    fs::{self, File},
    io,
    ops::Range,
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
};

use loom_disk::{Disk, RealDisk};
use loom_schemas::{Head, Json};
use roaring::RoaringTreemap;
use serde::{Deserialize, Serialize};

use crate::{
    Seqs,
    derived_files::{Checkpoint, IndexError, Result, open_or_rebuild},
    log::Log,
};

/// How many vectors a search reads at a time.
const BLOCK: usize = 512;

/// A direction, to within a byte in each dimension.
#[derive(Clone, Debug)]
pub struct Vector(Vec<u8>);

impl Vector {
    #[expect(clippy::cast_possible_truncation, reason = "each part is scaled to fit")]
    pub fn of(parts: &[f32]) -> Self {
        let largest = parts.iter().fold(f32::EPSILON, |largest, part| largest.max(part.abs()));
        Self(
            parts.iter().map(|it| ((it / largest * 127.0).round() as i8).cast_unsigned()).collect(),
        )
    }

    #[expect(clippy::cast_precision_loss, reason = "a score needs no more")]
    fn cosine(&self, other: &[u8]) -> f32 {
        let dot = |a: &[u8], b: &[u8]| {
            let products = a
                .iter()
                .zip(b)
                .map(|(a, b)| i32::from(a.cast_signed()) * i32::from(b.cast_signed()));
            products.sum::<i32>() as f32
        };
        dot(&self.0, other) / (dot(&self.0, &self.0) * dot(other, other)).sqrt().max(1.0)
    }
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
    dir: PathBuf,
    file: File,
    seqs_file: File,
    seqs: Vec<u64>,
    saved: Saved,
    /// The entries whose vectors are known to be gone.
    erased: RoaringTreemap,
}

impl Vectors {
    pub fn open(dir: &Path, log: &dyn Log) -> Result<Self> {
        open_or_rebuild(dir, || {
            let saved = match RealDisk.read(&dir.join("checkpoint"))? {
                Some(bytes) => serde_json::from_slice(&bytes).map_err(io::Error::from)?,
                None => Self::nothing(String::new(), 0),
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
            let seqs: Vec<_> = seqs.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect();
            Ok(Self {
                dir: dir.to_owned(),
                file,
                seqs_file,
                seqs,
                saved,
                erased: RoaringTreemap::new(),
            })
        })
    }

    /// The entries that have been considered.
    pub fn done(&self) -> &RoaringTreemap {
        &self.saved.done
    }

    /// Starts again unless the vectors are this model's.
    pub fn adopt(&mut self, model: &str, width: usize) -> io::Result<()> {
        if self.saved.model != model {
            self.save(Self::nothing(model.to_owned(), width))?;
            self.seqs.clear();
            self.file.set_len(0)?;
            self.seqs_file.set_len(0)?;
        }
        Ok(())
    }

    /// Adds the vectors of the entries that are now `done`, of which none is beyond `head`.
    pub fn add(
        &mut self,
        added: &[(u64, Vector)],
        done: RoaringTreemap,
        head: Head,
    ) -> io::Result<()> {
        let Saved { count, width, .. } = self.saved;
        let vectors: Vec<u8> = added.iter().flat_map(|(_, vector)| &vector.0).copied().collect();
        let seqs: Vec<u8> = added.iter().flat_map(|(seq, _)| seq.to_le_bytes()).collect();
        for (file, bytes, width) in [(&self.file, vectors, width), (&self.seqs_file, seqs, 8)] {
            file.write_all_at(&bytes, (count * width) as u64)?;
            file.sync_data()?;
        }
        let (count, done) = (count + added.len(), Seqs(done | self.done()));
        let (checkpoint, model) = (Checkpoint::at(head), self.saved.model.clone());
        self.save(Saved { checkpoint, model, width, count, done })?;
        self.seqs.extend(added.iter().map(|(seq, _)| seq));
        Ok(())
    }

    /// Overwrites these entries' vectors, since much of a text can be got back from its vector.
    pub fn erase(&mut self, erased: &RoaringTreemap) -> io::Result<()> {
        let width = self.saved.width;
        let newly = erased - &self.erased;
        for (_, places) in self.places(&newly) {
            let (mut held, at) = (vec![0; places.len() * width], (places.start * width) as u64);
            self.file.read_exact_at(&mut held, at)?;
            if held.iter().any(|byte| *byte != 0) {
                held.fill(0);
                self.file.write_all_at(&held, at)?;
            }
        }
        // An `add` that failed may have left some beyond the end.
        self.file.set_len((self.seqs.len() * width) as u64)?;
        self.file.sync_data()?;
        self.erased.clone_from(erased);
        Ok(())
    }

    /// Visits each of these entries that has vectors, with the cosine and the number of its nearest.
    pub fn compare(
        &self,
        query: &Vector,
        among: &RoaringTreemap,
        mut visit: impl FnMut(u64, f32, usize),
    ) -> io::Result<()> {
        let width = self.saved.width;
        let (mut block, mut loaded) = (Vec::new(), 0..0);
        for (seq, places) in self.places(among) {
            if places.end > loaded.end {
                loaded = places.start..places.end.max(places.start + BLOCK).min(self.seqs.len());
                block.resize(loaded.len() * width, 0);
                self.file.read_exact_at(&mut block, (loaded.start * width) as u64)?;
            }
            let own =
                block.chunks_exact(width).skip(places.start - loaded.start).take(places.len());
            let nearest =
                own.map(|it| query.cosine(it)).zip(0..).max_by(|a, b| a.0.total_cmp(&b.0));
            nearest.inspect(|(cosine, nth)| visit(seq, *cosine, *nth));
        }
        Ok(())
    }

    /// Where each of these entries has its vectors, in the order of the file.
    fn places(&self, among: &RoaringTreemap) -> impl Iterator<Item = (u64, Range<usize>)> {
        let runs =
            self.seqs.chunk_by(u64::eq).take_while(|_| !among.is_empty()).scan(0, |at, run| {
                *at += run.len();
                Some((run[0], *at - run.len()..*at))
            });
        runs.filter(|(seq, _)| among.contains(*seq))
    }

    fn nothing(model: String, width: usize) -> Saved {
        Saved {
            checkpoint: Checkpoint::at(Head::default()),
            model,
            width,
            count: 0,
            done: Seqs(RoaringTreemap::new()),
        }
    }

    fn save(&mut self, saved: Saved) -> io::Result<()> {
        RealDisk.replace(&self.dir.join("checkpoint"), Json::of(&saved).text().as_bytes())?;
        self.saved = saved;
        Ok(())
    }
}
