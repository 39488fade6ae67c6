//! What Cursor's transcripts leave unsaid: their session, their folder and their times.

use std::{
    fs,
    path::{Path, PathBuf},
};

use jiff::{Timestamp, civil::DateTime, tz::Offset};

/// A file is `PROJECT/agent-transcripts/SESSION/SESSION.jsonl`, and a subagent's is in `SESSION/subagents`.
pub(super) struct Location {
    pub(super) session: String,
    pub(super) subagent: Option<String>,
    pub(super) folder: Option<PathBuf>,
}

impl Location {
    pub(super) fn of(path: &Path) -> Option<Self> {
        let name = |path: &Path| Some(path.file_stem()?.to_str()?.to_owned());
        let session = path.parent().filter(|it| it.ends_with("subagents")).and_then(Path::parent);
        let project =
            path.ancestors().find(|it| it.ends_with("agent-transcripts")).and_then(Path::parent);
        Some(Self {
            session: name(session.unwrap_or(path))?,
            subagent: session.and_then(|_| name(path)),
            folder: project.and_then(|it| folder_of(Path::new("/"), it.file_name()?.to_str()?)),
        })
    }
}

/// The folder under `parent` whose path gives `slug`, which has a dash for all but its letters and digits.
/// `None` unless there is just one, since a wrong guess would put work in another project.
fn folder_of(parent: &Path, slug: &str) -> Option<PathBuf> {
    let children = fs::read_dir(parent)
        .ok()?
        .flatten()
        .filter(|it| it.file_type().is_ok_and(|it| it.is_dir()));
    let mut found = children.filter_map(|child| {
        let name = child.file_name().into_string().ok()?;
        let words: Vec<_> =
            name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|it| !it.is_empty()).collect();
        match slug.strip_prefix(&words.join("-"))? {
            "" => Some(child.path()),
            rest => folder_of(&child.path(), rest.strip_prefix('-')?),
        }
    });
    found.next().filter(|_| found.next().is_none())
}

/// The text within an element.
pub(super) fn within<'a>(text: &'a str, tag: &str) -> Option<&'a str> {
    let (_, rest) = text.split_once(&format!("<{tag}>"))?;
    Some(rest.rsplit_once(&format!("</{tag}>"))?.0.trim())
}

/// Reads a time such as `Friday, Oct 2, 2026, 10:24 AM (UTC-4)`.
pub(super) fn time_of(text: &str) -> Option<Timestamp> {
    let (local, zone) = text.strip_suffix(')')?.split_once(" (UTC")?;
    let (hours, minutes) = zone.split_once(':').unwrap_or((zone, "0"));
    let (hours, minutes): (i32, i32) = (hours.parse().unwrap_or(0), minutes.parse().ok()?);
    let seconds = 3600 * hours + 60 * if zone.starts_with('-') { -minutes } else { minutes };
    let local = DateTime::strptime("%A, %b %d, %Y, %I:%M %p", local).ok()?;
    Offset::from_seconds(seconds).ok()?.to_timestamp(local).ok()
}
