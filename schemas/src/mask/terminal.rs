//! Text as a terminal shows it, which is without colours' codes, and without the zeros of UTF-16.

use std::ops::Range;

/// Has `find` read a text, and again as it is shown if that differs. The places are the text's own.
pub(super) fn also_as_shown(
    text: &str,
    found: &mut Vec<Range<usize>>,
    find: impl Fn(&str, &mut Vec<Range<usize>>),
) {
    find(text, found);
    if memchr::memchr2(0, 0x1b, text.as_bytes()).is_none() {
        return;
    }
    // A few zeros are separators, as in a process's environment.
    let is_wide = text.matches('\0').count() * 3 > text.len();
    let (mut shown, mut offsets, mut in_code) = (String::new(), Vec::new(), false);
    for (at, c) in text.char_indices() {
        if in_code || text[at..].starts_with("\u{1b}[") {
            in_code = !c.is_ascii_alphabetic();
        } else if !(is_wide && matches!(c, '\0' | char::REPLACEMENT_CHARACTER)) {
            shown.push(c);
            offsets.extend(at..at + c.len_utf8());
        }
    }
    let mut places = Vec::new();
    find(&shown, &mut places);
    let places = places.into_iter().filter(|place| !place.is_empty());
    found.extend(places.map(|place| offsets[place.start]..offsets[place.end - 1] + 1));
}
