//! Opening a log: its format, its seal, and what a crash left at its end.

use std::path::Path;

use loom_disk::Disk;
use loom_schemas::{Hash, Head};

use super::{
    LogError, at,
    frame::{self, Fault},
    segment::Segment,
};

const FORMAT: u32 = 1;
const FORMAT_FILE: &str = "FORMAT";
const SEAL_FILE: &str = "SEAL";

/// Refuses a log of another format before anything in it is touched. Marks a new one.
pub(super) fn check_format(disk: &dyn Disk, dir: &Path) -> Result<(), LogError> {
    let path = dir.join(FORMAT_FILE);
    let expected = format!("loom-log {FORMAT}\n");
    let damaged = |problem: &str| LogError::Damaged {
        path: path.clone(),
        offset: 0,
        problem: problem.into(),
    };
    match disk.read(&path).map_err(at(&path))? {
        Some(bytes) if bytes == expected.as_bytes() => Ok(()),
        Some(bytes) => {
            let text = String::from_utf8_lossy(&bytes);
            Err(match text.strip_prefix("loom-log ").and_then(|found| found.trim().parse().ok()) {
                Some(found) if found > FORMAT => {
                    LogError::NewerFormat { dir: dir.to_owned(), found, known: FORMAT }
                }
                _ => damaged("it does not name a format"),
            })
        }
        None if Segment::list(disk, dir)?.is_empty() => {
            disk.create_dir(dir).map_err(at(dir))?;
            disk.replace(&path, expected.as_bytes()).map_err(at(&path))
        }
        None => Err(damaged("the file is missing")),
    }
}

/// Records that everything up to `head` is durable, and so can never be a torn write.
pub(super) fn write_seal(disk: &dyn Disk, dir: &Path, head: Head) -> Result<(), LogError> {
    let path = dir.join(SEAL_FILE);
    disk.replace(&path, seal_text(head).as_bytes()).map_err(at(&path))
}

fn seal_text(head: Head) -> String {
    let claim = format!("{} {}", head.seq, head.hash);
    format!("{claim} {:08x}\n", crc32fast::hash(claim.as_bytes()))
}

pub(super) fn read_seal(disk: &dyn Disk, dir: &Path) -> Result<Head, LogError> {
    let path = dir.join(SEAL_FILE);
    let Some(bytes) = disk.read(&path).map_err(at(&path))? else {
        return Ok(Head::default());
    };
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
/// Returns the new head and the segment's size.
pub(super) fn recover_tail(
    disk: &dyn Disk,
    segment: &Segment,
    mut head: Head,
    seal: Head,
) -> Result<(Head, u64), LogError> {
    let contents = segment.contents(disk)?;
    let mut offset = 0;
    segment.extend([]);
    while offset < contents.len() || head.seq < seal.seq {
        let seq = head.seq + 1;
        let decoded = frame::decode(&contents[offset..], seq);
        match decoded
            .and_then(|found| if found.0.follows(head) { Ok(found) } else { Err(Fault::Chain) })
        {
            Ok((record, length)) => {
                head = record.head()?;
                segment.extend([length]);
                offset += length;
            }
            Err(fault) => {
                let rest = &contents[offset..];
                let was_synced = seq <= seal.seq
                    || frame::find_heads(rest).any(|(_, later)| later.synced >= seq);
                if was_synced {
                    return Err(
                        segment.damaged(offset as u64, format_args!("at entry {seq}, {fault}"))
                    );
                }
                move_aside(disk, segment, offset, rest)?;
                break;
            }
        }
    }
    Ok((head, offset as u64))
}

fn move_aside(
    disk: &dyn Disk,
    segment: &Segment,
    offset: usize,
    torn: &[u8],
) -> Result<(), LogError> {
    let aside = segment.path.with_extension(format!("{offset}-{:08x}.torn", crc32fast::hash(torn)));
    disk.replace(&aside, torn).map_err(at(&aside))?;
    let file = disk.open_to_append(&segment.path).map_err(at(&segment.path))?;
    file.truncate(offset as u64).map_err(at(&segment.path))?;
    tracing::warn!(
        file = %aside.display(),
        bytes = torn.len(),
        "moved aside the end of the log, which a crash left unfinished"
    );
    Ok(())
}
