//! Reads the pieces that every syntax has: runs of characters, quoted strings and lines.

use std::ops::Range;

/// How far a rule looks before it knows that it has a secret. It keeps masking linear.
pub(super) const LOOK_AHEAD: usize = 512;

/// The run of characters that pass `is_part`, from `start`, up to `limit` bytes of it.
pub(super) fn run(
    text: &str,
    start: usize,
    limit: usize,
    is_part: impl Fn(u8) -> bool,
) -> Range<usize> {
    let length =
        text.as_bytes()[start..].iter().take(limit).take_while(|byte| is_part(**byte)).count();
    start..text.floor_char_boundary(start + length)
}

/// A [`run`], less the full stop that ends a sentence.
pub(super) fn word(
    text: &str,
    start: usize,
    limit: usize,
    is_part: fn(u8) -> bool,
) -> Range<usize> {
    start..start + text[run(text, start, limit, is_part)].trim_end_matches('.').len()
}

/// Where the next character that is none of these stands.
pub(super) fn skip(text: &str, at: usize, bytes: &[u8]) -> usize {
    run(text, at, 64, |byte| bytes.contains(&byte)).end
}

pub(super) fn skip_spaces(text: &str, at: usize) -> usize {
    skip(text, at, b" \t")
}

pub(super) fn in_identifier(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_'
}

pub(super) fn in_key(byte: u8) -> bool {
    in_identifier(byte) || b"-.".contains(&byte)
}

pub(super) fn in_token(byte: u8) -> bool {
    in_key(byte) || b"+/=~".contains(&byte)
}

/// Whether a word starts here, also after the escapes of stringified JSON, a URL or a terminal.
pub(super) fn starts_word(text: &str, at: usize) -> bool {
    match &text.as_bytes()[..at] {
        [] | [.., b'\\', b'n' | b'r' | b't'] | [.., b'%', _, _] | [.., b'\\', b'u', _, _, _, _] => {
            true
        }
        [before @ .., last] => {
            let mut before_numbers = before
                .iter()
                .rev()
                .take(32)
                .skip_while(|byte| byte.is_ascii_digit() || **byte == b';');
            !last.is_ascii_alphanumeric() || before_numbers.next() == Some(&b'[')
        }
    }
}

/// The text that is near enough before `at` for a rule to look at.
pub(super) fn before(text: &str, at: usize) -> &str {
    &text[text.ceil_char_boundary(at.saturating_sub(LOOK_AHEAD))..at]
}

/// The text that is near enough after `at` for a rule to look at.
pub(super) fn after(text: &str, at: usize) -> &str {
    &text[at..text.floor_char_boundary(at + LOOK_AHEAD)]
}

pub(super) fn line_before(text: &str, at: usize) -> &str {
    before(text, at).rsplit('\n').next().unwrap_or_default()
}

pub(super) fn line_after(text: &str, at: usize) -> &str {
    after(text, at).split(['\n', '\r']).next().unwrap_or_default()
}

/// Each line with its offset, less its line break.
pub(super) fn lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    text.split('\n').scan(0, |offset, line| {
        let start = std::mem::replace(offset, *offset + line.len() + 1);
        Some((start, line.trim_end_matches('\r')))
    })
}

/// A line less what a tool has put before it: a line number, or the sign of a diff.
pub(super) fn without_gutter(line: &str) -> &str {
    let number = line.trim_start_matches(['\u{feff}', ' ']);
    let rest = number.trim_start_matches(|c: char| c.is_ascii_digit());
    let is_numbered = rest.len() < number.len();
    match rest.trim_start_matches(' ').strip_prefix(['→', '\t', '|', '│', ':', '-']) {
        Some(rest) if is_numbered => rest,
        None if is_numbered && rest.starts_with(' ') => rest,
        _ => line.strip_prefix(['\u{feff}', '+', '-', '<', '>']).unwrap_or(line),
    }
}

/// The quotation mark of the string in which a line's start ends, if it ends in one.
pub(super) fn open_quote(line: &str) -> Option<u8> {
    let (bytes, mut open) = (line.as_bytes(), None);
    for (at, &byte) in bytes.iter().enumerate().filter(|(_, byte)| b"\"'`".contains(byte)) {
        let is_letter = |at: usize| bytes.get(at).is_some_and(u8::is_ascii_alphabetic);
        let is_apostrophe =
            byte == b'\'' && at > 1 && [at - 2, at - 1, at + 1].map(is_letter) == [true; 3];
        match open {
            _ if is_apostrophe || bytes[..at].ends_with(b"\\") => {}
            None => open = Some(byte),
            Some(quote) if quote == byte => open = None,
            Some(_) => {}
        }
    }
    open
}

/// A string literal.
pub(super) struct Quoted {
    pub(super) contents: Range<usize>,
    /// Just past the closing quotation mark.
    pub(super) end: usize,
}

/// The string that opens at `at`, in any language's quotation marks, which JSON may have escaped.
pub(super) fn quoted(text: &str, at: usize) -> Option<Quoted> {
    const BYTES_MAX: usize = 8 << 10;
    let bytes = text.as_bytes();
    let prefix = run(text, at, 2, |byte| b"bfruLN@#".contains(&byte)).end;
    let mark = run(text, prefix, 7, |byte| byte == b'\\').end;
    let quote = *bytes.get(mark).filter(|byte| b"\"'`".contains(byte))?;
    let is_triple = bytes[mark..].starts_with(&[quote; 3]);
    let start = mark + if is_triple { 3 } else { 1 };
    let (closer, limit) = (&bytes[prefix..start], bytes.len().min(start + BYTES_MAX));
    let mut end = start;
    while end < limit && !bytes[end..].starts_with(closer) {
        match bytes[end] {
            b'\n' if !is_triple => return None,
            // In a shell's single quotes a backslash escapes nothing.
            b'\\'
                if closer.len() == 1
                    && !matches!(bytes[end + 1..], [b'\''] | [b'\'', b'\n', ..]) =>
            {
                end += 2;
            }
            _ => end += 1,
        }
    }
    // A string may have been cut off with the text.
    let end = end.min(bytes.len());
    (end < limit || end == bytes.len())
        .then(|| Quoted { contents: start..end, end: bytes.len().min(end + closer.len()) })
}

/// One word of a shell's command, less its quotation marks, and where the next may start.
pub(super) fn shell_word(text: &str, at: usize) -> (Range<usize>, usize) {
    if let Some(Quoted { contents, end }) =
        quoted(text, at).filter(|_| text[at..].starts_with(['"', '\'', '\\']))
    {
        return (contents, end);
    }
    let word = &text[run(text, at, LOOK_AHEAD, |byte| byte > b' ' && !b"\"'`".contains(&byte))];
    let word = ["&&", "\\n"].iter().fold(word, |word, end| word.split(end).next().unwrap_or(word));
    let end = at + word.trim_end_matches([';', '\\']).len();
    (at..end, end)
}
