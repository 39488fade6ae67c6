use std::{fs, sync::Arc};

use jiff::Timestamp;
use loom_disk::RealDisk;
use loom_schemas::{Name, NewEntry};
use proptest::prelude::*;
use tempfile::TempDir;

use super::*;
use crate::records::complete;

fn open(dir: &TempDir, segment_bytes: u64) -> Result<SegmentLog, LogError> {
    SegmentLog::open_with(Arc::new(RealDisk), dir.path(), segment_bytes)
}

fn append(log: &SegmentLog, content: &str) {
    let source = Name::known("cairn");
    let entry = complete(NewEntry::new(source.clone(), content), source, Timestamp::UNIX_EPOCH);
    log.append(&[PendingEntry::new(entry).chain(log.head()).1]).unwrap();
}

fn contents(log: &SegmentLog) -> Vec<String> {
    (1..=log.head().seq)
        .map(|seq| log.read(seq).unwrap().entry().unwrap().content.unwrap())
        .collect()
}

/// A log of three entries that was not stopped cleanly, with its file and the length of a frame.
fn three_entries() -> (TempDir, PathBuf, Vec<u8>, usize) {
    let dir = TempDir::new().unwrap();
    let log = open(&dir, u64::MAX).unwrap();
    for content in ["a", "b", "c"] {
        append(&log, content);
    }
    let path = dir.path().join("00000000000000000001.seg");
    let mut bytes = fs::read(&path).unwrap();
    while bytes.pop_if(|byte| *byte == 0).is_some() {}
    let frame = bytes.len() / 3;
    (dir, path, bytes, frame)
}

#[test]
fn entries_survive_across_segments_and_restarts() {
    let dir = TempDir::new().unwrap();
    let expected: Vec<_> = (0..20).map(|n| n.to_string()).collect();
    for part in expected.chunks(7) {
        let log = open(&dir, 600).unwrap();
        for content in part {
            append(&log, content);
        }
    }
    assert!(fs::read_dir(dir.path()).unwrap().count() > 5);
    assert_eq!(contents(&open(&dir, 600).unwrap()), expected);
}

#[test]
fn a_last_write_torn_at_any_byte_is_moved_aside() {
    let (dir, path, bytes, frame) = three_entries();
    for length in 2 * frame + 1..bytes.len() {
        fs::write(&path, &bytes[..length]).unwrap();
        let log = open(&dir, u64::MAX).unwrap();
        append(&log, "d");
        assert_eq!(contents(&log), ["a", "b", "d"]);
    }
    // The zeros that follow the last frame are no torn write.
    drop(open(&dir, u64::MAX).unwrap());
    let files = fs::read_dir(dir.path()).unwrap().map(|file| file.unwrap().path());
    assert_eq!(
        files.filter(|path| path.extension().is_some_and(|e| e == "torn")).count(),
        frame - 1
    );
}

#[test]
fn damage_to_the_second_of_three_is_named_and_nothing_is_cut() {
    let (dir, path, bytes, frame) = three_entries();
    for at in frame..2 * frame {
        let mut damaged = bytes.clone();
        damaged[at] ^= 1;
        fs::write(&path, &damaged).unwrap();
        let error = open(&dir, u64::MAX).unwrap_err();
        assert!(
            matches!(&error, LogError::Damaged { path: named, offset, .. } if *named == path && *offset == frame as u64),
            "{error}"
        );
        assert_eq!(fs::read(&path).unwrap(), damaged);
    }
}

#[test]
fn after_a_clean_stop_even_the_last_entry_cannot_be_torn() {
    let (dir, path, bytes, frame) = three_entries();
    open(&dir, u64::MAX).unwrap().seal().unwrap();
    for length in [bytes.len() - 1, 2 * frame, 0] {
        fs::write(&path, &bytes[..length]).unwrap();
        assert!(matches!(open(&dir, u64::MAX), Err(LogError::Damaged { .. })));
    }
}

proptest! {
    #[test]
    fn a_frame_decodes_to_what_was_encoded_or_not_at_all(
        bytes in any::<Vec<u8>>(), seq: u64, synced: u64, at: prop::sample::Index, flip in 1_u8.., noise in any::<Vec<u8>>()
    ) {
        let (record, mut encoded) = (Record { seq, bytes }, Vec::new());
        frame::encode(&record, synced, &mut encoded);
        let at = at.index(encoded.len());
        prop_assert_eq!(frame::decode(&[&encoded[..], &noise].concat(), seq), Ok((record.clone(), encoded.len())));
        prop_assert!(frame::decode(&encoded[..at], seq).is_err());
        encoded[at] ^= flip;
        prop_assert!(frame::decode(&encoded, seq).is_err() && frame::decode(&noise, seq).is_err());
        prop_assert!(record.entry().is_err() && !record.follows(Head::default()));
    }
}

