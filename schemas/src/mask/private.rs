//! What a writer has put between `<private>` and `</private>`.

use std::ops::Range;

const OPEN: &str = "<private>";
const CLOSE: &str = "</private>";

/// Each marked part, with its tags. With `to_the_end`, a part that is never closed runs on to the end.
pub(super) fn parts(text: &str, to_the_end: bool) -> Vec<Range<usize>> {
    let bytes = text.as_bytes();
    let is = |at: usize, tag: &str| {
        bytes.get(at..at + tag.len()).is_some_and(|it| it.eq_ignore_ascii_case(tag.as_bytes()))
    };
    let (mut parts, mut open) = (Vec::new(), Vec::new());
    for at in memchr::memchr_iter(b'<', bytes) {
        // Between backticks of its own, the tag is only spoken of.
        let is_mention = text[..at].ends_with('`') && bytes.get(at + OPEN.len()) == Some(&b'`');
        if is(at, OPEN) && !is_mention {
            open.push(at);
        } else if is(at, CLOSE) {
            parts.extend(open.pop().map(|start| start..at + CLOSE.len()));
        }
    }
    parts.extend(open.first().filter(|_| to_the_end).map(|start| *start..text.len()));
    parts
}
