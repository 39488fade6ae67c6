//! Frames and packs. Their checksums would stop nearly every mutation, so most inputs get theirs afterwards.

use std::{fs, path::Path, sync::Arc};

use fastrand::Rng;
use loom_disk::{Disk, sim::SimDisk};
use loom_store::{Log, SegmentLog, Shown, SystemRecord, VisibilityChange, audit};

use crate::{fuzz, mutate};

const SEGMENT: &str = "log/00000000000000000001.seg";

fn fixture(name: &str) -> Vec<u8> {
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures");
    fs::read(fixtures.join(name).join(SEGMENT)).unwrap()
}

/// Reads a log of one segment in each way that a server or `loom verify` does.
fn read(segment: &[u8]) {
    let (disk, dir) = (SimDisk::new(0), Path::new("log"));
    disk.create_dir(dir).unwrap();
    disk.replace(&dir.join("FORMAT"), b"loom-log 2\n").unwrap();
    disk.replace(Path::new(SEGMENT), segment).unwrap();
    let mut decode = |record: loom_store::Record| {
        let entry = record.entry()?;
        drop((VisibilityChange::from_entry(&entry), Shown::of(&entry), entry.thread()));
        Ok(())
    };
    let _ = audit(&disk, dir, 0, &["token"], &mut decode);
    if let Ok(log) = SegmentLog::open(Arc::new(disk), dir) {
        (1..=log.head().seq).for_each(|seq| drop(log.read(seq).and_then(&mut decode)));
    }
}

fn word(bytes: &[u8], at: usize) -> usize {
    u32::from_le_bytes(bytes[at..at + 4].try_into().unwrap()) as usize
}

fn word_of(number: usize) -> [u8; 4] {
    u32::try_from(number).unwrap().to_le_bytes()
}

fn crc(parts: &[&[u8]]) -> [u8; 4] {
    crc32fast::hash(&parts.concat()).to_le_bytes()
}

#[test]
fn frames() {
    let segment = fixture("log-2");
    let (mut records, mut rest) = (Vec::new(), &segment[..]);
    while !rest.is_empty() {
        let frame = rest.split_off(..28 + word(rest, 0)).unwrap();
        records.push(frame[28..].to_vec());
    }
    let generate = |random: &mut Rng| {
        let (changed, mut segment) = (random.usize(..records.len() * 5 / 4), Vec::new());
        for ((at, record), seq) in records.iter().enumerate().zip(1_u64..) {
            let record = if at == changed { &mutate::bytes(record, random) } else { record };
            let (length, synced) = (word_of(record.len()), (seq - 1).to_le_bytes());
            let head = [&length[..], &seq.to_le_bytes(), &synced, &crc(&[record])].concat();
            segment.extend([&head[..], &crc(&[&head]), record].concat());
        }
        if changed < records.len() { segment } else { mutate::bytes(&segment, random) }
    };
    fuzz(generate, read);
}

#[test]
fn packs() {
    let pack = fixture("log-2-packed");
    let (count, dictionary_bytes) = (word(&pack, 8), word(&pack, 12));
    let (dictionary, rest) = pack[16 + 4 * count..].split_at(dictionary_bytes);
    let mut rest = &rest[4..];
    let piece = |nth| &rest.split_off(..word(&pack, 16 + 4 * nth)).unwrap()[4..];
    let pieces: Vec<_> = (0..count).map(piece).collect();
    let generate = |random: &mut Rng| {
        let mut pieces: Vec<_> = pieces.iter().map(|piece| piece.to_vec()).collect();
        let (mut dictionary, changed) = (dictionary.to_vec(), random.usize(..count));
        match random.u8(..4) {
            0 => return mutate::bytes(&pack, random),
            1 => dictionary = mutate::bytes(&dictionary, random),
            2 => pieces[changed] = mutate::bytes(&pieces[changed], random),
            // The head of its zstd frame, which says how much room to make.
            _ => drop(pieces[changed].splice(36..41, (0..5).map(|_| random.u8(..)))),
        }
        let mut table = [&pack[..12], &word_of(dictionary.len())].concat();
        let mut body = Vec::new();
        for (piece, seq) in pieces.iter().zip(1_u64..) {
            table.extend(word_of(4 + piece.len()));
            body.extend([&crc(&[&seq.to_le_bytes(), piece])[..], piece].concat());
        }
        table.extend(dictionary);
        table.extend(crc(&[&table]));
        [&table[..], &body, &table, &word_of(table.len())].concat()
    };
    fuzz(generate, read);
}