#[test]
fn an_erasure_that_no_ruling_accounts_for_is_damage() {
    let (dir, ..) = three_entries();
    open(&dir, u64::MAX).unwrap().erase(&[2].into()).unwrap();
    let found = audit(&RealDisk, dir.path(), 0, &[], &mut |_| Ok(())).unwrap();
    assert!(
        found.intact == 3 && found.damage.concat().contains("accounts for the erasure of entry 2"),
        "{found:?}"
    );
}

#[test]
fn a_forgery_with_good_checksums_breaks_the_chain() {
    let (dir, path, bytes, frame) = three_entries();
    let (mut record, _) = frame::decode(&bytes[frame..], 2).unwrap();
    let letter = record.bytes.iter().rposition(|byte| *byte == b'b').unwrap();
    record.bytes[letter] = b'x';
    let mut forged = bytes[..frame].to_vec();
    frame::encode(&record, 1, &mut forged);
    fs::write(path, [&forged, &bytes[2 * frame..]].concat()).unwrap();
    let found = audit(&RealDisk, dir.path(), 0, &[], &mut |_| Ok(())).unwrap();
    assert!(
        found.intact == 2
            && found
                .damage
                .concat()
                .contains("at entry 2, the record does not continue the hash chain")
    );
}

/// A stopped log with these texts, whose first segment is packed.
fn packed(texts: &[String], segment_bytes: u64) -> (TempDir, PathBuf) {
    let dir = TempDir::new().unwrap();
    let log = open(&dir, segment_bytes).unwrap();
    for text in texts {
        append(&log, text);
    }
    while log.compact().unwrap() {}
    log.seal().unwrap();
    let path = dir.path().join("00000000000000000001.seg");
    assert!(fs::read(&path).unwrap().starts_with(b"loompack"));
    (dir, path)
}

#[test]
fn any_changed_byte_of_a_pack_is_reported_and_costs_one_entry_at_most() {
    let texts: Vec<_> = (0..12).map(|n| format!("text {n}")).collect();
    let (dir, path) = packed(&texts, 1000);
    assert_eq!(contents(&open(&dir, 1000).unwrap()), texts);
    let bytes = fs::read(&path).unwrap();
    for at in 0..bytes.len() {
        let mut damaged = bytes.clone();
        damaged[at] ^= 1 << (at % 8);
        fs::write(&path, damaged).unwrap();
        let found = audit(&RealDisk, dir.path(), 0, &[], &mut |_| Ok(())).unwrap();
        assert!(found.damage.len() == 1 && found.intact >= 11, "at {at}: {found:?}");
        let log = open(&dir, 1000).unwrap();
        assert_eq!((1..=12).filter(|seq| log.read(*seq).is_ok()).count() as u64, found.intact);
    }
}

#[test]
fn an_erasure_leaves_nothing_in_a_packs_dictionary() {
    let secret = "the door of the east wing opens to 4711 and to nothing else";
    let mut random = fastrand::Rng::with_seed(1);
    let mut noise = || std::iter::repeat_with(|| random.digit(10)).take(900).collect::<String>();
    let texts: Vec<_> = (0..600).map(|_| format!("{} {secret} {}", noise(), noise())).collect();
    let (dir, path) = packed(&texts, 400_000);
    let holds_it = || memchr::memmem::find(&fs::read(&path).unwrap(), secret.as_bytes()).is_some();
    assert!(holds_it(), "the dictionary has learnt it");

    let log = open(&dir, 400_000).unwrap();
    log.erase(&(1..=600).collect()).unwrap();
    assert!(!holds_it());
    while log.compact().unwrap() {}
    assert!(fs::read(&path).unwrap().starts_with(b"loompack") && !holds_it());
    assert!((1..=600).all(|seq| log.read(seq).unwrap().is_erased()));
}

#[test]
fn a_pack_is_never_taken_for_a_torn_write() {
    let (dir, path) = packed(&vec!["text".into(); 12], 1000);
    for file in fs::read_dir(dir.path()).unwrap().map(|file| file.unwrap().path()) {
        if file != path && file.extension().is_some() {
            fs::remove_file(file).unwrap();
        }
    }
    recovery::write_seal(&RealDisk, dir.path(), Head::default()).unwrap();
    assert!(matches!(open(&dir, 1000), Err(LogError::Damaged { .. })));
}
