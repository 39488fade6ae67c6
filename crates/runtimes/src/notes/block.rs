//! The marked block of a file, in which Loom keeps the confirmed lessons. Every byte outside it stays.

use std::{fs, io, path::Path};

use loom_schemas::{Lesson, encoding::is_utf16, text::one_line};
use memchr::memmem;

use crate::connect::write;

const OPEN: &str =
    "<!-- loom lessons: `loom lessons --write` replaces all from here to the closing mark -->";
const CLOSE: &str = "<!-- end of loom lessons -->";

/// Returns whether the file has changed.
pub fn write_block(path: &Path, lessons: &[Lesson]) -> io::Result<bool> {
    let path = std::path::absolute(path)?;
    let old = match fs::read(&path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            if !path.parent().is_some_and(Path::is_dir) {
                return Err(io::Error::other("its folder does not exist"));
            }
            Vec::new()
        }
        read => read?,
    };
    if is_utf16(&old) {
        return Err(io::Error::other(
            "it is in UTF-16, which agent runtimes do not read; save it as UTF-8",
        ));
    }
    let newline = if memmem::find(&old, b"\r\n").is_some() { "\r\n" } else { "\n" };
    let lines =
        [OPEN.to_owned()].into_iter().chain(lessons.iter().map(line_of)).chain([CLOSE.to_owned()]);
    let block = lines.collect::<Vec<_>>().join(newline);
    let places = |mark| memmem::find_iter(&old, mark).collect::<Vec<_>>();
    let new = match (&places(OPEN)[..], &places(CLOSE)[..]) {
        ([], []) if lessons.is_empty() => return Ok(false),
        ([], []) => {
            let gap = newline.repeat(if old.is_empty() {
                0
            } else {
                2 - usize::from(old.ends_with(b"\n"))
            });
            [&old[..], gap.as_bytes(), block.as_bytes(), newline.as_bytes()].concat()
        }
        ([open], [close]) if open < close => {
            [&old[..*open], block.as_bytes(), &old[close + CLOSE.len()..]].concat()
        }
        _ => {
            return Err(io::Error::other(
                "Loom's two marks are not there once each, and in order; mend or remove them",
            ));
        }
    };
    if new != old {
        write(&path, &new)?;
    }
    Ok(new != old)
}

pub(super) fn without_block(text: &str) -> String {
    let parts =
        text.split_once(OPEN).and_then(|(before, rest)| Some([before, rest.split_once(CLOSE)?.1]));
    parts.map_or_else(|| text.to_owned(), |parts| parts.join("\n"))
}

fn line_of(Lesson { text, details, .. }: &Lesson) -> String {
    let paths = details.paths.iter().map(|path| format!("in `{path}`"));
    let branch = details.branch.iter().map(|branch| format!("on the branch `{branch}`"));
    let scope = paths.chain(branch).collect::<Vec<_>>().join(", ");
    let scope = if scope.is_empty() { scope } else { format!(" (Only {scope}.)") };
    // No lesson may close the block, or have a runtime load another file.
    format!("- {}", one_line(&format!("{text}{scope}"), usize::MAX))
        .replace("<!--", "<\\!--")
        .replace(" @", " \\@")
}
