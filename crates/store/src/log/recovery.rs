//! Opening a log: its format, its seal, and what a crash left at its end.

use std::path::Path;

use loom_disk::Disk;
use loom_schemas::{Hash, Head};

use super::{LogError, Result, at, frame, frame::FrameError, segment::Segment};

const FORMAT: u32 = 2;
pub(super) const FORMAT_FILE: &str = "FORMAT";
pub(super) const SEAL_FILE: &str = "SEAL";

pub(super) fn format_text() -> String {
    format!("loom-log {FORMAT}\n")
}

/// Makes an empty log, unless there is one. The format is written last, and so marks it as whole.
pub(super) fn create(disk: &dyn Disk, dir: &Path) -> Result<()> {
    let path = dir.join(FORMAT_FILE);
    let is_new =
        disk.read(&path).map_err(at(&path))?.is_none() && Segment::list(disk, dir)?.is_empty();
    if is_new {
        disk.create_dir(dir).map_err(at(dir))?;
        write_seal(disk, dir, Head::default())?;
        disk.replace(&path, format_text().as_bytes()).map_err(at(&path))?;
    }
    Ok(())
}

/// Refuses a log of another format.
pub(super) fn check_format(disk: &dyn Disk, dir: &Path) -> Result<()> {
    let path = dir.join(FORMAT_FILE);
    let bytes = read(disk, &path)?;
    if bytes == format_text().as_bytes() {
        return Ok(());
    }
    Err(
        match String::from_utf8_lossy(&bytes)
            .strip_prefix("loom-log ")
            .and_then(|found| found.trim().parse().ok())
        {
            Some(found) if found > FORMAT => {
                LogError::NewerFormat { dir: dir.to_owned(), found, known: FORMAT }
            }
            _ => LogError::Damaged { path, offset: 0, problem: "it does not name a format".into() },
        },
    )
}

/// Whether the end of the last segment is only the room that was made for more frames.
pub(super) fn is_padding(rest: &[u8]) -> bool {
    rest.iter().all(|byte| *byte == 0)
}

fn read(disk: &dyn Disk, path: &Path) -> Result<Vec<u8>> {
    let missing = || LogError::Damaged {
        path: path.to_owned(),
        offset: 0,
        problem: "the file is missing".into(),
    };
    disk.read(path).map_err(at(path))?.ok_or_else(missing)
}

/// Whether `seq`, which should start `rest` and cannot be read there, had been made durable.
pub(super) fn was_synced(rest: &[u8], seq: u64, seal: Head) -> bool {
    seq <= seal.seq || frame::find_heads(rest).any(|(_, later)| later.synced >= seq)
}

/// Whether a log that can be read up to `head`, with `rest` after that, has lost entries that its home
/// has known of. One that ends exactly at its seal was put there whole, as a restored one is.
pub(super) fn is_cut_short(head: Head, rest: &[u8], seal: Head, known: u64) -> bool {
    head.seq < known && !(head.seq > 0 && head == seal && rest.is_empty())
}

pub(super) fn missing_end(head: Head, known: u64) -> String {
    format!(
        "entries {} to {known}, which this home has known of, are missing from the end",
        head.seq + 1
    )
}

/// Removes files that may hold copies of records: drafts, and what crashes left unfinished.
pub(super) fn remove_leftovers(disk: &dyn Disk, dir: &Path, extension: &str) -> Result<()> {
    for name in disk.list(dir).map_err(at(dir))? {
        let path = dir.join(name);
        if path.extension().is_some_and(|found| found == extension) {
            disk.remove(&path).map_err(at(&path))?;
        }
    }
    disk.sync_dir(dir).map_err(at(dir))
}

/// Records that everything up to `head` is durable, and so can never be a torn write.
pub(super) fn write_seal(disk: &dyn Disk, dir: &Path, head: Head) -> Result<()> {
    let path = dir.join(SEAL_FILE);
    disk.replace(&path, seal_text(head).as_bytes()).map_err(at(&path))
}

pub(super) fn seal_text(head: Head) -> String {
    let claim = format!("{} {}", head.seq, head.hash);
    format!("{claim} {:08x}\n", crc32fast::hash(claim.as_bytes()))
}

pub(super) fn read_seal(disk: &dyn Disk, dir: &Path) -> Result<Head> {
    let path = dir.join(SEAL_FILE);
    let bytes = read(disk, &path)?;
    let parse = || {
        let mut words = str::from_utf8(&bytes).ok()?.split(' ');
        let head =
            Head { seq: words.next()?.parse().ok()?, hash: words.next()?.parse::<Hash>().ok()? };
        (seal_text(head).as_bytes() == bytes).then_some(head)
    };
    parse().ok_or_else(|| LogError::Damaged {
        path,
        offset: 0,
        problem: "the seal fails its checksum".into(),
    })
}

/// Checks the last segment from `head` on, and moves an unfinished write out of it.
/// `known` is the last `seq` that the home has known of. Returns the new head and the segment's size.
pub(super) fn recover_tail(
    disk: &dyn Disk,
    segment: &Segment,
    mut head: Head,
    seal: Head,
    known: u64,
) -> Result<(Head, u64)> {
    let contents = segment.contents(disk)?;
    let mut offset = 0;
    if segment.table(disk)?.is_some() {
        return Err(segment.damaged(contents.len() as u64, "the segment after it is missing"));
    }
    let file = segment.begin(disk)?;
    while offset < contents.len() || head.seq < seal.seq || is_cut_short(head, &[], seal, known) {
        let seq = head.seq + 1;
        let decoded = frame::decode(&contents[offset..], seq);
        match decoded.and_then(|found| {
            if found.0.follows(head) { Ok(found) } else { Err(FrameError::Chain) }
        }) {
            Ok((record, length)) => {
                head = record.head()?;
                segment.extend([length]);
                offset += length;
            }
            Err(fault) => {
                let rest = &contents[offset..];
                if was_synced(rest, seq, seal) {
                    return Err(
                        segment.damaged(offset as u64, format_args!("at entry {seq}, {fault}"))
                    );
                }
                if is_cut_short(head, rest, seal, known) {
                    return Err(segment.damaged(offset as u64, missing_end(head, known)));
                }
                if !is_padding(rest) {
                    copy_aside(disk, segment, offset, rest)?;
                }
                file.truncate(offset as u64).map_err(at(&segment.path))?;
                break;
            }
        }
    }
    Ok((head, offset as u64))
}

fn copy_aside(disk: &dyn Disk, segment: &Segment, offset: usize, torn: &[u8]) -> Result<()> {
    let aside = segment.path.with_extension(format!("{offset}-{:08x}.torn", crc32fast::hash(torn)));
    disk.replace(&aside, torn).map_err(at(&aside))?;
    tracing::warn!(
        file = %aside.display(),
        bytes = torn.len(),
        "moved aside the end of the log, which a crash left unfinished"
    );
    Ok(())
}
